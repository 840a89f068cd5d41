"""Products and systems with tridiagonal matrices."""

from __future__ import annotations

from typing import Any

from eagerflow._src.core import shapes
from eagerflow._src.core.convert import convert, convert_all
from eagerflow._src.core.dispatch import apply
from eagerflow._src.core.dtypes import DType
from eagerflow._src.core.errors import UnimplementedError, locate
from eagerflow._src.core.op import Spec, Typed
from eagerflow._src.core.tensor import Array, Tensor, TensorLike
from eagerflow._src.core.tensor_shape import as_dims
from eagerflow._src.ops.arrays.creation import zeros_like
from eagerflow._src.ops.arrays.joining import concat, split, stack, unstack
from eagerflow._src.ops.arrays.repeating import length_of
from eagerflow._src.ops.linalg.diagonals import diag, diag_part
from eagerflow._src.ops.linalg.lapack import each_matrix, matrix_op
from eagerflow._src.ops.linalg.products import adjoint, matrix_transpose
from eagerflow._src.ops.linalg.solving import triangular_solve
from eagerflow._src.ops.math.arithmetic import add, conj
from eagerflow._src.ops.math.reductions import reduce_sum


def _three_diagonals(diagonals: Any, diagonals_format: str) -> list[Tensor]:
    """The upper, main and lower diagonal, each with an element per row."""
    if diagonals_format == "compact":
        return unstack(diagonals, 3, -2)
    if diagonals_format == "matrix":
        return unstack(diag_part(diagonals, k=(-1, 1), align="LEFT_RIGHT"), 3, -2)
    if diagonals_format != "sequence":
        raise ValueError(f"unknown diagonals_format {diagonals_format!r}")
    upper, main, lower = convert_all(diagonals)
    spare, count = zeros_like(main[..., :1]), length_of(main, -1)
    return [concat([upper, spare], -1)[..., :count], main, concat([spare, lower], -1)[..., -count:]]


def tridiagonal_matmul(
    diagonals: Any, rhs: TensorLike, diagonals_format: str = "compact", name: str | None = None
) -> Tensor:
    """Tridiagonal matrices times matrices."""
    upper, main, lower = [each[..., None] for each in _three_diagonals(diagonals, diagonals_format)]
    x = convert(rhs, main.dtype)
    return add(main * x, upper * _shifted_rows(x, 1) + lower * _shifted_rows(x, -1), name)


def _tridiagonal_solve(xp: Any, bands: Array, rhs: Array) -> Array:
    from scipy import linalg

    def solution(rows: Array, right: Array) -> Array:
        by_column = [xp.roll(row, shift) for row, shift in zip(rows, (1, 0, -1), strict=True)]
        return linalg.solve_banded((1, 1), by_column, right, check_finite=False)

    return each_matrix(solution, xp.empty_like(rhs), bands, rhs)


def _shifted_rows(x: Tensor, steps: int) -> Tensor:
    """Row i of the result is row i + steps, or zero. `steps` is 1 or -1."""
    spare = zeros_like(x[..., :1, :])
    return concat([x[..., 1:, :], spare] if steps > 0 else [spare, x[..., :-1, :]], -2)


def _tridiagonal_gradient(g: Tensor, bands: Tensor, out: Tensor) -> Any:
    upper, main, lower = split(adjoint(bands), 3, -1)
    flipped = concat([_shifted_rows(lower, 1), main, _shifted_rows(upper, -1)], -1)
    by_rhs = apply(TRIDIAGONAL_SOLVE, matrix_transpose(flipped), g)
    neighbours = _shifted_rows(out, 1), out, _shifted_rows(out, -1)
    return -stack([reduce_sum(by_rhs * conj(x), -1) for x in neighbours], -2), by_rhs


def _tridiagonal_solution(batch: Any, rows: Any, columns: Any, dtype: DType, rhs: Typed) -> Spec:
    is_known = rhs.dims is not None and (batch or rows is not None)
    return Spec(shapes.merge(rhs.dims, (*batch, columns, None) if is_known else None), dtype)


TRIDIAGONAL_SOLVE = matrix_op(
    "TridiagonalSolve",
    impl=_tridiagonal_solve,
    outputs=_tridiagonal_solution,
    gradient=_tridiagonal_gradient,
    is_square=False,
)


def tridiagonal_solve(
    diagonals: Any,
    rhs: TensorLike,
    diagonals_format: str = "compact",
    transpose_rhs: bool = False,
    conjugate_rhs: bool = False,
    name: str | None = None,
    partial_pivoting: bool = True,
    perturb_singular: bool = False,
) -> Tensor:
    """`solve` for tridiagonal matrices, and vectors or matrices. It always pivots."""
    if perturb_singular:
        raise locate(UnimplementedError("perturb_singular is not supported."), "tridiagonal_solve")
    bands = stack(_three_diagonals(diagonals, diagonals_format), -2)
    x = convert(rhs, bands.dtype)
    x = conj(x) if conjugate_rhs else x
    if len(x.shape) < len(bands.shape):
        return apply(TRIDIAGONAL_SOLVE, bands, x[..., None], name=name)[..., 0]
    return apply(TRIDIAGONAL_SOLVE, bands, matrix_transpose(x) if transpose_rhs else x, name=name)


def banded_triangular_solve(
    bands: TensorLike,
    rhs: TensorLike,
    lower: bool = True,
    adjoint: bool = False,
    name: str | None = None,
) -> Tensor:
    """`triangular_solve` of a matrix that is given by its diagonals, the highest first."""
    bands = convert(bands)
    if (count := as_dims(bands.shape[-2:-1])) is None or count[0] is None:
        raise ValueError(f"the number of bands must be known, but the shape is {bands.shape}")
    offsets = (1 - count[0], 0) if lower else (0, count[0] - 1)
    matrix = diag(bands if count[0] > 1 else bands[..., 0, :], k=offsets, align="LEFT_RIGHT")
    return triangular_solve(matrix, rhs, lower, adjoint, name)
