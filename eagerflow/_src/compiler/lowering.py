"""Specialises nodes to concrete shapes and lowers them to fields.

Constants fold and repeated work is shared on the way. An op's lowering or a back end's rule may
reorder a sum or use another method, so results agree with the interpreter's only within rounding.
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from eagerflow._src.compiler.attention import ATTENTION, AttentionFinder
from eagerflow._src.compiler.control import PASSED, lower_control, lower_growing_write
from eagerflow._src.compiler.patterns import StandIn
from eagerflow._src.compiler.schedule import Buffer, Delivery, Step, schedule
from eagerflow._src.compiler.size_folding import folded_sizes, has_extents
from eagerflow._src.core import shapes
from eagerflow._src.core.backend import on_host
from eagerflow._src.core.context import QUIET
from eagerflow._src.core.dispatch import as_array
from eagerflow._src.core.dtypes import OF_NUMPY
from eagerflow._src.core.errors import OpError
from eagerflow._src.core.graph import CONST, Body, Node
from eagerflow._src.core.op import Effect, Op, Rule, Spec, frozen
from eagerflow._src.core.partial_values import Shaped, python_value
from eagerflow._src.core.storage import Slot
from eagerflow._src.core.tensor import Array, SymbolicTensor
from eagerflow._src.loops import fields
from eagerflow._src.loops.extents import Extent, Size, Symbols, typical
from eagerflow._src.loops.fields import CannotLowerError, Field

_MOST_FOLDED_ELEMENTS = 1024
_FIRST_CAPACITY, _MOST_RESERVED = 32, 1024
FIRST_OVERFLOW = 3  # Statuses from here on name a list in `capacities` that needs more room.


class RefusedError(Exception):
    """A node of the body has to stay in the interpreter."""

    def __init__(self, node: Node, reason: str) -> None:
        super().__init__(reason)
        self.node = node
        self.is_fault = False  # The node would raise if it ran.
        self.awaits_size = False  # It would lower if its late attributes were arguments.


class _UnknownSizeError(CannotLowerError):
    pass


@dataclass
class Lowered:
    """A call as steps over buffers. Its operands are the arguments, variables and results."""

    steps: list[Step]
    arguments: list[Field]
    slots: list[Slot]
    variables: list[Field]
    written: set[Slot]
    results: list[Field]
    # The shape and strides of arguments that are not dense. Their fields are the memory they span.
    views: dict[int, tuple[tuple[int, ...], tuple[int, ...]]]
    symbols: Symbols | None = None  # Those of its extents, if it has any.
    # In order: a serial, and the number in `all_nodes` of the node whose fields start there.
    makers: Sequence[tuple[int, int]] = ()


class LoweredFields(NamedTuple):
    """A call as formulas."""

    arguments: list[Field]
    before: dict[Slot, Field]
    after: dict[Any, Field]
    results: list[Field]
    views: dict[int, tuple[tuple[int, ...], tuple[int, ...]]]
    makers: list[tuple[int, int]]


def lower_body(
    body: Body,
    arrays: Sequence[Array | StandIn],
    fixed: Sequence[int],
    variables: dict[Slot, Array],
    capacities: dict[Any, int] | None = None,
    strided: Sequence[int] = (),
    rules: Mapping[Any, Rule] | None = None,
) -> LoweredFields:
    """Lower `body` for arguments like `arrays`.

    Those at the positions `fixed` are constants, and those at `strided` are read where they lie.
    """
    arguments = [_given(array) for array in arrays]
    before = {slot: _given(array) for slot, array in variables.items()}
    lowering = Lowering(
        {**before, PASSED: fields.full((), np.dtype(bool), True)},
        {} if capacities is None else capacities,
        rules or {},
    )
    inputs = list(arguments)
    for n, array in enumerate(arrays):
        if isinstance(array, StandIn):
            if array.sizes is not None:
                inputs[n] = fields.of_sizes(array.sizes, inputs[n].dtype)
        elif n in fixed:
            inputs[n] = fields.constant(array.copy())
        elif n in strided:
            arguments[n], inputs[n] = _span_and_view(array)
    results = lowering.run(body, inputs)
    views = {n: (a.shape, a.strides) for n, a in enumerate(arrays) if n in strided}  # type: ignore[union-attr]
    numbers = {node: number for number, node in enumerate(body.all_nodes())}
    makers = [(serial, numbers[node]) for serial, node in lowering.makers]
    return LoweredFields(arguments, before, lowering.state, results, views, makers)


def scheduled(
    call: LoweredFields, recomputes: bool = False, symbols: Symbols | None = None
) -> Lowered:
    arguments, before, after, results, views, makers = call
    operands = [*arguments, *before.values(), *results]
    buffers = [Buffer.like(field, number) for number, field in enumerate(operands)]
    given = dict(zip([*arguments, *before.values()], buffers, strict=False))
    written = [slot for slot in before if after[slot] is not before[slot]]
    deliveries = [Delivery(after[s], given[before[s]], before[s]) for s in written]
    deliveries += map(Delivery, results, buffers[len(given) :])
    checks = [after[PASSED]] if after[PASSED].known is None else []
    steps = schedule(given, deliveries, checks, recomputes)
    variables = list(before.values())
    return Lowered(
        steps, arguments, list(before), variables, set(written), results, views, symbols, makers
    )


def lower_fields(
    arguments: Sequence[Field], results: Sequence[Field], recomputes: bool = False
) -> Lowered:
    """A call that has no graph and no variables: it computes `results` from given fields."""
    buffers = [Buffer.like(field, n) for n, field in enumerate([*arguments, *results])]
    deliveries = list(map(Delivery, results, buffers[len(arguments) :]))
    steps = schedule(dict(zip(arguments, buffers, strict=False)), deliveries, (), recomputes)
    return Lowered(steps, list(arguments), [], [], set(), list(results), {})


def _given(array: Array | StandIn) -> Field:
    if array.dtype.hasobject:  # Whatever its tensor's dtype says, and native code must not copy it.
        raise CannotLowerError("it takes a loop's values that differ in shape")
    return Field(array.shape, OF_NUMPY[array.dtype].numpy)


def _span_and_view(array: Array) -> tuple[Field, Field]:
    """The memory from an array's first element to its last, and the array as a view of that."""
    steps = [stride // array.itemsize for stride in array.strides]

    def offset(at: Sequence[Any]) -> Any:
        return sum(index * step for index, step in zip(at, steps, strict=True))

    span = Field([offset([n - 1 for n in array.shape]) + 1], OF_NUMPY[array.dtype].numpy)
    return span, fields.view(span, array.shape, lambda at: [offset(at)])


def spec_of_field(field: Field) -> Spec:
    return Spec(field.shape, OF_NUMPY[field.dtype])


class Lowering:
    """Lowers bodies in turn, following the values that they leave in variables."""

    def __init__(
        self, state: dict[Any, Field], capacities: dict[Any, int], rules: Mapping[Any, Rule]
    ) -> None:
        self.state = state
        self.rules = rules
        self._attention = AttentionFinder(rules) if ATTENTION in rules else None
        self.capacities = capacities
        self.makers: list[tuple[int, Node]] = []
        self._seen: ChainMap[Hashable, list[Field]] = ChainMap()

    def nested(self, state: dict[Any, Field]) -> Lowering:
        """For a body that may not run, whose work therefore cannot be shared outside it."""
        inner = Lowering(self.state | state, self.capacities, self.rules)
        inner._seen, inner.makers = self._seen.new_child(), self.makers
        return inner

    def room_for(self, key: Any, limit: Size | None = None) -> tuple[Size, int]:
        """The rows to set aside for a list of unknown length, and the status if they run out."""
        first = (
            _FIRST_CAPACITY if limit is None or typical(limit) > _MOST_RESERVED else max(limit, 1)
        )
        growth = self.capacities.setdefault(key, 1)
        return first * growth, FIRST_OVERFLOW + list(self.capacities).index(key)

    def run(self, body: Body, inputs: Sequence[Field]) -> list[Field]:
        values: dict[SymbolicTensor, Field] = dict(zip(body.inputs, inputs, strict=True))
        for node in body.nodes:
            self.makers.append((fields.next_serial(), node))
            try:
                results = self._node(node, values)
            except (CannotLowerError, RefusedError, OpError) as error:
                refusal = RefusedError(node, str(error))
                refusal.is_fault = isinstance(error, OpError) or getattr(error, "is_fault", False)
                refusal.awaits_size = isinstance(error, _UnknownSizeError)
                raise refusal from None
            for output, result in zip(node.outputs, results, strict=False):
                values.setdefault(output, result)  # A fed output keeps the fed value.
        return [values[output] for output in body.outputs]

    def _node(self, node: Node, values: dict[SymbolicTensor, Field]) -> list[Field]:
        op, attrs, effect = node.op, node.attrs, node.effect
        if effect is Effect.READ:
            return [self.state[attrs["slot"]]]
        if op is CONST:
            return self._constant(on_host(attrs["value"]))
        inputs = [values[tensor] for tensor in node.inputs]
        if node.late:
            known = {name: values[attrs[name]].value for name in node.late}
            if any(value is None for value in known.values()):
                raise _UnknownSizeError("a shape or axis depends on data")
            attrs = attrs | {name: python_value(value) for name, value in known.items()}
        if node.bodies:
            return lower_control(self, node, inputs)
        if attrs.get("growth_key") is not None:
            return lower_growing_write(self, attrs["growth_key"], inputs)
        if effect is Effect.UPDATE:
            inputs.insert(0, self.state[attrs["slot"]])
        key = (op, *inputs, frozen(attrs))
        if key not in self._seen:
            self._seen[key] = self.apply(op, inputs, attrs)
        results = self._seen[key]
        if effect in (Effect.WRITE, Effect.UPDATE):
            if results[0].shape != self.state[attrs["slot"]].shape:
                raise CannotLowerError("a variable changes shape")
            self.state[attrs["slot"]] = results[0]
        elif effect is Effect.CHECK and results[0].known is None:
            self.depend_on(results[0])
        return results

    def depend_on(self, check: Field) -> None:
        """Keep a field alive for the sake of the checks in it."""
        flags = fields.pointwise(lambda x: x.eq(x), check)
        flag = fields.reduce("max", flags, range(flags.rank))
        self.state[PASSED] = fields.pointwise(lambda a, b: a & b, self.state[PASSED], flag)

    def _constant(self, array: Array) -> list[Field]:
        key = frozen(array) if array.size <= _MOST_FOLDED_ELEMENTS else id(array)
        return self._seen.get(key) or self._seen.setdefault(key, [fields.constant(array)])

    def apply(self, op: Op, inputs: list[Field], attrs: dict[str, Any]) -> list[Field]:
        """The results of one op."""
        out = op.infer(*map(spec_of_field, inputs), **attrs)
        specs = out if isinstance(out, list) else [out]
        if not specs:
            return []
        is_static = all(shapes.is_static(spec.dims) for spec in specs)
        if (folded := self._folded(op, inputs, attrs, out, is_static)) is not None:
            return folded
        if op.lower is None or not is_static:
            raise CannotLowerError(
                "it has no native form" if is_static else "its shape depends on data"
            )
        if op.effect is not Effect.CHECK and not any(shapes.element_count(s.dims) for s in specs):
            return [fields.full(spec.dims, spec.dtype.numpy, 0) for spec in specs]
        lowered: Any = self._by_back_end(op, out, inputs, attrs) or op.lower(out, *inputs, **attrs)
        if self._attention is not None:
            lowered = self._attention.follow(op, inputs, attrs, lowered)
        results = lowered if isinstance(out, list) else [lowered]
        assert list(map(spec_of_field, results)) == specs, f"{op} lowered to the wrong type"
        return list(results)

    def _folded(
        self, op: Op, inputs: list[Field], attrs: dict[str, Any], out: Any, is_static: bool
    ) -> list[Field] | None:
        """The results as constants or sizes, if they can be and are worth it."""
        arrays = [Shaped(field.shape) if op.reads_shape else field.value for field in inputs]
        if any(array is None for array in arrays):
            return None
        specs = out if isinstance(out, list) else [out]
        open_parts = (*[field.shape for field in inputs], *attrs.values())
        if has_extents(open_parts) or any(field.sizes is not None for field in inputs):
            found = folded_sizes(op, arrays, attrs, specs)
            return found and [
                self._sizes(x, s.dtype.numpy) for x, s in zip(found, specs, strict=True)
            ]
        sizes = [shapes.element_count(spec.dims) or 0 for spec in specs] + [f.size for f in inputs]
        if op.lower is not None and is_static and max(sizes) > _MOST_FOLDED_ELEMENTS:
            return None
        folded = QUIET.copy().run(op.impl, np, *arrays, **attrs)
        listed = folded if isinstance(out, list) else [folded]
        return [self._constant(as_array(array))[0] for array in listed]

    def _sizes(self, sizes: Array, dtype: Any) -> Field:
        if not has_extents(elements := tuple(sizes.flat)):
            return self._constant(sizes.astype(dtype))[0]
        if (key := (Extent, dtype, sizes.shape, elements)) not in self._seen:
            self._seen[key] = [fields.of_sizes(sizes, dtype)]
        return self._seen[key][0]

    def _by_back_end(self, op: Op, out: Any, inputs: list[Field], attrs: dict[str, Any]) -> Any:
        if op.pure is not None:
            op, attrs = op.pure, {name: value for name, value in attrs.items() if name != "slot"}
        return self.rules[op](out, *inputs, **attrs) if op in self.rules else None
