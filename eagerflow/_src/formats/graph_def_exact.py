"""The exact form of one node, and the start of a random stream, as `NodeDef` attributes."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from typing import Any

from eagerflow._src.core.dtypes import uint64
from eagerflow._src.core.errors import OpError
from eagerflow._src.core.graph import Body, Node
from eagerflow._src.core.storage import Slot
from eagerflow._src.core.subgraph import replay_body
from eagerflow._src.core.tensor import Array, SymbolicTensor, Tensor
from eagerflow._src.formats import protos
from eagerflow._src.formats.graph_file import GraphDecoder, GraphEncoder, reading
from eagerflow._src.formats.plain_data import item_at
from eagerflow._src.formats.tensor_protos import array_from_proto, array_to_proto
from eagerflow._src.ops.random.streams import first_key

RESTARTS = "restarts"


def exact_attribute(node: Node, operands: list[SymbolicTensor], slots: Sequence[Slot]) -> Any:
    """A list that holds JSON and its arrays; or a string, for a node that cannot be saved."""
    encoder = GraphEncoder()
    encoder.slots = {slot: number for number, slot in enumerate(slots)}
    try:
        text = json.dumps(encoder.body(Body([node], operands, node.outputs)))
    except OpError:
        return protos.AttrValue(s=b"not saved")
    arrays = list(map(array_to_proto, encoder.arrays))
    return protos.AttrValue(list={"s": [text.encode()], "tensor": arrays})


def replay_exact(
    attribute: Any, inputs: Sequence[Tensor], state_of: Callable[[Tensor], Any]
) -> list[Tensor]:
    """Apply the node again. `inputs` are its operands, then what `state_of` finds its slots by."""
    with reading("the node"):
        encoded = json.loads(attribute.list.s[0])
        operands, holders = inputs[: len(encoded["inputs"])], inputs[len(encoded["inputs"]) :]
        decoder = GraphDecoder(
            lambda number: array_from_proto(item_at(attribute.list.tensor, number)),
            lambda number: state_of(item_at(holders, number)),
        )
        return replay_body(decoder.body(encoded), operands)


def restart_attributes(slot: Slot) -> dict[str, Any]:
    """For a random stream: its first key if it is seeded, and else only that it restarts."""
    if slot.restart is None or slot.dtype is not uint64:
        return {}
    key = slot.restart()
    return {RESTARTS: key if key == slot.restart() else True}


def restart_of(key: Any) -> Callable[[], Array] | None:
    """The inverse of `restart_attributes`, from the value of `RESTARTS` or None."""
    if key is not None and key is not True and (key.shape, key.dtype) != ((), uint64.numpy):
        raise ValueError("a random stream must start from one uint64")
    return None if key is None else first_key if key is True else key.copy
