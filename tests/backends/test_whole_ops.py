"""A back end may answer a convolution or an attention with a routine of its own."""

import numpy as np
import pytest
from scipy import special

import eagerflow as tf
from eagerflow import keras
from eagerflow._src.compiler.attention import ATTENTION, ATTENTION_GRADIENTS
from eagerflow._src.loops import fields
from eagerflow._src.loops.control import Call
from eagerflow._src.ops.nn.convolution_ops import CONVOLUTION
from tests.backends.toy import Toy
from tests.modes import assert_agree, compiled, eager


def weights_of(scale, query, key, mask, bias):
    return special.softmax(np.where(mask, scale * query @ key.mT, 0) + bias, -1)


def attend(scale, query, key, value, mask, bias, factor):
    return [weights_of(scale, query, key, mask, bias) * factor @ value]


def attend_back(scale, query, key, value, mask, bias, factor, cotangent):
    weights, pulled = weights_of(scale, query, key, mask, bias), cotangent @ value.mT * factor
    scores = weights * (pulled - (weights * pulled).sum(-1, keepdims=True)) * mask * scale
    return [scores @ key, scores.mT @ query, (weights * factor).mT @ cotangent]


@pytest.fixture
def calls(register):
    """The names of the routines that have run."""
    names = []

    def call(name, function, operands, examples):
        def routine(*blocks):
            names.append(name)
            like = zip(blocks, [*operands, *examples], strict=True)
            arrays = [block.view(field.dtype).reshape(field.shape) for block, field in like]
            results = function(*arrays[: len(operands)])
            for target, result in zip(arrays[len(operands) :], results, strict=True):
                target[...] = result

        return Call(routine, operands, examples).results

    def operands_of(a):
        absent = [fields.full((), np.dtype(np.float32), number) for number in (1, 0, 1)]
        return [*a[:3], *[given or other for given, other in zip(a[4:], absent, strict=True)]]

    def attention(a):
        like = fields.full((*a.query.shape[:-1], a.value.shape[-1]), a.value.dtype, 0)
        return call("attention", lambda *x: attend(a.scale, *x), operands_of(a), [like])[0]

    def gradients(a, cotangent):
        operands = [*operands_of(a), cotangent]
        return call("gradients", lambda *x: attend_back(a.scale, *x), operands, a[:3])

    def convolution(out, *operands, **attrs):
        like = [fields.full(out.dims, out.dtype.numpy, 0)]
        return call("convolution", lambda *x: [CONVOLUTION.impl(np, *x, **attrs)], operands, like)[
            0
        ]

    class Library(Toy):
        def rules(self, may_speculate):
            return {ATTENTION: attention, ATTENTION_GRADIENTS: gradients, CONVOLUTION: convolution}

    register(Library)
    return names


def with_gradients(function):
    def both(*inputs):
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            result = function(*inputs)
            loss = tf.reduce_sum(tf.sin(result))
        return result, tape.gradient(loss, inputs)

    return both


def assert_same_on_the_toy(function, *shapes):
    random = np.random.default_rng(0)
    inputs = [random.normal(size=shape).astype(np.float32) for shape in shapes]
    tf.random.set_seed(1)
    expected = eager(with_gradients(function), *inputs)
    tf.random.set_seed(1)
    with tf.device("/TOY:0"):
        assert_agree(compiled(with_gradients(function), *inputs), expected)


def test_a_convolution(calls):
    convolve = lambda x, w: tf.nn.relu(tf.nn.conv2d(x * 2, w, 2, "SAME"))  # noqa: E731
    assert_same_on_the_toy(convolve, (2, 7, 7, 3), (3, 3, 3, 4))
    assert calls == ["convolution"]


CAUSAL = np.tri(5, dtype=bool)
PADDING = np.arange(5) < np.reshape([3, 5], (2, 1, 1, 1))


def scores(q, k):
    return tf.matmul(q, k, transpose_b=True)


def by_einsum(q, k, v):
    weights = tf.nn.softmax(tf.einsum("bqhd,bkhd->bhqk", q, k) * 0.5)
    return tf.einsum("bhqk,bkhd->bqhd", tf.nn.dropout(weights, 0.25), v)


SPELLINGS = {
    "plain": lambda q, k, v: tf.nn.softmax(scores(q, k)) @ v,
    "scaled query": lambda q, k, v: tf.nn.softmax(scores(q * 0.3, k)) @ v,
    "transposed": lambda q, k, v: tf.nn.softmax(q @ tf.transpose(k, [0, 1, 3, 2]) / 2) @ v,
    "computed scale": lambda q, k, v: (
        tf.nn.softmax(scores(q, k) / tf.sqrt(tf.cast(tf.shape(k)[-1], tf.float32))) @ v
    ),
    "where": lambda q, k, v: tf.nn.softmax(tf.where(CAUSAL, scores(q, k) / 2, -1e9)) @ v,
    "where not": lambda q, k, v: tf.nn.softmax(tf.where(~CAUSAL, -np.inf, scores(q, k))) @ v,
    "added": lambda q, k, v: tf.nn.softmax(0.5 * scores(q, k) + np.float32(~PADDING) * -1e9) @ v,
    "two masks": lambda q, k, v: (
        tf.nn.softmax(tf.where(PADDING, scores(q, k) - np.float32(~CAUSAL) * 1e4, -1e9) / 2) @ v
    ),
    "shared keys": lambda q, k, v: tf.nn.softmax(scores(q, k[:, :1])) @ v[:, :1],
    "einsum and dropout": by_einsum,
    "keras op": lambda q, k, v: keras.ops.dot_product_attention(q, k, v, is_causal=True),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_attention_in_plain_ops(calls, spelling):
    assert_same_on_the_toy(SPELLINGS[spelling], *[(2, 3, 5, 4)] * 3)
    assert calls == ["attention", "gradients"]


LAYERS = {
    "heads": lambda: keras.layers.MultiHeadAttention(2, 4),
    "groups": lambda: keras.layers.GroupQueryAttention(4, 4, 2),
}


@pytest.mark.parametrize("options", [{}, {"use_causal_mask": True, "attention_mask": CAUSAL.T}])
@pytest.mark.parametrize("kind", LAYERS)
def test_attention_in_keras_layers(calls, kind, options):
    layer = LAYERS[kind]()
    layer.build((2, 5, 6), (2, 5, 6))
    options = {name: value if value is True else value[None] for name, value in options.items()}
    assert_same_on_the_toy(lambda x, y: layer(x, y, **options), (2, 5, 6), (2, 5, 6))
    assert calls == ["attention", "gradients"]


def test_keras_luong_attention(calls):
    layer = keras.layers.Attention()
    assert_same_on_the_toy(lambda x, y: layer([x, y], use_causal_mask=True), (2, 5, 6), (2, 5, 6))
    assert calls == ["attention", "gradients"]


LOOKALIKES = {
    "other axis": lambda q, k, v: tf.nn.softmax(scores(q, k), -2) @ v,
    "capped": lambda q, k, v: tf.nn.softmax(tf.tanh(scores(q, k))) @ v,
    "turned": lambda q, k, v: tf.matmul(tf.nn.softmax(scores(q, k)), v, transpose_a=True),
    "shifted": lambda q, k, v: (tf.nn.softmax(scores(q, k)) + 1) @ v,
    "learnt bias": lambda q, k, v: tf.nn.softmax(scores(q, k) + scores(v, q)) @ v,
    "weights used twice": lambda q, k, v: (w := tf.nn.softmax(scores(q, k))) @ v + w[..., :4],
    "two values": lambda q, k, v: (w := tf.nn.softmax(scores(q, k))) @ v + w @ k,
    "one operand": lambda q, k, v: tf.nn.softmax(scores(q, q)) @ q + k * v,
}


@pytest.mark.parametrize("kind", LOOKALIKES)
def test_what_only_looks_like_attention_keeps_its_value(calls, kind):
    assert_same_on_the_toy(LOOKALIKES[kind], *[(2, 3, 5, 4)] * 3)
