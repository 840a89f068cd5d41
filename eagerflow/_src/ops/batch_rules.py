"""Helpers for an op's `batch` rule, which applies it to a whole batch of inputs at once.

A rule is `batch(op, inputs, batched, size, **attrs)`. `batched` says which inputs have an extra
leading axis; at least one has. `size` is its length, an int or a scalar tensor. Attributes are the
same for the whole batch, and ranks are known. The rule gives the output, or a list, with the batch
axis first; or `NotImplemented`, and the op is then run once per element. Elementwise ops need no
rule.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from eagerflow._src.core.convert import Hooks, as_shape
from eagerflow._src.core.dispatch import apply, apply_multiple
from eagerflow._src.core.op import Op, Rule
from eagerflow._src.core.tensor import Tensor


def sizes_of(x: Tensor) -> list[Any]:
    """The length of each axis: an int where it is static, else a scalar tensor."""
    return [Hooks.shape(x)[a] if n is None else n for a, n in enumerate(x.shape.as_list())]


def all_batched(inputs: Sequence[Tensor], batched: Sequence[bool], size: Any) -> list[Tensor]:
    """The inputs, with those that lack the batch axis repeated along it."""
    return [
        x if has_axis else Hooks.broadcast_to(x, as_shape([size, *sizes_of(x)]))
        for x, has_axis in zip(inputs, batched, strict=True)
    ]


def past_batch(axis: Any, rank: int) -> Any:
    """An axis attribute for inputs that have gained a leading axis. None means all `rank` axes."""
    if axis is None:
        return tuple(range(1, rank + 1))
    if isinstance(axis, tuple):
        return tuple(past_batch(each, rank) for each in axis)
    return axis + 1 if axis >= 0 else axis


def same_op(*axis_attributes: str, is_multiple: bool = False) -> Rule:
    """The rule for an op that treats leading axes alike, once these attributes are shifted."""

    def batch(
        op: Op, inputs: Sequence[Tensor], batched: Sequence[bool], size: Any, **attrs: Any
    ) -> Any:
        if any(isinstance(attrs[name], Tensor) for name in axis_attributes):
            return NotImplemented
        inputs = all_batched(inputs, batched, size)
        rank = len(inputs[0].shape) - 1
        attrs |= {name: past_batch(attrs[name], rank) for name in axis_attributes}
        return (apply_multiple if is_multiple else apply)(op, *inputs, **attrs)

    return batch
