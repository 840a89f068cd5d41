"""The native code that every compiled step goes through. It is generated once per process.

A step is a table of instructions and a table of operands. `enter` is a built-in function of
Python: it checks the arguments and variables against the table, allocates the results, and runs
the instructions.
"""

from __future__ import annotations

import ctypes
import enum
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from eagerflow._src.backends.cpu import jit, objects
from eagerflow._src.backends.cpu.builder import Function, Module, Value
from eagerflow._src.backends.cpu.jit import c_address
from eagerflow._src.backends.cpu.pool import Pool
from eagerflow._src.core.storage import Block
from eagerflow._src.core.tensor import EagerTensor


class Opcode(enum.IntEnum):
    """An instruction is its opcode, the address of the next one, and these words."""

    LAUNCH = 0  # kernel, units, chunks, buffers...
    COPY = 1  # bytes, target, source
    SWITCH = 2  # address of an int32, number of targets, targets...
    REPEAT = 3  # rough cycles per round
    END = 4


class Header(enum.IntEnum):
    """The words that a step's table starts with."""

    BUSY = 0  # Not 0 during a call; the caller's thread, once it has released the GIL.
    ARGUMENTS = 1  # Operands come in this order: arguments, variables, results.
    VARIABLES = 2
    RESULTS = 3
    OPERANDS = 4
    PATCHES = 5  # Triples: where in the instructions an address goes, its operand and its offset.
    PATCH_COUNT = 6
    CODE = 7
    SCRATCH = 8
    RELEASES_GIL = 9
    # Null, or the address of a log: its length so far and its room, both in words. Each instruction
    # adds its own address and the time at which it starts; in a full log, in place of the last.
    LOG = 10


class Operand(enum.IntEnum):
    """The words that describe one operand."""

    DTYPE = 0
    RANK = 1
    SHAPE = 2
    SOURCE = 3  # A variable's cell, or the function that allocates a result.
    IS_WRITTEN = 4
    ARRAY = 5  # Set for the length of a call.
    IS_STRIDED = 6  # If so, its strides follow its shape; else it is dense.


_INTERRUPTED, _FAILED = -1, 1
_CYCLES_BETWEEN_SIGNAL_CHECKS = 100_000_000
_METH_FASTCALL = 0x80


def _field(code: Function, instance: Value, offset: int, type: str = "i64") -> Value:
    return code.load(code.at(instance, offset, "i8"), type)


def _python(code: Function, name: str, *arguments: Value | int, result: str = "i64") -> Value:
    return code.call(c_address(name), result, *arguments)


def _emit_run(module: Module, launch: Function) -> Function:
    """`status = run(first instruction, scratch, address of the saved thread state, log)`."""
    code = Function(module, "run", "i64", ["i64", "ptr", "ptr", "i64"])
    first, scratch, thread_state, log = code.parameters
    counter, cycles = code.local(first), code.local(0)
    with code.forever():
        here = code.load(counter)
        opcode, following, a, b, c = (code.load(code.at(here, word)) for word in range(5))
        code.store(following, counter)
        with code.when(log.ne(0)):
            length = code.smaller(code.load(log), code.load(code.at(log, 1)) - 2)
            code.store(here, code.at(log, length))
            code.store(code.call("llvm.readcyclecounter", "i64"), code.at(log, length + 1))
            code.store(length + 2, log)
        with code.when(opcode.eq(Opcode.LAUNCH)):
            failed = code.call(launch, "i64", a, code.at(here, 5), b, c, scratch)
            with code.when(failed.ne(0)):
                code.leave(failed)
        with code.when(opcode.eq(Opcode.COPY)):
            code.call("memcpy", "ptr", code.pointer(b), code.pointer(c), a)
        with code.when(opcode.eq(Opcode.SWITCH)):
            choice = code.convert("zext", code.load(a, "i32"), "i64")
            code.store(code.load(code.at(here, code.smaller(choice, b - 1) + 4)), counter)
        with code.when(opcode.eq(Opcode.REPEAT)):
            code.store(code.load(cycles) + a, cycles)
            with code.when(code.load(cycles) > _CYCLES_BETWEEN_SIGNAL_CHECKS):
                code.store(0, cycles)
                _python(code, "PyEval_RestoreThread", code.load(thread_state), result="void")
                raised = _python(code, "PyErr_CheckSignals", result="i32")
                code.store(_python(code, "PyEval_SaveThread"), thread_state)
                with code.when(raised.ne(0)):
                    code.leave(_INTERRUPTED)
        with code.when(opcode.eq(Opcode.END)):
            code.leave(0)
    code.finish(0)
    return code


def _emit_fits(module: Module) -> Function:
    """`fits(object, operand)`: whether it is an array of the operand's dtype and layout."""
    code = Function(module, "fits", "i1", ["i64", "ptr"])
    array, operand = code.parameters
    with code.when(_field(code, array, objects.TYPE).ne(id(np.ndarray))):
        code.leave(0)
    dtype, rank, shape = (code.load(code.at(operand, word)) for word in range(3))
    is_strided = code.load(code.at(operand, Operand.IS_STRIDED)).ne(0)
    flags = _field(code, array, objects.FLAGS, "i32")
    is_usable = (flags & objects.ALIGNED).ne(0) & (
        (flags & objects.C_CONTIGUOUS).ne(0) | is_strided
    )
    has_rank = code.convert("zext", _field(code, array, objects.RANK, "i32"), "i64").eq(rank)

    def require_equal(*rows: Value) -> None:
        with code.loop(0, rank) as axis:
            given, wanted = (code.load(code.at(row, axis)) for row in rows)
            with code.when(given.ne(wanted)):
                code.leave(0)

    with code.when(is_usable & has_rank & _field(code, array, objects.DTYPE).eq(dtype)):
        require_equal(_field(code, array, objects.SHAPE), shape)
        with code.when(is_strided):
            require_equal(_field(code, array, objects.STRIDES), shape + rank * 8)
        code.leave(1)
    code.finish(0)
    return code


class _Entry:
    """Emits `enter(table, arguments, count)`.

    It gives a tuple of arrays; None if the operands do not fit or the step is busy; or the status
    of a check or allocation that failed, in which case no variable has changed.
    """

    def __init__(self, module: Module, run: Function) -> None:
        self.fits, self.run = _emit_fits(module), run
        self.code = code = Function(module, "enter", "i64", ["i64", "ptr", "i64"])
        self.table = _field(code, code.parameters[0], objects.DATA)
        self.header = {word: code.load(code.at(self.table, word)) for word in Header}
        self.first_variable = self.header[Header.ARGUMENTS]
        self.first_result = self.first_variable + self.header[Header.VARIABLES]
        self.results: Value | None = None  # From where the step is busy.

    def word(self, operand: Value, word: Operand) -> Value:
        return self.code.at(self.header[Header.OPERANDS], operand * len(Operand) + word)

    def cell(self, operand: Value) -> Value:
        source = self.code.load(self.word(operand, Operand.SOURCE))
        return self.code.at(source, objects.IN_CELL, "i8")

    def give(self, singleton: Any) -> None:
        _python(self.code, "Py_IncRef", id(singleton), result="void")
        self.code.leave(id(singleton))

    def decline_unless(self, condition: Value) -> None:
        with self.code.when(condition.eq(0)):
            if self.results is not None:
                self.code.store(0, self.code.at(self.table, Header.BUSY))
                _python(self.code, "Py_DecRef", self.results, result="void")
            self.give(None)

    def accept(self, operand: Value, array: Value) -> None:
        self.decline_unless(
            self.code.call(self.fits, "i1", array, self.word(operand, Operand.DTYPE))
        )
        self.code.store(array, self.word(operand, Operand.ARRAY))

    def emit(self) -> None:
        code, header = self.code, self.header
        busy = code.at(self.table, Header.BUSY)
        self.decline_unless(header[Header.BUSY].eq(0) & code.parameters[2].eq(self.first_variable))
        self.accept_arguments()
        code.store(1, busy)
        # Allocating can run any Python code, so the variables are not looked at until afterwards.
        results = self.results = self.allocate_results()
        with code.when(results.eq(0)):
            code.store(0, busy)
            self.fail_to_allocate()
        self.accept_variables()
        self.hold_variables()
        status = self.execute()
        self.release_variables()
        code.store(0, busy)
        with code.when(status.eq(0)):
            code.leave(results)
        _python(code, "Py_DecRef", results, result="void")
        with code.when(status > 0):
            code.leave(_python(code, "PyLong_FromLongLong", status))
        code.finish(0)

    def accept_arguments(self) -> None:
        code = self.code
        with code.loop(0, self.first_variable) as operand:
            given = code.load(code.at(code.parameters[1], operand))
            is_tensor = _field(code, given, objects.TYPE).eq(id(EagerTensor))
            self.accept(
                operand,
                code.unless(is_tensor, given, lambda: _field(code, given, objects.IN_TENSOR)),
            )

    def accept_variables(self) -> None:
        code = self.code
        with code.loop(self.first_variable, self.first_result) as operand:
            array = code.load(self.cell(operand))
            self.accept(operand, array)
            with code.when(code.load(self.word(operand, Operand.IS_WRITTEN)).ne(0)):
                # As in `Cell.exclusive`: nothing else may see the memory change.
                if objects.counts_are_readable():  # Or else `Program` has made it a copy.
                    self.decline_unless(_field(code, array, objects.COUNT, "i32").eq(1))
                self.decline_unless(
                    (_field(code, array, objects.FLAGS, "i32") & objects.WRITEABLE).ne(0)
                )
                base = _field(code, array, objects.BASE)
                with code.when(base.ne(0)):
                    self.decline_unless(_field(code, base, objects.TYPE).eq(id(Block)))

    def hold_variables(self) -> None:
        code = self.code
        with code.loop(self.first_variable, self.first_result) as operand:
            array = code.load(self.word(operand, Operand.ARRAY))
            is_written = code.load(self.word(operand, Operand.IS_WRITTEN)).ne(0)
            held = code.select(is_written, id(None), array)
            _python(code, "Py_IncRef", held, result="void")
            code.store(held, self.cell(operand))

    def release_variables(self) -> None:
        code = self.code
        with code.loop(self.first_variable, self.first_result) as operand:
            array = code.load(self.word(operand, Operand.ARRAY))
            is_written = code.load(self.word(operand, Operand.IS_WRITTEN)).ne(0)
            with code.when(is_written):
                code.store(array, self.cell(operand))
            _python(code, "Py_DecRef", code.select(is_written, id(None), array), result="void")

    def allocate_results(self) -> Value:
        """A tuple of new arrays, or null with an exception set."""
        code, count = self.code, self.header[Header.RESULTS]
        results = code.local(_python(code, "PyTuple_New", count))
        with code.loop(0, count) as number, code.when(code.load(results).ne(0)):
            operand = self.first_result + number
            allocate = code.load(self.word(operand, Operand.SOURCE))
            array = _python(code, "PyObject_CallNoArgs", allocate)
            code.store(array, self.word(operand, Operand.ARRAY))
            _python(code, "PyTuple_SetItem", code.load(results), number, array, result="i32")
            with code.when(array.eq(0)):
                _python(code, "Py_DecRef", code.load(results), result="void")
                code.store(0, results)
        return code.load(results)

    def fail_to_allocate(self) -> None:
        """The interpreter reports a lack of memory. Any other exception came from a signal."""
        code = self.code
        with code.when(
            _python(code, "PyErr_ExceptionMatches", id(MemoryError), result="i32").ne(0)
        ):
            _python(code, "PyErr_Clear", result="void")
            code.leave(_python(code, "PyLong_FromLongLong", _FAILED))
        code.leave(0)

    def execute(self) -> Value:
        code, header = self.code, self.header
        with code.loop(0, header[Header.PATCH_COUNT]) as number:
            place, operand, offset = (
                code.load(code.at(header[Header.PATCHES], number * 3 + n)) for n in range(3)
            )
            start = _field(code, code.load(self.word(operand, Operand.ARRAY)), objects.DATA)
            code.store(start + offset, place)
        thread_state, releases = code.local(0), header[Header.RELEASES_GIL].ne(0)
        with code.when(releases):
            code.store(_python(code, "PyThread_get_thread_ident"), code.at(self.table, Header.BUSY))
            code.store(_python(code, "PyEval_SaveThread"), thread_state)
        scratch = code.pointer(header[Header.SCRATCH])
        status = code.call(
            self.run, "i64", header[Header.CODE], scratch, thread_state, header[Header.LOG]
        )
        with code.when(releases):
            _python(code, "PyEval_RestoreThread", code.load(thread_state), result="void")
        return status


class _MethodDefinition(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


class Runtime:
    """The compiled runtime and its thread pool."""

    def __init__(self) -> None:
        module = Module()
        self.pool = Pool()
        _Entry(module, _emit_run(module, self.pool.emit(module))).emit()
        self._library = jit.Library(module, optimisation=0)  # Three times quicker to compile.
        self.pool.adopt(self._library)
        entry = self._library.address("enter")
        self._method = _MethodDefinition(b"compiled_step", entry, _METH_FASTCALL, None)
        # Workers outlive the interpreter's clean-up, so their code and table must too.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))

    def bind(self, table: np.ndarray[Any, Any]) -> Callable[..., Any]:
        """`enter` for one step. The function keeps the table alive."""
        prototype = ctypes.PYFUNCTYPE(
            ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
        )
        new_function = prototype(c_address("PyCFunction_NewEx"))
        return new_function(ctypes.addressof(self._method), table, None)  # type: ignore[no-any-return]


_cached_runtime = functools.cache(Runtime)


def runtime() -> Runtime:
    with jit.COMPILE_LOCK:
        return _cached_runtime()
