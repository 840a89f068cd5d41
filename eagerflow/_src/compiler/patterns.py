"""Tells from a segment's recent calls which of its sizes change, and gives those symbols."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from eagerflow._src.core.tensor import Array
from eagerflow._src.loops.extents import LEAST_SIZE, REACH, Size, Symbols

_MOST_VALUES = 8  # In a tensor whose elements may be symbols: a shape, or the margins of one.
_LEAST_TYPICAL = 32


class Form(NamedTuple):
    """All that a program may depend on in one call."""

    shapes: tuple[tuple[int, ...], ...]
    values: tuple[bytes, ...]  # Of the arguments that decide shapes or axes.
    context: Hashable

    @property
    def outline(self) -> Hashable:
        return tuple(map(len, self.shapes)), self.context


class StandIn(NamedTuple):
    """Takes the place of an argument while a body is lowered."""

    shape: tuple[Size, ...]
    dtype: Any
    sizes: Array | None = None  # Its elements, if they are sizes too.


class Pattern:
    """The forms that one program may serve. Sizes that have changed together share a symbol."""

    def __init__(self, forms: Sequence[Form], fixed: Mapping[int, Any]) -> None:
        """It fits the last of `forms`. `fixed` has the position and dtype of each of its values."""
        latest = forms[-1]
        forms = [form for form in forms if form.outline == latest.outline]
        self._constant: dict[int, int] = {}  # Positions, by their number among the values.
        self._counted: dict[int, tuple[int, Any]] = {}
        for number, (position, dtype) in enumerate(fixed.items()):
            if all(form.shapes[position] == latest.shapes[position] for form in forms):
                if all(form.values[number] == latest.values[number] for form in forms):
                    self._constant[number] = position
                elif dtype.kind in "iu" and np.prod(latest.shapes[position]) <= _MOST_VALUES:
                    self._counted[number] = position, dtype
        self.constant = list(self._constant.values())
        self._rigid = self._rigid_part(latest)
        columns = list(zip(*map(self._sizes, forms), strict=True))
        changing = [c for c in dict.fromkeys(columns) if len(set(c)) > 1 and c[-1] >= LEAST_SIZE]
        self.typical = tuple(max(1 << (max(c) - 1).bit_length(), _LEAST_TYPICAL) for c in changing)
        self._limits = [REACH * size for size in self.typical]
        self._sources = [columns.index(column) for column in changing]
        self.ranks = [*map(len, latest.shapes)]
        axes = [(n, axis) for n, rank in enumerate(self.ranks) for axis in range(rank)]
        # For each symbol that is the length of an axis: an argument's position, and that axis.
        self.spots = [axes[place] for place in self._sources if place < len(axes)]
        # For each size, its place in a list of the symbols' values followed by `_numbers`.
        self._numbers = [column[-1] for column in columns]
        self._places = [
            changing.index(column) if column in changing else len(changing) + n
            for n, column in enumerate(columns)
        ]

    @property
    def description(self) -> tuple[Any, ...]:
        """Equal for patterns that fit the same forms."""
        numbers = [n for n, p in zip(self._numbers, self._places, strict=True) if p >= len(self)]
        return self._places, numbers, self.typical, self.constant, list(self._counted)

    def __len__(self) -> int:
        return len(self.typical)

    def _rigid_part(self, form: Form) -> Hashable:
        valued = [*self.constant, *[position for position, _ in self._counted.values()]]
        return (
            form.outline,
            *[form.values[number] for number in self._constant],
            *[form.shapes[position] for position in valued],
        )

    def _sizes(self, form: Form) -> list[int]:
        sizes = [*itertools.chain(*form.shapes)]
        for number, (_, dtype) in self._counted.items():
            sizes += np.frombuffer(form.values[number], dtype).tolist()
        return sizes

    def filled(self, values: Sequence[Any]) -> list[Any]:
        """All the sizes of a form, in order, where the symbols have these values."""
        return [*map([*values, *self._numbers].__getitem__, self._places)]

    def match(self, form: Form) -> tuple[int, ...] | None:
        """The value of each symbol; or None if the form does not fit."""
        if self._rigid_part(form) != self._rigid:
            return None
        sizes = self._sizes(form)
        values = tuple([sizes[place] for place in self._sources])
        return values if self.reaches(values) and self.filled(values) == sizes else None

    def reaches(self, values: Sequence[int]) -> bool:
        return min(values) >= LEAST_SIZE and all(map(operator.le, values, self._limits))

    def symbols(self, values: Sequence[int]) -> tuple[Symbols, list[Size]]:
        """New symbols, with these values as examples."""
        symbols = Symbols()
        return symbols, [symbols.new(*pair) for pair in zip(values, self.typical, strict=True)]

    def stand_ins(self, arrays: Sequence[Array], extents: Sequence[Size]) -> list[Any]:
        """The arguments, with these extents in place of the sizes that change."""
        sizes = iter(self.filled(extents))
        found: list[Any] = [
            StandIn(tuple(itertools.islice(sizes, a.ndim)), a.dtype) for a in arrays
        ]
        for position, _ in self._counted.values():
            elements = np.array([*itertools.islice(sizes, arrays[position].size)], object)
            found[position] = found[position]._replace(
                sizes=elements.reshape(found[position].shape)
            )
        for position in self.constant:
            found[position] = arrays[position]
        return found
