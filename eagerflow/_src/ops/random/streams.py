"""The state behind random ops: streams of keys, and how seeds start them."""

from __future__ import annotations

import hashlib
import os
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from eagerflow._src.core import dtypes
from eagerflow._src.core.context import state
from eagerflow._src.core.dispatch import apply, wrap
from eagerflow._src.core.op import Op, Spec
from eagerflow._src.core.replicas import Workers, running
from eagerflow._src.core.storage import WRITE_LOCK, Slot
from eagerflow._src.core.tensor import Array, Tensor
from eagerflow._src.core.variable import updating, write_slot
from eagerflow._src.loops import fields
from eagerflow._src.ops.random.bits import ABSORB, GAMMA

_KEYS = 1 << 64
_STEP = np.uint64(GAMMA)
NEXT_KEY = updating(
    "NextRandomKey",
    Op(
        "",
        impl=lambda xp, key: xp.asarray(key[()] + _STEP),
        infer=lambda key: Spec((), dtypes.uint64),
        lower=lambda out, key: fields.pointwise(lambda k: k + GAMMA, key),
    ),
)


def first_key(*seeds: Any) -> Array:
    """Where a stream starts. Without any seed, somewhere unpredictable."""
    if all(seed is None for seed in seeds):
        return np.frombuffer(os.urandom(8), np.uint64).reshape(()).copy()
    text = repr([None if seed is None else int(seed) for seed in seeds])
    return np.array(int.from_bytes(hashlib.sha256(text.encode()).digest()[:8]), np.uint64)


def new_stream(*seeds: Any) -> Slot:
    slot = Slot("random stream", (), dtypes.uint64)
    is_seeded = any(seed is not None for seed in seeds)
    slot.restart = (lambda: first_key(*seeds)) if is_seeded else first_key
    slot.cell.array = first_key(*seeds)
    return slot


def draws_made(stream: Slot, *seeds: Any) -> int:
    """How far a stream is from where these seeds start it."""
    distance = int(stream.cell.get()) - int(first_key(*seeds))
    return distance * pow(int(GAMMA), -1, _KEYS) % _KEYS


def skip_draws(stream: Slot, count: int, *seeds: Any) -> None:
    """Move a stream on until it has made `count` draws. It never moves back."""
    with WRITE_LOCK:
        if count > draws_made(stream, *seeds):
            key = int(first_key(*seeds)) + count * int(GAMMA)
            stream.cell.array = np.array(key % _KEYS, np.uint64)


class GlobalStreams:
    """One stream per op seed. Traces refer to their slots, so a new seed takes effect at once."""

    seed: int | None = None
    restarts = 0
    by_op_seed: dict[int | None, Slot] = {}  # noqa: RUF012


# Objects with unseeded state of their own, each with what draws that anew in a forked child.
UNSEEDED: weakref.WeakKeyDictionary[Any, Callable[[Any], None]] = weakref.WeakKeyDictionary()


def reseed_if_untouched(slot: Slot, random_words: slice) -> None:
    """Make forks redraw these words of an unseeded state, unless they are assigned first."""
    drawn = slot.cell.get()[random_words].tolist()

    def reseed(slot: Slot) -> None:
        words = slot.cell.get().copy()
        if words[random_words].tolist() == drawn:
            drawn[:] = words[random_words] = [int(first_key()) >> 2 for _ in drawn]
            slot.cell.array = words

    UNSEEDED[slot] = reseed


def _reseed_in_child() -> None:
    if GlobalStreams.seed is None and None in GlobalStreams.by_op_seed:
        GlobalStreams.by_op_seed[None].cell.array = first_key()
    for owner, reseed in list(UNSEEDED.items()):
        reseed(owner)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reseed_in_child)


def set_seed(seed: int | None) -> None:
    """Restart all random ops, so that the same draws follow; or, in a graph, seed its new ops."""
    if state.graph is not None and not state.graph.is_function:
        state.graph.seed = seed
        return
    with WRITE_LOCK:
        GlobalStreams.seed, GlobalStreams.restarts = seed, GlobalStreams.restarts + 1
        for op_seed, slot in GlobalStreams.by_op_seed.items():
            slot.cell.get()
            slot.cell.array = first_key(seed, op_seed)


def next_key(seed: int | None = None) -> Tensor:
    """A new key each time that the op runs."""
    graph: Any = state.graph
    while graph is not None and graph.is_function:
        graph = graph.parent
    if graph is not None:  # Each op has a stream of its own, which each session starts afresh.
        is_numbered = seed is None and graph.seed is not None
        graph.random_ops += 1
        return write_slot(
            NEXT_KEY, new_stream(graph.seed, seed, graph.random_ops if is_numbered else None)
        )
    seed = None if seed is None else int(seed)
    if seed not in GlobalStreams.by_op_seed:
        GlobalStreams.by_op_seed.setdefault(seed, new_stream(GlobalStreams.seed, seed))
    return for_this_replica(write_slot(NEXT_KEY, GlobalStreams.by_op_seed[seed]))


def for_this_replica(key: Tensor) -> Tensor:
    """Inside `Strategy.run` each worker draws differently, though their streams stay in step."""
    if running.replica is None or not Workers.number:
        return key
    return apply(ABSORB, key, wrap(np.uint64(Workers.number)))
