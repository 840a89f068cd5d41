"""`compat.v1.linalg`."""

from eagerflow.compat.namespaces import forwarding

_MOVED = "compat.v1.norm transpose=linalg.matrix_transpose"
__getattr__, __dir__ = forwarding(__name__, "eagerflow.linalg", _MOVED)
