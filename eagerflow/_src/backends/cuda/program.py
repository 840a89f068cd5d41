"""A compiled step on a card, bound to its variables."""

from __future__ import annotations

import threading
import warnings
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from itertools import chain, repeat
from operator import attrgetter
from typing import Any

import numpy as np

from eagerflow._src.backends.cuda.card import Card
from eagerflow._src.backends.cuda.frames import Frame
from eagerflow._src.backends.cuda.launcher import Launcher
from eagerflow._src.backends.cuda.planning.plans import plan
from eagerflow._src.backends.cuda.replay import Replay
from eagerflow._src.backends.cuda.target import Target
from eagerflow._src.compiler.lowering import Lowered
from eagerflow._src.core import shapes
from eagerflow._src.core.backend import DeviceArray
from eagerflow._src.core.context import state
from eagerflow._src.core.entries import Entry
from eagerflow._src.core.errors import ResourceExhaustedError
from eagerflow._src.core.storage import WRITE_LOCK, Cell, Slot, held_elsewhere, native_writers
from eagerflow._src.core.tensor import Array, EagerTensor

_SPARE_BYTES = 64 << 10  # Results this small are allocated a call ahead, while the card works.
_NAMES, _HOST_COPIES, _MIRRORS = map(repeat, ("array", "host_copy", "mirror"))
_NONES = repeat(None)
_array_of, _address_of, _is_sole_owner = map(attrgetter, ("array", "address", "is_sole_owner"))
_exhaust = deque[Any](maxlen=0).extend  # No signal handler runs in the middle of it.


def _passed() -> int:
    return 0


class _Route:
    """How calls run whose arguments come from the same places."""

    def __init__(self, program: CudaProgram, is_on_host: Sequence[bool]) -> None:
        launcher = program.launcher
        frame = Frame(program.lowered, launcher.plan, is_on_host)
        is_replayed = launcher.has_control or frame.is_worth_replaying(launcher.count)
        self.replay = Replay(launcher, program.lowered, frame) if is_replayed else None
        self.scratch_size = frame.scratch_size


class CudaProgram:
    def __init__(
        self, card: Card, lowered: Lowered, cells: Mapping[Slot, Cell], target: Target
    ) -> None:
        self._card, self.lowered = card, lowered
        with card.lock, card.in_use():
            self.launcher = Launcher(card, plan(lowered, target))
        self.size = self.launcher.size
        slots = lowered.slots
        self._all_cells, self._last_addresses = [cells[slot] for slot in slots], [-1]
        self._may_reshape = not all(shapes.is_static(slot.dims) for slot in slots)
        self._written = [n for n, slot in enumerate(slots) if slot in lowered.written]
        self.cells = [cells[slots[n]] for n in self._written]
        self._results = [(field.shape, field.dtype) for field in lowered.results]
        size = sum(field.size * field.dtype.itemsize for field in lowered.results)
        self._keeps_spares = size <= _SPARE_BYTES
        self._spares: list[list[DeviceArray]] = []
        self._routes: dict[tuple[bool, ...], _Route] = {}
        self._runner: int | None = None
        native_writers.add(self)

    def is_running_here(self) -> bool:
        return self._runner == threading.get_ident()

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
        forms = [(type(array), array.shape, array.dtype) for array in arrays]
        scope, owner, run = state.device, self._card.owner, self._run

        def enter(*given: Any) -> Any:
            if len(given) != len(forms) or not (is_placed or state.device == scope):
                return None
            arrays = []
            for array, (kind, shape, dtype) in zip(given, forms):  # noqa: B905
                arrays.append(array := array.array if isinstance(array, EagerTensor) else array)
                if type(array) is not kind or array.shape != shape or array.dtype != dtype:
                    return None
                if kind is DeviceArray and array.backend is not owner:
                    return None
            return run(arrays, route)

        return enter

    def _run(self, arrays: Sequence[Any], route: _Route) -> Any:
        card = self._card
        with WRITE_LOCK, card.lock:
            before = card.enter()
            try:
                # Whatever can run out of memory comes before any variable changes.
                if (addresses := self._addresses()) is None:
                    return None
                results = self._spares.pop() if self._spares else self._new_results()
                outcome = self._with_variables_claimed(arrays, addresses, results, route)
                if self._keeps_spares:
                    try:  # noqa: SIM105
                        self._spares.append(self._new_results())
                    except ResourceExhaustedError:  # The next call meets that, before it starts.
                        pass
                return outcome() or tuple(results)
            finally:
                if before:
                    card.leave(before)

    def _new_results(self) -> list[DeviceArray]:
        return [self._card.empty(shape, dtype) for shape, dtype in self._results]

    def _addresses(self) -> list[int] | None:
        """Of the variables, which it moves to the card; None if one has another shape by now."""
        try:
            addresses = [*map(_address_of, map(_array_of, self._all_cells))]
            if addresses == self._last_addresses and not self._may_reshape:
                return addresses
        except AttributeError:  # One is on the host.
            pass
        addresses, owner = [], self._card.owner
        for cell, field in zip(self._all_cells, self.lowered.variables, strict=True):
            array = cell.array
            is_here = type(array) is DeviceArray and array.backend is owner
            if getattr(array if is_here else (array := cell.get()), "shape", None) != field.shape:
                return None
            if not is_here:
                array = cell.array = self._card.holding(array)
            addresses.append(array.address)
        self._last_addresses = addresses.copy()
        return addresses

    def _with_variables_claimed(
        self, arrays: Sequence[Any], addresses: list[int], results: list[DeviceArray], route: _Route
    ) -> Callable[[], int]:
        """Queue the step. Meanwhile the cells are empty, so no other thread can take a value."""
        claimed = [*map(_array_of, self.cells)]
        restoring = chain(  # What the host knew of the old values goes first.
            map(setattr, claimed, _HOST_COPIES, _NONES),
            map(setattr, claimed, _MIRRORS, _NONES),
            map(setattr, self.cells, _NAMES, claimed),
        )
        self._runner = threading.get_ident()
        try:
            _exhaust(map(setattr, self.cells, _NAMES, _NONES))
            if (shared := held_elsewhere(claimed)) or not all(map(_is_sole_owner, claimed)):
                for n in {*shared, *[n for n, x in enumerate(claimed) if not x.is_sole_owner]}:
                    claimed[n] = self._card.duplicate(claimed[n])
                    addresses[self._written[n]] = claimed[n].address
            return self._queue(arrays, addresses, results, route)
        finally:
            _exhaust(restoring)
            self._runner = None

    def _queue(
        self, arrays: Sequence[Any], variables: list[int], results: list[DeviceArray], route: _Route
    ) -> Callable[[], int]:
        """Gives the function that waits for the checks, and gives their status."""
        if (replay := route.replay) is not None:
            scratch = self._card.scratch(route.scratch_size)
            try:
                graph = replay.graph_for(scratch.address, variables)
            except Exception as error:
                message = (
                    f"a step is launched kernel by kernel, as it cannot be a CUDA graph: {error}"
                )
                warnings.warn(message, RuntimeWarning, stacklevel=1)
                graph = route.replay = None
            if graph is not None:
                replay.launch(graph, scratch.address, arrays, results)
                return replay.verdict if self.launcher.plan.may_fail else _passed
        held = [*map(self._card.holding, arrays)]
        status = self.launcher.run(
            [*[x.address for x in held], *variables, *[x.address for x in results]]
        )
        return lambda: status
