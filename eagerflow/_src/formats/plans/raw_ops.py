"""`raw_ops`: each type in the table as a function that takes inputs and attributes by name."""

from __future__ import annotations

import collections
import functools
import inspect
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import eagerflow as tf
from eagerflow._src.core import nest
from eagerflow._src.core.context import state
from eagerflow._src.core.convert import convert, convert_all, to_array
from eagerflow._src.core.dtypes import as_dtype
from eagerflow._src.core.errors import InvalidArgumentError, OpError, locate
from eagerflow._src.core.tensor import Operand, Tensor
from eagerflow._src.core.tensor_shape import TensorShape
from eagerflow._src.core.variable import Variable, unwrapped
from eagerflow._src.formats import protos
from eagerflow._src.formats.plans.evaluating import Evaluator
from eagerflow._src.formats.plans.library import Library, check_attributes
from eagerflow._src.formats.tensor_protos import array_from_proto
from eagerflow._src.formats.tensorflow_types.building_control import Optional
from eagerflow._src.formats.tensorflow_types.building_lists import Items
from eagerflow._src.formats.tensorflow_types.building_state import Table
from eagerflow._src.formats.tensorflow_types.definitions import Definition, definition_of
from eagerflow._src.formats.tensorflow_types.table import TYPES
from eagerflow._src.namespaces import missing

_Parameter = inspect.Parameter
_HANDLES = Items, Optional, Table


class BadArgumentError(InvalidArgumentError, ValueError):
    """An attribute has a value that cannot be honoured."""


@dataclass
class _Function:
    """A function attribute. Nothing is known of what it does with its arguments."""

    function: Callable[..., Any]
    count: int

    def __call__(self, arguments: Sequence[Any], wanted: Any = None) -> list[Any]:
        return [x for x in nest.flatten(self.function(*arguments)) if x is not None]

    def uses(self, wanted: Any) -> set[int]:
        return set(range(self.count))

    def passes_on(self, position: int) -> bool:
        return False


class _Direct(Evaluator):
    """The caller's own code may read any file, and add placeholders to its graph."""

    def constant(self, value: Any) -> Tensor:
        return tf.constant(value)

    def placeholder(self, dtype: Any, shape: Any) -> Tensor:
        return tf.compat.v1.placeholder(dtype, shape)

    def placeholder_with_default(self, default: Tensor, shape: Any) -> Tensor:
        return tf.compat.v1.placeholder_with_default(default, shape)

    def is_initialized(self, variable: Any) -> Tensor:
        is_eager = type(variable) is Variable
        return (
            super().is_initialized(variable)
            if is_eager
            else tf.compat.v1.is_variable_initialized(variable)
        )


_DIRECT = _Direct(Library(protos.GraphDef()), os.fspath)


def _attribute(kind: str, value: Any, count: int) -> Any:
    if kind.startswith("list"):
        if not isinstance(value, list | tuple | range | TensorShape):
            raise TypeError(f"expected a list, got {value!r:.80}")
        return [_attribute(kind[5:-1], item, count) for item in value]
    match kind:
        case "type":
            return as_dtype(value)
        case "shape":
            return TensorShape(value)
        case "string":
            return value if isinstance(value, str) else value.decode(errors="surrogateescape")
        case "tensor":
            is_message = isinstance(value, protos.TensorProto)
            return array_from_proto(value) if is_message else to_array(value, None)
        case "func":
            return _Function(value, count)
    return {"int": int, "float": float, "bool": bool}[kind](value)


def _inputs(definition: Definition, given: dict[str, Any], attrs: dict[str, Any]) -> list[Any]:
    """Python values take the dtype of the tensors that share their type attribute."""
    flat = [
        (argument, unwrapped(value))
        for argument in definition.inputs
        for value in ([given[argument.name]] if argument.count is None else given[argument.name])
    ]
    values = [value for _, value in flat]
    groups: dict[Any, list[int]] = collections.defaultdict(list)
    for position, (argument, value) in enumerate(flat):
        is_handle = isinstance(value, (Variable, *_HANDLES))
        if argument.type in ("resource", "variant") or (is_handle and argument.count == ""):
            continue
        if argument.type not in definition.kinds:
            values[position] = convert(value, as_dtype(argument.type))
        else:
            groups[position if argument.count == "" else argument.type].append(position)
    for name, positions in groups.items():
        own = [values[position] for position in positions]
        if any(isinstance(value, _HANDLES) for value in own):
            continue
        if not any(isinstance(value, Operand) or hasattr(value, "dtype") for value in own):
            own = [convert(value, None, definition.defaults.get(name)) for value in own]
        for position, value, tensor in zip(positions, own, convert_all(own), strict=True):
            values[position] = value if isinstance(value, Variable) else tensor
    for argument in definition.inputs:
        if argument.count:
            attrs[argument.count] = len(given[argument.name])
        elif argument.count == "":
            attrs[argument.type] = [
                getattr(x, "dtype", None)
                for (a, _), x in zip(flat, values, strict=True)
                if a is argument
            ]
    return values


def _signature(definition: Definition) -> inspect.Signature:
    attributes = [name for name in definition.kinds if name not in definition.of_inputs]
    names = [argument.name for argument in definition.inputs] + attributes
    defaults = {name: definition.defaults.get(name, _Parameter.empty) for name in attributes}
    parameters = [
        _Parameter(
            definition.python_names.get(n, n),
            _Parameter.KEYWORD_ONLY,
            default=defaults.get(n, _Parameter.empty),
        )
        for n in names
    ]
    return inspect.Signature(
        [*parameters, _Parameter("name", _Parameter.KEYWORD_ONLY, default=None)]
    )


@functools.cache
def raw_op(type: str) -> Callable[..., Any]:
    """The function for a type. It gives a tensor, a list, a named tuple of those, or None."""
    if type not in TYPES:
        raise missing("tf.raw_ops", type, TYPES)
    definition = definition_of(type)
    signature, outputs = _signature(definition), [argument.name for argument in definition.outputs]
    results: Any = collections.namedtuple(type, outputs, rename=True)  # type: ignore[misc]

    own_names = {other: name for name, other in definition.python_names.items()}

    def function(*args: Any, **kwargs: Any) -> Any:
        if args:
            raise TypeError(f"{type} takes only keyword arguments: {list(signature.parameters)}")
        given = {own_names.get(n, n): x for n, x in signature.bind(**kwargs).arguments.items()}
        name, attrs = given.pop("name", None), dict[str, Any]()
        inputs = _inputs(definition, given, attrs)
        for key in given.keys() & definition.kinds.keys():
            if given[key] is not None:
                count = len(given.get("input", ())) if type.endswith("While") else 0
                attrs[key] = _attribute(definition.kinds[key], given[key], count)
        try:
            attrs = check_attributes(type, attrs)
            flat = _DIRECT.applied(type, inputs, attrs, None)
        except OpError as error:
            raise locate(error, type) from None
        except ValueError as error:
            raise locate(BadArgumentError(f"{error}."), type) from None
        if name and state.graph is not None and len(flat) == 1 and isinstance(flat[0], Tensor):
            flat = [tf.identity(flat[0], name)]
        if len(outputs) == 1:
            return flat[0] if definition.outputs[0].count is None else flat
        return results(*definition.grouped_outputs(flat, attrs)) if outputs else None

    function.__name__ = function.__qualname__ = type
    function.__doc__, function.__signature__ = f"TensorFlow's op {type}.", signature  # type: ignore[attr-defined]
    return function


def raw_op_names() -> list[str]:
    return sorted(TYPES)
