"""Ops between strings and tensors: raw bytes, CSV, serialized tensors, base 64, compression."""

from __future__ import annotations

import base64
import binascii
import csv
import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from eagerflow._src.core import dtypes, shapes
from eagerflow._src.core.convert import as_attribute, convert
from eagerflow._src.core.dispatch import apply, apply_multiple
from eagerflow._src.core.dtypes import DType, as_dtype
from eagerflow._src.core.errors import DataLossError, DTypeError, InvalidArgumentError, ShapeError
from eagerflow._src.core.op import UNKNOWN, Kind, Op, Spec, Typed, require_dtype
from eagerflow._src.core.overrides import valuewise
from eagerflow._src.core.tensor import Array, Tensor, TensorLike
from eagerflow._src.formats import fields, protos, streams
from eagerflow._src.formats.tensor_protos import array_from_proto, array_to_proto
from eagerflow._src.io.defaults import batch_records, joined_defaults, split_defaults
from eagerflow._src.ops.batch_rules import same_op

_PADDING = re.compile(rb"[\0\r\n]*")  # No compressed stream starts with one of these.
_PACKED_AT_ONCE = 16 << 10  # zlib copies what is left of this at the end of each stream.


def _decode_raw(xp: Any, data: Array, *, dtype: DType, little_endian: bool, length: Any) -> Array:
    items = data.ravel().tolist()
    if length is not None:
        items = [item[:length].ljust(length, b"\0") for item in items]
    lengths = set(map(len, items)) or {length or 0}
    if len(lengths) > 1:
        raise ShapeError(f"the strings must have one length, got {min(lengths)} to {max(lengths)}.")
    count, extra = divmod(size := lengths.pop(), dtype.size)
    if extra:
        raise ShapeError(f"{size} bytes are not a whole number of {dtype.name} values.")
    values = np.frombuffer(b"".join(items), np.uint8 if dtype.is_bool else dtype.numpy)
    values = values if little_endian else values.byteswap()
    return values.astype(dtype.numpy, copy=False).reshape(*data.shape, count)


def _infer_raw(data: Typed, *, dtype: DType, little_endian: bool, length: Any) -> Spec:
    if dtype is dtypes.string:
        raise DTypeError("cannot decode bytes as strings.")
    is_known = length is not None and length is not UNKNOWN
    if is_known and (length <= 0 or length % dtype.size):
        raise ShapeError(f"fixed_length must be a positive multiple of {dtype.size}, got {length}.")
    count = length // dtype.size if is_known else None
    return Spec(None if data.dims is None else (*data.dims, count), dtype)


DECODE_RAW = Op(
    "DecodeRaw",
    impl=_decode_raw,
    infer=_infer_raw,
    batch=same_op(),
    attributes={"dtype": Kind.DTYPE, "little_endian": Kind.FLAG, "length": Kind.INTS},
)


def decode_raw(
    input_bytes: TensorLike,
    out_type: Any,
    little_endian: bool = True,
    fixed_length: TensorLike = None,
    name: str | None = None,
) -> Tensor:
    """The bytes of each string as a vector. `fixed_length` cuts them, or pads them with zeros."""
    data, length = convert(input_bytes, dtypes.string), as_attribute(fixed_length)
    attrs = {"dtype": as_dtype(out_type), "little_endian": bool(little_endian), "length": length}
    return apply(DECODE_RAW, data, name=name, **attrs)


def _rows(table: fields.Table, lines: list[str], place: Callable[[int], str]) -> list[list[str]]:
    reader, rows = table.reader(lines), list[list[str]]()
    try:
        for row in reader:
            if reader.line_num > len(rows) + 1:
                raise csv.Error("a quote is never closed")
            rows.append(row or [""])
    except csv.Error as error:
        raise InvalidArgumentError(f"{place(len(rows))}: {fields.cause(error)}") from None
    return rows


def _decode_csv(
    xp: Any, records: Array, *inputs: Array, defaults: Any, dialect: Any
) -> list[Array]:
    table = fields.Table(joined_defaults(defaults, inputs), *dialect)
    if not records.ndim and (row := table.plain_row(records.item())):
        return row
    listed = records.ravel().tolist()
    if columns := table.plain_columns(b"\n".join([*listed, b""]), len(listed)):
        return [column.reshape(records.shape) for column in columns]
    lines = list(map(fields.as_text, listed))

    def place(number: int) -> str:
        shown = f"{records.ravel()[number]!r:.80}"
        return f"record {number}, {shown}" if records.ndim else f"the record {shown}"

    for block in table.blocks(_rows(table, lines, place), place):
        if isinstance(block, InvalidArgumentError):
            raise block
        columns = block
    return [column.reshape(records.shape) for column in columns]


def _infer_csv(records: Typed, *inputs: Typed, defaults: Any, dialect: Any) -> list[Spec]:
    return [Spec(records.dims, as_dtype(d.dtype)) for d in joined_defaults(defaults, inputs)]


DECODE_CSV = Op(
    "DecodeCSV",
    impl=_decode_csv,
    infer=_infer_csv,
    batch=batch_records,
    checks_itself=True,
    attributes={"defaults": Kind.OTHER, "dialect": Kind.OTHER},
)


def csv_defaults(record_defaults: Sequence[Any]) -> list[Tensor]:
    """A tensor for each column: its default, or no element if the column is required."""
    defaults = [
        convert([], given) if isinstance(given, DType) else convert(given)
        for given in record_defaults
    ]
    if not defaults:
        raise ValueError("record_defaults needs an entry for each column")
    for default in defaults:
        require_dtype(fields.COLUMN_DTYPES, default)
        if len(default.dims or ()) > 1 or (shapes.element_count(default.dims) or 0) > 1:
            raise ShapeError(f"a default is one value or none, got shape {default.shape}.")
    return defaults


def csv_dialect(
    count: int, delimiter: str, quoted: bool, missing: str, selected: Sequence[int] | None
) -> tuple[Any, ...]:
    """The arguments of a `Table` of `count` columns, after its defaults."""
    delimiter = fields.as_text(delimiter)
    if len(delimiter) != 1 or delimiter in ('\r\n"' if quoted else "\r\n"):
        raise ShapeError(f"field_delim must be one byte, not a quote or line end: {delimiter!r}.")
    if selected is not None:
        selected = tuple(map(int, selected))
        if len(selected) != count or selected[0] < 0 or list(selected) != sorted(set(selected)):
            message = f"select_cols must be {count} increasing column numbers, got {selected}."
            raise ShapeError(message)
    return delimiter, bool(quoted), fields.as_text(missing), selected


def decode_csv(
    records: TensorLike,
    record_defaults: Sequence[Any],
    field_delim: str = ",",
    use_quote_delim: bool = True,
    na_value: str = "",
    select_cols: Sequence[int] | None = None,
    name: str | None = None,
) -> list[Tensor]:
    """A tensor for each column of some CSV rows. An empty default makes its column required."""
    defaults = csv_defaults(record_defaults)
    dialect = csv_dialect(len(defaults), field_delim, use_quote_delim, na_value, select_cols)
    rows, (known, inputs) = convert(records, dtypes.string), split_defaults(defaults)
    return apply_multiple(DECODE_CSV, rows, *inputs, name=name, defaults=known, dialect=dialect)


def _parse_tensor(xp: Any, data: Array, *, dtype: DType) -> Array:
    try:
        array = array_from_proto(protos.parse(protos.TensorProto, data.item(), "the string"))
    except DataLossError as error:
        raise InvalidArgumentError(error.message) from None
    if (found := dtypes.OF_NUMPY[array.dtype]) is not dtype:
        raise DTypeError(f"the serialized tensor is {found.name}, not {dtype.name}.")
    return array


def _infer_parse_tensor(data: Typed, *, dtype: DType) -> Spec:
    shapes.merge(data.dims, ())
    return Spec(None, dtype)


def _serialize(xp: Any, x: Array) -> Any:
    proto = array_to_proto(x)
    if x.size == 1 and x.dtype != object:  # TensorFlow packs even one number here.
        shape = proto.tensor_shape
        proto = protos.TensorProto(
            dtype=proto.dtype, tensor_shape=shape, tensor_content=x.tobytes()
        )
    return proto.SerializeToString()


SERIALIZE_TENSOR = Op("SerializeTensor", impl=_serialize, infer=lambda x: Spec((), dtypes.string))
PARSE_TENSOR = Op(
    "ParseTensor", impl=_parse_tensor, infer=_infer_parse_tensor, attributes={"dtype": Kind.DTYPE}
)


def serialize_tensor(tensor: TensorLike, name: str | None = None) -> Tensor:
    """The tensor as one string: a serialized `TensorProto`."""
    return apply(SERIALIZE_TENSOR, convert(tensor), name=name)


def parse_tensor(serialized: TensorLike, out_type: Any, name: str | None = None) -> Tensor:
    """The tensor that `serialize_tensor` was given."""
    data = convert(serialized, dtypes.string)
    return apply(PARSE_TENSOR, data, name=name, dtype=as_dtype(out_type))


def _each_string(name: str, change: Callable[..., bytes], **attributes: Kind) -> Op:
    def impl(xp: Any, data: Array, **attrs: Any) -> Array:
        return fields.strings([change(item, **attrs) for item in data.flat]).reshape(data.shape)

    return Op(
        name,
        impl=impl,
        infer=lambda data, **attrs: Spec(data.dims, dtypes.string),
        batch=same_op(),
        attributes=attributes,
    )


def _to_base64(data: bytes, pad: bool) -> bytes:
    return base64.urlsafe_b64encode(data).rstrip(b"" if pad else b"=")


def _from_base64(text: bytes) -> bytes:
    try:
        return base64.b64decode(text + b"=" * (-len(text) % 4), b"-_", validate=True)
    except binascii.Error:
        raise InvalidArgumentError(f"{text!r:.60} is not web-safe base 64.") from None


def _inflated_parts(data: bytes, compression: str) -> Iterator[bytes]:
    at = 0
    while at < len(data):
        inflater = zlib.decompressobj(streams.WINDOW_BITS[compression])
        while not inflater.eof:
            if not (packed := data[at : at + _PACKED_AT_ONCE]):
                raise DataLossError(f"the string ends in the middle of its {compression} data.")
            yield inflater.decompress(packed)
            at += len(packed) - len(inflater.unused_data)
        at = _PADDING.match(data, at).end()  # type: ignore[union-attr]


def _inflate(data: bytes, compression: str) -> bytes:
    try:
        return b"".join(_inflated_parts(data, compression)) if compression else data
    except zlib.error as error:
        raise DataLossError(f"the string is damaged or is not {compression}: {error}.") from None


ENCODE_BASE64 = _each_string("EncodeBase64", _to_base64, pad=Kind.FLAG)
DECODE_BASE64 = _each_string("DecodeBase64", _from_base64)
DECODE_COMPRESSED = _each_string("DecodeCompressed", _inflate, compression=Kind.TEXT)


@valuewise
def encode_base64(input: TensorLike, pad: bool = False, name: str | None = None) -> Tensor:
    """Each string in web-safe base 64."""
    return apply(ENCODE_BASE64, convert(input, dtypes.string), name=name, pad=bool(pad))


@valuewise
def decode_base64(input: TensorLike, name: str | None = None) -> Tensor:
    """Each string from web-safe base 64, padded or not."""
    return apply(DECODE_BASE64, convert(input, dtypes.string), name=name)


@valuewise
def decode_compressed(
    bytes: TensorLike, compression_type: str = "", name: str | None = None
) -> Tensor:
    """Each string, decompressed from "GZIP" or "ZLIB". It may be several streams end to end."""
    data, compression = convert(bytes, dtypes.string), streams.compression_name(compression_type)
    return apply(DECODE_COMPRESSED, data, name=name, compression=compression)
