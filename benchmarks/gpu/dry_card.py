"""A card that computes nothing. It notes what it is asked for, so the host's work can be timed."""

from __future__ import annotations

import ctypes
import gc
import time
from collections import Counter
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from eagerflow._src.backends.cuda import backend, card, launcher, replay
from eagerflow._src.backends.cuda.capture import Graph
from eagerflow._src.backends.cuda.frames import CHECKED, PUBLISHED
from eagerflow._src.backends.cuda.libraries import trials
from eagerflow._src.backends.cuda.libraries.routines import Prepared
from eagerflow._src.core.backend import DeviceArray
from eagerflow._src.core.devices import set_default_device

counts: Counter[str] = Counter()
events: list[Any] = []  # Each `Plan` that was launched kernel by kernel, and each `Frame` replayed.
memory = SimpleNamespace(held=0, peak=0, allocations=0)
moments: dict[str, float] = {}  # When a graph was last launched, and a result last asked for.
_OK = 0, 0


class _Memory:
    __slots__ = ("size",)
    ptr = 1 << 20

    def __init__(self, size: int) -> None:
        self.size = size
        memory.held += size
        memory.allocations += 1
        if memory.held > memory.peak:
            memory.peak = memory.held

    def __del__(self) -> None:
        memory.held -= self.size


class _Array(np.ndarray):
    """As CuPy's. Its elements are never touched, so it takes no memory."""

    data = _Memory

    def get(self) -> Any:
        counts["downloads"] += 1
        return np.zeros(self.shape, self.dtype)


def _counting(name: str) -> Any:
    def call(*arguments: Any) -> tuple[int, int]:
        counts[name] += 1
        return _OK

    return call


def _nothing(*arguments: Any, **options: Any) -> int:
    return 0


def _launch_graph(executable: Any, stream: Any) -> tuple[int, int]:
    moments["launch"] = time.perf_counter()
    frame, signals = executable
    signals[CHECKED] = signals[PUBLISHED] = 1
    events.append(frame)
    return _OK


def _vet(self: trials.Trials, routine: Any) -> int:
    self._card.routines[routine] = Prepared(32 << 20, _counting("launches"))
    return 32 << 20


def _upload(self: card.Card, address: int, array: Any) -> None:
    counts.update({"launches": 1, "uploaded bytes": array.nbytes})


def stop_staging() -> None:
    """Copies to pinned memory have a recorded time, so a large one is not to be timed again."""
    for each in gc.get_objects():
        if isinstance(each, replay.Replay):
            each._staged = [(n, view) for n, view in each._staged if view.nbytes < 1024]


def note_reads() -> None:
    host = DeviceArray.host
    DeviceArray.host = lambda self: moments.update(read=time.perf_counter()) or host(self)


def install() -> None:
    """As the default device. Every library call passes its trial."""
    run = launcher.Launcher.run
    device = SimpleNamespace(compute_capability="90", attributes={"MultiProcessorCount": 132})
    stream = SimpleNamespace(ptr=0)
    cuda = SimpleNamespace(
        runtime=SimpleNamespace(getDevice=int, setDevice=int),
        alloc=_Memory,
        Device=lambda number: device,
        Event=_nothing,
        get_current_stream=lambda: stream,
    )
    pool = SimpleNamespace(free_all_blocks=_nothing, total_bytes=_nothing, used_bytes=_nothing)
    backend.library = {
        "cupy": SimpleNamespace(
            cuda=cuda,
            ndarray=lambda shape, dtype, place: _Array(shape, dtype),
            get_default_memory_pool=lambda: pool,
            broadcast_to=partial(np.broadcast_to, subok=True),
            moveaxis=np.moveaxis,
        ),
        "cupyx": SimpleNamespace(zeros_pinned=np.zeros),
        "cuda.bindings.driver": SimpleNamespace(
            CUstream=int,
            cuLaunchKernel=_counting("launches"),
            cuMemcpyAsync=_counting("launches"),
            cuStreamSynchronize=_counting("waits"),
            cuGraphLaunch=_launch_graph,
            cuGraphExecDestroy=lambda graph: _OK,
            cuGraphDestroy=lambda graph: _OK,
        ),
    }.__getitem__
    backend._survey = lambda: (1, "")
    card.Modules = lambda *arguments: SimpleNamespace(functions=list)
    card.Card.upload, trials.Trials.vet = _upload, _vet
    launcher.Launcher.run = lambda self, operands: events.append(self.plan) or run(self, operands)
    replay.captured = lambda launcher, frame, starts, variables: Graph(
        (frame, (ctypes.c_int * 32).from_address(starts[replay.Memory.PINNED])), None, []
    )
    set_default_device("gpu")
