"""The arguments and results of saved functions, to and from `StructuredValue` messages."""

from __future__ import annotations

import inspect
import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from eagerflow._src.core import dtypes, nest
from eagerflow._src.core.convert import convert
from eagerflow._src.core.dispatch import wrap
from eagerflow._src.core.errors import UnimplementedError
from eagerflow._src.core.tensor import EagerTensor, Tensor
from eagerflow._src.core.tensor_shape import TensorShape
from eagerflow._src.core.tensor_spec import TensorSpec
from eagerflow._src.formats import protos
from eagerflow._src.formats.graph_file import checked_dims
from eagerflow._src.formats.plain_data import Decoder, Encoder, named_tuple, require
from eagerflow._src.formats.tensor_protos import (
    array_from_proto,
    array_to_proto,
    dtype_from_proto,
    shape_from_proto,
    shape_to_proto,
)
from eagerflow._src.ops.arrays.conversion import cast
from eagerflow._src.ops.arrays.gathering import IndexedSlices, IndexedSlicesSpec
from eagerflow._src.ops.ragged.tensor import RaggedTensor, RaggedTensorSpec
from eagerflow._src.ops.sparse.tensor import SparseTensor, SparseTensorSpec
from eagerflow._src.tracing.concrete import ArgumentSpec

_SPEC_CLASSES: dict[Any, int] = {SparseTensor: 1, IndexedSlices: 2, RaggedTensor: 3}
_PLAIN_FIELDS = {bool: "bool_value", float: "float64_value", str: "string_value"}
_Parameter = inspect.Parameter
_ARGUMENT_FIELDS = "args varargs varkw defaults kwonlyargs kwonlydefaults annotations"


def _kind(value: Any) -> Any:
    """The class of a composite value, or of those that a spec describes."""
    return getattr(value, "value_type", type(value)) if isinstance(value, nest.Composite) else None


def _parts(leaf: Any) -> list[Any]:
    """In TensorFlow's order, which has a ragged tensor's outer splits before its inner ones."""
    parts = [x for x in nest.flatten(leaf, True) if isinstance(x, Tensor | TensorSpec)]
    return parts[:1] + parts[:0:-1] if _kind(leaf) is RaggedTensor else parts


def flat_tensors(structure: Any) -> list[Any]:
    """The tensors or specs that a saved function takes or gives for a structure."""
    return [part for leaf in nest.flatten(structure) for part in _parts(leaf)]


def filled(structure: Any, tensors: Iterator[Any]) -> Any:
    """The inverse of `flat_tensors`, for a structure of specs."""

    def value(leaf: Any) -> Any:
        given = {id(spec): cast(next(tensors), spec.dtype) for spec in _parts(leaf)}
        return nest.map_structure(lambda x: given.get(id(x), x), leaf, expand_composites=True)

    return nest.map_structure(lambda leaf: value(_fixed(leaf)), structure)


def _fixed(leaf: Any) -> Any:
    """A composite's spec makes new specs of its parts each time. This keeps the same ones."""
    if _kind(leaf) is None:
        return leaf
    parts = list(map(_fixed, leaf.components()))
    return ArgumentSpec(object.__new__(leaf.value_type), parts)


def _type_state(value: Any) -> tuple[Any, ...]:
    parts, kind = _parts(value), _kind(value)
    shapes = [TensorShape.of(part.dims) for part in parts]
    if kind is RaggedTensor:
        rows = shapes[1].rank and shapes[1][0] and shapes[1][0] - 1
        shape = TensorShape([rows or None] + [None] * (len(parts) - 1)).concatenate(shapes[0][1:])
        return shape, parts[0].dtype, len(parts) - 1, dtypes.int64
    if kind is SparseTensor:
        rank = shapes[2][0] if shapes[2].rank else None
        shape = getattr(value, "shape", TensorShape(None if rank is None else [None] * int(rank)))
        return shape, parts[1].dtype
    sizes = parts[2].dtype if parts[2:] else None
    shape = TensorShape([None]).concatenate(shapes[0][1:])
    return shape, parts[0].dtype, parts[1].dtype, sizes, shapes[1]


def encoded(value: Any, keeps_values: bool = False) -> Any:
    """A tensor is written as its spec, unless `keeps_values`."""
    message, kind = protos.StructuredValue, type(value)

    def each(items: Any) -> list[Any]:
        return [encoded(item, keeps_values) for item in items]

    if value is None:
        return message(none_value={})
    if kind in _PLAIN_FIELDS:
        with suppress(ValueError):  # Not all text is valid UTF-8.
            return message(**{_PLAIN_FIELDS[kind]: value})
    if kind is int and abs(value) < 2**63:
        return message(int64_value=value)
    if keeps_values and isinstance(value, EagerTensor | np.ndarray | np.generic):
        field = "tensor_value" if isinstance(value, Tensor) else "numpy_value"
        return message(**{field: array_to_proto(np.asarray(convert(value).array))})
    if isinstance(value, Tensor | TensorSpec):
        name = value.name if isinstance(value, TensorSpec) else None
        dtype, shape = value.dtype.as_datatype_enum, shape_to_proto(value.dims)
        return message(tensor_spec_value={"name": name, "shape": shape, "dtype": dtype})
    if isinstance(value, TensorShape):
        return message(tensor_shape_value=shape_to_proto(value.as_list() if value else None))  # type: ignore[arg-type]
    if isinstance(value, dtypes.DType):
        return message(tensor_dtype_value=value.as_datatype_enum)
    if _kind(value) in _SPEC_CLASSES:
        spec = {
            "type_spec_class": _SPEC_CLASSES[_kind(value)],
            "type_state": encoded(_type_state(value)),
        }
        spec["type_spec_class_name"] = f"{_kind(value).__name__}Spec"
        return message(type_spec_value=spec | {"num_flat_components": len(_parts(value))})
    if isinstance(value, Mapping):
        # TensorFlow's keys are strings, and have no order. Others are named by their rank.
        are_names = all(type(key) is str for key in value)
        names = {key: key if are_names else f"{n:09}" for n, key in enumerate(sorted(value))}
        keys = [{"key": names[key], "value": encoded(key)} for key in value]
        fields = dict(zip(map(names.get, value), each(value.values()), strict=True))
        return message(dict_value={"fields": fields, "keys": keys})
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        pairs = [{"key": k, "value": v} for k, v in zip(value._fields, each(value), strict=True)]
        return message(named_tuple_value={"name": kind.__name__, "values": pairs})
    if isinstance(value, list | tuple):
        return message(
            **{"list_value" if isinstance(value, list) else "tuple_value": {"values": each(value)}}
        )
    encoder = Encoder()
    text = json.dumps(encoder.value(value))
    if encoder.arrays:
        raise UnimplementedError(f"{value!r:.80} is not plain data, and cannot be saved.")
    return message(string_value=text, plain_data=text)


def _composite_spec(message: Any) -> Any:
    state = decoded(message.type_state)
    if message.type_spec_class == _SPEC_CLASSES[SparseTensor]:
        return SparseTensorSpec(*state)
    if message.type_spec_class == _SPEC_CLASSES[IndexedSlices]:
        return IndexedSlicesSpec(*state[:4])
    if message.type_spec_class == _SPEC_CLASSES[RaggedTensor]:
        shape, dtype, ragged_rank, _ = state
        require(ragged_rank < 64, "a ragged rank is impossible")
        return (
            RaggedTensorSpec(shape, dtype, ragged_rank) if ragged_rank else TensorSpec(shape, dtype)
        )
    raise UnimplementedError(f"a {message.type_spec_class_name:.80} is not supported.")


def decoded(message: Any) -> Any:
    if message.plain_data:
        return Decoder(lambda number: np.empty(0)).value(json.loads(message.plain_data))
    kind = message.WhichOneof("kind")
    content = getattr(message, kind or "none_value")
    match kind:
        case None | "none_value":
            return None
        case "tensor_shape_value":
            return TensorShape.of(checked_dims(shape_from_proto(content)))
        case "tensor_dtype_value":
            return dtype_from_proto(content)
        case "tensor_spec_value" | "bounded_tensor_spec_value":
            dims = checked_dims(shape_from_proto(content.shape))
            return TensorSpec(dims, dtype_from_proto(content.dtype), content.name or None)
        case "type_spec_value":
            return _composite_spec(content)
        case "list_value" | "tuple_value":
            return (list if kind == "list_value" else tuple)(map(decoded, content.values))
        case "dict_value":
            keys = {pair.key: decoded(pair.value) for pair in content.keys}
            names = keys or {name: name for name in sorted(content.fields)}
            return {key: decoded(content.fields[name]) for name, key in names.items()}
        case "named_tuple_value":
            fields = tuple(pair.key for pair in content.values)
            return named_tuple(content.name, fields)(*[decoded(p.value) for p in content.values])
        case "tensor_value":
            return wrap(array_from_proto(content))
        case "numpy_value":
            return array_from_proto(content)
    return content


def function_spec(signature: inspect.Signature, input_signature: Any) -> Any:
    """A default that is not plain data cannot be in a saved trace either, and becomes None."""

    def default(parameter: inspect.Parameter) -> Any:
        with suppress(UnimplementedError):
            return decoded(encoded(parameter.default, keeps_values=True))
        return None

    def of_kind(*kinds: Any) -> list[inspect.Parameter]:
        return [each for each in signature.parameters.values() if each.kind in kinds]

    placed = of_kind(_Parameter.POSITIONAL_ONLY, _Parameter.POSITIONAL_OR_KEYWORD)
    named = of_kind(_Parameter.KEYWORD_ONLY)
    arguments = named_tuple("FullArgSpec", tuple(_ARGUMENT_FIELDS.split()))(
        [each.name for each in placed],
        next((each.name for each in of_kind(_Parameter.VAR_POSITIONAL)), None),
        next((each.name for each in of_kind(_Parameter.VAR_KEYWORD)), None),
        tuple(default(each) for each in placed if each.default is not each.empty) or None,
        [each.name for each in named],
        {each.name: default(each) for each in named if each.default is not each.empty} or None,
        {},
    )
    specs = None if input_signature is None else tuple(input_signature)
    return protos.FunctionSpec(fullargspec=encoded(arguments, True), input_signature=encoded(specs))


def signature_from(spec: Any) -> inspect.Signature:
    """The inverse of `function_spec`."""
    placed, others, keywords, defaults, named, named_defaults = decoded(spec.fullargspec)[:6]
    given = dict(zip(placed[::-1], (defaults or ())[::-1], strict=False)) | (named_defaults or {})
    groups = (
        (placed[spec.is_method :], _Parameter.POSITIONAL_OR_KEYWORD),
        ([others] if others else [], _Parameter.VAR_POSITIONAL),
        (named, _Parameter.KEYWORD_ONLY),
        ([keywords] if keywords else [], _Parameter.VAR_KEYWORD),
    )
    return inspect.Signature(
        [
            _Parameter(name, kind, default=given.get(name, _Parameter.empty))
            for names, kind in groups
            for name in names
        ]
    )
