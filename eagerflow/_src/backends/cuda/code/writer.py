"""Builds one kernel's text: its parameters, its blocks, and the statements for a pack of points."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np

from eagerflow._src.backends.cuda.code.expressions import (
    conversion,
    literal,
    memory_type,
    narrowed,
    operation,
    value_type,
    widened,
)
from eagerflow._src.backends.cuda.planning.layouts import is_packed_access
from eagerflow._src.compiler.kernels import Store
from eagerflow._src.compiler.schedule import Buffer
from eagerflow._src.loops.expressions import FLOAT32, FLOAT64, Expr, in_order
from eagerflow._src.loops.fields import compute_type
from eagerflow._src.loops.indices import Axis, Digit, Index

Names = dict[Expr, str]
_SHIFTED_BYTES = 32  # An offset goes into the address in these units, which keeps packs aligned.


class Writer:
    """With `is_general`, sizes and constants are parameters, so one text serves every shape.

    The buffers in `scalars` hold one element, which is itself the parameter.
    """

    def __init__(
        self, origins: Mapping[Buffer, int], is_general: bool, scalars: Collection[int]
    ) -> None:
        self.is_general, self.scalars = is_general, scalars
        self.lines: list[str] = []
        self.buffers = {buffer: f"b{n}" for n, buffer in enumerate(origins)}
        # Kernels that differ only in where they start, as unrolled steps do, then share a text.
        self.shifts = {b: n // _SHIFTED_BYTES * _SHIFTED_BYTES for b, n in origins.items()}
        self.numbers: list[int] = []
        self.shared_bytes = 0
        self._number_names: dict[Hashable, str] = {}
        self._depth = self._count = 1

    def line(self, text: str) -> None:
        self.lines.append("  " * self._depth + text)

    @contextmanager
    def block(self, head: str = "") -> Iterator[None]:
        self.line(f"{head} {{".lstrip())
        self._depth += 1
        yield
        self._depth -= 1
        self.line("}")

    @contextmanager
    def loop(self, counter: str, count: int | str, unrolled: int | None = 0) -> Iterator[None]:
        """`unrolled` is how many rounds at a time: 0 for all, and None as the compiler likes."""
        if unrolled is not None and count != 1:
            self.line(f"#pragma unroll {unrolled or ''}".rstrip())
        with self.block(f"for (idx {counter} = 0; {counter} < {count}; ++{counter})"):
            yield

    def new_name(self, stem: str) -> str:
        self._count += 1
        return f"{stem}{self._count}"

    def _parameter(self, role: Hashable, word: int) -> str:
        if role is None or role not in self._number_names:
            self._number_names[role] = f"n{len(self.numbers)}"
            self.numbers.append(word % 2**64)
        return self._number_names[role]

    def size(self, value: int, role: Hashable = None) -> str:
        """A number of the index type. Those with one `role` are known to be equal."""
        return (
            f"(idx){self._parameter(role and (role, value), value) if self.is_general else value}"
        )

    def index(self, index: Index, role: Hashable = None) -> str:
        """It wraps around on the way, and is in range at the end."""
        terms = []
        for atom, weight in index.terms.items():
            if isinstance(atom, Digit):
                text = self.index(atom.index, atom.index)
                if atom.divisor > 1:
                    text = f"{text} / {self.size(atom.divisor, (atom.index, atom.divisor))}"
                if atom.index.bounds()[1] // atom.divisor >= atom.extent:
                    text = f"{text} % {self.size(atom.extent, atom)}"
            else:
                assert isinstance(atom, Axis)
                text = f"i{atom.number}"
            terms.append(text if weight == 1 else f"{text} * {self.size(weight, (role, atom))}")
        if index.constant or not terms:
            terms.append(self.size(index.constant, (role, "constant")))
        return f"({' + '.join(terms)})"

    def _arguments(self, access: Expr, names: Names) -> str:
        buffer, at, dtype = access.detail
        offsets = [self.index(at + -self.shifts[buffer] // dtype.itemsize, access.detail)]
        offsets += [f"(idx){names[arg]}" for arg in access.args]
        return f"{self.buffers[buffer]}, {' + '.join(offsets)}"

    def element(self, access: Expr, names: Names) -> str:
        buffer, _, dtype = access.detail
        if buffer.operand in self.scalars:
            return f"bits_as<{memory_type(dtype)}>({self.buffers[buffer]})"
        return f"AT({memory_type(dtype)}, {self._arguments(access, names)})"

    def _pack(self, access: Expr, width: int) -> str:
        return f"PACK({memory_type(access.detail.dtype)}, {width}, {self._arguments(access, {})})"

    def define(self, roots: Iterable[Expr], names: Names) -> None:
        """Name the nodes under `roots`. A check counts only where `live` holds."""
        small: set[Expr] = set()  # Known to be from 0 to the largest index.
        for node in unnamed(roots, names):
            type, args = value_type(node.dtype), [names[arg] for arg in node.args]
            if node.kind == "check":
                self.line(f"if (live && !{args[0]}) atomicCAS(status, 0, {node.detail});")
                text = f"{args[0]} ? {args[1]} : 0"
            elif (
                node.kind in ("div", "rem") and node.args[0] in small and _is_divisor(node.args[1])
            ):
                small.add(node)
                text = f"(idx){args[0]} {'/' if node.kind == 'div' else '%'} (idx){args[1]}"
            else:
                text = self._text(node, args, names)
            if node.kind == "position" and node.detail.bounds()[0] >= 0:
                small.add(node)
            names[node] = self.new_name("t")
            self.line(f"const {type} {names[node]} = ({type})({text});")

    def _text(self, node: Expr, args: Sequence[str], names: Names) -> str:
        kind, dtype = node.kind, node.dtype
        if kind == "const":
            if not self.is_general or node.detail in (0, 1):
                return literal(node.detail, dtype)
            word = int.from_bytes(np.array(node.detail, compute_type(dtype)).tobytes(), "little")
            return f"bits_as<{value_type(dtype)}>({self._parameter(node, word)})"
        if kind == "load":
            return widened(self.element(node, names), node.detail.dtype)
        if kind == "position":
            return f"(signed_idx){self.index(node.detail, node)}"
        if kind == "bitcast":
            return f"bits_as<{value_type(dtype)}>({args[0]})"
        if kind == "cast":
            return conversion(args[0], node.args[0].dtype, dtype)
        name = node.detail if kind == "call" else kind
        return operation(name, compute_type(node.args[-1].dtype), *args)

    def pack(
        self,
        axis: Axis,
        first: str,
        width: int,
        known: Names,
        values: Sequence[Expr] = (),
        stores: Sequence[Store] = (),
        use: Callable[[Names], None] = lambda names: None,
    ) -> None:
        """The `width` points from `first` along `axis`: `use` sees the values at each, number `j`.

        Nothing is stored unless `live` holds.
        """
        roots = [*values, *[part for s in stores for part in (*s.target.args, s.value)]]
        names, counter = dict(known), f"i{axis.number}"
        with self.block():
            self.line(f"idx {counter} = {first};")
            for node in unnamed(roots, known):
                if node.kind == "load" and is_packed_access(node, axis, width):
                    self.line(
                        f"const auto {(name := self.new_name('in'))} = {self._pack(node, width)};"
                    )
                    stored = (
                        f"({value_type(node.dtype)}){widened(f'{name}.at[j]', node.detail.dtype)}"
                    )
                    names[node] = stored
            packed = {
                store: self.new_name("out")
                for store in stores
                if is_packed_access(store.target, axis, width) and not store.combine
            }
            for store, name in packed.items():
                self.line(f"Pack<{memory_type(store.target.detail.dtype)}, {width}> {name};")
            with self.loop("j", width):
                self.line(f"const idx {counter} = {first} + j;")
                self.define(roots, names)
                use(names)
                for store in stores:
                    self._store(store, names, packed.get(store))
            for store, name in packed.items():
                self.line(f"if (live) {self._pack(store.target, width)} = {name};")

    def _store(self, store: Store, names: Names, pack: str | None) -> None:
        target, value, combine = store.target, names[store.value], store.combine
        dtype = target.detail.dtype
        if pack is not None:
            self.line(f"{pack}.at[j] = {narrowed(value, dtype)};")
            return
        element = self.element(target, names)
        if not combine:
            self.line(f"if (live) {element} = {narrowed(value, dtype)};")
        elif combine in ("add", "sub") and dtype in (FLOAT32, FLOAT64):
            self.line(f"if (live) atomicAdd(&{element}, {'-' * (combine == 'sub')}{value});")
        else:
            type, stored = value_type(dtype), memory_type(dtype)
            new = operation(combine, compute_type(dtype), f"({type}){widened('x', dtype)}", value)
            change = (
                f"[&]({stored} x) {{ return ({stored}){narrowed(f'({type})({new})', dtype)}; }}"
            )
            word = "u64" if dtype.itemsize == 8 else "u32"
            self.line(f"if (live) change_atomically<{word}>(&{element}, {change});")


def _is_divisor(node: Expr) -> bool:
    return node.kind == "const" and 0 < node.detail < 2**31


def unnamed(roots: Iterable[Expr], names: Collection[Expr]) -> list[Expr]:
    """In order, and not looking under nodes that have a name, such as a finished reduction."""
    roots = list(roots)
    wanted = {root for root in roots if root not in names}
    order = in_order(roots)
    for node in reversed(order):
        if node in wanted:
            wanted.update(arg for arg in node.args if arg not in names)
    return [node for node in order if node in wanted]
