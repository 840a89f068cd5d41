"""Rewrites a large contraction as a cuBLAS product, with kernels before and after it as needed.

An operand that is no strided matrix, such as a convolution's patches, is copied into one first.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from eagerflow._src.compiler.kernels import Kernel, Store, axes_used
from eagerflow._src.compiler.schedule import Buffer, Invoke, Launch, Step, rewritten
from eagerflow._src.loops import indices as ix
from eagerflow._src.loops.expressions import Expr, Type, in_order, rewrite
from eagerflow._src.loops.indices import Axis, Index

# Below this many multiplications, one fused kernel beats the two launches of a library call.
SMALL_PRODUCT = 1 << 19
_INT_LIMIT = 2**31


class Matrix(NamedTuple):
    """Where a batch of row-major matrices is in its buffer. All in elements."""

    dtype: Type
    start: int
    is_transposed: bool
    row_stride: int  # Of the matrix as it is stored.
    batch_stride: int


@dataclass(frozen=True, eq=False)
class Product:
    """A call of C = A B on the buffers of A, B and C. C is dense."""

    batches: int
    rows: int
    columns: int
    terms: int
    a: Matrix
    b: Matrix
    dtype: Type


def with_library_calls(steps: Sequence[Step]) -> list[Step]:
    def split(step: Step) -> Sequence[Step]:
        return (
            _Split(step).steps() if isinstance(step, Launch) and step.kernel.densities else [step]
        )

    return rewritten(steps, split)


def _count(axes: Sequence[Axis]) -> int:
    return math.prod(axis.extent for axis in axes)


def _flat(axes: Sequence[Axis]) -> Index:
    return ix.flatten([ix.of(axis) for axis in axes], [axis.extent for axis in axes])


def _joint_stride(index: Index, axes: Sequence[Axis]) -> int | None:
    """The stride of several axes taken as one, if they have one."""
    stride = index.stride(axes[-1]) if axes else 0
    return stride if all(index.stride(a) == _flat(axes).stride(a) * stride for a in axes) else None


class _Split:
    def __init__(self, launch: Launch) -> None:
        self.launch, self.kernel = launch, launch.kernel
        assert self.kernel.anchor is not None
        self.anchor: Expr = self.kernel.anchor
        self.before: list[Step] = []

    def steps(self) -> list[Step]:
        kernel, (a, b) = self.kernel, self.anchor.args
        used, terms = axes_used(kernel.nodes), kernel.inner_axes
        rows = [axis for axis in kernel.axes if axis not in used[b]]
        columns = [axis for axis in kernel.axes if axis not in used[a] and axis not in rows]
        batch = [axis for axis in kernel.axes if axis not in rows + columns]
        sizes = [_count(axes) for axes in (batch, rows, columns, terms)]
        if kernel.points < SMALL_PRODUCT or not rows or not columns or max(sizes) >= _INT_LIMIT:
            return [self.launch]
        types = {kernel.buffer_types[x.detail[0]] if x.kind == "load" else x.dtype for x in (a, b)}
        dtype = types.pop() if len(types) == 1 else self.anchor.dtype
        left, left_buffer = self._matrix(a, dtype, batch, rows, terms)
        right, right_buffer = self._matrix(b, dtype, batch, terms, columns)
        product = Product(sizes[0], sizes[1], sizes[2], sizes[3], left, right, self.anchor.dtype)
        position = _flat(batch + rows + columns)
        target, value, _, combine = kernel.stores[0]
        is_bare = (
            len(kernel.stores) == 1 and value is self.anchor and not combine and not target.args
        )
        is_exact = kernel.buffer_types[target.detail[0]] == self.anchor.dtype
        if is_bare and is_exact and target.detail[1] == position:
            sums, after = self.launch.buffers[target.detail[0]], []
        else:
            sums = Buffer(_count(kernel.axes) * self.anchor.dtype.itemsize)
            after = [self._epilogue(sums, position)]
        return [*self.before, Invoke(product, [left_buffer, right_buffer, sums]), *after]

    def _matrix(
        self,
        operand: Expr,
        dtype: Type,
        batch: Sequence[Axis],
        rows: Sequence[Axis],
        columns: Sequence[Axis],
    ) -> tuple[Matrix, Buffer]:
        if operand.kind == "load" and not operand.args:
            number, index = operand.detail
            between, down, across = (_joint_stride(index, axes) for axes in (batch, rows, columns))
            if self.kernel.buffer_types[number] == dtype and between is not None and between >= 0:
                for is_transposed, unit, lead, length in (
                    (False, across, down, columns),
                    (True, down, across, rows),
                ):
                    if unit == 1 and lead is not None and _count(length) <= lead < _INT_LIMIT:
                        return Matrix(
                            dtype, index.constant, is_transposed, lead, between
                        ), self.launch.buffers[number]
        axes = (*batch, *rows, *columns)
        dense = Buffer(_count(axes) * dtype.itemsize)
        target = Expr("load", operand.dtype, (), (len(self.launch.buffers), _flat(axes)))
        types = (*self.kernel.buffer_types, dtype)
        copy = Kernel(axes, (), types, (Store(target, operand, False, None),), (), False)
        self.before.append(Launch(copy, [*self.launch.buffers, dense]))
        return Matrix(dtype, 0, False, _count(columns), _count(rows) * _count(columns)), dense

    def _epilogue(self, sums: Buffer, position: Index) -> Launch:
        kernel = self.kernel
        load = Expr("load", self.anchor.dtype, (), (len(self.launch.buffers), position))
        new = rewrite(
            in_order(kernel.nodes), lambda node: load if node.kind == "contract" else node
        )
        stores = tuple(s._replace(target=new[s.target], value=new[s.value]) for s in kernel.stores)
        types = (*kernel.buffer_types, self.anchor.dtype)
        epilogue = dataclasses.replace(
            kernel, inner_axes=(), buffer_types=types, stores=stores, densities=()
        )
        return Launch(epilogue, [*self.launch.buffers, sums])
