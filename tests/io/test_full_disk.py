"""A disk that is full for a while loses nothing that a writer has accepted."""

import os
from contextlib import suppress

import numpy as np
import pytest

import eagerflow as tf
from eagerflow._src.summary.events import read_events
from tests.mishaps import full_disk

Full = tf.errors.ResourceExhaustedError


@pytest.mark.parametrize("compression", ["", "GZIP", "ZLIB"])
@pytest.mark.parametrize("size", [3_000, 400_000])
def test_just_the_accepted_records_are_read(tmp_path, compression, size):
    random, accepted = np.random.default_rng(0), []
    writer = tf.io.TFRecordWriter(tmp_path / "r", compression)

    def write(count):
        for _ in range(count):
            with suppress(Full):
                writer.write(record := random.bytes(size))
                accepted.append(record)

    with full_disk(100_000):
        write(count := 2_000_000 // size)
        with pytest.raises(Full):
            writer.flush()
    assert len(accepted) < count
    write(3)
    with full_disk(100_000), pytest.raises(Full):
        writer.close()
    writer.close()
    records = tf.data.TFRecordDataset(tmp_path / "r", compression)
    assert list(records.as_numpy_iterator()) == accepted


def test_summaries_go_on(tmp_path):
    with tf.summary.create_file_writer(tmp_path).as_default():
        with full_disk(1_000), pytest.raises(Full):
            tf.summary.text("long", "x" * 50000, 1)
        tf.summary.scalar("loss", 1.0, 2)
    (path,) = tmp_path.iterdir()
    assert [event.step for event in read_events(path)] == [0, 1, 2]


@pytest.mark.parametrize("count", [30, 300])
def test_no_broken_cache_is_kept(tmp_path, count):
    cached = tf.data.Dataset.range(count).map(lambda n: tf.fill([1000], n)).cache(tmp_path / "c")
    with full_disk(100_000):
        assert len(list(cached.ignore_errors())) >= count - 1
    assert not os.listdir(tmp_path)
    for _ in range(2):
        assert [int(row[0]) for row in cached] == list(range(count))


def test_a_replaced_file_keeps_its_old_content(tmp_path):
    old, large = tmp_path / "old", tmp_path / "large"
    old.write_bytes(b"old")
    large.write_bytes(bytes(5_000))
    old.chmod(0o600)
    with full_disk(1_000):
        with pytest.raises(Full):
            tf.io.write_file(old, bytes(5000))
        with pytest.raises(Full):
            tf.io.gfile.copy(large, old, True)
    assert (old.read_bytes(), sorted(os.listdir(tmp_path))) == (b"old", ["large", "old"])
    (tmp_path / "link").symlink_to(old)
    tf.io.write_file(old, "new")
    tf.io.write_file(tmp_path / "link", "newer")
    assert (old.read_bytes(), old.stat().st_mode & 0o777) == (b"newer", 0o600)


def test_a_gfile_accepts_nothing_after_half_a_write(tmp_path):
    with tf.io.gfile.GFile(tmp_path / "f", "wb") as file:
        with full_disk(1_000), pytest.raises(Full):
            file.write(bytes(500000))
        with pytest.raises(tf.errors.FailedPreconditionError, match="part of a write"):
            file.write(b"more")
