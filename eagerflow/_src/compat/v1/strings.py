"""`compat.v1.strings`: splitting gives a `SparseTensor`."""

from __future__ import annotations

from typing import Any

import eagerflow as v2
from eagerflow._src.compat.v1.spellings import either
from eagerflow._src.core.tensor import TensorLike


def _as_kind(pieces: Any, result_type: str) -> Any:
    if result_type not in ("SparseTensor", "RaggedTensor"):
        raise ValueError(f"result_type must be SparseTensor or RaggedTensor, got {result_type!r}")
    return pieces.to_sparse() if result_type == "SparseTensor" else pieces


def split(
    input: TensorLike = None,
    sep: Any = None,
    maxsplit: int = -1,
    result_type: str = "SparseTensor",
    source: TensorLike = None,
    name: str | None = None,
) -> Any:
    """The pieces of each string between occurrences of `sep`, or between runs of whitespace."""
    strings = v2.convert_to_tensor(either("input", input, "source", source))
    strings = strings[None] if strings.ndim == 0 else strings
    return _as_kind(v2.strings.split(strings, sep, maxsplit, name), result_type)


def string_split(
    source: TensorLike,
    sep: str | bytes | None = None,
    skip_empty: bool = True,
    delimiter: str | bytes | None = None,
    result_type: str = "SparseTensor",
    name: str | None = None,
) -> Any:
    """The pieces of each string in a vector between any of the bytes in `sep`; or its bytes."""
    marks = either("sep", sep, "delimiter", delimiter)
    marks = b" " if marks is None else marks.encode() if isinstance(marks, str) else marks
    strings = v2.ensure_shape(v2.convert_to_tensor(source), [None])
    if not marks:
        return _as_kind(v2.strings.bytes_split(strings, name), result_type)
    if len(marks) > 1:
        pattern = "[" + "".join(f"\\x{mark:02x}" for mark in marks) + "]"
        strings = v2.strings.regex_replace(strings, pattern, marks[:1].replace(b"\\", b"\\\\"))
    pieces = v2.strings.split(strings, marks[:1], name=name)
    if skip_empty:
        is_kept = v2.strings.length(pieces.values) > 0
        values, rows = (v2.boolean_mask(x, is_kept) for x in (pieces.values, pieces.value_rowids()))
        pieces = v2.RaggedTensor.from_value_rowids(values, rows, pieces.nrows())
    return _as_kind(pieces, result_type)


def reduce_join(
    inputs: TensorLike,
    axis: Any = None,
    keep_dims: bool | None = None,
    separator: str = "",
    name: str | None = None,
    reduction_indices: Any = None,
    keepdims: bool | None = None,
) -> Any:
    """Join the strings along axes."""
    axis = either("axis", axis, "reduction_indices", reduction_indices)
    keepdims = either("keepdims", keepdims, "keep_dims", keep_dims)
    return v2.strings.reduce_join(inputs, axis, bool(keepdims), separator, name)
