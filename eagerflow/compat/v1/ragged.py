"""`compat.v1.ragged`: ragged values as arrays."""

from typing import TYPE_CHECKING

from eagerflow._src.namespaces import lazy_names

if TYPE_CHECKING:
    from eagerflow._src.compat.v1.values import RaggedTensorValue, constant_value

__getattr__, __dir__ = lazy_names(__name__, "eagerflow.ragged")
