"""How the interpreter runs, and how the compiler lowers, the two control-flow ops.

"Case" takes an int32 selector and then the inputs of its bodies. `owners` says for each output
which body alone gives it, for its own gradient to read; or None if all do.

"While" takes its carried values, the first being the round's number, and then what its bodies
capture. The bodies are the test and the step. The step's outputs after the carried ones are kept
for each round, as the rows of a list.

Either may have further inputs that only tie it to what its gradient must reach.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from eagerflow._src.compiler.partition import slots_of
from eagerflow._src.core.graph import Body, Node
from eagerflow._src.core.op import Effect
from eagerflow._src.core.tensor import Array, SymbolicTensor
from eagerflow._src.loops import fields
from eagerflow._src.loops.control import Branch, Loop
from eagerflow._src.loops.expressions import checked
from eagerflow._src.loops.extents import Size
from eagerflow._src.loops.fields import CannotLowerError, Field
from eagerflow._src.ops.arrays import lists

if TYPE_CHECKING:
    from eagerflow._src.compiler.lowering import Lowering

PASSED = "checks"  # A key of the state: a flag that depends on every check so far.
RunBody = Callable[[Body, Sequence[Array]], list[Array]]


def run_control(node: Node, arrays: list[Array], run_body: RunBody) -> list[Array]:
    if node.type == "Case":
        selector, bodies = int(arrays[0]), node.bodies
        number = selector if 0 <= selector < len(bodies) else len(bodies) - 1
        given = iter(run_body(bodies[number], arrays[1 : 1 + len(bodies[number].inputs)]))
        owners = zip(node.outputs, node.attrs["owners"], strict=True)
        return [next(given) if n in (None, number) else _placeholder(t) for t, n in owners]
    test, step = node.bodies
    count = node.attrs["carried"]
    carried, captured, rounds = arrays[:count], arrays[count : len(step.inputs)], []
    while run_body(test, carried + captured)[0]:
        results = run_body(step, carried + captured)
        carried = results[:count]
        if len(results) > count:
            rounds.append(results[count:])
    kept = enumerate(step.outputs[count:])
    return carried + [_as_list([values[n] for values in rounds], tensor) for n, tensor in kept]


def _placeholder(tensor: SymbolicTensor) -> Array:
    """Stands for a value that nothing will read."""
    dims = (0,) if tensor.dims is None else tensor.dims
    return np.zeros([size or 0 for size in dims], tensor.dtype.numpy)


def _as_list(rows: list[Array], tensor: SymbolicTensor) -> Array:
    if len({row.shape for row in rows}) <= 1:
        return np.stack(rows or [_placeholder(tensor)])
    node, number = tensor.op, tensor.value_index
    is_list = node.type == "While" and number >= node.attrs["carried"]
    model = max(rows, key=lambda row: row.size)
    is_padding = [row.shape[is_list:] == model.shape[is_list:] or not row.size for row in rows]
    is_owned = node.type == "Case" and node.attrs["owners"][number] is not None
    if not ((is_list or is_owned) and all(is_padding)):
        return np.fromiter(rows, object, len(rows))
    # An inner loop's list may have room to spare, and so may stand-ins for what a branch skipped.
    padded = np.zeros((len(rows), *model.shape), model.dtype)
    for target, row in zip(padded, rows, strict=True):
        if row.size:
            target[tuple(map(slice, row.shape))] = row
    return padded


def lower_control(lowering: Lowering, node: Node, inputs: list[Field]) -> list[Field]:
    """The node's results. What its bodies do to variables goes through it as further values."""
    whole = Body([node], [], [])
    keys: list[Any] = [slot for slot, is_written in slots_of(whole).items() if is_written]
    keys += [PASSED] * any(inner.effect is Effect.CHECK for inner in whole.all_nodes())
    lower = _lower_case if node.type == "Case" else _lower_while
    results = lower(lowering, node, inputs, keys)
    lowering.state.update(zip(keys, results, strict=False))
    return results[len(keys) :]


def _lower_case(
    lowering: Lowering, node: Node, inputs: list[Field], keys: list[Any]
) -> list[Field]:
    def arm(number: int, body: Body) -> list[Field | None]:
        inner = lowering.nested({})
        given = iter(inner.run(body, inputs[1 : 1 + len(body.inputs)]))
        outputs = [next(given) if n in (None, number) else None for n in node.attrs["owners"]]
        return [inner.state[key] for key in keys] + outputs

    selector = inputs[0]
    if selector.known is not None and not any(n is not None for n in node.attrs["owners"]):
        number = min(int(selector.known) % 2**32, len(node.bodies) - 1)
        return [field for field in arm(number, node.bodies[number]) if field is not None]
    arms = [lambda n=n, body=body: arm(n, body) for n, body in enumerate(node.bodies)]
    return Branch(selector, arms, _reconciled).results


def _reconciled(options: Sequence[Field | None]) -> list[Field]:
    """One output as each arm gives it, made to agree in shape where its value allows."""
    present = [field for field in options if field is not None]
    model = next((field for field in present if not lists.is_unshaped(field.shape)), present[0])
    return [
        fields.blank(model.shape, model.dtype) if field is None else _shaped_like(field, model)
        for field in options
    ]


def _shaped_like(field: Field, model: Field) -> Field:
    if field.shape == model.shape:
        return field
    if not lists.is_unshaped(field.shape):
        raise CannotLowerError("a shape depends on the path taken")
    return fields.full(model.shape, model.dtype, 0)


def _lower_while(
    lowering: Lowering, node: Node, inputs: list[Field], keys: list[Any]
) -> list[Field]:
    test, step = node.bodies
    count = node.attrs["carried"]
    captured = inputs[count : len(step.inputs)]
    initial = [lowering.state[key] for key in keys] + inputs[:count]
    width = len(initial)

    def run(body: Body, carried: list[Field]) -> tuple[list[Field], list[Field]]:
        inner = lowering.nested(dict(zip(keys, carried, strict=False)))
        outputs = inner.run(body, carried[len(keys) : width] + captured)
        return [inner.state[key] for key in keys], outputs

    def holds(carried: list[Field]) -> Field:
        state, (condition,) = run(test, carried)
        if any(new is not old for new, old in zip(state, carried, strict=False)):
            raise CannotLowerError("its condition has effects")
        return fields.stored_as(condition, np.dtype(np.int32))

    def advance(carried: list[Field]) -> list[Field]:
        state, outputs = run(step, carried)
        rows, round_number = outputs[count:], carried[len(keys)]
        kept = [
            lists.lower_write(buffer, round_number, row, failure)
            for buffer, row in zip(carried[width:], rows, strict=True)
        ]
        return state + outputs[:count] + kept

    is_unshaped = any(lists.is_unshaped(field.shape) for field in initial)
    while is_unshaped or len(initial) < width + len(step.outputs) - count:
        # A trial round shows the shapes of what is kept, and of lists that are first written here.
        state, outputs = run(step, [Field(field.shape, field.dtype) for field in initial])
        shaped = list(map(_shaped_like, initial[:width], state + outputs[:count]))
        is_unshaped = shaped != initial[:width] and any(lists.is_unshaped(f.shape) for f in shaped)
        capacity, failure = lowering.room_for(node, _known_limit(node, inputs))
        initial = shaped + [
            fields.blank((capacity, *row.shape), row.dtype) for row in outputs[count:]
        ]
    return Loop(initial, holds, advance, width).results


def _known_limit(node: Node, inputs: list[Field]) -> Size | None:
    position = node.attrs["limit"]
    limit = None if position is None else inputs[position].value
    return None if limit is None else limit.item()


def lower_growing_write(lowering: Lowering, key: int, inputs: list[Field]) -> list[Field]:
    buffer, index, value = inputs
    if not lists.is_unshaped(buffer.shape) and buffer.shape[1:] != value.shape:
        raise CannotLowerError("the items differ in shape")
    capacity, failure = lowering.room_for(key)
    roomy = lists.with_room(buffer, max(capacity, buffer.shape[0]), value.shape)
    row = fields.pointwise(lambda i: checked(i, i >= 0), index)  # No capacity would help.
    return [lists.lower_write(roomy, row, value, failure)]
