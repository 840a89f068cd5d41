"""Builds the types that work on strings, records, and the parts of sparse and ragged tensors."""

from __future__ import annotations

from typing import Any

import eagerflow as tf
from eagerflow._src.core.tensor import Tensor
from eagerflow._src.formats.tensorflow_types.building import bins, with_rank
from eagerflow._src.formats.tensorflow_types.rows import (
    Builder,
    UnsupportedNodeError,
    known,
    one_of,
)


def as_bytes(attribute: str) -> Any:
    return attribute.encode(errors="surrogateescape")


def _sparse_parts(rows: Any) -> Any:
    return rows.to_sparse().components()


def split(texts: Tensor, separator: Tensor, *, maxsplit: int) -> Any:
    return _sparse_parts(tf.strings.split(with_rank(texts, 1), separator, maxsplit))


def split_at_any(texts: Tensor, delimiters: Tensor, *, skip_empty: bool) -> Any:
    """Each byte of `delimiters` splits. Without any, each byte of a text is a piece."""
    texts, marks = with_rank(texts, 1), known(delimiters, "delimiter")
    if not marks:
        return _sparse_parts(tf.strings.bytes_split(texts))
    pattern = "[" + "".join(f"\\x{mark:02x}" for mark in marks) + "]"
    uniform = tf.strings.regex_replace(texts, pattern, marks[:1].replace(b"\\", b"\\\\"))
    pieces = tf.strings.split(uniform, marks[:1])
    own = pieces.values if skip_empty else tf.gather(texts, pieces.value_rowids())
    return _sparse_parts(tf.ragged.boolean_mask(pieces, pieces.with_values(tf.not_equal(own, ""))))


def ngrams(
    values: Tensor,
    splits: Tensor,
    *,
    separator: str,
    ngram_widths: list[int],
    left_pad: str,
    right_pad: str,
    pad_width: int,
    preserve_short_sequences: bool,
) -> list[Tensor]:
    found = tf.strings.ngrams(
        _ragged([splits], with_rank(values, 1)),
        ngram_widths,
        as_bytes(separator),
        (as_bytes(left_pad), as_bytes(right_pad)) if pad_width else None,
        pad_width if pad_width > 0 else None,
        preserve_short_sequences,
    )
    return [found.values, tf.cast(found.row_splits, splits.dtype)]


def unicode_decode(texts: Tensor, *, input_encoding: str, errors: str, Tsplits: Any) -> Any:
    codes = tf.strings.unicode_decode(tf.reshape(texts, [-1]), input_encoding, errors)
    return [tf.cast(codes.row_splits, Tsplits), codes.values]


def unicode_encode(codes: Tensor, splits: Tensor, *, output_encoding: str, errors: str) -> Any:
    return tf.strings.unicode_encode(
        _ragged([splits], with_rank(codes, 1)), output_encoding, errors
    )


def printed(text: Tensor, *, output_stream: str, end: str) -> None:
    stream = "stderr" if output_stream.startswith("log(") else output_stream
    tf.print(text, output_stream=one_of("output_stream", stream, "stdout", "stderr"), end=end)


def decode_csv(records: Tensor, defaults: list[Tensor], **attrs: Any) -> Any:
    attrs["select_cols"] = attrs["select_cols"] or None
    return tf.io.decode_csv(records, defaults, **attrs)


def _dense_feature(shape: Any, default: Tensor) -> Any:
    if shape.rank and shape[0] is None:
        return tf.io.FixedLenSequenceFeature(shape[1:], default.dtype, True, default)
    is_required = default.shape.num_elements() == 0
    return tf.io.FixedLenFeature(shape, default.dtype, None if is_required else default)


def parse_example(
    records: Tensor,
    names: Tensor,
    sparse_keys: Any,
    dense_keys: Any,
    *rest: Any,
    sparse_types: list[Any],
    dense_shapes: list[Any],
    ragged_value_types: Any = (),
    ragged_split_types: Any = (),
) -> list[Tensor]:
    """The first version has a list of scalars for each vector of keys, and no ragged features."""
    ragged_keys, defaults = rest if len(rest) == 2 else ([], *rest)
    keys = [
        [known(key, "keys") for key in each] if isinstance(each, list) else known(each, "keys")
        for each in (sparse_keys, dense_keys, ragged_keys)
    ]
    keys = [[key.decode() for key in each] for each in keys]
    features = {
        **dict(zip(keys[0], map(tf.io.VarLenFeature, sparse_types), strict=True)),
        **dict(zip(keys[1], map(_dense_feature, dense_shapes, defaults), strict=True)),
        **dict(zip(keys[2], map(tf.io.RaggedFeature, ragged_value_types), strict=True)),
    }
    if len(features) < sum(map(len, keys)):
        raise UnsupportedNodeError("it parses one feature in two ways")
    parsed = tf.io.parse_example(records, features)
    sparse, dense, ragged = ([parsed[key] for key in each] for each in keys)
    ragged = [tf.RaggedTensor.from_tensor(x[None]) if isinstance(x, Tensor) else x for x in ragged]
    return [
        *[x.components()[n] for n in range(3) for x in sparse],
        *dense,
        *[x.values for x in ragged],
        *map(tf.cast, [x.row_splits for x in ragged], ragged_split_types),
    ]


def _ragged(nested_splits: list[Tensor], values: Tensor) -> Any:
    splits = [with_rank(each, 1) for each in nested_splits]
    return tf.RaggedTensor.from_nested_row_splits(values, splits, validate=False)


def ragged_to_sparse(nested_splits: list[Tensor], values: Tensor) -> Any:
    return _sparse_parts(_ragged(nested_splits, with_rank(values, 1)))


def ragged_to_dense(
    shape: Tensor, values: Tensor, default: Tensor, parts: Any, *, row_partition_types: list[str]
) -> Any:
    """A partition is splits, or row numbers. Those have a row for each item of the one before."""
    nested, count = [], None
    for kind, part in zip(row_partition_types, parts, strict=True):
        one_of("a partition", kind, "FIRST_DIM_SIZE", "VALUE_ROWIDS", "ROW_SPLITS")
        if kind == "FIRST_DIM_SIZE":
            count = part
        else:
            is_splits = kind == "ROW_SPLITS"
            nested.append(part if is_splits else tf.ragged.segment_ids_to_row_splits(part, count))
            count = part[-1] if is_splits else tf.size(part)
    rows = _ragged(nested, with_rank(values, 1))
    if shape.ndim == 0:
        return rows.to_tensor(default)
    static, bounds = tf.get_static_value(shape), rows.bounding_shape()
    if static is not None:
        return rows.to_tensor(default, shape=[None if n < 0 else n for n in static.tolist()])
    sizes = tf.where(shape < 0, bounds, tf.cast(shape, bounds.dtype))
    return rows.to_tensor(default, shape=tf.unstack(sizes, len(rows.shape)))


def ragged_range(starts: Tensor, limits: Tensor, deltas: Tensor, *, Tsplits: Any) -> list[Tensor]:
    rows = tf.ragged.range(starts, limits, deltas)
    return [tf.cast(rows.row_splits, Tsplits), rows.values]


def ragged_gather(nested_splits: list[Tensor], values: Tensor, indices: Tensor) -> list[Tensor]:
    """Each axis of `indices` after the first becomes a partition into equal rows."""
    sizes, dtype = tf.shape(indices, tf.int64), nested_splits[0].dtype
    splits = [
        tf.range(tf.reduce_prod(sizes[:n]) + 1) * sizes[n] for n in range(1, len(indices.shape))
    ]
    rows = tf.reshape(indices, [-1])
    for own in nested_splits:
        items = tf.ragged.range(tf.gather(own[:-1], rows), tf.gather(own[1:], rows))
        splits, rows = [*splits, items.row_splits], items.values
    return [*[tf.cast(each, dtype) for each in splits], tf.gather(values, rows)]


def ragged_bins(splits: Any, values: Any, size: Any, weights: Any, *, binary_output: bool) -> Any:
    rows = tf.ragged.row_splits_to_segment_ids(splits)
    return bins(rows, tf.size(splits) - 1, values, size, weights, binary_output)


def sparse_bins(indices: Any, values: Any, shape: Any, *rest: Any, binary_output: bool) -> Any:
    size, weights = rest
    if one_of("the rank", shape.shape[0], 1, 2) == 1:
        return bins(0, 1, values, size, weights, binary_output)[0]
    return bins(indices[:, 0], shape[0], values, size, weights, binary_output)


def sparse(indices: Tensor, values: Tensor, shape: Tensor) -> Any:
    return tf.SparseTensor(with_rank(indices, 2), with_rank(values, 1), with_rank(shape, 1))


def sparse_to_dense(
    indices: Tensor, shape: Tensor, values: Tensor, default: Tensor, *, validate_indices: bool
) -> Tensor:
    rows = indices if indices.ndim in (2, None) else tf.reshape(indices, [-1, 1])
    values = tf.broadcast_to(values, tf.shape(rows)[:1]) if values.ndim == 0 else values
    return tf.sparse.to_dense(sparse(rows, values, shape), default, validate_indices)


def fill_empty_rows(indices: Tensor, values: Tensor, shape: Tensor, default: Tensor) -> Any:
    """Its last output says where each value went."""
    numbers = tf.range(tf.shape(values, tf.int64)[0])
    moved, is_empty = tf.sparse.fill_empty_rows(sparse(indices, numbers + 1, shape), 0)
    places = tf.argsort(moved.values, stable=True)[tf.size(moved.values) - tf.size(numbers) :]
    filled = tf.gather(tf.concat([default[None], values], 0), moved.values)
    return [moved.indices, filled, is_empty, tf.cast(places, tf.int64)]


def sparse_reshape(indices: Tensor, old: Tensor, new: Tensor) -> list[Tensor]:
    moved = tf.sparse.reshape(sparse(indices, indices[:, 0], old), new)
    return [moved.indices, moved.dense_shape]


def sparse_reduction(function: str) -> Builder:
    return lambda *parts, keep_dims: getattr(tf.sparse, function)(
        sparse(*parts[:3]), known(parts[3], "axes"), keep_dims
    )


def sparse_segments(function: str) -> Builder:
    return lambda data, indices, ids, count=None: getattr(tf.sparse, function)(
        data, indices, ids, count
    )


def set_operation(*parts: Tensor, set_operation: str) -> Any:
    """A dense operand is one input, and a sparse one three. A dense one comes first."""
    a = sparse(*parts[:3]) if len(parts) == 6 else parts[0]
    b = sparse(*parts[-3:]) if len(parts) > 2 else parts[1]
    if one_of("set_operation", set_operation, "a-b", "b-a", "intersection", "union")[1] == "-":
        return tf.sets.difference(a, b, set_operation == "a-b").components()
    return getattr(tf.sets, set_operation)(a, b).components()
