"""A step on a GPU: its kernels in one module, its buffers in one arena, its launches one graph."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from eagerflow._src.backends.cuda.backend import Gpu
from eagerflow._src.backends.cuda.blas import blas_for
from eagerflow._src.backends.cuda.contractions import with_library_calls
from eagerflow._src.backends.cuda.expressions import PRELUDE
from eagerflow._src.backends.cuda.nests import Rendered, render
from eagerflow._src.compiler.lowering import Lowered
from eagerflow._src.compiler.memory import plan_arena
from eagerflow._src.compiler.schedule import (
    Buffer,
    Choose,
    Copy,
    Invoke,
    Launch,
    Repeat,
    Step,
    flattened,
)
from eagerflow._src.core.backend import DeviceArray
from eagerflow._src.core.entries import Entry
from eagerflow._src.core.settings import settings
from eagerflow._src.core.storage import WRITE_LOCK, Cell, Slot, is_shared
from eagerflow._src.core.tensor import Array

NVRTC_OPTIONS = ("--fmad=false",)  # Products are rounded, as they are in eager mode.
_MOST_GRAPHS = 8
_COPY_THREADS, _MOST_COPY_BLOCKS = 256, 1024
# Copies are kernels too, so that a failed check stops them.
_UTILITIES = r"""
extern "C" __global__ void copy(int* status, u8* target, const u8* source, i64 size) {
  if (*status) return;
  const i64 first = (i64)blockIdx.x * blockDim.x + threadIdx.x, step = (i64)gridDim.x * blockDim.x;
  for (i64 n = first; n < size / 4; n += step) ((u32*)target)[n] = ((const u32*)source)[n];
  if (first < size % 4) target[size - 1 - first] = source[size - 1 - first];
}
extern "C" __global__ void finish(int* status) { if (!status[0]) ++status[1]; }
"""


def cuda_source(steps: Sequence[Step]) -> tuple[str, dict[Hashable, tuple[str, Rendered]]]:
    """One module for the steps' kernels, and each distinct kernel's name and rendering by key."""
    kernels = [s.kernel for s in flattened(steps) if isinstance(s, Launch)]
    distinct = {kernel.key: kernel for kernel in kernels}
    rendered = {
        key: (f"k{n}", render(f"k{n}", kernel, allows_atomics=not settings.is_deterministic))
        for n, (key, kernel) in enumerate(distinct.items())
    }
    return "\n".join([PRELUDE, _UTILITIES, *[r.source for _, r in rendered.values()]]), rendered


class CudaProgram:
    """Arguments and results are copied through fixed buffers, so that a graph can be replayed."""

    def __init__(self, lowered: Lowered, cells: Mapping[Slot, Cell], gpu: Gpu) -> None:
        self.lowered, self.cells, self.gpu, cupy = lowered, cells, gpu, gpu.cupy
        self.steps = with_library_calls(lowered.steps)
        steps = list(flattened(self.steps))
        self._has_control = any(isinstance(step, Repeat | Choose) for step in steps)
        kernels = [s.kernel for s in steps if isinstance(s, Launch)]
        self._may_fail = any(node.kind == "check" for kernel in kernels for node in kernel.nodes)
        self._layout = plan_arena(self.steps)
        source, rendered = cuda_source(self.steps)
        buffers = [
            b
            for s in steps
            for b in (s.buffers if isinstance(s, Launch | Invoke) else s)
            if isinstance(b, Buffer)
        ]
        with gpu.in_use():
            module = cupy.RawModule(code=source, options=NVRTC_OPTIONS)
            functions = {key: (module.get_function(name), r) for key, (name, r) in rendered.items()}
            self._functions = {kernel: functions[kernel.key] for kernel in kernels}
            self._copy, self._finish = module.get_function("copy"), module.get_function("finish")
            self._blas = blas_for(gpu) if any(isinstance(s, Invoke) for s in steps) else None
            self._arena = cupy.empty(self._layout.size, np.uint8)
            self._constants = {
                b: gpu.holding(b.constant).data for b in set(buffers) if b.constant is not None
            }
            self._arguments = [cupy.empty(field.shape, field.dtype) for field in lowered.arguments]
            self._results = [cupy.empty(field.shape, field.dtype) for field in lowered.results]
        self._graphs: dict[Hashable, Any] = {}  # By the variables' addresses; None if seen once.
        self._operands: list[Any] = []
        self.size = self._layout.size + sum(a.nbytes for a in self._arguments + self._results)

    def run(self, arrays: Sequence[Array], entry: Entry, rerun: Callable[[], Any]) -> Any:
        """Queue the step, and give its results. With control flow, a failure gives its status."""
        gpu, cupy, cells = self.gpu, self.gpu.cupy, self.cells
        with WRITE_LOCK, gpu.in_use():
            if self._has_control:
                gpu.settle()
            # Whatever can run out of memory comes before any variable changes.
            variables = [self._variable(cells[slot], slot) for slot in self.lowered.slots]
            results = tuple(DeviceArray(gpu, cupy.empty(a.shape, a.dtype)) for a in self._results)
            for fixed, array in zip(self._arguments, arrays, strict=True):
                cupy.copyto(fixed, gpu.holding(array).valid_data())
            self._operands = [*self._arguments, *variables, *self._results]
            if self._has_control:
                self._launch(self.steps)
            else:
                self._replay((settings.allows_tf32, *[variable.data.ptr for variable in variables]))
            self._operands = []
            for slot, variable in zip(self.lowered.slots, variables, strict=True):
                if slot in self.lowered.written:
                    cells[slot].array = DeviceArray(gpu, variable)  # Without the old host copy.
            for result, fixed in zip(results, self._results, strict=True):
                cupy.copyto(result.data, fixed)
            if self._has_control:
                return gpu.take_status()[0] or results
            if self._may_fail or not gpu.is_settled:
                self._finish((1,), (1,), (gpu.status,))
                gpu.expect(rerun, results)
        return results

    def _variable(self, cell: Cell, slot: Slot) -> Any:
        """The variable's memory on this GPU: dense, and nobody else's if it is to be written."""
        cell.array = self.gpu.holding(cell.get())
        is_held = is_shared(cell, "array") or is_shared(cell.array, "data")
        data = cell.array.valid_data()
        if (
            not data.flags.c_contiguous
            or data.base is not None
            or (is_held and slot in self.lowered.written)
        ):
            cell.array = DeviceArray(self.gpu, data.copy(order="C"))
        return cell.array.data

    def _replay(self, key: Hashable) -> None:
        if key not in self._graphs:
            if len(self._graphs) >= _MOST_GRAPHS:
                del self._graphs[next(iter(self._graphs))]
            self._graphs[key] = None
            self._launch(self.steps)  # This also lets cuBLAS set itself up outside a capture.
            return
        if self._graphs[key] is None:
            with self.gpu.cupy.cuda.Stream(non_blocking=True) as stream:
                stream.begin_capture()
                try:
                    self._launch(self.steps)
                finally:
                    graph = stream.end_capture()
            self._graphs[key] = graph
        self._graphs[key].launch()

    def _address(self, buffer: Buffer) -> int:
        if buffer.operand is not None:
            return int(self._operands[buffer.operand].data.ptr)
        if buffer.constant is not None:
            return int(self._constants[buffer].data.ptr)
        return int(self._arena.data.ptr + self._layout.offsets[buffer])

    def _read(self, buffer: Buffer) -> int:
        """An int32 that decides what runs next. After a failure it is 0, which ends any loop."""
        word = self.gpu.cupy.zeros(1, np.int32)
        self._launch_copy(word.data.ptr, self._address(buffer), 4)
        return int(word.get()[0])

    def _launch_copy(self, target: int, source: int, size: int) -> None:
        blocks = min(size // (4 * _COPY_THREADS) + 1, _MOST_COPY_BLOCKS)
        words = map(np.uint64, (target, source, size))
        self._copy((blocks,), (_COPY_THREADS,), (self.gpu.status, *words))

    def _launch(self, steps: Sequence[Step]) -> None:
        for step in steps:
            if isinstance(step, Copy):
                self._launch_copy(
                    self._address(step.target), self._address(step.source), step.target.size
                )
            elif isinstance(step, Repeat):
                self._launch(step.test)
                while self._read(step.flag):
                    self._launch(step.body + step.test)
            elif isinstance(step, Choose):
                self._launch(step.arms[min(self._read(step.selector) % 2**32, len(step.arms) - 1)])
            elif isinstance(step, Invoke):
                assert self._blas is not None
                self._blas.multiply(step.routine, list(map(self._address, step.buffers)))
            else:
                function, shape = self._functions[step.kernel]
                addresses = [np.uint64(self._address(buffer)) for buffer in step.buffers]
                function((shape.blocks,), (shape.threads,), (self.gpu.status, *addresses))
