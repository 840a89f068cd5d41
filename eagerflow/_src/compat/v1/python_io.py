"""`python_io`: TFRecord files, outside a graph."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from eagerflow._src.formats.records import read_records


def tf_record_iterator(path: str, options: Any = None) -> Iterator[bytes]:
    """The records of a file."""
    return read_records(path, getattr(options, "compression_type", options))
