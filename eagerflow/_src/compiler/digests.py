"""Names a body by its contents, the same in every process."""

from __future__ import annotations

import enum
import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from eagerflow._src.core.backend import DeviceArray
from eagerflow._src.core.dtypes import DType
from eagerflow._src.core.graph import Body
from eagerflow._src.core.op import Op
from eagerflow._src.core.storage import Slot
from eagerflow._src.core.tensor import SymbolicTensor

_MOST_CONSTANT_BYTES = 32 << 20
_PLAIN = {int, float, complex, bool, str, bytes, type(None), type(...)}


class _UnnamedError(Exception):
    """Something, such as a user's op, has no meaning outside this process."""


def digest(body: Body, slots: Sequence[Slot], more: Any) -> bytes | None:
    """Of the body, whose variables are told apart by their place in `slots`, and of plain data."""
    try:
        return hashlib.sha256(repr(_Describer(slots).value((body, more))).encode()).digest()
    except _UnnamedError:
        return None


class _Describer:
    def __init__(self, slots: Sequence[Slot]) -> None:
        self._slots = {slot: number for number, slot in enumerate(slots)}
        self._tensors: dict[int, int] = {}  # Numbers, by identity.
        self._room = _MOST_CONSTANT_BYTES

    def _numbers(self, tensors: Sequence[SymbolicTensor]) -> list[int]:
        return [self._tensors.setdefault(id(tensor), len(self._tensors)) for tensor in tensors]

    def _body(self, body: Body) -> Any:
        found: list[Any] = [self._numbers(body.inputs)]
        for node in body.nodes:
            attrs = [(name, self.value(value)) for name, value in node.attrs.items()]
            found += self.value(node.op), self._numbers([*node.inputs, *node.outputs]), attrs
        return found, self._numbers(body.outputs)

    def _array(self, array: Any) -> Any:
        distinct = array[(*[slice(None if step else 1) for step in array.strides], ...)]
        self._room -= distinct.nbytes
        if array.dtype.hasobject or self._room < 0:
            raise _UnnamedError
        contents = hashlib.sha256(distinct.tobytes()).digest()
        return "array", array.dtype.name, array.shape, distinct.shape, contents

    def value(self, value: Any) -> Any:
        kind = type(value)
        if kind in _PLAIN:
            return value
        if isinstance(value, tuple | list):
            return [kind.__name__, *map(self.value, value)]
        if kind is slice:
            return "slice", self.value((value.start, value.stop, value.step))
        if kind is Op and value.is_registered:
            return "op", value.identifier
        if kind is Slot and value in self._slots:
            return "slot", self._slots[value]
        if kind is SymbolicTensor:
            return "tensor", self._numbers([value])
        if isinstance(value, DType | np.dtype | enum.Enum):
            return kind.__name__, value.name
        if isinstance(value, np.ndarray | np.generic | DeviceArray):
            return self._array(np.asarray(value))
        if kind is Body:
            return self._body(value)
        raise _UnnamedError
