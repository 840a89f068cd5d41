"""Strings, tables and ragged tensors. Literal results are TensorFlow 2.22's."""

import numpy as np
import pytest

import eagerflow as tf
from eagerflow.compat import v1
from eagerflow.lookup import KeyValueTensorInitializer, StaticHashTable, TextFileIndex

HASHES = {
    0: 1936946117179621455,
    3: 2188550669029713599,
    7: 166595082679287253,
    16: 1619501998535156743,
    17: 459710947196872943,
    33: 1555928406087019612,
    64: 1169483352055385834,
    65: 4198479301273322992,
    128: 2245757843457147644,
    200: 972477567198645063,
}


@pytest.mark.parametrize("length", HASHES)
def test_hash_buckets_are_tensorflows(length):
    text = bytes((length * 37 + j * 11) % 256 for j in range(length))
    assert int(tf.strings.to_hash_bucket_fast(text, 2**62)) == HASHES[length]


@pytest.mark.parametrize(
    ("text", "pattern", "rewrite", "expected"),
    [
        ("abc", "b*", "-", "-a-c-"),
        ("a.é[", "[[:punct:]]", r"<\0>", "a<.>é<[>"),
        ("a\n", "$", "X", "a\nX"),
        ("aé1", r"\p{L}", "X", "XX1"),
        ("aé1", r"\w", "X", "XéX"),
    ],
)
def test_patterns_follow_re2(text, pattern, rewrite, expected):
    assert tf.strings.regex_replace(text, pattern, rewrite).numpy().decode() == expected


def test_text_and_bytes_mix_in_one_constant():
    assert tf.constant(["é", b"\xff"]).numpy().tolist() == [b"\xc3\xa9", b"\xff"]


def test_a_table_made_in_a_trace_outlives_it(tier):
    tables = []

    @tf.function
    def ids(line):
        if not tables:
            tables.append(StaticHashTable(KeyValueTensorInitializer(["a", "b"], [1, 2]), -1))
        return tables[0].lookup(tf.strings.split(line))

    assert ids(tf.constant("b z")).numpy().tolist() == [2, -1]
    assert ids(tf.constant(["a", "z b"])).to_list() == [[1], [-1, 2]]


def test_each_session_initialises_its_own_table(tier):
    with v1.Graph().as_default():
        table = StaticHashTable(KeyValueTensorInitializer([5, 3], [1.5, 2.5]), 0.0)
        found = table.lookup([3, 4])
        for _ in range(2):
            with v1.Session() as sess:
                with pytest.raises(tf.errors.FailedPreconditionError, match="tables_initializer"):
                    sess.run(found)
                sess.run(table.initializer)
                assert sess.run(found).tolist() == [2.5, 0]


def test_a_vocabulary_file_numbers_its_lines(tmp_path):
    (path := tmp_path / "words").write_text("the\t9\ncat\t4\n")
    initializer = tf.lookup.TextFileInitializer(
        path, tf.string, 0, tf.int64, TextFileIndex.LINE_NUMBER
    )
    table = tf.lookup.StaticVocabularyTable(initializer, 1)
    assert table.lookup(["cat", "dog", "the"]).numpy().tolist() == [1, 2, 0]
    assert int(table.size()) == 3


def test_ragged_tensors_index_like_lists():
    rows = [[[1], [2, 3]], [], [[4, 5, 6]]]
    ragged = tf.ragged.constant(rows)
    assert ragged[::-2].to_list() == rows[::-2]
    assert ragged[:, -1:, :2].to_list() == [[inner[:2] for inner in row[-1:]] for row in rows]
    assert int(ragged[0, 1, -1]) == 3
    assert (ragged * ragged).merge_dims(1, 2).to_list() == [[1, 4, 9], [], [16, 25, 36]]


def test_rows_that_do_not_match_are_refused():
    with pytest.raises(tf.errors.InvalidArgumentError):
        tf.RaggedTensor.from_row_lengths([1, 2, 3], [1, 1])
    with pytest.raises(tf.errors.InvalidArgumentError):
        tf.ragged.constant([[1], [2, 3]]) + tf.ragged.constant([[1, 2], [3]])


def test_edit_distances_are_the_fewest_edits():
    def fewest(a, b):
        costs = list(range(len(b) + 1))
        for count, x in enumerate(a, 1):
            before, costs = costs, [count]
            for place, y in enumerate(b):
                costs.append(min(costs[-1] + 1, before[place + 1] + 1, before[place] + (x != y)))
        return costs[-1]

    random = np.random.default_rng(0)
    a, b = (["".join(random.choice([*"abc"], n)) for n in random.integers(0, 80, 60)] for _ in "ab")
    rows = (tf.strings.bytes_split(texts).to_sparse() for texts in (a, b))
    assert tf.edit_distance(*rows, normalize=False).numpy().tolist() == [*map(fewest, a, b)]


def test_hashes_and_crosses_are_tensorflows():
    texts = ["", "hello world, again"]
    assert tf.strings.to_hash_bucket(texts, 1000).numpy().tolist() == [899, 657]
    assert tf.strings.to_hash_bucket_strong(texts, 1000, [1, 2]).numpy().tolist() == [435, 395]
    assert tf.fingerprint(["a"]).numpy().tolist() == [[227, 117, 223, 182, 101, 66, 69, 179]]
    features = [tf.ragged.constant([["a", "b"], ["c"]]), tf.constant([[1], [2]], tf.int64)]
    assert tf.ragged.cross(features).to_list() == [[b"a_X_1", b"b_X_1"], [b"c_X_2"]]
    assert tf.ragged.cross_hashed(features, 1000).to_list() == [[485, 983], [523]]


def test_offsets_count_bytes():
    _, offsets = tf.strings.unicode_split_with_offsets(["héé!", "😊a"], "UTF-8")
    assert offsets.to_list() == [[0, 1, 3, 5], [0, 4]]


def test_a_mutable_table_changes_in_a_trace_and_is_checkpointed(tmp_path):
    def table():
        return tf.lookup.experimental.MutableHashTable(tf.int32, tf.float32, [0.0, -1.0])

    first, second = table(), table()
    insert = tf.function(first.insert)
    for keys in [5, 1, 5], [3, 1, 9], [3, 4, 0]:
        insert(tf.constant(keys), tf.reshape(tf.range(6.0), [3, 2]))
    first.remove([9, 77])
    tf.train.Checkpoint(table=second).restore(tf.train.Checkpoint(table=first).save(tmp_path / "t"))
    assert second[[5, 1, 9]].numpy().tolist() == [[4, 5], [2, 3], [0, -1]]
    assert second.size() == 5


def test_unknown_words_hash_to_the_ids_after_the_vocabulary():
    known = tf.lookup.KeyValueTensorInitializer(["a", "b"], tf.constant([0, 1], tf.int64))
    table, words = tf.lookup.StaticVocabularyTable(known, 7), tf.constant([["b", "x"], ["", "a"]])
    hashed = tf.strings.to_hash_bucket_fast(words, 7).numpy() + 2
    assert table.lookup(words).numpy().tolist() == [[1, hashed[0, 1]], [hashed[1, 0], 0]]
    assert tf.function(table.lookup)(tf.constant("x")) == hashed[0, 1]


def test_scripts_have_icus_numbers():
    codes = tf.ragged.constant([[*map(ord, "a1\u0436\u4e2d")], [-1, 0x10FFFF, 0x110000]])
    assert tf.strings.unicode_script(codes).to_list() == [[25, 0, 8, 17], [-1, 103, -1]]
