"""Rewrites of the ops on strings, tables and records, and of those that check and print."""

from __future__ import annotations

import re
from typing import Any

import eagerflow as tf
from eagerflow._src.core.tensor import Tensor
from eagerflow._src.core.tensor_shape import TensorShape
from eagerflow._src.formats.portable.scopes import NoFormError
from eagerflow._src.formats.rewrites.foreign import REWRITES, counting, longs, raw, rewrites, sizes
from eagerflow._src.ops.text.editing import bytes_of
from eagerflow._src.ops.text.mutable_tables import distinct_entries

_MARK = "\ue000{}"  # Where a value goes in a template. No ordinary text holds it.
_NUMBER_TYPES = tf.float32, tf.float64, tf.int32, tf.int64, tf.uint32, tf.uint64


def _unit(characters: bool) -> str:
    return "UTF8_CHAR" if characters else "BYTE"


REWRITES.update(
    {
        "DecodeCompressed": lambda x, compression: raw(
            "DecodeCompressed", x, compression_type=compression
        ),
        "EditDistance": lambda *parts, normalize: raw("EditDistance", *parts, normalize=normalize),
        "EncodeBase64": lambda x, pad: raw("EncodeBase64", x, pad=bool(pad)),
        "InitializeTableV2": lambda keys, values: distinct_entries(
            keys, values, tf.math.unsorted_segment_min
        ),
        "LookupTableExportV2": lambda keys, values: [keys, values],
        "ParseTensor": lambda data, dtype: raw("ParseTensor", data, out_type=dtype),
        "RegexFullMatch": lambda *inputs: raw("RegexFullMatch", *inputs),
        "RegexReplace": lambda *xs, everywhere: raw("RegexReplace", *xs, replace_global=everywhere),
        "SerializeTensor": lambda x: raw("SerializeTensor", x),
        "StringCase": lambda x, method, characters: raw(
            f"String{method.title()}", x, encoding="utf-8" if characters else ""
        ),
        "StringLength": lambda x, characters: raw("StringLength", x, unit=_unit(characters)),
        "StringToHashBucketFast": lambda x, count: raw(
            "StringToHashBucketFast", x, num_buckets=count
        ),
        "UnsortedSegmentJoin": lambda x, ids, count, separator: raw(
            "UnsortedSegmentJoin", x, ids, longs(count), separator=bytes_of(separator)
        ),
    }
)


def _flat_and_alike(*xs: Tensor) -> tuple[list[Tensor], Tensor]:
    shape = sizes(xs[0])
    for x in xs[1:]:
        shape = tf.broadcast_dynamic_shape(shape, sizes(x))
    return [tf.reshape(tf.broadcast_to(x, shape), [-1]) for x in xs], shape


@rewrites("StringToHash64")
def _hash(x: Tensor, method: str, key: Any, count: int | None) -> Tensor:
    if count is None:
        assert method == "farmhash64"
        fingerprints = raw("Fingerprint", tf.reshape(x, [-1]), method, dims=(None, 8))
        return tf.reshape(tf.bitcast(fingerprints, tf.uint64), sizes(x))
    words = [word - (word >> 63 << 64) for word in key]
    options = {"key": words} if method == "sip" else {}
    type = "StringToHashBucket" + "Strong" * (method == "sip")
    return tf.cast(raw(type, x, num_buckets=count, **options), tf.uint64)


@rewrites("StringJoin")
def _join(*texts: Tensor, separator: str) -> Tensor:
    parts, shape = _flat_and_alike(*texts)
    return tf.reshape(raw("StringJoin", parts, separator=bytes_of(separator)), shape)


@rewrites("Substr")
def _substring(x: Tensor, start: Tensor, count: Tensor, characters: bool) -> Tensor:
    parts, shape = _flat_and_alike(x, longs(start), longs(count))
    return tf.reshape(raw("Substr", *parts, unit=_unit(characters)), shape)


@rewrites("ReduceJoin")
def _reduce_join(x: Tensor, axis: Any, keepdims: bool, separator: str) -> Any:
    axes = counting(tf.rank(x))[::-1] if axis is None else axis
    return raw("ReduceJoin", x, axes, keep_dims=bool(keepdims), separator=bytes_of(separator))


def _pieces(type: str, x: Tensor, separator: bytes, **attrs: Any) -> list[Tensor]:
    indices, values, shape = raw(type, tf.reshape(x, [-1]), separator, **attrs)
    rows = tf.ensure_shape(indices, [None, 2])[:, 0]
    return [values, longs(tf.searchsorted(rows, counting(shape[0] + 1)))]


@rewrites("StringSplitV2")
def _split(x: Tensor, sep: str, maxsplit: int) -> list[Tensor]:
    return _pieces("StringSplitV2", x, bytes_of(sep), maxsplit=maxsplit)


@rewrites("BytesSplit")
def _split_bytes(x: Tensor) -> list[Tensor]:
    return _pieces("StringSplit", x, b"", skip_empty=False)


@rewrites("StringToNumber")
def _to_number(x: Tensor, dtype: Any) -> Tensor:
    wide = dtype if dtype in _NUMBER_TYPES else tf.int32 if dtype.is_integer else tf.float32
    return tf.cast(raw("StringToNumber", x, out_type=wide), dtype)


@rewrites("AsString")
def _as_string(x: Tensor, pattern: str, width: int) -> Any:
    fill, precision, kind = re.findall(r"%([ 0+#-]?)\d*(?:\.(\d+))?(\w)", pattern)[0]
    style = {"scientific": kind == "e", "shortest": kind == "g", "fill": fill}
    return raw("AsString", x, precision=int(precision or -1), width=width, **style)


@rewrites("UnicodeDecode")
def _decode_characters(x: Tensor, encoding: str, errors: str) -> Any:
    name = re.sub("(16|32)-", r"\1", encoding)
    return raw("UnicodeDecode", tf.reshape(x, [-1]), input_encoding=name, errors=errors)[::-1]


@rewrites("UnicodeEncode")
def _encode_characters(codes: Tensor, encoding: str, errors: str) -> Tensor:
    if not encoding.startswith("UTF"):
        raise NoFormError
    flat, splits = tf.reshape(codes, [-1]), counting(tf.size(codes) + 1)
    texts = raw("UnicodeEncode", flat, splits, output_encoding=encoding, errors=errors)
    return tf.reshape(texts, sizes(codes))


@rewrites("StringNGrams")
def _ngrams(*parts: Tensor, widths: Any, ends: Any, padding: Any, **attrs: Any) -> Any:
    left, right = map(bytes_of, ends or ("", ""))
    return raw(
        "StringNGrams",
        *parts,
        separator=bytes_of(attrs["separator"]),
        ngram_widths=list(widths),
        left_pad=left,
        right_pad=right,
        pad_width=(padding or -1) if ends else 0,
        preserve_short_sequences=bool(attrs["keeps_short"]),
    )


@rewrites("StringFormat")
def _format(*inputs: Tensor, pieces: Any, summarize: int) -> Any:
    options = {"template": _MARK.join(pieces), "placeholder": _MARK, "summarize": summarize}
    return raw("StringFormat", inputs, **options)


@rewrites("PrintV2")
def _print(*inputs: Tensor, pieces: Any, summarize: int, stream: str) -> None:
    texts = [
        x
        if x.dims == () and x.dtype is tf.string
        else _format(x, pieces=["", ""], summarize=summarize)
        for x in inputs
    ]
    parts = [part for pair in zip(pieces, [*texts, ""], strict=True) for part in pair]
    raw("PrintV2", raw("StringJoin", parts), output_stream=stream, end="")


@rewrites("Assert")
def _require(condition: Tensor, *data: Tensor, describe: Any, summarize: int) -> Tensor:
    message = describe if isinstance(describe, str) else "a check failed on these values:"
    raw("Assert", tf.reduce_all(condition), [message, *data], summarize=summarize)
    return condition


@rewrites("LookupTableFindV2")
def _find(keys: Tensor, values: Tensor, wanted: Tensor, default: Tensor) -> Tensor:
    """For contents that can change, or that TensorFlow's tables cannot hold."""
    count = tf.size(keys)
    _, groups = tf.unique(tf.concat([tf.reshape(keys, [-1]), tf.reshape(wanted, [-1])], 0))
    choices = tf.concat([tf.reshape(values, [-1]), tf.reshape(default, [1])], 0)
    return tf.reshape(tf.gather(choices, tf.minimum(groups[count:], count)), sizes(wanted))


@rewrites("HashUnknownIds")
def _hash_unknown(ids: Tensor, texts: Tensor, first: Any, count: int) -> Tensor:
    buckets = raw("StringToHashBucketFast", texts, num_buckets=count)
    return tf.where(tf.equal(ids, -1), longs(first) + buckets, ids)


@rewrites("DecodeRaw")
def _decode_raw(data: Tensor, dtype: Any, little_endian: bool, length: Any) -> Any:
    options = {"out_type": dtype, "little_endian": bool(little_endian)}
    if length is None:
        return raw("DecodeRaw", data, **options)
    return raw("DecodePaddedRaw", data, length, **options)


def _defaults(known: Any, inputs: Any) -> list[Tensor]:
    remaining = iter(inputs)
    return [next(remaining) if array is None else tf.constant(array) for array in known]


@rewrites("DecodeCSV")
def _decode_csv(records: Tensor, *inputs: Tensor, defaults: Any, dialect: Any) -> Any:
    delimiter, is_quoted, missing, selected = dialect
    options = {"field_delim": delimiter, "use_quote_delim": is_quoted, "na_value": missing}
    columns = [tf.reshape(default, [-1]) for default in _defaults(defaults, inputs)]
    return raw("DecodeCSV", records, columns, select_cols=list(selected or ()), **options)


@rewrites("ParseExampleV2")
def _parse_example(records: Tensor, *inputs: Tensor, features: Any, defaults: Any) -> list[Tensor]:
    """One feature at a time would parse each record many times."""
    kinds: dict[str, list[Any]] = {"sparse": [], "dense": [], "ragged": []}
    for feature, default in zip(features, _defaults(defaults, inputs), strict=True):
        kinds.get(feature[1], kinds["dense"]).append((*feature, default))
    sparse, dense, ragged = kinds.values()
    keys = [tf.constant([feature[0] for feature in each], tf.string) for each in kinds.values()]
    if len({feature[0] for feature in features}) < len(features):
        raise NoFormError
    outputs = raw(
        "ParseExampleV2",
        records,
        tf.constant([], tf.string),
        *keys,
        [tf.zeros([0], dtype) if needed else default for _, _, dtype, _, needed, default in dense],
        num_sparse=len(sparse),
        sparse_types=[feature[2] for feature in sparse],
        ragged_value_types=[feature[2] for feature in ragged],
        ragged_split_types=[tf.int64] * len(ragged),
        dense_shapes=[TensorShape([None] * (f[1] == "padded") + list(f[3])) for f in dense],
    )
    parts = {"sparse": outputs[:3], "ragged": outputs[4 : 5 + len(records.shape)]}
    return [each.pop(0) for feature in features for each in parts.get(feature[1], outputs[3:4])]


@rewrites("SparseToSparseSetOperation")
def _combine_sets(*parts: Tensor, operation: str) -> Any:
    name = {"difference": "a-b"}.get(operation, operation)
    return raw("SparseToSparseSetOperation", *parts, set_operation=name, validate_indices=False)


@rewrites("CTCBeamSearchDecoder")
def _beam_search(scores: Tensor, lengths: Tensor, width: int, paths: int) -> list[Tensor]:
    options = {"beam_width": width, "top_paths": paths, "merge_repeated": False}
    by_time = tf.transpose(scores, [1, 0, 2])
    indices, values, _, totals = raw("CTCBeamSearchDecoder", by_time, lengths, **options)
    shape, blank = sizes(scores)[:2], longs(-1)
    found = zip(indices, values, strict=True)
    return [tf.stack([raw("SparseToDense", at, shape, x, blank) for at, x in found]), totals]
