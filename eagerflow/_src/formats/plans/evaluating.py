"""Applies a plan's steps as our ops, eagerly or in the graph that is being built."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import eagerflow as tf
from eagerflow._src.autodiff.custom import with_gradient
from eagerflow._src.core import shapes
from eagerflow._src.core.context import overridden
from eagerflow._src.core.convert import convert
from eagerflow._src.core.dispatch import wrap
from eagerflow._src.core.errors import OpError, UnimplementedError
from eagerflow._src.core.op import Op
from eagerflow._src.core.storage import UNSET, Slot
from eagerflow._src.core.tensor import Array, SymbolicTensor, Tensor
from eagerflow._src.core.tensor_shape import as_dims
from eagerflow._src.core.variable import (
    Variable,
    VariableAggregation,
    VariableSynchronization,
    write_slot,
)
from eagerflow._src.formats.attributes import attribute_of
from eagerflow._src.formats.graph_def_exact import EXACT, replay_exact
from eagerflow._src.formats.plans.library import Library
from eagerflow._src.formats.plans.steps import (
    BadGraphError,
    Plan,
    Ref,
    Step,
    ref_of,
    require_supported,
)
from eagerflow._src.formats.tensorflow_types.definitions import definition_of
from eagerflow._src.formats.tensorflow_types.rows import UnsupportedNodeError, known
from eagerflow._src.formats.tensorflow_types.table import TYPES

UNSHARED = ("", "cd2c89b7-88b7-44c8-ad83-06c2a9158347")  # TensorFlow's name for "anonymous".
_SHAPES = "_output_shapes"
_FAILURES = OpError, ValueError, TypeError, LookupError, AttributeError, ArithmeticError
Wanted = Collection[int] | None


def variable_around(slot: Slot, trainable: bool) -> Variable:
    """It takes the slot's array as it is, without a copy."""
    variable = object.__new__(Variable)
    variable._adopt(slot, trainable, None, VariableSynchronization.AUTO, VariableAggregation.NONE)
    return variable


class Rule(NamedTuple):
    """A custom gradient that TensorFlow saved."""

    function: str
    captures: list[Any]  # Each a value, or the name of a tensor beside the rule's node.
    gives: list[bool]  # For each input, whether it has a gradient.


def _named(name: str, values: dict[Ref, Any]) -> Any:
    ref = ref_of(name)
    return values[ref if ref in values else (f"{ref[0]}:", 0)]


@dataclass
class _Callee:
    evaluator: Evaluator
    plan: Plan

    def __call__(self, arguments: Sequence[Any], wanted: Wanted = None) -> list[Any]:
        return self.evaluator.run(self.plan, arguments, wanted)

    def uses(self, wanted: Wanted) -> set[int]:
        return self.plan.uses(wanted)

    def passes_on(self, position: int) -> bool:
        return self.plan.passes_on(position)


class Evaluator:
    """Its variables and tables are eager ones. `inside` checks the path of a file to read."""

    trusts_shapes = True  # Those that the nodes state, which may say more than inference here.

    def __init__(self, library: Library, inside: Callable[[str], str] | None = None) -> None:
        self.library, self.inside = library, inside
        self.rule_of: Callable[[str], Rule | None] = lambda function: None
        self.shared: dict[Any, Any] = {}
        self.node_name = "Variable"
        self._uses_exact_forms = True

    def run(self, plan: Plan, arguments: Sequence[Any], wanted: Wanted = None) -> list[Any]:
        """The results. Those that are not wanted may be None."""
        if len(arguments) != len(plan.parameters):
            raise BadGraphError(f"{plan.name:.80} does not take {len(arguments)} arguments")
        if plan.exact is not None and self._uses_exact_forms:
            results = replay_exact(plan.exact, arguments, self.state_of)
            if len(results) == len(plan.results):  # Else TensorFlow has added some for a gradient.
                return results
        steps, used = plan.needs(wanted)
        values = dict(zip(plan.parameters, arguments, strict=True))
        for step in steps:
            for position, value in enumerate(self.build(step, values, used[step.name])):
                values.setdefault((step.name, position), value)
        for position, ref in enumerate(plan.results):
            if ref not in values and (wanted is None or position in wanted):
                raise BadGraphError(f"{plan.name:.80} gives {ref[0]!r:.80}, which has no value")
        return [values.get(ref) for ref in plan.results]

    def build(self, step: Step, values: dict[Ref, Any], wanted: Wanted) -> Any:
        """A step's outputs. Whatever goes wrong, the error names the innermost node."""
        try:
            inputs = [values[ref] for ref in step.inputs]
            if EXACT in step.notes and self._uses_exact_forms:
                return replay_exact(step.notes[EXACT], inputs, self.state_of)
            if "rule" in step.attrs and (rule := self.rule_of(step.attrs["rule"])):
                return self._with_rule(rule, inputs, values)
            outputs = self.applied(step.type, inputs, step.attrs, wanted)
            if self.trusts_shapes and any(map(_is_vague, outputs)) and _SHAPES in step.notes:
                _refine(outputs, attribute_of(step.notes[_SHAPES]))
            return outputs
        except _FAILURES as error:
            if getattr(error, "names_node", False):
                raise
            kind = UnsupportedNodeError if isinstance(error, UnimplementedError) else BadGraphError
            text = str(error) if isinstance(error, OpError | ValueError) else repr(error)
            cause = text[:300].partition("\n")[0]
            named: Any = kind(f"cannot import node {step.name!r:.200} ({step.type}): {cause}")
            named.names_node = True
            raise named from error

    def applied(self, type: str, inputs: list[Any], attrs: dict[str, Any], wanted: Wanted) -> Any:
        row, definition = TYPES[type], definition_of(type)
        if "wanted" in row.parameters:
            attrs = {name: self._callable(value) for name, value in attrs.items()}
        else:
            kept = len(inputs) if "variables" in row.parameters else int("target" in row.parameters)
            inputs[kept:] = [x.read() if isinstance(x, Variable) else x for x in inputs[kept:]]
        result = row.built(self, definition.grouped(inputs, attrs), attrs, wanted)
        outputs = list(result) if isinstance(result, list | tuple) else [result]
        is_counted = all(argument.count is None for argument in definition.outputs)
        return outputs[: len(definition.outputs)] if is_counted else outputs

    def _callable(self, value: Any) -> Any:
        if isinstance(value, list):
            return list(map(self._callable, value))
        return _Callee(self, value) if isinstance(value, Plan) else value

    def _with_rule(self, rule: Rule, inputs: list[Any], values: dict[Ref, Any]) -> list[Any]:
        """TensorFlow passes a block's results and sources on, and has a function for them all."""
        positions = [n for n, x in enumerate(inputs) if isinstance(x, Tensor | Variable)]
        sources = [convert(inputs[n]) for n in positions]

        def backward(*seeds: Tensor) -> list[Any]:
            require_supported([plan := self.library.function(rule.function)])
            captured = [_named(x, values) if isinstance(x, str) else x for x in rule.captures]
            found = iter(self.run(plan, [*seeds, *captured]))
            return [next(found) if is_given else None for is_given in rule.gives]

        passed = dict(zip(positions, with_gradient(sources, sources, backward), strict=True))
        return [passed[n] if isinstance(x, Tensor) else x for n, x in enumerate(inputs)]

    def state_of(self, holder: Any) -> Any:
        if not isinstance(holder, Variable):
            raise ValueError("an input is not a variable")
        return holder

    def constant(self, value: Any) -> Tensor:
        return wrap(value)

    def placeholder(self, dtype: Any, shape: Any) -> Tensor:
        raise ValueError("it is needed, but is not an input")

    def placeholder_with_default(self, default: Tensor, shape: Any) -> Tensor:
        return default

    def once(self, shared: tuple[str, str], make: Callable[[], Any]) -> Any:
        """Nodes with one shared name stand for one variable or table."""
        if shared[1] in UNSHARED:
            return make()
        if shared not in self.shared:
            self.shared[shared] = make()
        return self.shared[shared]

    def variable(self, dtype: Any, shape: Any, shared: tuple[str, str], restarts: Any) -> Any:
        slot = Slot(f"{self.node_name}:0", as_dims(shape), dtype)
        return self.once(shared, lambda: variable_around(slot, trainable=False))

    def table(self, kind: Any, key_dtype: Any, value_dtype: Any, shared: Any) -> Any:
        return self.once(shared, lambda: kind(key_dtype, value_dtype))

    def assign(self, op: Op, variable: Any, *inputs: Tensor, **attrs: Any) -> Any:
        found = self.state_of(variable)
        return write_slot(op, getattr(found, "slot", found), *inputs, **attrs)

    def is_initialized(self, variable: Any) -> Tensor:
        return tf.constant(variable.slot.cell.get() is not UNSET)

    def file_path(self, filename: Tensor) -> str:
        if self.inside is None:
            raise UnsupportedNodeError("only a saved model may read files, and only its own")
        return self.inside(os.fsdecode(known(filename, "file name")))

    def restored(self, key: str) -> Array:
        raise UnsupportedNodeError("a graph cannot read checkpoints; use Saver or Checkpoint")

    def run_now(self, plan: Plan, arguments: Sequence[Any]) -> list[Any]:
        """For what fills a model's variables and tables. Without loops, it is sure to end."""
        if not plan.types.isdisjoint(["While", "StatelessWhile"]):
            raise UnsupportedNodeError(f"{plan.name:.80} runs a loop while the model is loaded.")
        self._uses_exact_forms = False  # They could hold loops that the types do not show.
        try:
            with overridden(graph=None, recorders=()):
                return self.run(plan, arguments)
        finally:
            self._uses_exact_forms = True


def _is_vague(value: Any) -> bool:
    return type(value) is SymbolicTensor and (value.dims is None or None in value.dims[1:])


def _refine(outputs: list[Any], stated: list[Any]) -> None:
    for value, shape in zip(outputs, stated, strict=False):
        if _is_vague(value) and shapes.compatible(as_dims(shape), value.dims):
            value.set_shape(shape)
