"""Traces both sides of a branch on a tensor, and joins what they leave behind."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import CellType
from typing import Any

from eagerflow._src.core import dtypes, nest
from eagerflow._src.core.convert import convert, convert_all
from eagerflow._src.core.errors import DTypeError
from eagerflow._src.core.subgraph import FunctionGraph
from eagerflow._src.core.tensor import Operand, Tensor
from eagerflow._src.ops.arrays.conversion import cast
from eagerflow._src.tracing.autograph.changes import Block, note_twins, refusal, refuse_reading
from eagerflow._src.tracing.autograph.places import NO_RESULT, Place, Undefined, filler
from eagerflow._src.tracing.autograph.raising import raise_line, raise_unless
from eagerflow._src.tracing.autograph.syntax import RESULT, RETURNED
from eagerflow._src.tracing.control_flow_nodes import add_case
from eagerflow._src.tracing.guards.scopes import entered
from eagerflow._src.tracing.signature import shown, value_key
from eagerflow._src.tracing.tensor_array import TensorArray


def _writable(value: Any) -> Any:
    return value.with_components(value.components()) if isinstance(value, TensorArray) else value


def _outputs(pair: list[Any], graphs: Sequence[FunctionGraph]) -> dict[int, list[Tensor]]:
    """For each leaf in which the two values differ, a tensor from each graph."""
    nest.assert_same_structure(pair[0], pair[1], check_types=False, expand_composites=True)
    columns = []
    for graph, value in zip(graphs, pair, strict=True):
        with graph.tracing():
            columns.append(nest.flatten(value, expand_composites=True))
    outputs = {}
    for number, leaves in enumerate(zip(*columns, strict=True)):
        if value_key(leaves[0]) != value_key(leaves[1]):
            read = []
            for graph, leaf in zip(graphs, leaves, strict=True):
                with graph.tracing():
                    read.append(convert(leaf) if isinstance(leaf, Operand) else leaf)
            outputs[number] = tensors = convert_all(read)
            if tensors[0].dtype is not tensors[1].dtype:
                raise TypeError
    return outputs


def _joined(
    place: Place, pair: list[Any], graphs: Sequence[FunctionGraph], returned: Sequence[bool]
) -> tuple[Any, dict[int, list[Tensor]]]:
    """The value after the branch, and the outputs that take the places of some of its leaves."""
    label = "the result" if place.label == RESULT else f"`{place.label}`"
    if pair[0] is pair[1]:
        return pair[0], {}
    if place.use == "DEAD":
        return Undefined(f"{label} was set in a branch on a tensor."), {}
    for side, other in ((0, 1), (1, 0)):
        # A side that has returned skips the code that reads what only the other side sets.
        is_unread = pair[side] is NO_RESULT or (returned[side] and place.use != "SHARED")
        if (
            is_unread
            and isinstance(pair[side], Undefined)
            and not isinstance(pair[other], Undefined)
        ):
            with graphs[side].tracing():
                pair[side] = filler(pair[other])
            break
    for value in pair:
        if isinstance(value, Undefined):
            return value, {}
    try:
        outputs = _outputs(pair, graphs)
    except (TypeError, ValueError):
        options = f"{shown(pair[0])} in one branch and {shown(pair[1])} in the other"
        return Undefined(
            f"{label} is {options}; they must be tensors of one dtype.", DTypeError
        ), {}

    def merged(first: Any, second: Any) -> Any:
        return first.merged_with([second]) if isinstance(first, TensorArray) else first

    return nest.map_structure(merged, *pair, check_types=False), outputs


def branch(test: Tensor, sides: Sequence[Callable[[], Any]], listed: Sequence[Place]) -> Any:
    """Add a node that runs the first of `sides` if `test` holds, else the second."""
    result, block = Place("the expression", CellType(None)), Block(sides)
    places, graphs, ends = [*listed, result], [FunctionGraph(), FunctionGraph()], []
    for number, (graph, side) in enumerate(zip(graphs, sides, strict=True)):
        raised = None
        with graph.tracing(), entered(block):
            for place in listed:
                place.set(_writable(place.before))
            try:
                result.set(side())
            except Exception as error:
                if (line := raise_line(error)) is None:
                    raise
                raised = error
            places += block.places(places, is_loop=False)
            ends.append({place: place.get() for place in places})
        for place in places:
            place.set(place.before)
        if raised is not None:  # Past the check, the other side is all that is left.
            is_spared = test if number else ~test
            if graph.body().nodes:
                add_case(cast(is_spared, dtypes.int32), [graph, FunctionGraph()])
            raise_unless(is_spared, raised, line)
            return sides[1 - number]()
    for place, _ in block.set_ups.values():  # As by a getter that fills a cache.
        unset = refusal(f"`{place.label}` must also be set before this branch or loop.")
        refuse_reading(place.owner, unset, place.step, block.ran)
    returned = [any(p.label == RETURNED and end[p] is True for p in end) for end in ends]
    joined = [_joined(p, [end.get(p, p.before) for end in ends], graphs, returned) for p in places]
    for side_number, graph in enumerate(graphs):
        graph.outputs = [graph.own(t[side_number]) for _, found in joined for t in found.values()]
    results = iter(add_case(cast(~test, dtypes.int32), graphs))
    for place, (value, outputs) in zip(places, joined, strict=True):
        if outputs:
            leaves = enumerate(nest.flatten(value, expand_composites=True))
            flat = [next(results) if number in outputs else leaf for number, leaf in leaves]
            value = nest.pack_sequence_as(value, flat, expand_composites=True)
        note_twins(place.label, [value, *[end.get(place, place.before) for end in ends]])
        if place.step.kind == "item" and isinstance(value, Undefined):
            refuse_reading(place.owner, value.error, place.step, ())
        place.set(value)
    return result.get()
