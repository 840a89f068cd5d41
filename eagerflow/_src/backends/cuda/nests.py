"""Maps a kernel's loops onto blocks and threads."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from eagerflow._src.backends.cuda.expressions import (
    Statements,
    literal,
    memory_type,
    operation,
    value_type,
)
from eagerflow._src.compiler.kernels import Kernel, Store
from eagerflow._src.loops.expressions import FLOAT32, FLOAT64, Expr
from eagerflow._src.loops.fields import identity_of
from eagerflow._src.loops.indices import Axis

_MOST_THREADS = 256
_MOST_BLOCKS = 4096
_ENOUGH_POINTS = 16384  # To fill a card with one thread each.
_SHORT_SUM = 128


class Rendered(NamedTuple):
    """A `__global__` function of the status word and the kernel's buffers."""

    source: str
    blocks: int
    threads: int


def _count(axes: Sequence[Axis]) -> int:
    return math.prod(axis.extent for axis in axes)


def render(name: str, kernel: Kernel, allows_atomics: bool) -> Rendered:
    """Without atomics, overlapping additions keep their order, at some cost in speed."""
    return _Renderer(kernel, allows_atomics).function(name)


class _Renderer:
    def __init__(self, kernel: Kernel, allows_atomics: bool) -> None:
        self.kernel = kernel
        self.body = Statements(kernel.buffer_types)
        self.emit = self.body.lines.append
        target, _, _, combine = kernel.stores[-1]
        is_float = kernel.buffer_types[target.detail[0]] in (FLOAT32, FLOAT64)
        self.is_atomic = kernel.is_ordered and allows_atomics and is_float and combine == "add"
        self.shared = kernel.axes if self.is_atomic else kernel.independent_axes
        terms = _count(kernel.inner_axes)
        # Threads of a block share a reduction if there are too few results for one each.
        is_worth_sharing = terms >= 64 and _count(self.shared) < _ENOUGH_POINTS
        self.is_cooperative = is_worth_sharing and not kernel.is_ordered
        wanted = terms // 2 if self.is_cooperative else _count(self.shared)
        self.threads = min(_MOST_THREADS, max(32, 1 << (wanted - 1).bit_length()))

    def function(self, name: str) -> Rendered:
        kernel, points = self.kernel, _count(self.shared)
        if self.is_cooperative:
            # Every thread must reach each barrier, so none may leave on its own.
            self.emit("__shared__ int has_failed;")
            self.emit("if (threadIdx.x == 0) has_failed = *status;")
            self.emit("__syncthreads();")
            self.emit("if (has_failed) return;")
            self.body.on_failure = "continue;"
            first, step, blocks = "blockIdx.x", "gridDim.x", points
        else:
            self.emit("if (*status) return;")
            first, step = (
                "(i64)blockIdx.x * blockDim.x + threadIdx.x",
                "(i64)gridDim.x * blockDim.x",
            )
            blocks = -(-points // self.threads)
        serial = [axis for axis in kernel.axes if axis not in self.shared]
        with self._loop("p", self.shared, first, step), self._loop("q", serial):
            if kernel.anchor is not None:
                self._reduction(kernel.anchor)
            if self.is_cooperative:
                self.emit("if (threadIdx.x) continue;")
            self._stores([store for store in kernel.stores if not store.is_inner])
        buffers = [f"{memory_type(dtype)}* b{n}" for n, dtype in enumerate(kernel.buffer_types)]
        head = f'extern "C" __global__ void {name}({", ".join(["int* status", *buffers])}) {{'
        return Rendered(
            "\n".join([head, *self.body.lines, "}"]), min(blocks, _MOST_BLOCKS), self.threads
        )

    @contextmanager
    def _loop(
        self, counter: str, axes: Sequence[Axis], first: str = "0", step: str = "1"
    ) -> Iterator[None]:
        """One flat loop over `axes`, the last of which changes fastest."""
        outer_names = dict(self.body.names)
        self.emit(
            f"for (i64 {counter} = {first}; {counter} < {_count(axes)}LL; {counter} += {step}) {{"
        )
        type = "u32" if _count(axes) < 2**32 else "u64"  # Dividing 32 bits is much cheaper.
        for place, axis in enumerate(axes):
            digit = f"({type}){counter} / {_count(axes[place + 1 :])}u % {axis.extent}u"
            self.emit(f"const i64 i{axis.number} = {digit};")
        yield
        self.emit("}")
        self.body.names = outer_names

    def _stores(self, stores: Sequence[Store]) -> None:
        body = self.body
        body.define(part for store in stores for part in (*store.target.args, store.value))
        for target, value, _, combine in stores:
            text = body.names[value]
            if combine and self.is_atomic:
                self.emit(f"atomicAdd(&{body.place(target)}, {text});")
            else:
                body.store(
                    target,
                    operation(combine, value.dtype, body.loaded(target), text) if combine else text,
                )

    def _reduction(self, anchor: Expr) -> None:
        body, inner = self.body, self.kernel.inner_axes
        combine = anchor.detail[0] if anchor.kind == "reduce" else "add"
        sharers = self.threads if self.is_cooperative else 1
        is_long = combine == "add" and _count(inner) > _SHORT_SUM * sharers
        dtype = FLOAT64 if is_long and anchor.dtype == FLOAT32 else anchor.dtype
        type = value_type(dtype)
        self.emit(f"{type} total = {literal(identity_of(combine, dtype), dtype)};")
        with self._loop(
            "k", inner, *(("threadIdx.x", "blockDim.x") if self.is_cooperative else ())
        ):
            body.define(anchor.args)
            term = " * ".join(body.names[arg] for arg in anchor.args)
            self.emit(f"const {type} term = {term};")
            self.emit(f"total = {operation(combine, dtype, 'total', 'term')};")
            self._stores([store for store in self.kernel.stores if store.is_inner])
        if self.is_cooperative:
            mine, other = "parts[threadIdx.x]", "parts[threadIdx.x + half]"
            self.emit(f"__shared__ {type} parts[{self.threads}];")
            self.emit(f"{mine} = total;")
            self.emit(f"for (u32 half = {self.threads // 2}; half; half /= 2) {{")
            self.emit("__syncthreads();")
            self.emit(f"if (threadIdx.x < half) {mine} = {operation(combine, dtype, mine, other)};")
            self.emit("}")
            self.emit("__syncthreads();")
            self.emit(f"total = {mine};")
        self.emit(f"const {value_type(anchor.dtype)} result = total;")
        body.names[anchor] = "result"
