"""Kills, full disks and damage never cost the last good checkpoint."""

import errno
import os
import random
import subprocess
import sys
from pathlib import Path

import pytest

import eagerflow as tf
from eagerflow._src.formats import bundle, protos
from eagerflow._src.saving.trackables import OBJECT_GRAPH_KEY


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_run_that_is_killed_while_saving_ends_with_the_same_bits(tmp_path):
    command = [sys.executable, "-m", "tests.saving.killed_run", tmp_path, "4"]
    output = subprocess.check_output(command, cwd=Path(__file__).parents[2], text=True)
    assert "same bits" in output


def fail_after(patch, owner, name, calls):
    real, remaining = getattr(owner, name), iter(range(calls))

    def failing(*arguments):
        if next(remaining, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")
        return real(*arguments)

    patch.setattr(owner, name, failing)


@pytest.mark.parametrize(
    ("owner", "name", "calls", "survivor"),
    [
        (bundle, "_write_array", 1, 1),
        (os, "fsync", 0, 1),
        (os, "replace", 0, 1),
        (os, "replace", 1, 2),
        (os, "replace", 2, 2),
    ],
)
def test_a_failure_at_each_step_of_a_save_leaves_a_whole_checkpoint(
    tmp_path, monkeypatch, owner, name, calls, survivor
):
    def checkpoint(value):
        return tf.train.Checkpoint(a=tf.Variable(value), b=tf.Variable(value))

    path = checkpoint(1).write(tmp_path / "same")
    for value, failure in [(2, (owner, name, calls)), (3, (bundle, "_write_array", 1))]:
        with monkeypatch.context() as patch:
            fail_after(patch, *failure)
            with pytest.raises(tf.errors.ResourceExhaustedError, match=r"same.*No space"):
                checkpoint(value).write(path)
        (loaded := checkpoint(0)).read(path)
        assert (loaded.a.numpy(), loaded.b.numpy()) == (survivor, survivor)
    assert sorted(os.listdir(tmp_path)) == ["same.data-00000-of-00001", "same.index"]


def test_a_damaged_checkpoint_changes_nothing_and_names_the_newest_good_one(tmp_path):
    checkpoint = tf.train.Checkpoint(a=tf.Variable(0), z=tf.Variable(0))
    manager = tf.train.CheckpointManager(checkpoint, tmp_path, None)
    paths = [manager.save() for _ in range(4)]
    for path in paths[2:]:
        data = Path(f"{path}.data-00000-of-00001")
        data.write_bytes(data.read_bytes()[:-1] + b"\1")
    checkpoint.a.assign(5)
    with pytest.raises(tf.errors.DataLossError, match=r"ckpt-4\.data.*'z/.*good .*ckpt-2\."):
        manager.restore_or_initialize()
    assert checkpoint.a.numpy() == 5
    (tmp_path / "checkpoint").write_bytes(b"\xff junk")
    with pytest.raises(tf.errors.DataLossError, match=r"not a list .*good .*ckpt-2\."):
        tf.train.latest_checkpoint(tmp_path)


@pytest.mark.parametrize("listed", ["../precious", "{}/precious", "x/../../precious", "..", "."])
def test_a_state_file_cannot_lead_outside_its_folder(tmp_path, listed):
    checkpoint, listed = tf.train.Checkpoint(), listed.format(tmp_path.as_posix())
    outside = [checkpoint.write(tmp_path / name) for name in ("precious", "run")]
    (tmp_path / "run").mkdir()
    (tmp_path / "run" / "checkpoint").write_text(
        f'model_checkpoint_path: "{listed}" all_model_checkpoint_paths: "{listed}" '
        "all_model_checkpoint_timestamps: 1"
    )
    assert tf.train.latest_checkpoint(tmp_path / "run") is None
    tf.train.CheckpointManager(checkpoint, tmp_path / "run", 1).save()
    assert all(map(bundle.is_intact, outside))


@pytest.mark.filterwarnings("ignore:nothing in")
def test_a_forged_object_graph_is_refused_or_restored(tmp_path):
    def checkpoint():
        variable, optimizer = tf.Variable([1.0]), tf.optimizers.Adam()
        optimizer.build([variable])
        return tf.train.Checkpoint(items=[variable, {"a": tf.Variable(1)}], optimizer=optimizer)

    draws = random.Random(0)
    with bundle.BundleReader(checkpoint().write(tmp_path / "good")) as reader:
        arrays = {key: reader.read(key) for key in reader.keys()}  # noqa: SIM118
    encoded = arrays[OBJECT_GRAPH_KEY].item()
    for _ in range(100):
        graph = protos.TrackableObjectGraph.FromString(encoded)
        for _ in range(2):
            child = draws.choice([child for node in graph.nodes for child in node.children])
            child.node_id = draws.randrange(-1, len(graph.nodes) + 1)
        arrays[OBJECT_GRAPH_KEY][()] = graph.SerializeToString()
        bundle.write_bundle(tmp_path / "forged", arrays)
        try:
            checkpoint().read(tmp_path / "forged")
        except tf.errors.OpError as error:
            assert "forged" in str(error)


def test_a_manager_deletes_what_a_failed_save_left(tmp_path, monkeypatch):
    manager = tf.train.CheckpointManager(tf.train.Checkpoint(), tmp_path, 1)
    manager.save()
    with monkeypatch.context() as patch:
        fail_after(patch, os, "fsync", 0)
        with pytest.raises(tf.errors.ResourceExhaustedError):
            manager.save()
    manager.save()
    assert [path.name for path in tmp_path.glob("*.index")] == ["ckpt-3.index"]
