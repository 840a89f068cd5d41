"""How far the global random streams have got, so that a resumed run draws what it would have.

A restore only moves a stream forward, and only under the seed that it was saved with. So it never
makes draws repeat, and a program that sets another seed, or none, is left alone.
"""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from eagerflow.core.storage import WRITE_LOCK, Slot
from eagerflow.ops.random_bits import GAMMA
from eagerflow.ops.random_streams import GlobalStreams, first_key, new_stream

_KEYS = 1 << 64
_SEED = re.compile(r"None|-?[0-9]{1,40}")


def seeded_streams() -> dict[Slot, int | None]:
    """Each global stream, with the op seed that it is for."""
    return {slot: op_seed for op_seed, slot in list(GlobalStreams.by_op_seed.items())}


def stream_for(op_seed: int | None) -> Slot:
    return GlobalStreams.by_op_seed.setdefault(op_seed, new_stream(GlobalStreams.seed, op_seed))


def _draws(op_seed: int | None) -> int:
    key = GlobalStreams.by_op_seed[op_seed].cell.get()
    distance = int(key) - int(first_key(GlobalStreams.seed, op_seed))
    return distance * pow(int(GAMMA), -1, _KEYS) % _KEYS


def _is_seeded(op_seed: int | None) -> bool:
    return GlobalStreams.seed is not None or op_seed is not None


def record_streams(message: Any) -> None:
    """Fill in a `RandomStreams` message."""
    for op_seed in filter(_is_seeded, list(GlobalStreams.by_op_seed)):
        message.seed = str(GlobalStreams.seed)
        message.draws[str(op_seed)] = _draws(op_seed)


def advance_streams(message: Any) -> None:
    """Skip the draws that a `RandomStreams` message says were made."""
    if message.seed != str(GlobalStreams.seed):
        return
    with WRITE_LOCK:
        for name in filter(_SEED.fullmatch, message.draws):
            op_seed, draws = None if name == "None" else int(name), message.draws[name]
            slot = stream_for(op_seed)
            if _is_seeded(op_seed) and draws > _draws(op_seed):
                key = int(first_key(GlobalStreams.seed, op_seed)) + draws * int(GAMMA)
                slot.cell.array = np.array(key % _KEYS, np.uint64)
