"""cuBLASLt and cuDNN give the host's values, or are set aside."""

import re
from pathlib import Path

import numpy as np
import pytest

import eagerflow as tf
from eagerflow import keras
from eagerflow._src.backends.cuda.libraries import cupy_ops
from tests.backends.test_whole_ops import with_gradients
from tests.cuda.sizes import taken
from tests.cuda.test_kernels import assert_as_on_the_host, launches_of, normal
from tests.modes import compiled, eager

offline = pytest.mark.cuda_offline


@pytest.fixture(autouse=True)
def _by_libraries():
    with taken("by libraries"):
        yield


def calls_of(function, *arrays):
    return [line.strip() for line in launches_of(function, *arrays) if "threads" not in line]


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16", "float64"])
def test_a_dense_layer_is_one_call_in_the_stored_type(gpu, dtype):
    def layer(x, w, b):
        return x @ w + b

    given = normal(24, 40, dtype=dtype), normal(40, 16, dtype=dtype) / 4, normal(16, dtype=dtype)
    given = [x.astype(given[0].dtype) for x in given]
    assert_as_on_the_host(with_gradients(layer), *given)
    assert len(launches_of(layer, *given)) == (2 if dtype == "float64" else 1)


def test_products_of_slices_stacks_and_transposes(gpu):
    def products(x, y):
        heads = tf.transpose(tf.reshape(x, [2, 9, 3, 4]), [0, 2, 1, 3])
        return [
            tf.transpose(x[:, 1:, 1:8] @ y[3:10, 1:], [0, 2, 1]),
            tf.concat([x[0] @ y, x[1] @ y * 2], 1),
            tf.matmul(heads, heads, transpose_b=True),
        ]

    assert_as_on_the_host(products, normal(2, 9, 12), normal(12, 7), modes=(compiled, eager))


CONVOLUTIONS = {
    "even": ((2, 8, 8, 8), (3, 3, 8, 16), 1, "SAME"),
    "uneven padding": ((3, 8, 6, 4), (3, 5, 4, 8), 2, "SAME"),
    "groups": ((2, 7, 7, 16), (1, 1, 8, 16), 2, "VALID"),
    "one axis": ((2, 20, 8), (4, 8, 8), 1, "SAME"),
    "three axes": ((1, 4, 5, 6, 8), (2, 3, 2, 8, 8), 1, "VALID"),
}


@pytest.mark.parametrize("kind", CONVOLUTIONS)
def test_half_convolutions(gpu, kind):
    images, filters, stride, padding = CONVOLUTIONS[kind]
    function = with_gradients(lambda x, w: tf.nn.convolution(x, w / 16, stride, padding))
    given = normal(*images, dtype="float16"), normal(*filters, dtype="float16")
    assert_as_on_the_host(function, *given)
    assert sorted(call.split()[2] for call in calls_of(function, *given)) == [
        "dgrad",
        "fprop",
        "wgrad",
    ]


def test_float32_convolutions_go_to_cudnn_only_as_tf32(gpu):
    def convolve(x, w):
        return tf.nn.conv2d(x, w, 1, "SAME")

    given = normal(2, 8, 8, 8), normal(3, 3, 8, 16)
    assert not calls_of(convolve, *given)
    tf.config.experimental.enable_tensor_float_32_execution(True)
    assert "cuDNN" in calls_of(convolve, *given)[0]


PAST = np.tri(12, dtype=bool)
PADDING = np.arange(12) < np.reshape([5, 12], (2, 1, 1, 1))
MASKS = {  # Each with whether cuDNN can take it.
    "none": (lambda scores, kept: scores, True),
    "causal": (lambda scores, kept: tf.where(PAST, scores, -1e9), True),
    "computed": (
        lambda scores, kept: scores - 1e4 * (1 - tf.linalg.band_part(tf.ones([12, 12]), -1, 0)),
        True,
    ),
    "given": (lambda scores, kept: tf.where(kept, scores, -np.inf), True),
    "slopes": (lambda scores, kept: scores - np.float32(PAST) / 4, True),
    "rounded slopes": (lambda scores, kept: scores - np.float32(PAST) / 3, False),
    "shallow": (lambda scores, kept: tf.where(PAST, scores, -1.0), False),
    "empty rows": (lambda scores, kept: tf.where(~PAST.T, scores, -1e9), False),
}


def attention(mask, kept):
    def attend(packed):
        parts = tf.split(packed, 3, -1)
        q, k, v = (tf.transpose(tf.reshape(x, [2, 12, 3, 8]), [0, 2, 1, 3]) for x in parts)
        scores = tf.cast(tf.matmul(q, k, transpose_b=True), tf.float32) / 3
        return tf.cast(tf.nn.softmax(mask(scores, kept)), v.dtype) @ v

    return with_gradients(attend)


@pytest.mark.parametrize("kind", MASKS)
def test_attention(gpu, kind):
    def function(packed, kept):
        return attention(MASKS[kind][0], kept)(packed)

    given = normal(2, 12, 72, dtype="bfloat16"), PADDING
    assert_as_on_the_host(function, *given)
    assert sum("attention" in call for call in calls_of(function, *given)) == 2 * MASKS[kind][1]


def test_a_mask_that_turns_out_to_hide_a_whole_row(gpu):
    function = tf.function(
        lambda x, kept: attention(lambda s, kept: tf.where(kept, s, -1e9), kept)(x)
    )
    for kept in (PADDING, PADDING, PADDING, ~PADDING, PADDING):
        assert_as_on_the_host(
            function, normal(2, 12, 72, dtype="float16"), kept, modes=[lambda f, *x: f(*x)]
        )


def test_attention_in_a_keras_layer(gpu):
    with tf.device("/CPU:0"):
        layer = keras.layers.MultiHeadAttention(2, 8, dtype="mixed_float16")
        layer.build((2, 12, 16), (2, 10, 16))
    function = with_gradients(lambda x, y: layer(x, y))
    assert_as_on_the_host(
        function, *(given := [normal(2, n, 16, dtype="float16") for n in (12, 10)])
    )
    assert sum("attention" in call for call in calls_of(function, *given)) == 2


@offline
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("refuses blas", "cuBLASLt.*refused.*no algorithm"),
        ("inexact blas", "cuBLASLt.*is off by"),
        ("refuses cudnn", "cuDNN.*refused.*No valid engine"),
        ("garbles cudnn", "cuDNN.*is off by"),
    ],
)
def test_a_library_that_refuses_or_disagrees_gives_way_to_plain_kernels(emulated, fault, message):
    def everything(x, images, filters, packed):
        return x @ x, tf.nn.conv2d(images, filters, 1, "SAME"), attention(*MASKS["none"])(packed)

    emulated.state.broken.add(fault)
    halves = [
        normal(*shape, dtype="float16") for shape in [(2, 6, 6, 8), (3, 3, 8, 8), (2, 12, 72)]
    ]
    with pytest.warns(RuntimeWarning, match=f"{message}.*a plain kernel takes its place"):
        assert_as_on_the_host(everything, normal(20, 20), *halves)


@offline
def test_sorts_transforms_and_factorisations_stay_on_the_card(emulated):
    def library_work(x):
        square = x[:, :4] + 5 * tf.eye(4)
        spectrum = tf.signal.rfft(x)
        return (
            tf.sort(x, direction="DESCENDING"),
            tf.cumsum(tf.tile(x, [1, 20]), 1, exclusive=True, reverse=True),
            tf.signal.irfft(spectrum * spectrum),
            tf.linalg.solve(square, tf.stack([x, x])),
            tf.linalg.cholesky(tf.matmul(square, square, transpose_b=True)),
        )

    assert_as_on_the_host(library_work, normal(4, 100), modes=[eager])
    with tf.device("/GPU:0"):
        results = library_work(tf.constant(normal(4, 100)))
        results += (tf.random.categorical(results[1] / 100, 5),)
    assert {result.device[-5:] for result in results} == {"GPU:0"}


def test_a_singular_matrix_is_refused_as_on_the_host(gpu):
    with tf.device("/GPU:0"), pytest.raises(tf.errors.InvalidArgumentError, match="not invertible"):
        tf.linalg.inv(tf.ones([3, 3]))


def test_the_manual_lists_the_ops_that_run_on_the_host():
    root = Path(__file__).parents[2]
    interpreted = set((root / "tests" / "interpreted_ops.txt").read_text().split())
    page = (root / "docs" / "gpus.md").read_text()
    listed = set(re.findall(r"`(\w+)`", page.split("| the host |")[1].split("\n\n")[0]))
    assert listed == interpreted - {*cupy_ops.ROUTINES, *cupy_ops.AS_THEY_ARE, "Assign"}
