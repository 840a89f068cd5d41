"""A step's variables on a card: their addresses, and the sole use of those that it writes."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Iterator, Mapping
from itertools import chain, repeat
from operator import attrgetter
from typing import Any

from eagerflow._src.backends.cuda.card import Card
from eagerflow._src.compiler.lowering import Lowered
from eagerflow._src.core import shapes
from eagerflow._src.core.backend import DeviceArray
from eagerflow._src.core.storage import Cell, Slot, held_elsewhere, native_writers

_array_of, _address_of, _is_sole_owner = map(attrgetter, ("array", "address", "is_sole_owner"))
# Runs an iterator to its end, with no signal handler in the middle.
exhaust = deque[Any](maxlen=0).extend


def _setting(owners: list[Any], name: str, values: Any = None) -> Iterator[None]:
    return map(setattr, owners, repeat(name), repeat(None) if values is None else values)


class Variables:
    """Hold `WRITE_LOCK`. Each `claim` is followed by `exhaust(release)`, and then by `rearm`.

    In between, the written cells are empty, so that no other thread can take a value.
    """

    def __init__(self, card: Card, lowered: Lowered, cells: Mapping[Slot, Cell]) -> None:
        self._card, self._fields, slots = card, lowered.variables, lowered.slots
        self._all_cells = [cells[slot] for slot in slots]
        self._written = [n for n, slot in enumerate(slots) if slot in lowered.written]
        self.cells = [self._all_cells[n] for n in self._written]
        self._may_reshape = not all(shapes.is_static(slot.dims) for slot in slots)
        self._checked: list[int] | None = None  # Addresses that were found to be on this card.
        self._claimed: list[DeviceArray] = []
        self._claimant: int | None = None
        self.rearm()
        native_writers.add(self)

    def is_running_here(self) -> bool:
        return bool(self._claimed) and self._claimant == threading.get_ident()

    def rearm(self) -> None:
        """Prepare the next claim. The card is busy now, whereas it would wait for this then."""
        claimed = self._claimed
        self._emptying = _setting(self.cells, "array")
        self.release = chain(
            _setting(claimed, "host_copy"),
            _setting(claimed, "mirror"),
            _setting(self.cells, "array", claimed),
            map(list.clear, [claimed]),
        )
        self._is_armed = True

    def addresses(self) -> list[int] | None:
        """Moves them to the card first. None if one has another shape by now."""
        try:
            if (addresses := [*map(_address_of, map(_array_of, self._all_cells))]) == self._checked:
                return addresses
        except AttributeError:  # One is on the host.
            pass
        addresses = []
        for cell, field in zip(self._all_cells, self._fields, strict=True):
            if getattr(array := cell.get(), "shape", None) != field.shape:
                return None
            cell.array = array = self._card.holding(array)
            addresses.append(array.address)
        self._checked = None if self._may_reshape else addresses.copy()
        return addresses

    def claim(self, addresses: list[int]) -> None:
        """One that anything else may see is copied, and its address replaced."""
        if not self._is_armed:  # Ctrl-C came in between.
            self.rearm()
        claimed, self._claimant, self._is_armed = self._claimed, threading.get_ident(), False
        claimed += map(_array_of, self.cells)
        exhaust(self._emptying)
        if (shared := held_elsewhere(claimed)) or not all(map(_is_sole_owner, claimed)):
            for n in {*shared, *[n for n, x in enumerate(claimed) if not x.is_sole_owner]}:
                claimed[n] = self._card.duplicate(claimed[n])
                addresses[self._written[n]] = claimed[n].address
