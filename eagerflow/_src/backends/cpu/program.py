"""Gives a blueprint's words their values, for some sizes and an arena."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from eagerflow._src.backends.cpu.assembling import Assembly
from eagerflow._src.backends.cpu.blueprint import Formula, Place
from eagerflow._src.backends.cpu.jit import Library
from eagerflow._src.compiler.memory import best_fit
from eagerflow._src.core.caching import cached_property
from eagerflow._src.core.storage import aligned_empty
from eagerflow._src.core.tensor import Array
from eagerflow._src.loops.extents import function_of_sizes

_BYTE = np.dtype(np.uint8)


class Layout(NamedTuple):
    """Where the temporary buffers lie in an arena. It serves all sizes that fit their `rooms`."""

    rooms: Array
    offsets: list[int]
    size: int


class Program:
    """What the instances of a step share.

    Its numbers are the instructions' words, each operand's shape and strides, and the size of each
    temporary buffer.
    """

    def __init__(self, assembly: Assembly) -> None:
        self.assembly, plan = assembly, assembly.blueprint
        self.blueprint = plan
        self.operands = plan.arguments + plan.variables + plan.results
        kinds = np.array([place[0] for place in plan.places])
        self._temporaries = np.flatnonzero(kinds == Place.TEMPORARY)
        self._needs = [plan.places[number][1:] for number in self._temporaries]
        formulas, self.shape_starts = list(plan.words), list[int]()
        for _, shape, strides in self.operands:
            self.shape_starts.append(len(formulas))
            formulas += shape + strides
        self._first_size = len(formulas)
        formulas += [size for _, _, size in self._needs]
        self._bases = np.zeros(len(formulas), np.int32)
        self._bases[: len(plan.bases)] = plan.bases
        self.patched = np.flatnonzero(kinds[self._bases] == Place.OPERAND)
        self.patched_operands = [plan.places[number][1] for number in self._bases[self.patched]]
        self._addresses = np.array([*map(self._fixed_address, plan.places)], np.int64)
        self.numbers = self._evaluator(formulas)
        self.admits: Callable[..., bool] = self._function(plan.condition)
        self.layout: Layout = Layout(np.full(len(self._needs), -1), [], 0)
        constants = sum(place[1].nbytes for place in plan.places if place[0] == Place.CONSTANT)
        self._bytes: int = (
            constants + 16_000 * int(sum(kinds == Place.FUNCTION)) + 200 * len(formulas)
        )

    @property
    def size(self) -> int:
        """Roughly the bytes that it and one instance hold."""
        return self._bytes + self.layout.size

    @cached_property
    def products(self) -> Callable[..., Array]:
        """From the sizes to the multiply-adds of each launch."""
        return self._evaluator([launch[3] for launch in self.blueprint.launches])

    def _fixed_address(self, place: tuple[Any, ...]) -> int:
        if place[0] == Place.FUNCTION:
            library: Library = self.assembly.libraries[place[1]]
            return library.address(place[2])
        return int(place[1].ctypes.data) if place[0] == Place.CONSTANT else 0

    def _function(self, expression: str) -> Any:
        return function_of_sizes(self.blueprint.symbols, self.blueprint.definitions, expression)

    def _evaluator(self, formulas: Sequence[Formula]) -> Callable[..., Array]:
        """A function from the sizes to an array of these formulas' values."""
        fixed = np.array([0 if type(formula) is str else formula for formula in formulas], np.int64)
        if not self.blueprint.symbols:
            return lambda: fixed
        distinct: dict[Formula, int] = {}
        places = [n for n, formula in enumerate(formulas) if type(formula) is str]
        which = [distinct.setdefault(formulas[place], len(distinct)) for place in places]
        values = self._function(f"[{', '.join(map(str, distinct))}]")
        targets, sources = np.array(places, np.intp), np.array(which, np.intp)

        def evaluated(*sizes: int) -> Array:
            numbers = fixed.copy()
            numbers[targets] = np.array(values(*sizes), np.int64)[sources]
            return numbers

        return evaluated

    def layout_for(self, numbers: Array) -> Layout:
        sizes, layout = numbers[self._first_size :], self.layout
        if (sizes > layout.rooms).any():
            # Sizes that have grown once are likely to grow again.
            spare = sizes // 2 * ((sizes > layout.rooms) & (layout.rooms >= 0))
            rooms = np.maximum(sizes + spare, layout.rooms)
            needs = [(*n[:2], room) for n, room in zip(self._needs, rooms.tolist(), strict=True)]
            self.layout = layout = Layout(rooms, *best_fit(needs))
        return layout

    def new_arena(self, layout: Layout) -> Array:
        return aligned_empty((layout.size,), _BYTE)

    def addresses(self, code: int, arena: Array, layout: Layout) -> Array:
        """What to add to each number, for instructions at the address `code`."""
        addresses = self._addresses.copy()
        addresses[Place.CODE] = code
        addresses[self._temporaries] = np.array(layout.offsets, np.int64) + arena.ctypes.data
        return addresses[self._bases]

    def new_code(self) -> Array:
        return np.zeros(len(self._bases), np.int64)
