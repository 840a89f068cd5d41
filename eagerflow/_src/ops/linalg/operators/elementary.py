"""Operators that are given by one tensor, or by a size."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from eagerflow._src.core import dtypes, nest
from eagerflow._src.core.convert import as_attribute, convert
from eagerflow._src.core.dtypes import as_dtype
from eagerflow._src.core.op import require_dtype
from eagerflow._src.ops.arrays.conversion import cast, get_static_value
from eagerflow._src.ops.arrays.creation import ones, zeros
from eagerflow._src.ops.arrays.gathering import gather
from eagerflow._src.ops.arrays.joining import concat, stack, unstack
from eagerflow._src.ops.arrays.repeating import roll
from eagerflow._src.ops.arrays.shaping import shape
from eagerflow._src.ops.debugging.checks import require
from eagerflow._src.ops.linalg import diagonals, solving
from eagerflow._src.ops.linalg.diagonals import diag_part
from eagerflow._src.ops.linalg.matmul import matmul
from eagerflow._src.ops.linalg.operators.base import LinearOperator
from eagerflow._src.ops.linalg.operators.hints import HINTS, argument, knowing
from eagerflow._src.ops.linalg.operators.sizes import (
    held,
    in_one_batch,
    known_size,
    require_rank,
    size_at,
    with_batch,
)
from eagerflow._src.ops.linalg.tridiagonal import tridiagonal_matmul, tridiagonal_solve
from eagerflow._src.ops.math.arithmetic import abs as magnitude
from eagerflow._src.ops.math.arithmetic import conj
from eagerflow._src.ops.math.complex_numbers import real
from eagerflow._src.ops.math.exponentials import log
from eagerflow._src.ops.math.logic import not_equal
from eagerflow._src.ops.math.reductions import reduce_sum
from eagerflow._src.ops.math.sorting import argsort
from eagerflow._src.ops.math.statistics import reduce_prod


class LinearOperatorFullMatrix(LinearOperator):
    """Any batch of matrices."""

    _experimental_parameter_ndims_to_matrix_ndims: ClassVar[Any] = {"matrix": 2}
    _matrix: Any

    def __init__(self, matrix: Any, **options: Any) -> None:
        matrix = require_rank(held(matrix), 2, "matrix")
        self._start(require_dtype(dtypes.INEXACT, matrix), options, matrix=matrix)

    matrix = argument("matrix")

    def _sides(self) -> tuple[Any, Any]:
        return size_at(self._matrix, -2), size_at(self._matrix, -1)

    def _to_dense(self) -> Any:
        return self._matrix


class _Triangular(LinearOperator):
    """Its eigenvalues are on its diagonal."""

    def _eigvals(self) -> Any:
        return self._diag_part()

    def _determinant(self) -> Any:
        return reduce_prod(self._diag_part(), -1)

    def _log_abs_determinant(self) -> Any:
        return cast(reduce_sum(log(magnitude(self._diag_part())), -1), self.dtype)

    def _assert_non_singular(self) -> Any:
        return require(
            not_equal(self._diag_part(), 0), "Singular operator: Diagonal contained zero values."
        )


class LinearOperatorLowerTriangular(_Triangular):
    """The lower triangles of `tril`."""

    _experimental_parameter_ndims_to_matrix_ndims: ClassVar[Any] = {"tril": 2}
    _tril: Any

    def __init__(self, tril: Any, **options: Any) -> None:
        tril = require_rank(held(tril), 2, "tril")
        self._start(tril.dtype, knowing(options, is_square=True), tril=tril)

    tril = argument("tril")

    def _sides(self) -> tuple[Any, Any]:
        return size_at(self._tril, -2), size_at(self._tril, -1)

    def _to_dense(self) -> Any:
        return diagonals.band_part(self._tril, -1, 0)

    def _diag_part(self) -> Any:
        return diagonals.diag_part(self._tril)

    _get_diag = _diag_part

    def _over(self, rhs: Any, adjoint: bool) -> Any:
        return solving.triangular_solve(self._to_dense(), rhs, adjoint=adjoint)


class Diagonal(_Triangular):
    """Zero off its diagonal."""

    def _column(self, adjoint: bool) -> Any:
        column = self._diag_part()[..., None]
        return conj(column) if adjoint else column

    def _times(self, x: Any, adjoint: bool) -> Any:
        return self._column(adjoint) * x

    def _over(self, rhs: Any, adjoint: bool) -> Any:
        return rhs / self._column(adjoint)

    def _to_dense(self) -> Any:
        return diagonals.diag(self._diag_part())

    def _singular_values(self) -> Any:
        return magnitude(self._diag_part())

    def _assert_positive_definite(self) -> Any:
        message = (
            "The diagonal has a non-positive real part, so the operator is not positive definite."
        )
        return require(real(self._diag_part()) > 0, message)


def _if_real(dtype: Any) -> bool | None:
    return None if as_dtype(dtype).is_complex else True


class LinearOperatorDiag(Diagonal):
    """Square matrices with the diagonals `diag`."""

    _experimental_parameter_ndims_to_matrix_ndims: ClassVar[Any] = {"diag": 1}
    _diag: Any

    def __init__(self, diag: Any, **options: Any) -> None:
        diag = require_rank(held(diag), 1, "diag")
        options = knowing(options, is_square=True, is_self_adjoint=_if_real(diag.dtype))
        self._start(diag.dtype, options, diag=diag)

    diag = argument("diag")

    def _sides(self) -> tuple[Any, Any]:
        return (size_at(self._diag, -1),) * 2

    def _diag_part(self) -> Any:
        return convert(self._diag)


def _count(size: Any, label: str) -> Any:
    size = known_size(size)
    if isinstance(size, int) and size < 0:
        raise ValueError(f"{label} must be non-negative, got {size}")
    return size


class LinearOperatorScaledIdentity(Diagonal):
    """`multiplier` times the identity. `assert_proper_shapes` is ignored: ops check the sizes."""

    _experimental_parameter_ndims_to_matrix_ndims: ClassVar[Any] = {"multiplier": 0}
    _num_rows: Any
    _multiplier: Any

    def __init__(
        self, num_rows: Any, multiplier: Any, *, assert_proper_shapes: bool = False, **options: Any
    ) -> None:
        multiplier, rows = held(multiplier), _count(num_rows, "num_rows")
        options = knowing(options, is_square=True, is_self_adjoint=_if_real(multiplier.dtype))
        self._start(multiplier.dtype, options, num_rows=rows, multiplier=multiplier)

    multiplier = argument("multiplier")

    def _sides(self) -> tuple[Any, Any]:
        return self._num_rows, self._num_rows

    def _diag_part(self) -> Any:
        return convert(self._multiplier)[..., None] * ones([self._num_rows], self.dtype)


class _Constant(LinearOperator):
    """An operator without tensors, whose batch shape is an argument."""

    _experimental_parameter_ndims_to_matrix_ndims: ClassVar[Any] = {"batch_shape": 0}
    _batch_shape: Any

    def _begin(self, batch_shape: Any, dtype: Any, options: dict[str, Any], **sizes: Any) -> None:
        batch = as_attribute(() if batch_shape is None else batch_shape)
        dtype = as_dtype(dtype or dtypes.float32)
        self._start(dtype, options, batch_shape=batch, **sizes)
        self._parameters["dtype"] = dtype

    def _batched(self) -> list[tuple[Any, int]]:
        return [(zeros(self._batch_shape, dtypes.bool_), 0)]

    def _with_batched(self, change: Callable[..., Any]) -> Any:
        batch: Any = shape(change(zeros(self._batch_shape), 0))
        return type(self)(**self.parameters | {"batch_shape": batch})


class LinearOperatorIdentity(_Constant, Diagonal):
    """The identity. `assert_proper_shapes` is ignored: ops check the sizes."""

    _num_rows: Any

    def __init__(
        self,
        num_rows: Any,
        batch_shape: Any = None,
        dtype: Any = None,
        *,
        assert_proper_shapes: bool = False,
        **options: Any,
    ) -> None:
        options = knowing(options, **dict.fromkeys(HINTS, True))
        self._begin(batch_shape, dtype, options, num_rows=_count(num_rows, "num_rows"))

    def _sides(self) -> tuple[Any, Any]:
        return self._num_rows, self._num_rows

    def _diag_part(self) -> Any:
        return ones(self.shape_tensor()[:-1], self.dtype)


class LinearOperatorZeros(_Constant):
    """Matrices of zeros. `assert_proper_shapes` is ignored: ops check the sizes."""

    _num_rows: Any
    _num_columns: Any

    def __init__(
        self,
        num_rows: Any,
        num_columns: Any = None,
        batch_shape: Any = None,
        dtype: Any = None,
        *,
        assert_proper_shapes: bool = False,
        **options: Any,
    ) -> None:
        options = {"is_self_adjoint": True, "is_square": True} | options
        options = knowing(options, is_non_singular=False, is_positive_definite=False)
        rows = _count(num_rows, "num_rows")
        columns = rows if num_columns is None else _count(num_columns, "num_columns")
        self._begin(batch_shape, dtype, options, num_rows=rows, num_columns=columns)

    def _sides(self) -> tuple[Any, Any]:
        return self._num_rows, self._num_columns

    def _to_dense(self) -> Any:
        return zeros(self.shape_tensor(), self.dtype)

    def _times(self, x: Any, adjoint: bool) -> Any:
        sizes = concat(
            [shape(x)[:-2], [cast(self._sides()[adjoint], dtypes.int32), shape(x)[-1]]], 0
        )
        return with_batch(zeros(sizes, self.dtype), self.batch_shape_tensor())


class LinearOperatorHouseholder(LinearOperator):
    """The reflection in the plane that is normal to `reflection_axis`."""

    _experimental_parameter_ndims_to_matrix_ndims: ClassVar[Any] = {"reflection_axis": 1}

    def __init__(self, reflection_axis: Any, **options: Any) -> None:
        axis = require_rank(held(reflection_axis), 1, "reflection_axis")
        options = knowing(
            options, is_non_singular=True, is_self_adjoint=True, is_positive_definite=False
        )
        self._start(axis.dtype, options, reflection_axis=axis)

    reflection_axis = argument("reflection_axis")

    def _sides(self) -> tuple[Any, Any]:
        return (size_at(self.reflection_axis, -1),) * 2

    def _times(self, x: Any, adjoint: bool) -> Any:
        axis = convert(self.reflection_axis)[..., None]
        return x - 2 * axis * matmul(axis, x, adjoint_a=True) / matmul(axis, axis, adjoint_a=True)

    def _over(self, rhs: Any, adjoint: bool) -> Any:
        return self._times(rhs, adjoint)

    def _determinant(self) -> Any:
        return -ones(self.batch_shape_tensor(), self.dtype)

    def _log_abs_determinant(self) -> Any:
        return zeros(self.batch_shape_tensor(), self.dtype)


class LinearOperatorPermutation(LinearOperator):
    """Row `i` of a product is row `perm[i]` of the operand."""

    _experimental_parameter_ndims_to_matrix_ndims: ClassVar[Any] = {"perm": 1}

    def __init__(self, perm: Any, dtype: Any = dtypes.float32, **options: Any) -> None:
        perm = require_rank(held(perm), 1, "perm")
        require_dtype(dtypes.INTEGERS, perm)
        known = get_static_value(perm)
        if known is not None and (np.sort(known) != np.arange(known.shape[-1])).any():
            raise ValueError("perm must hold each of 0 to n - 1 once along its last axis")
        self._start(dtype, knowing(options, is_non_singular=True), perm=perm)
        self._parameters["dtype"] = self.dtype

    perm = argument("perm")

    def _sides(self) -> tuple[Any, Any]:
        return (size_at(self.perm, -1),) * 2

    def _times(self, x: Any, adjoint: bool) -> Any:
        order = argsort(self.perm) if adjoint else convert(self.perm)
        x, order = in_one_batch([x, order[..., None]])
        return gather(x, order[..., 0], axis=-2, batch_dims=len(x.shape) - 2)

    def _over(self, rhs: Any, adjoint: bool) -> Any:
        return self._times(rhs, not adjoint)

    def _log_abs_determinant(self) -> Any:
        return zeros(self.batch_shape_tensor(), self.dtype)


class LinearOperatorTridiag(LinearOperator):
    """Three diagonals, in one of the formats of `tridiagonal_solve`."""

    def __init__(self, diagonals: Any, diagonals_format: str = "compact", **options: Any) -> None:
        if diagonals_format not in ("compact", "matrix", "sequence"):
            raise ValueError(f"{diagonals_format!r} is not 'compact', 'matrix' or 'sequence'")
        is_three = diagonals_format == "sequence"
        parts = list(map(held, diagonals)) if is_three else held(diagonals)
        vars(self)["_experimental_parameter_ndims_to_matrix_ndims"] = {"diagonals": 2 - is_three}
        dtype, options = nest.flatten(parts)[0].dtype, knowing(options, is_square=True)
        self._start(dtype, options, diagonals=parts, diagonals_format=diagonals_format)

    diagonals, diagonals_format = argument("diagonals"), argument("diagonals_format")

    def _sides(self) -> tuple[Any, Any]:
        return (size_at(nest.flatten(self.diagonals)[0], -1),) * 2

    def _compact(self, adjoint: bool) -> Any:
        rows = self.diagonals
        if self.diagonals_format == "sequence":
            rows = stack(in_one_batch(rows, 1), -2)
        elif self.diagonals_format == "matrix":
            rows = diag_part(rows, k=(-1, 1), align="LEFT_RIGHT")
        above, middle, below = unstack(rows, 3, -2)
        return (
            conj(stack([roll(below, -1, -1), middle, roll(above, 1, -1)], -2)) if adjoint else rows
        )

    def _times(self, x: Any, adjoint: bool) -> Any:
        return tridiagonal_matmul(*in_one_batch([self._compact(adjoint), x]))

    def _over(self, rhs: Any, adjoint: bool) -> Any:
        return tridiagonal_solve(*in_one_batch([self._compact(adjoint), rhs]))
