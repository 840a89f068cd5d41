"""Matches living objects to a checkpoint's, now and as they are made later.

A restore waits on each object that lacks a saved child. It looks again when such a module gets an
attribute. Lists cannot be watched, so it also looks just before a new variable is first used.
"""

from __future__ import annotations

import weakref
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from eagerflow._src.core.interrupts import uninterrupted
from eagerflow._src.core.module import ATTRIBUTE_LISTENERS
from eagerflow._src.core.storage import WRITE_LOCK, Cell
from eagerflow._src.core.tensor import Array
from eagerflow._src.core.variable import CREATION_LISTENERS, Variable
from eagerflow._src.formats.bundle import BundleReader
from eagerflow._src.saving.assignment import assign_all
from eagerflow._src.saving.object_graph import SavedNode
from eagerflow._src.saving.optimizer_state import TRAINED, optimizer_children, trained_variables
from eagerflow._src.saving.trackables import (
    VARIABLE_VALUE,
    has_values,
    is_container,
    is_trackable,
    members,
    unwrapped,
)
from eagerflow._src.train.optimizer import Optimizer

Path = tuple[str, ...]
_WAITING: list[Restore] = []  # Oldest first, so that the newest has the last word.


class _Gap(NamedTuple):
    """What an object lacks: the paths from it, through containers, to saved objects."""

    owner: weakref.ref[Any]
    node: int
    paths: set[Path]


@dataclass
class _Search:
    """One look at the living objects. Nothing has changed until it is applied."""

    found: dict[int, tuple[Any, int]] = field(default_factory=dict)
    by_node: dict[int, Any] = field(default_factory=dict)
    gaps: dict[int, _Gap] = field(default_factory=dict)


class Restore:
    """One checkpoint, and the objects that have taken their values from it so far."""

    def __init__(self, reader: BundleReader, nodes: list[SavedNode]) -> None:
        self.reader, self.nodes = reader, nodes
        self.unused = {number for number, node in enumerate(nodes) if node.keys}
        self.matched: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self.skipped: set[int] = set()  # The objects whose saved state is foreign.
        self._by_node: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._gaps: dict[int, _Gap] = {}
        self._is_searching = False

    def start(self, roots: Sequence[Any]) -> None:
        """Restore what exists, and wait for the rest. Each of `roots` is the root object."""
        catch_up()
        with WRITE_LOCK:
            search = _Search({id(root): (root, 0) for root in roots})
            self._search(search, [(root, 0, None, True) for root in roots])
            rest = self._checked_rest(search)
            self._apply(search)
            self.reader = rest
            for older in list(_WAITING):
                older._leave_to(self._gaps)
            _WAITING.append(self)
            self._finish_if_done()

    def _checked_rest(self, search: _Search) -> BundleReader:
        """Check the values that nothing takes now. A copy of them outlives the files."""
        keys = [
            key
            for number in self.unused - {node for _, node in self._pairs(search)}
            for name, key in self.nodes[number].keys.items()
            # TensorFlow keeps a table or an iterator under other keys than the one that it names.
            if name == VARIABLE_VALUE or key in self.reader
        ]
        for key in keys:
            self.reader.verify(key)
        return self.reader.copy_of(keys if any(gap.paths for gap in search.gaps.values()) else ())

    def look_again(self, changed: Any = None) -> None:
        """Restore what has appeared in `changed`, which has a new attribute, or else anywhere."""
        if self._is_searching or (changed is not None and id(changed) not in self._gaps):
            return
        gaps = self._gaps.values() if changed is None else [self._gaps[id(changed)]]
        starts = [(gap.owner(), gap.node, gap.paths, changed is not None) for gap in gaps]
        with uninterrupted():
            self._is_searching = True
            try:
                search = _Search()
                self._search(search, [start for start in starts if start[0] is not None])
                self._gaps.update(search.gaps)  # So a value that does not fit is refused only once.
                self._apply(search)
            finally:
                self._is_searching = False
            self._finish_if_done()

    def _search(self, search: _Search, starts: Iterable[tuple[Any, int, Any, bool]]) -> None:
        # Optimizers wait, because their state is matched through the variables that it is for.
        pending: deque[tuple[Any, int, Any, bool]] = deque()
        optimizers: deque[tuple[Any, int, Any, bool]] = deque()
        for start in starts:
            (optimizers if self._is_optimizer(*start[:2]) else pending).append(start)
        while pending or optimizers:
            owner, node, wanted, is_just_added = (pending or optimizers).popleft()
            gap = search.gaps[id(owner)] = _Gap(weakref.ref(owner), node, set())
            for path, child, value in self._descendants(search, owner, node, wanted):
                # One that got into a list unseen may have been trained since.
                is_safe = is_just_added and (wanted is None or path[:1] in wanted)
                if not is_trackable(value):
                    gap.paths.add(path)
                elif has_values(value) and not is_safe and not _is_unused(value):
                    continue
                elif id(value) not in search.found and id(value) not in self.matched:
                    search.found[id(value)] = (value, child)
                    search.by_node.setdefault(child, value)
                    queue = optimizers if self._is_optimizer(value, child) else pending
                    queue.append((value, child, None, is_safe))

    def _is_optimizer(self, value: Any, node: int) -> bool:
        """eagerflow's, or Keras's."""
        saved = self.nodes[node].children
        return isinstance(value, Optimizer) or (TRAINED in saved and "_iterations" in saved)

    def _descendants(
        self, search: _Search, owner: Any, node: int, wanted: set[Path] | None
    ) -> Iterable[tuple[Path, int, Any]]:
        """The saved objects under `owner`, through containers, each with what is there now."""
        if not self.nodes[node].children:
            return
        if isinstance(owner, Optimizer):
            own = self._optimizer_members(search, owner, node)
        elif hasattr(type(owner), "_children_as_saved"):
            own = owner._children_as_saved(self.nodes, node)
        else:
            own = members(owner)
        pending = deque[tuple[Path, int, Mapping[Any, Any], bool]]([((), node, own, not wanted)])
        seen: dict[int, Any] = {}
        while pending:
            prefix, parent, living, is_all_wanted = pending.popleft()
            for name, child in self.nodes[parent].children.items():
                path, value = (*prefix, name), unwrapped(living.get(name))
                is_wanted = is_all_wanted or path in (wanted or ())
                if not is_container(value):
                    if is_wanted:
                        yield path, child, value
                elif id(value) not in seen:
                    seen[id(value)] = value
                    pending.append((path, child, members(value), is_wanted))

    def _optimizer_members(self, search: _Search, optimizer: Optimizer, node: int) -> Any:
        listed = self.nodes[node].children.get(TRAINED)
        saved = {} if listed is None else self.nodes[listed].children
        known = {p: search.by_node.get(n, self._by_node.get(n)) for p, n in saved.items()}
        trained = {p: variable for p, variable in known.items() if isinstance(variable, Variable)}
        if len(trained) == len(saved):  # Else a save before the next step would drop the state.
            optimizer.build([trained[p] for p in sorted(trained, key=lambda p: (len(p), p))])
        by_position = {
            position: variable
            for position, variable in trained_variables(optimizer).items()
            if all(variable is not other for other in trained.values())
        } if len(trained) < len(saved) else {}  # fmt: skip
        return optimizer_children(optimizer, by_position | trained)

    def _pairs(self, search: _Search) -> list[tuple[Any, int]]:
        """The objects that take values, with their nodes."""
        return [
            (value, node)
            for value, node in search.found.values()
            if has_values(value) and self.nodes[node].keys and not self.nodes[node].is_foreign
        ]

    def _apply(self, search: _Search) -> None:
        pairs = self._pairs(search)
        assign_all(self.reader, [(value, self.nodes[node].keys) for value, node in pairs])
        self.unused -= {node for _, node in pairs}
        self._gaps.update(search.gaps)
        for value, node in search.found.values():
            if self.nodes[node].is_foreign:
                self.skipped.add(id(value))
            elif self.nodes[node].keys or not has_values(value):
                self.matched[id(value)] = value
                self._by_node.setdefault(node, value)

    def _leave_to(self, newer: Mapping[int, _Gap]) -> None:
        """Stop waiting for what a newer restore waits for."""
        for identity in self._gaps.keys() & newer.keys():
            self._gaps[identity].paths.difference_update(newer[identity].paths)
        self._finish_if_done()

    def _finish_if_done(self) -> None:
        self._gaps = {i: g for i, g in self._gaps.items() if g.paths and g.owner() is not None}
        if self in _WAITING and not (self.unused and self._gaps):
            _WAITING.remove(self)
            self.reader.close()


def catch_up(changed: Any = None) -> None:
    """Let the waiting restores look again: at an object with a new attribute, or everywhere."""
    if _WAITING:
        with WRITE_LOCK:
            for restore in list(_WAITING):
                restore.look_again(changed)


class _AwaitingCell(Cell):
    """The cell of a variable that was made while a restore waited. Its first use prompts that."""

    __slots__ = ("is_unused",)

    def __init__(self, array: Array) -> None:
        self.array, self.is_unused = array, True

    def get(self) -> Array:
        if self.is_unused:
            with uninterrupted():
                try:
                    if not any(restore._is_searching for restore in _WAITING):
                        catch_up()
                finally:
                    self.is_unused = False
        return Cell.get(self)


def _is_unused(value: Any) -> bool:
    return isinstance(value, Variable) and getattr(value.slot.cell, "is_unused", False)


def _mark_unused(variable: Variable) -> None:
    if _WAITING:
        variable.slot.cell = _AwaitingCell(variable.slot.cell.array)


ATTRIBUTE_LISTENERS.append(catch_up)
CREATION_LISTENERS.insert(0, _mark_unused)  # Before another can keep the cell.
