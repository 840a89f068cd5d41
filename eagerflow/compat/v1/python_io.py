"""`python_io`: TFRecord files, outside a graph."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from eagerflow.compat.namespaces import forwarding
from eagerflow.formats.records import read_records


def tf_record_iterator(path: str, options: Any = None) -> Iterator[bytes]:
    """The records of a file."""
    return read_records(path, getattr(options, "compression_type", options))


__getattr__, __dir__ = forwarding(__name__, None, "io.TFRecordOptions io.TFRecordWriter")
