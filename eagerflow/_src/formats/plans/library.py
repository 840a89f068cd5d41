"""Checks a `GraphDef`'s nodes and functions against the table, and makes plans of them."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from eagerflow._src.core.errors import OpError
from eagerflow._src.formats.attributes import attribute_of
from eagerflow._src.formats.graph_def_exact import EXACT, EXACT_FUNCTION, EXACT_NODE
from eagerflow._src.formats.plans.frames import inheriting, structured
from eagerflow._src.formats.plans.steps import (
    MOST_NESTING,
    BadGraphError,
    Plan,
    Ref,
    Step,
    in_order,
    ref_of,
    too_deep,
)
from eagerflow._src.formats.tensorflow_types.definitions import definition_of
from eagerflow._src.formats.tensorflow_types.table import TYPES

_GRADIENT = "_gradient_op_type"
_MESSAGE_FIELDS = {"string": "s", "int": "i", "float": "f", "bool": "b"}


class _Attributes(NamedTuple):
    skipped: set[str]  # Nothing depends on these.
    needed: set[str]
    free: set[str]  # These may have any value.


@functools.cache
def _attributes(type: str) -> _Attributes:

    row, definition = TYPES[type], definition_of(type)
    counts = {
        a.count or a.type for a in definition.inputs + definition.outputs if a.count is not None
    }
    skipped = {*row.hints.split(), *definition.of_inputs} - {*row.honoured, *counts}
    needed = definition.kinds.keys() & row.honoured - definition.defaults.keys()
    optional = {name for name, p in row.parameters.items() if p.default is not p.empty}
    free = skipped | counts | {*row.honoured}
    return _Attributes(skipped, needed - optional, free)


def check_attributes(type: str, attrs: dict[str, Any]) -> dict[str, Any]:
    """`attrs` with the defaults. One that the row does not honour must have its default."""
    defaults, (_, needed, free) = definition_of(type).defaults, _attributes(type)
    for name in attrs.keys() - free:
        if name not in defaults:
            raise ValueError(f"its attribute {name!r:.80} is not supported")
        if attrs[name] != defaults[name]:
            raise ValueError(f"{name}={attrs[name]!r:.80} is not supported")
    if missing := needed - attrs.keys():
        raise ValueError(f"it lacks the attribute {min(missing)!r}")
    return defaults | attrs


class Library:
    """The functions of one `GraphDef`. Each is read once, when something first refers to it."""

    def __init__(self, graph_def: Any) -> None:
        self.producer: int = graph_def.versions.producer
        self._graph_def = graph_def
        self._functions = {each.signature.name: each for each in graph_def.library.function}
        gradients = graph_def.library.registered_gradients
        self._rules = {each.registered_op_type: each.gradient_func for each in gradients}
        self._plans: dict[str, Plan] = {}
        self._open: list[str] = []

    @functools.cached_property
    def steps(self) -> dict[str, Step]:
        """Those of the graph itself."""
        return self._steps(self._graph_def.node)

    def part(
        self, feeds: Sequence[Ref], fetches: Sequence[Ref], targets: Sequence[str] = ()
    ) -> Plan:
        """What the graph would run for these fetches and targets."""
        fed, roots = {name for name, _ in feeds}, [*[name for name, _ in fetches], *targets]
        steps = structured(in_order(self.steps, roots, fed.__contains__), roots)
        return Plan("the graph", list(feeds), steps, list(fetches), list(targets))

    def function(self, name: str) -> Plan:
        if name not in self._plans:
            if name in self._open:
                raise BadGraphError(f"the function {name!r:.80} calls itself")
            if name not in self._functions:
                raise BadGraphError(f"there is no function {name!r:.80}")
            if len(self._open) > MOST_NESTING:
                raise too_deep()
            self._open.append(name)
            try:
                self._plans[name] = self._function(self._functions[name])
            finally:
                self._open.pop()
        return self._plans[name]

    def parameter_dtypes(self, name: str) -> list[int]:
        return [argument.type for argument in self._functions[name].signature.input_arg]

    def _function(self, message: Any) -> Plan:
        signature = message.signature
        parameters = [(f"{argument.name}:", 0) for argument in signature.input_arg]
        steps = self._steps(message.node_def, message)
        results = [self._ref(message.ret.get(a.name, ""), steps) for a in signature.output_arg]
        effects = sorted(message.control_ret.values()) or [
            name for name, step in steps.items() if _is_only_an_effect(step)
        ]
        roots, given = [*effects, *[name for name, _ in results]], {n for n, _ in parameters}
        ordered = structured(in_order(steps, roots, given.__contains__), roots)
        exact = steps[EXACT_NODE].notes.get(EXACT_FUNCTION) if EXACT_NODE in steps else None
        return Plan(signature.name, parameters, ordered, results, effects, exact)

    def _steps(self, nodes: Sequence[Any], function: Any = None) -> dict[str, Step]:
        steps = {node.name: self._step(node) for node in nodes}
        if len(steps) < len(nodes):
            raise BadGraphError("the graph has two nodes with one name")
        for node, step in zip(nodes, steps.values(), strict=True):
            for name in node.input:
                if not name.startswith("^"):
                    step.inputs.append(ref_of(name) if function is None else self._ref(name, steps))
                elif function is None or name[1:] in steps:  # Else it waits for an argument.
                    step.after.append(name[1:])
            if not (step.fault or step.unknown or EXACT in step.notes):
                try:
                    definition_of(step.type).grouped(step.inputs, step.attrs)
                except (ValueError, TypeError) as error:
                    step.fault = _fault(step, error)
        return steps

    def _ref(self, text: str, steps: dict[str, Step]) -> Ref:
        """In a function, a tensor is an argument's name or "node:output:position"."""
        name, _, rest = text.partition(":")
        if not rest:
            return f"{name}:", 0
        output, position = ref_of(rest)
        step = steps.get(name)
        if step is None or step.unknown or step.fault:
            return name, position
        if step.type == "PartitionedCall" and step.attrs["f"].name == step.notes.get("type"):
            names = [a.name for a in self._functions[step.attrs["f"].name].signature.output_arg]
            lengths: Iterable[tuple[str, Any]] = zip(names, [1] * len(names), strict=True)
        else:
            outputs = definition_of(step.type).outputs
            if outputs and outputs[0].name == output:
                return name, position
            lengths = [(argument.name, argument.length(step.attrs)) for argument in outputs]
        for own, length in lengths:
            if own == output:
                return name, position
            position += length or 0
        raise BadGraphError(f"node {name!r:.80} has no output {output!r:.80}")

    def _step(self, node: Any) -> Step:
        step = Step(node.name, node.op, [], notes=node.attr, device=node.device)
        if EXACT in step.notes:
            if step.notes[EXACT].WhichOneof("value") != "list":
                step.fault = f"{node.name} ({node.op}) holds Python code or state"
        elif step.type in TYPES:
            try:
                step.attrs = check_attributes(step.type, self._decoded(step))
            except BadGraphError:
                raise
            except (OpError, ValueError, TypeError) as error:
                step.fault = _fault(step, error)
            if step.type == "IdentityN" and _GRADIENT in step.notes:
                rule = self._rules.get(attribute_of(step.notes[_GRADIENT]))
                step.attrs |= {"rule": rule} if rule else {}
        elif step.type in self._functions:  # The first form of a call.
            step.type, step.attrs = "PartitionedCall", {"f": self.function(step.type)}
            step.notes = {"type": node.op}
        else:
            step.unknown = frozenset([step.type])
        return inheriting(step)

    def _decoded(self, step: Step) -> dict[str, Any]:
        attrs, skipped, kinds = {}, _attributes(step.type).skipped, definition_of(step.type).kinds
        for name in step.notes:
            # A name that starts with an underscore is a note, and no part of the definition.
            if name in skipped or name.startswith("_"):
                continue
            message, kind = step.notes[name], kinds.get(name, "")
            field = "list" if kind.startswith("list") else _MESSAGE_FIELDS.get(kind, kind)
            if kind and message.WhichOneof("value") != field:
                raise ValueError(f"its attribute {name!r} is not of the kind {kind}")
            attrs[name] = value = attribute_of(message)
            if kind == "func":
                attrs[name] = self.function(value.name)
            elif kind == "list(func)":
                attrs[name] = [self.function(each.name) for each in message.list.func]
        return attrs


def _is_only_an_effect(step: Step) -> bool:
    """Functions of the first form do not list their effects."""
    if step.type not in TYPES or EXACT in step.notes:
        return False
    return definition_of(step.type).is_stateful and not definition_of(step.type).outputs


def _fault(step: Step, error: Exception) -> str:
    return f"cannot import node {step.name!r:.200} ({step.type}): {error!s:.200}".rstrip(".")
