"""Looking at the objects that a checkpoint would save, and at those that one has saved."""

from __future__ import annotations

from collections import deque
from typing import Any

from eagerflow._src.formats.bundle import BundleReader
from eagerflow._src.saving.object_graph import read_object_graph
from eagerflow._src.saving.state_file import naming_a_good_checkpoint
from eagerflow._src.saving.trackables import track


class TrackableView:
    """The objects that a checkpoint of `root` would follow."""

    def __init__(self, root: Any) -> None:
        self.root = root

    @classmethod
    def children(cls, obj: Any) -> dict[str, Any]:
        """Those that `obj` holds directly, by name."""
        objects = track(obj)
        return {name: objects[number].value for name, number in objects[0].children.items()}

    def descendants(self) -> list[Any]:
        """The root and all that it leads to, breadth first."""
        return [tracked.value for tracked in track(self.root)]


class CheckpointView:
    """The objects in a checkpoint that lead to values. Each has a number, and the root's is 0."""

    def __init__(self, save_path: Any) -> None:
        with naming_a_good_checkpoint(save_path), BundleReader(save_path) as reader:
            self._nodes, _ = read_object_graph(reader)

    def children(self, node_id: int) -> dict[str, int]:
        """The numbers of the objects that this one held, by name."""
        return dict(self._nodes[node_id].children)

    def descendants(self) -> list[int]:
        """All the numbers, breadth first."""
        found, pending = {0: None}, deque([0])
        while pending:
            for child in self.children(pending.popleft()).values():
                if child not in found:
                    found[child] = None
                    pending.append(child)
        return list(found)

    def match(self, obj: Any) -> dict[int, Any]:
        """For each number, the object that the same names lead to from `obj`, if there is one."""
        objects, found, pending = track(obj), {0: 0}, deque([0])
        while pending:
            living = objects[found[number := pending.popleft()]].children
            for name, child in self.children(number).items():
                if name in living and child not in found:
                    found[child] = living[name]
                    pending.append(child)
        return {number: objects[place].value for number, place in found.items()}

    def diff(self, obj: Any) -> tuple[dict[int, Any], list[int], list[Any]]:
        """What `match` gives, the numbers that it leaves out, and the objects."""
        matched = self.match(obj)
        used = set(map(id, matched.values()))
        unsaved = [value for value in TrackableView(obj).descendants() if id(value) not in used]
        return matched, [number for number in self.descendants() if number not in matched], unsaved
