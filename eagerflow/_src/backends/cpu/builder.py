"""A small builder of LLVM IR text, with structured loops and branches."""

from __future__ import annotations

import itertools
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

from eagerflow._src.loops.extents import Extent

Number: TypeAlias = "Value | int | Extent"
_ATTRIBUTES = 'nounwind "min-legal-vector-width"="512"'


def vector_of(element: str, width: int) -> str:
    return f"<{width} x {element}>" if width > 1 else element


def _binary(instruction: str, swapped: bool = False) -> Callable[[Value, Number], Value]:
    def build(self: Value, other: Number) -> Value:
        x, y = self, self.code.coerce(other, self.type)
        if y.name == _NEUTRAL.get(instruction) and (not swapped or instruction in ("add", "mul")):
            return x
        x, y = (y, x) if swapped else (x, y)
        result = "i1" if instruction.startswith("icmp") else x.type
        return self.code.pure(result, f"{instruction} {x}, {y.name}")

    return build


_NEUTRAL = {"add": "0", "sub": "0", "mul": "1", "udiv": "1"}


class Value:
    """An SSA value or constant. Operators are for scalar integers; `//` and `%` are unsigned."""

    __slots__ = ("code", "name", "type")

    def __init__(self, code: Function, type: str, name: str) -> None:
        self.code, self.type, self.name = code, type, name

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    @property
    def width(self) -> int:
        return int(self.type[1 : self.type.index(" ")]) if self.type[0] == "<" else 1

    @property
    def element(self) -> str:
        return self.type[self.type.rindex(" ") + 1 : -1] if self.type[0] == "<" else self.type

    __add__ = __radd__ = _binary("add")
    __mul__ = __rmul__ = _binary("mul")
    __sub__, __rsub__ = _binary("sub"), _binary("sub", True)
    __floordiv__, __mod__ = _binary("udiv"), _binary("urem")
    __and__, __or__ = _binary("and"), _binary("or")
    __lshift__, __rshift__ = _binary("shl"), _binary("lshr")
    __lt__, __le__ = _binary("icmp slt"), _binary("icmp sle")
    __gt__, __ge__ = _binary("icmp sgt"), _binary("icmp sge")
    eq, ne = _binary("icmp eq"), _binary("icmp ne")


def _suffix(value: Value) -> str:
    """Its type, as the names of intrinsics spell it."""
    element = {"float": "f32", "double": "f64"}.get(value.element, value.element)
    return f"v{value.width}{element}" if value.width > 1 else element


class Module:
    """Functions that are compiled together."""

    def __init__(self) -> None:
        self.declarations: dict[str, str] = {}
        self.functions: list[Function] = []

    def __str__(self) -> str:
        return "\n".join([*self.declarations.values(), *map(str, self.functions)])


class Function:
    """One function under construction. Addresses are pointers, or plain `i64` numbers."""

    def __init__(self, module: Module, name: str, result: str, parameters: Sequence[str]) -> None:
        self.module, self.name, self.result = module, name, result
        self.parameters = [Value(self, type, f"%a{n}") for n, type in enumerate(parameters)]
        self.is_inlined = False
        # What it finds in the table that is its first parameter, from `first_given` on. So its code
        # holds no address, and no size that changes.
        self.given: list[Extent | Routine] = []
        self.first_given = 0
        self._loaded: dict[Extent | Routine, Value] = {}
        self._prologue: list[str] = []
        self._lines: list[str] = []
        self._count = 0
        self._block = "start"
        self._known: dict[str, Value] = {}  # Pure values that dominate the current block.
        module.functions.append(self)

    def __str__(self) -> str:
        parameters = ", ".join(map(str, self.parameters))
        linkage, hint = ("internal", "alwaysinline") if self.is_inlined else ("", "")
        head = f"define {linkage} {self.result} @{self.name}({parameters}) {hint} {_ATTRIBUTES} {{"
        return "\n".join([head, "start:", *self._prologue, *self._lines, "}"])

    @property
    def size(self) -> int:
        return len(self._lines)

    def _fresh(self, prefix: str) -> str:
        self._count += 1
        return f"{prefix}{self._count}"

    def do(self, instruction: str) -> None:
        self._lines.append(f"  {instruction}")

    def compute(self, type: str, instruction: str) -> Value:
        name = self._fresh("%v")
        self._lines.append(f"  {name} = {instruction}")
        return Value(self, type, name)

    def pure(self, type: str, instruction: str) -> Value:
        """As `compute`, reusing an earlier result of the same instruction."""
        if instruction not in self._known:
            self._known[instruction] = self.compute(type, instruction)
        return self._known[instruction]

    def constant(self, type: str, number: Any) -> Value:
        if type in ("float", "double"):
            return Value(self, type, "0x" + struct.pack(">d", number).hex())
        if type == "ptr":
            return Value(self, type, f"inttoptr (i64 {number} to ptr)")
        return Value(self, type, str(int(number)))

    def coerce(self, number: Number, type: str = "i64") -> Value:
        if isinstance(number, Extent):
            return self._from_table(number)
        return number if isinstance(number, Value) else self.constant(type, number)

    def _from_table(self, item: Extent | Routine) -> Value:
        if item not in self._loaded:
            place, name = self._fresh("%v"), self._fresh("%v")
            self._prologue += [
                f"  {place} = getelementptr i64, ptr %a0, i64 {self.first_given + len(self.given)}",
                f"  {name} = load i64, ptr {place}",
            ]
            self._loaded[item] = Value(self, "i64", name)
            self.given.append(item)
        return self._loaded[item]

    def one_of(self, routines: Sequence[Routine], number: Number) -> Value:
        """The address of the routine with this number."""
        if len(routines) == 1:
            return self._from_table(routines[0])
        first = self.first_given + len(self.given)
        self.given += routines
        return self.load(self.at(self.parameters[0], self.coerce(number) + first))

    def convert(self, instruction: str, value: Value, element: str) -> Value:
        type = vector_of(element, value.width)
        return value if type == value.type else self.pure(type, f"{instruction} {value} to {type}")

    def select(self, condition: Value, chosen: Number, otherwise: Number) -> Value:
        a, b = self.coerce(chosen), self.coerce(otherwise)
        return self.pure(a.type, f"select {condition}, {a}, {b}")

    def smaller(self, a: Number, b: Number) -> Value:
        return self.select(self.coerce(a) < b, a, b)

    def larger(self, a: Number, b: Number) -> Value:
        return self.select(self.coerce(a) > b, a, b)

    # Vectors.

    def splat(self, value: Value, width: int) -> Value:
        if value.width == width:
            return value
        type = vector_of(value.type, width)
        if value.name[0] != "%":
            return Value(self, type, f"splat ({value})")
        return self.shuffle(self.insert(Value(self, type, "poison"), value, 0), None, [0] * width)

    def insert(self, vector: Value, value: Value, lane: int) -> Value:
        return self.pure(vector.type, f"insertelement {vector}, {value}, i32 {lane}")

    def lane(self, vector: Value, lane: int) -> Value:
        if vector.width == 1:
            return vector
        return self.pure(vector.element, f"extractelement {vector}, i32 {lane}")

    def from_lanes(self, lanes: Sequence[Value]) -> Value:
        if len(lanes) == 1:
            return lanes[0]
        vector = Value(self, vector_of(lanes[0].type, len(lanes)), "poison")
        for number, lane in enumerate(lanes):
            vector = self.insert(vector, lane, number)
        return vector

    def shuffle(self, a: Value, b: Value | None, lanes: Sequence[int]) -> Value:
        if len(lanes) == 1 and lanes[0] < a.width:
            return self.lane(a, lanes[0])
        mask = f"<{len(lanes)} x i32> <{', '.join(f'i32 {lane}' for lane in lanes)}>"
        second = f"{a.type} poison" if b is None else b
        return self.pure(vector_of(a.element, len(lanes)), f"shufflevector {a}, {second}, {mask}")

    def pad(self, value: Value, width: int, filler: Value) -> Value:
        """`value` with lanes added, which hold the scalar `filler`."""
        if value.width == width:
            return value
        if value.width == 1:
            return self.insert(self.splat(filler, width), value, 0)
        lanes = [min(lane, value.width) for lane in range(width)]
        return self.shuffle(value, self.splat(filler, value.width), lanes)

    def numbered(self, element: str, width: int, step: int = 1) -> Value:
        """The vector of each lane's number times `step`."""
        lanes = ", ".join(f"{element} {lane * step}" for lane in range(width))
        return Value(self, vector_of(element, width), f"<{lanes}>")

    def any_lane(self, flags: Value) -> Value:
        return flags if flags.width == 1 else self.intrinsic("vector.reduce.or", flags, result="i1")

    # Memory.

    def pointer(self, address: Number) -> Value:
        if isinstance(address, int):
            return self.constant("ptr", address)
        return self.convert("inttoptr", self.coerce(address), "ptr")

    def at(self, base: Number, offset: Number, element: str = "i64") -> Value:
        """The address `offset` elements after `base`."""
        start, index = self.pointer(base), self.coerce(offset)
        if index.name == "0":
            return start
        return self.pure("ptr", f"getelementptr {element}, {start}, {index}")

    def load(self, address: Number, type: str = "i64") -> Value:
        return self.compute(type, f"load {type}, {self.pointer(address)}, align 1")

    def store(self, value: Number, address: Number) -> None:
        self.do(f"store {self.coerce(value)}, {self.pointer(address)}, align 1")

    def load_some(self, address: Value, mask: Value, others: Value) -> Value:
        """A vector from memory in the lanes of `mask`, and from `others` in the rest."""
        name = f"llvm.masked.load.{_suffix(others)}.p0"
        return self.call(name, others.type, address, self.constant("i32", 1), mask, others)

    def store_some(self, value: Value, address: Value, mask: Value) -> None:
        name = f"llvm.masked.store.{_suffix(value)}.p0"
        self.call(name, "void", value, address, self.constant("i32", 1), mask)

    def stack_memory(self, size: int) -> Value:
        name = self._fresh("%s")
        self._prologue.append(f"  {name} = alloca [{size} x i8], align 8")
        return Value(self, "ptr", name)

    def local(self, initial: Number) -> Value:
        """The address of a mutable word on the stack."""
        slot = self.stack_memory(8)
        self.store(initial, slot)
        return slot

    def atomic_load(self, address: Value) -> Value:
        return self.compute("i64", f"load atomic i64, {address} seq_cst, align 8")

    def atomic_store(self, value: Number, address: Value) -> None:
        self.do(f"store atomic {self.coerce(value)}, {address} release, align 8")

    def atomic(self, operation: str, address: Value, value: Number) -> Value:
        """Read, modify and write; gives the old value."""
        return self.compute("i64", f"atomicrmw {operation} {address}, {self.coerce(value)} seq_cst")

    def swap_if(self, address: Value, expected: Number, new: Number) -> Value:
        """Compare and swap; gives whether it happened."""
        operands = f"{address}, {self.coerce(expected)}, {self.coerce(new)}"
        pair = self.compute("{i64, i1}", f"cmpxchg {operands} seq_cst seq_cst")
        return self.compute("i1", f"extractvalue {pair}, 1")

    def prefetch(self, address: Value, to_write: bool, locality: int = 3) -> None:
        flags = [self.constant("i32", flag) for flag in (int(to_write), locality, 1)]
        self.call("llvm.prefetch.p0", "void", address, *flags)

    # Calls.

    def call(self, target: str | Function | Number, result: str, *arguments: Number) -> Value:
        """Call a symbol, a function of this module, a routine or an address."""
        values = [self.coerce(argument) for argument in arguments]
        if isinstance(target, str):
            types = ", ".join(value.type for value in values)
            self.module.declarations[target] = f"declare {result} @{target}({types})"
            callee = f"@{target}"
        elif isinstance(target, Routine):
            callee = self.pointer(self._from_table(target)).name
        else:
            callee = (
                f"@{target.name}" if isinstance(target, Function) else self.pointer(target).name
            )
        instruction = f"call {result} {callee}({', '.join(map(str, values))})"
        if result == "void":
            self.do(instruction)
            return Value(self, "void", "")
        return self.compute(result, instruction)

    def intrinsic(self, name: str, *arguments: Value, result: str = "") -> Value:
        first = arguments[0]
        return self.call(f"llvm.{name}.{_suffix(first)}", result or first.type, *arguments)

    # Control flow.

    def _begin(self, label: str) -> None:
        self._lines.append(f"{label}:")
        self._block = label

    def leave(self, value: Number | None = None) -> None:
        """Return from the function."""
        self.do("ret void" if value is None else f"ret {self.coerce(value, self.result)}")
        self._begin(self._fresh("dead"))

    def finish(self, value: Number | None = None) -> None:
        self.leave(value)
        self.do("unreachable")

    @contextmanager
    def _scope(self) -> Iterator[None]:
        count = len(self._known)
        yield
        while len(self._known) > count:
            self._known.popitem()

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        then, after = self._fresh("then"), self._fresh("after")
        self.do(f"br {condition}, label %{then}, label %{after}")
        self._begin(then)
        with self._scope():
            yield
        self.do(f"br label %{after}")
        self._begin(after)

    def unless(self, condition: Value, usual: Value, rare: Callable[[], Value]) -> Value:
        """`usual`, or the result of the code that `rare` builds if the condition holds."""
        before = self._block
        with self.when(condition):
            value, block = rare(), self._block
        edges = f"[{usual.name}, %{before}], [{value.name}, %{block}]"
        return self.compute(usual.type, f"phi {usual.type} {edges}")

    @contextmanager
    def forever(self) -> Iterator[Callable[[Value], None]]:
        """An endless loop. Yields a function that leaves it if a condition holds."""
        top, after = self._fresh("top"), self._fresh("after")

        def leave_if(condition: Value) -> None:
            stay = self._fresh("stay")
            self.do(f"br {condition}, label %{after}, label %{stay}")
            self._begin(stay)

        self.do(f"br label %{top}")
        self._begin(top)
        with self._scope():
            yield leave_if
        self.do(f"br label %{top}")
        self._begin(after)

    @contextmanager
    def loop(
        self,
        begin: Number,
        end: Number,
        step: int = 1,
        carried: list[Value] | None = None,
        may_be_empty: bool = True,
    ) -> Iterator[Value]:
        """A counted loop. The body updates `carried` in place, which then holds the results."""
        carried = [] if carried is None else carried
        if isinstance(begin, int) and isinstance(end, int):
            may_be_empty = begin >= end
            if 0 < end - begin <= step:
                yield self.coerce(begin)
                return
        top, after, before = self._fresh("top"), self._fresh("after"), self._block
        initial = [self.coerce(begin), *carried]
        if may_be_empty:
            self.do(f"br {initial[0] < end}, label %{top}, label %{after}")
        else:
            self.do(f"br label %{top}")
        self._begin(top)
        counter, *carried[:] = current = [Value(self, v.type, self._fresh("%v")) for v in initial]
        phis_at = len(self._lines)
        with self._scope():
            yield counter
            final = [counter + step, *carried]
            self.do(f"br {final[0] < end}, label %{top}, label %{after}")
        edges = [
            f"phi {first.type} [{first.name}, %{before}], [{last.name}, %{self._block}]"
            for first, last in zip(initial, final, strict=True)
        ]
        phis = [f"  {value.name} = {edge}" for value, edge in zip(current, edges, strict=True)]
        self._lines[phis_at:phis_at] = phis
        self._begin(after)
        if may_be_empty:
            carried[:] = [self.compute(v.type, e) for v, e in zip(final, edges, strict=True)][1:]


class Routine(Function):
    """A function that is compiled once per process, along with its first caller."""

    _numbers = itertools.count()

    def __init__(self, kind: str, result: str, parameters: Sequence[str]) -> None:
        super().__init__(Module(), f"{kind}.{next(self._numbers)}", result, parameters)
        self.library: Any = None
