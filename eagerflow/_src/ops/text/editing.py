"""Measuring, cutting and joining strings."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from eagerflow._src.core import dtypes, shapes
from eagerflow._src.core.convert import as_attribute, convert, integer_tensor
from eagerflow._src.core.dispatch import apply
from eagerflow._src.core.errors import InvalidArgumentError, UnimplementedError, locate
from eagerflow._src.core.op import UNKNOWN, Kind, Op, Spec, require_dtype
from eagerflow._src.core.tensor import Array, Tensor, TensorLike
from eagerflow._src.ops.arrays.conversion import get_static_value
from eagerflow._src.ops.arrays.gathering import require_in_range
from eagerflow._src.ops.arrays.shaping import expand_dims, requested_dims
from eagerflow._src.ops.batch_rules import same_op
from eagerflow._src.ops.math.reductions import reduced_dims
from eagerflow._src.ops.ragged.tensor import RaggedTensor, map_flat_values
from eagerflow._src.ops.text.families import (
    STRINGS,
    decoded,
    encoded,
    on_strings,
    split_with,
    splitting_op,
    string_op,
)


def fixed_text(value: Any, role: str) -> str:
    """A string that must be known while a graph is built, as an attribute."""
    known = get_static_value(convert(value, dtypes.string))
    if not isinstance(known, bytes):
        raise locate(UnimplementedError(f"{role} must be one string that is known beforehand."))
    return known.decode("latin-1")  # Keeps every byte, and is plain text in a saved graph.


def bytes_of(attribute: str) -> bytes:
    return attribute.encode("latin-1")


def _counts_characters(unit: str) -> bool:
    if unit not in ("BYTE", "UTF8_CHAR"):
        raise locate(InvalidArgumentError(f"unit must be 'BYTE' or 'UTF8_CHAR', got {unit!r}."))
    return unit == "UTF8_CHAR"


def _substring(text: bytes, start: int, count: int, *, characters: bool) -> bytes:
    units = decoded(text) if characters else text
    if not -len(units) <= start <= len(units):
        raise InvalidArgumentError(f"position {start} is out of range for {text!r:.80}.")
    return encoded(units[start:][: count if count >= 0 else None])


def _recased(text: bytes, *, method: str, characters: bool) -> bytes:
    return encoded(getattr(decoded(text), method)()) if characters else getattr(text, method)()


LENGTH = string_op(
    "StringLength",
    lambda text, *, characters: len(decoded(text) if characters else text),
    dtypes.int32,
    attributes={"characters": Kind.FLAG},
)
SUBSTRING = string_op("Substr", _substring, attributes={"characters": Kind.FLAG})
STRIP = string_op("StringStrip", bytes.strip)
CHANGE_CASE = string_op(
    "StringCase", _recased, attributes={"method": Kind.TEXT, "characters": Kind.FLAG}
)
JOIN = string_op(
    "StringJoin",
    lambda *texts, separator: bytes_of(separator).join(texts),
    attributes={"separator": Kind.TEXT},
)
SPLIT = splitting_op(
    "StringSplitV2",
    lambda text, *, sep, maxsplit: text.split(bytes_of(sep) or None, maxsplit),
    attributes={"sep": Kind.TEXT, "maxsplit": Kind.INTS},
)
BYTES_SPLIT = splitting_op("BytesSplit", lambda text: [bytes([byte]) for byte in text])


def length(input: Any, unit: str = "BYTE", name: str | None = None) -> Any:
    """The length of each string, in bytes or in "UTF8_CHAR" units."""
    return on_strings(LENGTH, input, characters=_counts_characters(unit), name=name)


def substr(
    input: Any, pos: TensorLike, len: TensorLike, unit: str = "BYTE", name: str | None = None
) -> Any:
    """Up to `len` units of each string from `pos`. A negative `pos` counts from the end."""
    bounds = integer_tensor(pos), integer_tensor(len)
    return on_strings(SUBSTRING, input, *bounds, characters=_counts_characters(unit), name=name)


def strip(input: Any, name: str | None = None) -> Any:
    """Each string without leading and trailing ASCII white space."""
    return on_strings(STRIP, input, name=name)


def _change_case(input: Any, method: str, encoding: str, name: str | None) -> Any:
    if encoding not in ("", "utf-8"):
        raise locate(InvalidArgumentError(f"encoding must be '' or 'utf-8', got {encoding!r}."))
    return on_strings(CHANGE_CASE, input, method=method, characters=bool(encoding), name=name)


def lower(input: Any, encoding: str = "", name: str | None = None) -> Any:
    """Each string in lower case: only ASCII letters, unless `encoding` is "utf-8"."""
    return _change_case(input, "lower", encoding, name)


def upper(input: Any, encoding: str = "", name: str | None = None) -> Any:
    """Each string in upper case: only ASCII letters, unless `encoding` is "utf-8"."""
    return _change_case(input, "upper", encoding, name)


def join(inputs: Sequence[Any], separator: str = "", name: str | None = None) -> Any:
    """The matching strings of several tensors, joined."""
    between = fixed_text(separator, "separator")

    def joined(*parts: Any) -> Tensor:
        tensors = [convert(part, dtypes.string) for part in parts]
        return apply(JOIN, *tensors, separator=between, name=name)

    return map_flat_values(joined, *inputs)


def split(input: Any, sep: Any = None, maxsplit: int = -1, name: str | None = None) -> Any:
    """The pieces between each `sep`, or between runs of white space, along a ragged axis."""
    between = "" if sep is None else fixed_text(sep, "sep")
    return split_with(SPLIT, input, name, sep=between, maxsplit=int(maxsplit))


def bytes_split(input: Any, name: str | None = None) -> Any:
    """Each string's bytes, as strings along a ragged axis."""
    return split_with(BYTES_SPLIT, input, name)


def _reduce_join(xp: Any, x: Array, *, axis: Any, keepdims: bool, separator: str) -> Array:
    dims = reduced_dims(x.shape, axis, keepdims) or ()
    # As in TensorFlow, the axis that is named first varies fastest.
    axes = range(x.ndim) if axis is None else np.atleast_1d(axis).astype(int).tolist()[::-1]
    moved = np.moveaxis(x, axes, range(x.ndim - len(axes), x.ndim))
    count = shapes.element_count(dims) or 0
    rows = moved.reshape(count, x.size // max(count, 1))
    return np.fromiter(map(bytes_of(separator).join, rows), object, count).reshape(dims)


REDUCE_JOIN = Op(
    "ReduceJoin",
    impl=_reduce_join,
    infer=lambda x, *, axis, keepdims, separator: Spec(
        reduced_dims(x.dims, axis, keepdims), require_dtype(STRINGS, x)
    ),
    batch=lambda op, inputs, batched, size, **attrs: (
        NotImplemented
        if attrs["axis"] is None
        else same_op("axis")(op, inputs, batched, size, **attrs)
    ),
    attributes={"axis": Kind.INTS, "keepdims": Kind.FLAG, "separator": Kind.TEXT},
)


def reduce_join(
    inputs: Any,
    axis: Any = None,
    keepdims: bool = False,
    separator: str = "",
    name: str | None = None,
) -> Any:
    """The strings joined along the given axes, or all. A ragged tensor takes only its last."""
    if isinstance(inputs, RaggedTensor):
        return _join_rows(inputs, axis, keepdims, separator, name)
    attrs = {"axis": as_attribute(axis), "separator": fixed_text(separator, "separator")}
    x = convert(inputs, dtypes.string)
    return apply(REDUCE_JOIN, x, keepdims=bool(keepdims), name=name, **attrs)


def _join_rows(x: RaggedTensor, axis: Any, keepdims: bool, separator: str, name: Any) -> Any:
    if axis is None and not keepdims:
        return reduce_join(x.flat_values, None, False, separator, name)
    if axis not in (-1, len(x.shape) - 1):
        raise locate(UnimplementedError("a ragged tensor joins only along its last axis."))
    if len(x.shape) > 2:
        return x.with_values(reduce_join(x.values, -1, keepdims, separator, name))
    joined = unsorted_segment_join(x.values, x.value_rowids(), x.nrows(), separator, name)
    return expand_dims(joined, -1) if keepdims else joined


def _infer_segment_join(x: Any, ids: Any, *, count: Any, separator: str) -> Spec:
    dtype, rows = require_dtype(STRINGS, x), requested_dims((None if count is UNKNOWN else count,))
    if x.dims is None or ids.dims is None:
        return Spec(None, dtype)
    shapes.merge(x.dims[: len(ids.dims)], ids.dims)
    return Spec(rows + x.dims[len(ids.dims) :], dtype)


def _segment_join(xp: Any, x: Array, ids: Array, *, count: int, separator: str) -> Array:
    require_in_range(ids, count)
    result = np.empty((count, *x.shape[ids.ndim :]), object)
    order = np.argsort(ids, None, kind="stable")
    rows = x.reshape(ids.size, *result.shape[1:])[order]
    splits = np.searchsorted(ids.ravel()[order], np.arange(count + 1))
    for row, *inner in np.ndindex(result.shape):
        result[row, *inner] = bytes_of(separator).join(rows[splits[row] : splits[row + 1], *inner])
    return result


SEGMENT_JOIN = Op(
    "UnsortedSegmentJoin",
    impl=_segment_join,
    infer=_infer_segment_join,
    attributes={"count": Kind.INTS, "separator": Kind.TEXT},
)


def unsorted_segment_join(
    inputs: TensorLike,
    segment_ids: TensorLike,
    num_segments: Any,
    separator: str = "",
    name: str | None = None,
) -> Tensor:
    """The strings with each segment id, joined in order."""
    attrs = {"count": as_attribute(num_segments), "separator": fixed_text(separator, "separator")}
    x, ids = convert(inputs, dtypes.string), integer_tensor(segment_ids)
    return apply(SEGMENT_JOIN, x, ids, name=name, **attrs)
