"""How each kind of value in an element is laid out as arrays, batched and taken apart."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from eagerflow._src.core import nest, shapes
from eagerflow._src.core.errors import ShapeError
from eagerflow._src.core.tensor import Array
from eagerflow._src.core.tensor_spec import TensorSpec
from eagerflow._src.data.plans import Element, require_one_shape
from eagerflow._src.data.sources import Slices
from eagerflow._src.ops.composites.specs import BatchableTypeSpec
from eagerflow._src.ops.ragged.tensor import RaggedTensorSpec
from eagerflow._src.ops.sparse.tensor import SparseTensorSpec


def dims_of(spec: Any) -> shapes.Dims:
    return None if spec.shape.rank is None else tuple(spec.shape.as_list())


def stack_arrays(arrays: Sequence[Array]) -> Array:
    first = arrays[0]
    if first.dtype != object:
        try:
            return np.array(arrays, first.dtype)
        except ValueError:
            pass
    require_one_shape([array.shape for array in arrays])
    if first.ndim:
        return np.stack(arrays)
    return np.fromiter(map(np.ndarray.item, arrays), object, len(arrays))


def splits_of(lengths: Sequence[int]) -> Array:
    return np.array([0, *itertools.accumulate(lengths)], np.int64)


class RaggedRowSpec(TensorSpec):
    """Describes the rows of a ragged matrix: tensors, which `batch` makes ragged again."""

    __slots__ = ()

    def __reduce__(self) -> tuple[Any, ...]:
        return RaggedRowSpec, (self.dims, self.dtype)


class Dense:
    """A tensor. The other layouts change what they must."""

    @staticmethod
    def with_dims(spec: Any, dims: shapes.Dims, extra_axes: int) -> Any:
        """`spec` with another shape, which has one leading axis more or less, or as many."""
        return TensorSpec(dims, spec.dtype)

    @staticmethod
    def stack(values: Sequence[Element]) -> Element:
        return [stack_arrays([value[0] for value in values])]

    @staticmethod
    def split(value: Element) -> list[Element]:
        return [[value[0][row, ...]] for row in range(Slices.size(value))]


class Sparse(Dense):
    """Indices, values and shape."""

    @staticmethod
    def with_dims(spec: Any, dims: shapes.Dims, extra_axes: int) -> Any:
        return SparseTensorSpec(dims, spec.dtype)

    @staticmethod
    def stack(values: Sequence[Element]) -> Element:
        indices, items, sizes = zip(*values, strict=True)
        rows = np.repeat(np.arange(len(values)), list(map(len, items)))
        shape = np.array([len(values), *stack_arrays(sizes).max(0)], np.int64)
        return [np.column_stack([rows, np.concatenate(indices)]), np.concatenate(items), shape]

    @staticmethod
    def split(value: Element) -> list[Element]:
        indices, items, sizes = value
        order = np.argsort(indices[:, 0], kind="stable")
        ends = np.searchsorted(indices[order, 0], np.arange(sizes[0] + 1)).tolist()
        rows = [order[start:end] for start, end in itertools.pairwise(ends)]
        return [[indices[row, 1:], items[row], sizes[1:]] for row in rows]


class Ragged(Dense):
    """The flat values, then the row splits from the innermost to the outermost."""

    @staticmethod
    def with_dims(spec: Any, dims: shapes.Dims, extra_axes: int) -> Any:
        rank = getattr(spec, "ragged_rank", 0) + extra_axes
        if dims is not None:
            dims = tuple(None if 1 <= axis <= rank else size for axis, size in enumerate(dims))
        return RaggedTensorSpec(dims, spec.dtype, rank) if rank else RaggedRowSpec(dims, spec.dtype)

    @staticmethod
    def stack(values: Sequence[Element]) -> Element:
        items, *levels = zip(*values, strict=True)
        require_one_shape([array.shape[1:] for array in items])
        joined = [splits_of(np.concatenate(list(map(np.diff, each))).tolist()) for each in levels]
        counts = [len(value[-1]) - bool(levels) for value in values]
        return [np.concatenate(items), *joined, splits_of(counts)]

    @staticmethod
    def split(value: Element) -> list[Element]:
        items, *levels, outermost = value
        rows: list[Element] = []
        for start, end in itertools.pairwise(outermost.tolist()):
            own = []
            for splits in reversed(levels):
                own.append(splits[start : end + 1] - splits[start])
                start, end = splits[start], splits[end]
            rows.append([items[start:end], *reversed(own)])
        return rows


class Uneven(Ragged):
    """Tensors whose first `axes` sizes differ, on their way into a ragged batch."""

    def __init__(self, axes: int) -> None:
        self.axes = axes

    def with_dims(self, spec: Any, dims: shapes.Dims, extra_axes: int) -> Any:  # type: ignore[override]
        if extra_axes > 0:
            return Ragged.with_dims(spec, dims, self.axes)
        return (TensorSpec if extra_axes else RaggedRowSpec)(dims, spec.dtype)

    split = staticmethod(Dense.split)

    def stack(self, values: Sequence[Element]) -> Element:  # type: ignore[override]
        return Ragged.stack([self._as_ragged(value[0]) for value in values])

    def _as_ragged(self, array: Array) -> Element:
        counts = list(itertools.accumulate(array.shape[: self.axes], int.__mul__))
        levels = [np.arange(n + 1) * size for n, size in zip(counts, array.shape[1 : self.axes])]  # noqa: B905
        return [array.reshape(counts[-1], *array.shape[self.axes :]), *reversed(levels)]


class Fields(Dense):
    """A user's composite, each of whose parts is laid out in its own way."""

    def __init__(self, spec: Any) -> None:
        parts = nest.children(spec, True) or ()
        ends = splits_of([len(nest.flatten(part, True)) for part in parts]).tolist()
        self.parts = [*zip(map(layout_of, parts), map(slice, ends, ends[1:]), strict=True)]

    def stack(self, values: Sequence[Element]) -> Element:  # type: ignore[override]
        return [x for layout, own in self.parts for x in layout.stack([v[own] for v in values])]

    def split(self, value: Element) -> list[Element]:  # type: ignore[override]
        columns = [layout.split(value[own]) for layout, own in self.parts]
        return [[x for part in row for x in part] for row in zip(*columns, strict=True)]


def layout_of(spec: Any) -> Dense:
    if isinstance(spec, BatchableTypeSpec):
        return Fields(spec)
    if isinstance(spec, RaggedRowSpec):
        return Uneven(1)
    for kind, layout in (TensorSpec, Dense), (SparseTensorSpec, Sparse), (RaggedTensorSpec, Ragged):
        if isinstance(spec, kind):
            return layout()
    raise TypeError(f"cannot batch or slice a value of type {spec!r}")


def ragged_layout_of(spec: Any) -> Dense:
    """As `layout_of`, but a tensor with an unknown size is batched as ragged."""
    if not isinstance(spec, TensorSpec) or shapes.is_static(spec.dims):
        return layout_of(spec)
    if spec.dims is None:
        raise ShapeError("a ragged batch needs elements of known rank. Use ensure_shape().")
    return Uneven(max(axis for axis, size in enumerate(spec.dims) if size is None) + 1)
