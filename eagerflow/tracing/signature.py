"""Decides which calls may share a trace."""

from __future__ import annotations

import weakref
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np

from eagerflow.core import nest
from eagerflow.core.convert import convert
from eagerflow.core.shapes import Dims
from eagerflow.core.tensor import Origin, Tensor
from eagerflow.core.tensor_spec import TensorSpec
from eagerflow.core.variable import Variable


class _ByIdentity:
    """Equal only to a key for the same living object, which it does not keep alive if it can."""

    __slots__ = ("identity", "target")

    def __init__(self, target: Any) -> None:
        self.identity = id(target)
        try:
            self.target = weakref.ref(target)
        except TypeError:
            self.target = lambda: target  # type: ignore[assignment]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _ByIdentity) and self.target() is other.target() is not None

    def __hash__(self) -> int:
        return self.identity


def value_key(value: Any) -> Any:
    """A key for a Python value. It tells 1, 1.0 and True apart, and 0.0 from -0.0."""
    kind: Any = type(value)
    if kind is float or kind is complex:
        return kind, repr(value)
    if isinstance(value, Variable):
        return Variable, value.uid
    if kind.__eq__ is object.__eq__ or kind.__hash__ is None:
        return _ByIdentity(value) if value is not None else None
    return kind, value


class Call(NamedTuple):
    """A call's arguments, split into what a trace is made for and what it takes as inputs."""

    key: Hashable  # Everything but the tensors' shapes.
    dims: tuple[Dims, ...]
    tensors: list[Any]  # Tensors, or a `TensorSpec` in place of one.


def tensors_in(value: Any) -> list[Any] | None:
    """The graph inputs for a leaf: a probability brings those that it was made from."""
    if isinstance(value, Tensor):
        return [value] if value.origin is None else [value, *value.origin.sources]
    if isinstance(value, np.ndarray | np.generic):
        return [convert(value)]
    return [value] if isinstance(value, TensorSpec) else None


def describe_call(arguments: Any) -> Call:
    tensors: list[Any] = []

    def key_of(value: Any) -> Any:
        if (found := tensors_in(value)) is not None:
            tensors.extend(found)
            origin: Origin | None = getattr(value, "origin", None)
            return found[0].dtype if origin is None else (found[0].dtype, *origin[:2])
        items = nest.children(value, expand_composites=True)
        if items is None:
            return value_key(value)
        names = tuple(sorted(value)) if isinstance(value, Mapping) else None
        return type(value), names, *map(key_of, items)

    key = key_of(arguments)
    return Call(key, tuple([tensor.dims for tensor in tensors]), tensors)
