"""Compiles kernels, each distinct one once."""

from __future__ import annotations

import weakref
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from eagerflow._src.backends.cpu.builder import Function, Module, Routine
from eagerflow._src.backends.cpu.contraction import Contraction
from eagerflow._src.backends.cpu.cost_model import choose_tiling
from eagerflow._src.backends.cpu.emitter import Emitter, for_cpu
from eagerflow._src.backends.cpu.jit import COMPILE_LOCK, Library, Target
from eagerflow._src.backends.cpu.linking import compile_functions
from eagerflow._src.backends.cpu.nests import Nest, Work
from eagerflow._src.backends.cpu.packers import Packer, emit_packers
from eagerflow._src.backends.cpu.pairs import in_pairs
from eagerflow._src.backends.cpu.sparse_contraction import SparseContraction
from eagerflow._src.compiler.kernels import Kernel
from eagerflow._src.loops.extents import Extent


@dataclass(eq=False)
class CompiledKernel:
    name: str
    work: Work
    library: Library
    given: Sequence[Extent | Routine] = ()  # What it takes after its buffers.
    packers: list[tuple[Packer, CompiledKernel]] = field(default_factory=list)  # These run first.
    is_packer: bool = False


# A kernel's code is freed with the last step that uses its library.
_COMPILED: weakref.WeakValueDictionary[Hashable, CompiledKernel] = weakref.WeakValueDictionary()


class Emitted(NamedTuple):
    """A kernel's functions in a module."""

    code: Function
    work: Work
    packers: Sequence[tuple[Function, Work, Packer]] = ()

    def linked(self, libraries: dict[str, Library]) -> CompiledKernel:
        name, given = self.code.name, self.code.given
        packers = [
            (packer, CompiledKernel(f.name, work, libraries[f.name], f.given, is_packer=True))
            for f, work, packer in self.packers
        ]
        return CompiledKernel(name, self.work, libraries[name], given, packers)


def emit_kernel(
    module: Module,
    name: str,
    kernel: Kernel,
    target: Target,
    prepacked: frozenset[int] = frozenset(),
) -> Emitted:
    """Add a kernel's LLVM function to `module`. `prepacked` is as in `choose_tiling`."""
    emitter = Emitter(module, name, for_cpu(kernel))
    anchor = emitter.kernel.anchor
    nest = Nest(emitter, target)
    is_free_to_reorder = not kernel.is_ordered or kernel.stores[-1].combine is not None
    if anchor is not None and anchor.kind == "contract" and is_free_to_reorder:
        t = choose_tiling(emitter, target, prepacked, False, nest.cycles)
        if target.multiplies_pairs and (paired := in_pairs(emitter.kernel)) is not None:
            trial = Emitter(Module(), name, paired)
            if quicker := choose_tiling(trial, target, prepacked, True, (t or nest).cycles):
                module.functions.pop()
                emitter, t = Emitter(module, name, paired), quicker
        if t is not None:
            work = (SparseContraction if t.skips_zeros else Contraction)(emitter, t, target).emit()
            return Emitted(emitter.code, work, emit_packers(module, name, emitter.kernel, t))
    return Emitted(emitter.code, nest.emit())


def compile_kernels(
    kernels: Mapping[Kernel, frozenset[int]], target: Target
) -> dict[Kernel, CompiledKernel]:
    """Each kernel comes with the numbers of its prepacked buffers."""
    keys = {kernel: (target, kernel.structure, prepacked) for kernel, prepacked in kernels.items()}
    with COMPILE_LOCK:
        found = {key: _COMPILED.get(key) for key in keys.values()}
        missing = {key: kernel for kernel, key in keys.items() if found[key] is None}
        module = Module()
        emitted = {
            key: emit_kernel(module, f"k{number}", kernel, target, kernels[kernel])
            for number, (key, kernel) in enumerate(missing.items())
        }
        libraries = compile_functions(module) if missing else {}
        for key, functions in emitted.items():
            found[key] = _COMPILED[key] = functions.linked(libraries)
    return {kernel: compiled for kernel, key in keys.items() if (compiled := found[key])}
