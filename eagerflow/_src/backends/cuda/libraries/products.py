"""Hands large contractions to cuBLASLt, with kernels before and after as needed."""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Sequence

from eagerflow._src.backends.cuda.libraries.blas import Product
from eagerflow._src.backends.cuda.libraries.routines import Strided
from eagerflow._src.backends.cuda.planning.nests import count_of, flat, matrix_axes
from eagerflow._src.backends.cuda.target import Target
from eagerflow._src.compiler.kernels import Kernel, Store, sole_buffer
from eagerflow._src.compiler.schedule import Buffer, Invoke, Launch, Step, rewritten
from eagerflow._src.loops.expressions import FLOAT32, Expr, Type
from eagerflow._src.loops.fields import compute_type
from eagerflow._src.loops.indices import Axis, Index

# The multiplications from which the library beats: a plain reduction; the generated kernel, where
# the library uses tensor cores too; and that kernel in exact float32, where it cannot.
BEATS_PLAIN, BEATS_GENERATED, BEATS_EXACT = 1 << 19, 1 << 26, 1 << 29
_INT_LIMIT = 2**31
_Groups = Sequence[Sequence[Axis]]


def with_library_products(
    steps: Sequence[Step], target: Target, has_tensor_cores: bool
) -> list[Step]:
    def split(step: Step) -> Sequence[Step]:
        if not isinstance(step, Launch) or step.kernel.points < BEATS_PLAIN:
            return [step]
        groups = matrix_axes(step.kernel)
        return (groups and _Split(step, groups, target, has_tensor_cores).steps()) or [step]

    return rewritten(steps, split)


def _joint_stride(index: Index, axes: Sequence[Axis]) -> int | None:
    """The stride of several axes taken as one, if they have one."""
    stride = index.stride(axes[-1]) if axes else 0
    return stride if all(index.stride(a) == flat(axes).stride(a) * stride for a in axes) else None


class _Split:
    def __init__(self, launch: Launch, groups: _Groups, target: Target, has_tensor_cores: bool):
        self.launch, self.kernel, self.target = launch, launch.kernel, target
        assert self.kernel.anchor is not None
        self.anchor: Expr = self.kernel.anchor
        (self.batch, self.rows, self.columns), self.factors = groups, self.anchor.args
        if self.kernel.axes[-1] in self.rows:  # Results are written along the columns.
            self.rows, self.columns, self.factors = self.columns, self.rows, self.factors[::-1]
        self.can_generate = has_tensor_cores and self.anchor.dtype == FLOAT32
        self.readers: dict[Expr, list[Expr]] = defaultdict(list)
        for node in self.kernel.nodes:
            for arg in node.args:
                self.readers[arg].append(node)
        self.copies: list[Step] = []

    def steps(self) -> list[Step] | None:
        kernel, terms = self.kernel, self.kernel.inner_axes
        types = {
            kernel.buffer_types[x.detail[0]] if x.kind == "load" else x.dtype for x in self.factors
        }
        dtype = types.pop() if len(types) == 1 else self.anchor.dtype
        if dtype.name == "bfloat16" and self.target.capability < 80:
            dtype = FLOAT32
        is_tf32 = dtype == FLOAT32 and self.target.allows_tf32 and self.target.capability >= 80
        least = BEATS_EXACT if dtype == FLOAT32 and not is_tf32 else BEATS_GENERATED
        sizes = map(count_of, (self.batch, self.rows, self.columns, terms))
        if (self.can_generate and kernel.points < least) or max(sizes) >= _INT_LIMIT:
            return None
        a, left = self.operand(self.factors[0], dtype, (self.batch, self.rows, terms))
        b, right = self.operand(self.factors[1], dtype, (self.batch, terms, self.columns))
        if self.copies and self.can_generate and kernel.inner_axes[1:] + tuple(self.rows[1:]):
            return None  # A convolution, whose patches the generated kernel reads in place.
        made, stored, bias = self.fused(dtype)
        c, sums, after = self.result(made, stored)
        product = Product(a, b, c, bias and bias[0], is_tf32)
        if self.target.vet(product) is None:
            return None
        return [*self.copies, Invoke(product, [left, right, *(bias or ())[1:], sums]), *after]

    def strided(self, access: Expr, dtype: Type, groups: _Groups) -> Strided | None:
        """The matrices that a load or a target names, if the library can take them as they lie."""
        if (number := sole_buffer(access)) is None or self.kernel.buffer_types[number] != dtype:
            return None
        at, shape = access.detail[1], tuple(map(count_of, groups))
        between, down, across = (_joint_stride(at, axes) for axes in groups)
        if between is None or down is None or across is None or between < 0:
            return None
        is_fit = any(
            unit == 1 and length <= lead < _INT_LIMIT
            for unit, lead, length in ((across, down, shape[2]), (down, across, shape[1]))
        )
        return Strided(dtype, shape, (between, down, across), at.constant) if is_fit else None

    def operand(self, value: Expr, dtype: Type, groups: _Groups) -> tuple[Strided, Buffer]:
        if matrices := self.strided(value, dtype, groups):
            return matrices, self.launch.buffers[value.detail[0]]
        axes = tuple(axis for group in groups for axis in group)
        dense = Buffer(count_of(axes) * dtype.itemsize)
        target = Expr("load", value.dtype, (), (len(self.launch.buffers), flat(axes)))
        stores, types = (Store(target, value, False, None),), (*self.kernel.buffer_types, dtype)
        self.copies.append(
            Launch(Kernel(axes, (), types, stores, (), False), [*self.launch.buffers, dense])
        )
        return Strided.dense(dtype, list(map(count_of, groups))), dense

    def only_reader(self, node: Expr) -> Expr | None:
        is_stored = any(store.value is node for store in self.kernel.stores)
        return self.readers[node][0] if len(self.readers[node]) == 1 and not is_stored else None

    def rounded(self, node: Expr, dtype: Type) -> Expr | None:
        """The node as stored in `dtype`, if it is used in no other way."""
        if compute_type(dtype) == dtype:
            return node
        narrow = self.only_reader(node)
        is_cast = narrow is not None and narrow.kind == "cast" and narrow.dtype == dtype
        return self.only_reader(narrow) if narrow and is_cast else None

    def fused(self, dtype: Type) -> tuple[Expr, Type, tuple[Strided, Buffer] | None]:
        """The last node that the library can make, its stored type, and the bias that it adds."""
        if (made := self.rounded(self.anchor, dtype)) is None:
            return self.anchor, self.anchor.dtype, None
        total = self.only_reader(made)
        if total is not None and total.kind == "add" and not self.batch and dtype.itemsize < 8:
            term = total.args[total.args[0] is made]
            number, biased = sole_buffer(term), self.rounded(total, dtype)
            is_bias = number is not None and self.kernel.buffer_types[number] == dtype
            if is_bias and biased and term.detail[1] == flat(self.columns):
                bias = Strided.dense(dtype, [count_of(self.columns)])
                return biased, dtype, (bias, self.launch.buffers[term.detail[0]])
        return made, dtype, None

    def result(self, made: Expr, dtype: Type) -> tuple[Strided, Buffer, list[Step]]:
        """Where the library writes, and the kernel that does the rest."""
        kernel, buffers, groups = (
            self.kernel,
            self.launch.buffers,
            (self.batch, self.rows, self.columns),
        )
        targets = {store.target for store in kernel.stores}
        loaded = {
            buffers[x.detail[0]] for x in kernel.nodes if x.kind == "load" and x not in targets
        }
        for store in kernel.stores:
            matrices = self.strided(store.target, dtype, groups)
            is_free = not (
                store.combine or kernel.is_ordered or buffers[store.target.detail[0]] in loaded
            )
            if store.value is made and is_free and matrices and matrices.strides[2] == 1:
                rest = [other for other in kernel.stores if other is not store]
                load = Expr("load", made.dtype, (), store.target.detail)
                after = self.epilogue(made, load, rest, kernel.buffer_types, buffers)
                return matrices, buffers[store.target.detail[0]], after
        sums, at = (
            Buffer(count_of(kernel.axes) * dtype.itemsize),
            flat([x for g in groups for x in g]),
        )
        load = Expr("load", made.dtype, (), (len(buffers), at))
        after = self.epilogue(
            made, load, kernel.stores, (*kernel.buffer_types, dtype), [*buffers, sums]
        )
        return Strided.dense(dtype, list(map(count_of, groups))), sums, after

    def epilogue(
        self,
        made: Expr,
        load: Expr,
        stores: Sequence[Store],
        types: tuple[Type, ...],
        buffers: list[Buffer],
    ) -> list[Step]:
        new: dict[Expr, Expr] = {}
        for node in self.kernel.nodes:
            new[node] = load if node is made else node.with_args(tuple(new[x] for x in node.args))
        moved = tuple(s._replace(target=new[s.target], value=new[s.value]) for s in stores)
        kernel = dataclasses.replace(
            self.kernel, inner_axes=(), buffer_types=types, stores=moved, densities=()
        )
        return [Launch(kernel, buffers)] if stores else []
