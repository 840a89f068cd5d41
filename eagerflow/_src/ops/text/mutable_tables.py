"""Tables that can change. Each keeps its keys and values in two variables."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from eagerflow._src.core import dtypes
from eagerflow._src.core.convert import convert
from eagerflow._src.core.dispatch import apply
from eagerflow._src.core.dtypes import as_dtype
from eagerflow._src.core.errors import UnimplementedError, locate
from eagerflow._src.core.module import Module
from eagerflow._src.core.scopes import control_dependencies, init_scope
from eagerflow._src.core.tensor import Tensor, TensorLike
from eagerflow._src.core.variable import Variable
from eagerflow._src.ops.arrays.conversion import identity
from eagerflow._src.ops.arrays.creation import ones_like, zeros
from eagerflow._src.ops.arrays.creation import range as counting
from eagerflow._src.ops.arrays.gathering import gather
from eagerflow._src.ops.arrays.joining import concat
from eagerflow._src.ops.arrays.masking import unique, where
from eagerflow._src.ops.arrays.shaping import reshape, size
from eagerflow._src.ops.math.logic import equal, select
from eagerflow._src.ops.math.segments import unsorted_segment_max, unsorted_segment_sum
from eagerflow._src.ops.math.sorting import argsort
from eagerflow._src.ops.text.tables import FIND


def distinct_entries(keys: Tensor, values: Tensor, choose: Callable[..., Tensor]) -> list[Tensor]:
    """One entry for each key, in the order that `FIND` needs. `choose` reduces a key's places."""
    distinct, groups = unique(keys)
    places = choose(counting(size(keys)), groups, size(distinct))
    if keys.dtype.is_integer:  # Strings are found by their hash.
        places = gather(places, argsort(distinct))
    return [gather(keys, places), gather(values, places)]


def _places(held: Tensor, keys: Tensor) -> Tensor:
    """-1 for a key that is absent."""
    return apply(FIND, held, counting(size(held)), keys, convert(-1))


def with_entries(contents: Sequence[Any], keys: Tensor, values: Tensor) -> list[Tensor]:
    """A table's keys and values after an insertion. Of two values for one key, the later counts."""
    sizes = contents[1].shape.as_list()[1:]
    keys = concat([contents[0], reshape(keys, [-1])], 0)
    values = concat([contents[1], reshape(values, [-1, *sizes])], 0)
    return distinct_entries(keys, values, unsorted_segment_max)


def without_keys(contents: Sequence[Any], keys: Tensor) -> list[Tensor]:
    """A table's keys and values after a removal."""
    places = _places(convert(contents[0]), reshape(keys, [-1]))
    hits = unsorted_segment_sum(ones_like(places), places, size(contents[0]))
    return [gather(part, where(equal(hits, 0))[:, 0]) for part in contents]


class MutableHashTable(Module):
    """Maps integers or strings to tensors of the shape of `default_value`.

    A change takes time in proportion to the table's size, so insert many keys at once.
    """

    def __init__(
        self,
        key_dtype: Any,
        value_dtype: Any,
        default_value: TensorLike,
        name: str = "MutableHashTable",
    ) -> None:
        super().__init__()
        self._name, self.key_dtype, self.value_dtype = (
            name,
            as_dtype(key_dtype),
            as_dtype(value_dtype),
        )
        with init_scope():
            self._default = convert(default_value, self.value_dtype)
            self._keys, self._values = (
                Variable(zeros([0, *sizes], dtype), False, shape=[None, *sizes])
                for dtype, sizes in ((self.key_dtype, ()), (self.value_dtype, self._default.shape))
            )

    def lookup(self, keys: Any, dynamic_default_values: Any = None, name: str | None = None) -> Any:
        """The value for each key, or the default."""
        places = _places(convert(self._keys), convert(keys, self.key_dtype))
        found = gather(concat([self._default[None], self._values], 0), places + 1, name=name)
        if dynamic_default_values is None:
            return found
        is_absent = places[..., *[None] * len(self._default.shape)] < 0
        return select(is_absent, convert(dynamic_default_values, self.value_dtype), found)

    __getitem__ = lookup

    def _keep(self, keys: Any, values: Any) -> Any:
        with control_dependencies([keys, values, self._keys.assign(keys)]):
            return self._values.assign(values, read_value=False)

    def insert(self, keys: Any, values: Any, name: str | None = None) -> Any:
        """Set the value of each key. Of two values for one key, the later counts."""
        keys, values = convert(keys, self.key_dtype), convert(values, self.value_dtype)
        values.shape.assert_is_compatible_with(keys.shape + self._default.shape)
        return self._keep(*with_entries(self.export(), keys, values))

    def remove(self, keys: Any, name: str | None = None) -> Any:
        """Forget these keys. Those that are absent are passed over."""
        return self._keep(*without_keys(self.export(), convert(keys, self.key_dtype)))

    def export(self, name: str | None = None) -> tuple[Tensor, Tensor]:
        """All the keys, and their values."""
        return identity(self._keys), identity(self._values)

    def size(self, name: str | None = None) -> Tensor:
        """The number of keys."""
        return size(self._keys, dtypes.int64, name)


class DenseHashTable(MutableHashTable):
    """The same, with scalar keys. The two special keys and the bucket count are ignored hints."""

    def __init__(
        self,
        key_dtype: Any,
        value_dtype: Any,
        default_value: TensorLike,
        empty_key: Any,
        deleted_key: Any,
        initial_num_buckets: int | None = None,
        name: str = "MutableDenseHashTable",
    ) -> None:
        if np.ndim(empty_key):
            raise locate(UnimplementedError("the keys of a table must be scalars."))
        super().__init__(key_dtype, value_dtype, default_value, name)

    insert_or_assign, erase = MutableHashTable.insert, MutableHashTable.remove
