"""A restored iterator gives just what the saved one would have."""

import numpy as np
import pytest

import eagerflow as tf
from eagerflow._src.data import encoding
from tests.data.test_pipelines import plain, streamed

Dataset = tf.data.Dataset


def noisy(x):
    return x * 1000 + tf.random.uniform([], 0, 1000, tf.int64)


def numbers():
    return streamed(Dataset.range(9))


def split():
    dataset = Dataset.range(20).shuffle(20)
    return [dataset.take(9), dataset.skip(9)][0].repeat(2)


PIPELINES = {
    "gathered": lambda: Dataset.range(9).shuffle(5).repeat(3).batch(4),
    "streamed": lambda: numbers().shuffle(4).repeat(2).map(noisy).skip(1),
    "threads": lambda: numbers().map(noisy, 2).prefetch(3),
    "interleaved": lambda: Dataset.range(5).interleave(
        lambda n: Dataset.range(n).shuffle(3).map(noisy), 2, 2
    ),
    "windows": lambda: numbers().window(3, 2).shuffle(3).flat_map(lambda w: w.batch(2)),
    "groups": lambda: numbers().group_by_window(lambda x: x % 3, lambda _, d: d.batch(2), 2),
    "sampled": lambda: Dataset.sample_from_datasets([numbers(), Dataset.random().take(4)]),
    "cached": lambda: numbers().map(noisy).cache().repeat(2),
    "scanned": lambda: (
        numbers().scan(np.int64(0), lambda s, x: (s + x, s)).batch(4).unbatch().unique()
    ),
    "generated": lambda: Dataset.from_generator(lambda: "abcde", tf.string).shuffle(3),
    "joined": lambda: numbers().concatenate(Dataset.counter().take(3)).enumerate(),
    "split": split,
    "lines": lambda: tf.data.TextLineDataset(["a.txt", "a.txt"]).batch(2),
    "bad rows": lambda: tf.data.experimental.CsvDataset("a.txt", [0]).prefetch(2).ignore_errors(),
}


@pytest.mark.parametrize("name", PIPELINES)
def test_an_iterator_resumes_from_any_place(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.txt").write_text("1\n2\nthree\n4\n5\n")
    iterator = iter(PIPELINES[name]())
    states, elements = [iterator._checkpoint_values()], []
    for element in iterator:
        elements += plain([element])
        states.append(iterator._checkpoint_values())
    states.append(iterator._checkpoint_values())
    tf.random.set_seed(None)
    dataset = PIPELINES[name]()
    for place, state in enumerate(states):
        resumed = iter(dataset)
        resumed._restore_values(state)
        assert plain(resumed) == elements[place:]


def test_later_passes_of_a_seeded_shuffle_resume_too(tmp_path):
    first, second = (Dataset.range(20).shuffle(20, seed=1) for _ in range(2))
    plain(first)
    path = tf.train.Checkpoint(rows=iter(first)).save(tmp_path / "state")
    tf.train.Checkpoint(rows=iter(second)).restore(path)
    assert plain(second) == plain(first)


def test_the_state_of_another_pipeline_is_refused_and_changes_nothing():
    iterator = iter(Dataset.range(5))
    next(iterator)
    with pytest.raises(tf.errors.InvalidArgumentError, match="saved iterator read"):
        iterator._restore_values(iter(Dataset.range(6))._checkpoint_values())
    assert plain(iterator) == [1, 2, 3, 4]


def test_damaged_bytes_raise_data_loss():
    data = encoding.encode([np.arange(3), np.array([b"ab"], object), ValueError("x"), None])
    for end in range(len(data)):
        with pytest.raises(tf.errors.DataLossError):
            encoding.decode(data[:end], "state")
    with pytest.raises(tf.errors.DataLossError):
        encoding.decode(data.replace(b"[3]", b"[999999999999]"), "state")


def test_a_released_state_from_the_end_of_an_epoch_goes_on_to_the_next():
    iterator = iter(Dataset.range(4).repeat().batch(2))
    state = b'[1,"Batch[-1](Repeat[-1](Range[4]()))",[],[[0,true,[4]]]]\n'
    iterator._restore_values({"ITERATOR_STATE": np.array(state, object)})
    assert plain([next(iterator)]) == [[0, 1]]


def both_parts(dataset):
    return dataset.take(15), dataset.skip(15)


SHUFFLED = {
    "seeded": lambda: [Dataset.range(20).shuffle(20, seed=9)],
    "one seed twice": lambda: [streamed(Dataset.range(20)).shuffle(9, seed=9) for _ in range(2)],
    "files": lambda: [Dataset.list_files("*.txt", seed=9)],
    "random": lambda: [Dataset.random(9, True).take(5)],
    "sampled": lambda: [Dataset.sample_from_datasets([numbers()] * 2, None, 9, False, True)],
    "split": lambda: both_parts(Dataset.range(20).shuffle(20, seed=9)),
    "unseeded": lambda: [Dataset.range(20).shuffle(20).map(noisy)],
}


@pytest.mark.parametrize(
    ("name", "is_made_first"),
    [(name, first) for name in SHUFFLED for first in (True, False) if first or name != "unseeded"],
)
def test_a_dataset_resumes_between_epochs(name, is_made_first, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for number in range(9):
        (tmp_path / f"{number}.txt").touch()
    datasets = SHUFFLED[name]()
    for dataset in [*datasets, datasets[0]]:
        plain(dataset)
    path, expected = tf.train.Checkpoint().save("state"), list(map(plain, datasets))
    tf.random.set_seed(0)
    if is_made_first:
        datasets = SHUFFLED[name]()
    tf.train.Checkpoint().restore(path)
    assert list(map(plain, datasets if is_made_first else SHUFFLED[name]())) == expected


def test_a_split_without_any_seed_is_restored_once(tmp_path):
    def held_out(dataset):
        return set(plain(both_parts(dataset)[1]))

    tf.random.set_seed(None)
    expected = held_out(dataset := Dataset.range(99).shuffle(99))
    path = tf.train.Checkpoint().save(tmp_path / "state")
    tf.random.set_seed(None)
    dataset = Dataset.range(99).shuffle(99)
    tf.train.Checkpoint().restore(path)
    assert held_out(dataset) == expected != held_out(Dataset.range(99).shuffle(99))
