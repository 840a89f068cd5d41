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
    return next((array.backend for array in arrays if type(array) is DeviceArray), Devices.host)


def _belongs_on_host(op: Op, arrays: Sequence[Any], attrs: dict[str, Any]) -> bool:
    """Strings, LAPACK and the like do; and so do shapes and counters, which Python will read."""
    if op.takes_device_arrays:
        return all(type(array) is not DeviceArray for array in arrays)
    if op.lower is None or op.effect in (Effect.HOST, Effect.CALLBACK):
        return True
    inputs = [Spec(array.shape, OF_NUMPY[array.dtype]) for array in arrays]
    out = op.infer(*inputs, **attrs)
    outputs = out if isinstance(out, list) else [out]
    if any(spec.dtype is string for spec in inputs + outputs):
        return True
    return all(type(array) is not DeviceArray for array in arrays) and all(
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
