"""Bad input raises TensorFlow's class, briefly, at the user's line, and changes no variable."""

import dataclasses
import functools
import statistics

import numpy as np
import pytest

import eagerflow as tf
from eagerflow.compat import v1


def assert_brief_and_located(caught, *phrases):
    message = str(caught.value)
    assert len(message.splitlines()) <= 5
    assert all(phrase in message for phrase in ("test_errors.py:", *phrases)), message


def test_a_wrong_shape_names_both_shapes_and_the_line(run):
    def model(x, w):
        return x @ w

    with pytest.raises(tf.errors.InvalidArgumentError) as caught:
        run(model, np.ones((100, 784)), np.ones((500, 10)))
    assert isinstance(caught.value, ValueError)
    assert_brief_and_located(caught, "[100, 784]", "[500, 10]", "model:  return x @ w")


def test_a_wrong_dtype_names_both_dtypes(run):
    with pytest.raises(tf.errors.InvalidArgumentError) as caught:
        run(lambda x, y: x + y, np.float32(1), np.int32(1))
    assert isinstance(caught.value, TypeError)
    assert_brief_and_located(caught, "float32", "int32")


@pytest.mark.parametrize("index", [3, -1])
def test_a_bad_index_is_refused(run, index):
    with pytest.raises(tf.errors.InvalidArgumentError) as caught:
        run(tf.gather, np.ones(3), np.int32([0, index]))
    assert f"indices[1] = {index} is not in [0, 3)" in str(caught.value)


def test_a_failed_traced_step_changes_no_variable(tier):
    steps, w = tf.Variable(0), tf.Variable([[1.0, 2.0]])

    @tf.function
    def step(labels):
        steps.assign_add(1)
        w.assign(w * 2)
        return tf.nn.sparse_softmax_cross_entropy_with_logits(labels, w)

    for _ in range(3):
        step(np.int32([1]))
    for labels in (np.int32([2]), np.int32([0, 1]), np.float32([0])):
        with pytest.raises(tf.errors.InvalidArgumentError) as caught:
            step(labels)
        assert_brief_and_located(caught, "return tf.nn.sparse")
    assert (int(steps), w.numpy().tolist()) == (3, [[8, 16]])


def test_a_failed_run_changes_no_variable(tier):
    v1.disable_v2_behavior()
    x, y = v1.placeholder(tf.float32, [None], "x"), v1.placeholder(tf.float32, [None], "y")
    steps = v1.Variable(0)
    fetches = [steps.assign_add(1), x + y]
    failures = [
        ({x: [1]}, tf.errors.InvalidArgumentError, "'y'"),
        ({x: [1], y: [[1]]}, ValueError, "[1, 1]"),
        ({x: [1], y: ["one"]}, ValueError, "float32"),
        ({x: [1, 2], y: [1, 2, 3]}, tf.errors.InvalidArgumentError, "x + y"),
    ]
    with v1.Session() as sess:
        sess.run(steps.initializer)
        for feeds, kind, phrase in failures:
            with pytest.raises(kind) as caught:
                sess.run(fetches, feeds)
            assert_brief_and_located(caught, phrase)
        assert sess.run(steps) == 0


def test_a_bad_gradient_changes_no_variable():
    a, b = tf.Variable([1.0]), tf.Variable([1.0, 2.0])
    with pytest.raises(ValueError) as caught:
        tf.optimizers.SGD().apply_gradients([(tf.ones([1]), a), (tf.ones([3]), b)])
    assert_brief_and_located(caught, "[2]", "[3]")
    with pytest.raises(ValueError):
        a.assign([1.0, 2.0])
    assert a.numpy().tolist() == [1]


@pytest.mark.parametrize(
    "table", [lambda: [1], lambda: tf.ones([3]), lambda: tf.broadcast_to([1, 2], [3, 2])]
)
def test_an_index_is_checked_even_where_it_cannot_change_the_value(run, table):
    with pytest.raises(tf.errors.InvalidArgumentError, match="5 is not in"):
        run(lambda index: tf.gather(table(), index), np.int32(5))


def test_a_bad_value_is_reported_with_the_inputs_dtypes_and_shapes(run):
    with pytest.raises(tf.errors.InvalidArgumentError) as caught:
        run(lambda x, index: tf.gather(x, index), np.ones((3, 2)), np.int32([7]))
    assert_brief_and_located(caught, "Gather", "float64 [3, 2], int32 [1]")


MISTAKES = [
    lambda x: x[5],
    lambda x: tf.gather_nd(x, [[7, 0]]),
    lambda x: tf.nn.embedding_lookup(x, [9]),
    lambda x: tf.scatter_nd([[9], [0]], x, [3, 3]),
    lambda x: tf.reshape(x, [4]),
    lambda x: tf.concat([x, tf.ones([2, 4])], 0),
    lambda x: tf.stack([x, x[1:]]),
    lambda x: tf.split(x, 2, 1),
    lambda x: tf.transpose(x, [0, 0]),
    lambda x: tf.reduce_sum(x, 3),
    lambda x: tf.einsum("ij,jk", x, x),
    lambda x: tf.nn.conv2d(x[None, None], tf.ones([1, 1, 2, 1]), 1, "SAME"),
    lambda x: tf.linalg.inv(x[:, :2]),
    lambda x: tf.math.top_k(x, 5),
    lambda x: tf.one_hot(x, 3),
    lambda x: tf.random.categorical(x[0], 1),
]


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        (lambda: tf.ones([2, None]), "None to a tensor. For a size that is unknown"),
        (lambda: tf.constant([1, "a"]), "strings and numbers"),
        (lambda: tf.nn.softmax_cross_entropy_with_logits([0, 1], tf.ones([2, 3])), "use sparse_"),
    ],
)
def test_a_common_mistake_is_named_for_what_it_is(mistake, advice):
    with pytest.raises(tf.errors.InvalidArgumentError) as caught:
        mistake()
    assert_brief_and_located(caught, advice)


def test_every_kind_of_mistake_is_brief_and_located(run):
    for mistake in MISTAKES:
        with pytest.raises(tf.errors.InvalidArgumentError) as caught:
            run(mistake, np.ones((2, 3), np.float32))
        assert_brief_and_located(caught, f"test_errors.py:{mistake.__code__.co_firstlineno}")


@pytest.mark.parametrize(
    "query",
    [tf.shape, tf.size, tf.argsort, lambda x: tf.argmax(x, output_type=tf.int32)],
    ids=["shape", "size", "argsort", "argmax"],
)
def test_a_position_that_int32_cannot_hold_is_refused(run, query):
    with pytest.raises(tf.errors.InvalidArgumentError, match="int32"):
        run(lambda x, count: query(tf.broadcast_to(x, count)), np.uint8(0), np.int64([2**31 + 1]))


def test_an_error_names_the_users_line_past_pythons_own_code():
    @dataclasses.dataclass
    class Layer:
        width: int = dataclasses.field(default_factory=functools.partial(tf.zeros, [-2]))

    for fail in (Layer, lambda: statistics.mean(map(tf.zeros, [[-2]]))):
        with pytest.raises(tf.errors.InvalidArgumentError, match=r"in test_errors\.py"):
            fail()
