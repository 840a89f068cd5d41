"""The exact form of one node, and the start of a random stream, as `NodeDef` attributes."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from eagerflow._src.core.convert import convert
from eagerflow._src.core.dtypes import OF_NUMPY, uint64
from eagerflow._src.core.errors import OpError
from eagerflow._src.core.graph import Body, Node
from eagerflow._src.core.storage import Slot
from eagerflow._src.core.subgraph import replay_body
from eagerflow._src.core.tensor import Array, Origin, SymbolicTensor, Tensor, with_origin
from eagerflow._src.formats import protos
from eagerflow._src.formats.graph_file import GraphDecoder, GraphEncoder, checked_dims, reading
from eagerflow._src.formats.plain_data import Decoder, item_at, require
from eagerflow._src.formats.tensor_protos import array_from_proto, array_to_proto
from eagerflow._src.ops.nn.softmax import SOFTMAX
from eagerflow._src.ops.random.streams import GlobalStreams, first_key, new_stream

EXACT = "_eagerflow"
# TensorFlow refuses unknown attributes on a function, so an idle node holds a function's.
EXACT_NODE, EXACT_FUNCTION = "exact_form", "_eagerflow_function"
RESTARTS = "restarts"


def exact_form(
    node: Node,
    operands: list[SymbolicTensor],
    slots: Sequence[Slot],
    built_in: Mapping[Slot, dict[str, Any]] | None = None,
) -> Any:
    """A list that holds JSON and its arrays. `built_in` describes slots that no input holds."""
    encoder, built_in = GraphEncoder(), built_in or {}
    encoder.slots = {slot: number for number, slot in enumerate([*slots, *built_in])}
    encoded = encoder.body(Body([node], operands, node.outputs))
    if built_in:
        encoded["slots"] = [None] * len(slots) + [
            {key: encoder.value(value) for key, value in entry.items()}
            for entry in built_in.values()
        ]
    arrays = list(map(array_to_proto, encoder.arrays))
    return protos.AttrValue(list={"s": [json.dumps(encoded).encode()], "tensor": arrays})


def exact_attribute(node: Node, operands: list[SymbolicTensor], slots: Sequence[Slot]) -> Any:
    """The exact form; or a string, for a node that cannot be saved."""
    try:
        return exact_form(node, operands, slots)
    except OpError:
        return protos.AttrValue(s=b"not saved")


def replay_exact(
    attribute: Any, inputs: Sequence[Any], state_of: Callable[[Any], Any]
) -> list[Tensor]:
    """Apply the node again. `inputs` are its operands, then what `state_of` finds its slots by."""
    with reading("the node"):
        encoded = json.loads(attribute.list.s[0])
        operands, holders = inputs[: len(encoded["inputs"])], inputs[len(encoded["inputs"]) :]
        built_in: dict[int, Slot] = {}

        def state(number: int) -> Any:
            if "slots" not in encoded or (entry := item_at(encoded["slots"], number)) is None:
                return state_of(item_at(holders, number))
            return built_in.setdefault(number, described_slot(entry, decoder))

        decoder = GraphDecoder(lambda n: array_from_proto(item_at(attribute.list.tensor, n)), state)
        body, tensors = decoder.body(encoded), list(map(convert, operands))
        results, node = replay_body(body, tensors), body.nodes[0]
        if node.op is SOFTMAX:  # As the public function does, so that its logarithm stays finite.
            return [with_origin(results[0], Origin("softmax", node.attrs["axis"], (tensors[0],)))]
        return results


def stream_for(op_seed: int | None) -> Slot:
    return GlobalStreams.by_op_seed.setdefault(op_seed, new_stream(GlobalStreams.seed, op_seed))


def filled_slot(name: str, dims: Any, array: Array) -> Slot:
    slot = Slot(name, checked_dims(dims), OF_NUMPY[array.dtype])
    slot.check_fits(array.shape)
    slot.cell.array = array
    return slot


def described_slot(entry: Mapping[str, Any], decoder: Decoder) -> Slot:
    """State that is no variable: a global random stream, an op's own, or a fixed value."""
    if "stream" in entry:
        require(entry["stream"] is None or type(entry["stream"]) is int, "a seed is wrong")
        return stream_for(entry["stream"])
    if RESTARTS in entry:
        slot = new_stream()
        slot.restart = restart = restart_of(decoder.value(entry[RESTARTS])) or first_key
        slot.cell.array = restart()
        return slot
    return filled_slot("state", entry["shape"], decoder.value(entry["value"]))


def restart_attributes(slot: Slot) -> dict[str, Any]:
    """For a random stream: its first key if it is seeded, and else only that it restarts."""
    if slot.restart is None or (slot.dtype, slot.dims) != (uint64, ()):
        return {}
    key = slot.restart()
    return {RESTARTS: key if key == slot.restart() else True}


def restart_of(key: Any) -> Callable[[], Array] | None:
    """The inverse of `restart_attributes`, from the value of `RESTARTS` or None."""
    if key is not None and key is not True and (key.shape, key.dtype) != ((), uint64.numpy):
        raise ValueError("a random stream must start from one uint64")
    return None if key is None else first_key if key is True else key.copy
