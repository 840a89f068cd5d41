"""Checks, before each call, that the Python state which a trace read is still the same."""

from __future__ import annotations

import keyword
from collections.abc import Callable, Sequence
from typing import Any

from eagerflow.core.subgraph import FunctionGraph
from eagerflow.core.tensor import SymbolicTensor
from eagerflow.tracing.guard_trees import (
    ALWAYS,
    ARRAY_DIFFERS,
    NAMES,
    STEPS,
    TENSOR_DIFFERS,
    Guard,
    TreeBuilder,
    brief,
    take,
)
from eagerflow.tracing.lookups import CONTAINERS, MISSING
from eagerflow.tracing.reads import Reads


class Guards:
    """All that one trace depends on. `check()` gives its hidden inputs, or None if it is stale."""

    def __init__(self, reads: Reads, graph: FunctionGraph, arguments: Sequence[Any]) -> None:
        reads.find_cells()
        self._roots = TreeBuilder(reads, graph).roots(arguments)
        self._graph, self._is_complete = graph, reads.is_complete and reads.is_repeatable
        self.needs_graph = reads.needs_graph

    def all(self) -> list[Guard]:
        return [guard for root in self._roots for guard in root.walk()]

    @property
    def advanced(self) -> list[Guard]:
        """Those that can never hold again, as the trace moved their values on."""
        roots = [root for root in self._roots if root.step == "root" or root.key() is not None]
        return [guard for root in roots for guard in root.walk() if guard.differs == ALWAYS]

    @property
    def constants(self) -> list[SymbolicTensor]:
        """Those that the hidden inputs replace."""
        return [constant for guard in self.all() if guard.is_fed for constant in guard.constants]

    def compile(self, explains: bool = False) -> Callable[[], Any]:
        """One flat function. If it `explains`, it gives the failing guard and the value there."""
        self._roots = [r for r in self._roots if r.step == "root" or r.key() is not None]
        names: dict[str, Any] = dict(NAMES)
        lines: list[str] = []
        hidden: list[str] = []

        def named(value: Any) -> str:  # Only names made here go into the text.
            names[name := f"c{len(names)}"] = value
            return name

        def emit(guard: Guard, owner: str, indent: str) -> None:
            value = f"v{len(lines)}"
            taken = STEPS[guard.step].format(owner, named(guard.key))
            if guard.step == "attribute" and _is_name(guard.key):
                taken = f"{owner}.{guard.key}"
            if explains:
                lines.append(f"{indent}at = {named(guard)}, MISSING")
            lines.append(f"{indent}{value} = {taken}")
            differs, expected = guard.differs, guard.expected
            if guard.is_fed and differs.startswith(ARRAY_DIFFERS):
                differs, expected = ARRAY_DIFFERS, expected[:2]
                for dtype in (constant.dtype for constant in guard.constants):
                    is_same = dtype.numpy == expected[0]
                    hidden.append(value if is_same else f"to_array({value}, {named(dtype)})")
            elif guard.is_fed:
                differs, expected = (
                    TENSOR_DIFFERS,
                    (guard.constants[0].dtype, guard.constants[0].dims),
                )
                hidden.append(value)
            if differs:
                failure = f"at[0], {value}" if explains else "None"
                lines.append(
                    f"{indent}if {differs.format(value, *map(named, expected))}: return {failure}"
                )
            if guard.step == "weak root":  # What has died cannot change.
                is_needed = any(inner.is_fed for inner in guard.walk())
                lines.append(f"{indent}if {'True' if is_needed else f'{value} is not None'}:")
                indent += " "
            for inner in guard.inner:
                emit(inner, value, indent)

        for root in self._roots:
            emit(root, "", "  ")
        result = (
            "None"
            if explains or not self._is_complete
            else f"({''.join(h + ', ' for h in hidden)})"
        )
        failure = "at" if explains else "None"
        text = [
            "def check():",
            " try:",
            *lines,
            f"  return {result}",
            f" except Exception: return {failure}",
        ]
        exec(compile("\n".join(text), "<eagerflow guards>", "exec"), names)
        return names.pop("check")  # type: ignore[no-any-return]

    def feed_tensors(self) -> bool:
        """Make captured tensors hidden inputs, if one of them has been replaced.

        Until then they are constants, which the compiler can fold.
        """
        waiting = [guard for guard in self.all() if guard.constants and not guard.is_fed]
        if not waiting or (self.compile(explains=True)() or [None])[0] not in waiting:
            return False
        for guard in waiting:
            guard.is_fed = True
        return True

    def change(self) -> tuple[str, str, str]:
        """The name of something that has changed, with what it was and what it is."""
        guard, value = self.compile(explains=True)() or (None, None)
        if guard is None:
            return "a debugger, or state that a called function advances,", "as traced", "not"
        if guard.differs == ALWAYS and isinstance(value, SymbolicTensor):
            raise ValueError(
                f"`{guard.label}` carries a tensor from one call of a traced function to the next, "
                f"which only a Variable can do. Make it one, and use `assign`.\n  {value.op.line}"
            )
        now = brief(value)
        return (
            f"`{guard.label}`",
            guard.was,
            now if now != guard.was else f"{now} (a different one)",
        )

    def report_to(self, reads: Reads) -> None:
        """Another trace is calling this one, and so depends on the same state."""

        def visit(guard: Guard, owner: Any) -> None:
            value = take(owner, guard.step, guard.key)
            if guard.step == "root" and isinstance(value, dict):
                reads.namespaces[id(value)] = value
            elif not guard.step.endswith("root"):
                step = "item" if guard.step == "entry" else guard.step
                reads.owner(owner).first.setdefault((step, guard.key), value)
            if guard.is_whole or not isinstance(value, CONTAINERS):
                reads.use(value, is_inspected=True)
            if id(value) in reads.watches and not guard.constants:
                reads.watches[id(value)].readers.add(None)
            for inner in guard.inner if value is not None and value is not MISSING else ():
                visit(inner, value)

        reads.inlined.add(self._graph)
        reads.is_repeatable &= not self.advanced
        reads.needs_graph |= self.needs_graph
        for root in self._roots:
            visit(root, None)


def _is_name(key: str) -> bool:
    return key.isascii() and key.isidentifier() and not keyword.iskeyword(key)
