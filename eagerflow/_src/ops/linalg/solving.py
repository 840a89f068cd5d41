"""Linear systems, inverses, determinants and the Cholesky and LU factors."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from eagerflow._src.core import dtypes, shapes
from eagerflow._src.core.convert import convert, convert_pair, integer_tensor
from eagerflow._src.core.dispatch import apply, apply_multiple
from eagerflow._src.core.dtypes import DType
from eagerflow._src.core.errors import ShapeError
from eagerflow._src.core.op import Kind, Op, Rule, Spec, Typed
from eagerflow._src.core.overrides import overridable
from eagerflow._src.core.shapes import show
from eagerflow._src.core.tensor import Array, Tensor, TensorLike
from eagerflow._src.ops.arrays.broadcasting import sum_to_shape
from eagerflow._src.ops.arrays.conversion import cast
from eagerflow._src.ops.arrays.creation import eye, ones_like, zeros_like
from eagerflow._src.ops.arrays.repeating import length_of
from eagerflow._src.ops.arrays.shaping import shape_of
from eagerflow._src.ops.linalg import products
from eagerflow._src.ops.linalg.diagonals import band_part, diag_part, require_matrices, set_diag
from eagerflow._src.ops.linalg.lapack import each_matrix, matrix_op, same_shape
from eagerflow._src.ops.linalg.matmul import batch_ahead_of_broadcast, matmul
from eagerflow._src.ops.linalg.products import matrix_transpose
from eagerflow._src.ops.math.arithmetic import conj, multiply
from eagerflow._src.ops.math.complex_numbers import complex, imag, real
from eagerflow._src.ops.math.exponentials import log
from eagerflow._src.ops.math.reductions import reduce_sum
from eagerflow._src.ops.math.sorting import argsort, picked_from_rows


class LogMatrixDeterminant(NamedTuple):
    """A determinant as `sign * exp(log_abs_determinant)`."""

    sign: Tensor
    log_abs_determinant: Tensor


MOST_NATIVE_ROWS = 128  # LAPACK takes larger matrices.


class Lu(NamedTuple):
    """Both triangular factors in one matrix, and the rows of the input that they multiply to."""

    lu: Tensor
    p: Tensor


def _may_be_small(matrix: Typed, *others: Typed) -> bool:
    return ((matrix.dims or (None,))[-1] or 0) <= MOST_NATIVE_ROWS


def _solution(batch: Any, rows: Any, columns: Any, dtype: DType, rhs: Typed, **attrs: Any) -> Spec:
    require_matrices(rhs.dims)
    if rhs.dims is None:
        return Spec(None, dtype)
    if not shapes.compatible((rows,), rhs.dims[-2:-1]):
        raise ShapeError(
            f"the matrix has {rows} rows, but the right side has shape {show(rhs.dims)}."
        )
    return Spec((*(shapes.broadcast(batch, rhs.dims[:-2]) or ()), *rhs.dims[-2:]), dtype)


def _system(name: str, impl: Rule, gradient: Rule, **record: Any) -> Op:
    return matrix_op(
        name,
        impl=impl,
        outputs=_solution,
        gradient=gradient,
        batch=batch_ahead_of_broadcast,
        **record,
    )


def _solve_gradient(g: Tensor, matrix: Tensor, rhs_shape: Any, out: Tensor) -> Any:
    by_rhs = solve(matrix, g, adjoint=True)
    by_matrix = -matmul(by_rhs, out, adjoint_b=True)
    return sum_to_shape(by_matrix, shape_of(matrix)), sum_to_shape(by_rhs, rhs_shape)


def _triangular_solve(xp: Any, matrix: Array, rhs: Array, *, lower: bool) -> Array:
    from scipy.linalg import blas

    # LAPACK's `trtrs` wakes OpenBLAS's threads, however small the matrix is.
    routine = blas.get_blas_funcs("trsm", dtype=rhs.dtype)

    def solved(a: Array, b: Array) -> Array:
        if not a.diagonal().all():
            raise np.linalg.LinAlgError
        return routine(1, a.T, b, lower=not lower, trans_a=1)  # Fortran's order needs no copy.

    if matrix.shape[:-2] != rhs.shape[:-2]:
        batch = np.broadcast_shapes(matrix.shape[:-2], rhs.shape[:-2])
        matrix, rhs = [xp.broadcast_to(x, batch + x.shape[-2:]) for x in (matrix, rhs)]
    return each_matrix(solved, xp.empty(rhs.shape, rhs.dtype), matrix, rhs)


def triangle(x: Tensor, lower: bool) -> Tensor:
    return band_part(x, -1, 0) if lower else band_part(x, 0, -1)


def _triangular_gradient(
    g: Tensor, matrix: Tensor, rhs_shape: Any, out: Tensor, lower: bool
) -> Any:
    by_rhs = triangular_solve(matrix, g, lower, adjoint=True)
    by_matrix = -triangle(matmul(by_rhs, out, adjoint_b=True), lower)
    return sum_to_shape(by_matrix, shape_of(matrix)), sum_to_shape(by_rhs, rhs_shape)


SOLVE = _system(
    "MatrixSolve", lambda xp, matrix, rhs: xp.linalg.solve(matrix, rhs), _solve_gradient
)
TRIANGULAR_SOLVE = _system(
    "MatrixTriangularSolve",
    _triangular_solve,
    _triangular_gradient,
    attributes={"lower": Kind.FLAG},
    may_have_rule=_may_be_small,
)
INVERSE = matrix_op(
    "MatrixInverse",
    impl=lambda xp, a: xp.linalg.inv(a),
    outputs=same_shape,
    gradient=lambda g, out: -matmul(out, matmul(g, out, adjoint_b=True), adjoint_a=True),
)


@overridable
def solve(
    matrix: TensorLike, rhs: TensorLike, adjoint: bool = False, name: str | None = None
) -> Tensor:
    """The `x` for which `matrix @ x` is `rhs`."""
    a, b = convert_pair(matrix, rhs)
    return apply(SOLVE, products.adjoint(a) if adjoint else a, b, name=name)


def triangular_solve(
    matrix: TensorLike,
    rhs: TensorLike,
    lower: bool = True,
    adjoint: bool = False,
    name: str | None = None,
) -> Tensor:
    """As `solve`, reading only the lower or the upper triangle."""
    a, b = convert_pair(matrix, rhs)
    a = products.adjoint(a) if adjoint else a
    return apply(TRIANGULAR_SOLVE, a, b, lower=bool(lower) != bool(adjoint), name=name)


@overridable
def inv(input: TensorLike, adjoint: bool = False, name: str | None = None) -> Tensor:
    """The inverse of each matrix."""
    return apply(INVERSE, products.adjoint(input) if adjoint else convert(input), name=name)


def _cofactors(xp: Any, a: Array) -> Array:
    determinant = xp.linalg.det(a)[..., None, None]
    if determinant.all():
        return determinant * xp.linalg.inv(a).mT
    u, s, vh = xp.linalg.svd(a)
    others = xp.where(xp.eye(a.shape[-1], dtype=bool), 1, s[..., None]).prod(-2, keepdims=True)
    return xp.linalg.det(u @ vh)[..., None, None] * ((u * others) @ vh).conj()


def _cofactors_gradient(g: Tensor, a: Tensor, out: Tensor) -> Tensor:
    inverse = inv(a, adjoint=True)
    along = reduce_sum(g * conj(out), (-2, -1), keepdims=True)
    return along * inverse - matmul(inverse, matmul(g, conj(out), transpose_a=True))


def _log_determinant_gradient(g: list[Any], a: Tensor, out: list[Tensor]) -> Tensor:
    by_sign, by_log = [
        zeros_like(x) if each is None else each for each, x in zip(g, out, strict=True)
    ]
    if a.dtype.is_complex:
        by_log = complex(real(by_log), imag(by_sign * conj(out[0])))
    return by_log[..., None, None] * inv(a, adjoint=True)


# The gradient of a determinant, which unlike the inverse exists for singular matrices too.
COFACTORS = matrix_op(
    "MatrixCofactors", impl=_cofactors, outputs=same_shape, gradient=_cofactors_gradient
)
DETERMINANT = matrix_op(
    "MatrixDeterminant",
    impl=lambda xp, a: xp.linalg.det(a),
    outputs=lambda batch, rows, columns, dtype: Spec(batch, dtype),
    gradient=lambda g, a: g[..., None, None] * conj(apply(COFACTORS, a)),
)
LOG_DETERMINANT = matrix_op(
    "LogMatrixDeterminant",
    impl=lambda xp, a: xp.linalg.slogdet(a),
    outputs=lambda batch, rows, columns, dtype: [Spec(batch, dtype)] * 2,
    gradient=_log_determinant_gradient,
    is_multiple=True,
)


@overridable
def det(input: TensorLike, name: str | None = None) -> Tensor:
    """The determinant of each matrix."""
    return apply(DETERMINANT, convert(input), name=name)


def slogdet(input: TensorLike, name: str | None = None) -> LogMatrixDeterminant:
    """The sign of each determinant, and the logarithm of its absolute value."""
    return LogMatrixDeterminant(*apply_multiple(LOG_DETERMINANT, convert(input), name=name))


def logdet(matrix: TensorLike, name: str | None = None) -> Tensor:
    """The logarithm of the determinant of each Hermitian positive definite matrix."""
    return multiply(2, reduce_sum(log(real(diag_part(cholesky(matrix)))), -1), name)


def _cholesky(xp: Any, a: Array) -> Array:
    def factor(matrix: Array) -> Array:
        try:
            return xp.linalg.cholesky(matrix)
        except np.linalg.LinAlgError:
            if matrix.ndim > 2:
                return each_matrix(factor, xp.empty_like(matrix), matrix)
            return xp.tril(xp.full_like(matrix, math.nan))

    return factor(a)


def solve_from_right(x: Tensor, matrix: Tensor, lower: bool) -> Tensor:
    """`x` times the inverse of a triangular matrix's adjoint."""
    return products.adjoint(triangular_solve(matrix, products.adjoint(x), lower))


def mirrored(x: Tensor) -> Tensor:
    """The Hermitian matrices with the lower triangles of these."""
    lower = triangle(x, True)
    return set_diag(lower + products.adjoint(lower), cast(real(diag_part(x)), x.dtype))


def _cholesky_gradient(g: Tensor, out: Tensor) -> Tensor:
    middle = mirrored(matmul(out, g, adjoint_a=True)) * 0.5
    return solve_from_right(
        triangular_solve(out, middle, adjoint=True), products.adjoint(out), False
    )


CHOLESKY = matrix_op(
    "Cholesky",
    impl=_cholesky,
    outputs=same_shape,
    gradient=_cholesky_gradient,
    may_have_rule=_may_be_small,
)


@overridable
def cholesky(input: TensorLike, name: str | None = None) -> Tensor:
    """The lower triangular `l` with `l @ adjoint(l)` equal to the input, whose lower half is read.

    It is NaN for a matrix that is not positive definite. The gradient is symmetric.
    """
    return apply(CHOLESKY, convert(input), name=name)


def cholesky_solve(chol: TensorLike, rhs: TensorLike, name: str | None = None) -> Tensor:
    """`solve` for the matrix whose Cholesky factor is given."""
    return triangular_solve(chol, triangular_solve(chol, rhs), adjoint=True, name=name)


def _lu(xp: Any, a: Array) -> list[Array]:
    from scipy import linalg

    if not a.size:
        return [a, xp.zeros(a.shape[:-1])]
    places, lower, upper = linalg.lu(a, p_indices=True, check_finite=False)
    if not xp.diagonal(upper, 0, -2, -1).all():
        raise np.linalg.LinAlgError
    return [xp.tril(lower, -1) + upper, xp.argsort(places.reshape(a.shape[:-1]))]


def _factors(lower_upper: TensorLike) -> tuple[Tensor, Tensor]:
    both = convert(lower_upper)
    return set_diag(triangle(both, True), ones_like(diag_part(both))), triangle(both, False)


def _rows_in_order(x: Tensor, perm: TensorLike) -> Tensor:
    rows = integer_tensor(perm)[..., None]
    x, rows = x + zeros_like(rows, x.dtype), rows + zeros_like(x, rows.dtype)
    return matrix_transpose(picked_from_rows(matrix_transpose(x), matrix_transpose(rows)))


def _lu_gradient(g: list[Any], out: list[Tensor]) -> Tensor:
    lower, upper = _factors(out[0])
    by_lower = matmul(lower, g[0] - triangle(g[0], False), adjoint_a=True)
    by_upper = matmul(triangle(g[0], False), upper, adjoint_b=True)
    middle = by_lower + triangle(by_upper - by_lower, False)
    permuted = solve_from_right(triangular_solve(lower, middle, adjoint=True), upper, False)
    return _rows_in_order(permuted, argsort(out[1]))


LU = matrix_op(
    "Lu",
    impl=_lu,
    outputs=lambda batch, n, _, dtype: [
        Spec((*batch, n, n), dtype),
        Spec((*batch, n), dtypes.int32),
    ],
    gradient=_lu_gradient,
    is_multiple=True,
)


def lu(input: TensorLike, output_idx_type: Any = dtypes.int32, name: str | None = None) -> Lu:
    """The LU factors of each invertible matrix, with rows exchanged for stability."""
    factors, order = apply_multiple(LU, convert(input), name=name)
    return Lu(factors, cast(order, output_idx_type))


def lu_reconstruct(
    lower_upper: TensorLike, perm: TensorLike, validate_args: bool = False, name: str | None = None
) -> Tensor:
    """The matrices that `lu` was given. Arguments are always checked."""
    return _rows_in_order(matmul(*_factors(lower_upper), name=name), argsort(perm))


def lu_solve(
    lower_upper: TensorLike,
    perm: TensorLike,
    rhs: TensorLike,
    validate_args: bool = False,
    name: str | None = None,
) -> Tensor:
    """`solve`, from the results of `lu`. Arguments are always checked."""
    lower, upper = _factors(lower_upper)
    partial = triangular_solve(lower, _rows_in_order(convert(rhs, lower.dtype), perm))
    return triangular_solve(upper, partial, lower=False, name=name)


def lu_matrix_inverse(
    lower_upper: TensorLike, perm: TensorLike, validate_args: bool = False, name: str | None = None
) -> Tensor:
    """`inv`, from the results of `lu`. Arguments are always checked."""
    both = convert(lower_upper)
    return lu_solve(both, perm, eye(length_of(both, -1), dtype=both.dtype), name=name)
