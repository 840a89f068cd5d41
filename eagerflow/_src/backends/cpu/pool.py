"""The thread pool, written in generated code so that workers never need the GIL.

A job is cut into chunks. Each thread starts on its own share, which keeps data in its cache from
step to step, and then takes from the others, so the caller finishes alone if it has to.
"""

from __future__ import annotations

import ctypes
import os

import numpy as np

from eagerflow._src.backends.cpu import jit
from eagerflow._src.backends.cpu.builder import Function, Module, Value
from eagerflow._src.backends.cpu.jit import c_address
from eagerflow._src.backends.cpu.tiling import SCRATCH_BYTES
from eagerflow._src.core.cores import one_core_key
from eagerflow._src.core.storage import aligned_empty

MOST_THREADS = 256
CHUNKS_PER_THREAD = 8  # At most.
CYCLES_PER_CHUNK = 6000  # Less work than this is not worth handing to another core.
_LINE = 16  # Words. Two cache lines, since neighbouring ones are fetched in pairs.
_OWNER, _THREADS, _STARTED, _FAILED = 0, 1, 2, _LINE  # Words of the pool's table.
_FIRST_THREAD = 2 * _LINE
# Then each thread's words. All that it needs for a job is on one cache line, because each line is
# slow to come from another core. Its share of the chunks is (end << 32 | next).
_SHARE, _ASLEEP, _UNFINISHED, _KERNEL, _BUFFERS, _UNITS, _CHUNKS, _SHARERS = range(8)
_LOCK, _SCRATCH = 8, 9  # It sleeps on the lock.
_SPINS_BEFORE_SLEEP = 8000


def _relax(code: Function) -> None:
    if jit.is_x86():
        code.call("llvm.x86.sse2.pause", "void")


class Pool:
    """The pool's table, the code that uses it, and the starting of its threads."""

    def __init__(self) -> None:
        self.table = aligned_empty((_FIRST_THREAD + MOST_THREADS * _LINE,), np.dtype(np.int64))
        self._scratch: list[np.ndarray[tuple[int], np.dtype[np.uint8]]] = []
        self._worker_address = 0
        self._reset()

    def _reset(self) -> None:
        self.table[:] = 0
        self.table[[_THREADS, _STARTED]] = 1
        self._scratch.clear()

    def adopt(self, library: jit.Library) -> None:
        self._worker_address = library.address("worker")
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._reset)

    def resize(self) -> None:
        """Start the workers that the settings ask for."""
        wanted = min(jit.host_target().threads, MOST_THREADS)
        if self.table[_THREADS] == wanted:
            return
        address, word = ctypes.c_void_p, ctypes.c_int
        allocate = ctypes.PYFUNCTYPE(address)(c_address("PyThread_allocate_lock"))
        acquire = ctypes.PYFUNCTYPE(word, address, word)(c_address("PyThread_acquire_lock"))
        start = ctypes.PYFUNCTYPE(ctypes.c_long, address, address)
        with jit.COMPILE_LOCK:
            for thread in range(int(self.table[_STARTED]), wanted):
                line = self.table[_FIRST_THREAD + thread * _LINE :]
                self._scratch.append(aligned_empty((SCRATCH_BYTES,), np.dtype(np.uint8)))
                line[_LOCK], line[_SCRATCH] = allocate(), self._scratch[-1].ctypes.data
                acquire(int(line[_LOCK]), 1)
                start(c_address("PyThread_start_new_thread"))(self._worker_address, thread)
                self.table[_STARTED] = thread + 1
            self.table[_THREADS] = wanted

    def _word(self, code: Function, word: int, thread: Value | None = None) -> Value:
        offset = word if thread is None else thread * _LINE + (_FIRST_THREAD + word)
        return code.at(self.table.ctypes.data, offset)

    def emit(self, module: Module) -> Function:
        """Add the pool's code. Gives `failed = launch(kernel, buffers, units, chunks, scratch)`."""
        help_out = self._emit_help_out(module)
        self._emit_worker(module, help_out)
        return self._emit_launch(module, help_out)

    def _emit_help_out(self, module: Module) -> Function:
        code = Function(module, "help_out", "void", ["i64", "ptr"])
        thread, scratch = code.parameters
        sharers = code.larger(code.atomic_load(self._word(code, _SHARERS, thread)), 1)
        with code.loop(0, sharers) as turn, code.forever() as leave_if:
            owner = (thread + turn) % sharers
            share = self._word(code, _SHARE, owner)
            claim = code.atomic_load(share)
            chunk, end = claim & 0xFFFFFFFF, claim >> 32
            leave_if(chunk >= end)
            # Owners take from the front and others from the back. A claim that succeeds belongs to
            # a job that is still running, so only then is it safe to read the job.
            is_own = turn.eq(0)
            with code.when(code.swap_if(share, claim, claim + code.select(is_own, 1, -(1 << 32)))):
                chunk = code.select(is_own, chunk, end - 1)
                kernel, buffers, units, chunks = (
                    code.load(self._word(code, word, owner))
                    for word in (_KERNEL, _BUFFERS, _UNITS, _CHUNKS)
                )
                bounds = [(chunk + side) * units // chunks for side in (0, 1)]
                failed = code.call(kernel, "i64", code.pointer(buffers), *bounds, scratch)
                with code.when(failed.ne(0)):
                    code.atomic_store(failed, self._word(code, _FAILED))
                code.atomic("sub", self._word(code, _UNFINISHED, owner), 1)
        code.finish()
        return code

    def _emit_worker(self, module: Module, help_out: Function) -> None:
        code = Function(module, "worker", "void", ["i64"])
        (thread,) = code.parameters
        share, asleep = self._word(code, _SHARE, thread), self._word(code, _ASLEEP, thread)
        lock, scratch = (code.load(self._word(code, w, thread), "ptr") for w in (_LOCK, _SCRATCH))
        idle = code.local(_SPINS_BEFORE_SLEEP)
        with code.forever():
            claim = code.atomic_load(share)
            with code.when((claim & 0xFFFFFFFF) < (claim >> 32)):
                code.call(help_out, "void", thread, scratch)
                code.store(0, idle)
            _relax(code)
            code.store(code.load(idle) + 1, idle)
            with code.when(code.load(idle) > _SPINS_BEFORE_SLEEP):
                # A job posted just now is missed, which only means that others do this share.
                code.atomic("xchg", asleep, 1)
                code.call(c_address("PyThread_acquire_lock"), "i32", lock, code.constant("i32", 1))
                code.store(0, idle)
        code.finish()

    def _emit_launch(self, module: Module, help_out: Function) -> Function:
        code = Function(module, "launch", "i64", ["i64", "ptr", "i64", "i64", "ptr"])
        kernel, buffers, units, chunks, scratch = code.parameters
        owner = self._word(code, _OWNER)
        threads = code.load(self._word(code, _THREADS))
        key = code.constant("i64", one_core_key())
        with (
            code.when((chunks > 1) & (threads > 1)),
            code.when(code.call(c_address("PyThread_tss_get"), "i64", key).eq(0)),
            code.when(code.swap_if(owner, 0, 1)),
        ):
            sharers = code.smaller(threads, chunks)
            chunks = code.smaller(chunks - chunks % sharers, sharers * CHUNKS_PER_THREAD)
            chunks = code.select(units <= sharers * CHUNKS_PER_THREAD, units, chunks)
            code.store(0, self._word(code, _FAILED))
            with code.loop(0, sharers) as turn:
                thread = sharers - 1 - turn  # The others take longer to start than this one.
                begin, end = ((thread + side) * chunks // sharers for side in (0, 1))
                job = [end - begin, kernel, buffers, units, chunks, sharers]
                for word, value in enumerate(job, _UNFINISHED):
                    code.store(value, self._word(code, word, thread))
                code.atomic_store((end << 32) | begin, self._word(code, _SHARE, thread))
                asleep = self._word(code, _ASLEEP, thread)
                with code.when(code.atomic_load(asleep).ne(0)):
                    code.atomic_store(0, asleep)
                    lock = code.load(self._word(code, _LOCK, thread), "ptr")
                    code.call(c_address("PyThread_release_lock"), "void", lock)
            code.call(help_out, "void", 0, scratch)
            with code.loop(0, sharers) as thread, code.forever() as leave_if:
                leave_if(code.atomic_load(self._word(code, _UNFINISHED, thread)).eq(0))
                _relax(code)
            failed = code.load(self._word(code, _FAILED))
            code.atomic_store(0, owner)
            code.leave(failed)
        code.finish(code.call(kernel, "i64", buffers, 0, units, scratch))
        return code
