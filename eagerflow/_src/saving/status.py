"""What a restore matched, and the assertions about it."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Sequence
from typing import Any, Self

from eagerflow._src.saving.restoring import Restore, catch_up
from eagerflow._src.saving.trackables import Tracked, has_values, is_optional

SAVE_COUNTER = "save_counter"
_MOST_NAMED = 5


def _listing(names: Sequence[str]) -> str:
    rest = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + rest


def describe_mismatch(source: str, living: Sequence[str], saved: Sequence[str]) -> str:
    """Says that none of `living` is in `saved`, and which saved names come closest."""
    nearest = [
        f"{name} (nearest saved: {near[0]})" if near else name
        for name in living[:_MOST_NAMED]
        for near in [difflib.get_close_matches(name, saved, 1, 0.0)]
    ]
    return f"nothing in {source} matches {_listing([*nearest, *living[_MOST_NAMED:]])}."


class LoadStatus:
    """The result of `Checkpoint.restore`. Its answers change as waiting values find objects."""

    def __init__(self, restore: Restore | None, objects: Callable[[], list[Tracked]]) -> None:
        self._restore, self._objects = restore, objects

    def _current(self) -> Restore:
        if self._restore is None:
            raise AssertionError("nothing was restored, because the path was None")
        catch_up()
        return self._restore

    def _paths(self, are_matched: bool) -> list[str]:
        matched = self._current().matched
        return [
            path
            for value, path, _ in self._objects()
            if has_values(value)
            and not is_optional(value)
            and (id(value) in matched) == are_matched
        ]

    def _unused(self) -> list[str]:
        restore = self._current()
        nodes = [restore.nodes[number] for number in restore.unused]
        keys = [key for node in nodes if not node.is_optional for key in node.keys.values()]
        return sorted({key.partition("/.ATTRIBUTES/")[0] for key in keys})

    def mismatch(self) -> str:
        """If there are objects with state and none was restored, a message that says so."""
        matched, unmatched = (
            [path for path in self._paths(wanted) if path != SAVE_COUNTER]
            for wanted in (True, False)
        )
        if matched or not unmatched:
            return ""
        return describe_mismatch(self._current().reader.prefix, unmatched, self._unused())

    def foreign_state(self) -> str:
        """If iterators were saved by TensorFlow, a message that says that they stay as they are."""
        skipped = self._current().skipped
        paths = (
            [path for value, path, _ in self._objects() if id(value) in skipped] if skipped else []
        )
        advice = "TensorFlow's saved iterators cannot be read"
        return f"{_listing(paths)} was not restored: {advice}." if paths else ""

    def assert_consumed(self) -> Self:
        """Raise AssertionError unless every saved value and every object has its match."""
        self.assert_existing_objects_matched()
        if unused := self._unused():
            raise AssertionError(f"no object has taken the saved {_listing(unused)}")
        return self

    def assert_existing_objects_matched(self) -> Self:
        """Raise AssertionError unless every object that exists now was restored."""
        if unmatched := self._paths(are_matched=False):
            raise AssertionError(f"the checkpoint did not restore {_listing(unmatched)}")
        return self

    def assert_nontrivial_match(self) -> Self:
        """Raise AssertionError unless something besides the root and the save counter matched."""
        matched = self._current().matched
        others = [value for value, path, _ in self._objects() if path not in ("", SAVE_COUNTER)]
        if not any(id(value) in matched for value in others):
            raise AssertionError(self.mismatch() or "nothing but the root object matched")
        return self

    def expect_partial(self) -> Self:
        """Does nothing: unused values never cause a warning at exit."""
        return self

    def run_restore_ops(self, session: Any = None) -> None:
        """Does nothing but check that there was a checkpoint: the values are in place already."""
        self._current()

    def initialize_or_restore(self, session: Any = None) -> None:
        """Does nothing: variables are initialised when they are made."""
