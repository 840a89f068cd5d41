"""`Reader`: the state behind an iterator, with the ops that start it and take its elements."""

from __future__ import annotations

import threading
from contextlib import AbstractContextManager, suppress
from typing import Any

import numpy as np

from eagerflow._src.compiler.executable import own_cell
from eagerflow._src.core import dtypes
from eagerflow._src.core.context import ThreadState
from eagerflow._src.core.dispatch import apply
from eagerflow._src.core.errors import (
    DataLossError,
    FailedPreconditionError,
    InvalidArgumentError,
    OutOfRangeError,
)
from eagerflow._src.core.op import Effect, Kind, Op, Spec
from eagerflow._src.core.profiling import marking
from eagerflow._src.core.tensor import Array, Tensor
from eagerflow._src.data import encoding
from eagerflow._src.data.draws import CellSource, Pass
from eagerflow._src.data.plans import Cursor, Element, Plan, boxed
from eagerflow._src.data.structure import HANDLE

_STATE_VERSION = 1


class _NotStarted(Cursor):
    def __next__(self) -> Element:
        raise FailedPreconditionError("the iterator is uninitialised. Run its initializer first.")


class Reader:
    """One pass over a plan. Threads may share it."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.cursor: Cursor = _NotStarted()
        self.plan: Plan | None = None

    def start(self, plan: Plan, cell_of: CellSource) -> Reader:
        with self.lock:
            run = Pass(cell_of, {draws: draws.claim(cell_of) for draws in plan.lineage.draws})
            self.cursor, self.plan, self.run = plan.open(run), plan, run
        return self

    def take(self) -> Element | None:
        try:
            if ThreadState.spans is None:
                with self.lock:
                    return next(self.cursor, None)
            with self.waiting(), self.lock:
                return next(self.cursor, None)
        except BaseException:
            self.let_go()
            raise

    @staticmethod
    def waiting() -> AbstractContextManager[Any]:
        return marking("data", "wait for an element")

    def let_go(self) -> None:
        """After an exception. On Python 3.14, Ctrl-C can keep `with` from releasing a lock."""
        with suppress(RuntimeError):
            self.lock.release()

    def save(self) -> bytes:
        with self.lock:
            assert self.plan is not None
            keys = [[self.run.claims[draws], draws.fixed_key] for draws in self.plan.lineage.draws]
            return encoding.encode([_STATE_VERSION, self.plan.outline(), keys, self.cursor.state()])

    def restore(self, data: bytes) -> None:
        """If this fails, the reader stays where it was."""
        assert self.plan is not None
        plan, stages, cell_of = self.plan, self.plan.lineage.draws, self.run.cell_of
        saved = encoding.decode(data, "the iterator's saved state")
        fixed_keys = [draws.fixed_key for draws in stages]
        with self.lock:
            try:
                version, outline, keys, state = saved
                if [version, outline, len(keys)] != [_STATE_VERSION, plan.outline(), len(stages)]:
                    raise InvalidArgumentError(
                        f"the saved iterator read {outline:.300}, but this one reads "
                        f"{plan.outline():.300}."
                    )
                run = Pass(cell_of, {})
                for draws, (claimed, fixed_key) in zip(stages, keys, strict=True):
                    run.claims[draws], draws.fixed_key = claimed, fixed_key
                cursor = plan.open(run)
                cursor.restore(state)
            except Exception as error:
                for draws, fixed_key in zip(stages, fixed_keys, strict=True):
                    draws.fixed_key = fixed_key
                if isinstance(error, ValueError | TypeError | LookupError):
                    raise DataLossError(f"the iterator's saved state is damaged: {error}") from None
                raise
            self.cursor, self.run = cursor, run
            for draws in stages:
                draws.resume(run.claims[draws], cell_of)


def _next(xp: Any, reader: Array, *, specs: list[Spec]) -> Element:
    element = reader.item().take()
    if element is None:
        raise OutOfRangeError("the dataset has no more elements.")
    return list(element)


def _next_if_any(xp: Any, reader: Array, *, specs: list[Spec]) -> Element:
    element = reader.item().take()
    if element is not None:
        return [np.array(True), *element]
    blanks = [
        np.full(
            [size or 0 for size in dims or ()], b"" if dtype is dtypes.string else 0, dtype.numpy
        )
        for dims, dtype in specs
    ]
    return [np.array(False), *blanks]


def _only(xp: Any, reader: Array, *, specs: list[Spec]) -> Element:
    element = reader.item().take()
    if element is None or reader.item().take() is not None:
        found = "none" if element is None else "more"
        raise InvalidArgumentError(f"the dataset must have one element, but has {found}.")
    return list(element)


def _reading(name: str, impl: Any, *leading: Spec) -> Op:
    """Taking an element runs users' functions, which may use variables."""
    return Op(
        name,
        impl=impl,
        infer=lambda reader, *, specs: [*leading, *specs],
        effect=Effect.CALLBACK,
        checks_itself=True,
        attributes={"specs": Kind.OTHER},
    )


GET_NEXT = _reading("IteratorGetNext", _next)
GET_NEXT_IF_ANY = _reading("IteratorGetNextAsOptional", _next_if_any, Spec((), dtypes.bool_))
GET_ONLY = _reading("DatasetToSingleElement", _only)
NEW_READER = Op(
    "AnonymousIterator",
    impl=lambda xp, dataset, *, cell_of: boxed(Reader().start(dataset.item(), cell_of)),
    infer=lambda dataset, *, cell_of: HANDLE,
    effect=Effect.CALLBACK,
    attributes={"cell_of": Kind.OTHER},
)


def new_reader(dataset: Tensor) -> Tensor:
    """Whoever runs a graph replaces `cell_of` by its own."""
    return apply(NEW_READER, dataset, cell_of=own_cell)
