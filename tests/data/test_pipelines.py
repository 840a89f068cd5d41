"""Transformations give what plain Python would, whichever way a dataset is read."""

import itertools
import threading

import numpy as np
import pytest

import eagerflow as tf
from eagerflow.compat import v1
from eagerflow.compat.v1 import data as v1_data

Dataset = tf.data.Dataset


def plain(dataset):
    return [np.asarray(element).tolist() for element in dataset]


def streamed(dataset):
    """The same elements, from a stage that cannot be gathered."""
    return dataset.filter(lambda *_: True)


def chunks(items, size):
    return [items[start : start + size] for start in range(0, len(items), size)]


@pytest.mark.parametrize("prepare", [lambda d: d, streamed], ids=["gathered", "streamed"])
def test_random_chains_of_selections_agree_with_lists(prepare):
    random = np.random.default_rng(0)
    steps = [
        lambda d, items, n: (d.take(n + 4), items[: n + 4]),
        lambda d, items, n: (d.skip(n), items[n:]),
        lambda d, items, n: (d.shard(n + 1, n // 2), items[n // 2 :: n + 1]),
        lambda d, items, n: (d.repeat(n), items * n),
        lambda d, items, n: (d.concatenate(d), items * 2),
        lambda d, items, n: (d.batch(n + 1).unbatch(), items),
        lambda d, items, n: (d.cache().prefetch(n), items),
    ]
    for _ in range(60):
        dataset, items = prepare(Dataset.range(3, 40, 3)), list(range(3, 40, 3))
        for choice in random.integers(len(steps), size=3):
            dataset, items = steps[choice](dataset, items, int(random.integers(4)))
        assert plain(dataset.batch(5)) == chunks(items, 5)
        assert plain(dataset) == items
        assert int(dataset.cardinality()) in (len(items), tf.data.UNKNOWN_CARDINALITY)


def test_a_huge_range_is_not_held_in_memory():
    assert plain(Dataset.range(0, 2**60, 2**20).skip(1023).batch(2).take(1)) == [
        [1023 * 2**20, 2**30]
    ]


def test_ragged_and_sparse_values_survive_slicing_and_batching():
    for rows in ([[1, 2], [], [3]], [[[1], [2, 3]], [], [[4]]]):
        batches = Dataset.from_tensor_slices(tf.ragged.constant(rows)).batch(2)
        assert [batch.to_list() for batch in batches] == chunks(rows, 2)
    sparse = tf.SparseTensor([[0, 1], [2, 0]], [5, 6], [3, 2])
    batches = Dataset.from_tensor_slices(sparse).batch(2).map(tf.sparse.to_dense)
    assert plain(batches) == [[[0, 5], [0, 0]], [[6, 0]]]
    (batch,) = Dataset.range(1, 3).map(lambda n: tf.ones([2, n], tf.int32)).ragged_batch(2)
    assert batch.to_list() == [[[1], [1]], [[1, 1], [1, 1]]]


def test_groups_and_buckets():
    groups = Dataset.range(8).group_by_window(lambda x: x % 3, lambda _, d: d.batch(5), 2)
    assert plain(groups) == [[0, 3], [1, 4], [2, 5], [6], [7]]
    rows = Dataset.range(1, 4).map(tf.range)
    buckets = rows.bucket_by_sequence_length(tf.size, [3, 5], [2] * 3, pad_to_bucket_boundary=True)
    assert plain(buckets) == [[[0, 0], [0, 1]], [[0, 1, 2, 0]]]


def test_a_reduced_state_may_grow():
    grown = Dataset.range(3).reduce(np.zeros(0, np.int64), lambda s, x: tf.concat([s, [x]], 0))
    assert grown.numpy().tolist() == [0, 1, 2]


def test_prefetch_makes_the_next_element_while_this_one_is_in_use():
    made = [threading.Event() for _ in range(9)]

    def generate():
        for number, event in enumerate(made):
            event.set()
            yield number

    iterator = iter(Dataset.from_generator(generate, tf.int32).prefetch(2))
    assert next(iterator) == 0
    assert made[2].wait(20)
    assert not made[3].is_set()


def test_a_dropped_iterator_ends_its_thread():
    before = set(threading.enumerate())
    iterator = iter(Dataset.counter().prefetch(1))
    next(iterator)
    (thread,) = set(threading.enumerate()) - before
    del iterator
    thread.join(20)
    assert not thread.is_alive()


def test_parallel_calls_overlap_and_keep_the_order():
    both = threading.Barrier(2, timeout=20)

    def meet(x):
        both.wait()
        return x

    dataset = Dataset.range(6).map(lambda x: tf.numpy_function(meet, [x], tf.int64), 2)
    assert plain(dataset) == list(range(6))


def test_zip_stays_in_step_past_an_error():
    texts = Dataset.from_tensor_slices(["1", "two", "3"]).map(tf.strings.to_number)
    pairs = Dataset.zip(texts, Dataset.range(3)).ignore_errors()
    assert [(float(x), int(n)) for x, n in pairs] == [(1, 0), (3, 2)]


def test_a_file_cache_holds_only_whole_passes(tmp_path):
    counter = itertools.count()

    def dataset():
        source = Dataset.from_generator(lambda: itertools.islice(counter, 3), tf.int32)
        return source.cache(tmp_path / "cache")

    assert plain(dataset().take(1)) == [0]
    assert not list(tmp_path.iterdir())
    assert plain(dataset()) == plain(dataset()) == [1, 2, 3]


def test_a_function_sees_each_dataset_that_it_is_given(tier):
    traces = []

    @tf.function
    def total(dataset):
        traces.append(1)
        result = tf.zeros([], dataset.element_spec.dtype)
        for x in dataset:
            result += x
        return result

    assert [int(total(Dataset.range(n))) for n in (3, 5, 0)] == [3, 10, 0]
    assert len(traces) == 1
    assert total(Dataset.from_tensor_slices([0.5, 1.0])) == 1.5


def test_a_function_can_return_a_dataset_and_take_one_by_signature():
    spec = tf.data.DatasetSpec(tf.TensorSpec([], tf.int64))
    doubled = tf.function(lambda d: d.map(lambda x: x * 2), input_signature=[spec])
    assert plain(doubled(Dataset.range(3))) == [0, 2, 4]


def test_a_map_uses_each_sessions_own_variables(tier):
    v1.disable_v2_behavior()
    scale = v1.Variable(np.int64(2))
    iterator = v1_data.Dataset.range(1, 9).map(lambda x: x * scale).make_initializable_iterator()
    item = iterator.get_next()
    with v1.Session() as first, v1.Session() as second:
        for session in (first, second):
            session.run([scale.initializer, iterator.initializer])
        second.run(scale.assign(10))
        assert [s.run(item) for s in (first, second, first, second)] == [2, 10, 4, 20]


@pytest.mark.parametrize(
    "make",
    [
        lambda d: d.batch(0),
        lambda d: d.shuffle(0),
        lambda d: d.shard(2, 2),
        lambda d: d.window(2, 0),
        lambda d: d.prefetch(-3),
        lambda d: d.take([1, 2]),
        lambda d: d.unbatch(),
        lambda d: d.interleave(Dataset.range, 0),
    ],
)
def test_bad_arguments_are_refused_at_once(make):
    with pytest.raises(tf.errors.InvalidArgumentError):
        make(Dataset.range(4))
