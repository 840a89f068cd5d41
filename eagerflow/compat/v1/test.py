"""`compat.v1.test`."""

from eagerflow._src.namespaces import lazy_names

__getattr__, __dir__ = lazy_names(__name__, "eagerflow.test")
