"""Ctrl-C at any point leaves all values old or all new, in memory and on the disk."""

import signal

import pytest

import eagerflow as tf
from eagerflow._src.core.interrupts import uninterrupted
from eagerflow._src.saving import assignment
from eagerflow.compat import v1
from tests.mishaps import interrupted_runs

# An interrupt between `open` and its `with` leaves the file to the collector.
pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning")


def variables(value):
    return [tf.Variable([value] * 2) for _ in range(3)]


def values(each):
    return {int(x) for variable in each for x in variable.numpy()}


def test_each_held_signal_is_handled_afterwards():
    seen = []
    first = signal.signal(signal.SIGINT, signal.default_int_handler)
    second = signal.signal(signal.SIGTERM, lambda *_: seen.append("handled"))
    with pytest.raises(KeyboardInterrupt), uninterrupted():
        signal.raise_signal(signal.SIGINT)
        signal.raise_signal(signal.SIGTERM)
        seen.append("finished")
    signal.signal(signal.SIGINT, first)
    signal.signal(signal.SIGTERM, second)
    assert seen == ["finished", "handled"]


def test_a_restore_is_whole_with_its_iterator_and_random_stream(tmp_path, monkeypatch):
    monkeypatch.setattr(assignment, "_MOST_HELD_BYTES", 8)

    def made(value):
        tf.random.set_seed(1)
        return tf.train.Checkpoint(v=variables(value), rows=iter(tf.data.Dataset.range(5)))

    saved = made(1)
    next(saved.rows)
    draws = [float(tf.random.uniform([]))]
    path = saved.save(tmp_path / "c")
    draws.append(float(tf.random.uniform([])))

    def start():
        checkpoint = made(0)
        return lambda: checkpoint.restore(path), checkpoint

    for checkpoint in interrupted_runs(start, 11):
        (value,) = values(checkpoint.v)
        assert (int(next(checkpoint.rows)), float(tf.random.uniform([]))) == (value, draws[value])


def test_a_waiting_value_is_not_lost(tmp_path):
    path = tf.train.Checkpoint(v=variables(1)).save(tmp_path / "c")

    def start():
        checkpoint = tf.train.Checkpoint(v=[])
        checkpoint.restore(path)
        checkpoint.v.extend(variables(0))
        return checkpoint.v[0].numpy, checkpoint

    for checkpoint in interrupted_runs(start, 5):
        assert values(checkpoint.v) == {1}


def test_safetensors_load_whole(tmp_path):
    tf.train.save_safetensors(variables(1), tmp_path / "w")

    def start():
        each = variables(0)
        return lambda: tf.train.load_safetensors(tmp_path / "w", each), each

    assert all(len(values(each)) == 1 for each in interrupted_runs(start, 5))


def test_a_saver_restores_whole(tmp_path):
    path = v1.train.Saver(dict(zip("abc", variables(1), strict=True))).save(None, tmp_path / "c")

    def start():
        saver = v1.train.Saver(dict(zip("abc", each := variables(0), strict=True)))
        return lambda: saver.restore(None, path), each

    assert all(len(values(each)) == 1 for each in interrupted_runs(start))


def test_a_manager_keeps_a_whole_checkpoint(tmp_path):
    checkpoint = tf.train.Checkpoint(v=variables(0))
    manager = tf.train.CheckpointManager(checkpoint, tmp_path, 1)

    def start():
        for variable in checkpoint.v:
            variable.assign_add([1, 1])
        return manager.save, None

    for _ in interrupted_runs(start, 41):
        (loaded := tf.train.Checkpoint(v=variables(0))).read(tf.train.latest_checkpoint(tmp_path))
        assert values(loaded.v) in (now := values(checkpoint.v), {min(now) - 1})
        manager.save()
        assert len(manager.checkpoints) == 1


def test_a_saved_model_is_the_old_or_the_new_one(tmp_path):
    model = tf.Module()
    model.v = variables(0)

    def start():
        for variable in model.v:
            variable.assign_add([1, 1])
        return lambda: (tf.saved_model.save(model, tmp_path), tf.saved_model.load(tmp_path)), None

    for _ in interrupted_runs(start, 61):
        assert len(values(tf.saved_model.load(tmp_path).v)) == 1


@pytest.mark.parametrize("compression", ["", "GZIP"])
def test_a_record_file_stays_readable(tmp_path, compression):
    def start():
        writer = tf.io.TFRecordWriter(tmp_path / "r", compression)
        writer.write(b"a")
        return lambda: (writer.write(b"b"), writer.flush()), writer

    for writer in interrupted_runs(start):
        writer.write(b"c")
        writer.close()
        records = tf.data.TFRecordDataset(tmp_path / "r", compression).as_numpy_iterator()
        assert b"".join(records) in (b"abc", b"ac")
