"""`python_io`: TFRecord files, outside a graph."""

from typing import TYPE_CHECKING

from eagerflow._src.namespaces import lazy_names

if TYPE_CHECKING:
    from eagerflow._src.compat.v1.python_io import tf_record_iterator
    from eagerflow.io import TFRecordOptions, TFRecordWriter
else:
    __getattr__, __dir__ = lazy_names(__name__)
