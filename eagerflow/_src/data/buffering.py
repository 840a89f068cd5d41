"""Stages that hold elements: ahead of their use, or for later passes."""

from __future__ import annotations

import os
import threading
import uuid
import weakref
from collections import deque
from collections.abc import Iterator
from itertools import islice
from queue import SimpleQueue
from typing import Any

from eagerflow._src.core.devices import Devices, backend_named
from eagerflow._src.core.errors import FailedPreconditionError, ShapeError
from eagerflow._src.data import encoding
from eagerflow._src.data.draws import Pass
from eagerflow._src.data.mapping import AUTOTUNE
from eagerflow._src.data.plans import Column, Cursor, Element, Plan
from eagerflow._src.data.threads import Threads
from eagerflow._src.formats import files, records, streams

_AUTOTUNED_BUFFER = 4


class _Producer:
    """The work of a prefetch's thread. It does not refer to the cursor, whose end stops that."""

    def __init__(self, source: Cursor, count: int) -> None:
        self.source, self.count = source, count
        self.ready: deque[Any] = deque()  # Elements and errors.
        self.working = threading.Lock()
        self.news: SimpleQueue[None] = SimpleQueue()  # Only wakes the reader: `ready` decides.
        self.is_over = self.is_awaited = False

    def stop(self) -> None:
        self.count = -1

    def fill(self) -> None:
        """Make elements while there is room. A call too many does no harm."""
        while not self.is_over and len(self.ready) < self.count + self.is_awaited:
            with self.working:
                try:
                    self.ready.append(next(self.source))
                except StopIteration:
                    self.is_over = True
                except BaseException as error:  # Raised on the reader's thread, in its turn.
                    self.ready.append(error)
            if self.news.empty():
                self.news.put(None)


class Prefetch(Cursor):
    """Makes elements on another thread, up to `count` ahead."""

    def __init__(self, run: Pass, source: Plan, count: int) -> None:
        count = _AUTOTUNED_BUFFER if count == AUTOTUNE else count
        self.producer = _Producer(source.open(run), count)
        self.thread: Threads | None = None

    @staticmethod
    def size(source: Plan, count: int) -> int:
        if count < 0 and count != AUTOTUNE:
            raise ShapeError(f"buffer_size must be AUTOTUNE or not negative, got {count}.")
        return source.size

    def __next__(self) -> Element:
        producer = self.producer
        if self.thread is None:
            self.thread = Threads(1, "eagerflow prefetch", producer.stop)
        elif self.thread.process != os.getpid():
            raise FailedPreconditionError(
                "this iterator was prefetching when the process forked. Make a new one."
            )
        while not producer.ready:
            if producer.is_over and not producer.ready:
                raise StopIteration
            producer.is_awaited = True
            self.thread.run(producer.fill)
            producer.news.get()
        producer.is_awaited = False
        item = producer.ready.popleft()
        if self.thread.jobs.empty():
            self.thread.run(producer.fill)
        if isinstance(item, BaseException):
            try:
                raise item
            finally:
                del item  # Else a cycle through the traceback keeps the thread waiting.
        return item  # type: ignore[no-any-return]

    def state(self) -> Any:
        with self.producer.working:
            return [self.producer.source.state(), list(self.producer.ready)]

    def restore(self, state: Any) -> None:
        self.producer.source.restore(state[0])
        self.producer.ready.extend(state[1])


class Deliver(Cursor):
    """Sends the numbers of each element to a device."""

    saved = ("source",)

    def __init__(self, run: Pass, source: Plan, device: str) -> None:
        self.source, self.backend = source.open(run), backend_named(device) or Devices.host

    @staticmethod
    def size(source: Plan, device: str) -> int:
        return source.size

    def __next__(self) -> Element:
        element = next(self.source)
        if self.backend is Devices.host:
            return element
        return [x if x.dtype.hasobject else self.backend.holding(x) for x in element]


class Store:
    """Where a cache keeps a whole pass: in memory, or in a file."""

    def __init__(self, prefix: bytes) -> None:
        self.path = prefix and prefix + b".elements"
        self.elements: list[Element] | None = None

    def read(self, start: int) -> Iterator[Element] | None:
        """The elements from `start` on; None until a pass has been completed."""
        if not self.path:
            return None if self.elements is None else islice(self.elements, start, None)
        if not os.path.exists(self.path):
            return None
        return self.decoded(self.path, start)

    @staticmethod
    def decoded(path: bytes, start: int) -> Iterator[Element]:
        stored = islice(records.read_records(path), start, None)
        return (encoding.decode(record, os.fsdecode(path)) for record in stored)


def _discard(path: str, writer: streams.Writer) -> None:
    writer.abandon()
    files.remove(path)


class _Draft:
    """A pass on its way into a store, which it only reaches if it is completed."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.elements: list[Element] = []
        if store.path:
            self.path = f"{os.fsdecode(store.path)}.{uuid.uuid4().hex}.partial"
            self.writer = streams.Writer(self.path)
            self._discard = weakref.finalize(self, _discard, self.path, self.writer)

    def add(self, element: Element) -> None:
        if self.store.path:
            try:
                self.writer.write(records.framed(encoding.encode(element)))
            except BaseException:
                self._discard()  # Now, as the disk may be full, and the error may keep this alive.
                raise
        else:
            self.elements.append(element)

    def complete(self) -> None:
        if self.store.path:
            try:
                self.writer.close()
                with streams.file_errors(self.store.path):
                    files.sync(self.path)
                    os.replace(self.path, os.fsdecode(self.store.path))
            finally:
                self._discard()
        elif self.store.elements is None:
            self.store.elements = self.elements


class Cache(Cursor):
    """Reads its input until one pass is complete, and from then on the copy of that pass."""

    def __init__(self, run: Pass, source: Plan, store: Store) -> None:
        run = run.for_part_of(source.lineage)  # Parts may be cut from the copy.
        self.run, self.plan, self.store, self.position = run, source, store, 0
        self.stored = store.read(0)
        self.source = source.open(run) if self.stored is None else None
        self.draft = _Draft(store) if self.stored is None else None

    @staticmethod
    def size(source: Plan, store: Store) -> int:
        return source.size

    @staticmethod
    def is_table(source: Plan, store: Store) -> bool:
        return source.is_table and not source.lineage.draws and not store.path

    @staticmethod
    def columns(run: Pass, source: Plan, store: Store) -> list[Column]:
        return source.columns(run)

    def __next__(self) -> Element:
        element = self._next_stored() if self.source is None else self._next_new(self.source)
        self.position += 1
        return element

    def _next_stored(self) -> Element:
        assert self.stored is not None
        try:
            return next(self.stored)
        except KeyboardInterrupt:  # It has ended the file's reader.
            self.stored = self.store.read(self.position)
            raise

    def _next_new(self, source: Cursor) -> Element:
        # After Ctrl-C or a failed write the draft may lack an element, so it is not put back.
        draft, self.draft = self.draft, None
        try:
            element = next(source)
        except StopIteration:
            self.source, self.stored = None, iter(())
            if draft is not None:
                draft.complete()
            raise
        except Exception:
            self.draft = draft
            raise
        if draft is not None:
            draft.add(element)
        self.draft = draft
        return element

    def state(self) -> Any:
        """A cache in memory is saved whole: making it again might give other elements."""
        if self.source is None and self.store.read(0) is None:  # The pass could not be kept.
            return [self.position, None, False]
        if self.source is None:
            return [self.position, None, self.store.elements]
        return [self.position, self.source.state(), self.draft and list(self.draft.elements)]

    def restore(self, state: Any) -> None:
        self.position, source_state, elements = state
        if source_state is not None:
            self.source, self.stored = self.plan.open(self.run), None
            self.source.restore(source_state)
            # The start of a file's pass is lost, so the next pass writes the file.
            is_lost = elements is None or (self.store.path and self.position)
            self.draft = None if is_lost else _Draft(self.store)
            if self.draft is not None:
                self.draft.elements = elements
            return
        self.source, self.draft, self.stored = None, None, iter(())
        if elements is False:
            return
        self.store.elements = elements
        self.stored = self.store.read(self.position)
        if self.stored is None:
            raise FailedPreconditionError(f"the cache {os.fsdecode(self.store.path)} is gone.")


def cached(source: Plan, prefix: bytes) -> Plan:
    return Plan(Cache, source, Store(prefix))
