"""Real jobs under mpiexec. Each is started once, and the tests look at parts of its results."""

import shutil

import numpy as np
import pytest

from tests.distribute.jobs import launch, results_of
from tests.modes import assert_agree


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    return results_of(0, "only_training", tmp_path_factory.mktemp("alone"))[0]


@pytest.fixture(scope="module", params=[2, 4])
def job(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("job")
    return results_of(request.param, "everything", folder), folder


def part(job, name):
    return [results[name] for results in job[0]]


def test_workers_end_with_the_weights_of_one_worker_on_the_whole_batch(job, alone):
    first, *others = part(job, "trained")
    assert_agree(first, alone["trained"])
    for other in others:
        np.testing.assert_equal(other, first)


def test_a_step_is_native_on_both_sides_of_one_exchange(job):
    assert part(job, "native_parts")[0] == [True, "CollectiveReduceV2", True]


def test_reduce_and_gather_combine_parts_of_any_length(job):
    numbers = np.arange(len(job[0]))
    rows = np.repeat(numbers, numbers)[:, None] * np.ones(2)
    for number, got in enumerate(part(job, "collectives")):
        assert got["sum"] == {"a": numbers.sum(), "b": numbers.sum()}
        assert got["mean"] == numbers.mean()
        np.testing.assert_allclose(got["mean of rows"], rows.mean(0), rtol=1e-6)
        np.testing.assert_array_equal(got["rows"], rows)
        assert got["strings"].tolist() == [str(n).encode() for n in numbers]
        # Every worker's result counts, so each gradient has a factor of the number of workers.
        places = np.flatnonzero(rows[:, 0] == number)[:, None] * np.ones(2)
        expected = np.full((number, 2), 2 * number), places
        np.testing.assert_array_equal(got["gradients"], len(numbers) * np.array(expected))


def test_draws_differ_between_workers_only_inside_run(job):
    for name, distinct in [("before", 1), ("inside", len(job[0])), ("after", 1)]:
        assert len({draws[name].tobytes() for draws in part(job, "draws")}) == distinct


def test_an_unseeded_shuffle_gives_each_row_to_one_worker(job):
    epochs = [[inputs["epochs"][n] for inputs in part(job, "inputs")] for n in (0, 1)]
    orders = [np.concatenate([rows for own in epoch for rows in own]) for epoch in epochs]
    assert sorted(orders[0]) == sorted(orders[1]) == list(range(23))
    assert orders[0].tolist() != orders[1].tolist()
    assert {len(own) for own in epochs[0]} == {5}


def test_shorter_shards_are_padded_with_empty_batches(job):
    steps = -(-3 * (len(job[0]) - 1) // 2)
    for number, inputs in enumerate(part(job, "inputs")):
        rows = list(range(3 * number))
        assert [b.tolist() for b in inputs["own"]] == [rows[2 * n :][:2] for n in range(steps)]


def test_a_worker_reads_all_of_a_dataset_that_is_not_to_be_sharded(job):
    count = len(job[0])
    for number, inputs in enumerate(part(job, "inputs")):
        assert np.concatenate(inputs["sharded"]).tolist() == list(range(number, 23, count))
        assert len(inputs["sharded"][0]) == 4 // count


def test_ragged_and_sparse_batches_are_split(job):
    inputs = part(job, "inputs")
    assert [row for own in inputs for row in own["ragged"]] == [[1], [2, 3], []]
    assert np.concatenate([own["sparse"] for own in inputs]).tolist() == [[1, 0], [2, 3], [0, 0]]


def test_aggregation_combines_the_changes_of_a_run(job):
    added = 2 * np.arange(1, len(job[0]) + 1)
    for values in part(job, "aggregated"):
        assert values == [10 + added.sum(), 10 + added.mean(), 10 + added[0]]


def test_mistakes_that_would_hang_or_drift_are_errors(job):
    iterator, outside, inside, unequal, unbatched = part(job, "refusals")[0]
    assert "Save the epoch" in iterator
    assert "Make it inside strategy.scope()" in outside
    assert "inside strategy.run()" in inside
    assert "float32[1]), but worker 1 is summing values (float32[2])" in unequal
    assert "programs.py" in unequal
    assert "batch the dataset" in unbatched


def test_only_the_first_worker_writes_and_the_others_can_read_at_once(job):
    results, folder = job
    assert set(part(job, "files")) == {5 * len(results)}
    assert {p.name for p in folder.iterdir() if p.is_dir()} == {"shared", "own0", "alone", "logs"}
    assert [path.name for path in (folder / "shared").glob("*.index")] == ["ckpt-2.index"]
    assert len(list((folder / "logs").iterdir())) == 1


@pytest.mark.parametrize(
    ("fault", "cause"), [("raise", "KeyError: 'the cause'"), ("exit", "worker 1 has ended")]
)
def test_a_failing_worker_ends_the_job_with_its_cause(fault, cause, tmp_path):
    done = launch(2, "resumable", tmp_path, FAULT=fault)
    assert done.returncode
    assert cause in done.stderr


def test_a_killed_job_resumes_to_the_weights_of_an_unbroken_one(tmp_path):
    _, unbroken = results_of(2, "resumable", tmp_path)[0]
    shutil.rmtree(tmp_path / "checkpoints")
    done = launch(2, "resumable", tmp_path, FAULT="kill")
    assert done.returncode
    assert "signal 9" in done.stdout + done.stderr
    for first_step, weights in results_of(2, "resumable", tmp_path):
        assert first_step == 3
        assert_agree(weights, unbroken)
