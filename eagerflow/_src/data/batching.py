"""The methods of `Dataset` that make batches and windows, and take them apart."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Self

from eagerflow._src.core import dtypes, nest, shapes
from eagerflow._src.core.convert import convert, integer_tensor
from eagerflow._src.core.errors import ShapeError, locate
from eagerflow._src.core.partial_values import static_value
from eagerflow._src.core.tensor import Tensor, TensorLike
from eagerflow._src.core.tensor_shape import TensorShape
from eagerflow._src.core.tensor_spec import TensorSpec
from eagerflow._src.data import grouping
from eagerflow._src.data.base import BaseDataset, DatasetSpec
from eagerflow._src.data.layouts import ragged_layout_of
from eagerflow._src.data.stages import Tensors, scalar
from eagerflow._src.data.structure import Structure


def _settings(batch_size: TensorLike, drop_remainder: TensorLike) -> tuple[Any, Any, int | None]:
    """The stage's arguments, and the size of every batch if that is known."""
    count = scalar(batch_size, "batch_size")
    drops = scalar(drop_remainder, "drop_remainder", dtypes.bool_)
    return count, drops, count if drops is True and isinstance(count, int) and count > 0 else None


def _for_each_leaf(spec: Any, given: Any, is_shared: bool) -> list[Any]:
    """`given` down to the leaves of `spec`. None, or a shared value, stands for a whole branch."""
    specs = nest.children(spec)
    if specs is None:
        return [given]
    if given is None or (is_shared and not nest.is_nested(given)):
        return [given] * len(nest.flatten(spec))
    items = nest.children(given) or ()
    if len(items) != len(specs) or (isinstance(spec, Mapping) and {*spec} != {*given}):
        raise TypeError(f"expected the structure of {spec!r:.200}, got {given!r:.200}")
    pairs = zip(specs, items, strict=True)
    return [leaf for inner, item in pairs for leaf in _for_each_leaf(inner, item, is_shared)]


def _padded_shape(spec: TensorSpec, given: Any) -> tuple[Tensor, shapes.Dims]:
    """The shape as a tensor with -1 for a free size, and as much of it as is known."""
    given = spec.shape if given is None else given
    if isinstance(given, TensorShape):
        given = given.as_list() if given.rank is not None else None
    if given is None:
        raise ValueError("padded_batch needs padded_shapes for elements of unknown rank")
    if not isinstance(given, Tensor):
        listed = given if isinstance(given, list | tuple) else [given]
        given = [-1 if size is None else size for size in listed]
    tensor = integer_tensor(given)
    known = static_value(tensor)
    sizes = [-1] * tensor.shape[0] if known is None else known.tolist()
    dims = tuple(None if size < 0 else size for size in sizes)
    if spec.dims is not None and len(spec.dims) != len(dims):
        message = f"cannot pad elements of shape {spec.shape} to {shapes.show(dims)}."
        raise locate(ShapeError(message))
    return tensor, dims


class Batching(BaseDataset):
    """The part of `Dataset` that groups consecutive elements."""

    def batch(
        self,
        batch_size: TensorLike,
        drop_remainder: TensorLike = False,
        num_parallel_calls: TensorLike = None,
        deterministic: bool | None = None,
        name: str | None = None,
    ) -> Self:
        """Consecutive elements, stacked. `num_parallel_calls` and `deterministic` are hints."""
        count, drops, size = _settings(batch_size, drop_remainder)
        own = self._structure
        return self._make(own.batched(size), grouping.Batch, self, count, drops, own.stacker())

    def ragged_batch(
        self,
        batch_size: TensorLike,
        drop_remainder: TensorLike = False,
        row_splits_dtype: Any = dtypes.int64,
        name: str | None = None,
    ) -> Self:
        """As `batch`, but a tensor with an unknown size becomes ragged."""
        if dtypes.as_dtype(row_splits_dtype) is not dtypes.int64:
            raise NotImplementedError("row splits are always int64")
        count, drops, size = _settings(batch_size, drop_remainder)
        structure = self._structure.batched(size, ragged_layout_of)
        stack = self._structure.stacker(ragged_layout_of)
        return self._make(structure, grouping.CustomBatch, self, count, drops, stack)

    def padded_batch(
        self,
        batch_size: TensorLike,
        padded_shapes: Any = None,
        padding_values: Any = None,
        drop_remainder: TensorLike = False,
        name: str | None = None,
    ) -> Self:
        """As `batch`, padding each size to `padded_shapes`, or if None to the batch's largest."""
        spec, leaves = self.element_spec, self._structure.leaves
        if not all(isinstance(leaf, TensorSpec) for leaf in leaves):
            raise TypeError(f"padded_batch needs dense tensors, got {spec!r}")
        count, drops, size = _settings(batch_size, drop_remainder)
        targets = list(map(_padded_shape, leaves, _for_each_leaf(spec, padded_shapes, False)))
        fills, specs = [], []
        given = _for_each_leaf(spec, padding_values, True)
        for leaf, value, (_, dims) in zip(leaves, given, targets, strict=True):
            blank = {dtypes.string: b"", dtypes.bool_: False}.get(leaf.dtype, 0)
            fills.append(convert(blank if value is None else value, leaf.dtype))
            fills[-1].set_shape([])
            specs.append(TensorSpec((size, *(dims or ())), leaf.dtype))
        structure = Structure(nest.pack_sequence_as(spec, specs))
        padding = grouping.stack_padded, Tensors([shape for shape, _ in targets]), Tensors(fills)
        return self._make(structure, grouping.CustomBatch, self, count, drops, *padding)

    def _padded_dims(self, padded_shapes: Any) -> list[Any]:
        given = _for_each_leaf(self.element_spec, padded_shapes, False)
        return [dims for _, dims in map(_padded_shape, self._structure.leaves, given)]

    def unbatch(self, name: str | None = None) -> Self:
        """The rows of each element."""
        own = self._structure
        if not own.is_dense:
            return self._make(own.unbatched(), grouping.Split, self, own.split)
        structure, known = own.unbatched(), [dims[0] for dims, _ in own.tensors if dims]
        rows_each = next((size for size in known if size is not None), None)
        return self._make(structure, grouping.Unbatch, self, rows_each)

    def rebatch(
        self, batch_size: TensorLike, drop_remainder: TensorLike = False, name: str | None = None
    ) -> Self:
        """`unbatch` and then `batch`. With a vector of sizes, batches take them in turn."""
        rows, sizes = self.unbatch(), integer_tensor(batch_size)
        if sizes.dims == ():
            count, (dims, _) = scalar(sizes, "batch_size"), self._structure.tensors[0]
            divides = (
                isinstance(count, int) and count > 0 and dims and dims[0] and not dims[0] % count
            )
            return rows.batch(count, True if divides else drop_remainder)
        own, drops = rows._structure, scalar(drop_remainder, "drop_remainder", dtypes.bool_)
        arguments = rows, Tensors([sizes]), drops, own.stacker()
        return self._make(own.batched(None), grouping.Rebatch, *arguments)

    def window(
        self,
        size: TensorLike,
        shift: TensorLike = None,
        stride: TensorLike = 1,
        drop_remainder: TensorLike = False,
        name: str | None = None,
    ) -> Self:
        """Windows of `size` elements, `stride` apart, each `shift` after the one before.

        A window has the structure of an element, with a dataset in place of each tensor.
        """
        count, drops, _ = _settings(size, drop_remainder)
        steps = count if shift is None else scalar(shift, "shift"), scalar(stride, "stride")
        structure = Structure(nest.map_structure(DatasetSpec, self.element_spec))
        parts = self._structure.parts
        return self._make(structure, grouping.Window, self, parts, count, *steps, drops)
