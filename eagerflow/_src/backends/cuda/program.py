"""A compiled step on a card, bound to its variables."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping, Sequence
from operator import attrgetter
from typing import Any

import numpy as np

from eagerflow._src.backends.cuda.card import Card
from eagerflow._src.backends.cuda.frames import Frame
from eagerflow._src.backends.cuda.launcher import Launcher
from eagerflow._src.backends.cuda.planning.plans import plan
from eagerflow._src.backends.cuda.replay import Replay
from eagerflow._src.backends.cuda.target import Target
from eagerflow._src.backends.cuda.variables import Variables, exhaust
from eagerflow._src.compiler.lowering import Lowered
from eagerflow._src.core.backend import DeviceArray
from eagerflow._src.core.context import state
from eagerflow._src.core.entries import Entry
from eagerflow._src.core.errors import ResourceExhaustedError
from eagerflow._src.core.storage import WRITE_LOCK, Cell, Slot
from eagerflow._src.core.tensor import Array, EagerTensor

_SPARE_BYTES = 64 << 10  # Results this small are allocated a call ahead, while the card works.
_form_of = attrgetter("__class__", "shape", "dtype")


class _Route:
    """How calls run whose arguments come from the same places."""

    def __init__(self, program: CudaProgram, is_on_host: Sequence[bool]) -> None:
        launcher = program.launcher
        frame = Frame(program.lowered, launcher.plan, is_on_host)
        is_replayed = launcher.has_control or frame.is_worth_replaying(launcher.count)
        self.replay = Replay(launcher, program.lowered, frame) if is_replayed else None
        self.scratch_size, self.listed = frame.scratch_size, frame.listed


class CudaProgram:
    def __init__(
        self, card: Card, lowered: Lowered, cells: Mapping[Slot, Cell], target: Target
    ) -> None:
        self._card, self.lowered = card, lowered
        with card.lock, card.in_use():
            self.launcher = Launcher(card, plan(lowered, target))
        self.size = self.launcher.size
        self._variables = Variables(card, lowered, cells)
        self._results = [(field.shape, field.dtype) for field in lowered.results]
        size = sum(field.size * field.dtype.itemsize for field in lowered.results)
        self._keeps_spares = size <= _SPARE_BYTES
        self._spares: list[list[DeviceArray]] = []
        self._routes: dict[tuple[bool, ...], _Route] = {}

    def run(self, arrays: Sequence[Array], entry: Entry) -> Any:
        card = self._card
        with card.lock, card.in_use():
            arrays = [
                card.holding(x) if type(x) is DeviceArray else np.asarray(x, field.dtype)
                for x, field in zip(arrays, self.lowered.arguments, strict=True)
            ]
            is_on_host = tuple(type(array) is np.ndarray for array in arrays)
            if is_on_host not in self._routes:
                self._routes[is_on_host] = _Route(self, is_on_host)
        entry.call = entry.away = self._entrance(arrays, self._routes[is_on_host], entry.is_placed)
        return self._run(arrays, self._routes[is_on_host])

    def _entrance(
        self, arrays: Sequence[Any], route: _Route, is_placed: bool
    ) -> Callable[..., Any]:
        """The quick way in, for calls like this one."""
        forms, listed = list(map(_form_of, arrays)), route.listed
        scope, owner, run = state.device, self._card.owner, self._run

        def enter(*given: Any) -> Any:
            arrays = [x.array if isinstance(x, EagerTensor) else x for x in given]
            try:
                if [*map(_form_of, arrays)] != forms or not (is_placed or state.device == scope):
                    return None
            except AttributeError:
                return None
            for n in listed:
                if arrays[n].backend is not owner:
                    return None
            return run(arrays, route)

        return enter

    def _run(self, arrays: Sequence[Any], route: _Route) -> Any:
        """Until the launch, every line here adds to the time of a small step."""
        card, variables = self._card, self._variables
        with WRITE_LOCK, card.lock:
            before = card.enter()
            try:
                # Whatever can run out of memory comes before any variable changes.
                if (addresses := variables.addresses()) is None:
                    return None
                results = self._spares.pop() if self._spares else self._new_results()
                try:
                    variables.claim(addresses)
                    status = self._queue(arrays, addresses, results, route)
                finally:
                    exhaust(variables.release)
                    variables.rearm()
                if self._keeps_spares:
                    try:  # noqa: SIM105
                        self._spares.append(self._new_results())
                    except ResourceExhaustedError:  # The next call meets that, before it starts.
                        pass
                return (status.verdict() if type(status) is Replay else status) or tuple(results)
            finally:
                if before:
                    card.leave(before)

    def _new_results(self) -> list[DeviceArray]:
        return [self._card.empty(shape, dtype) for shape, dtype in self._results]

    def _queue(
        self, arrays: Sequence[Any], variables: list[int], results: list[DeviceArray], route: _Route
    ) -> int | Replay:
        """Gives the status of the checks, or the replay that will have it."""
        if (replay := route.replay) is not None:
            scratch = self._card.scratch(route.scratch_size)
            try:
                graph = replay.graph_for(scratch.address, variables)
            except Exception as error:
                message = f"a step is launched kernel by kernel, as it cannot be a graph: {error}"
                warnings.warn(message, RuntimeWarning, stacklevel=1)
                graph = route.replay = None
            if graph is not None:
                replay.launch(graph, scratch.address, arrays, results)
                return replay if self.launcher.plan.may_fail else 0
        held = [*map(self._card.holding, arrays)]
        return self.launcher.run(
            [*[x.address for x in held], *variables, *[x.address for x in results]]
        )
