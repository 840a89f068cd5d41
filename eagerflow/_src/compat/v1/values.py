"""What sessions give for composite tensors, and take for sparse placeholders."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from eagerflow._src.core import nest
from eagerflow._src.core.context import overridden
from eagerflow._src.ops.ragged.making import constant
from eagerflow._src.ops.ragged.tensor import RaggedTensor
from eagerflow._src.ops.sparse.tensor import SparseTensorValue


class IndexedSlicesValue(NamedTuple):
    """`IndexedSlices` as arrays."""

    values: Any
    indices: Any
    dense_shape: Any


class RaggedTensorValue(NamedTuple):
    """A `RaggedTensor` as arrays."""

    values: Any
    row_splits: Any

    def to_list(self) -> list[Any]:
        is_nested = isinstance(self.values, RaggedTensorValue)
        items = self.values.to_list() if is_nested else self.values.tolist()
        return [items[start:stop] for start, stop in pairwise(self.row_splits)]

    def __repr__(self) -> str:
        return f"tf.RaggedTensorValue(values={self.values!r}, row_splits={self.row_splits!r})"


def _as_value(x: Any) -> Any:
    if isinstance(x, RaggedTensor):
        return RaggedTensorValue(_as_value(x.values), x.row_splits.numpy())
    return np.asarray(x)


def constant_value(
    pylist: Any,
    dtype: Any = None,
    ragged_rank: int | None = None,
    inner_shape: Any = None,
    row_splits_dtype: Any = "int64",
) -> Any:
    """As `ragged.constant`, in arrays of the dtype that NumPy would choose for numbers."""
    if dtype is None and (plain := np.array(nest.flatten(pylist))).dtype.kind in "if":
        dtype = plain.dtype
    with overridden(graph=None):
        return _as_value(constant(pylist, dtype, ragged_rank, inner_shape, None, row_splits_dtype))


_VALUE_OF = {
    kind.__name__.removesuffix("Value"): kind
    for kind in (SparseTensorValue, IndexedSlicesValue, RaggedTensorValue)
}


def packed(fetches: Any, results: Iterator[Any]) -> Any:
    """The results in the structure of the fetches."""
    children = nest.children(fetches, expand_composites=True)
    if children is None:
        return next(results)
    items = [packed(child, results) for child in children]
    kind = _VALUE_OF.get(type(fetches).__name__)
    return nest.rebuild(fetches, items) if kind is None else kind(*items)
