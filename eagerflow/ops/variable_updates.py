"""The methods of `Variable` that need ops."""

from __future__ import annotations

from typing import Any

from eagerflow.core.convert import convert, integer_tensor
from eagerflow.core.dtypes import NUMBERS
from eagerflow.core.op import Op, Spec, Typed, require_dtype
from eagerflow.core.shapes import merge
from eagerflow.core.storage import Slot
from eagerflow.core.tensor import Tensor, TensorLike
from eagerflow.core.variable import Variable, updating
from eagerflow.ops.arithmetic import ADD, SUBTRACT
from eagerflow.ops.conversion import identity
from eagerflow.ops.gathering import SCATTER, IndexedSlices


def _infer_accumulate(current: Typed, delta: Typed, *, slot: Slot) -> Spec:
    slot.check_fits(delta.dims)
    return Spec(merge(current.dims, delta.dims), require_dtype(NUMBERS, current, delta))


ASSIGN_ADD = updating("AssignAdd", ADD, _infer_accumulate)
ASSIGN_SUB = updating("AssignSub", SUBTRACT, _infer_accumulate)
SCATTER_UPDATE = updating("ScatterUpdate", SCATTER)


def _accumulator(op: Op, doc: str) -> Any:
    def accumulate(
        self: Variable,
        delta: TensorLike,
        use_locking: bool | None = None,
        name: str | None = None,
        read_value: bool = True,
    ) -> Any:
        result = self.write(op, convert(delta, self.dtype), name=name)
        return result if read_value or result is not self else None

    accumulate.__doc__ = doc
    return accumulate


def _scatterer(combine: str | None, doc: str) -> Any:
    def scatter(
        self: Variable,
        sparse_delta: IndexedSlices,
        use_locking: bool = False,
        name: str | None = None,
    ) -> Any:
        if not isinstance(sparse_delta, IndexedSlices):
            raise TypeError(f"expected IndexedSlices, got {type(sparse_delta).__name__}")
        rows, values = (
            integer_tensor(sparse_delta.indices),
            convert(sparse_delta.values, self.dtype),
        )
        return self.write(
            SCATTER_UPDATE, rows, values, name=name, combine=combine, axis=0, batch_dims=0
        )

    scatter.__doc__ = doc
    return scatter


def read_value(self: Variable) -> Tensor:
    """The current value, as a tensor of its own."""
    return identity(self.read())


METHODS = {
    "read_value": read_value,
    "value": read_value,
    "assign_add": _accumulator(ASSIGN_ADD, "Add to the value, atomically."),
    "assign_sub": _accumulator(ASSIGN_SUB, "Subtract from the value, atomically."),
    "scatter_update": _scatterer(None, "Replace some rows."),
    "scatter_add": _scatterer("add", "Add to some rows."),
    "scatter_sub": _scatterer("sub", "Subtract from some rows."),
    "scatter_mul": _scatterer("mul", "Multiply some rows."),
    "scatter_div": _scatterer("div", "Divide some rows."),
    "scatter_max": _scatterer("max", "Raise some rows to at least the given values."),
    "scatter_min": _scatterer("min", "Lower some rows to at most the given values."),
}
