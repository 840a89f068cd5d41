"""New arrays: fills, ranges, triangles and windows."""

from __future__ import annotations

from typing import Any

from keras.src.backend.common.dtypes import standardize_dtype
from keras.src.backend.config import floatx

import eagerflow as tf
from keras_eagerflow.src import tensors
from keras_eagerflow.src.ops.numpy.arrangement import moveaxis
from keras_eagerflow.src.tensors import as_sizes, cast, convert_to_tensor, inexact, promoted


def array(x: Any, dtype: Any = None) -> Any:
    return convert_to_tensor(x, dtype)


def zeros(shape: Any, dtype: Any = None) -> Any:
    return tf.zeros(as_sizes(shape), standardize_dtype(dtype))


def ones(shape: Any, dtype: Any = None) -> Any:
    return tf.ones(as_sizes(shape), standardize_dtype(dtype))


empty = zeros


def full(shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    return tf.broadcast_to(cast(fill_value, dtype), as_sizes(shape))


def full_like(x: Any, fill_value: Any, dtype: Any = None) -> Any:
    x = convert_to_tensor(x)
    return full(tensors.shape(x), fill_value, dtype or x.dtype)


def zeros_like(x: Any, dtype: Any = None) -> Any:
    return tf.zeros_like(convert_to_tensor(x), dtype and standardize_dtype(dtype))


def ones_like(x: Any, dtype: Any = None) -> Any:
    return tf.ones_like(convert_to_tensor(x), dtype and standardize_dtype(dtype))


def arange(start: Any, stop: Any = None, step: Any = None, dtype: Any = None) -> Any:
    bounds = (*((0, start) if stop is None else (start, stop)), 1 if step is None else step)
    common = promoted(*bounds)[0].dtype
    wide = tf.float64 if common.is_floating else common if common.size >= 4 else tf.int32
    start, stop, step = [
        x if type(x) is int and wide is tf.int32 else cast(x, wide) for x in bounds
    ]
    return cast(tf.range(start, stop, step), dtype or common)


def linspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
) -> Any:
    if isinstance(num, int) and num < 0:
        raise ValueError(f"`num` must be a non-negative integer. Received: num={num}")
    dtype = dtype or inexact(promoted(start, stop)[0]).dtype
    start, stop = cast(start, "float64"), cast(stop, "float64")
    gaps = cast(num, "float64") - int(endpoint)
    step = (stop - start) / tf.maximum(gaps, 1)
    values = start[..., None] + step[..., None] * cast(tf.range(num), "float64")
    values = cast(moveaxis(values, -1, axis), dtype)
    return (values, cast(tf.where(gaps > 0, step, float("nan")), floatx())) if retstep else values


def logspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: bool = True,
    base: Any = 10,
    dtype: Any = None,
    axis: int = 0,
) -> Any:
    exponents = linspace(start, stop, num, endpoint, dtype="float64", axis=axis)
    return cast(
        cast(base, "float64") ** exponents, dtype or inexact(promoted(start, stop)[0]).dtype
    )


def _offsets(rows: Any, columns: Any) -> Any:
    """How far each place of a matrix is above the diagonal."""
    return arange(rows if columns is None else columns)[None, :] - arange(rows)[:, None]


def eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = None) -> Any:
    if any(convert_to_tensor(size).dtype.is_floating for size in (N, M) if size is not None):
        raise TypeError(f"The sizes of `eye` must be integers. Received: N={N}, M={M}")
    return cast(tf.equal(_offsets(N, M), k), dtype)


def identity(n: Any, dtype: Any = None) -> Any:
    return eye(n, dtype=dtype)


def tri(N: Any, M: Any = None, k: Any = 0, dtype: Any = None) -> Any:
    return cast(_offsets(N, M) <= k, dtype)


def tril(x: Any, k: Any = 0) -> Any:
    x = convert_to_tensor(x)
    return tf.where(_offsets(*tensors.shape(x)[-2:]) <= k, x, tf.zeros_like(x))


def triu(x: Any, k: Any = 0) -> Any:
    x = convert_to_tensor(x)
    return tf.where(_offsets(*tensors.shape(x)[-2:]) >= k, x, tf.zeros_like(x))


def meshgrid(*x: Any, indexing: str = "xy") -> Any:
    return tf.meshgrid(*map(convert_to_tensor, x), indexing=indexing)


def vander(x: Any, N: Any = None, increasing: bool = False) -> Any:
    x = convert_to_tensor(x)
    powers = arange(tensors.shape(x)[0] if N is None else N, dtype=x.dtype)
    return x[:, None] ** (powers if increasing else powers[::-1])


def _centred(length: Any) -> Any:
    """Evenly spaced from -1 to 1; 0 for a single point."""
    last = cast(length, floatx()) - 1
    return tf.math.divide_no_nan(2 * tf.range(last + 1) - last, last)


def bartlett(x: Any) -> Any:
    return 1 - tf.abs(_centred(x))


def kaiser(x: Any, beta: Any) -> Any:
    beta = cast(beta, floatx())
    return tf.math.bessel_i0(beta * tf.sqrt(1 - _centred(x) ** 2)) / tf.math.bessel_i0(beta)
