"""What it takes to compute a field again from those that have to be in memory anyway."""

from __future__ import annotations

from typing import NamedTuple

from eagerflow._src.loops.expressions import in_order
from eagerflow._src.loops.extents import typical
from eagerflow._src.loops.fields import Field

_MOST_PROLOGUE_OPERATIONS = 4
_DEEPEST = 8
_COSTLY = dict.fromkeys(("exp", "expm1", "log", "log1p", "tanh", "erf", "div", "sqrt"), 8)
_OPERATIONS = _COSTLY | dict.fromkeys(("sin", "cos", "call"), 32) | {"read": 0, "const": 0}
_STORED_KINDS = frozenset({"reduce", "contract", "scan", "blank", "check"})
_BROADCAST = 4  # A source with so many times fewer elements is read from the cache.


class Recipe(NamedTuple):
    sources: frozenset[Field]  # Without those that are broadcast.
    operations: int

    @property
    def bytes_per_element(self) -> int:
        return sum(source.dtype.itemsize for source in self.sources)


class Recipes:
    """Those of one region, to which the fields before `first_serial` are given."""

    def __init__(self, first_serial: int, most_operations: int) -> None:
        self._first_serial, self._most_operations = first_serial, most_operations
        self._known: dict[Field, Recipe | None] = {}

    def saves_bytes(self, field: Field, readers: int) -> bool:
        """Whether less is read by repeating it, than is read and written by storing it."""
        if (recipe := self._of(field)) is None:
            return False
        return (readers - 1) * recipe.bytes_per_element < readers * field.dtype.itemsize

    def has_one_source(self, field: Field) -> bool:
        return (recipe := self._of(field)) is not None and len(recipe.sources) <= 1

    def is_prologue(self, field: Field) -> bool:
        """Whether it is a light change to one array in memory, which a contraction can make."""
        if field.body is None or (recipe := self._of(field)) is None:
            return False
        sources = [node.detail[0] for node in in_order([field.body]) if node.kind == "read"]
        is_light = recipe.operations <= _MOST_PROLOGUE_OPERATIONS
        return is_light and len(sources) == 1 and sources[0].body is None

    def _of(self, field: Field, depth: int = 0) -> Recipe | None:
        if field not in self._known and depth < _DEEPEST:
            self._known[field] = self._new(field, depth)
        return self._known.get(field)

    def _new(self, field: Field, depth: int) -> Recipe | None:
        if field.body is None or field.serial < self._first_serial:
            return None
        nodes = in_order([field.body])
        if any(node.kind in _STORED_KINDS for node in nodes):
            return None
        sources: set[Field] = set()
        operations = sum(_OPERATIONS.get(node.kind, 1) for node in nodes)
        for source in dict.fromkeys(node.detail[0] for node in nodes if node.kind == "read"):
            if typical(source.size) * _BROADCAST > typical(field.size):
                inner = self._of(source, depth + 1)
                if inner is None or inner.bytes_per_element > source.dtype.itemsize:
                    inner = Recipe(frozenset([source]), 0)
                sources |= inner.sources
                operations += inner.operations
        return (
            Recipe(frozenset(sources), operations) if operations <= self._most_operations else None
        )
