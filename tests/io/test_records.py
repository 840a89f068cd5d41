"""TFRecord files and Example records: TensorFlow's, our own, and damaged ones."""

import struct
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import eagerflow as tf
from eagerflow._src.formats.records import masked_crc32c

# TensorFlow 2.22 wrote the files named for it, and reads the other.
FIXTURES = Path(__file__).parent.parent / "fixtures" / "records"
COMPRESSIONS = {"plain": "", "gzip": "GZIP", "zlib": "ZLIB"}
FEATURES = {
    "id": tf.io.FixedLenFeature([], tf.int64),
    "scores": tf.io.RaggedFeature(tf.float32),
    "tensor": tf.io.FixedLenFeature([], tf.string),
    "png": tf.io.FixedLenFeature([], tf.string),
}


def records_of(path, compression=""):
    return list(tf.data.TFRecordDataset(path, compression).as_numpy_iterator())


def damaged(data, count):
    """Cut short, or with one bit flipped."""
    random = np.random.default_rng(0)
    for place in random.integers(1, len(data), count):
        yield data[:place]
        yield data[:place] + bytes([data[place] ^ 1 << random.integers(8)]) + data[place + 1 :]


@pytest.mark.parametrize("path", sorted(FIXTURES.iterdir()), ids=lambda path: path.stem)
def test_kept_files_are_read(path):
    records = records_of(path, COMPRESSIONS[path.stem.split("_")[1]])
    parsed = tf.io.parse_example(records, FEATURES)
    assert parsed["id"].numpy().tolist() == [-1, 0, 1]
    assert parsed["scores"].to_list() == [[], [0.0], [0.0, 0.5]]
    assert tf.io.parse_tensor(parsed["tensor"][2], tf.float32).numpy().tolist() == [0.5, 0.5]
    np.testing.assert_array_equal(tf.io.decode_png(parsed["png"][2]), np.full((2, 3, 3), 100))


def test_the_writer_gives_tensorflows_bytes(tmp_path):
    original = FIXTURES / "tensorflow_plain.tfrecord"
    with tf.io.TFRecordWriter(tmp_path / "copy") as writer:
        for record in records_of(original):
            writer.write(record)
    assert (tmp_path / "copy").read_bytes() == original.read_bytes()


@pytest.mark.parametrize("compression", COMPRESSIONS.values())
def test_records_of_any_size_come_back_and_files_can_be_joined(tmp_path, compression):
    random = np.random.default_rng(0)
    records = [random.bytes(size) for size in (0, 5, 600_000, 262_128, 1)]
    with tf.io.TFRecordWriter(tmp_path / "one", compression) as writer:
        for record in records:
            writer.write(record)
    (tmp_path / "two").write_bytes((tmp_path / "one").read_bytes() * 2)
    assert records_of(tmp_path / "two", compression) == records * 2


@pytest.mark.parametrize("name", COMPRESSIONS)
def test_damage_is_reported_with_the_file_and_never_gives_a_wrong_record(tmp_path, name):
    original, path = FIXTURES / f"tensorflow_{name}.tfrecord", tmp_path / "damaged"
    expected, failures = records_of(original, COMPRESSIONS[name]), 0
    for data in damaged(original.read_bytes(), 150):
        path.write_bytes(data)
        found = []
        try:
            found.extend(tf.data.TFRecordDataset(path, COMPRESSIONS[name]).as_numpy_iterator())
        except tf.errors.DataLossError as error:
            failures += str(path) in error.message
        assert found == expected[: len(found)]
    assert failures > 280  # Not a cut between records, nor a flip in gzip's time stamp.


@pytest.mark.parametrize(
    ("name", "compression", "cause"),
    [("gzip", "", 'try compression_type="GZIP"'), ("plain", "GZIP", "is not GZIP")],
)
def test_the_wrong_compression_is_named(name, compression, cause):
    with pytest.raises(tf.errors.DataLossError, match=cause):
        records_of(FIXTURES / f"tensorflow_{name}.tfrecord", compression)


def test_neither_a_large_file_nor_a_forged_length_takes_much_memory(tmp_path):
    with tf.io.TFRecordWriter(tmp_path / "large") as writer:
        for _ in range(3000):
            writer.write(bytes(10_000))
    length = struct.pack("<Q", 1 << 60)
    forged = length + struct.pack("<I", masked_crc32c(length))
    (tmp_path / "forged").write_bytes(forged + (tmp_path / "large").read_bytes())
    dataset = tf.data.TFRecordDataset([tmp_path / "large", tmp_path / "forged"])
    count = 0
    tracemalloc.start()
    with pytest.raises(tf.errors.DataLossError, match="ends in the middle"):
        for _ in dataset:
            count += 1
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 3000
    assert peak < 3 << 20


def test_damaged_examples_tensors_and_images_parse_or_raise_invalid_argument():
    pixels = np.random.default_rng(0).integers(0, 255, (9, 9, 3), np.uint8)
    samples = [
        (records_of(FIXTURES / "tensorflow_plain.tfrecord")[2], tf.io.parse_example, FEATURES),
        (tf.io.serialize_tensor([[1, 2], [3, 4]]).numpy(), tf.io.parse_tensor, tf.int32),
        (tf.io.encode_png(pixels).numpy(), tf.io.decode_image, 3),
        (tf.io.encode_jpeg(pixels).numpy(), tf.io.decode_image, 3),
    ]
    for sample, parse, argument in samples:
        failures = 0
        for data in damaged(sample, 100):
            try:
                parse(data, argument)
            except (tf.errors.InvalidArgumentError, tf.errors.UnimplementedError):
                failures += 1
        assert failures > 80


def test_a_bad_feature_is_named_with_its_record():
    records = [*records_of(FIXTURES / "tensorflow_plain.tfrecord"), b""]
    for features, message in [
        ({"id": tf.io.FixedLenFeature([], tf.int64)}, "'id' of record 3 is required"),
        ({"id": tf.io.VarLenFeature(tf.string)}, "'id' of record 0 is a int64_list"),
        ({"id": tf.io.FixedLenFeature([2], tf.int64)}, "record 0 has 1 values, not 2"),
    ]:
        with pytest.raises(tf.errors.InvalidArgumentError, match=message):
            tf.io.parse_example(records, features)


def test_sequence_examples():
    def record(*steps):
        message = tf.train.SequenceExample()
        message.context.feature["n"].int64_list.value.append(len(steps))
        for step in steps:
            message.feature_lists.feature_list["x"].feature.add().int64_list.value.extend(step)
        return message.SerializeToString()

    records = [record([1, 2], [3, 4]), record([5, 6])]

    def parse(feature):
        context = {"n": tf.io.FixedLenFeature([], tf.int64)}
        return tf.io.parse_sequence_example(records, context, {"x": feature})

    context, lists, lengths = parse(tf.io.FixedLenSequenceFeature([2], tf.int64))
    padded = [[[1, 2], [3, 4]], [[5, 6], [0, 0]]]
    assert lists["x"].numpy().tolist() == padded
    assert context["n"].numpy().tolist() == lengths["x"].numpy().tolist() == [2, 1]
    assert (
        tf.sparse.to_dense(parse(tf.io.VarLenFeature(tf.int64))[1]["x"]).numpy().tolist() == padded
    )
    assert parse(tf.io.RaggedFeature(tf.int64))[1]["x"].to_list() == [padded[0], [[5, 6]]]


@pytest.mark.parametrize("compression", ["GZIP", "ZLIB"])
def test_flushed_records_of_an_unfinished_compressed_file_are_read(tmp_path, compression):
    with tf.io.TFRecordWriter(tmp_path / "growing", compression) as writer:
        for count in range(3):
            writer.flush()
            assert records_of(tmp_path / "growing", compression) == [b"row"] * count
            writer.write(b"row")


def test_records_that_tensorflow_has_flushed_are_read(tmp_path):
    flushed = bytes.fromhex("1f8b0800000000000003626680800d333df9129392f3c23f2a0204")
    (tmp_path / "growing").write_bytes(flushed)
    assert records_of(tmp_path / "growing", "GZIP") == [b"abc"]


@pytest.mark.parametrize("compression", ["GZIP", "ZLIB"])
def test_every_cut_of_a_finished_compressed_file_is_reported(tmp_path, compression):
    with tf.io.TFRecordWriter(tmp_path / "whole", compression) as writer:
        for number in range(20):
            writer.write(b"%d" % number)
    whole = (tmp_path / "whole").read_bytes()
    for size in range(1, len(whole)):
        (tmp_path / "cut").write_bytes(whole[:size])
        with pytest.raises(tf.errors.DataLossError):
            records_of(tmp_path / "cut", compression)


def test_a_damaged_wav_file_is_decoded_or_refused():
    whole = tf.audio.encode_wav(np.zeros((4, 2), np.float32), 8000).numpy()
    for data in damaged(whole, 300):
        try:
            assert tf.size(tf.audio.decode_wav(data).audio) <= 8
        except tf.errors.InvalidArgumentError as error:
            assert "WAV" in error.message or "16-bit" in error.message
        else:
            assert len(data) == len(whole)
