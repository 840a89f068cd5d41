"""The op that fails a step when a condition does not hold."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from eagerflow._src.core.convert import convert
from eagerflow._src.core.dispatch import apply
from eagerflow._src.core.dtypes import BOOLS
from eagerflow._src.core.errors import InvalidArgumentError
from eagerflow._src.core.op import Effect, Kind, Op, Spec, require_dtype
from eagerflow._src.core.tensor import Array, Tensor, TensorLike
from eagerflow._src.loops import expressions as ex
from eagerflow._src.loops import fields
from eagerflow._src.ops.batch_rules import same_op

SHOWN_ELEMENTS = 10


def summary(array: Array, count: int = SHOWN_ELEMENTS) -> str:
    """The first `count` elements, or all if that is negative, as error messages show them."""
    if not array.ndim:
        return str(array)
    is_cut = 0 <= count < array.size
    items = [str(item) for item in array.flat[: count if is_cut else None]]
    return f"[{', '.join(items + ['...'] * is_cut)}]"


def literal(text: Any) -> str:
    """Text that stays as it is in a message for `require`."""
    return str(text).replace("{", "{{").replace("}", "}}")


def _require(xp: Any, condition: Array, *data: Array, describe: Any, summarize: int) -> Array:
    if condition.all():
        return condition
    if callable(describe):
        raise describe()
    shown = iter([summary(array, summarize) for array in data])
    # Not `str.format`, which would let a message in a loaded graph reach attributes.
    message = re.sub(
        r"\{\{|\}\}|\{\}", lambda m: next(shown, "") if m[0] == "{}" else m[0][0], describe
    )
    if condition.size > 1:
        place = tuple(np.argwhere(~condition)[0].tolist())
        found = [str(array[place]) for array in data if array.shape == condition.shape]
        message += f" It first fails at {list(place)}" + (
            f": {' and '.join(found)}." if found else "."
        )
    raise InvalidArgumentError(message)


REQUIRE = Op(
    "Assert",
    impl=_require,
    infer=lambda condition, *data, **attrs: Spec(condition.dims, require_dtype(BOOLS, condition)),
    lower=lambda out, condition, *data, **attrs: fields.pointwise(
        lambda holds: ex.checked(holds, holds), condition, dtype=condition.dtype
    ),
    batch=same_op(),
    effect=Effect.CHECK,
    attributes={"describe": Kind.OTHER, "summarize": Kind.INTS},
)


def require(
    condition: TensorLike,
    describe: str | Callable[[], Exception],
    *data: Tensor,
    summarize: int = SHOWN_ELEMENTS,
    name: str | None = None,
) -> Tensor:
    """Raise InvalidArgumentError unless all of the condition holds.

    The message is `describe` with `data` in place of each "{}". A function gives the error.

    Gives the condition. A session runs only what its fetches use, so make results depend on it.
    """
    return apply(
        REQUIRE, convert(condition), *data, describe=describe, summarize=summarize, name=name
    )
