"""Products of vectors, matrices and tensors."""

from __future__ import annotations

from typing import Any

import eagerflow as tf
from keras_eagerflow.src.ops.numpy.arrangement import expand_dims, moveaxis, ravel, reshape
from keras_eagerflow.src.tensors import cast, promoted, shape


def _factors(*operands: Any) -> list[Any]:
    """Products of 8-bit integers, as in quantized layers, are summed in 32 bits."""
    factors = promoted(*operands)
    is_narrow = factors[0].dtype in (tf.int8, tf.bool)
    return [cast(x, "int32") for x in factors] if is_narrow else factors


def matmul(x1: Any, x2: Any) -> Any:
    if isinstance(x1, tf.SparseTensor) and len(x1.shape) == 2 == len(x2.shape):
        values, dense = promoted(x1.values, x2)
        product = tf.sparse.sparse_dense_matmul(x1.with_values(values), dense)
        return tf.ensure_shape(product, [x1.shape[0], dense.shape[1]])
    x1, x2 = _factors(x1, x2)
    if x1.ndim == 2 == x2.ndim or (x1.ndim > 1 and x2.ndim > 2):
        return tf.matmul(x1, x2)
    return dot(x1, x2)


def dot(x1: Any, x2: Any) -> Any:
    x1, x2 = promoted(x1, x2)
    if not x1.ndim or not x2.ndim:
        return x1 * x2
    return tf.tensordot(x1, x2, [[x1.ndim - 1], [max(x2.ndim - 2, 0)]])


def tensordot(x1: Any, x2: Any, axes: Any = 2) -> Any:
    x1, x2 = promoted(x1, x2)
    return tf.tensordot(x1, x2, axes)


def einsum(subscripts: str, *operands: Any, optimize: Any = None) -> Any:
    """`optimize` is a performance hint, and is ignored."""
    return tf.einsum(subscripts, *_factors(*operands))


def inner(x1: Any, x2: Any) -> Any:
    x1, x2 = promoted(x1, x2)
    return tf.tensordot(x1, x2, [[-1], [-1]]) if x1.ndim and x2.ndim else x1 * x2


def outer(x1: Any, x2: Any) -> Any:
    x1, x2 = promoted(x1, x2)
    return ravel(x1)[:, None] * ravel(x2)


def vdot(x1: Any, x2: Any) -> Any:
    x1, x2 = promoted(x1, x2)
    return dot(ravel(tf.math.conj(x1)), ravel(x2))


def kron(x1: Any, x2: Any) -> Any:
    x1, x2 = promoted(x1, x2)
    rank = max(x1.ndim, x2.ndim)
    x1, x2 = (expand_dims(x, range(rank - x.ndim)) for x in (x1, x2))
    blocks = expand_dims(x1, range(1, 2 * rank, 2)) * expand_dims(x2, range(0, 2 * rank, 2))
    return reshape(blocks, [a * b for a, b in zip(shape(x1), shape(x2), strict=True)])


def cross(
    x1: Any, x2: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Any:
    if axis is not None:
        axisa = axisb = axisc = axis
    x1, x2 = promoted(x1, x2)
    a, b = tf.unstack(x1, axis=axisa), tf.unstack(x2, axis=axisb)
    if not {len(a), len(b)} <= {2, 3}:
        raise ValueError("`cross` needs vectors of 2 or 3 elements.")
    if len(a) == len(b) == 2:
        return a[0] * b[1] - a[1] * b[0]
    a, b = ([*v, tf.zeros_like(v[0])][:3] for v in (a, b))
    parts = [a[i - 2] * b[i - 1] - a[i - 1] * b[i - 2] for i in range(3)]
    return moveaxis(tf.stack(parts, -1), -1, axisc)


def slogdet(x: Any) -> Any:
    return tuple(tf.linalg.slogdet(*promoted(x)))
