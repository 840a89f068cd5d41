"""Puts the layers together when `eagerflow` is imported."""

import os
import sys

from eagerflow._src.backends.cpu.backend import Cpu
from eagerflow._src.backends.cuda.backend import Gpu, may_have_a_card
from eagerflow._src.core.context import set_defaults
from eagerflow._src.core.devices import register_backend, set_default_device
from eagerflow._src.ops import operators
from eagerflow._src.released_paths import ReleasedPaths


def start() -> None:
    operators.bind()
    register_backend("CPU", Cpu)
    register_backend("GPU", Gpu)
    device = os.environ.get("EAGERFLOW_DEVICE", "")
    if not device and may_have_a_card():
        set_defaults(device="/device:GPU:0")
    elif device and device.lower() != "cpu":  # With no default, work follows its operands.
        set_default_device(device, "Set EAGERFLOW_DEVICE=cpu to use the CPU instead.")
    sys.meta_path.append(ReleasedPaths())
