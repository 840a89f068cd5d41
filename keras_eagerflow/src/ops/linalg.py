"""Linear algebra."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import eagerflow as tf
from keras_eagerflow.src.ops import numpy as knp
from keras_eagerflow.src.tensors import (
    axes_of,
    convert_to_tensor,
    inexact,
    on_floats,
    promoted,
    require_choice,
    shape,
)

det = on_floats(tf.linalg.det)
eig = on_floats(tf.linalg.eig)
eigh = on_floats(tf.linalg.eigh)
inv = on_floats(tf.linalg.inv)


def cholesky(a: Any, upper: bool = False) -> Any:
    lower = tf.linalg.cholesky(inexact(a))
    tf.debugging.assert_all_finite(lower, "Cholesky: the matrix is not positive definite.")
    return tf.linalg.adjoint(lower) if upper else lower


def cholesky_inverse(a: Any, upper: bool = False) -> Any:
    lower = tf.linalg.adjoint(inexact(a)) if upper else inexact(a)
    return tf.linalg.cholesky_solve(lower, _identity_like(lower))


def _identity_like(a: Any) -> Any:
    return tf.broadcast_to(knp.eye(shape(a)[-1], dtype=a.dtype), shape(a))


def lu_factor(x: Any) -> Any:
    """Gives LAPACK's pivots: the row that each row was swapped with, in turn."""
    factors, wanted = tf.linalg.lu(inexact(x))
    count = shape(wanted)[-1]
    rows = tf.broadcast_to(tf.range(count), shape(wanted))
    pivots = []
    for step in range(count):
        is_wanted = tf.equal(rows, wanted[..., step, None])
        pivots.append(knp.argmax(is_wanted, -1))
        rows = tf.where(is_wanted, rows[..., step, None], rows)
        rows = tf.where(tf.range(count) <= step, -1, rows)
    return factors, tf.stack(pivots, -1)


def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x = inexact(x)
    axes = axes_of(axis, x.ndim)
    if ord is None or (ord, len(axes)) in ((2, 1), ("fro", 2)):
        return tf.math.reduce_euclidean_norm(x, axes, keepdims)
    if len(axes) not in (1, 2):
        raise ValueError(f"Invalid axis for a norm of order {ord}. Received: axis={axis}")
    found = _vector_norm(tf.abs(x), ord, axes[0]) if len(axes) == 1 else _matrix_norm(x, ord, axes)
    return knp.expand_dims(found, axes) if keepdims else found


def _vector_norm(sizes: Any, order: Any, axis: int) -> Any:
    if isinstance(order, str):
        raise ValueError(f"Invalid `ord` argument for vector norm. Received: ord={order}")
    if math.isinf(order):
        return (knp.max if order > 0 else knp.min)(sizes, axis)
    return (
        knp.sum(tf.sign(sizes), axis) if order == 0 else knp.sum(sizes**order, axis) ** (1 / order)
    )


def _matrix_norm(x: Any, order: Any, axes: list[int]) -> Any:
    x = knp.moveaxis(x, axes, (-2, -1))
    if order in ("nuc", 2, -2):
        values = svd(x, compute_uv=False)
    elif order in (1, -1, math.inf, -math.inf):
        values = knp.sum(tf.abs(x), -1 if math.isinf(order) else -2)
    else:
        raise ValueError(f"Invalid `ord` argument for matrix norm. Received: ord={order}")
    return (knp.sum if order == "nuc" else knp.max if order > 0 else knp.min)(values, -1)


def qr(x: Any, mode: str = "reduced") -> Any:
    require_choice("mode", mode, ("reduced", "complete"))
    return tuple(tf.linalg.qr(inexact(x), full_matrices=mode == "complete"))


def svd(x: Any, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    if not compute_uv:
        return tf.linalg.svd(inexact(x), compute_uv=False)
    values, left, right = tf.linalg.svd(inexact(x), full_matrices)
    return left, values, tf.linalg.adjoint(right)


def _solved(solver: Any, a: Any, b: Any) -> Any:
    a, b = map(inexact, promoted(a, b))
    return solver(a, b[..., None])[..., 0] if b.ndim == a.ndim - 1 else solver(a, b)


def solve(a: Any, b: Any) -> Any:
    return _solved(tf.linalg.solve, a, b)


def solve_triangular(a: Any, b: Any, lower: bool = False) -> Any:
    return _solved(lambda a, b: tf.linalg.triangular_solve(a, b, lower), a, b)


def pinv(x: Any, rcond: Any = None) -> Any:
    return tf.linalg.pinv(inexact(x), rcond)


def lstsq(a: Any, b: Any, rcond: Any = None) -> Any:
    a = inexact(a)
    cutoff = float(np.finfo(a.dtype.numpy).eps) * max(a.dims) if rcond is None else rcond
    return _solved(lambda a, b: pinv(a, cutoff) @ b, a, b)


def matrix_rank(x: Any, tol: Any = None) -> Any:
    return tf.linalg.matrix_rank(inexact(x), tol)


def matrix_power(a: Any, n: int) -> Any:
    a = inv(a) if n < 0 else convert_to_tensor(a)
    result = _identity_like(a)
    for bit in f"{abs(n):b}":
        result = result @ result @ a if bit == "1" else result @ result
    return result


def jvp(fun: Any, primals: Any, tangents: Any, has_aux: bool = False) -> Any:
    primals, tangents = (tf.nest.map_structure(inexact, list(v)) for v in (primals, tangents))
    with tf.autodiff.ForwardAccumulator(primals, tangents) as accumulator:
        result = fun(*primals)
    value = result[0] if has_aux else result
    pushed = accumulator.jvp(value, unconnected_gradients="zero")
    return (value, pushed, result[1]) if has_aux else (value, pushed)
