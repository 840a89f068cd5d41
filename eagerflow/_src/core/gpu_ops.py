"""Runs an op's `impl` on CuPy, or on the host where that is the right place for it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from eagerflow._src.core import shapes
from eagerflow._src.core.dtypes import OF_NUMPY, string
from eagerflow._src.core.gpus import DeviceArray, on_host, placement
from eagerflow._src.core.op import Effect, Op, Spec
from eagerflow._src.core.partial_values import Shaped

_MOST_BOOKKEEPING_ELEMENTS = 64


def _belongs_on_host(op: Op, arrays: Sequence[Any], attrs: dict[str, Any]) -> bool:
    """Strings, LAPACK and the like do; and so do shapes and counters, which Python will read."""
    if op.runs_on_gpu:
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
    gpu = placement(arrays)
    if gpu is not None and not _belongs_on_host(op, arrays, attrs):
        with gpu.in_use():
            gpu.settle()
            data = [gpu.holding(array).valid_data() for array in arrays]
            try:
                result = op.impl(gpu.cupy, *data, **attrs)
            except (AttributeError, NotImplementedError, TypeError):
                pass  # CuPy lacks a function, an option or a dtype that NumPy has.
            else:
                if isinstance(result, list):
                    return [DeviceArray(gpu, gpu.cupy.asarray(array)) for array in result]
                return DeviceArray(gpu, gpu.cupy.asarray(result))
    return op.impl(np, *map(on_host, arrays), **attrs)
