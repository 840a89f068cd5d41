"""Reporting the device that each op ran on."""

from __future__ import annotations

import sys
from collections.abc import Sequence

from eagerflow._src.core.op import Op
from eagerflow._src.core.source import SourceLine
from eagerflow._src.core.tensor import Array
from eagerflow._src.ops.debugging.inspectors import is_inspecting, switch_inspector


def _report(
    op: Op, inputs: Sequence[Array], outputs: Sequence[Array], line: SourceLine | None
) -> None:
    devices = (array.backend.name for array in outputs if hasattr(array, "backend"))
    print(f"Executing op {op.name} in device {next(devices, '/device:CPU:0')}", file=sys.stderr)


def set_log_device_placement(enabled: bool) -> None:
    """Write each op's type and device to standard error. Nothing is compiled meanwhile."""
    switch_inspector(_report, enabled)


def get_log_device_placement() -> bool:
    """What `set_log_device_placement` last set."""
    return is_inspecting(_report)
