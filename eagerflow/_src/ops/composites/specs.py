"""TensorFlow's protocol for composite tensors, on top of `nest.Composite`."""

from __future__ import annotations

import abc
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from eagerflow._src.core import nest, tensor_spec
from eagerflow._src.core.tensor_shape import TensorShape
from eagerflow._src.core.tensor_spec import TensorSpec
from eagerflow._src.core.variable import Variable
from eagerflow._src.ops.arrays.conversion import type_spec_from_value


class TypeSpec(tensor_spec.TypeSpec, nest.Composite, abc.ABC):
    """Describes values, for input signatures and datasets.

    A subclass has `value_type`, `_component_specs`, `_to_components`, `_from_components`, and
    `_serialize`, which gives the arguments of its constructor.
    """

    value_type: Any
    _component_specs: Any
    _to_components: Callable[..., Any]
    _from_components: Callable[..., Any]
    _serialize: Callable[..., Any]

    @classmethod
    def __subclasshook__(cls, other: type) -> bool:
        """eagerflow's own specs count too."""
        is_spec = cls is TypeSpec and issubclass(other, tensor_spec.TypeSpec)
        return True if is_spec else NotImplemented

    @classmethod
    def _deserialize(cls, serialization: Sequence[Any]) -> Any:
        return cls(*serialization)

    def _inner_values(self) -> Sequence[Any]:
        return nest.flatten(self._component_specs)

    def with_components(self, components: Sequence[Any]) -> Any:
        if any(isinstance(part, tensor_spec.TypeSpec) for part in components):
            return self
        return self._from_components(nest.pack_sequence_as(self._component_specs, components))

    @property
    def trace_key(self) -> Any:
        """All but the shapes of the tensors, which a trace keeps track of itself."""
        return _Unshaped(self)

    def _mapped(self, change: Callable[[Any], Any]) -> Any:
        """This spec with each spec and shape inside it changed."""

        def leaf(value: Any) -> Any:
            return change(value) if isinstance(value, _SHAPED) else value

        return self._deserialize(nest.map_structure(leaf, self._serialize()))

    def _with_tensor_ranks_only(self) -> Any:
        def relaxed(value: Any) -> Any:
            if isinstance(value, TensorShape):
                return TensorShape([None] * len(value) if value else None)
            return getattr(value, "_with_tensor_ranks_only", lambda: value)()

        return self._mapped(relaxed)

    def _without_tensor_names(self) -> Any:
        return self._mapped(lambda value: getattr(value, "_without_tensor_names", lambda: value)())

    def is_compatible_with(self, spec_or_value: Any) -> bool:
        is_spec = isinstance(spec_or_value, tensor_spec.TypeSpec)
        other: Any = spec_or_value if is_spec else type_spec_from_value(spec_or_value)
        is_alike = type(other) is type(self)
        return is_alike and self.__is_compatible(self._serialize(), other._serialize())

    def is_subtype_of(self, other: Any) -> bool:
        is_alike = type(other) is type(self)
        return is_alike and _matches("is_subtype_of", self._serialize(), other._serialize())

    def most_specific_common_supertype(self, others: Sequence[Any]) -> Any:
        """None if they differ in more than shapes."""
        if any(type(other) is not type(self) for other in others):
            return None
        try:
            parts = nest.map_structure(_supertype, *[x._serialize() for x in (self, *others)])
        except (TypeError, ValueError):
            return None
        return self._deserialize(parts)

    # TensorFlow Probability calls the next two by their mangled names.
    @staticmethod
    def __is_compatible(first: Any, second: Any) -> bool:
        return _matches("is_compatible_with", first, second)

    def __make_cmp_key(self, value: Any) -> Any:
        return hashable(value)

    def __eq__(self, other: Any) -> bool:
        is_alike = type(other) is type(self)
        return is_alike and bool(hashable(self._serialize()) == hashable(other._serialize()))

    def __hash__(self) -> int:
        return hash(hashable(self._serialize()))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self)._deserialize, (self._serialize(),)

    def __repr__(self) -> str:
        return f"{type(self).__name__}{self._serialize()!r}"


class BatchableTypeSpec(TypeSpec):
    """The spec of values whose tensors can all gain or lose a first axis."""

    def _batch(self, batch_size: int | None) -> Any:
        return self._mapped(
            lambda x: [batch_size] + x if isinstance(x, TensorShape) else x._batch(batch_size)
        )

    def _unbatch(self) -> Any:
        return self._mapped(lambda x: x[1:] if isinstance(x, TensorShape) else x._unbatch())


_SHAPED = (tensor_spec.TypeSpec, TensorShape)


class _Unshaped:
    """Equal for specs that differ only in the sizes of their tensors."""

    def __init__(self, spec: TypeSpec) -> None:
        self.spec = spec

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, _Unshaped):
            return False
        mine, theirs = self.spec, other.spec
        return mine == theirs or mine.most_specific_common_supertype([theirs]) is not None

    def __hash__(self) -> int:
        return hash(type(self.spec))


def hashable(value: Any) -> Any:
    """A key that is equal for equal nested values."""
    if isinstance(value, np.ndarray):
        return value.shape, hashable(value.tolist())
    if isinstance(value, Mapping):
        return tuple((key, hashable(value[key])) for key in sorted(value))
    return tuple(map(hashable, value)) if isinstance(value, list | tuple) else value


def _matches(relation: str, first: Any, second: Any) -> bool:
    def holds(a: Any, b: Any) -> bool:
        if isinstance(a, _SHAPED) and type(a) is type(b):
            return bool(a == b or getattr(a, relation)(b))
        return bool(hashable(a) == hashable(b))

    try:
        return all(nest.flatten(nest.map_structure(holds, first, second, check_types=False)))
    except ValueError:
        return False


def _supertype(first: Any, *others: Any) -> Any:
    if all(hashable(first) == hashable(other) for other in others):
        return first
    if isinstance(first, _SHAPED) and all(type(other) is type(first) for other in others):
        if isinstance(first, TensorShape):
            return functools.reduce(TensorShape.most_specific_compatible_shape, others, first)
        if (found := first.most_specific_common_supertype(others)) is not None:  # type: ignore[attr-defined]
            return found
    raise ValueError("the specs have no common supertype")


class VariableSpec(TensorSpec):
    """Describes a variable inside a composite."""

    __slots__ = ("trainable",)

    def __init__(self, shape: Any, dtype: Any = "float32", trainable: bool = True) -> None:
        super().__init__(shape, dtype)
        self.trainable = trainable

    @classmethod
    def from_value(cls, value: Variable) -> VariableSpec:
        return cls(value.shape, value.dtype, value.trainable)

    def __reduce__(self) -> tuple[Any, ...]:
        return VariableSpec, (self.dims, self.dtype, self.trainable)


class CompositeTensor(nest.Composite, abc.ABC):
    """A value that its `_type_spec` takes apart and puts together."""

    _type_spec: Any

    @classmethod
    def __subclasshook__(cls, other: type) -> bool:
        """eagerflow's own composites count too."""
        is_value = issubclass(other, nest.Composite) and not issubclass(other, tensor_spec.TypeSpec)
        return True if cls is CompositeTensor and is_value else NotImplemented

    def _inner_values(self) -> Sequence[Any]:
        return nest.flatten(self._type_spec._to_components(self))

    def with_components(self, components: Sequence[Any]) -> Any:
        spec = self._type_spec
        return spec._from_components(nest.pack_sequence_as(spec._to_components(self), components))

    @property
    def type_spec(self) -> Any:
        return self._type_spec

    @property
    def trace_key(self) -> Any:
        return self._type_spec.trace_key

    @property
    def loop_dims(self) -> list[Any]:
        """Its tensors keep their shapes in a loop."""
        return [part.dims for part in nest.flatten(self, True) if part is not None]

    def _convert_variables_to_tensors(self) -> Any:
        return self
