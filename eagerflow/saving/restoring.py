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

from eagerflow.core.module import ATTRIBUTE_LISTENERS
from eagerflow.core.storage import WRITE_LOCK, Cell
from eagerflow.core.tensor import Array
from eagerflow.core.variable import CREATION_LISTENERS, Variable
from eagerflow.formats.bundle import BundleReader
from eagerflow.saving.assignment import assign_all
from eagerflow.saving.object_graph import SavedNode
from eagerflow.saving.optimizer_state import TRAINED, optimizer_children, trained_variables
from eagerflow.saving.trackables import (
    has_values,
    is_container,
    is_trackable,
    members,
    unwrapped,
)
from eagerflow.train.optimizer import Optimizer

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
        self._by_node: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._gaps: dict[int, _Gap] = {}
        self._is_searching = False

    def start(self, roots: Sequence[Any]) -> None:
        """Restore what exists, and wait for the rest. Each of `roots` is the root object."""
        catch_up()
        with WRITE_LOCK:
            search = _Search({id(root): (root, 0) for root in roots})
            self._search(search, [(root, 0, None, True) for root in roots])
            self._apply(search, checks_rest=True)
            for older in list(_WAITING):
                older._leave_to(self._gaps)
            _WAITING.append(self)
            self._finish_if_done()

    def look_again(self, changed: Any = None) -> None:
        """Restore what has appeared in `changed`, which has a new attribute, or else anywhere."""
        if self._is_searching or (changed is not None and id(changed) not in self._gaps):
            return
        gaps = self._gaps.values() if changed is None else [self._gaps[id(changed)]]
        starts = [(gap.owner(), gap.node, gap.paths, changed is not None) for gap in gaps]
        self._is_searching = True
        try:
            search = _Search()
            self._search(search, [start for start in starts if start[0] is not None])
            self._gaps.update(search.gaps)  # So a value that does not fit is refused only once.
            self._apply(search, checks_rest=False)
        finally:
            self._is_searching = False
        self._finish_if_done()

    def _search(self, search: _Search, starts: Iterable[tuple[Any, int, Any, bool]]) -> None:
        # Optimizers wait, because their state is matched through the variables that it is for.
        pending: deque[tuple[Any, int, Any, bool]] = deque()
        optimizers: deque[tuple[Any, int, Any, bool]] = deque()
        for start in starts:
            (optimizers if isinstance(start[0], Optimizer) else pending).append(start)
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
                    queue = optimizers if isinstance(value, Optimizer) else pending
                    queue.append((value, child, None, is_safe))

    def _descendants(
        self, search: _Search, owner: Any, node: int, wanted: set[Path] | None
    ) -> Iterable[tuple[Path, int, Any]]:
        """The saved objects under `owner`, through containers, each with what is there now."""
        if not self.nodes[node].children:
            return
        is_optimizer = isinstance(owner, Optimizer)
        own = self._optimizer_members(search, owner, node) if is_optimizer else members(owner)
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

    def _apply(self, search: _Search, checks_rest: bool) -> None:
        pairs = [(v, n) for v, n in search.found.values() if has_values(v) and self.nodes[n].keys]
        unused = self.unused - {node for _, node in pairs}
        rest = [key for node in unused if checks_rest for key in self.nodes[node].keys.values()]
        assign_all(self.reader, [(value, self.nodes[node].keys) for value, node in pairs], rest)
        self.unused = unused
        self._gaps.update(search.gaps)
        for value, node in search.found.values():
            if self.nodes[node].keys or not has_values(value):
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


class _UnusedCell(Cell):
    """The cell of a variable that was made while a restore waited, until its first use."""

    __slots__ = ()

    def get(self) -> Array:
        try:
            if not any(restore._is_searching for restore in _WAITING):
                catch_up()
        finally:
            self.__class__ = Cell  # type: ignore[assignment]
        return Cell.get(self)


def _is_unused(value: Any) -> bool:
    return isinstance(value, Variable) and type(value.slot.cell) is _UnusedCell


def _mark_unused(variable: Variable) -> None:
    if _WAITING:
        variable.slot.cell.__class__ = _UnusedCell


ATTRIBUTE_LISTENERS.append(catch_up)
CREATION_LISTENERS.append(_mark_unused)
