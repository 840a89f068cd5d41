"""How far random streams and shuffles have got, so that a resumed run draws what it would have.

A restore only moves a stream forward, and only under the seed that it was saved with. So it never
makes draws repeat, and a program that sets another seed, or none, is left alone.
"""

from __future__ import annotations

import re
from typing import Any

from eagerflow._src.core.storage import Slot
from eagerflow._src.formats.graph_def_exact import stream_for
from eagerflow._src.ops.random.orders import Progress, progress_of_orders, resume_orders
from eagerflow._src.ops.random.streams import GlobalStreams, draws_made, skip_draws

_SEED = re.compile(r"None|-?[0-9]{1,40}")


def seeded_streams() -> dict[Slot, int | None]:
    """Each global stream, with the op seed that it is for."""
    return {slot: op_seed for op_seed, slot in list(GlobalStreams.by_op_seed.items())}


def _is_seeded(op_seed: int | None) -> bool:
    return GlobalStreams.seed is not None or op_seed is not None


def record_streams(message: Any) -> None:
    """Fill in a `RandomStreams` message."""
    message.seed = str(seed := GlobalStreams.seed)
    for op_seed in filter(_is_seeded, list(GlobalStreams.by_op_seed)):
        message.draws[str(op_seed)] = draws_made(stream_for(op_seed), seed, op_seed)
    for label, each in progress_of_orders().items():
        for passes, split_key in each:
            message.shuffles.add(label=label, passes=passes, split_key=split_key)


def advance_streams(message: Any) -> None:
    """Skip the draws and the passes that a `RandomStreams` message says were made."""
    if message.seed != str(GlobalStreams.seed):
        return
    for name in filter(_SEED.fullmatch, message.draws):
        if _is_seeded(op_seed := None if name == "None" else int(name)):
            skip_draws(stream_for(op_seed), message.draws[name], GlobalStreams.seed, op_seed)
    orders: dict[str, list[Progress]] = {}
    for saved in message.shuffles:
        split_key = saved.split_key if saved.HasField("split_key") else None
        orders.setdefault(saved.label, []).append(Progress(saved.passes, split_key))
    resume_orders(orders)
