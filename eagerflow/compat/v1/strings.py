"""`compat.v1.strings`: splitting gives a `SparseTensor`."""

from typing import TYPE_CHECKING

from eagerflow._src.namespaces import lazy_names

if TYPE_CHECKING:
    from eagerflow._src.compat.v1.strings import reduce_join, split, string_split

__getattr__, __dir__ = lazy_names(__name__, "eagerflow.strings")
