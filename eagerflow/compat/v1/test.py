"""`compat.v1.test`."""

from __future__ import annotations

import eagerflow as v2
from eagerflow.compat.namespaces import forwarding


def is_gpu_available(cuda_only: bool = False) -> bool:
    """Whether ops can run on a GPU. Only CUDA's are supported."""
    return bool(v2.config.list_physical_devices("GPU"))


def gpu_device_name() -> str:
    """The first GPU's name, or "" if there is none."""
    return "/device:GPU:0" if is_gpu_available() else ""


__getattr__, __dir__ = forwarding(__name__, "eagerflow.test")
