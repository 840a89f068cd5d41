"""Small generated functions that read untrusted bytes, for the parsers of large batches."""

from __future__ import annotations

import ctypes
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from eagerflow._src.backends.cpu.builder import Function, Module, Number, Value
from eagerflow._src.backends.cpu.jit import Library, c_address
from eagerflow._src.compiler.tiers import is_scanner_due
from eagerflow._src.core.caching import cached_property

DECLINED = -1  # What a scanner gives for anything unusual or damaged.
_FEWEST_ROWS = 8


def is_worth_scanning(rows: int) -> bool:
    """Whether a batch should go to a scanner. Either way gives the same values."""
    return rows >= _FEWEST_ROWS and is_scanner_due(rows)


class Scanner:
    """The function that `emit(code, *parameters)` builds. It runs with Python's lock held.

    It takes integers, bytes and dense arrays, the last two as addresses, and gives an integer.
    """

    def __init__(self, emit: Callable[..., Number]) -> None:
        self._emit = emit

    @cached_property
    def _compiled(self) -> Any:
        count = len(inspect.signature(self._emit).parameters) - 1
        code = Function(module := Module(), "scan", "i64", ["i64"] * count)
        code.finish(self._emit(code, *code.parameters))
        library = Library(module, optimises_ir=True)
        prototype = ctypes.PYFUNCTYPE(ctypes.c_int64, *[ctypes.c_void_p] * count)
        function: Any = prototype(library.address("scan"))
        function.library = library  # Keeps the code in memory.
        return function

    def __call__(self, *arguments: Any) -> int:
        words = [x.ctypes.data if type(x) is np.ndarray else x for x in arguments]
        return int(self._compiled(*words))


def decline_if(code: Function, condition: Value) -> None:
    with code.when(condition):
        code.leave(DECLINED)


def python(code: Function, name: str, result: str, *arguments: Number) -> Value:
    """Call a function of Python's C API."""
    return code.call(c_address(name), result, *arguments)


class Span:
    """Bytes that are left to read. Reading past their end makes the scanner decline."""

    def __init__(self, code: Function, start: Value, end: Value) -> None:
        self.code, self._at, self.end = code, code.local(start), end

    @property
    def at(self) -> Value:
        return self.code.load(self._at)

    def take(self, length: Number) -> Value:
        """The address of the next `length` bytes."""
        code, start = self.code, self.at
        decline_if(code, (code.coerce(length) < 0) | (self.end - start < length))
        code.store(start + length, self._at)
        return start

    def byte(self) -> Value:
        return self.code.convert("zext", self.code.load(self.take(1), "i8"), "i64")

    @contextmanager
    def until_read(self) -> Iterator[None]:
        with self.code.forever() as leave_if:
            leave_if(self.at >= self.end)
            yield


def store_bytes(code: Function, start: Value, end: Value, place: Value) -> None:
    """Put a copy of some bytes in an element of an array of objects."""
    copy = python(code, "PyBytes_FromStringAndSize", "i64", start, end - start)
    decline_if(code, copy.eq(0))  # ctypes raises the MemoryError.
    python(code, "Py_DecRef", "void", code.load(place))
    code.store(copy, place)
