"""Says how much memory a device uses. It reads counts that exist anyway, so allocating is free."""

from __future__ import annotations

import re
from pathlib import Path

from eagerflow._src.core.backend import Backend
from eagerflow._src.core.devices import Devices, backend_named, canonical_name
from eagerflow._src.core.errors import UnimplementedError

_PROCESS = Path("/proc/self")
_RESET_PEAK = "5"  # Linux's code for it.


def _backend(device: str) -> Backend:
    if (backend := backend_named(canonical_name(device))) is None:
        raise ValueError(f"No matching devices found for {device!r}")
    return backend


def _resident_bytes() -> tuple[int, int]:
    try:
        status = (_PROCESS / "status").read_bytes()
        sizes = {name: int(size) << 10 for name, size in re.findall(rb"(Vm\w+):\s*(\d+)", status)}
        return sizes[b"VmRSS"], sizes[b"VmHWM"]
    except (OSError, KeyError) as error:
        message = f"the CPU's memory is read from Linux's {_PROCESS}, which fails here: {error!r}"
        raise UnimplementedError(message) from None


def get_memory_info(device: str) -> dict[str, int]:
    """Bytes now ("current") and at most ("peak"): the process's resident ones, or a GPU pool's."""
    backend = _backend(device)
    current, peak = _resident_bytes() if backend is Devices.host else backend.memory_bytes()
    return {"current": current, "peak": max(current, peak)}


def reset_memory_stats(device: str) -> None:
    """Make the peak of `get_memory_info` start again from the present."""
    if (backend := _backend(device)) is not Devices.host:
        backend.reset_peak_memory()
        return
    try:
        (_PROCESS / "clear_refs").write_text(_RESET_PEAK)
    except OSError as error:
        message = f"the CPU's peak is reset through Linux's {_PROCESS}, which fails here: {error!r}"
        raise UnimplementedError(message) from None
