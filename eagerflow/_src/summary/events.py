"""Event files: the records of `Event` messages that TensorBoard reads."""

from __future__ import annotations

import itertools
import os
import platform
import threading
import time
from collections.abc import Iterator
from typing import Any

from eagerflow._src.core.replicas import Workers
from eagerflow._src.formats import protos
from eagerflow._src.formats.records import RecordWriter, read_records
from eagerflow._src.formats.streams import file_errors

_numbers = itertools.count()


class EventWriter:
    """A new event file in `logdir`. Each event reaches the file at once, so a kill loses none.

    Of several workers, only the first writes.
    """

    def __init__(self, logdir: Any, filename_suffix: str = "") -> None:
        self.logdir: str = os.fsdecode(logdir)
        unique = f"{int(time.time()):010}.{platform.node()}.{os.getpid()}.{next(_numbers)}"
        self.path = os.path.join(self.logdir, f"events.out.tfevents.{unique}{filename_suffix}")
        self.is_closed = False
        self._lock = threading.Lock()
        self._records: RecordWriter | None = None
        if Workers.number:
            return
        with file_errors(self.logdir):
            os.makedirs(self.logdir or ".", exist_ok=True)
        self._records = RecordWriter(self.path)
        self.write(protos.Event(file_version="brain.Event:2"))

    def write(self, event: Any) -> None:
        """Append an `Event`. If it has no time, it gets the present one."""
        if self._records is None or Workers.number:
            return
        event.wall_time = event.wall_time or time.time()
        with self._lock:
            self._records.write(event.SerializeToString())
            self._records.flush()

    def flush(self) -> None:
        """Does nothing: no event is held back."""

    def close(self) -> None:
        with self._lock:
            self.is_closed = True
            if self._records is not None:
                self._records.close()


def read_events(path: Any) -> Iterator[Any]:
    """Each `Event` of a file."""
    for record in read_records(path):
        yield protos.parse(protos.Event, record, f"a record of {os.fsdecode(path)}")
