"""The op that fails a step when a condition does not hold."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from eagerflow.core.convert import convert
from eagerflow.core.dispatch import apply
from eagerflow.core.dtypes import BOOLS
from eagerflow.core.errors import InvalidArgumentError
from eagerflow.core.op import Effect, Op, Spec, require_dtype
from eagerflow.core.tensor import Array, Tensor, TensorLike
from eagerflow.loops import expressions, fields


def _require(xp: Any, condition: Array, *data: Array, describe: Callable[..., str]) -> Array:
    if not condition.all():
        raise InvalidArgumentError(describe(*data))
    return condition


REQUIRE = Op(
    "Assert",
    impl=_require,
    infer=lambda condition, *data, describe: Spec(condition.dims, require_dtype(BOOLS, condition)),
    lower=lambda out, condition, *data, describe: fields.pointwise(
        lambda holds: expressions.checked(holds, holds), condition
    ),
    effect=Effect.CHECK,
)


def require(
    condition: TensorLike, describe: Callable[..., str], *data: Tensor, name: str | None = None
) -> Tensor:
    """Raise InvalidArgumentError, with `describe(*arrays of data)`, unless all of it holds.

    Gives the condition. A session runs only what its fetches use, so make results depend on it.
    """
    return apply(REQUIRE, convert(condition), *data, describe=describe, name=name)
