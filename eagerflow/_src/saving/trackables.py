"""Which objects a checkpoint follows, and what it finds in each.

Variables, modules, optimizers, lists, tuples and dictionaries need nothing. Another class joins in
with one or more of these methods:

- `_checkpoint_children() -> dict[str, object]` names the objects that it holds.
- `_checkpoint_variable() -> Variable` makes it stand for that variable.
- `_checkpoint_values() -> dict[str, ndarray]` and `_restore_values(values)` save its own state.
- `_children_as_saved(nodes, number)` gives its children under the names that they had in a file.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from eagerflow._src.core import nest
from eagerflow._src.core.module import Module
from eagerflow._src.core.tensor import Array
from eagerflow._src.core.variable import Variable, unwrapped
from eagerflow._src.saving.optimizer_state import optimizer_children
from eagerflow._src.train.optimizer import Optimizer

OBJECT_GRAPH_KEY = "_CHECKPOINTABLE_OBJECT_GRAPH"
VARIABLE_VALUE = "VARIABLE_VALUE"
_METHODS = ("_checkpoint_children", "_checkpoint_variable", "_checkpoint_values")


def is_trackable(value: Any) -> bool:
    """Whether a checkpoint follows `value` for its own sake. Containers only lead to such."""
    kind = type(value)
    return issubclass(kind, Variable | Module) or any(hasattr(kind, name) for name in _METHODS)


def is_container(value: Any) -> bool:
    return nest.is_nested(value) and not is_trackable(value)


def has_values(value: Any) -> bool:
    return isinstance(value, Variable) or hasattr(type(value), "_checkpoint_values")


def is_optional(value: Any) -> bool:
    """Whether it is a variable that TensorFlow would not save, so that a file may well lack it."""
    return isinstance(value, Variable) and vars(value).get("_is_optional", False)


def values_of(value: Any) -> dict[str, Array]:
    """The arrays that an object saves itself, not counting its children's."""
    if isinstance(value, Variable):
        return {VARIABLE_VALUE: value.slot.value_in(value.slot.cell)}
    return dict(value._checkpoint_values()) if has_values(value) else {}


def contents(value: Any) -> Iterator[Any]:
    """`value`, and all that it holds through containers."""
    pending, seen = [value], set()
    while pending:
        item = pending.pop()
        if type(item) in (int, float, str, bytes) or id(item) in seen:
            continue
        yield item
        if nest.is_nested(item):
            seen.add(id(item))
            pending += item.values() if isinstance(item, Mapping) else item


def members(value: Any) -> Mapping[Any, Any]:
    """Everything that an object holds directly, by the names that TensorFlow would give."""
    if hasattr(type(value), "_checkpoint_children"):
        return dict(value._checkpoint_children())
    if isinstance(value, Optimizer):
        return optimizer_children(value)
    if isinstance(value, Module):
        return dict(vars(value))
    if isinstance(value, Mapping):
        return {key: value[key] for key in sorted(value, key=str)}
    if isinstance(value, list | tuple):
        by_field = dict(zip(getattr(value, "_fields", ()), value, strict=False))
        return by_field | {str(position): item for position, item in enumerate(value)}
    return {}


class Tracked(NamedTuple):
    """An object, the shortest path to it, and its children's positions in the list of all."""

    value: Any
    path: str
    children: dict[str, int]


def joined(path: str, name: str) -> str:
    escaped = name.replace(".", "..").replace("/", ".S")
    return f"{path}/{escaped}" if path else escaped


def track(
    root: Any,
    attached: Mapping[str, Any] | None = None,
    members_of: Callable[[Any], Mapping[Any, Any]] = members,
    is_wanted: Callable[[Any], bool] = is_trackable,
) -> list[Tracked]:
    """All that `root` leads to, breadth first. `attached` are further children of the root."""
    found = [Tracked(unwrapped(root), "", {})]
    positions = {id(found[0].value): 0}
    # Optimizers wait, so that a variable is named by its place in the model.
    pending, optimizers = deque(found), deque[Tracked]()
    while pending or optimizers:
        parent = (pending or optimizers).popleft()
        extra = attached if attached and parent is found[0] else {}
        for name, member in {**members_of(parent.value), **extra}.items():
            if not any(map(is_wanted, contents(member))):
                continue
            if not isinstance(name, str):
                raise ValueError(
                    f"cannot save the dictionary at {parent.path!r}: it holds state under the key "
                    f"{name!r}, and a checkpoint needs strings as keys."
                )
            child = unwrapped(member)
            if id(child) not in positions:
                positions[id(child)] = len(found)
                found.append(Tracked(child, joined(parent.path, name), {}))
                (optimizers if isinstance(child, Optimizer) else pending).append(found[-1])
            parent.children[name] = positions[id(child)]
    return found
