"""Functions of a whole matrix: exponential, logarithm, root, pseudo-inverse and least squares."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from eagerflow._src.core import dtypes
from eagerflow._src.core.convert import convert, convert_pair
from eagerflow._src.core.dispatch import apply
from eagerflow._src.core.op import Op, Spec
from eagerflow._src.core.tensor import Array, Tensor, TensorLike
from eagerflow._src.ops.arrays.conversion import cast, stop_gradient
from eagerflow._src.ops.arrays.creation import zeros_like
from eagerflow._src.ops.arrays.joining import concat
from eagerflow._src.ops.arrays.repeating import length_of
from eagerflow._src.ops.linalg.decompositions import svd
from eagerflow._src.ops.linalg.diagonals import diag_part, require_matrices, set_diag
from eagerflow._src.ops.linalg.lapack import each_matrix, epsilon_of, matrix_op, same_shape
from eagerflow._src.ops.linalg.matmul import matmul
from eagerflow._src.ops.linalg.products import adjoint
from eagerflow._src.ops.math.arithmetic import maximum
from eagerflow._src.ops.math.logic import keep_where, select
from eagerflow._src.ops.math.reductions import reduce_max
from eagerflow._src.ops.math.safe_arithmetic import reciprocal_no_nan
from eagerflow._src.ops.math.statistics import count_nonzero


def _analytic(name: str, in_scipy: str) -> Op:
    def impl(xp: Any, a: Array) -> Array:
        from scipy import linalg

        def function(matrix: Array) -> Array:
            if not xp.isfinite(matrix).all():
                return math.nan
            result = getattr(linalg, in_scipy)(matrix.astype(np.promote_types(a.dtype, np.float64)))
            if a.dtype.kind == "c" or result.dtype.kind != "c":
                return result
            is_real = abs(result.imag).max() <= abs(result).max() * np.finfo(a.dtype).eps ** 0.5
            return result.real if is_real else math.nan

        return each_matrix(function, xp.empty_like(a), a)

    def gradient(g: Tensor, a: Tensor) -> Tensor:
        """The function of [[a, e], [0, a]] has its derivative along e in the upper right block."""
        n, a = length_of(a, -1), adjoint(a)
        peak = stop_gradient(reduce_max(abs(g), (-2, -1), keepdims=True))
        scale = cast(select(peak > 0, peak, 1), g.dtype)
        blocks = concat([concat([a, g / scale], -1), concat([zeros_like(a), a], -1)], -2)
        return apply(op, blocks)[..., :n, n:] * scale

    op = matrix_op(name, impl=impl, outputs=same_shape, gradient=gradient)
    return op


EXPONENTIAL = _analytic("MatrixExponential", "expm")
LOGARITHM = _analytic("MatrixLogarithm", "logm")
SQUARE_ROOT = _analytic("MatrixSquareRoot", "sqrtm")


def expm(input: TensorLike, name: str | None = None) -> Tensor:
    """The exponential of each matrix."""
    return apply(EXPONENTIAL, convert(input), name=name)


def logm(input: TensorLike, name: str | None = None) -> Tensor:
    """The principal logarithm of each matrix. NaN for a real one whose logarithm is not real."""
    return apply(LOGARITHM, convert(input), name=name)


def sqrtm(input: TensorLike, name: str | None = None) -> Tensor:
    """The principal square root of each matrix. NaN for a real one whose root is not real."""
    return apply(SQUARE_ROOT, convert(input), name=name)


def _pseudo_inverse_gradient(g: Tensor, a: Tensor, out: Tensor) -> Tensor:
    """For changes that keep the rank. It needs no singular vectors, so values may repeat."""
    back, pull = adjoint(out), adjoint(g)
    left, right = pull @ out @ back, back @ out @ pull
    return left - a @ (out @ left) + right - right @ out @ a - back @ g @ back


def _batch_pseudo_inverse(op: Op, inputs: Any, batched: Any, size: Any) -> Any:
    return NotImplemented if batched[1] else apply(op, *inputs)


PSEUDO_INVERSE = matrix_op(
    "MatrixPseudoInverse",
    impl=lambda xp, a, cutoff: xp.linalg.pinv(a, cutoff.real),
    outputs=lambda batch, rows, columns, dtype, cutoff: Spec((*batch, columns, rows), dtype),
    gradient=(_pseudo_inverse_gradient, None),
    is_square=False,
    batch=_batch_pseudo_inverse,
)


def _rounding_error(a: Tensor) -> Tensor:
    """That of the singular values, relative to the largest."""
    require_matrices(a.dims)
    return cast(maximum(length_of(a, -2), length_of(a, -1)), a.dtype.real_dtype) * epsilon_of(
        a.dtype
    )


def pinv(
    a: TensorLike, rcond: TensorLike = None, validate_args: bool = False, name: str | None = None
) -> Tensor:
    """The pseudo-inverse. Singular values up to `rcond` times the largest count as zero."""
    a = convert(a)
    if rcond is None:
        return _pseudo_inverse(a, 10 * _rounding_error(a), name)
    # Values that count as zero may be large, and the gradient then depends on their vectors.
    s, u, v = svd(a)
    is_kept = s > cast(rcond, s.dtype)[..., None] * reduce_max(s, -1, keepdims=True)
    scales = cast(reciprocal_no_nan(keep_where(is_kept, s)), a.dtype)
    return matmul(v * scales[..., None, :], u, adjoint_b=True, name=name)


def _pseudo_inverse(a: Tensor, cutoff: TensorLike, name: str | None = None) -> Tensor:
    return apply(PSEUDO_INVERSE, a, cast(cutoff, a.dtype), name=name)


def matrix_rank(
    a: TensorLike, tol: TensorLike = None, validate_args: bool = False, name: str | None = None
) -> Tensor:
    """How many singular values are above `tol`, which by default is their rounding error."""
    a = convert(a, None, dtypes.float32)
    values = svd(a, compute_uv=False)
    if tol is None:
        tol = _rounding_error(a) * reduce_max(values, -1, keepdims=True)
    return count_nonzero(values > tol, -1, dtype=dtypes.int32, name=name)


def lstsq(
    matrix: TensorLike,
    rhs: TensorLike,
    l2_regularizer: TensorLike = 0.0,
    fast: bool = True,
    name: str | None = None,
) -> Tensor:
    """The shortest `x` that minimises `|matrix @ x - rhs|² + l2_regularizer * |x|²`.

    The matrix may have any rank. As in TensorFlow, `fast=False` leaves the regulariser out.
    """
    a, b = convert_pair(matrix, rhs)
    if not fast or (isinstance(l2_regularizer, int | float) and not l2_regularizer):
        return matmul(_pseudo_inverse(a, _rounding_error(a)), b, name=name)
    gram = matmul(a, a, adjoint_a=True)
    gram = set_diag(gram, diag_part(gram) + cast(l2_regularizer, a.dtype))
    return matmul(_pseudo_inverse(gram, 0), matmul(a, b, adjoint_a=True), name=name)
