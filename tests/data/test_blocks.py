"""`map` runs on blocks of elements where it can, and nothing but its speed shows that."""

import numpy as np
import pytest

import eagerflow as tf
from eagerflow._src.data import functions
from tests.data.test_pipelines import streamed

Dataset = tf.data.Dataset
COUNT = 1200
FEATURES = {
    "pixels": tf.io.FixedLenFeature([], tf.string),
    "label": tf.io.FixedLenFeature([], tf.int64, -1),
}


def plain(dataset):
    return [[x.numpy().tolist() for x in tf.nest.flatten(element)] for element in dataset]


def example(n):
    features = (record := tf.train.Example()).features.feature
    features["pixels"].bytes_list.value.append(bytes([n % 251] * (5 if n == 700 else 4)))
    if n % 7:
        features["label"].int64_list.value.append(n)
    return record.SerializeToString()


def picture(record):
    parsed = tf.io.parse_single_example(record, FEATURES)
    pixels = tf.reshape(tf.io.decode_raw(parsed["pixels"], tf.uint8), [2, 2])
    return tf.cast(pixels, tf.float32) / 2, parsed["label"]


def affine(x):
    return {"y": 3 * x + 1, "constant": tf.constant([1, 2])}


def lines():
    return Dataset.from_tensor_slices(["n,x"] + [f"{n},{n / 8}" for n in range(COUNT)])


def numbers():
    return Dataset.range(COUNT)


PIPELINES = {
    "single": lambda: numbers().map(affine),
    "batched": lambda: numbers().shuffle(50, seed=1).map(affine).batch(37),
    "repeated": lambda: numbers().take(150).repeat(5).map(affine).batch(64, True),
    "twice": lambda: numbers().map(lambda x: x + 1).skip(3).map(affine).take(1100).batch(9),
    "threads": lambda: numbers().map(affine, 3).batch(50),
    "captured": lambda: Dataset.range(3).flat_map(
        lambda n: numbers().take(99).map(lambda x: x * n)
    ),
    "csv": lambda: lines().map(lambda line: tf.io.decode_csv(line, [0, 0.0])).ignore_errors(),
    "examples": lambda: (
        Dataset.from_tensor_slices([*map(example, range(COUNT))]).map(picture).ignore_errors()
    ),
    "failing": lambda: numbers().map(lambda x: 10**6 // (x % 400)).batch(16).ignore_errors(),
}


@pytest.fixture
def blocks(monkeypatch):
    """The length of each block that was mapped."""
    lengths, map_block = [], functions.Bound.map_block

    def counted(self, rows):
        results = map_block(self, rows)
        lengths.extend([len(rows[0])] if results else [])
        return results

    monkeypatch.setattr(functions.Bound, "map_block", counted)
    return lengths


@pytest.mark.parametrize("name", PIPELINES)
def test_blocks_give_what_single_calls_do_and_resume_anywhere(name, blocks):
    iterator = iter(PIPELINES[name]())
    states, elements = [], []
    for element in iterator:
        elements += plain([element])
        if len(elements) % 11 == 1 and len(states) < 8:
            states.append((len(elements), iterator._checkpoint_values()))
    assert blocks
    for place, state in states:
        resumed = iter(PIPELINES[name]())
        resumed._restore_values(state)
        assert plain(resumed) == elements[place:]
    blocks.clear()
    tf.config.experimental.enable_op_determinism()
    assert plain(PIPELINES[name]()) == elements
    assert not blocks


def test_an_error_in_a_block_belongs_to_its_own_element():
    iterator = iter(numbers().map(lambda x: 1000 // (x - 500)))
    assert [int(next(iterator)) for _ in range(500)] == [1000 // (x - 500) for x in range(500)]
    with pytest.raises(tf.errors.InvalidArgumentError):
        next(iterator)
    assert int(next(iterator)) == 1000


def test_a_variable_is_read_for_each_element():
    offset = tf.Variable(np.int64(0))
    for n, element in enumerate(numbers().take(100).map(lambda x: x + offset)):
        assert int(element) == 2 * n
        offset.assign_add(1)


def test_a_generator_is_not_read_ahead():
    made = []
    source = Dataset.from_generator(lambda: (made.append(n) or n for n in range(99)), tf.int64, [])
    for n, _ in enumerate(source.map(affine), 1):
        assert len(made) == n


@pytest.mark.parametrize(
    "function",
    [
        lambda x: tf.reduce_sum(tf.range(x % 5)),
        lambda x: tf.cond(x % 2 == 0, lambda: x, lambda: -x),
        lambda x: tf.reduce_max(tf.fill([x % 3 + 1], x)),
    ],
)
def test_a_function_that_cannot_take_blocks_still_works(function, blocks):
    source = numbers().take(80)
    assert plain(source.map(function)) == plain(streamed(source).map(function))
    assert not blocks
