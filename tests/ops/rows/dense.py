"""Rows for the ops of dense networks."""

import operator

import numpy as np
from scipy import special

import eagerflow as tf
from eagerflow._src.ops.arrays import gathering
from eagerflow._src.ops.random import bits as random_bits
from eagerflow._src.ops.random.draws import scaled_draw
from tests.ops.table import (
    FLOATS,
    INEXACT,
    NUMBERS,
    REALS,
    Row,
    any_and_positive,
    of_rank,
    one,
    one_positive,
    two,
)

WIDE = ("float32", "float64")
SIGNED = (*FLOATS, "int32", "int8")


def matrices(transpose_a, transpose_b):
    def inputs(draw):
        (m, k, n), (first, second) = draw.shape(3), draw.broadcastable()
        a, b = (m, k)[:: -1 if transpose_a else 1], (k, n)[:: -1 if transpose_b else 1]
        return [draw.array(first[-2:] + a), draw.array(second[-2:] + b)]

    return inputs


def product(transpose_a, transpose_b):
    return Row(
        f"matmul {transpose_a} {transpose_b}",
        lambda a, b: tf.matmul(a, b, transpose_a, transpose_b),
        lambda a, b: (a.mT if transpose_a else a) @ (b.mT if transpose_b else b),
        matrices(transpose_a, transpose_b),
        (*INEXACT, "int32"),
    )


def alike(count):
    return lambda draw: [draw.array(shape) for shape in [draw.shape(2)] * count]


def with_indices(draw):
    (x,) = of_rank(3)(draw)
    return [x, draw.indices((x.shape[0], draw.size()), min(x.shape))]


def with_updates(draw):
    x, indices = draw.array((5, draw.size())), draw.indices(draw.size(), 5)
    return [x, indices, draw.array((len(indices), x.shape[1]))]


def with_labels(draw):
    (logits,) = of_rank(3)(draw)
    return [logits, draw.indices(logits.shape[:-1], logits.shape[-1])]


def added_at(x, indices, updates):
    result = x.copy()
    np.add.at(result, indices, updates)
    return result


def random_row(op):
    def sample(x):
        key = tf.constant(7, tf.uint64)
        return scaled_draw(op, key, tf.shape(x), 0, 1, x.dtype, "draw")

    return Row(op.name, sample, None, one, ("int32",) if op is random_bits.BITS else FLOATS, False)


ROWS = [
    Row("add", tf.add, np.add, two, NUMBERS),
    Row("subtract", tf.subtract, np.subtract, two, (*SIGNED, "complex64")),
    Row("multiply", tf.multiply, np.multiply, two, NUMBERS),
    Row("divide", tf.divide, np.divide, any_and_positive, NUMBERS),
    Row(
        "floordiv",
        tf.math.floordiv,
        np.floor_divide,
        any_and_positive,
        (*WIDE, "int32", "uint8"),
        False,
    ),
    Row("floormod", tf.math.floormod, np.mod, any_and_positive, (*WIDE, "int64", "uint8")),
    Row("pow", lambda y, x: x**y, lambda y, x: x**y, any_and_positive),
    Row("cube", lambda x: x**3, lambda x: x**3, one, (*FLOATS, "int32")),
    Row("maximum", tf.maximum, np.maximum, two, REALS),
    Row("minimum", tf.minimum, np.minimum, two, REALS),
    Row("add_n", lambda *xs: tf.add_n(xs), lambda *xs: sum(xs), alike(3)),
    Row("negative", tf.negative, np.negative, one, SIGNED),
    Row("square", tf.square, np.square, one, NUMBERS),
    Row("abs", tf.abs, np.abs, one, NUMBERS),
    Row("sign", tf.sign, np.sign, one, REALS),
    Row("conj", tf.math.conj, np.conj, one, ("complex64",)),
    Row("floor", tf.floor, np.floor, one, differentiable=False),
    Row("reciprocal", tf.math.reciprocal, np.reciprocal, one_positive, INEXACT),
    Row("sqrt", tf.sqrt, np.sqrt, one_positive, INEXACT),
    Row("rsqrt", tf.math.rsqrt, lambda x: x**-0.5, one_positive, INEXACT),
    Row("exp", tf.exp, np.exp, one, INEXACT),
    Row("expm1", tf.math.expm1, np.expm1, one, INEXACT),
    Row("log", tf.math.log, np.log, one_positive, INEXACT),
    Row("log1p", tf.math.log1p, np.log1p, one_positive, INEXACT),
    Row("tanh", tf.tanh, np.tanh, one, INEXACT),
    Row("erf", tf.math.erf, special.erf, one),
    Row("sigmoid", tf.sigmoid, special.expit, one),
    Row("softplus", tf.nn.softplus, lambda x: np.logaddexp(x, 0), one),
    Row("log of sigmoid", tf.math.log_sigmoid, special.log_expit, one),
    Row(
        "log of 1 - sigmoid",
        lambda x: tf.math.log(1 - tf.sigmoid(x)),
        lambda x: special.log_expit(-x),
        one,
    ),
    Row("relu", tf.nn.relu, lambda x: np.maximum(x, 0), one, REALS),
    Row("relu6", lambda x: tf.nn.relu6(x * 4), lambda x: np.clip(x * 4, 0, 6), one),
    Row("leaky_relu", tf.nn.leaky_relu, lambda x: np.maximum(x, 0.2 * x), one),
    Row("elu", tf.nn.elu, lambda x: np.where(x > 0, x, np.expm1(x)), one),
    Row(
        "selu",
        tf.nn.selu,
        lambda x: 1.0507009873554805 * np.where(x > 0, x, 1.6732632423543772 * np.expm1(x)),
        one,
    ),
    Row("softsign", tf.nn.softsign, lambda x: x / (1 + abs(x)), one),
    Row("silu", tf.nn.silu, lambda x: x * special.expit(x), one),
    Row("gelu", tf.nn.gelu, lambda x: x * special.ndtr(x), one),
    *[
        Row(name, getattr(tf.math, name), getattr(np, name), two, REALS, False)
        for name in ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")
    ],
    *[
        Row(name, getattr(tf.math, name), getattr(np, name), two, ("bool",), False)
        for name in ("logical_and", "logical_or", "logical_xor")
    ],
    Row("logical_not", tf.logical_not, np.logical_not, one, ("bool",), False),
    Row(
        "where",
        lambda x, y: tf.where(x > 0.5, x, y),
        lambda x, y: np.where(x > 0.5, x, y),
        two,
        FLOATS,
    ),
    Row("cast to float64", lambda x: tf.cast(x, tf.float64), lambda x: x, one, (*REALS, "bool")),
    Row("cast to int16", lambda x: tf.cast(x, tf.int16), np.int16, one, REALS, False),
    Row("identity", tf.identity, np.copy, one, NUMBERS),
    Row("stop_gradient", tf.stop_gradient, np.copy, one, differentiable=False),
    Row(
        "shape queries",
        lambda x: [tf.shape(x), tf.size(x), tf.rank(x)],
        lambda x: [np.array(x.shape), x.size, x.ndim],
        one,
        differentiable=False,
    ),
    Row(
        "reshape",
        lambda x: tf.reshape(x, [-1, tf.shape(x)[1]]),
        lambda x: x.reshape(-1, x.shape[1]),
        of_rank(3),
    ),
    Row("expand_dims", lambda x: tf.expand_dims(x, -1), lambda x: x[..., None], one),
    Row("squeeze", lambda x: tf.squeeze(x[:1], 0), lambda x: x[0], of_rank(2)),
    Row("ensure_shape", lambda x: tf.ensure_shape(x, [None, None]), np.copy, of_rank(2)),
    Row(
        "transpose",
        lambda x: tf.transpose(x, [1, 2, 0]),
        lambda x: x.transpose(1, 2, 0),
        of_rank(3),
        NUMBERS,
    ),
    Row(
        "broadcast_to",
        lambda x, y: tf.broadcast_to(x, tf.shape(x + y)),
        lambda x, y: np.broadcast_arrays(x, y)[0],
        two,
    ),
    Row(
        "fill",
        lambda x: tf.fill(tf.shape(x), x[0, 0]),
        lambda x: np.full_like(x, x[0, 0]),
        of_rank(2),
    ),
    Row(
        "range",
        lambda x: tf.range(1, tf.size(x) + 1, 2),
        lambda x: np.arange(1, x.size + 1, 2),
        one,
        differentiable=False,
    ),
    Row(
        "one_hot",
        lambda _, i: tf.one_hot(i, 12, axis=1),
        lambda _, i: np.eye(12)[i].mT,
        with_labels,
        differentiable=False,
    ),
    *[
        Row(
            f"slice {key}",
            lambda x, key=key: x[key],
            operator.itemgetter(key),
            of_rank(3),
            (*WIDE, "bool"),
        )
        for key in (np.s_[-1, ::-2], np.s_[..., None, 1:], np.s_[::3, 0, :-1])
    ],
    Row(
        "slice by a tensor",
        lambda x: x[tf.size(x) % 1 - 1, : tf.shape(x)[1] // 2],
        lambda x: x[-1, : x.shape[1] // 2],
        of_rank(2),
    ),
    Row(
        "concat",
        lambda x, y: tf.concat([x, y[:, 1:], x], -1),
        lambda x, y: np.concatenate([x, y[:, 1:], x], -1),
        alike(2),
        NUMBERS,
    ),
    Row("stack", lambda *xs: tf.stack(xs, 1), lambda *xs: np.stack(xs, 1), alike(3)),
    Row(
        "unstack",
        lambda x: tf.unstack(x, 3, -1)[1:],
        lambda x: [x[:, 1], x[:, 2]],
        lambda draw: [draw.array((draw.size(), 3))],
    ),
    Row("split", lambda x: tf.split(x, [1, -1], 1), lambda x: np.split(x, [1], 1), of_rank(3)),
    Row("gather", tf.gather, lambda x, i: x[i], with_indices, (*WIDE, "int8")),
    Row(
        "gather in batches",
        lambda x, i: tf.gather(x, i, axis=2, batch_dims=1),
        lambda x, i: np.take_along_axis(x, i[:, None], 2),
        with_indices,
    ),
    Row(
        "scatter",
        lambda x, i, u: gathering.scatter(x, i, u, "add"),
        added_at,
        with_updates,
        (*WIDE, "int32"),
    ),
    *[
        Row(
            f"reduce_{name} {axis}",
            lambda x, name=name, axis=axis: getattr(tf, f"reduce_{name}")(x, axis, axis == -1),
            lambda x, name=name, axis=axis: getattr(np, name)(x, axis, keepdims=axis == -1),
            of_rank(3),
            ("bool",)
            if name in ("any", "all")
            else FLOATS
            if name == "mean"
            else (*FLOATS, "int32"),
            name not in ("any", "all"),
        )
        for name in ("sum", "mean", "max", "min", "any", "all")
        for axis in (None, -1, (0, 1))
    ],
    Row(
        "reduce_logsumexp",
        lambda x: tf.reduce_logsumexp(x, 1),
        lambda x: special.logsumexp(x, 1),
        of_rank(3),
    ),
    Row("argmax", lambda x: tf.argmax(x, -1), lambda x: x.argmax(-1), of_rank(3), REALS, False),
    Row("argmin", tf.argmin, lambda x: x.argmin(0), of_rank(2), REALS, False),
    *[product(a, b) for a in (False, True) for b in (False, True)],
    Row("softmax", lambda x: tf.nn.softmax(x, 1), lambda x: special.softmax(x, 1), of_rank(3)),
    Row("log_softmax", tf.nn.log_softmax, lambda x: special.log_softmax(x, -1), of_rank(2)),
    Row(
        "log of softmax",
        lambda x: tf.math.log(tf.nn.softmax(x)),
        lambda x: special.log_softmax(x, -1),
        of_rank(2),
    ),
    Row(
        "softmax cross-entropy",
        tf.nn.softmax_cross_entropy_with_logits,
        lambda y, z: -(y * (z - special.logsumexp(z, -1, keepdims=True))).sum(-1),
        lambda draw: of_rank(2)(draw) * 2,
    ),
    Row(
        "sparse cross-entropy",
        lambda z, y: tf.nn.sparse_softmax_cross_entropy_with_logits(y, z),
        lambda z, y: -np.take_along_axis(special.log_softmax(z, -1), y[..., None], -1)[..., 0],
        with_labels,
    ),
    Row(
        "sigmoid cross-entropy",
        tf.nn.sigmoid_cross_entropy_with_logits,
        lambda y, z: np.logaddexp(z, 0) - y * z,
        alike(2),
    ),
    *map(
        random_row,
        (random_bits.UNIFORM, random_bits.NORMAL, random_bits.TRUNCATED_NORMAL, random_bits.BITS),
    ),
]
