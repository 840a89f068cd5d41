"""Compiles kernels, each distinct one once."""

from __future__ import annotations

import weakref
from collections.abc import Hashable, Iterable
from dataclasses import dataclass

from eagerflow.compiler.cpu.builder import Module
from eagerflow.compiler.cpu.contraction import Contraction
from eagerflow.compiler.cpu.emitter import Emitter, for_cpu
from eagerflow.compiler.cpu.jit import COMPILE_LOCK, Library, Target, host_target
from eagerflow.compiler.cpu.nests import Nest, Work
from eagerflow.compiler.cpu.sparse_contraction import SparseContraction
from eagerflow.compiler.cpu.tiling import choose_tiling
from eagerflow.compiler.kernels import Kernel


@dataclass(eq=False)
class CompiledKernel:
    address: int
    work: Work
    library: Library


# A kernel's code is freed with the last step that uses its library.
_COMPILED: weakref.WeakValueDictionary[Hashable, CompiledKernel] = weakref.WeakValueDictionary()


def emit_kernel(module: Module, name: str, kernel: Kernel, target: Target) -> Work:
    """Add a kernel's LLVM function to `module`."""
    emitter = Emitter(module, name, for_cpu(kernel))
    anchor = emitter.kernel.anchor
    nest = Nest(emitter, target)
    is_free_to_reorder = not kernel.is_ordered or kernel.stores[-1].combine is not None
    if anchor is not None and anchor.kind == "contract" and is_free_to_reorder:
        tiling = choose_tiling(emitter, target)
        if tiling is not None and tiling.cycles < nest.cycles:
            return (SparseContraction if tiling.skips_zeros else Contraction)(
                emitter, tiling
            ).emit()
    return nest.emit()


def compile_kernels(kernels: Iterable[Kernel], target: Target) -> dict[Kernel, CompiledKernel]:
    keys = {kernel: (target, kernel.key) for kernel in kernels}
    with COMPILE_LOCK:
        found = {key: _COMPILED.get(key) for key in keys.values()}
        missing = {key: kernel for kernel, key in keys.items() if found[key] is None}
        module = Module()
        works = [emit_kernel(module, f"k{n}", k, target) for n, k in enumerate(missing.values())]
        if missing:
            library = Library(module)
            for number, (key, work) in enumerate(zip(missing, works, strict=True)):
                found[key] = _COMPILED[key] = CompiledKernel(
                    library.address(f"k{number}"), work, library
                )
    return {kernel: compiled for kernel, key in keys.items() if (compiled := found[key])}


def llvm_source(kernel: Kernel) -> str:
    module = Module()
    emit_kernel(module, "kernel", kernel, host_target())
    return str(module)
