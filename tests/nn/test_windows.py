"""Convolution and pooling: layouts, batching, shape inference and bad arguments."""

import numpy as np
import pytest

import eagerflow as tf
from eagerflow._src.ops.nn import convolution_ops as convolution
from tests.modes import MODES, assert_agree, eager, gradient_of
from tests.nn.recorded_cases import floats

nn = tf.nn
X, W = floats(2, 5, 6, 4), floats(3, 2, 2, 6)


def first(x):
    return tf.transpose(x, [0, 3, 1, 2])


@pytest.mark.parametrize(
    ("channels_last", "channels_first"),
    [
        (
            lambda x: nn.conv2d(x, W, [2, 1], [[0, 0], [1, 2], [0, 1], [0, 0]]),
            lambda x: nn.conv2d(x, W, [1, 1, 2, 1], [[0, 0], [0, 0], [1, 2], [0, 1]], "NCHW"),
        ),
        (
            lambda x: nn.conv2d_transpose(x, W.mT[..., :3, :].repeat(2, -1), [2, 9, 6, 3], [2, 1]),
            lambda x: nn.conv2d_transpose(
                x, W.mT[..., :3, :].repeat(2, -1), [2, 3, 9, 6], [2, 1], "SAME", "NCHW"
            ),
        ),
        (
            lambda x: nn.avg_pool(x, [3, 2], 2, "SAME"),
            lambda x: nn.avg_pool(x, [1, 1, 3, 2], 2, "SAME", "NCHW"),
        ),
    ],
)
def test_channels_first_is_channels_last_transposed(channels_last, channels_first):
    for mode in MODES.values():
        assert_agree(mode(lambda x: channels_first(first(x)), X), first(channels_last(X)).numpy())


def layer(x, w):
    y = nn.max_pool2d(nn.conv2d(x, w, [1, 2], "SAME"), 2, 1, "VALID")
    return tf.square(nn.softmax(nn.avg_pool2d(y, 2, 2, "SAME"), 1))


@pytest.mark.parametrize("varied", [(0,), (1,), (0, 1)])
def test_a_vectorized_map_of_gradients_equals_a_loop(varied):
    batches = [floats(3, *a.shape) if n in varied else a for n, a in enumerate((X, W))]

    def of_each(*arrays):
        def one(picked):
            chosen = dict(enumerate(arrays)) | dict(zip(varied, picked, strict=True))
            return gradient_of(layer)(*chosen.values())

        return tf.vectorized_map(one, [arrays[n] for n in varied], fallback_to_while_loop=False)

    each = [[a[i] if n in varied else a for n, a in enumerate(batches)] for i in range(3)]
    expected = [
        np.stack(g) for g in zip(*[eager(gradient_of(layer), *e) for e in each], strict=True)
    ]
    for mode in ("eager", "session"):
        assert_agree(MODES[mode](of_each, *batches), expected)


def test_examples_convolved_in_several_runs_give_the_same(monkeypatch):
    expected = eager(gradient_of(layer), X, W)
    monkeypatch.setattr(convolution, "_PATCH_ELEMENTS", 1)
    assert_agree(eager(gradient_of(layer), X, W), expected)


@pytest.mark.parametrize("value", [1.0, -np.inf, np.nan])
@pytest.mark.parametrize("mode", ["eager", "compiled"])
def test_the_first_of_tied_elements_gets_the_gradient_and_padding_never(value, mode):
    slope = gradient_of(lambda x: nn.max_pool1d(x, 3, 2, "SAME"))
    (gradient,) = MODES[mode](slope, np.full((1, 5, 1), value, np.float32))
    assert gradient.ravel().tolist() == [1, 1, 0, 1, 0]


def test_an_input_of_unknown_rank_gives_a_known_rank():
    traced = tf.function(lambda x: nn.max_pool2d(nn.conv2d(x, W, 1, "SAME"), 2, 2, "SAME"))
    (output,) = traced.get_concrete_function(tf.TensorSpec(None)).outputs
    assert output.shape.as_list() == [None, None, None, 6]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: nn.conv2d(X, W, [2, 1, 1, 1], "SAME"), "batch and channels"),
        (lambda: nn.conv2d(X, W, 0, "SAME"), "positive"),
        (lambda: nn.conv2d(X, W, 1, "FULL"), "padding must be"),
        (lambda: nn.conv2d(X, W, 1, "SAME", "NDHWC"), "data_format"),
        (lambda: nn.conv2d(X[0], W, 1, "SAME"), "rank 4"),
        (lambda: nn.conv2d(X[:, :1], W, 1, "VALID"), "does not fit"),
        (lambda: nn.conv2d(X, W[..., :5], 1, "SAME"), "groups"),
        (lambda: nn.conv2d(X, W[:0], 1, "SAME"), "at least one"),
        (lambda: nn.depthwise_conv2d(X, W, 1, "SAME"), "4 channels"),
        (lambda: nn.conv2d_transpose(X, W[..., :4], [2, 20, 6, 2], 1), "spread back"),
        (lambda: nn.max_pool2d(X, 2, 2, [[0, 0], [2, 0], [0, 0], [0, 0]]), "smaller than"),
        (lambda: nn.bias_add(X, [1.0]), "channels"),
    ],
)
def test_a_bad_argument_is_named_with_the_line(call, cause):
    with pytest.raises(ValueError, match=f"(?s){cause}.*test_windows.py"):
        call()
