"""The variables, attributes and items that a branch or a loop changes."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Callable, Iterable, Mapping
from types import CellType
from typing import Any, NoReturn

from eagerflow._src.core import nest
from eagerflow._src.core.convert import convert
from eagerflow._src.core.source import user_line
from eagerflow._src.core.tensor import Operand, Tensor
from eagerflow._src.ops.arrays.conversion import identity
from eagerflow._src.ops.arrays.creation import zeros
from eagerflow._src.tracing.guards.recording import active
from eagerflow._src.tracing.guards.steps import CONTENTS, MISSING, Step, put, take
from eagerflow._src.tracing.tensor_array import TensorArray


class Undefined:
    """Stands where control flow left no one value. That is only an error if it is used."""

    def __init__(self, reason: str, kind: type[Exception] = ValueError) -> None:
        self.error = kind(f"{reason}\n  {user_line()}")

    def fail(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise copy.copy(self.error)

    __getattr__ = __tf_tensor__ = fail


_USES = "bool call iter len getitem eq ne lt le gt ge neg abs invert int float index format"
_OPERATORS = "add sub mul truediv floordiv mod pow matmul and or xor"
for _name in [*_USES.split(), *[side + name for name in _OPERATORS.split() for side in ("", "r")]]:
    setattr(Undefined, f"__{_name}__", Undefined.fail)
NO_RESULT = Undefined("the function has not returned a value.")


class Place:
    """An item of a container, an attribute, or a variable's cell; `before` is its old value.

    `use` says who reads it next: "CARRIED" the loop's next round, "LIVE" later code, "SHARED"
    perhaps another function, and "DEAD" nothing.
    """

    def __init__(self, label: str, owner: Any, step: Step = CONTENTS, use: str = "SHARED") -> None:
        self.label, self.owner, self.step, self.use = label, owner, step, use
        self.before = self.get()

    def get(self) -> Any:
        if (value := take(self.owner, self.step)) is MISSING:
            return Undefined(f"`{self.label}` must also be set before this branch or loop.")
        return value

    def set(self, value: Any) -> None:
        if active.recording:
            active.recording.write(self.owner, self.step, is_sure=False)
        put(self.owner, self.step, value)


class _WrittenArray(Place):
    """A `TensorArray` that is changed by a write whose result is dropped."""

    def get(self) -> Any:
        return copy.copy(self.owner)

    def set(self, value: Any) -> None:
        vars(self.owner).update(vars(value))


def places_of(
    blocks: Iterable[Any], uses: Mapping[str, str], *receivers: Callable[[], Any]
) -> list[Place]:
    """Those that the text of some blocks shows: their variables, and the arrays that they write."""
    cells: dict[str, CellType] = {}
    for block in blocks:
        cells.update(zip(block.__code__.co_freevars, block.__closure__ or (), strict=True))
    places = [Place(name, cells[name], use=use) for name, use in uses.items() if name in cells]
    for receiver in receivers:
        with contextlib.suppress(NameError, AttributeError, LookupError):
            if isinstance(array := receiver(), TensorArray):
                places.append(_WrittenArray("the TensorArray", array))
    return places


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
