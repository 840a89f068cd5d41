"""Rows for strings, lookup tables, and sparse and ragged tensors."""

import itertools
import re

import numpy as np
from scipy import special

import eagerflow as tf
from eagerflow._src.core.dispatch import apply, apply_multiple
from eagerflow._src.ops.text import tables
from tests.ops.table import Row, of_rank

WORDS = [b"", b" a b ", b"Ab,c", "né é".encode(), b"12", b"x\x00"]


def words(draw):
    return [np.array(WORDS, object)[draw.indices(draw.size(), len(WORDS))]]


def text_row(name, function, of_one):
    def reference(x):
        return np.array([of_one(word) for word in x], object)

    return Row(f"strings.{name}", function, reference, words, ("string",), False)


def rejoined(pieces):
    return tf.strings.reduce_join(pieces, -1, separator="|")


def looked_up(x):
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer([3, 1], [30, 10]), -1)
    with tf.control_dependencies([] if table.initializer is None else [table.initializer]):
        return table.lookup(x) + tf.cast(table.size(), tf.int32) + tf.reduce_sum(table.export()[1])


def thinned(x):
    return np.where(x > 0, x, 0)


def sparse_row(name, function, reference):
    """`function` gets the positive entries of a matrix, and the matrix."""

    def dense_result(x):
        result = function(tf.sparse.from_dense(tf.nn.relu(x)), x)
        return tf.sparse.to_dense(result) if isinstance(result, tf.SparseTensor) else result

    return Row(
        f"sparse.{name}", dense_result, lambda x: reference(thinned(x), x), of_rank(2), ("float32",)
    )


def softmax_of_entries(s, _):
    return np.where(s > 0, special.softmax(np.where(s > 0, s, -1e9), 1), 0)


def packed_left(x):
    rows = [row[row > 0] for row in x]
    return np.array([np.pad(row, (0, x.shape[1] - len(row))) for row in rows])


def ragged_positives(x):
    rows = tf.ragged.boolean_mask(x, x > 0)
    rows = tf.RaggedTensor.from_value_rowids(rows.values, rows.value_rowids(), rows.nrows())
    return rows.to_tensor(shape=tf.unstack(tf.shape(x)))


ROWS = [
    text_row("length", tf.strings.length, len),
    text_row("strip", tf.strings.strip, bytes.strip),
    text_row("upper", tf.strings.upper, bytes.upper),
    text_row("substr", lambda x: tf.strings.substr(x, 0, 2), lambda word: word[:2]),
    text_row("join", lambda x: tf.strings.join([x, "z"], "-"), lambda word: word + b"-z"),
    text_row("split", lambda x: rejoined(tf.strings.split(x)), lambda w: b"|".join(w.split())),
    text_row(
        "bytes_split",
        lambda x: rejoined(tf.strings.bytes_split(x)),
        lambda word: b"|".join(bytes([byte]) for byte in word),
    ),
    text_row(
        "unicode_split",
        lambda x: rejoined(tf.strings.unicode_split(x, "UTF-8")),
        lambda word: "|".join(word.decode()).encode(),
    ),
    text_row("reduce_join", lambda x: rejoined(tf.stack([x, x], 1)), lambda w: w + b"|" + w),
    text_row(
        "regex_replace",
        lambda x: tf.strings.regex_replace(x, "([[:lower:]])", r"<\1>"),
        lambda word: re.sub(rb"([a-z])", rb"<\1>", word),
    ),
    text_row("regex_full_match", lambda x: tf.strings.regex_full_match(x, r"\d+"), bytes.isdigit),
    text_row(
        "as_string and to_number",
        lambda x: tf.strings.to_number(tf.as_string(tf.strings.length(x)), tf.int32),
        len,
    ),
    text_row(
        "ngrams",
        lambda x: rejoined(tf.strings.ngrams(tf.strings.split(x), 2, "+")),
        lambda word: b"|".join(map(b"+".join, itertools.pairwise(word.split()))),
    ),
    Row(
        "strings.format",
        lambda x: tf.strings.format("<{}>", x, summarize=-1),
        lambda x: np.array(f"<[{' '.join(map(str, x))}]>".encode(), object),
        of_rank(1),
        ("int32",),
        False,
    ),
    Row("old_hash", lambda x: tf.strings.to_hash_bucket(x, 9), None, words, ("string",), False),
    Row(
        "strong_hash",
        lambda x: tf.strings.to_hash_bucket_strong(x, 9, [1, -2]),
        None,
        words,
        ("string",),
        False,
    ),
    Row(
        "fingerprint",
        lambda x: tf.fingerprint(tf.reshape(x, [-1])),
        None,
        words,
        ("string",),
        False,
    ),
    Row("hash", lambda x: tf.strings.to_hash_bucket_fast(x, 9), None, words, ("string",), False),
    Row("hash64", lambda x: tf.strings.to_hash_bucket(x, 9), None, words, ("string",), False),
    Row(
        "lookup",
        looked_up,
        lambda x: np.where(np.isin(x, [1, 3]), x * 10, -1) + 2 + 40,
        of_rank(2),
        ("int32",),
        False,
    ),
    Row(
        "unknown words",
        lambda x: apply(
            tables.HASH_UNKNOWN, -tf.cast(tf.strings.length(x) % 2, tf.int64), x, first=3, count=5
        ),
        None,
        words,
        ("string",),
        False,
    ),
    Row(
        "table contents",
        lambda x: apply_multiple(tables.CONTENTS, x, x * 2),
        lambda x: [np.unique(x), np.unique(x) * 2],
        of_rank(1),
        ("int32",),
        False,
    ),
    Row("ragged", ragged_positives, packed_left, of_rank(2), ("float32",)),
    sparse_row("transpose", lambda s, x: tf.sparse.transpose(s), lambda s, x: s.T),
    sparse_row("reshape", lambda s, x: tf.sparse.reshape(s, [-1]), lambda s, x: s.ravel()),
    sparse_row(
        "concat", lambda s, x: tf.sparse.concat(1, [s, -s]), lambda s, x: np.hstack([s, -s])
    ),
    sparse_row("slice", lambda s, x: tf.sparse.slice(s, [1, 0], [2, 9]), lambda s, x: s[1:3, :9]),
    sparse_row("add", lambda s, x: tf.sparse.add(s, s * x), lambda s, x: s + s * x),
    sparse_row("add to dense", tf.sparse.add, np.add),
    sparse_row("reduce_sum", lambda s, x: tf.sparse.reduce_sum(s, 0), lambda s, x: s.sum(0)),
    sparse_row("reduce_max", lambda s, x: tf.sparse.reduce_max(s), lambda s, x: s.max()),
    sparse_row("softmax", lambda s, x: tf.sparse.softmax(s), softmax_of_entries),
    sparse_row(
        "matmul", lambda s, x: tf.sparse.sparse_dense_matmul(s, x, True), lambda s, x: s.T @ x
    ),
]
