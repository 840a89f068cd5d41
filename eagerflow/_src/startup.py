"""Puts the layers together when `eagerflow` is imported."""

import os
import sys

from eagerflow._src.backends.cpu.backend import Cpu
from eagerflow._src.backends.cuda.backend import Gpu
from eagerflow._src.core.devices import register_backend, set_default_device
from eagerflow._src.ops import operators
from eagerflow._src.released_paths import ReleasedPaths


def start() -> None:
    operators.bind()
    register_backend("CPU", Cpu)
    register_backend("GPU", Gpu)
    if device := os.environ.get("EAGERFLOW_DEVICE"):
        set_default_device(device, "Unset EAGERFLOW_DEVICE to use the CPU instead.")
    sys.meta_path.append(ReleasedPaths())
