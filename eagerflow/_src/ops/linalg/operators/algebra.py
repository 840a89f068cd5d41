"""Sums, products, inverses and factors of operators, which keep what structure they can."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from eagerflow._src.core.convert import convert
from eagerflow._src.ops.arrays.creation import ones
from eagerflow._src.ops.linalg import solving
from eagerflow._src.ops.linalg.operators.blocks import LinearOperatorBlockDiag
from eagerflow._src.ops.linalg.operators.compound import (
    LinearOperatorAdjoint,
    LinearOperatorComposition,
    LinearOperatorInversion,
    LinearOperatorKronecker,
)
from eagerflow._src.ops.linalg.operators.elementary import (
    Diagonal,
    LinearOperatorDiag,
    LinearOperatorFullMatrix,
    LinearOperatorHouseholder,
    LinearOperatorIdentity,
    LinearOperatorLowerTriangular,
    LinearOperatorScaledIdentity,
)
from eagerflow._src.ops.linalg.operators.hints import HINTS, hints_of
from eagerflow._src.ops.linalg.operators.sizes import size_at
from eagerflow._src.ops.math.arithmetic import conj, sqrt


def _diagonal_like(operators: Sequence[Any], formula: Callable[..., Any], **hints: Any) -> Any:
    """The simplest operator whose diagonal is `formula` of theirs."""
    if any(isinstance(x, LinearOperatorDiag) for x in operators):
        return LinearOperatorDiag(formula(*[x.diag_part() for x in operators]), **hints)
    scales = [
        convert(x.multiplier) if hasattr(x, "multiplier") else ones(x.batch_shape_tensor(), x.dtype)
        for x in operators
    ]
    return LinearOperatorScaledIdentity(size_at(operators[0], -1), formula(*scales), **hints)


def _both(a: Any, b: Any, *names: str) -> dict[str, Any]:
    return {name: (getattr(a, name) and getattr(b, name)) or None for name in names}


def product(a: Any, b: Any) -> Any:
    for unit, other in (a, b), (b, a):
        if isinstance(unit, LinearOperatorIdentity) and unit.batch_shape == []:
            return other
    if isinstance(a, Diagonal) and isinstance(b, Diagonal):
        hints = _both(a, b, *HINTS[: 2 if a.dtype.is_complex else 3])
        return _diagonal_like([a, b], operator.mul, **hints)
    kinds: set[type] = {LinearOperatorDiag, LinearOperatorLowerTriangular}
    if {type(a), type(b)} == kinds:
        return LinearOperatorLowerTriangular(a.matmul(b.to_dense()), **_both(a, b, HINTS[0]))
    return LinearOperatorComposition([a, b], is_square=(a.is_square and b.is_square) or None)


def _termwise(x: Any, method: str, **hints: Any) -> Any:
    """The result for a block diagonal or a Kronecker product is made of those for its members."""
    if not isinstance(x, LinearOperatorBlockDiag | LinearOperatorKronecker):
        return None
    needs = {"adjoint": (), "inverse": HINTS[3:], "cholesky": HINTS[1:3]}[method]
    if not all(getattr(member, name) for member in x.operators for name in needs):
        return None
    return type(x)([getattr(member, method)() for member in x.operators], **hints)


def adjoint_of(x: Any) -> Any:
    if isinstance(x, LinearOperatorAdjoint):
        return x.operator
    if isinstance(x, Diagonal):
        return _diagonal_like([x], conj, **hints_of(x))
    return _termwise(x, "adjoint", **hints_of(x)) or LinearOperatorAdjoint(x)


def inverse_of(x: Any) -> Any:
    if isinstance(x, LinearOperatorIdentity | LinearOperatorHouseholder):
        return x
    if isinstance(x, LinearOperatorInversion):
        return x.operator
    if isinstance(x, Diagonal):
        return _diagonal_like([x], lambda values: 1 / values, **hints_of(x))
    return _termwise(x, "inverse", **hints_of(x)) or LinearOperatorInversion(x)


def cholesky_of(x: Any) -> Any:
    if isinstance(x, LinearOperatorIdentity):
        return x
    if isinstance(x, Diagonal):
        return _diagonal_like([x], sqrt, **dict.fromkeys(HINTS, True))
    return _termwise(x, "cholesky", is_non_singular=True) or LinearOperatorLowerTriangular(
        solving.cholesky(x.to_dense()), is_non_singular=True, is_self_adjoint=False
    )


def add_operators(
    operators: Sequence[Any], operator_name: str | None = None, name: str | None = None
) -> list[Any]:
    """Their sum, in a list. It is private in TensorFlow, and TensorFlow Probability uses it."""

    def plus(a: Any, b: Any) -> Any:
        hints = _both(a, b, *HINTS[1:3]) | {"name": operator_name}
        if isinstance(a, Diagonal) and isinstance(b, Diagonal):
            return _diagonal_like([a, b], operator.add, **hints)
        is_lower = all(isinstance(x, Diagonal | LinearOperatorLowerTriangular) for x in (a, b))
        kind = LinearOperatorLowerTriangular if is_lower else LinearOperatorFullMatrix
        return kind(a.to_dense() + b.to_dense(), **hints)

    return [functools.reduce(plus, operators)]
