"""What the general functions do with sparse tensors."""

from __future__ import annotations

from typing import Any

from eagerflow._src.core.op import Op
from eagerflow._src.core.overrides import on_values, overrides
from eagerflow._src.ops.arrays.conversion import cast
from eagerflow._src.ops.families import unary
from eagerflow._src.ops.sparse.tensor import SparseTensor

# Ops that leave 0 as it is, and so apply to the stored values.
_KEEP_ZERO = frozenset({"Abs", "Erf", "Neg", "Sign", "Sqrt", "Square", "Tanh"})

on_values(SparseTensor, cast)


@overrides(SparseTensor, unary)
def _unary(op: Op, x: SparseTensor, name: str | None, attrs: dict[str, Any]) -> Any:
    if op.name not in _KEEP_ZERO:
        return NotImplemented
    return x.with_values(unary(op, x.values, name, **attrs))
