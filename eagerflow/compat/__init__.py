"""Older forms of TensorFlow's API, and running programs that import `tensorflow`."""

from typing import TYPE_CHECKING

from eagerflow._src.namespaces import lazy_names

if TYPE_CHECKING:
    from eagerflow._src.compat.aliases import install_as_tensorflow
    from eagerflow._src.compat.text import as_bytes, as_str, as_str_any, as_text
    from eagerflow.compat import v1, v2
    from eagerflow.compat.v1 import dimension_at_index, dimension_value
else:
    __getattr__, __dir__ = lazy_names(__name__)
