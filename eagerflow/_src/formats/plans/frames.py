"""Turns TensorFlow 1's control flow into `If` and `While` steps.

There, `Switch` and `Enter` lead a value into a branch or a loop, and `Merge` and `Exit` lead it
out. So each node's *scope*, the branches and loops around it, follows from its inputs.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from eagerflow._src.formats.attributes import attribute_of
from eagerflow._src.formats.plans.steps import (
    MOST_NESTING,
    BadGraphError,
    Plan,
    Ref,
    Step,
    in_order,
    too_deep,
)
from eagerflow._src.formats.tensorflow_types.table_state import FRAME_TYPES

Scope = tuple[tuple[Any, Any], ...]  # For a branch its predicate and port; for a loop its name.
_LOOP = "loop"


def _passing(step: Step, *inputs: Ref) -> Step:
    """In place of `step`, one whose outputs are these."""
    return replace(step, type="IdentityN", inputs=list(inputs), attrs={}, notes={})


class _Frames:
    def __init__(self, steps: Sequence[Step]) -> None:
        self.steps = {step.name: step for step in steps}
        self.kinds = {s.name: FRAME_TYPES[s.type] for s in steps if s.type in FRAME_TYPES}
        self.scopes: dict[str, Scope] = {}  # Where each step runs.
        self.inner: dict[Ref, Scope] = {}  # For the outputs that lead into another scope.
        self.ends: dict[tuple[Scope, Hashable], list[Step]] = {}  # Of each conditional and loop.
        self.variables: dict[Scope, list[Step]] = {}  # The merges of each loop.
        for step in steps:
            self._place(step)

    def _scope_of(self, ref: Ref) -> Scope:
        return self.inner.get(ref) or self.scopes.get(ref[0], ())

    def _place(self, step: Step) -> None:
        kind, name = self.kinds.get(step.name), step.name
        entered = [(source, 0) for source in step.after if self.kinds.get(source) == "Enter"]
        scopes = [*map(self._scope_of, step.inputs + entered), *map(self.scopes.get, step.after)]
        scope: Scope = max(filter(None, scopes), key=len, default=())
        if len(scope) > MOST_NESTING:
            raise too_deep()
        self.scopes[name] = scope
        if kind == "Enter":
            self.inner[name, 0] = (*scope, (_LOOP, step.attrs["frame_name"]))
        elif kind == "Switch" and self.kinds.get(step.inputs[1][0]) != "LoopCond":
            predicate = step.inputs[1]
            while predicate[0] in self.steps and self.steps[predicate[0]].type == "Identity":
                predicate = self.steps[predicate[0]].inputs[0]  # One conditional uses both.
            self.inner |= {(name, port): (*scope, (predicate, port)) for port in (0, 1)}
        elif kind == "Merge" and "NextIteration" in map(self.kinds.get, step.sources):
            self.variables.setdefault(scope, []).append(step)
        elif kind in ("Merge", "Exit"):
            if not scope or (scope[-1][0] == _LOOP) != (kind == "Exit") or len(step.inputs) > 2:
                raise BadGraphError(f"node {name!r:.80} ({kind}) ends no branch or loop")
            self.scopes[name] = scope[:-1]
            # Two conditionals can share a predicate, but not a name scope.
            key = scope[-1] if kind == "Exit" else (scope[-1][0], name.rpartition("/")[0])
            self.ends.setdefault((scope[:-1], key), []).append(step)

    def structured(self) -> dict[str, Step]:
        original = dict(self.steps)
        for name, kind in self.kinds.items():
            if kind != "Merge":
                first = self.steps[name].inputs[0]
                self.steps[name] = _passing(self.steps[name], *[first] * (1 + (kind == "Switch")))
        for (scope, key), ends in sorted(self.ends.items(), key=lambda item: -len(item[0][0])):
            name = f"{ends[0].name}:whole"  # No node can have this name.
            if key[0] == _LOOP:  # type: ignore[index]
                whole, positions = self._loop(name, (*scope, key), ends, original)  # type: ignore[arg-type]
            else:
                whole, positions = self._conditional(name, scope, key[0], ends), range(len(ends))  # type: ignore[index]
            self.steps[name], self.scopes[name] = whole, scope
            for end, position in zip(ends, positions, strict=True):
                self.steps[end.name] = replace(_passing(end, (name, position)), after=[])
        return {name: step for name, step in self.steps.items() if not self.scopes[name]}

    def _inside(
        self, depth: int, roots: Iterable[Ref], given: Sequence[Ref] = ()
    ) -> tuple[Any, Any, Any]:
        """The deeper steps behind `roots`; and the tensors and steps that they wait for."""
        names, roots = {name for name, _ in given}, list(roots)

        def is_outside(name: str) -> bool:
            return len(self.scopes.get(name, ())) <= depth

        steps = in_order(self.steps, [n for n, _ in roots], lambda n: n in names or is_outside(n))
        used = [*roots, *[ref for step in steps for ref in step.inputs]]
        after = [name for step in steps for name in step.after if is_outside(name)]
        return steps, [ref for ref in used if is_outside(ref[0])], after

    def _conditional(self, name: str, scope: Scope, predicate: Ref, merges: list[Step]) -> Step:
        results: tuple[list[Ref], list[Ref]] = [], []
        for merge in merges:
            ports = [self._scope_of(ref)[len(scope) :][:1] for ref in merge.inputs]
            is_first_true = ports[0] == ((predicate, 1),) or ports[-1] == ((predicate, 0),)
            results[is_first_true].append(merge.inputs[0])
            results[not is_first_true].append(merge.inputs[-1])
        (false, *no), (true, *yes) = (self._inside(len(scope), refs) for refs in results)
        free = list(dict.fromkeys(no[0] + yes[0]))
        attrs = {
            "else_branch": Plan(name, free, false, results[0]),
            "then_branch": Plan(name, free, true, results[1]),
        }
        return whole_step(name, "If", [predicate, *free], no[1] + yes[1], attrs)

    def _loop(
        self, name: str, scope: Scope, exits: list[Step], original: dict[str, Step]
    ) -> tuple[Step, Any]:
        merges = self.variables.get(scope, [])
        carried = [(merge.name, 0) for merge in merges]
        switches = [original[end.inputs[0][0]] for end in exits]
        is_switched = all(self.kinds.get(switch.name) == "Switch" for switch in switches)
        if not is_switched or not {switch.inputs[0] for switch in switches} <= set(carried):
            raise BadGraphError(f"node {exits[0].name!r:.80} (Exit) is not given a loop's variable")
        ends = [sorted(m.inputs, key=lambda ref: self.kinds.get(ref[0]) != "Enter") for m in merges]
        initial, following = [pair[0] for pair in ends], [pair[-1] for pair in ends]
        holds = switches[0].inputs[1]
        (test, *first), (step, *second) = (
            self._inside(len(scope) - 1, refs, carried) for refs in ([holds], following)
        )
        free = list(dict.fromkeys(first[0] + second[0]))
        shapes = [m.notes.get("_output_shapes") for m in merges]
        attrs = {
            "cond": Plan(name, carried + free, test, [holds]),
            "body": Plan(name, carried + free, step, following + free),
            "output_shapes": [shape and attribute_of(shape)[0] for shape in shapes],
        }
        whole = whole_step(name, "While", initial + free, first[1] + second[1], attrs)
        return whole, [carried.index(switch.inputs[0]) for switch in switches]


def whole_step(name: str, type: str, inputs: Any, after: Any, attrs: dict[str, Any]) -> Step:
    return inheriting(Step(name, type, inputs, list(dict.fromkeys(after)), attrs))


def inheriting(step: Step) -> Step:
    """`step`, which cannot be built if a step of its functions cannot."""
    for plan in step.plans:
        step.unknown |= plan.unknown
        step.fault = step.fault or plan.fault
    return step


def structured(steps: list[Step], roots: Iterable[str]) -> list[Step]:
    """These steps, in order, with `If` and `While` for their frames. Roots in one are left out."""
    if not any(step.type in FRAME_TYPES for step in steps):
        return steps
    if broken := [step for step in steps if step.type in FRAME_TYPES and step.fault]:
        raise BadGraphError(broken[0].fault)
    frames = _Frames(steps)
    outermost = frames.structured()
    roots = [name for name in roots if name in outermost]
    return in_order(outermost, roots, lambda name: name not in frames.scopes)
