"""A plan: the checked nodes of a function, a branch or a part of a graph, in an order to run."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from eagerflow._src.core.errors import DataLossError, NotFoundError, UnimplementedError
from eagerflow._src.formats.tensorflow_types.rows import UnsupportedNodeError
from eagerflow._src.formats.tensorflow_types.table_state import FRAME_TYPES

MOST_NESTING = 64  # Of calls, branches and loops.
MOST_NODES = 1_000_000  # In one function, once each call is replaced by what it calls.
VARIABLE_TYPES = ("Variable", "VariableV2", "VarHandleOp")
_PASSING = ("Identity", "IdentityN", "RefIdentity")

Ref = tuple[str, int]  # A node's name, and the position of one of its outputs.


class BadGraphError(DataLossError, ValueError):
    """A graph's nodes do not fit together, or it is beyond the limits."""


class UnknownTypesError(NotFoundError, UnimplementedError):
    """A graph has types that are not in the table. TensorFlow raises the first class."""


def source_of(input_name: str) -> str:
    """The node that an input such as "^a" or "a:1" comes from."""
    return input_name.removeprefix("^").partition(":")[0]


def ref_of(tensor_name: str) -> Ref:
    name, _, position = tensor_name.partition(":")
    if position and not position.isdecimal():
        raise BadGraphError(f"{tensor_name!r:.80} is not the name of a tensor")
    return name, int(position or 0)


@dataclass(slots=True, eq=False)
class Step:
    """One node. A function attribute is a `Plan`."""

    name: str
    type: str
    inputs: list[Ref]
    after: list[str] = field(default_factory=list)
    attrs: dict[str, Any] = field(default_factory=dict)
    notes: Mapping[str, Any] = field(default_factory=dict)  # The attributes' own messages.
    device: str = ""
    unknown: frozenset[str] = frozenset()  # The types, here or in its functions, that we lack.
    fault: str = ""  # Why else it cannot be built.

    @property
    def sources(self) -> list[str]:
        return [name for name, _ in self.inputs] + self.after

    @property
    def plans(self) -> list[Plan]:
        found: list[Plan] = []
        for value in self.attrs.values():
            items = value if type(value) is list else [value]
            found += items if items and type(items[0]) is Plan else ()
        return found


def require_supported(steps: Iterable[Step | Plan]) -> None:
    """One error names all the unknown types."""
    steps = list(steps)
    if unknown := sorted({type for step in steps for type in step.unknown}):
        listed = ", ".join(f"{type:.80}" for type in unknown)
        raise UnknownTypesError(f"the graph has op types that are not supported: {listed}.")
    if fault := next((step.fault for step in steps if step.fault), ""):
        raise UnsupportedNodeError(f"{fault}.")


def in_order(
    steps: Mapping[str, Step],
    roots: Iterable[str],
    is_given: Callable[[str], bool] = lambda name: False,
) -> list[Step]:
    """What the roots need, each after its inputs, except where a loop's next round comes in."""
    is_done: dict[str, bool] = {}
    ordered, rounds = [], list(roots)
    for root in rounds:
        pending = [(root, False)]
        while pending:
            name, is_ready = pending.pop()
            if is_ready:
                is_done[name] = True
                ordered.append(steps[name])
            elif name in is_done:
                if not is_done[name]:
                    raise BadGraphError(f"node {name!r:.80} depends on itself")
            elif not is_given(name):
                if name not in steps:
                    user = next((f"node {n!r:.80}" for n, ready in pending[::-1] if ready), "it")
                    raise BadGraphError(f"{user} has the unknown input {name!r:.80}")
                is_done[name] = False
                pending.append((name, True))
                is_merge = FRAME_TYPES.get(steps[name].type) == "Merge"
                for source in reversed(steps[name].sources):
                    if is_merge and source in steps and steps[source].type.endswith("Iteration"):
                        rounds.append(source)
                    else:
                        pending.append((source, False))
    return ordered


@dataclass(eq=False)
class Plan:
    name: str
    parameters: list[Ref]
    steps: list[Step]
    results: list[Ref]
    effects: list[str] = field(default_factory=list)  # Steps that run whatever is wanted.
    exact: Any = None  # The node of ours that it is the same as; see `graph_def_exact.py`.

    def __post_init__(self) -> None:
        inner = [plan for step in self.steps for plan in step.plans]
        self.depth: int = 1 + max((plan.depth for plan in inner), default=0)
        self.size: int = len(self.steps) + sum(plan.size for plan in inner)
        self.types: set[str] = {s.type for s in self.steps}.union(*[p.types for p in set(inner)])
        if self.depth > MOST_NESTING:
            raise too_deep()
        if self.size > MOST_NODES:
            raise BadGraphError(f"{self.name:.80} has more than {MOST_NODES:,} nodes in all")
        self.unknown = frozenset[str]().union(*[step.unknown for step in self.steps])
        self.fault = next((step.fault for step in self.steps if step.fault), "")
        self._by_name = {step.name: step for step in self.steps}

    def needs(self, wanted: Collection[int] | None) -> tuple[list[Step], dict[str, set[int]]]:
        """The steps behind these results and the effects, and the outputs in use by name."""
        used: dict[str, set[int]] = {name: set() for name in self.effects}
        for position, (name, index) in enumerate(self.results):
            if wanted is None or position in wanted:
                used.setdefault(name, set()).add(index)
        steps = []
        for step in reversed(self.steps):
            if step.name in used:
                steps.append(step)
                for name, index in step.inputs:
                    used.setdefault(name, set()).add(index)
                for name in step.after:
                    used.setdefault(name, set())
        return steps[::-1], used

    def uses(self, wanted: Collection[int] | None) -> set[int]:
        _, used = self.needs(wanted)
        return {n for n, (name, i) in enumerate(self.parameters) if i in used.get(name, ())}

    def passes_on(self, position: int) -> bool:
        name, index = self.results[position]
        while (
            (step := self._by_name.get(name)) and step.type in _PASSING and "rule" not in step.attrs
        ):
            name, index = step.inputs[index]
        return (name, index) == self.parameters[position]


def too_deep() -> BadGraphError:
    return BadGraphError(f"its calls, branches and loops nest more than {MOST_NESTING} deep")
