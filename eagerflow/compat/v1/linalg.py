"""`compat.v1.linalg`."""

from typing import TYPE_CHECKING

from eagerflow._src.namespaces import lazy_names

if TYPE_CHECKING:
    from eagerflow.compat.v1 import norm
    from eagerflow.linalg import matrix_transpose as transpose

__getattr__, __dir__ = lazy_names(__name__, "eagerflow.linalg")
