"""`contrib.framework`."""

from eagerflow.compat.namespaces import forwarding

_MOVED = """
    compat.v1.train.get_global_step compat.v1.train.get_or_create_global_step
    compat.v1.train.init_from_checkpoint train.list_variables train.load_variable nest sort argsort
"""
__getattr__, __dir__ = forwarding(__name__, None, _MOVED)
