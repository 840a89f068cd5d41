"""Stages that hold elements: ahead of their use, or for later passes."""

from __future__ import annotations

import os
import threading
import uuid
import weakref
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from queue import SimpleQueue
from typing import Any

from eagerflow.core.errors import FailedPreconditionError, ShapeError
from eagerflow.data import encoding
from eagerflow.data.draws import Pass
from eagerflow.data.mapping import AUTOTUNE
from eagerflow.data.plans import Column, Cursor, Element, Plan
from eagerflow.formats import records, streams

_AUTOTUNED_BUFFER = 4


class _Producer:
    """The thread behind a prefetch. It does not refer to the cursor, whose end stops it."""

    def __init__(self, source: Cursor) -> None:
        self.source = source
        self.ready: deque[Any] = deque()  # Elements and errors.
        self.working = threading.Lock()
        self.requests: SimpleQueue[None] = SimpleQueue()
        self.deliveries: SimpleQueue[None] = SimpleQueue()
        self.thread = threading.Thread(target=self._produce, name="eagerflow prefetch", daemon=True)
        self.is_stopped = False

    def _produce(self) -> None:
        item: Any = None
        while not isinstance(item, StopIteration):
            self.requests.get()
            if self.is_stopped:
                return
            with self.working:
                try:
                    item = next(self.source)
                except BaseException as error:  # Raised on the reader's thread, in its turn.
                    item = error
                self.ready.append(item)
            self.deliveries.put(None)

    def stop(self) -> None:
        self.is_stopped = True
        self.requests.put(None)
        # At exit, let a native call finish before its code is freed.
        if not threading.main_thread().is_alive() and self.thread.is_alive():
            with suppress(RuntimeError):
                self.thread.join(1.0)


class Prefetch(Cursor):
    """Makes elements on another thread, up to `count` ahead."""

    def __init__(self, run: Pass, source: Plan, count: int) -> None:
        self.producer = _Producer(source.open(run))
        self.count = _AUTOTUNED_BUFFER if count == AUTOTUNE else count
        self.process: int | None = None
        self.is_over = False

    @staticmethod
    def size(source: Plan, count: int) -> int:
        if count < 0 and count != AUTOTUNE:
            raise ShapeError(f"buffer_size must be AUTOTUNE or not negative, got {count}.")
        return source.size

    def _start(self) -> None:
        if self.process is not None:
            raise FailedPreconditionError(
                "this iterator was prefetching when the process forked. Make a new one."
            )
        self.process, producer = os.getpid(), self.producer
        for _ in range(min(self.count, 1 << 20) - len(producer.ready)):
            producer.requests.put(None)
        weakref.finalize(self, producer.stop)
        producer.thread.start()

    def __next__(self) -> Element:
        if self.is_over:
            raise StopIteration
        if self.process != os.getpid():
            self._start()
        producer = self.producer
        producer.requests.put(None)
        producer.deliveries.get()
        item = producer.ready.popleft()
        if isinstance(item, BaseException):
            self.is_over = isinstance(item, StopIteration)
            try:
                raise item
            finally:
                del item  # Else a cycle through the traceback keeps the thread waiting.
        return item  # type: ignore[no-any-return]

    def state(self) -> Any:
        with self.producer.working:
            ready = [item for item in self.producer.ready if not isinstance(item, StopIteration)]
            return [self.producer.source.state(), ready]

    def restore(self, state: Any) -> None:
        self.producer.source.restore(state[0])
        for item in state[1]:
            self.producer.ready.append(item)
            self.producer.deliveries.put(None)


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


def _discard(path: bytes, writer: records.RecordWriter) -> None:
    writer.close()
    with suppress(FileNotFoundError):
        os.remove(path)


class _Draft:
    """A pass on its way into a store, which it only reaches if it is completed."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.elements: list[Element] = []
        if store.path:
            self.path = b"%s.%s.partial" % (store.path, uuid.uuid4().hex.encode())
            self.writer = records.RecordWriter(self.path)
            weakref.finalize(self, _discard, self.path, self.writer)

    def add(self, element: Element) -> None:
        if self.store.path:
            self.writer.write(encoding.encode(element))
        else:
            self.elements.append(element)

    def complete(self) -> None:
        if self.store.path:
            self.writer.close()
            with streams.file_errors(self.store.path):
                os.replace(self.path, self.store.path)
        elif self.store.elements is None:
            self.store.elements = self.elements


class Cache(Cursor):
    """Reads its input until one pass is complete, and from then on the copy of that pass."""

    def __init__(self, run: Pass, source: Plan, store: Store) -> None:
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
        if self.source is None:
            assert self.stored is not None
            element = next(self.stored)
        else:
            try:
                element = next(self.source)
            except StopIteration:
                if self.draft is not None:
                    self.draft.complete()
                self.source, self.draft, self.stored = None, None, iter(())
                raise
            if self.draft is not None:
                self.draft.add(element)
        self.position += 1
        return element

    def state(self) -> Any:
        """A cache in memory is saved whole: making it again might give other elements."""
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
        self.store.elements = elements
        self.source, self.draft, self.stored = None, None, self.store.read(self.position)
        if self.stored is None:
            raise FailedPreconditionError(f"the cache {os.fsdecode(self.store.path)} is gone.")


def cached(source: Plan, prefix: bytes) -> Plan:
    return Plan(Cache, source, Store(prefix))
