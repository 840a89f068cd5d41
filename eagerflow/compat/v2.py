"""`compat.v2`: the top level, under the name that TensorFlow 1 programs know it by."""

from typing import TYPE_CHECKING

from eagerflow._src.namespaces import lazy_names

if TYPE_CHECKING:
    from eagerflow.compat.v1 import enable_v2_behavior

__getattr__, __dir__ = lazy_names(__name__, "eagerflow")
