"""Messages of any type, `Example`s in JSON, and ragged features with partitions."""

import numpy as np
import pytest
from google.protobuf import descriptor_pb2

import eagerflow as tf
from eagerflow._src.formats import protos

Ragged = tf.io.RaggedFeature
RECORDS = [
    {"v": [3, 1, 4, 1], "splits": [0, 1, 1, 4], "lengths": [1, 0, 3], "starts": [0, 1, 1],
     "limits": [1, 1, 4], "ids": [0, 2, 2, 2], "outer": [2, 1]},
    {"splits": [0]},
    {"v": [5, 9], "splits": [0, 2], "lengths": [2], "starts": [0], "limits": [2], "ids": [0, 0],
     "outer": [1]},
]  # fmt: skip
ROWS = [[[3], [], [1, 4, 1]], [], [[5, 9]]]


def features(record):
    return {
        "feature": {key: tf.train.Feature(int64_list={"value": x}) for key, x in record.items()}
    }


SERIALIZED = [tf.train.Example(features=features(x)).SerializeToString() for x in RECORDS]


def parsed(serialized, *partitions):
    return tf.io.parse_example(serialized, {"x": Ragged(tf.int64, "v", partitions)})["x"]


@pytest.mark.parametrize(
    "partition",
    [
        Ragged.RowSplits("splits"),
        Ragged.RowLengths("lengths"),
        Ragged.RowStarts("starts"),
        Ragged.RowLimits("limits"),
        Ragged.ValueRowIds("ids"),
    ],
)
def test_a_partition_divides_each_records_values(partition):
    assert tf.function(parsed)(tf.constant(SERIALIZED), partition).to_list() == ROWS
    assert [parsed(record, partition).to_list() for record in SERIALIZED] == ROWS


def test_partitions_nest():
    nested = parsed(SERIALIZED, Ragged.RowLengths("outer"), Ragged.RowSplits("splits"))
    assert nested.to_list() == [[[[3], []], [[1, 4, 1]]], [], [[[5, 9]]]]
    assert parsed(SERIALIZED[0], Ragged.UniformRowLength(2)).numpy().tolist() == [[3, 1], [4, 1]]


def test_each_step_of_a_list_is_divided():
    steps = {"v": [[1, 2, 3], [4]], "n": [[2, 1], [1]]}
    lists = {
        k: tf.train.FeatureList(feature=[{"int64_list": {"value": x}} for x in v])
        for k, v in steps.items()
    }
    record = tf.train.SequenceExample(feature_lists={"feature_list": lists}).SerializeToString()
    wanted = {"v": Ragged(tf.int64, partitions=[Ragged.RowLengths("n")])}
    found = tf.io.parse_sequence_example([record] * 2, None, wanted)[1]["v"]
    assert found.to_list() == [[[[1, 2], [3]], [[4]]]] * 2


def test_rows_cannot_reach_into_the_next_record():
    records = [{"v": [1], "n": [2]}, {"v": [2, 3], "n": [1]}]
    serialized = [tf.train.Example(features=features(x)).SerializeToString() for x in records]
    with pytest.raises(tf.errors.InvalidArgumentError, match="'n' gives"):
        parsed(serialized, Ragged.RowLengths("n"))


def test_json_becomes_a_binary_record():
    text = '{"features": {"feature": {"v": {"int64List": {"value": ["3", 1]}}}}}'
    assert parsed(tf.io.decode_json_example([text])).to_list() == [[3, 1]]
    with pytest.raises(tf.errors.InvalidArgumentError, match="not an Example"):
        tf.io.decode_json_example('{"feature": 1}')


def test_fields_are_counted_and_padded(tmp_path):
    messages = [protos.TensorProto(float_val=[1, 2], tensor_shape={"unknown_rank": True})]
    data = [[x.SerializeToString() for x in (*messages, protos.TensorProto(dtype=3))]]
    fields, types = ["float_val", "dtype", "tensor_shape"], [tf.float32, tf.int32, tf.string]
    root = tf.Module()
    root.f = tf.function(
        lambda x: tuple(tf.io.decode_proto(x, "tensorflow.TensorProto", fields, types)),
        [tf.TensorSpec([1, None], tf.string)],
    )
    with pytest.warns(UserWarning, match="DecodeProto"):
        tf.saved_model.save(root, tmp_path, {})
    for function in (root.f, tf.saved_model.load(tmp_path).f):
        sizes, values = function(tf.constant(data))
        assert sizes.numpy().tolist() == [[[2, 0, 1], [0, 1, 0]]]
        wanted = [[[1, 2], [0, 0]], [[0], [3]], [[b"\x18\x01"], [b""]]]
        assert [x[0].numpy().tolist() for x in values] == wanted


def test_a_descriptor_set_defines_the_type(tmp_path):
    field = {"name": "n", "number": 1, "type": "TYPE_UINT32", "default_value": "7"}
    file = {"name": "a.proto", "message_type": [{"name": "Mine", "field": [field]}]}
    descriptors = descriptor_pb2.FileDescriptorSet(file=[file]).SerializeToString()
    (tmp_path / "set").write_bytes(descriptors)
    for source in (b"bytes://" + descriptors, str(tmp_path / "set")):
        found = tf.io.decode_proto(["n: 4294967295", ""], "Mine", ["n"], [tf.int32], source, "text")
        np.testing.assert_array_equal(found.values[0], [[-1], [7]])


@pytest.mark.parametrize(
    ("data", "message", "field", "dtype", "cause"),
    [
        (b"", "tensorflow.Nothing", "value", tf.int64, "no descriptor"),
        (b"", "tensorflow.Int64List", "values", tf.int64, "no field 'values'"),
        (b"", "tensorflow.Int64List", "value", tf.int32, "not int32"),
        (b"\xff", "tensorflow.Int64List", "value", tf.int64, "record 0 is not"),
    ],
)
def test_mistakes_are_named(data, message, field, dtype, cause):
    with pytest.raises(tf.errors.OpError, match=cause):
        tf.io.decode_proto(data, message, [field], [dtype])
