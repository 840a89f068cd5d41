"""Default values of a parser. Those that are known go in an attribute, and cost nothing a call."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from eagerflow._src.core.dispatch import apply_multiple
from eagerflow._src.core.op import Op
from eagerflow._src.core.partial_values import static_value
from eagerflow._src.core.tensor import Array, Tensor


def split_defaults(defaults: Sequence[Tensor]) -> tuple[tuple[Array | None, ...], list[Tensor]]:
    """The attribute, with None for each default that must be an input; and those inputs."""
    known = tuple(map(static_value, defaults))
    return known, [tensor for tensor, array in zip(defaults, known, strict=True) if array is None]


def joined_defaults(known: Sequence[Array | None], inputs: Sequence[Any]) -> Sequence[Any]:
    """All the defaults, in order."""
    remaining = iter(inputs)
    return [next(remaining) if array is None else array for array in known] if inputs else known


def batch_records(
    op: Op, inputs: Sequence[Tensor], batched: Sequence[bool], size: Any, **attrs: Any
) -> Any:
    """The batch rule of a parser whose first input is its records, and the rest its defaults."""
    return NotImplemented if any(batched[1:]) else apply_multiple(op, *inputs, **attrs)
