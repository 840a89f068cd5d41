"""The declared messages agree with the ones that TensorBoard compiled from TensorFlow's sources."""

import pickle

import numpy as np
import pytest
from tensorboard.compat.proto import event_pb2, meta_graph_pb2, tensor_pb2
from tensorboard.util import tensor_util

import eagerflow as tf
from eagerflow._src.core import dtypes
from eagerflow._src.formats import protos
from eagerflow._src.formats.tensor_protos import array_from_proto, array_to_proto


def is_repeated(field):
    """Old versions of protobuf have only `label`, and new ones lack it."""
    return field.is_repeated if hasattr(field, "is_repeated") else field.label == 3


def assert_same_fields(ours, theirs, seen):
    if ours.full_name in seen:
        return
    seen.add(ours.full_name)
    for field in [field for field in ours.fields if field.number != 1000]:  # That one is ours.
        other = theirs.fields_by_name[field.name]
        assert (field.number, is_repeated(field)) == (other.number, is_repeated(other)), field.name
        assert field.type == other.type, field.full_name
        if field.message_type:
            assert_same_fields(field.message_type, other.message_type, seen)


@pytest.mark.parametrize("theirs", [event_pb2.Event, meta_graph_pb2.MetaGraphDef])
def test_fields_have_tensorflows_numbers_and_types(theirs):
    assert_same_fields(getattr(protos, theirs.__name__).DESCRIPTOR, theirs.DESCRIPTOR, set())


def test_an_example_has_tensorflows_bytes_and_pickles():
    feature = tf.train.Feature(int64_list=tf.train.Int64List(value=[1, 2]))
    example = tf.train.Example(features=tf.train.Features(feature={"a": feature}))
    assert example.SerializeToString() == b"\n\r\n\x0b\n\x01a\x12\x06\x1a\x04\n\x02\x01\x02"
    assert pickle.loads(pickle.dumps(example)) == example
    assert protos.Summary.Value(tag="x").tag == "x"
    assert protos.RunOptions(trace_level=protos.RunOptions.FULL_TRACE).trace_level == 3


@pytest.mark.parametrize("dtype", sorted(dtypes.ANY, key=str), ids=str)
@pytest.mark.parametrize("dims", [(), (1,), (0, 2), (2, 3)])
def test_arrays_round_trip(dtype, dims):
    numbers = np.arange(1, 1 + np.prod(dims, dtype=int)).reshape(dims)
    array = (numbers.astype("S") if dtype is tf.string else numbers).astype(dtype.numpy)
    back = array_from_proto(array_to_proto(array))
    assert back.dtype == array.dtype and back.shape == dims and np.array_equal(back, array)
    if dtype not in (tf.bfloat16, tf.string, tf.uint32, tf.uint64):
        theirs = tensor_pb2.TensorProto.FromString(array_to_proto(array).SerializeToString())
        assert np.array_equal(tensor_util.make_ndarray(theirs), array)


def test_a_short_list_is_padded_and_a_wrong_length_is_refused():
    proto = protos.TensorProto(dtype=3, tensor_shape={"dim": [{"size": 4}]}, int_val=[1, 2])
    assert array_from_proto(proto).tolist() == [1, 2, 2, 2]
    proto.tensor_content = b"abc"
    with pytest.raises(tf.errors.InvalidArgumentError, match="3 bytes"):
        array_from_proto(proto)
