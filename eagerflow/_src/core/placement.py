"""Runs an op's `impl` on the right device, or on the host where that is the place for it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from eagerflow._src.core import shapes
from eagerflow._src.core.backend import Backend, DeviceArray
from eagerflow._src.core.context import state
from eagerflow._src.core.devices import Devices, backend_named
from eagerflow._src.core.dtypes import OF_NUMPY, string
from eagerflow._src.core.op import Effect, Op, Spec
from eagerflow._src.core.partial_values import Shaped

_MOST_BOOKKEEPING_ELEMENTS = 64


def is_host_work(arrays: Sequence[Any]) -> bool:
    """Whether no other device is asked for, and none holds an operand."""
    for array in arrays:
        if type(array) is DeviceArray:
            return False
    return not state.is_away


def placement(arrays: Sequence[Any], device: str = "") -> Backend:
    """Work goes to the device that was asked for, else to one that holds an operand."""
    if device := device or state.device:
        return backend_named(device) or Devices.host
    for array in arrays:
        if type(array) is DeviceArray:
            return array.backend
    return Devices.host


def run_if_known(op: Op, arrays: list[Any], attrs: dict[str, Any]) -> Any:
    """An eager op's one result, if its device has run it on such operands before; else None."""
    backend = placement(arrays)
    return None if backend is Devices.host else backend.run_recurring(op, arrays, attrs)


def is_worth_moving(array: Any) -> bool:
    """Whether a new constant should go to the device at once, and not with each op that uses it."""
    return bool(array.size > _MOST_BOOKKEEPING_ELEMENTS and not array.dtype.hasobject)


def _belongs_on_host(op: Op, arrays: Sequence[Any], attrs: dict[str, Any]) -> bool:
    """Strings and effects do; and so do shapes and counters, which Python will read."""
    if op.takes_device_arrays:
        return all(type(array) is not DeviceArray for array in arrays)
    if op.effect in (Effect.HOST, Effect.CALLBACK):
        return True
    inputs = [Spec(array.shape, OF_NUMPY[array.dtype]) for array in arrays]
    out = op.infer(*inputs, **attrs)
    outputs = out if isinstance(out, list) else [out]
    if any(spec.dtype is string for spec in inputs + outputs):
        return True
    if any(type(array) is DeviceArray for array in arrays):
        return False
    return not (arrays or op.lower) or all(
        not spec.dtype.is_inexact
        and (shapes.element_count(spec.dims) or 0) <= _MOST_BOOKKEEPING_ELEMENTS
        for spec in outputs
    )


def run_placed(op: Op, arrays: Sequence[Any], attrs: dict[str, Any]) -> Any:
    if op.reads_shape:
        return op.impl(np, Shaped(arrays[0].shape), **attrs)
    backend = placement(arrays)
    if backend is Devices.host or _belongs_on_host(op, arrays, attrs):
        backend = Devices.host
    return backend.run_op(op, arrays, attrs)
