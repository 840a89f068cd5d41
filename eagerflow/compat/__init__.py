"""Older forms of TensorFlow's API, and running programs that import `tensorflow`."""

from eagerflow.compat.namespaces import forwarding as _forwarding

_MOVED = """
    compat.aliases.install_as_tensorflow compat.text.as_bytes compat.text.as_str compat.text.as_text
    compat.text.as_str_any compat.v1.dimension_value compat.v1.dimension_at_index
"""
__getattr__, __dir__ = _forwarding(__name__, None, _MOVED)
