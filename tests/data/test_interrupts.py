"""Ctrl-C at any point costs an iterator at most the element in hand."""

import itertools
import threading

import numpy as np
import pytest

import eagerflow as tf
from eagerflow._src.formats import streams
from tests.data.test_pipelines import plain, streamed
from tests.mishaps import in_forked_child, interrupted_runs

Dataset = tf.data.Dataset
COUNT = 12


def numbers():
    return streamed(Dataset.range(COUNT))


def lines():
    return tf.data.TextLineDataset("lines").map(lambda line: tf.strings.to_number(line, tf.int64))


def stored():
    cached = Dataset.range(COUNT).cache("stored")
    plain(cached)
    return cached


PIPELINES = {
    "prefetch": lambda: numbers().prefetch(2),
    "prefetch twice": lambda: numbers().prefetch(1).map(tf.identity).prefetch(0),
    "parallel map": lambda: numbers().map(tf.identity, 2),
    "interleave": lambda: numbers().batch(4).prefetch(1).interleave(Dataset.from_tensor_slices, 1),
    "generator": lambda: Dataset.from_generator(lambda: (n for n in range(COUNT)), tf.int64),
    "lines": lines,
    "cache file": stored,
}


def rest_of(iterator):
    rest = []
    reader = threading.Thread(target=lambda: rest.extend(plain(iterator)), daemon=True)
    reader.start()
    reader.join(10)
    assert not reader.is_alive()
    return rest


def interrupted_readers(dataset, step=1):
    def start():
        iterator, found = dataset.as_numpy_iterator(), []
        return lambda: found.extend(itertools.islice(iterator, 6)), (iterator._iterator, found)

    return interrupted_runs(start, step)


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(streams, "BLOCK_BYTES", 8)
    (tmp_path / "lines").write_text("".join(f"{n}\n" for n in range(COUNT)))


@pytest.mark.parametrize("name", PIPELINES)
def test_an_iterator_reads_on_and_can_be_saved(name):
    dataset = PIPELINES[name]()
    for iterator, found in interrupted_readers(dataset, 3):
        resumed = iter(dataset)
        resumed._restore_values(iterator._checkpoint_values())
        rest = rest_of(iterator)
        assert found + rest == sorted({*found, *rest})
        assert len(found + rest) >= COUNT - (4 if name == "interleave" else 1)
        assert rest_of(resumed) in (rest, [n for n in range(COUNT) if n not in found])


def test_the_inputs_of_zip_stay_in_step():
    dataset = Dataset.zip(numbers().map(tf.identity), lines())
    for iterator, found in interrupted_readers(dataset):
        pairs = np.array(found + rest_of(iterator))
        assert pairs[:, 0].tolist() == pairs[:, 1].tolist()
        assert len(pairs) >= COUNT - 1


def test_a_restored_zip_stays_in_step():
    dataset = Dataset.zip(*[numbers().shuffle(5, 1, False) for _ in range(2)])
    expected, iterator = plain(dataset)[1:], iter(dataset)
    next(iterator)

    def start():
        (resumed := iter(dataset))._restore_values(iterator._checkpoint_values())
        next(resumed)
        return lambda: next(resumed), resumed

    assert all(plain(it) in (expected[1:], expected[2:]) for it in interrupted_runs(start))


def test_no_cache_with_a_gap_is_kept():
    source = numbers()

    def start():
        iterator = iter(cached := source.cache())
        return lambda: list(iterator), (cached, iterator)

    for cached, iterator in interrupted_runs(start):
        plain(iterator)
        assert plain(cached) == list(range(COUNT))


def test_no_epoch_is_lost():
    for iterator, found in interrupted_readers(streamed(Dataset.range(2)).repeat(5)):
        assert len(found + rest_of(iterator)) >= 9


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_parallel_map_goes_on_in_a_forked_child():
    iterator = iter(numbers().map(tf.identity, 2))
    next(iterator)
    assert in_forked_child(lambda: plain(iterator)) == list(range(1, COUNT))
