"""Emits a kernel's expressions, loads and stores at the current point of its loops."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext

import numpy as np

from eagerflow._src.backends.cpu import halves
from eagerflow._src.backends.cpu.builder import Function, Module, Number, Value, vector_of
from eagerflow._src.backends.cpu.vector_math import expanded
from eagerflow._src.compiler.kernels import Kernel, Store, axes_used
from eagerflow._src.loops.expressions import BOOL, INT64, Expr, Type, in_order, rewrite
from eagerflow._src.loops.extents import Extent, Size, same
from eagerflow._src.loops.fields import compute_type
from eagerflow._src.loops.indices import Axis, Index

PANEL_BUFFERS = 2  # Room after a kernel's own buffers, for operands that were packed beforehand.
# Instructions for floats, signed integers and unsigned integers.
_ARITHMETIC = {
    "add": ("fadd", "add", "add"),
    "sub": ("fsub", "sub", "sub"),
    "mul": ("fmul", "mul", "mul"),
    "div": ("fdiv", "sdiv", "udiv"),
    "rem": ("frem", "srem", "urem"),
    "and": ("", "and", "and"),
    "or": ("", "or", "or"),
    "xor": ("", "xor", "xor"),
    "shl": ("", "shl", "shl"),
    "shr": ("", "ashr", "lshr"),
}
_COMPARISONS = {
    "lt": ("fcmp olt", "icmp slt", "icmp ult"),
    "le": ("fcmp ole", "icmp sle", "icmp ule"),
    "eq": ("fcmp oeq", "icmp eq", "icmp eq"),
    "ne": ("fcmp une", "icmp ne", "icmp ne"),
}
_INTRINSICS = {"abs": "fabs", "fma": "fmuladd"} | {
    name: name for name in ("sqrt", "floor", "ceil", "trunc", "rint", "copysign")
}


def register_type(dtype: Type) -> str:
    if dtype.kind == "f":
        return "float" if dtype.itemsize == 4 else "double"
    return "i1" if dtype == BOOL else f"i{dtype.itemsize * 8}"


def memory_type(dtype: Type) -> str:
    is_plain = dtype != BOOL and compute_type(dtype) == dtype
    return register_type(dtype) if is_plain else f"i{dtype.itemsize * 8}"


def origins_in_bytes(kernel: Kernel) -> list[Size]:
    pairs = zip(kernel.origins, kernel.buffer_types, strict=True)
    return [origin * dtype.itemsize for origin, dtype in pairs]


def for_cpu(kernel: Kernel) -> Kernel:
    """The kernel in terms that the emitter knows."""
    new = rewrite(kernel.nodes, lambda node: halves.rounded(expanded(node)))
    stores = [s._replace(target=new[s.target], value=new[s.value]) for s in kernel.stores]
    return dataclasses.replace(kernel, stores=tuple(stores))


class Emitter:
    """Builds `i64 kernel(buffers, first unit, end unit, scratch)`, which gives a status.

    Each buffer's address is that of its origin.
    A value is a scalar unless it depends on the vector axis. Where only `count` lanes of a vector
    are inside the axis, the others repeat the first, so they can fail no check and stray nowhere.
    """

    def __init__(self, module: Module, name: str, kernel: Kernel) -> None:
        self.kernel = kernel
        self.code = code = Function(module, name, "i64", ["ptr", "i64", "i64", "ptr"])
        self._table, self.first_unit, self.end_unit, self.scratch = code.parameters
        self.buffers = [self.buffer(number) for number in range(len(kernel.buffer_types))]
        code.first_given = len(self.buffers) + PANEL_BUFFERS
        self.axes_of = axes_used(kernel.nodes)
        self._rounded = halves.already_rounded(kernel)
        self.counters: dict[Axis, Value] = {}
        self.vector_axis: Axis | None = None
        self.width = 1
        self.count: Value | None = None
        self.values: dict[Expr, Value] = {}

    def buffer(self, number: int) -> Value:
        return self.code.load(self.code.at(self._table, number), "ptr")

    @contextmanager
    def at(
        self, counters: dict[Axis, Value], width: int = 1, count: Value | None = None
    ) -> Iterator[None]:
        """Bind loop counters. With a width, the last one starts a vector of that many points."""
        outer, known = (self.counters, self.vector_axis, self.width, self.count), len(self.values)
        self.counters = self.counters | counters
        if width > 1:
            self.vector_axis, self.width, self.count = list(counters)[-1], width, count
        yield
        self.counters, self.vector_axis, self.width, self.count = outer
        while len(self.values) > known:
            self.values.popitem()

    def sweep(
        self,
        axis: Axis,
        width: int,
        body: Callable[[], None],
        carried: list[Value] | None = None,
        span: tuple[Value, Value] | None = None,
        last_width: int | None = None,
    ) -> None:
        """Run `body` along an axis in vectors, with a narrower one for what is left over.

        `span` is a part of the axis, whose bounds are multiples of `width` or the axis's end.
        What is left of an axis whose extent changes goes in masked vectors of `last_width`.
        """
        if isinstance(axis.extent, Extent):
            span = span or (self.code.coerce(0), self.code.coerce(axis.extent))
            self._sweep_open(axis, (width, min(width, last_width or width)), body, carried, span)
            return
        code, left_over = self.code, axis.extent % width
        begin: Number = 0
        end: Number = axis.extent - left_over
        if span:
            begin, end = span[0], code.smaller(span[1], end) if left_over else span[1]
        if axis.extent >= width:
            with code.loop(begin, end, width, carried) as start, self.at({axis: start}, width):
                body()
        if left_over:
            whole = code.coerce(axis.extent - left_over)
            with (
                code.when(span[1] > whole) if span else nullcontext(),
                self.at({axis: whole}, left_over),
            ):
                body()

    def _sweep_open(
        self,
        axis: Axis,
        widths: tuple[int, int],
        body: Callable[[], None],
        carried: list[Value] | None,
        span: tuple[Value, Value],
    ) -> None:
        code, (width, last_width), (begin, end) = self.code, widths, span
        whole = end - (end - begin) % width
        with code.loop(begin, whole, width, carried) as start, self.at({axis: start}, width):
            body()
        if width > 1:
            with (
                code.loop(whole, end, last_width, carried) as start,
                self.at({axis: start}, last_width, code.smaller(end - start, last_width)),
            ):
                body()

    def _mask(self) -> Value:
        assert self.count is not None
        lanes, count = self.code.numbered("i32", self.width), self.count
        return self.operate(
            "lt", np.dtype(np.int32), lanes, self.code.convert("trunc", count, "i32")
        )

    def inside(self, vector: Value, filler: Value | None = None) -> Value:
        """With `filler`, or else the first lane, in the lanes that are past the end of the axis."""
        if self.count is None:
            return vector
        others = self.code.splat(filler or self.code.lane(vector, 0), self.width)
        return self.code.select(self._mask(), vector, others)

    def hoist(self, nodes: Iterable[Expr]) -> None:
        """Emit those of `nodes` that the loops still to be opened do not affect."""
        for node in nodes:
            if node in self.values or node.kind in ("reduce", "contract"):
                continue
            is_ready = self.axes_of[node] <= self.counters.keys()
            if is_ready and all(arg in self.values for arg in node.args):
                self.values[node] = self._emit(node)

    def value(self, root: Expr) -> Value:
        pending = [root]
        while pending:
            node = pending[-1]
            if node in self.values:
                pending.pop()
            elif missing := [arg for arg in node.args if arg not in self.values]:
                pending += reversed(missing)
            else:
                self.values[pending.pop()] = self._emit(node)
        return self.values[root]

    def vector(self, node: Expr) -> Value:
        return self.code.splat(self.value(node), self.width)

    def store_all(self, stores: Sequence[Store]) -> None:
        values = [self.vector(store.value) for store in stores]
        for store, value in zip(stores, values, strict=True):
            for offset in store.target.args:
                self.value(offset)
            if store.combine:
                value = self.operate(
                    store.combine, store.value.dtype, self._load(store.target), value
                )
            self._store(store.target, value, None if store.combine else store.value)

    def offset(self, index: Index) -> Value:
        """An affine index at the first lane."""
        total = self.code.coerce(0)
        for axis, counter in self.counters.items():
            if not same(weight := index.stride(axis), 0) and counter.name != "0":
                total = counter * weight + total
        return total + index.constant

    def address(self, load: Expr) -> Value:
        """Where the affine part of a load points, at the first lane."""
        number, index = load.detail
        element = memory_type(self.kernel.buffer_types[number])
        offset = self.offset(index + -self.kernel.origins[number])
        return self.code.at(self.buffers[number], offset, element)

    def _stride(self, index: Index) -> Size:
        return index.stride(self.vector_axis) if self.vector_axis else 0

    def _addresses(self, load: Expr, element: str) -> tuple[list[Value], int]:
        """One address and the stride 0, 1 or -1; or else an address for each lane."""
        code, start, stride = self.code, self.address(load), self._stride(load.detail[1])
        offset = self.values[load.args[0]] if load.args else code.coerce(0)
        if offset.width == 1:
            start, offset = code.at(start, offset, element), code.coerce(0)
            if type(stride) is int and (-1 if self.count is None else 0) <= stride <= 1:
                return [code.at(start, min(0, stride * (self.width - 1)), element)], stride
        steps: list[Number] = [*range(self.width)]
        if self.count is not None:
            steps[1:] = [code.select(self.count > lane, lane, 0) for lane in steps[1:]]
        elif isinstance(stride, Extent):
            steps = [*map(code.coerce, steps)]
        lanes = [code.at(start, step * stride, element) for step in steps]
        return [code.at(lane, code.lane(offset, n), element) for n, lane in enumerate(lanes)], 1

    def _load(self, load: Expr) -> Value:
        code, dtype = self.code, self.kernel.buffer_types[load.detail[0]]
        element = memory_type(dtype)
        addresses, stride = self._addresses(load, element)
        if len(addresses) > 1:
            value = code.from_lanes([code.load(address, element) for address in addresses])
        elif stride and self.count is not None:
            first = code.splat(code.load(addresses[0], element), self.width)
            value = code.load_some(addresses[0], self._mask(), first)
        else:
            value = code.load(addresses[0], vector_of(element, self.width if stride else 1))
        if stride < 0:
            value = code.shuffle(value, None, range(self.width - 1, -1, -1))
        if dtype == BOOL:
            return self.operate("ne", np.dtype(np.uint8), value, code.constant("i8", 0))
        return value if dtype == load.dtype else halves.widen(code, value, dtype)

    def _store(self, target: Expr, value: Value, source: Expr | None) -> None:
        code, dtype = self.code, self.kernel.buffer_types[target.detail[0]]
        if dtype == BOOL:
            value = code.convert("zext", value, "i8")
        elif dtype != target.dtype:
            value = halves.narrow(code, value, dtype, self._is_rounded(source, dtype))
        addresses, stride = self._addresses(target, value.element)
        if len(addresses) > 1:
            for lane, address in enumerate(addresses):
                code.store(code.lane(value, lane), address)
        elif stride < 0:
            code.store(code.shuffle(value, None, range(self.width - 1, -1, -1)), addresses[0])
        elif self.count is not None:
            code.store_some(value, addresses[0], self._mask())
        else:
            code.store(value, addresses[0])

    def _is_rounded(self, node: Expr | None, dtype: Type) -> bool:
        return node in self._rounded and self._rounded[node] == dtype

    def _emit(self, node: Expr) -> Value:
        code, kind = self.code, node.kind
        args = [self.values[arg] for arg in node.args]
        if kind == "const":
            return code.constant(register_type(node.dtype), node.detail)
        if kind == "load":
            return self._load(node)
        if kind == "position":
            return self._position(node.detail)
        if kind == "cast":
            return self.cast(args[0], node.args[0].dtype, node.dtype)
        if kind == "bitcast":
            return code.convert("bitcast", args[0], register_type(node.dtype))
        if kind == "round_to_half":
            if self._is_rounded(node.args[0], node.detail):
                return args[0]
            return halves.widen(code, halves.narrow(code, args[0], node.detail), node.detail)
        if kind == "call":
            return self._call(node, args)
        if kind == "rare_call":
            return code.unless(
                code.any_lane(args[0]),
                args[1],
                lambda: code.splat(self._call(node, args[2:]), args[1].width),
            )
        if kind == "check":
            failed = self.operate("xor", BOOL, args[0], code.constant("i1", 1))
            with code.when(code.any_lane(failed)):
                code.leave(node.detail)
            return args[1]
        return self.operate(kind, node.args[-1].dtype, *args)

    def _position(self, index: Index) -> Value:
        first, stride = self.offset(index), self._stride(index)
        if same(stride, 0):
            return first
        if type(stride) is int:
            ramp = self.code.numbered("i64", self.width, stride)
        else:
            lanes = self.code.numbered("i64", self.width)
            ramp = self.operate("mul", INT64, lanes, self.code.coerce(stride))
        return self.operate("add", INT64, first, self.inside(ramp))

    def _call(self, node: Expr, args: Sequence[Value]) -> Value:
        code, element = self.code, register_type(node.dtype)
        name = node.detail + ("f" if element == "float" else "")
        width = max(arg.width for arg in args)
        return code.from_lanes(
            [code.call(name, element, *[code.lane(a, n) for a in args]) for n in range(width)]
        )

    def operate(self, kind: str, dtype: Type, *operands: Value) -> Value:
        """A primitive on operands of type `dtype`."""
        code, family = self.code, "fiu".find(dtype.kind) % 3
        width = max(operand.width for operand in operands)
        x, *rest = args = [code.splat(operand, width) for operand in operands]
        if kind in _ARITHMETIC:
            return code.pure(x.type, f"{_ARITHMETIC[kind][family]} {x}, {rest[0].name}")
        if kind in _COMPARISONS:
            instruction = f"{_COMPARISONS[kind][family]} {x}, {rest[0].name}"
            return code.pure(vector_of("i1", width), instruction)
        if kind == "select":
            return code.select(*args)
        if kind in ("max", "min"):
            y = rest[0]
            beats = self.operate("lt", dtype, *((y, x) if kind == "max" else (x, y)))
            best = code.select(beats, x, y)
            if dtype.kind != "f":
                return best
            return code.select(self.operate("ne", dtype, x, x), x, best)
        if dtype.kind == "f":
            if kind == "neg":
                return code.pure(x.type, f"fneg {x}")
            return code.intrinsic(_INTRINSICS[kind], *args)
        negated = self.operate("sub", dtype, code.constant(x.element, 0), x)
        if kind == "neg":
            return negated
        return x if dtype.kind == "u" else self.operate("max", dtype, x, negated)

    def cast(self, value: Value, source: Type, target: Type) -> Value:
        code, element = self.code, register_type(target)
        if target == BOOL:
            return self.operate("ne", source, value, code.constant(value.element, 0))
        grows = source == BOOL or target.itemsize > source.itemsize
        if source.kind == "f" and target.kind == "f":
            return code.convert("fpext" if grows else "fptrunc", value, element)
        if target.kind == "f":
            return code.convert("sitofp" if source.kind == "i" else "uitofp", value, element)
        if source.kind == "f":
            # Narrow types wrap as they do in NumPy. Freezing makes an overflow some number.
            wide = "i64" if target.itemsize == 8 or target == np.uint32 else "i32"
            value = code.convert("fptoui" if target == np.uint64 else "fptosi", value, wide)
            return code.convert("trunc", code.pure(value.type, f"freeze {value}"), element)
        widen = "sext" if source.kind == "i" else "zext"
        return code.convert(widen if grows else "trunc", value, element)


def needed_for(stores: Iterable[Store]) -> list[Expr]:
    """The nodes that these stores read, in order. A target is a place, not something to load."""
    return in_order(part for store in stores for part in (*store.target.args, store.value))
