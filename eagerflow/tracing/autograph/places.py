"""The variables, attributes and items that a branch or a loop changes."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from operator import getitem, setitem
from typing import Any, NoReturn

from eagerflow.core import nest
from eagerflow.core.context import state
from eagerflow.core.convert import convert
from eagerflow.core.source import SourceLine, user_line
from eagerflow.core.tensor import Operand, SymbolicTensor, Tensor
from eagerflow.ops.conversion import identity
from eagerflow.ops.creation import zeros
from eagerflow.tracing.reads import active
from eagerflow.tracing.tensor_array import TensorArray


class Undefined:
    """Stands where control flow left no one value. That is only an error if it is used."""

    def __init__(self, reason: str, kind: type[Exception] = ValueError) -> None:
        self._message, self._kind = f"{reason}\n  {user_line()}", kind

    def fail(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise self._kind(self._message)

    __getattr__ = __tf_tensor__ = fail


_USES = "bool call iter len getitem eq ne lt le gt ge neg abs invert int float index format"
_OPERATORS = "add sub mul truediv floordiv mod pow matmul and or xor"
for _name in [*_USES.split(), *[side + name for name in _OPERATORS.split() for side in ("", "r")]]:
    setattr(Undefined, f"__{_name}__", Undefined.fail)
NO_RESULT = Undefined("the function has not returned a value.")


class Place:
    """An attribute or an item.

    `use` says who reads it next: "CARRIED" the loop's next round, "LIVE" later code, "SHARED"
    perhaps another function, and "DEAD" nothing.
    """

    def __init__(
        self, label: str, read: Callable[[], Any], write: Callable[[Any], Any], use: str = "SHARED"
    ) -> None:
        self.label, self.read, self.set, self.use = label, read, write, use

    def get(self) -> Any:
        try:
            return self.read()
        except (NameError, AttributeError, LookupError):
            return Undefined(f"`{self.label}` must also be set before this branch or loop.")


class Name(Place):
    """A variable, which the function `read` closes over unless it is global."""

    def __init__(self, label: str, read: Any, use: str) -> None:
        def write(value: Any) -> None:
            if read.__closure__:
                read.__closure__[0].cell_contents = value
            else:
                read.__globals__[read.__code__.co_names[0]] = value

        super().__init__(label, read, write, use)


class Receiver(Place):
    """An object whose method, such as `append` or `write`, may change it."""

    def __init__(self, label: str, read: Any) -> None:
        self.target = target = Place(label, read, id).get()
        self.line = SourceLine(read.__code__, read.__code__.co_firstlineno)
        super().__init__(
            label, lambda: copy.copy(target), lambda new: vars(target).update(vars(new))
        )


def state_of(places: Sequence[Place]) -> list[Place]:
    """Those that can be set."""
    return [p for p in places if not isinstance(p, Receiver) or isinstance(p.target, TensorArray)]


def get_all(places: Sequence[Place]) -> list[Any]:
    return [place.get() for place in places]


def set_all(places: Sequence[Place], values: Sequence[Any]) -> None:
    for place, value in zip(places, values, strict=True):
        place.set(value)


@contextmanager
def refusing_appends(places: Sequence[Place]) -> Iterator[None]:
    """The block is traced once, so a Python list would not get an item for each time it runs."""
    lists = [p for p in places if isinstance(p, Receiver) and isinstance(p.target, list)]
    before = [set(map(id, place.target)) for place in lists]
    yield
    for place, old in zip(lists, before, strict=True):
        added = nest.flatten([item for item in place.target if id(item) not in old], True)
        if any(isinstance(item, SymbolicTensor) for item in added):
            raise ValueError(
                f"the Python list `{place.label}` cannot collect tensors in a loop or branch that "
                f"depends on a tensor. Use a TensorArray.\n  {place.line}"
            )


def stores_so_far() -> int:
    return len(active.reads.stores) if active.reads else 0


def overlooked(mark: int, places: Sequence[Place], before: Sequence[Any]) -> list[Place]:
    """Further places that have got this graph's tensors since `mark`, with their old values back.

    The block's text does not show them: a called function set them, or their key varies.
    """
    ends, found, seen = get_all(places), [], set()
    set_all(places, before)
    for owner, kind, key, old in active.reads.stores[mark:] if active.reads else ():
        get, put = (getattr, setattr) if kind == "attribute" else (getitem, setitem)
        place = Place(str(key), partial(get, owner, key), partial(put, owner, key))
        if (id(owner), kind, key) not in seen and any(
            isinstance(leaf, SymbolicTensor) and leaf.graph is state.graph
            for leaf in nest.flatten(place.get())
        ):
            place.set(old)
            found.append(place)
        seen.add((id(owner), kind, key))
    set_all(places, ends)
    return found


def loosened(tensor: Tensor, dims: Any) -> Tensor:
    """The same value, of which only this shape is known."""
    result: Any = identity(tensor)
    result.dims, result.known = dims, None
    return result  # type: ignore[no-any-return]


def filler(value: Any) -> Any:
    """Something like `value`, for a path on which it is never read."""

    def like(leaf: Any) -> Any:
        if not isinstance(leaf, Operand):
            return leaf
        return loosened(convert(zeros([n or 0 for n in leaf.dims or ()], leaf.dtype)), leaf.dims)

    return nest.map_structure(like, value, expand_composites=True)
