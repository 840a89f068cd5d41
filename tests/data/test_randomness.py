"""Shuffles and random maps draw afresh and repeatably, and splits do not leak."""

import contextlib
import itertools
import random

import numpy as np
import pytest

import eagerflow as tf
from eagerflow.compat import v1
from eagerflow.compat.v1 import data as v1_data
from tests.data.test_pipelines import plain, streamed

Dataset = tf.data.Dataset
each_way = pytest.mark.parametrize("prepare", [lambda d: d, streamed], ids=["gathered", "streamed"])


def noise(x):
    return tf.random.uniform([]) + tf.cond(x < 0, lambda: 0.0, lambda: tf.random.normal([], seed=3))


@each_way
def test_every_order_that_the_buffer_allows_is_equally_likely(prepare):
    passes = plain(prepare(Dataset.range(3)).shuffle(2).repeat(400).batch(3))
    orders, counts = np.unique(passes, axis=0, return_counts=True)
    assert orders.tolist() == [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0]]
    assert counts.min() > 70


def test_shuffles_with_one_seed_stay_aligned():
    first, second = (Dataset.range(20).shuffle(20, seed=4) for _ in range(2))
    for _ in range(2):
        assert all(a == b for a, b in Dataset.zip(first, second).repeat(2))


def test_each_pass_of_a_random_map_draws_afresh_and_repeatably():
    dataset = Dataset.range(5).map(noise)

    def passes():
        tf.random.set_seed(1)
        return plain(dataset) + plain(dataset) + plain(dataset.repeat(2))

    first = passes()
    assert len(set(first)) == 20
    assert passes() == pytest.approx(first)


def test_threads_and_other_draws_do_not_change_a_maps_draws():
    def draws(dataset, interrupt):
        tf.random.set_seed(1)
        return [(float(x), interrupt())[0] for x in dataset]

    expected = draws(Dataset.range(30).map(noise), lambda: None)
    threaded = Dataset.range(30).map(noise, 3).prefetch(4)
    assert draws(threaded, lambda: tf.random.uniform([])) == pytest.approx(expected)


def test_datasets_inside_flat_map_draw_afresh():
    dataset = Dataset.range(2).flat_map(lambda _: Dataset.range(20).shuffle(20, seed=1).batch(20))
    assert len({tuple(order) for order in plain(dataset) + plain(dataset)}) == 4


@each_way
@pytest.mark.parametrize("between", [lambda d: d, lambda d: d.map(tf.identity).batch(2)])
def test_the_parts_of_a_shuffled_dataset_stay_disjoint(prepare, between):
    dataset = between(prepare(Dataset.range(40)).shuffle(40))
    train, rest = dataset.take(10), dataset.skip(10)
    parts = [train.repeat(2), rest.take(4), rest.skip(4)]
    members = [set(np.ravel([plain(part) for _ in range(3)])) for part in parts]
    assert sorted(x for part in members for x in part) == list(range(40))


def test_shards_of_a_shuffled_dataset_stay_disjoint():
    dataset = Dataset.range(20).shuffle(20)
    shards = [dataset.shard(2, index) for index in range(2)]
    assert sorted(plain(shards[0]) + plain(shards[1])) == list(range(20))


@each_way
def test_a_part_is_still_reshuffled(prepare):
    dataset = prepare(Dataset.range(40)).shuffle(40)
    train, _ = dataset.take(30), dataset.skip(30)
    assert plain(train) != plain(train)
    assert set(plain(train.repeat().take(5))) != set(plain(train.repeat().take(5)))


def test_one_part_alone_is_a_new_sample_on_each_pass():
    sample = Dataset.range(99).shuffle(99).shard(2, 0).take(5)
    assert set(plain(sample)) != set(plain(sample))


def _coin(x):
    return tf.random.uniform([]) < 0.5


def _jittered(x):
    return x + tf.random.uniform([], 0, 2, tf.int64)


@pytest.mark.parametrize("in_graph", [False, True])
@pytest.mark.parametrize(
    "stages",
    [
        lambda d: d.shuffle(99).filter(_coin),
        lambda d: d.filter(_coin).shuffle(99).batch(2),
        lambda d: d.shuffle(99).map(_jittered).filter(lambda x: x % 2 == 0),
        lambda d: d.shuffle(99).map(_jittered).unique(),
        lambda d: d.shuffle(99).map(_jittered).group_by_window(lambda x: x % 2, lambda _, w: w, 4),
    ],
)
def test_parts_after_a_random_choice_of_elements_are_refused(stages, in_graph):
    with tf.Graph().as_default() if in_graph else contextlib.nullcontext():
        dataset = stages(Dataset.range(99))
        dataset.take(9)
        with pytest.raises(tf.errors.InvalidArgumentError, match="Cut the parts first"):
            dataset.skip(9)


def test_parts_may_be_filtered_at_random_and_looked_at():
    dataset = Dataset.range(99).shuffle(99).filter(lambda x: x > 3).map(_jittered)
    train, held_out = (part.filter(_coin) for part in (dataset.take(60), dataset.skip(60)))
    assert len(plain(train.take(3)) + plain(held_out.take(2))) == 5
    unshuffled = Dataset.range(99).filter(_coin)
    assert plain(unshuffled.take(3)) < plain(unshuffled.skip(30))


def test_a_late_split_follows_the_first_part_or_is_refused():
    dataset = Dataset.range(20).shuffle(20)
    assert sorted(plain(dataset.take(5)) + plain(dataset.skip(5))) == list(range(20))
    dataset = Dataset.range(20).shuffle(20)
    assert plain(dataset.take(5)) != plain(dataset.take(5))
    with pytest.raises(tf.errors.InvalidArgumentError, match="would overlap"):
        dataset.skip(9)


BETWEEN = {
    "nothing": lambda d: d,
    "map": lambda d: d.map(tf.identity),
    "filter": lambda d: d.filter(lambda x: x >= 0),
    "batches": lambda d: d.batch(4).prefetch(1).unbatch(),
    "cache": lambda d: d.cache(),
    "one epoch": lambda d: d.repeat(1),
    "shuffle": lambda d: d.shuffle(7),
    "sample": lambda d: Dataset.sample_from_datasets([d, Dataset.range(0)]),
}


@each_way
@pytest.mark.parametrize("between", BETWEEN)
def test_parts_share_no_element_unless_their_positions_overlap(prepare, between):
    draws, refused = random.Random(0), 0
    for _ in range(25):
        whole = BETWEEN[between](prepare(Dataset.range(24)).shuffle(24))
        parts = [(whole, range(24), set())]
        try:
            for _ in range(10):
                dataset, positions, seen = draws.choice(parts)
                n, index = draws.randrange(1, 20), draws.randrange(2)
                match draws.choice(["take", "skip", "skip", "shard", "read", "read"]):
                    case "take":
                        parts.append((dataset.take(n), positions[:n], set()))
                    case "skip":
                        parts.append((dataset.skip(n), positions[n:], set()))
                    case "shard":
                        parts.append((dataset.shard(2, index), positions[index::2], set()))
                    case "read":
                        seen.update(plain(dataset))
        except tf.errors.InvalidArgumentError:
            refused += 1
        for dataset, _, seen in parts * 2:
            seen.update(plain(dataset))
        for (_, these, first), (_, those, second) in itertools.combinations(parts, 2):
            assert set(these) & set(those) or not first & second
    assert refused < 5


def test_folds_keep_their_members():
    dataset = Dataset.range(50).shuffle(50)
    parts = dataset.take(10).concatenate(dataset.skip(20)), dataset.skip(10).take(10)
    assert [len({x for _ in range(5) for x in plain(part)}) for part in parts] == [40, 10]


def test_parts_of_batches_of_different_sizes_stay_disjoint():
    dataset = Dataset.range(40).shuffle(40)
    parts = dataset.batch(2).skip(2).take(4), dataset.batch(10).skip(2)
    members = [set(np.ravel([plain(part) for _ in range(3)])) for part in parts]
    assert len(members[0] | members[1]) == 28


def test_a_part_of_a_split_can_be_looked_at_and_then_split():
    dataset = Dataset.range(20).shuffle(20)
    rest, test = dataset.take(15), dataset.skip(15)
    assert plain(rest.take(1)) == plain(rest.take(1))
    assert sorted(plain(rest.take(9)) + plain(rest.skip(9)) + plain(test)) == list(range(20))


def test_a_lone_part_in_a_function_is_a_new_sample_on_each_call():
    dataset = Dataset.range(40).shuffle(40)
    sample = tf.function(lambda: dataset.batch(20).skip(1).get_single_element())
    assert len({frozenset(sample().numpy()) for _ in range(4)}) == 4


def test_a_split_holds_inside_a_function():
    split = tf.function(
        lambda d: [p.batch(20).get_single_element() for p in (d.take(5), d.skip(5))]
    )
    for _ in range(2):
        assert sorted(np.concatenate(split(Dataset.range(20).shuffle(20)))) == list(range(20))


def test_a_split_holds_in_a_session_and_passes_repeat_across_sessions():
    v1.disable_v2_behavior()
    dataset = v1_data.Dataset.range(20).shuffle(20, seed=1)
    parts = dataset.take(5), dataset.skip(5), dataset
    iterators = [part.batch(20).make_initializable_iterator() for part in parts]
    items = [iterator.get_next() for iterator in iterators]

    def read(*numbers):
        with v1.Session() as session:
            return [
                (session.run(iterators[n].initializer), session.run(items[n]).tolist())[1]
                for n in numbers
            ]

    first, second, rest, whole, again = results = read(0, 0, 1, 2, 2)
    assert sorted(first + rest) == sorted(second + rest) == list(range(20))
    assert whole != again
    assert read(0, 0, 1, 2, 2) == results


@pytest.mark.parametrize("initial", [None, [0.7, 0.2, 0.1]])
def test_resampling_gives_classes_the_target_shares(initial):
    labels = np.random.default_rng(0).choice(3, 20_000, p=[0.7, 0.2, 0.1])
    dataset = tf.data.Dataset.from_tensor_slices((labels * 10, labels))
    kept = dataset.rejection_resample(lambda x, y: y, [0.5, 0, 0.5], initial, seed=1)
    classes, (tens, _) = kept.batch(len(labels)).get_single_element()
    np.testing.assert_array_equal(classes * 10, tens)
    np.testing.assert_allclose(np.bincount(classes) / len(classes), [0.5, 0, 0.5], atol=0.03)
