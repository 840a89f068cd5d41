"""Keras's ops on this back end, against NumPy, eagerly and traced with unknown sizes."""

import numpy as np
import pytest
import scipy.ndimage
import scipy.special

import eagerflow as tf
from eagerflow import keras

ops = keras.ops
X = np.random.default_rng(0).normal(size=(3, 4, 5)).astype("f")
PLACES = np.array([[-1.3, 0.4, 2.2, 5.7], [0.5, -2.6, 3.1, 9.2]], "f")

# Each is called with NumPy and with Keras's ops.
SAME_NAMES = {
    "arithmetic": lambda m, x: m.mod(m.power(m.abs(x), 1.5), 0.7) + m.logaddexp(x, 2 * x),
    "rounding": lambda m, x: m.round(x, 1) + m.trunc(x) + m.clip(x, -0.5, None),
    "moveaxis": lambda m, x: m.swapaxes(m.moveaxis(x, (0, 1), (2, 0)), 0, -1),
    "expand_dims": lambda m, x: m.tile(m.expand_dims(x, (0, -1)), (2, 1, 2)),
    "pad": lambda m, x: m.pad(x, ((0, 1), (2, 0), (1, 1)), mode="reflect"),
    "roll": lambda m, x: m.roll(m.rot90(x, 3, (1, 2)), 2),
    "split": lambda m, x: m.concatenate(m.split(x, [1, 3], 2)[::-1], -1),
    "diagonal": lambda m, x: m.diagonal(m.triu(x, -1), -1, 2, 1),
    "matmul": lambda m, x: m.matmul(x, x[0, 0]) + m.matmul(x, m.transpose(x[0]))[..., 0],
    "kron": lambda m, x: m.kron(x[0], x[1, 0]),
    "cross": lambda m, x: m.cross(x[0, :, :3], x[1, :, :3]),
    "statistics": lambda m, x: m.var(x, (0, 2)) + m.median(x, (0, 2)) + m.ptp(x, (0, 2)),
    "quantile": lambda m, x: m.quantile(x, [0.2, 0.9], axis=1, keepdims=True),
    "cumsum": lambda m, x: m.diff(m.cumsum(x), 2),
    "take": lambda m, x: m.take(x, np.array([[-1, 0]]), axis=1),
    "take_along_axis": lambda m, x: m.take_along_axis(x, m.argsort(x[:1], 1), 1),
    "argmax": lambda m, x: m.argmax(x, 1, keepdims=True),
    "digitize": lambda m, x: m.digitize(x, np.array([-1, 0, 0.5], "f")),
    "unique": lambda m, x: m.unique(m.floor(x)),
}
OTHERS = {
    "softmax of two axes": (
        lambda x: ops.softmax(x, (0, 2)),
        lambda x: scipy.special.softmax(x, (0, 2)),
    ),
    "scan": (
        lambda x: ops.scan(
            lambda total, row: (total + row, total + row), x[0] * 0, x, reverse=True
        )[1],
        lambda x: np.cumsum(x[::-1], 0)[::-1],
    ),
    "associative_scan": (
        lambda x: ops.associative_scan(ops.add, x, axis=2),
        lambda x: np.cumsum(x, 2),
    ),
    "slice_update": (
        lambda x: ops.slice_update(x, [0, 0, 3], x[..., :2]),
        lambda x: np.concatenate([x[..., :3], x[..., :2]], -1),
    ),
    "grouped conv": (
        lambda x: ops.conv(x[..., :4], np.ones((1, 2, 2), "f")),
        lambda x: x[..., :4].reshape(3, 4, 2, 2).sum(-1),
    ),
    "map_coordinates": (
        lambda x: ops.image.map_coordinates(x[0], PLACES, 1, "mirror"),
        lambda x: scipy.ndimage.map_coordinates(x[0], PLACES, order=1, mode="mirror"),
    ),
    "nuclear norm": (
        lambda x: ops.norm(x, "nuc", (1, 2)),
        lambda x: np.linalg.norm(x, "nuc", (1, 2)),
    ),
    "inverse of stft": (
        lambda x: ops.istft(ops.stft(ops.reshape(x, [-1]), 8, 2, 8), 8, 2, 8),
        np.ravel,
    ),
}
CASES = OTHERS | {
    name: (lambda x, f=f: f(ops, x), lambda x, f=f: f(np, x)) for name, f in SAME_NAMES.items()
}


@pytest.mark.parametrize("name", CASES)
def test_an_op_agrees_with_numpy(name):
    mapped, reference = CASES[name]
    traced = tf.function(mapped, input_signature=[tf.TensorSpec([None, 4, 5])])
    for found in (mapped(tf.constant(X)), traced(X)):
        assert found.shape == reference(X).shape
        np.testing.assert_allclose(found, reference(X), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("float64", 0.1, "float64"),
        ("float16", 2, "float16"),
        ("int32", 0.5, "float32"),
        ("int64", 1, "int64"),
    ],
)
def test_a_python_number_takes_the_tensors_dtype_where_it_can(first, second, expected):
    product = ops.multiply(ops.ones([], first), second)
    assert (product.dtype, float(product)) == (expected, second)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_losses_pass_over_impossible_classes(dtype):
    labels, z = tf.constant([[1, 0, 0]], dtype), tf.constant([[0, -np.inf, 0]], dtype)
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(z)
        losses = [
            ops.categorical_crossentropy(labels, z, from_logits=True),
            ops.categorical_crossentropy(labels, ops.softmax(z)),
            ops.sparse_categorical_crossentropy([0], ops.softmax(z)),
            ops.sum(ops.binary_crossentropy(labels, ops.sigmoid(z)), 1),
        ]
    np.testing.assert_allclose(losses, np.log([[2], [2], [2], [4]]), 1e-3)
    for loss in losses:
        np.testing.assert_allclose(tape.gradient(loss, z), [[-0.5, 0, 0.5]], 1e-3)
    np.testing.assert_allclose(ops.binary_crossentropy(labels, labels), 0, atol=1e-6)


@pytest.mark.parametrize("size", [None, 2, 0])
def test_slice_update_at_a_moving_place_is_native(size):
    specs = [tf.TensorSpec(X.shape), tf.TensorSpec([3, size, 5]), tf.TensorSpec([], tf.int32)]
    update = tf.function(lambda x, new, at: ops.slice_update(x, [0, at, 0], new), specs)
    for rows in [0, 1, 4] if size is None else [size]:
        for at in range(-1, 5):
            wanted, start = X.copy(), np.clip(at, 0, 4 - rows)
            wanted[:, start : start + rows] = new = -X[:, :rows]
            np.testing.assert_array_equal(update(X, new, at), wanted)

    def in_loop(x):
        for at in tf.range(2):
            x = update(x, x[:, : 1 if size is None else size], at)
        return x

    assert "All of it is native" in tf.explain(tf.function(in_loop), X)
    with pytest.raises(tf.errors.InvalidArgumentError, match="larger than the inputs"):
        ops.slice_update(X[:, :2], [0, 0, 0], X)
