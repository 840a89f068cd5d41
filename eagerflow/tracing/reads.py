"""Follows the user's code as it is traced, and notes the Python state that it reads.

Python reports each line that is about to run, and the line's chains are followed here without
running any code. So a branch that is not taken adds nothing, and no source text is needed.
"""

from __future__ import annotations

import gc
import sys
import threading
import types
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from eagerflow.core.context import state
from eagerflow.core.convert import convert
from eagerflow.core.source import SourceLine
from eagerflow.core.tensor import Operand, SymbolicTensor
from eagerflow.tracing.autograph.syntax import PREFIX
from eagerflow.tracing.chains import Chain, Step, chains_of
from eagerflow.tracing.lookups import (
    CONTAINERS,
    MISSING,
    has_settings,
    is_generated,
    is_generator,
    is_library,
    items_of,
    look,
    may_gain,
)
from eagerflow.tracing.user_code import is_user_file
from eagerflow.tracing.watching import Watch, is_plain_tensor

_KEYS = (str, int, bool, bytes, float, type(None))
_ONLY_WRITES = {"append", "appendleft", "extend", "add", "insert", "update", "clear", "discard"}
_SHAPE_ATTRIBUTES = {"shape", "dtype", "ndim", "size"}
_NO_DRAWS = {"seed", "getstate", "setstate", "get_state", "set_state", "bit_generator"}
# Code that mentions one of these may fail, or act differently, outside a graph.
_GRAPH_NAMES = {
    "gradients", "hessians", "graph", "op", "get_default_graph", "executing_eagerly",
    "inside_function",
}  # fmt: skip
_CONTENTS = ("attribute", "cell_contents")
_CONVERT = convert.__code__


@dataclass(eq=False)
class Owner:
    """An object that the trace looked into."""

    value: Any
    first: dict[tuple[str, Any], Any] = field(default_factory=dict)  # By step: what was there.
    written: set[tuple[str, Any]] = field(default_factory=set)
    items: list[tuple[Any, Any]] | None = None  # A container's, if it was used as a whole.
    size: int | None = None  # A container's, before the trace called a method of it.
    # By step: for each line that took it, whether it also wrote there.
    lines: dict[tuple[str, Any], dict[int, bool]] = field(default_factory=dict)
    inherited: set[tuple[str, Any]] = field(default_factory=set)  # Read before they were written.

    def read(self, step: tuple[str, Any], value: Any, line: int) -> None:
        self.first.setdefault(step, value)
        self.lines.setdefault(step, {}).setdefault(line, False)
        if step not in self.written:
            self.inherited.add(step)

    def write(self, step: tuple[str, Any], line: int) -> None:
        self.written.add(step)
        self.lines.setdefault(step, {})[line] = True


@dataclass(eq=False)
class ArrayUse:
    """An array is only an operand if each time it was named, it became a tensor."""

    value: Any
    content: bytes
    mentions: int = 0
    conversions: list[tuple[int, Watch]] = field(default_factory=list)  # With the mentions so far.
    is_inspected: bool = False


class _Active(threading.local):
    reads: Reads | None = None


active = _Active()


class Reads:
    """What one trace has read."""

    def __init__(self) -> None:
        self.owners: dict[int, Owner] = {}
        self.namespaces: dict[int, dict[str, Any]] = {}
        self.arrays: dict[int, ArrayUse] = {}
        self.watches: dict[int, Watch] = {}
        self.inlined: set[Any] = set()  # The graphs of the traced functions that it called.
        self.draw: SourceLine | None = None  # Where it drew a random number outside the graph.
        # Containers that grew in a tensor branch or loop, each with the error for reading it.
        self.unsure: dict[int, tuple[Any, Exception]] = {}
        self._refusal: Exception | None = None
        self.is_complete = self.needs_graph = False
        self.is_repeatable = True
        self._codes: set[types.CodeType] = set()
        self._searched: set[tuple[int, Any]] = set()
        # Each frame with free variables, and their values when it read or set them.
        self._closures: list[tuple[types.FrameType, dict[tuple[str, str, int], Any]]] = []
        self._debugger: Any = None
        self._tracer: Any = None

    @contextmanager
    def recording(self) -> Iterator[None]:
        outer, previous, tracer = active.reads, sys.gettrace(), self._on_call
        self._debugger = outer._debugger if outer else previous
        self._tracer, active.reads = tracer, self
        sys.settrace(tracer)
        try:
            yield
        finally:
            self.is_complete = sys.gettrace() is tracer  # A breakpoint takes over.
            if self.is_complete or sys.gettrace() is None:
                sys.settrace(previous)
            active.reads, self._tracer = outer, None
            converted = [watch for use in self.arrays.values() for _, watch in use.conversions]
            for watch in (*self.watches.values(), *converted):
                watch.close()
        if self._refusal is not None:
            raise self._refusal

    def _on_call(self, frame: types.FrameType, event: str, argument: Any) -> Any:
        code = frame.f_code
        if is_user_file(code.co_filename):
            return None if is_generated(frame) else self._follower(frame)
        if code is _CONVERT and self.arrays and id(frame.f_locals["value"]) in self.arrays:
            return self._on_conversion
        return None

    def _on_conversion(self, frame: types.FrameType, event: str, result: Any) -> Any:
        if event == "return" and is_plain_tensor(result):
            use = self.arrays[id(frame.f_locals["value"])]
            use.conversions.append((use.mentions, Watch(result)))
        return self._on_conversion

    def _pass_on(self, debugger: Any, frame: types.FrameType, event: str, argument: Any) -> Any:
        """A debugger or a coverage tool still sees the user's code."""
        following = debugger(frame, event, argument)
        sys.settrace(self._tracer)
        return following

    def _follower(self, first_frame: types.FrameType) -> Any:
        """The function that Python calls for each line of one frame."""
        chains, free = chains_of(first_frame.f_code), first_frame.f_code.co_freevars
        debugger = self._debugger and self._pass_on(self._debugger, first_frame, "call", None)
        pending: Sequence[Chain] = ()
        noted: dict[tuple[str, str, int], Any] = {}
        self.needs_graph |= not _GRAPH_NAMES.isdisjoint(first_frame.f_code.co_names)
        if free or first_frame.f_code not in self._codes:
            self._codes.add(first_frame.f_code)
            self._closures.append((first_frame, noted))

        def on_event(frame: types.FrameType, event: str, argument: Any) -> Any:
            nonlocal pending, debugger
            if active.reads is not self:  # A generator has outlived the trace.
                return None
            now, later = chains.from_offset(frame.f_lasti) if event == "line" else ((), ())
            local = frame.f_locals if now or pending else {}
            ends: list[Any] = []
            for kind, name, steps in (*pending, *now):
                if kind == "result":
                    self.follow_from_any(ends, steps, frame, local)
                elif kind.endswith("global"):
                    self.namespaces[id(frame.f_globals)] = frame.f_globals
                    step = Step("item" if kind == "global" else "set item", name)
                    ends.append(self.follow(frame.f_globals, (step, *steps), frame, local))
                elif not name.startswith(PREFIX):
                    value = local.get(name, MISSING) if kind == "local" else MISSING
                    if name in free:
                        noted.setdefault((kind, name, frame.f_lineno), value)
                    ends.append(self.follow(value, steps, frame, local))
            pending, caller = later, frame.f_back
            if event == "return" and type(argument) not in _KEYS and caller:
                self._returned(argument, caller)
            debugger = debugger and self._pass_on(debugger, frame, event, argument)
            return on_event

        return on_event

    def _returned(self, value: Any, frame: Any) -> None:
        """Follow the user's chain from a result, which a library may be about to pass on."""
        is_direct = is_user_file(frame.f_code.co_filename)
        while frame and not is_user_file(frame.f_code.co_filename):
            frame = frame.f_back
        if frame and (steps := chains_of(frame.f_code).after(frame.f_lasti)):
            if is_direct:
                self.follow(value, steps, frame, frame.f_locals)
            elif steps[0].kind == "attribute":
                self.follow_from_any([value], steps, frame, frame.f_locals)

    def owner(self, value: Any) -> Owner:
        return self.owners.get(id(value)) or self.owners.setdefault(id(value), Owner(value))

    def follow_from_any(
        self, values: Sequence[Any], steps: Sequence[Step], frame: types.FrameType, local: Any
    ) -> None:
        """A chain starts at a result, as in `table.get(name).rate`: one of `values`, or in them."""
        for value in values:
            cls = type(value)
            if value is MISSING or cls in _KEYS or issubclass(cls, Operand | np.ndarray):
                continue
            if (id(value), steps) in self._searched or is_library(value):
                continue
            self.owner(value)  # Keeps its id from being used again.
            self._searched.add((id(value), steps))
            if look(value, "attribute", steps[0].key)[1] is not MISSING:
                self.follow(value, steps, frame, local)
            if issubclass(cls, CONTAINERS):
                self.follow_from_any([item for _, item in items_of(value)], steps, frame, local)

    def follow(self, value: Any, steps: Sequence[Step], frame: types.FrameType, local: Any) -> Any:
        """Take the steps of a chain; use what they lead to, and give it."""
        for kind, key, is_variable in steps:
            cls, key = type(value), local.get(key, MISSING) if is_variable else key
            if value is MISSING or cls is SymbolicTensor:
                self.needs_graph |= cls is SymbolicTensor and type(key) is str and key == "name"
                return None
            if kind == "optional":
                self.use(value)
                kind = "attribute"
            if is_generator(value) and kind == "attribute" and key not in _NO_DRAWS:
                self._drew(frame)
                return None
            if cls is np.ndarray and kind == "attribute" and key in _SHAPE_ATTRIBUTES:
                self.use(value, mentions=0)
                return None
            if issubclass(cls, CONTAINERS) and kind == "attribute" and key in _ONLY_WRITES:
                if self.owner(value).size is None:
                    self.owner(value).size = len(value)
                return None
            if id(value) in self.unsure and not issubclass(cls, dict):
                break
            if type(key) not in (_KEYS if kind.endswith("item") else (str,)):
                break
            if is_library(value):
                if not issubclass(cls, types.ModuleType) or kind != "attribute":
                    break
                value = (
                    np.random if value is np and key == "random" else vars(value).get(key, MISSING)
                )
            elif kind.startswith("set "):
                step = kind.split()[-1], key
                if "changed" in kind:
                    self.step(value, *step, frame.f_lineno)
                self.owner(value).write(step, frame.f_lineno)
                return None
            else:
                found = self.step(value, kind, key, frame.f_lineno)
                if found is MISSING:
                    break
                value = found
        if type(value) in (types.MethodType, types.BuiltinMethodType):
            if is_generator(value.__self__) and value.__name__ not in _NO_DRAWS:
                self._drew(frame)
            value = value.__self__
        self.use(value)
        return value

    def has_tested(self, value: Any, key: Any) -> bool:
        """Whether the code may have looked at this attribute, item or cell so far."""
        owner = self.owners.get(id(value)) or Owner(value)
        is_read = any(key == read for _, read in owner.first) or owner.items is not None
        return is_read or isinstance(value, types.CellType)

    def _drew(self, frame: types.FrameType) -> None:
        if state.graph is not None:
            self.draw = self.draw or SourceLine(frame.f_code, frame.f_lineno)

    def step(self, owner: Any, kind: str, key: Any, line: int = 0) -> Any:
        """Take one step, and note where it led the first time."""
        kind, found = look(owner, kind, key)
        if found is not MISSING:
            self.owner(owner).read((kind, key), found, line)
        elif kind == "attribute" and may_gain(owner, key):
            self.owner(owner).first.setdefault(("optional", key), MISSING)
        if has_settings(owner):
            self.use(owner)
        return found

    def use(self, value: Any, mentions: int = 1, is_inspected: bool = False) -> None:
        """Code may do anything with this value."""
        cls = type(value)
        if issubclass(cls, Operand):
            if is_plain_tensor(value) and id(value) not in self.watches:
                self.watches[id(value)] = Watch(value)
        elif cls is np.ndarray:
            if id(value) not in self.arrays:
                self.arrays[id(value)] = ArrayUse(value, value.tobytes())
            self.arrays[id(value)].mentions += mentions
            self.arrays[id(value)].is_inspected |= is_inspected
        elif id(value) in self.unsure:
            self._refusal = self.unsure[id(value)][1]
        elif issubclass(cls, CONTAINERS):
            if (owner := self.owner(value)).items is None:
                owner.items = items_of(value)
                for _, item in owner.items:
                    if type(item) not in _KEYS:
                        self.use(item, is_inspected=True)
        elif cls not in _KEYS and has_settings(value) and self.owner(value).items is None:
            self.owner(value).items = []
            for name, item in list(getattr(value, "__dict__", {}).items()):
                if not isinstance(item, list | dict):  # Those hold its state, not its settings.
                    self.use(self.step(value, "attribute", name), is_inspected=True)

    def _find_defaults(self, function: types.FunctionType) -> None:
        """A container or an array may have been reached as the default of an argument."""
        for name in ("__defaults__", "__kwdefaults__"):
            defaults = getattr(function, name)
            for key, value in items_of(defaults or ()):
                if id(value) in self.owners or id(value) in self.arrays:
                    self.owner(function).first["attribute", name] = defaults
                    self.owner(defaults).first["item", key] = value

    def find_cells(self) -> None:
        """Only a frame that has finished tells which function, and so which cells, it ran with."""
        holders: dict[int, tuple[Any, int]] = {}
        for frame, values in self._closures:
            functions = [f for f in gc.get_referents(frame) if type(f) is types.FunctionType]
            function: Any = next((f for f in functions if f.__code__ is frame.f_code), None)
            if function is None:
                continue
            # The first function to hold a cell outlives those that it made, such as its blocks.
            original = vars(function).get("original", function)
            self._find_defaults(original)
            for number, cell in enumerate(original.__closure__ or ()):
                holders.setdefault(id(cell), (original, number))
            for (kind, name, line), value in values.items():
                cell = function.__closure__[frame.f_code.co_freevars.index(name)]
                if kind == "set local":
                    self.owner(cell).write(_CONTENTS, line)
                elif id(cell) in holders and value is not MISSING:
                    self.owner(cell).read(_CONTENTS, value, line)
                    holder, number = holders[id(cell)]
                    self.owner(holder).first["cell", number] = cell
