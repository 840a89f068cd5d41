"""Conversion, indices, sliced assignment, copying and nests."""

import copy
import dataclasses
import pickle
from collections import deque, namedtuple

import numpy as np
import pytest
import threadpoolctl

import eagerflow as tf

X = np.arange(6, dtype=np.float32).reshape(3, 2)
BAD_INDEX = {
    "gather": lambda x, i: tf.gather(x, i),
    "gather in batches": lambda x, i: tf.gather(x, tf.fill([3], i), batch_dims=1),
    "gather_nd": lambda x, i: tf.gather_nd(x, [[i, 0]]),
    "scatter_nd": lambda x, i: tf.scatter_nd([[i]], x[:1], [3, 2]),
    "tensor_scatter_nd_update": lambda x, i: tf.tensor_scatter_nd_update(x, [[0, i]], [1.0]),
    "slice": lambda x, i: tf.slice(x, [i, 0], [1, 2]),
    "dynamic_partition": lambda x, i: tf.dynamic_partition(x, [0, i, 1], 2),
    "to_dense": lambda x, i: tf.sparse.to_dense(tf.SparseTensor([[i]], x[0, :1], [3])),
}


@pytest.mark.parametrize("index", [-1, 3])
@pytest.mark.parametrize("name", BAD_INDEX)
def test_a_bad_index_raises_and_a_negative_one_does_not_wrap(run, name, index):
    with pytest.raises(tf.errors.InvalidArgumentError):
        run(BAD_INDEX[name], X, np.int32(index))


def test_square_brackets_wrap_once(run):
    assert run(lambda x, i: x[i], X, np.int32(-1)).tolist() == [4, 5]
    with pytest.raises(tf.errors.InvalidArgumentError):
        run(lambda x, i: x[i], X, np.int32(-4))


def test_arithmetic_is_not_cancelled(run):
    assert run(lambda x: (x + 1e8) - 1e8, np.float32(1)) == 0


def test_a_python_float_reaches_float64_exactly(run):
    assert run(lambda: [tf.cast(0.2, tf.float64), tf.cast([0.2], tf.float64)[0]]) == [0.2, 0.2]


@pytest.mark.parametrize(
    "make",
    [
        lambda: tf.constant(2**40, tf.int32),
        lambda: tf.constant(np.array([2**40]), tf.int32),
        lambda: tf.constant(-1, tf.uint8),
        lambda: tf.constant([1.0, 1e40]),
        lambda: tf.constant([1]) + 2**40,
        lambda: tf.constant([1]) + np.int64(2**40),
        lambda: tf.Variable(1).assign(2**40),
        lambda: tf.pad([1], [[1, 1]], constant_values=2**40),
    ],
)
def test_a_constant_that_does_not_fit_raises(make):
    with pytest.raises(TypeError, match="fit"):
        make()


def test_an_explicit_cast_wraps(run):
    assert run(lambda x: [tf.cast(x, tf.int32), tf.cast(300, tf.uint8)], np.int64(2**32 + 5)) == [
        5,
        44,
    ]


def test_a_mask_of_the_wrong_length_is_refused(run):
    with pytest.raises(tf.errors.InvalidArgumentError):
        run(lambda x, mask: x[mask], X, np.array([True, False]))


def test_operators_on_integers_work_on_bits(run):
    assert run(lambda x: [x & 6, x | 6, 6 ^ x, ~x], np.int32(3)) == [2, 7, 5, -4]


def test_parts_of_a_variable_can_be_assigned_in_a_trace(tier):
    v = tf.Variable(X)
    before = v[1]

    @tf.function
    def write(row):
        v[row, ::-1].assign([10.0, 20.0])
        v.scatter_nd_add([[0, 0], [0, 0]], [1.0, 2.0])

    write(tf.constant(1))
    write(tf.constant(-1))
    assert v.numpy().tolist() == [[6, 1], [20, 10], [20, 10]]
    assert before.numpy().tolist() == [2, 3]


def test_assigning_a_slice_does_not_copy_the_variable():
    v = tf.Variable(X)
    address = v.array.ctypes.data
    v[0].assign([7.0, 8.0])
    assert v.array.ctypes.data == address


def test_a_slice_of_a_variable_has_a_gradient():
    v = tf.Variable(X)
    with tf.GradientTape() as tape:
        total = tf.square(v[1])
    assert tape.gradient(total, v).numpy().tolist() == [[0, 0], [4, 6], [0, 0]]


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_values_survive_copying(clone):
    for value in (
        X,
        [b"a\x00"],
        tf.constant([1.5], tf.bfloat16),
        tf.nn.softmax(X),
        tf.Variable(X)[0],
    ):
        t = tf.constant(value)
        assert repr(clone(t)) == repr(t)
    for value in (tf.sparse.from_dense(X), tf.ragged.constant([[1], []]), tf.TensorShape([None])):
        assert repr(clone(value)) == repr(value)
    v = tf.Variable(X, name="w", trainable=False)
    twin = clone(v)
    twin.assign_add(X)
    assert (twin.name, twin.trainable, float(v[2, 1]), float(twin[2, 1])) == ("w:0", False, 5, 10)


@dataclasses.dataclass
class Scaled:
    factor: int
    value: object

    def __tf_flatten__(self):
        return (self.factor,), (self.value,)

    @classmethod
    def __tf_unflatten__(cls, metadata, components):
        return cls(*metadata, *components)


@dataclasses.dataclass
class LikeAttrs:
    a: object
    __attrs_attrs__ = (namedtuple("Attribute", "name")("a"),)


def test_nests_open_sequences_attrs_classes_and_classes_that_flatten_themselves():
    structure = [Scaled(7, 1), LikeAttrs([2]), deque([3]), range(2), "ab"]
    doubled = tf.nest.map_structure(lambda x: x * 2, structure)
    assert doubled == [Scaled(7, 2), LikeAttrs([4]), deque([6]), [0, 2], "abab"]
    assert not tf.nest.is_nested(dataclasses.make_dataclass("Plain", ["a"])(1))


def test_metadata_is_part_of_a_structure():
    with pytest.raises(ValueError):
        tf.nest.assert_same_structure(Scaled(1, 0), Scaled(2, 0))


def test_a_registered_type_converts_in_ops():
    class Metres:
        length = 2.0

    tf.register_tensor_conversion_function(Metres, lambda *args, **kwargs: NotImplemented, 1)
    tf.register_tensor_conversion_function(Metres, lambda value, **_: tf.constant(value.length))
    assert float(tf.square(Metres())) == 4


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "uint8"])
@pytest.mark.parametrize(("shape", "distinct"), [((3, 7, 301), 250), ((9000,), 99), ((40, 130), 2)])
def test_top_k_of_long_rows_with_ties_is_the_start_of_a_stable_sort(dtype, shape, distinct):
    x = np.random.default_rng(0).integers(distinct, size=shape).astype(dtype)
    if x.dtype.kind == "f":
        x.flat[::1001] = np.nan
    order = np.argsort(-np.nan_to_num(x.astype(float), nan=np.inf), kind="stable")
    for k in (1, 3, 15):
        np.testing.assert_array_equal(tf.math.top_k(x, k).indices, order[..., :k])


def test_lapack_leaves_the_number_of_blas_threads_as_it_was():
    tf.linalg.triangular_solve(tf.eye(64), tf.eye(64))
    with threadpoolctl.threadpool_limits(2, "blas"):
        with pytest.raises(tf.errors.InvalidArgumentError, match="not invertible"):
            tf.linalg.inv(tf.zeros([64, 64]))
        found = threadpoolctl.ThreadpoolController().select(user_api="blas").info()
    assert {library["num_threads"] for library in found} == {2}
