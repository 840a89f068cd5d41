"""Decides which calls may share a trace."""

from __future__ import annotations

import dataclasses
import inspect
import reprlib
import types
import weakref
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from eagerflow._src.core import nest, shapes
from eagerflow._src.core.convert import convert
from eagerflow._src.core.errors import DTypeError, InvalidArgumentError, locate
from eagerflow._src.core.shapes import Dims
from eagerflow._src.core.tensor import EagerTensor, Origin, Tensor
from eagerflow._src.core.tensor_shape import as_dims
from eagerflow._src.core.tensor_spec import TensorSpec, TypeSpec
from eagerflow._src.core.variable import Variable
from eagerflow._src.ops.arrays.conversion import get_static_value
from eagerflow._src.tracing.guards.roles import Role, role_of
from eagerflow._src.tracing.tensor_array import TensorArray

_EXACT = frozenset([int, bool, str, bytes, type(None)])  # Equal values of these are the same.
_STRINGS = frozenset([str])


class SignatureError(InvalidArgumentError, TypeError, ValueError):
    """Arguments do not fit a signature. TensorFlow raises one of these three, by the route."""


class ByIdentity:
    """Equal only to a key for the same living object, which it does not keep alive if it can."""

    __slots__ = ("identity", "target")

    def __init__(self, target: Any) -> None:
        self.identity = id(target)
        try:
            self.target = weakref.ref(target)
        except TypeError:
            self.target = lambda: target  # type: ignore[assignment]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ByIdentity) and self.target() is other.target() is not None

    def __hash__(self) -> int:
        return self.identity


def value_key(value: Any) -> Any:
    """A key for a Python value. It tells 1, 1.0 and True apart, and 0.0 from -0.0."""
    kind: Any = type(value)
    if kind in _EXACT:
        return kind, value
    if isinstance(value, float | complex | np.generic | range):
        return kind, repr(value)
    if isinstance(value, Variable):
        return Variable, value.uid
    if kind is types.MethodType:
        return kind, ByIdentity(value.__func__), ByIdentity(value.__self__)
    if isinstance(value, set | frozenset):
        return kind, frozenset(map(value_key, value))
    if isinstance(value, tuple):
        return kind, *map(value_key, value)
    if kind.__eq__ is object.__eq__ or kind.__hash__ is None or isinstance(value, Tensor):
        return ByIdentity(value)
    if dataclasses.is_dataclass(value):
        return kind, *[value_key(getattr(value, f.name)) for f in dataclasses.fields(value)]
    held = vars(value).values() if role_of(kind) is Role.USER and kind.__dictoffset__ else ()
    is_shallow = [item for item in held if type(item) in _EXACT or isinstance(item, float)]
    return kind, value, *map(value_key, is_shallow)  # `__eq__` may pass over some attributes.


class Call(NamedTuple):
    """A call's arguments, split into what a trace is made for and what it takes as inputs."""

    key: Hashable  # Everything but the tensors' shapes.
    dims: tuple[Dims, ...]
    tensors: list[Any]  # Tensors, or a `TensorSpec` in place of one.
    orders: tuple[Hashable, ...]  # Of each dictionary's keys, which only some traces depend on.


def tensors_in(value: Any) -> list[Any] | None:
    """The graph inputs for a leaf: a probability brings those that it was made from."""
    if isinstance(value, Tensor):
        return [value] if value.origin is None else [value, *value.origin.sources]
    if isinstance(value, np.ndarray | np.generic):
        return [convert(value)]
    return [value] if isinstance(value, TensorSpec) else None


def _layout(value: Any) -> Any:
    """What tells two structures with like children apart. A composite may have a `trace_key`."""
    labels = nest.labels(value)
    named = None if labels is None else describe_call(labels).key
    return _value_type(value), named, trace_key_of(value)


def _order(mapping: Mapping[Any, Any]) -> Hashable:
    return tuple(map(value_key, mapping))


def trace_key_of(value: Any) -> Any:
    """What a composite knows besides its tensors, which a trace builds in."""
    if isinstance(value, TensorArray):
        size = None if value.dynamic_size else get_static_value(value.size())
        return value.dtype, value.dynamic_size, repr(size), as_dims(value.element_shape)
    return getattr(value, "trace_key", None)


def _value_type(value: Any) -> Any:
    return value.value_type if isinstance(value, TypeSpec) else type(value)  # type: ignore[attr-defined]


def describe_call(arguments: Any) -> Call:
    tensors: list[Any] = []
    orders: list[Hashable] = []

    def key_of(value: Any) -> Any:
        if (found := tensors_in(value)) is not None:
            tensors.extend(found)
            origin: Origin | None = getattr(value, "origin", None)
            return found[0].dtype if origin is None else (found[0].dtype, *origin[:2])
        if isinstance(value, Mapping):
            orders.append(_order(value))
        items = nest.children(value, expand_composites=True)
        return value_key(value) if items is None else (_layout(value), *map(key_of, items))

    key = key_of(arguments)
    return Call(key, tuple([tensor.dims for tensor in tensors]), tensors, tuple(orders))


def quick_key(values: Iterable[Any], key: list[Any], operands: list[Any]) -> None:
    """Add all about `values` to `key`, shapes too, and their tensors and arrays to `operands`.

    Finer than `describe_call`'s key and much cheaper, as it converts nothing.
    """
    for value in values:
        kind = type(value)
        if kind is EagerTensor:
            key += value.dtype, value.array.shape
            operands.append(value)
        elif kind is np.ndarray:
            key += kind, value.dtype.str, value.shape
            operands.append(value)
        elif kind in _EXACT:
            key += kind, value
        elif kind is float:
            key.append(value.hex())
        elif kind is tuple or kind is list:
            key += kind, len(value)
            quick_key(value, key, operands)
        elif kind is dict and _STRINGS.issuperset(map(type, value)):
            key += kind, tuple(value)
            quick_key([value[name] for name in sorted(value)], key, operands)
        elif (found := tensors_in(value)) is not None:
            origin = getattr(value, "origin", None)
            key += kind, origin and origin[:2], *[(t.dtype, t.dims) for t in found]
            operands += found
        elif (items := nest.children(value, expand_composites=True)) is not None:
            key += _layout(value), isinstance(value, Mapping) and _order(value), len(items)
            quick_key(items, key, operands)
        else:
            key.append(value_key(value))


def conformed(value: Any, spec: Any, label: str) -> Any:
    """`value` in the structure of `spec`, with tensors wherever that has a `TensorSpec`."""
    if isinstance(spec, TensorSpec):
        try:
            tensor = value if isinstance(value, TensorSpec) else convert(value, spec.dtype)
            if spec.is_compatible_with(tensor):
                return tensor
        except DTypeError:
            pass
    elif (specs := nest.children(spec, expand_composites=True)) is None:
        if tensors_in(value) is None and value_key(value) == value_key(spec):
            return value
    elif (items := nest.children(value, expand_composites=True)) is not None:
        are_sequences = isinstance(value, list | tuple) and isinstance(spec, list | tuple)
        are_alike = issubclass(_value_type(value), _value_type(spec))
        if isinstance(value, Mapping) and isinstance(spec, Mapping):
            are_alike = set(value) == set(spec)
        if (are_sequences or are_alike) and len(items) == len(specs):
            fitted = [conformed(*pair, label) for pair in zip(items, specs, strict=True)]
            if isinstance(value, TypeSpec):
                return value
            return nest.rebuild(spec if nest.is_nested(spec) else value, fitted)
    raise locate(SignatureError(f"{label} must be {shown(spec)}, but is {shown(value)}."))


def shown(value: Any) -> str:
    """A value in few words. Tensors show only what a trace depends on."""
    if isinstance(value, Variable):
        return f"variable {value.name}"
    if isinstance(value, Tensor | TensorSpec | np.ndarray):
        return f"{value.dtype.name}{shapes.show(tuple(value.shape) if _has_rank(value) else None)}"
    return _BRIEF.repr(value)


def _has_rank(value: Any) -> bool:
    return getattr(value, "dims", ()) is not None


class _Brief(reprlib.Repr):
    def repr_instance(self, x: Any, level: int) -> str:
        is_typed = isinstance(x, Variable | Tensor | TensorSpec | np.ndarray)
        return shown(x) if is_typed else super().repr_instance(x, level)


_BRIEF = _Brief()
_BRIEF.maxother = _BRIEF.maxstring = 60


def named_arguments(
    signature: inspect.Signature, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Iterator[tuple[str, Any]]:
    """Each argument of a bound call with its name, in the order of `describe_call`."""
    kinds = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
    names = [name for name, p in signature.parameters.items() if p.kind in kinds]
    for position, value in enumerate(args):
        yield names[position] if position < len(names) else f"args_{position - len(names)}", value
    yield from sorted(kwargs.items())
