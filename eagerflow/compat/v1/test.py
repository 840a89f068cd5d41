"""`compat.v1.test`."""

from __future__ import annotations

from eagerflow.compat.namespaces import forwarding

__getattr__, __dir__ = forwarding(__name__, "eagerflow.test")
