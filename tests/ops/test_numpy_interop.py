"""NumPy's protocols and DLPack."""

import operator

import numpy as np
import pytest

import eagerflow as tf
from eagerflow._src.ops.interop.numpy_functions import IN_OPS
from tests.modes import assert_agree, gradient_of, interpreted

X = np.array([[0.3, 0.7, 0.2], [0.9, 0.4, 0.6], [0.1, 0.8, 0.5]])
UFUNCS = [f for f in IN_OPS if isinstance(f, np.ufunc) and not f.__name__.startswith("logical")]
UFUNCS = [f for f in UFUNCS if f.nout == 1 and any(kind.startswith("d") for kind in f.types)]
ALONG_AXES = ["sum", "mean", "prod", "max", "min", "var", "std", "argmax", "cumsum", "sort", "flip"]
CALLS = [
    *[f"np.{f.__name__}(x{' + 1' * (f is np.acosh)}{', X.T' * (f.nin - 1)})" for f in UFUNCS],
    *[f"np.{name}(x{axis})" for name in ALONG_AXES for axis in ("", ", axis=0")],
    "np.std(x, 1, ddof=1, keepdims=True)", "np.sum(x > 0.5)", "np.any(x > 0.8, 1)",
    "np.logical_and(x > 0.2, x < 0.7)", "np.clip(x, 0.25, 0.65)", "np.where(X > 0.5, x, 0)",
    "np.dot(x, X[0])", "np.dot(x[0], x[1])", "X[0] @ x", "np.matmul(x, x[0])", "np.outer(x, X)",
    "np.tensordot(x, X, 1)", "np.einsum('ij,kj->k', x, X)", "np.diff(x, 2, 0)",
    "np.linalg.norm(x)", "np.linalg.norm(x, 2)", "np.linalg.norm(x, 1, 1)", "np.linalg.inv(x)",
    "np.linalg.det(x)", "np.linalg.solve(x, X[0])", "np.reshape(x, -1)", "np.transpose(x)",
    "np.swapaxes(x[None], 0, 2)", "np.squeeze(np.expand_dims(x, 1))", "np.concatenate([X, x], 1)",
    "np.concatenate([x, X], None)", "np.stack([x, X], -1)", "np.hstack([x[0], x[1]])",
    "np.vstack([x[0], X])", "np.tile(x, 2)", "np.tile(x, (2, 1, 2))", "np.repeat(x, 2)",
    "np.roll(x, 1)", "np.roll(x, 1, (0, 1))", "np.broadcast_to(x, (2, 3, 3))",
    "np.rot90(x, 3)", "np.fliplr(np.flipud(x))", "np.append(x, X[0])", "np.append(X, x, 1)",
    "np.hsplit(x, [1])[1]", "np.diagflat(x[:1], 1)", "np.atleast_3d(x[0])", "np.kron(x[:2], X[0])",
    "np.average(x, 0, X[1])", "np.average(x, weights=X)", "np.ptp(x, 1)", "np.cross(x, X[0])",
    "np.vdot(x, X)", "np.polyval(X[0], x)", "np.sinc(x - 0.5)", "np.around(x * 1.03, 1)",
    *[f"np.nan{name}(np.where(X > 0.6, np.nan, x), 0)" for name in ("sum", "prod", "mean")],
]  # fmt: skip


@pytest.mark.parametrize("call", CALLS)
def test_a_symbolic_or_tracked_argument_gives_numpys_value_as_a_tensor(call):
    function = eval(f"lambda x: {call}")

    def tracked(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            return function(x)

    assert_agree(interpreted(function, X), function(X))
    if ">" not in call.partition("(")[2][:4]:  # A comparison's result is not tracked.
        assert isinstance(tracked(tf.constant(X)), tf.Tensor)


def test_gradients_flow_through_numpy_functions(run):
    assert run(gradient_of(lambda x: x * np.square(x)), np.float32(3)) == [27]


def test_a_trainable_variable_is_followed_without_watching():
    v = tf.Variable([1.0, 2.0])
    with tf.GradientTape() as tape:
        total = np.sum(np.ones(2) - np.square(v))
    assert tape.gradient(total, v).numpy().tolist() == [-2, -4]


def test_a_variable_is_read_on_each_call_of_a_trace():
    v = tf.Variable(4.0)
    root = tf.function(lambda: np.sqrt(v))
    assert float(root()) == 2
    v.assign(9.0)
    assert float(root()) == 3


def test_other_arguments_give_numpy_values():
    t = tf.constant([1.0, 4.0])
    with tf.GradientTape():
        inside = [np.sqrt(t), np.add(t, np.ones(2)), np.sort(t), np.add.accumulate(t)]
    outside = [np.sqrt(t), np.add(np.ones(2), t), np.sort(tf.Variable(t))]
    assert {type(result) for result in inside + outside} == {np.ndarray}


@pytest.mark.parametrize("name", ["sub", "truediv", "pow", "matmul", "lt", "eq", "imul"])
def test_an_array_on_the_left_of_an_operator_gives_a_tensor(name):
    function, t = getattr(operator, name), tf.constant(X.T)
    with tf.GradientTape():
        inside = function(X.copy(), t)
    for result in (inside, function(X.copy(), t)):
        assert isinstance(result, tf.Tensor)
        assert_agree(result.numpy(), function(X.copy(), X.T))


def test_a_function_without_a_gradient_warns_once_with_the_line():
    v = tf.Variable([1.0, 5.0, 2.0])
    with pytest.warns(UserWarning, match=r"median(.|\n)*np.median\(v\)") as caught:
        for _ in range(3):
            with tf.GradientTape():
                middle = np.median(v)
                assert np.allclose(v, v)
    assert middle == 2 and len(caught) == 1 and caught[0].filename == __file__


def test_a_function_without_ops_refuses_a_symbolic_tensor():
    with pytest.raises(TypeError, match="symbolic"):
        interpreted(np.median, X)


def test_dlpack_copies_in_both_directions():
    source = X.copy()
    t = tf.experimental.dlpack.from_dlpack(source)
    source[...] = 0
    exported = np.from_dlpack(t)
    assert not np.shares_memory(exported, t.array)
    again = tf.experimental.dlpack.from_dlpack(tf.experimental.dlpack.to_dlpack(t[:, ::-1]))
    assert_agree([exported, again.numpy()], [X, X[:, ::-1]])
