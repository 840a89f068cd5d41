"""Records a frame's tasks as a CUDA graph, with branches for what is independent."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from eagerflow._src.backends.cuda.backend import checked
from eagerflow._src.backends.cuda.code.prelude import DECIDE, MOVE
from eagerflow._src.backends.cuda.frames import Frame, Memory, Move
from eagerflow._src.backends.cuda.launcher import KernelCall, Launcher
from eagerflow._src.backends.cuda.planning.tasks import Task
from eagerflow._src.compiler.schedule import Buffer, Choose, Invoke, Repeat
from eagerflow._src.core.backend import DeviceArray

MOVING_THREADS = 256
_SMALL_PIECE, _LARGE_PIECE, _LARGE_RANGE = 16 * MOVING_THREADS, 32 << 10, 2 << 20


class Graph(NamedTuple):
    executable: Any
    recorded: Any
    tables: list[DeviceArray]


def rows_of(move: Move, starts: Mapping[Memory, int]) -> Any:
    """The table that `MOVE` takes, with a row for each block's piece."""
    tables = [np.zeros((0, 5), np.int64)]
    for source, target, size in move.ranges:
        piece = _LARGE_PIECE if size > _LARGE_RANGE else _SMALL_PIECE
        offsets = np.arange(0, size, piece)
        rows = np.zeros((len(offsets), 5), np.int64)
        for column, (memory, offset) in enumerate((source, target)):
            is_listed = memory is Memory.LISTED
            rows[:, column] = offsets + (0 if is_listed else starts[memory] + offset)
            rows[:, column + 2] = offset * is_listed
        rows[:, 4] = np.minimum(size - offsets, piece)
        tables.append(rows)
    return np.concatenate(tables)


def captured(
    launcher: Launcher, frame: Frame, starts: Mapping[Memory, int], variables: Sequence[int]
) -> Graph:
    return _Capture(launcher, frame, starts, variables).graph()


class _Capture:
    def __init__(
        self,
        launcher: Launcher,
        frame: Frame,
        starts: Mapping[Memory, int],
        variables: Sequence[int],
    ) -> None:
        self.launcher, self.card, self.driver = launcher, launcher.card, launcher.card.driver
        self.tasks, self.waits = frame.nodes()
        own, count = [starts[Memory.SCRATCH] + at for at in frame.offsets], frame.results.start
        self.bases = [0, starts[Memory.SCRATCH], *own[:count], *variables, *own[count:]]
        # Nothing may be allocated or compiled once the capture has begun.
        self.tables: list[DeviceArray] = []
        self.moves = {
            number: self.moving(task.routine, starts)
            for number, task in enumerate(self.tasks)
            if isinstance(task, Invoke) and isinstance(task.routine, Move)
        }
        self.decide = self.card.functions([DECIDE])[0] if launcher.has_control else None
        self.mode = self.driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED

    def moving(self, move: Move, starts: Mapping[Memory, int]) -> KernelCall:
        rows = rows_of(move, starts)
        self.tables.append(table := self.card.holding(rows))
        signal = 0 if move.signal is None else starts[Memory.PINNED] + 4 * move.signal
        addresses = starts[move.table[0]] + move.table[1]
        words = [table.address, len(rows), addresses, self.card.status.address, signal]
        shape = 1 if signal else max(len(rows), 1), MOVING_THREADS
        return KernelCall(self.card, self.card.functions([MOVE])[0], shape, words)

    @contextmanager
    def capturing(self, begin: Callable[[Any], Any], made: list[Any]) -> Iterator[Any]:
        """On a new stream. The graph is added to `made`."""
        owner = self.card.cupy.cuda.Stream(non_blocking=True)
        checked(begin(stream := self.driver.CUstream(owner.ptr)))
        try:
            yield stream
        finally:
            outcome = self.driver.cuStreamEndCapture(stream)
        made.append(checked(outcome))

    def graph(self) -> Graph:
        made: list[Any] = []
        with self.capturing(
            lambda s: self.driver.cuStreamBeginCapture(s, self.mode), made
        ) as stream:
            ends: list[list[Any]] = []
            for number, (task, waits) in enumerate(zip(self.tasks, self.waits, strict=True)):
                if waits not in ([], [number - 1]):
                    self.follow(stream, [node for other in waits for node in ends[other]])
                if number in self.moves:
                    self.moves[number]((), stream)
                else:
                    self.record([task], stream)
                ends.append(self.state_of(stream)[1])
            awaited = {other for waits in self.waits for other in waits}
            self.follow(stream, [x for n, end in enumerate(ends) if n not in awaited for x in end])
        return Graph(checked(self.driver.cuGraphInstantiate(made[0], 0)), made[0], self.tables)

    def state_of(self, stream: Any) -> tuple[Any, list[Any]]:
        """The graph that is being recorded, and the nodes that its next will wait for."""
        _, _, graph, nodes, _, count = checked(self.driver.cuStreamGetCaptureInfo(stream))
        return graph, [self.driver.CUgraphNode(int(node)) for node in nodes[:count]]

    def follow(self, stream: Any, nodes: list[Any]) -> None:
        nodes = list({int(node): node for node in nodes}.values())
        replace = (
            self.driver.CUstreamUpdateCaptureDependencies_flags.CU_STREAM_SET_CAPTURE_DEPENDENCIES
        )
        checked(
            self.driver.cuStreamUpdateCaptureDependencies(stream, nodes, None, len(nodes), replace)
        )

    def record(self, tasks: Sequence[Task], stream: Any) -> None:
        for task in tasks:
            if isinstance(task, Repeat):
                self.record(task.test, stream)
                self.conditional(stream, task.flag, [task.body + task.test], is_loop=True)
            elif isinstance(task, Choose):
                self.conditional(stream, task.selector, task.arms, is_loop=False)
            else:
                self.launcher.launch(task, self.bases, stream)

    def conditional(
        self, stream: Any, value: Buffer, bodies: Sequence[Sequence[Task]], is_loop: bool
    ) -> None:
        driver, graph = self.driver, self.state_of(stream)[0]
        context = checked(driver.cuCtxGetCurrent())
        handle = checked(driver.cuGraphConditionalHandleCreate(graph, context, 0, 0))
        address, most = self.launcher.address(value, self.bases), len(bodies) - (not is_loop)
        words = [int(handle), address, most, self.card.status.address]
        decide = KernelCall(self.card, self.decide, (1, 1), words)
        decide((), stream)
        kinds, node = driver.CUgraphConditionalNodeType, driver.CUgraphNodeParams()
        node.type = driver.CUgraphNodeType.CU_GRAPH_NODE_TYPE_CONDITIONAL
        node.conditional.handle, node.conditional.ctx = handle, context
        node.conditional.size = len(bodies)
        node.conditional.type = (
            kinds.CU_GRAPH_COND_TYPE_WHILE if is_loop else kinds.CU_GRAPH_COND_TYPE_SWITCH
        )
        before = self.state_of(stream)[1]
        self.follow(
            stream, [checked(driver.cuGraphAddNode(graph, before, None, len(before), node))]
        )
        for body, inner in zip(bodies, list(node.conditional.phGraph_out), strict=True):

            def begin(stream: Any, inner: Any = inner) -> Any:
                return driver.cuStreamBeginCaptureToGraph(stream, inner, None, None, 0, self.mode)

            with self.capturing(begin, []) as inner_stream:
                self.record(body, inner_stream)
                if is_loop:
                    decide((), inner_stream)
