"""The methods of `Variable` that need ops."""

from __future__ import annotations

from typing import Any

from eagerflow._src.core.convert import convert, integer_tensor
from eagerflow._src.core.dtypes import NUMBERS
from eagerflow._src.core.op import Op, Spec, Typed, require_dtype
from eagerflow._src.core.shapes import merge
from eagerflow._src.core.storage import Slot
from eagerflow._src.core.tensor import (
    EagerTensor,
    SymbolicTensor,
    Tensor,
    TensorLike,
    VariableSlice,
)
from eagerflow._src.core.variable import Variable, updating
from eagerflow._src.ops.arrays.conversion import identity
from eagerflow._src.ops.arrays.coordinates import SCATTER_ND, gather_nd
from eagerflow._src.ops.arrays.gathering import SCATTER, IndexedSlices, gather
from eagerflow._src.ops.arrays.indexing import get_item
from eagerflow._src.ops.arrays.slicing import SET_SLICE, slice_attributes
from eagerflow._src.ops.math.arithmetic import ADD, SUBTRACT


def _infer_accumulate(current: Typed, delta: Typed, *, slot: Slot) -> Spec:
    slot.check_fits(delta.dims)
    return Spec(merge(current.dims, delta.dims), require_dtype(NUMBERS, current, delta))


ASSIGN_ADD = updating("AssignAdd", ADD, _infer_accumulate)
ASSIGN_SUB = updating("AssignSub", SUBTRACT, _infer_accumulate)
SCATTER_UPDATE = updating("ScatterUpdate", SCATTER)
SCATTER_ND_UPDATE = updating("ScatterNdUpdate", SCATTER_ND)
ASSIGN_SLICE = updating("StridedSliceAssign", SET_SLICE)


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


def _coordinate_scatterer(combine: str | None, doc: str) -> Any:
    def scatter_nd(
        self: Variable, indices: TensorLike, updates: TensorLike, name: str | None = None
    ) -> Any:
        values = convert(updates, self.dtype)
        picks = integer_tensor(indices)
        return self.write(
            SCATTER_ND_UPDATE, picks, values, name=name, combine=combine, batch_dims=0
        )

    scatter_nd.__doc__ = doc
    return scatter_nd


def batch_scatter_update(
    self: Variable, sparse_delta: IndexedSlices, use_locking: bool = False, name: str | None = None
) -> Any:
    """Replace slices, where the leading axes of the indices match the variable's."""
    rows, values = integer_tensor(sparse_delta.indices), convert(sparse_delta.values, self.dtype)
    axis = len(rows.shape) - 1
    attrs: dict[str, Any] = {"combine": None, "axis": axis, "batch_dims": axis}
    return self.write(SCATTER_UPDATE, rows, values, name=name, **attrs)


def sparse_read(self: Variable, indices: TensorLike, name: str | None = None) -> Tensor:
    """The rows at `indices`."""
    return gather(self, indices, name=name)


def get_slice(self: Variable, index: Any) -> Tensor:
    """`variable[index]`, with an `assign` method that writes to that part."""

    def assign(value: TensorLike, name: str | None = None) -> Any:
        attrs = slice_attributes(index)
        return self.write(ASSIGN_SLICE, convert(value, self.dtype), name=name, **attrs)

    part = get_item(self, index)
    if isinstance(part, EagerTensor):
        # A view would keep the variable from being updated in place.
        uid, part = part.uid, VariableSlice(part.array.copy(), part.dtype)
        part.uid = uid
    assert isinstance(part, VariableSlice | SymbolicTensor)
    part.assign = assign
    return part


def read_value(self: Variable) -> Tensor:
    """The current value, as a tensor of its own."""
    return identity(self.read())


METHODS = {
    # GPflow freezes a variable through this private name, and Sonnet's subclass keeps it there.
    "_trainable": vars(Variable)["trainable"],
    "initializer": None,  # An eager variable needs none.
    "__getitem__": get_slice,
    "sparse_read": sparse_read,
    "gather_nd": lambda self, indices, name=None: gather_nd(self, indices, name=name),
    "batch_scatter_update": batch_scatter_update,
    "scatter_nd_update": _coordinate_scatterer(None, "Replace the slices at some coordinates."),
    "scatter_nd_add": _coordinate_scatterer("add", "Add to the slices at some coordinates."),
    "scatter_nd_sub": _coordinate_scatterer("sub", "Subtract from slices at some coordinates."),
    "scatter_nd_max": _coordinate_scatterer("max", "Raise the slices at some coordinates."),
    "scatter_nd_min": _coordinate_scatterer("min", "Lower the slices at some coordinates."),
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
