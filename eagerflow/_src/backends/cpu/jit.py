"""Describes the host CPU, and turns LLVM IR into code for it."""

from __future__ import annotations

import ctypes
import functools
import threading
import weakref
from dataclasses import dataclass
from typing import Any

from eagerflow._src.backends.cpu.builder import Module
from eagerflow._src.core.cores import intra_op_threads
from eagerflow._src.core.forking import Depth, hold_across_forks

COMPILE_LOCK = threading.RLock()
hold_across_forks(COMPILE_LOCK, Depth.COMPILER)


@dataclass(frozen=True)
class Target:
    """What kernels are sized for."""

    vector_bytes: int
    registers: int
    threads: int
    has_slow_subnormals: bool = False
    multiplies_pairs: bool = False  # Of bfloat16, in vectors of this size; see `pairs.py`.

    def lanes(self, itemsize: int = 4) -> int:
        return self.vector_bytes // itemsize


@functools.cache
def _llvm() -> Any:
    from llvmlite import binding

    # llvmlite takes this lock around every call.
    hold_across_forks(binding.ffi.lib._lock._lock, Depth.LLVM)
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    return binding


@functools.cache
def _features() -> Any:
    return _llvm().get_host_cpu_features()


@functools.cache
def _cpu_name() -> str:
    return str(_llvm().get_host_cpu_name())


def is_x86() -> bool:
    return "sse2" in _features()


def has_feature(name: str) -> bool:
    return bool(_features().get(name))


def host_target() -> Target:
    # Intel's cores multiply a subnormal number by microcode, some hundred times more slowly.
    others = intra_op_threads(), is_x86() and not _cpu_name().startswith("znver")
    if has_feature("avx512f"):
        return Target(64, 32, *others, has_feature("avx512bf16"))
    if has_feature("avx"):
        return Target(32, 16, *others)
    return Target(16, 16 if is_x86() else 32, *others, has_feature("bf16"))


def identity() -> str:
    """All that generated code depends on, besides what it is generated from."""
    llvm = _llvm()
    machine = llvm.get_process_triple(), _cpu_name(), _features().flatten()
    return repr((host_target(), machine, llvm.llvm_version_info))


def c_address(name: str) -> int:
    """The address of a function of Python's C API."""
    return int(ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value or 0)


def _optimise(module: Any, machine: Any) -> None:
    llvm = _llvm()
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=1))
    manager = builder.getModulePassManager()
    manager.run(module, builder)
    # llvmlite's own `close` finds a `_dispose` that frees nothing.
    llvm.newpassmanagers.NewPassManager._dispose(manager)
    manager.detach()


class Library:
    """Compiled functions, which stay in memory for as long as this object does."""

    def __init__(self, module: Module, optimisation: int = 2, optimises_ir: bool = False) -> None:
        llvm = _llvm()
        with COMPILE_LOCK:
            # An engine and a context per library, because shared ones never give memory back.
            context = llvm.create_context()
            machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
                llvm.get_host_cpu_name(), _features().flatten(), opt=optimisation, jit=True
            )
            parsed = llvm.parse_assembly(str(module), context)
            parsed.verify()
            if optimises_ir:
                _optimise(parsed, machine)
            self._engine = llvm.create_mcjit_compiler(parsed, machine)
            self._objects: list[bytes] = []
            self._engine.set_object_cache(lambda _, code, kept=self._objects: kept.append(code))
        # The engine has to go before its context, which collecting a cycle would not ensure.
        weakref.finalize(
            self, lambda engine, _: engine.close(), self._engine, context
        ).atexit = False

    @property
    def object_code(self) -> bytes:
        """An object file with its functions, once one has an address."""
        return self._objects[0]

    def generate_code(self) -> None:
        """Do the slow part of compiling, which `address` otherwise does. Hold `COMPILE_LOCK`.

        Libraries share no LLVM context, so several threads may do this without llvmlite's lock.
        """
        _llvm().ffi.lib.LLVMPY_FinalizeObject._cfn(self._engine)

    def address(self, name: str) -> int:
        with COMPILE_LOCK:
            self._engine.finalize_object()
        return int(self._engine.get_function_address(name))


_LOADED: weakref.WeakValueDictionary[bytes, Library] = weakref.WeakValueDictionary()


def library_of(object_code: bytes) -> Library:
    """The library that gave this `object_code`, perhaps in another process."""
    with COMPILE_LOCK:
        if (library := _LOADED.get(object_code)) is None:
            library = _LOADED[object_code] = Library(Module())
            library._objects.append(object_code)
            library._engine.add_object_file(_llvm().ObjectFileRef.from_data(object_code))
        return library
