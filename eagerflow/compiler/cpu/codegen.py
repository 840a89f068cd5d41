"""Compiles kernels, each distinct one once."""

from __future__ import annotations

import weakref
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from eagerflow.compiler.cpu.blocks import emit_packer
from eagerflow.compiler.cpu.builder import Module
from eagerflow.compiler.cpu.contraction import Contraction
from eagerflow.compiler.cpu.cost_model import choose_tiling
from eagerflow.compiler.cpu.emitter import Emitter, for_cpu
from eagerflow.compiler.cpu.jit import COMPILE_LOCK, Library, Target, host_target
from eagerflow.compiler.cpu.nests import Nest, Work
from eagerflow.compiler.cpu.sparse_contraction import SparseContraction
from eagerflow.compiler.cpu.tiling import Tiling
from eagerflow.compiler.kernels import Kernel
from eagerflow.loops.expressions import in_order


@dataclass(eq=False)
class CompiledKernel:
    address: int
    work: Work
    library: Library
    packer: Packer | None = None


class Packer(NamedTuple):
    """What must run before a contraction, to fill the buffer that follows its own."""

    kernel: CompiledKernel
    size: int
    sources: list[int]  # The buffers that it reads, the operand's own first.


# A kernel's code is freed with the last step that uses its library.
_COMPILED: weakref.WeakValueDictionary[Hashable, CompiledKernel] = weakref.WeakValueDictionary()


class Emitted(NamedTuple):
    """A kernel's functions in a module."""

    name: str
    work: Work
    tiling: Tiling | None = None
    packing: Work | None = None

    def linked(self, library: Library) -> CompiledKernel:
        compiled = CompiledKernel(library.address(self.name), self.work, library)
        if (t := self.tiling) and self.packing:
            packer = CompiledKernel(library.address(f"{self.name}_pack"), self.packing, library)
            sources = [node.detail[0] for node in reversed(in_order([t.b])) if node.kind == "load"]
            compiled.packer = Packer(packer, t.shared_elements * t.b.dtype.itemsize, sources)
        return compiled


def emit_kernel(
    module: Module, name: str, kernel: Kernel, target: Target, steady: frozenset[int] = frozenset()
) -> Emitted:
    """Add a kernel's LLVM function to `module`. `steady` is as in `choose_tiling`."""
    emitter = Emitter(module, name, for_cpu(kernel))
    anchor = emitter.kernel.anchor
    nest = Nest(emitter, target)
    is_free_to_reorder = not kernel.is_ordered or kernel.stores[-1].combine is not None
    if anchor is not None and anchor.kind == "contract" and is_free_to_reorder:
        t = choose_tiling(emitter, target, steady, nest.cycles)
        if t is not None:
            work = (SparseContraction if t.skips_zeros else Contraction)(emitter, t).emit()
            if not t.shares_b:
                return Emitted(name, work, t)
            packing = emit_packer(Emitter(module, f"{name}_pack", emitter.kernel), t)
            return Emitted(name, work, t, packing)
    return Emitted(name, nest.emit())


def compile_kernels(
    kernels: Mapping[Kernel, frozenset[int]], target: Target
) -> dict[Kernel, CompiledKernel]:
    """Each kernel comes with the numbers of its steady buffers."""
    keys = {kernel: (target, kernel.key, steady) for kernel, steady in kernels.items()}
    with COMPILE_LOCK:
        found = {key: _COMPILED.get(key) for key in keys.values()}
        missing = {key: kernel for kernel, key in keys.items() if found[key] is None}
        module = Module()
        emitted = {
            key: emit_kernel(module, f"k{number}", kernel, target, kernels[kernel])
            for number, (key, kernel) in enumerate(missing.items())
        }
        if missing:
            library = Library(module)
            for key, functions in emitted.items():
                found[key] = _COMPILED[key] = functions.linked(library)
    return {kernel: compiled for kernel, key in keys.items() if (compiled := found[key])}


def llvm_source(kernel: Kernel) -> str:
    module = Module()
    emit_kernel(module, "kernel", kernel, host_target())
    return str(module)
