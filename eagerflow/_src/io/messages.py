"""Ops that read protobuf messages of any type, and `Example` records that are written as JSON."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from eagerflow._src.core import dtypes
from eagerflow._src.core.context import overridden
from eagerflow._src.core.convert import convert
from eagerflow._src.core.dispatch import apply, apply_multiple
from eagerflow._src.core.dtypes import DType, as_dtype
from eagerflow._src.core.errors import DTypeError, InvalidArgumentError, locate
from eagerflow._src.core.op import Kind, Op, Spec, Typed
from eagerflow._src.core.tensor import Array, Tensor, TensorLike
from eagerflow._src.formats import protos
from eagerflow._src.io.files import read_file
from eagerflow._src.ops.text.families import encoded, string_op

# The dtypes that a field may be read as, by protobuf's `cpp_type`.
_READ_AS = {
    1: "int32 int64",
    2: "int64",
    3: "uint32 uint64 int32 int64",
    4: "uint64 int64",
    5: "float64",
    6: "float32 float64",
    7: "bool",
    8: "int32",
    9: "string",
    10: "string",
}


class DecodedProto(NamedTuple):
    """What `decode_proto` gives."""

    sizes: Tensor
    values: list[Tensor]


def _from_json(text: bytes) -> bytes:
    from google.protobuf import json_format

    try:
        return bytes(
            json_format.Parse(text, protos.Example()).SerializeToString(deterministic=True)
        )
    except (json_format.ParseError, UnicodeDecodeError) as error:
        raise InvalidArgumentError(f"{text!r:.60} is not an Example in JSON: {error}") from None


DECODE_JSON_EXAMPLE = string_op("DecodeJSONExample", _from_json)


def decode_json_example(json_examples: TensorLike, name: str | None = None) -> Tensor:
    """Each `Example` in protobuf's JSON form as the binary record that `parse_example` takes."""
    return apply(DECODE_JSON_EXAMPLE, convert(json_examples, dtypes.string), name=name)


@functools.lru_cache(maxsize=64)
def _message_class(name: str, descriptors: bytes | None) -> Any:
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    pools: list[Any] = [protos.Example.DESCRIPTOR.file.pool, descriptor_pool.Default()]
    if descriptors is not None:
        files = protos.parse(descriptor_pb2.FileDescriptorSet, descriptors, "descriptor_source")
        pools = [descriptor_pool.DescriptorPool()]
        for file in files.file:
            try:
                pools[0].Add(file)
            except TypeError as error:
                raise InvalidArgumentError(f"descriptor_source is unusable: {error}.") from None
    for pool in pools:
        try:
            return message_factory.GetMessageClass(pool.FindMessageTypeByName(name))
        except KeyError:
            continue
    raise InvalidArgumentError(f"there is no descriptor for the message type {name!r}.")


def _fields(kind: Any, names: Sequence[str], types: Sequence[DType]) -> list[Any]:
    known = kind.DESCRIPTOR.fields_by_name
    if len(names) != len(types):
        raise InvalidArgumentError(f"got {len(names)} field names and {len(types)} dtypes.")
    for name, dtype in zip(names, types, strict=True):
        if name not in known:
            raise InvalidArgumentError(f"{kind.__name__} has no field {name!r}, only {[*known]}.")
        if dtype.name not in (allowed := _READ_AS[known[name].cpp_type].split()):
            raise DTypeError(f"the field {name!r} can be read as {allowed}, not {dtype.name}.")
    return [known[name] for name in names]


def _plain(item: Any) -> Any:
    if hasattr(item, "SerializeToString"):
        return item.SerializeToString(deterministic=True)
    return encoded(item) if isinstance(item, str) else item


def _items(present: dict[Any, Any], field: Any) -> list[Any]:
    """A field's values. A map gives its entries as messages."""
    if (value := present.get(field)) is None:
        return []
    if hasattr(value, "GetEntryClass"):
        value = [value.GetEntryClass()(key=key, value=value[key]) for key in sorted(value)]
    is_repeated = hasattr(value, "__len__") and not isinstance(value, str | bytes)
    return list(map(_plain, value if is_repeated else [value]))


def _column(rows: list[list[Any]], field: Any, dtype: DType) -> Array:
    default = _plain(field.default_value) or (b"" if dtype is dtypes.string else 0)
    width = max([1, *map(len, rows)])
    padded = [row + [default] * (width - len(row)) for row in rows]
    # Unsigned fields wrap around into signed dtypes.
    exact = np.uint64 if field.cpp_type in (3, 4) else dtype.numpy
    return np.array(padded, exact).astype(dtype.numpy).reshape(len(rows), width)


def _decode(
    xp: Any, data: Array, *, message: str, names: Any, types: Any, descriptors: Any, is_text: bool
) -> list[Array]:
    kind, parse = (
        _message_class(message, descriptors),
        protos.parse_text if is_text else protos.parse,
    )
    fields = _fields(kind, names, types)
    parsed = [dict(parse(kind, x, f"record {n}").ListFields()) for n, x in enumerate(data.flat)]
    rows = [[_items(present, field) for present in parsed] for field in fields]
    sizes = np.array([list(map(len, each)) for each in rows], np.int32)
    columns = [sizes.reshape(len(rows), data.size).T, *map(_column, rows, fields, types)]
    return [column.reshape(*data.shape, column.shape[1]) for column in columns]


def _infer(
    data: Typed, *, message: str, names: Any, types: Any, descriptors: Any, is_text: bool
) -> list[Spec]:
    _fields(_message_class(message, descriptors), names, types)
    outputs = [(len(names), dtypes.int32), *[(None, dtype) for dtype in types]]
    return [Spec(None if data.dims is None else (*data.dims, n), dtype) for n, dtype in outputs]


DECODE_PROTO = Op(
    "DecodeProtoV2",
    impl=_decode,
    infer=_infer,
    attributes={
        "message": Kind.TEXT,
        "names": Kind.OTHER,
        "types": Kind.OTHER,
        "descriptors": Kind.TEXT,
        "is_text": Kind.FLAG,
    },
)


def _descriptors(source: str | bytes) -> bytes | None:
    """A file is read now, so that a saved graph names none."""
    if (given := encoded(source)) in (b"", b"local://"):
        return None
    if given.startswith(b"bytes://"):
        return given.removeprefix(b"bytes://")
    with overridden(graph=None):
        return bytes(read_file(given).numpy())


def decode_proto(
    bytes: TensorLike,
    message_type: str,
    field_names: Sequence[str],
    output_types: Sequence[Any],
    descriptor_source: Any = "local://",
    message_format: str = "binary",
    sanitize: bool = False,
    name: str | None = None,
) -> DecodedProto:
    """How many values each message has in each field, and those values, padded with defaults.

    A message inside comes as its bytes. `descriptor_source` is "local://" for the types that Python
    has loaded, or a `FileDescriptorSet`: its file, or its content after "bytes://". Each message is
    parsed whole, whatever `sanitize` says.
    """
    if message_format not in ("binary", "text"):
        message = f"message_format must be 'binary' or 'text', got {message_format!r}."
        raise locate(InvalidArgumentError(message))
    sizes, *values = apply_multiple(
        DECODE_PROTO,
        convert(bytes, dtypes.string),
        name=name,
        message=message_type,
        names=tuple(field_names),
        types=tuple(map(as_dtype, output_types)),
        descriptors=_descriptors(descriptor_source),
        is_text=message_format == "text",
    )
    return DecodedProto(sizes, values)
