"""Operators that are made of other operators."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any, ClassVar

from eagerflow._src.core.convert import convert
from eagerflow._src.ops.arrays.conversion import cast
from eagerflow._src.ops.arrays.creation import eye, ones, zeros
from eagerflow._src.ops.arrays.joining import concat
from eagerflow._src.ops.arrays.shaping import reshape, shape
from eagerflow._src.ops.linalg import solving
from eagerflow._src.ops.linalg.matmul import matmul
from eagerflow._src.ops.linalg.operators.base import LinearOperator
from eagerflow._src.ops.linalg.operators.elementary import (
    LinearOperatorDiag,
    LinearOperatorIdentity,
)
from eagerflow._src.ops.linalg.operators.hints import HINTS, argument, hints_of, knowing
from eagerflow._src.ops.linalg.operators.sizes import held, in_one_batch, size_at
from eagerflow._src.ops.linalg.products import matrix_transpose
from eagerflow._src.ops.math.arithmetic import conj
from eagerflow._src.ops.math.reductions import reduce_sum


def members_of(operators: Any, label: str) -> list[Any]:
    found = list(operators)
    if not found:
        raise ValueError(f"{label} needs at least one operator")
    if len(kinds := {x.dtype for x in found}) > 1:
        raise TypeError(
            f"{label} needs operators of one dtype, got {sorted(x.name for x in kinds)}"
        )
    return found


def shared_hints(operators: Sequence[Any], *names: str) -> dict[str, Any]:
    """The hints that all of them have."""
    return {name: True for name in names if all(getattr(x, name) for x in operators)}


class _Derived(LinearOperator):
    _experimental_parameter_ndims_to_matrix_ndims: ClassVar[Any] = {"operator": 0}
    operator = argument("operator")

    def __init__(self, operator: LinearOperator, **options: Any) -> None:
        self._start(operator.dtype, knowing(options, **hints_of(operator)), operator=operator)

    def _sides(self) -> tuple[Any, Any]:
        return size_at(self.operator, -1), size_at(self.operator, -2)


class LinearOperatorAdjoint(_Derived):
    """The conjugate transpose of `operator`."""

    def _times(self, x: Any, adjoint: bool) -> Any:
        return self.operator.matmul(x, not adjoint)

    def _over(self, rhs: Any, adjoint: bool) -> Any:
        return self.operator.solve(rhs, not adjoint)

    def _determinant(self) -> Any:
        return conj(self.operator.determinant())

    def _log_abs_determinant(self) -> Any:
        return self.operator.log_abs_determinant()


class LinearOperatorInversion(_Derived):
    """The inverse of `operator`."""

    def __init__(self, operator: LinearOperator, **options: Any) -> None:
        super().__init__(operator, **knowing(options, is_non_singular=True, is_square=True))

    def _times(self, x: Any, adjoint: bool) -> Any:
        return self.operator.solve(x, adjoint)

    def _over(self, rhs: Any, adjoint: bool) -> Any:
        return self.operator.matmul(rhs, adjoint)

    def _determinant(self) -> Any:
        return 1 / self.operator.determinant()

    def _log_abs_determinant(self) -> Any:
        return -self.operator.log_abs_determinant()


class Several(LinearOperator):
    _experimental_parameter_ndims_to_matrix_ndims: ClassVar[Any] = {"operators": 0}
    _inherited: ClassVar[tuple[str, ...]] = HINTS
    operators = argument("operators")

    def __init__(self, operators: Any, **options: Any) -> None:
        found = members_of(operators, type(self).__name__)
        self._start(
            found[0].dtype,
            knowing(options, **shared_hints(found, *self._inherited)),
            operators=found,
        )

    def _factors(self) -> list[Any] | None:
        """Square operators whose determinants multiply to this one's, if there are any."""
        return self.operators if all(x.is_square for x in self.operators) else None

    def _determinant(self) -> Any:
        if (factors := self._factors()) is None:
            return super()._determinant()
        return math.prod(x.determinant() for x in factors) * ones(
            self.batch_shape_tensor(), self.dtype
        )

    def _log_abs_determinant(self) -> Any:
        if (factors := self._factors()) is None:
            return super()._log_abs_determinant()
        return sum(
            (x.log_abs_determinant() for x in factors), zeros(self.batch_shape_tensor(), self.dtype)
        )


class LinearOperatorComposition(Several):
    """The product of `operators`, of which the last is applied first."""

    _inherited = ("is_non_singular",)

    def __init__(self, operators: Any, **options: Any) -> None:
        operators = list(operators)
        for left, right in itertools.pairwise(operators):
            left._operand(right, -1, -2)
        is_gram = len(operators) == 2 and isinstance(operators[1], LinearOperatorAdjoint)
        if is_gram and id(operators[1].operator) == id(operators[0]):
            options = knowing(
                options, is_self_adjoint=True, is_positive_definite=operators[0].is_non_singular
            )
        super().__init__(operators, **options)

    def _sides(self) -> tuple[Any, Any]:
        return size_at(self.operators[0], -2), size_at(self.operators[-1], -1)

    def _times(self, x: Any, adjoint: bool) -> Any:
        for factor in self.operators[:: 1 if adjoint else -1]:
            x = factor.matmul(x, adjoint)
        return x

    def _over(self, rhs: Any, adjoint: bool) -> Any:
        if self._factors() is None:
            return super()._over(rhs, adjoint)
        for factor in self.operators[:: -1 if adjoint else 1]:
            rhs = factor.solve(rhs, adjoint)
        return rhs


class LinearOperatorKronecker(Several):
    """The Kronecker product of `operators`."""

    def _sides(self) -> tuple[Any, Any]:
        rows, columns = (math.prod(size_at(x, axis) for x in self.operators) for axis in (-2, -1))
        return rows, columns

    def _factor_by_factor(self, method: str, x: Any, adjoint: bool, axis: int) -> Any:
        """Each factor acts on the leading index, which then moves to the end."""
        columns = size_at(x, -1)
        for factor in self.operators:
            x = reshape(x, concat([shape(x)[:-2], [size_at(factor, axis), -1]], 0))
            x = matrix_transpose(getattr(factor, method)(x, adjoint))
        return matrix_transpose(reshape(x, concat([shape(x)[:-2], [columns, -1]], 0)))

    def _times(self, x: Any, adjoint: bool) -> Any:
        return self._factor_by_factor("matmul", x, adjoint, -2 if adjoint else -1)

    def _over(self, rhs: Any, adjoint: bool) -> Any:
        if self._factors() is None:
            return super()._over(rhs, adjoint)
        return self._factor_by_factor("solve", rhs, adjoint, -1)

    def _powers(self) -> list[tuple[Any, Any]]:
        total = size_at(self, -1)
        return [(x, cast(total // size_at(x, -1), self.dtype)) for x in self.operators]

    def _determinant(self) -> Any:
        if self._factors() is None:
            return super()._determinant()
        return math.prod(x.determinant() ** power for x, power in self._powers())

    def _log_abs_determinant(self) -> Any:
        if self._factors() is None:
            return super()._log_abs_determinant()
        return sum(x.log_abs_determinant() * power for x, power in self._powers())

    def _outer(self, vectors: Sequence[Any]) -> Any:
        def joined(a: Any, b: Any) -> Any:
            table = a[..., None] * b[..., None, :]
            return reshape(table, concat([shape(table)[:-2], [-1]], 0))

        return functools.reduce(joined, vectors)

    def _diag_part(self) -> Any:
        if self._factors() is None:
            return super()._diag_part()
        return self._outer([x.diag_part() for x in self.operators])

    def _eigvals(self) -> Any:
        if not all(x.is_self_adjoint for x in self.operators):
            return super()._eigvals()
        return self._outer([x.eigvals() for x in self.operators])


class LinearOperatorLowRankUpdate(LinearOperator):
    """`base_operator + u @ diag(diag_update) @ v.H`. By default `v` is `u`, and the update 1."""

    _experimental_parameter_ndims_to_matrix_ndims: ClassVar[Any] = {
        "base_operator": 0,
        "u": 2,
        "diag_update": 1,
        "v": 2,
    }
    _v: Any

    def __init__(
        self,
        base_operator: Any,
        u: Any,
        diag_update: Any = None,
        v: Any = None,
        is_diag_update_positive: bool | None = None,
        **options: Any,
    ) -> None:
        dtype = base_operator.dtype
        u, diag_update, v = (x if x is None else held(x, dtype) for x in (u, diag_update, v))
        base_operator._operand(u, -2, -2)
        is_positive = diag_update is None or is_diag_update_positive
        if v is None and (is_positive or not dtype.is_complex):
            names = HINTS[1:3] if is_positive else HINTS[1:2]
            options = knowing(options, **shared_hints([base_operator], *names))
        self._start(
            dtype,
            options,
            base_operator=base_operator,
            u=u,
            diag_update=diag_update,
            v=v,
            is_diag_update_positive=is_positive,
        )

    base_operator, u, diag_update = (
        argument("base_operator"),
        argument("u"),
        argument("diag_update"),
    )
    is_diag_update_positive = argument("is_diag_update_positive")

    @property
    def v(self) -> Any:
        return self.u if self._v is None else self._v

    @property
    def diag_operator(self) -> Any:
        if self.diag_update is None:
            return LinearOperatorIdentity(size_at(self.u, -1), dtype=self.dtype)
        return LinearOperatorDiag(
            self.diag_update, is_positive_definite=self.is_diag_update_positive
        )

    def _sides(self) -> tuple[Any, Any]:
        return size_at(self.base_operator, -2), size_at(self.base_operator, -1)

    def _outer_pair(self, adjoint: bool) -> tuple[Any, Any]:
        """`left` and `right`, for an update of `left @ right.H`."""
        u = convert(self.u)
        v = u if self._v is None else convert(self._v)
        scaled = u if self.diag_update is None else u * convert(self.diag_update)[..., None, :]
        return (v, scaled) if adjoint else (scaled, v)

    def _times(self, x: Any, adjoint: bool) -> Any:
        left, right = self._outer_pair(adjoint)
        return self.base_operator.matmul(x, adjoint) + left @ matmul(right, x, adjoint_a=True)

    def _capacitance(self, adjoint: bool) -> tuple[Any, Any, Any]:
        """The small matrix of Woodbury's identity, between the factors on either side of it."""
        left, right = self._outer_pair(adjoint)
        solved = self.base_operator.solve(left, adjoint)
        small = eye(size_at(left, -1), dtype=self.dtype) + matmul(right, solved, adjoint_a=True)
        return solved, small, right

    def _over(self, rhs: Any, adjoint: bool) -> Any:
        solved, small, right = self._capacitance(adjoint)
        plain = self.base_operator.solve(rhs, adjoint)
        return plain - solved @ solving.solve(
            *in_one_batch([small, matmul(right, plain, adjoint_a=True)])
        )

    def _determinant(self) -> Any:
        return self.base_operator.determinant() * solving.det(self._capacitance(False)[1])

    def _log_abs_determinant(self) -> Any:
        return (
            self.base_operator.log_abs_determinant()
            + solving.slogdet(self._capacitance(False)[1])[1]
        )

    def _diag_part(self) -> Any:
        if self.is_square is not True:
            return super()._diag_part()
        left, right = self._outer_pair(False)
        return self.base_operator.diag_part() + reduce_sum(left * conj(right), -1)
