"""`compat.v1.sparse`."""

from typing import TYPE_CHECKING

from eagerflow._src.namespaces import lazy_names

if TYPE_CHECKING:
    from eagerflow._src.compat.v1.sparse import placeholder, reduce_max, reduce_sum, sparse_to_dense
    from eagerflow.sparse import sparse_dense_matmul as matmul

__getattr__, __dir__ = lazy_names(__name__, "eagerflow.sparse")
