"""`ExtensionType`: an immutable record of tensors and plain values, declared by annotations."""

from __future__ import annotations

import contextlib
import functools
import inspect
import types
import typing
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from eagerflow._src.core import nest, tensor_spec
from eagerflow._src.core.dtypes import DType, as_dtype
from eagerflow._src.core.tensor import Tensor
from eagerflow._src.core.tensor_shape import TensorShape
from eagerflow._src.core.tensor_spec import TensorSpec
from eagerflow._src.ops.arrays.conversion import constant, convert_to_tensor, type_spec_from_value
from eagerflow._src.ops.arrays.shaping import reshape, shape, size
from eagerflow._src.ops.composites.specs import BatchableTypeSpec, CompositeTensor, TypeSpec
from eagerflow._src.ops.math.arithmetic import minimum
from eagerflow._src.ops.math.logic import equal
from eagerflow._src.ops.math.reductions import reduce_all


class _Frozen(dict[Any, Any]):
    """The value of a field that is a mapping."""

    def _refuse(self, *arguments: Any, **options: Any) -> Any:
        raise TypeError("the fields of an extension type cannot be changed")

    __setitem__ = __delitem__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return _Frozen, (dict(self),)


def _as_field(value: Any, kind: Any, is_spec: bool) -> Any:
    """`value` as the annotation `kind` asks. A spec has specs in place of tensors."""
    origin, options = typing.get_origin(kind), typing.get_args(kind)
    if origin in (typing.Union, types.UnionType):
        is_exact = [type(value) is option for option in options]
        for option in [type(value)] if any(is_exact) else options:
            with contextlib.suppress(TypeError, ValueError):
                return _as_field(value, option, is_spec)
    elif origin is tuple and isinstance(value, list | tuple):
        kinds = options[:1] * len(value) if options[-1:] == (...,) else options
        if len(kinds) == len(value):
            return tuple(_as_field(*pair, is_spec) for pair in zip(value, kinds, strict=True))
    elif origin in (Mapping, dict) and isinstance(value, Mapping):
        return _Frozen({key: _as_field(item, options[1], is_spec) for key, item in value.items()})
    elif kind is TensorShape or kind is DType:
        return TensorShape(value) if kind is TensorShape else as_dtype(value)
    elif kind is Tensor and not is_spec:
        return convert_to_tensor(value)
    elif origin is None and isinstance(kind, type):
        if is_spec and issubclass(kind, Tensor | nest.Composite):
            is_dense = isinstance(value, TensorSpec)
            if issubclass(Tensor if is_dense else getattr(value, "value_type", object), kind):
                return value
        elif isinstance(value, kind):
            return value
    raise TypeError(f"expected {getattr(kind, '__name__', kind)}, got {value!r:.80}")


@functools.cache
def _fields(kind: type) -> dict[str, Any]:
    hints = typing.get_type_hints(kind, localns={kind.__name__: kind})
    return {
        name: hint
        for name, hint in hints.items()
        if typing.get_origin(hint) is not ClassVar and name != "_type_spec"
    }


class _Record:
    """What extension types and their specs share: fields that only the constructor sets."""

    _is_spec: ClassVar[bool]
    _declaration: ClassVar[type]  # The class that has the annotations.

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        defaults, kind = self._declaration, inspect.Parameter.POSITIONAL_OR_KEYWORD
        names = _fields(defaults)
        given = inspect.Signature([inspect.Parameter(name, kind) for name in names])
        found = given.bind_partial(*args, **kwargs).arguments
        for name in names:
            if name not in found and not hasattr(defaults, name):
                raise TypeError(f"{type(self).__name__} needs the argument {name}")
            vars(self)[name] = found[name] if name in found else getattr(defaults, name)

    def __init_subclass__(cls) -> None:
        make = cls.__init__

        @functools.wraps(make)
        def __init__(self: _Record, *args: Any, **kwargs: Any) -> None:
            make(self, *args, **kwargs)
            if type(self) is cls:  # And not a subclass, whose constructor may set more.
                self._finish()

        cls.__init__ = __init__  # type: ignore[method-assign]

    def _finish(self) -> None:
        for name, kind in _fields(self._declaration).items():
            if name not in vars(self):
                raise ValueError(f"{type(self).__name__}'s constructor did not set {name}")
            try:
                vars(self)[name] = _as_field(vars(self)[name], kind, self._is_spec)
            except TypeError as error:
                raise TypeError(f"{type(self).__name__}.{name}: {error}") from None
        vars(self)["_is_made"] = True
        self.__validate__()

    def __validate__(self) -> None:
        """Override this to check the fields of a new value."""

    @classmethod
    def _holding(cls, values: Sequence[Any]) -> Any:
        """Without the constructor, whose arguments may be anything."""
        record = object.__new__(cls)
        vars(record).update(zip(_fields(cls._declaration), values, strict=True), _is_made=True)
        return record

    def _field_values(self) -> tuple[Any, ...]:
        return tuple(vars(self)[name] for name in _fields(self._declaration))

    def __setattr__(self, name: str, value: Any) -> None:
        if "_is_made" in vars(self) or name not in _fields(self._declaration):
            raise AttributeError(f"cannot set {name}: a {type(self).__name__} is immutable")
        vars(self)[name] = value

    def __delattr__(self, name: str) -> None:
        raise AttributeError(f"cannot delete {name}: a {type(self).__name__} is immutable")

    def __repr__(self) -> str:
        pairs = zip(_fields(self._declaration), self._field_values(), strict=True)
        name = self._declaration.__qualname__ + ".Spec" * self._is_spec
        return f"{name}({', '.join(f'{field}={value!r}' for field, value in pairs)})"


def _is_dynamic(leaf: Any) -> bool:
    return isinstance(leaf, Tensor | nest.Composite | tensor_spec.TypeSpec)


class ExtensionTypeSpec(_Record, TypeSpec):
    """The base of each extension type's `Spec`, which has a spec in place of each tensor."""

    _is_spec = True

    @classmethod
    def from_value(cls, value: ExtensionType) -> Any:
        return value._type_spec

    def _serialize(self) -> tuple[Any, ...]:
        return self._field_values()

    @classmethod
    def _deserialize(cls, serialization: Sequence[Any]) -> Any:
        return cls._holding(serialization)

    @property
    def _component_specs(self) -> list[Any]:
        return list(filter(_is_dynamic, nest.flatten(self._field_values())))

    def _to_components(self, value: ExtensionType) -> list[Any]:
        return list(filter(_is_dynamic, nest.flatten(value._field_values())))

    def _from_components(self, components: Sequence[Any]) -> Any:
        rest = iter(components)
        filled = nest.map_structure(
            lambda leaf: next(rest) if _is_dynamic(leaf) else leaf, self._field_values()
        )
        value = self.value_type._holding(filled)
        vars(value)["_spec"] = self  # The new parts may be anything, as in `nest.map_structure`.
        return value


class ExtensionType(_Record, CompositeTensor):
    """Subclass this and annotate fields, for a value that works in functions, loops and datasets.

    A field is a tensor, a composite, a plain value, or a tuple, mapping or union of those.
    """

    _is_spec = False
    _spec_bases: ClassVar[tuple[type, ...]] = (ExtensionTypeSpec,)
    Spec: ClassVar[Any]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls._declaration = cls
        written = vars(cls.Spec) if "Spec" in vars(cls) else {}  # The user's nested class.
        own = {k: v for k, v in written.items() if k not in ("__dict__", "__weakref__")}
        own |= {"_declaration": cls, "value_type": cls, "__module__": cls.__module__}
        own["__qualname__"] = f"{cls.__qualname__}.Spec"
        cls.Spec = type(cls)("Spec", cls._spec_bases, own)  # type: ignore[misc]

    @property
    def _type_spec(self) -> Any:
        values = self._field_values()
        if "_spec" in vars(self):
            stated = nest.flatten(vars(self)["_spec"]._field_values())
            pairs = zip(stated, nest.flatten(values), strict=False)
            if any(_is_dynamic(spec) != _is_dynamic(leaf) for spec, leaf in pairs):
                return vars(self)["_spec"]
        return self.Spec._holding(
            nest.map_structure(lambda x: type_spec_from_value(x) if _is_dynamic(x) else x, values)
        )

    def __eq__(self, other: Any) -> Any:
        if type(other) is not type(self) or not self._type_spec.is_compatible_with(other):
            return False
        pairs = zip(nest.flatten(self, True), nest.flatten(other, True), strict=True)
        return reduce_all([constant(True), *[is_same(*pair) for pair in pairs]])

    def __ne__(self, other: Any) -> Any:
        is_equal = self == other
        return not is_equal if isinstance(is_equal, bool) else ~is_equal

    __hash__ = None  # type: ignore[assignment]


def is_same(x: Tensor, y: Tensor) -> Tensor:
    """Of one shape and equal, even where the shapes are not known yet."""

    def agree(a: Tensor, b: Tensor) -> Tensor:
        count = minimum(size(a), size(b))
        is_same = equal(reshape(a, [-1])[:count], reshape(b, [-1])[:count])
        return reduce_all(is_same) & equal(size(a), size(b))

    return agree(shape(x), shape(y)) & agree(x, y)


class BatchableExtensionType(ExtensionType):
    """An extension type whose tensors share their first axis, so that datasets can batch it."""

    _spec_bases = (ExtensionTypeSpec, BatchableTypeSpec)
