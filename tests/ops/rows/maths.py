"""Rows for the ops of `tf.math`."""

from __future__ import annotations

from functools import partial

import numpy as np
from scipy import special

import eagerflow as tf
from tests.ops.table import FLOATS, Row, any_and_positive, of_rank, one, two

WIDE = ("float32", "float64")
SMOOTH = ("float32", "float16", "complex64")
ORDERED = ("float32", "bfloat16", "int32", "uint8")


def between(low, high):
    return lambda draw: [draw.array(None, low, high)]


def named(name, reference, inputs=one, dtypes=WIDE, differentiable=True):
    return Row(name, getattr(tf.math, name), reference, inputs, dtypes, differentiable)


def with_zeros(draw):
    x = draw.array(draw.shape(3))
    return [np.where(draw.random.random(x.shape) < 0.2, np.zeros_like(x), x)]


def unusual(draw):
    values = draw.random.choice([0, 1.5, np.nan, np.inf, -np.inf], draw.shape(2))
    return [values.astype(draw.dtype.numpy)]


def scan(name, ufunc, first, inputs, dtypes, axis, exclusive, reverse):
    def reference(x):
        x = np.moveaxis(x, axis, 0)[:: -1 if reverse else 1]
        x = np.concatenate([np.full_like(x[:1], first), x[:-1]]) if exclusive else x
        return np.moveaxis(ufunc.accumulate(x, 0, x.dtype)[:: -1 if reverse else 1], 0, axis)

    function = partial(getattr(tf.math, name), axis=axis, exclusive=exclusive, reverse=reverse)
    return Row(f"{name} {axis} {exclusive} {reverse}", function, reference, inputs, dtypes)


def segment(name, reduce, empty):
    def inputs(draw):
        ids = draw.indices(draw.shape(2), 5) - 1
        data = draw.array((*ids.shape, draw.size()), -1.2, 1.2)
        return [data * (draw.random.random(data.shape) < 0.8) if name == "prod" else data, ids]

    def reference(x, ids):
        blank = np.full(x.shape[2:], empty)
        rows = [reduce(x[ids == n], 0) if (ids == n).any() else blank for n in range(4)]
        return np.stack(rows)

    def function(x, ids):
        result = getattr(tf.math, f"unsorted_segment_{name}")(x, ids, 4)
        return tf.clip_by_value(result, -100, 100)

    return Row(f"segment {name}", function, reference, inputs, ("float32", "float16"))


def complex_parts(x, y):
    z = tf.complex(x, y)
    return tf.math.real(z * z) + tf.math.imag(tf.sin(z)) + tf.math.angle(z) + tf.abs(z)


def complex_parts_reference(x, y):
    z = x + 1j * y
    return (z * z).real + np.sin(z).imag + np.angle(z) + abs(z)


def searchable(draw):
    rows = draw.size()
    return [np.sort(draw.array((rows, draw.size()))), draw.array((rows, draw.size()))]


def wide_rows(draw):
    return [draw.array((draw.size(), draw.size() + 12))]


ROWS = [
    *[named(n, getattr(np, n), one, SMOOTH) for n in ("sin", "cos", "sinh", "cosh")],
    *[named(n, getattr(np, n), between(-0.9, 0.9)) for n in ("tan", "asin", "acos", "atanh")],
    named("atan", np.atan),
    named("asinh", np.asinh),
    named("acosh", np.acosh, between(1.1, 3)),
    named("atan2", np.atan2, two),
    named("ceil", np.ceil, one, FLOATS, False),
    named("round", np.round, one, ORDERED, False),
    named("nextafter", np.nextafter, two),
    *[
        named(f"is_{n}", getattr(np, f"is{n}"), unusual, FLOATS, False)
        for n in ("nan", "inf", "finite")
    ],
    named("divide_no_nan", np.divide, any_and_positive, SMOOTH),
    named("multiply_no_nan", np.multiply, two, SMOOTH),
    named("xdivy", np.divide, any_and_positive),
    named("xlogy", special.xlogy, any_and_positive),
    named("xlog1py", special.xlog1py, any_and_positive),
    named("squared_difference", lambda x, y: abs(x - y) ** 2 + 0 * x, two, SMOOTH),
    Row(
        "truncatediv",
        tf.truncatediv,
        lambda x, y: np.trunc(x / y),
        any_and_positive,
        ("float32", "int32", "uint8"),
        False,
    ),
    Row("truncatemod", tf.truncatemod, np.fmod, any_and_positive, ORDERED),
    Row("complex parts", complex_parts, complex_parts_reference, two, WIDE),
    scan("cumsum", np.add, 0, of_rank(3), ORDERED, 1, False, False),
    scan("cumsum", np.add, 0, with_zeros, SMOOTH, -1, True, True),
    scan("cumprod", np.multiply, 1, with_zeros, SMOOTH, 0, False, True),
    scan("cumprod", np.multiply, 1, with_zeros, ("float32", "int64"), 2, True, False),
    scan("cumulative_logsumexp", np.logaddexp, -np.inf, of_rank(2), WIDE, 1, False, True),
    scan("cumulative_logsumexp", np.logaddexp, -np.inf, of_rank(2), WIDE, 0, True, False),
    Row(
        "reduce_prod",
        lambda x: tf.reduce_prod(x, (0, 2)),
        lambda x: x.prod((0, 2)),
        with_zeros,
        ("float32", "int64"),
    ),
    Row("reduce_std", lambda x: tf.math.reduce_std(x, 1), lambda x: x.std(1), of_rank(3), SMOOTH),
    Row("reduce_variance", tf.math.reduce_variance, np.var, of_rank(2), SMOOTH),
    Row(
        "reduce_euclidean_norm",
        lambda x: tf.math.reduce_euclidean_norm(x, -1, True),
        lambda x: np.linalg.norm(x, axis=-1, keepdims=True),
        with_zeros,
    ),
    Row("sort", lambda x: tf.sort(x, 0), lambda x: np.sort(x, 0), of_rank(3), ORDERED),
    Row(
        "sort of long rows",
        lambda x: tf.sort(x, -1, "DESCENDING"),
        lambda x: np.sort(x)[:, ::-1],
        lambda draw: [draw.array((2, 70))],
    ),
    Row(
        "top_k",
        lambda x: tuple(tf.math.top_k(x, 3)),
        lambda x: (-np.sort(-x)[:, :3], np.argsort(-x, kind="stable")[:, :3]),
        wide_rows,
        ("float32", "bfloat16", "int32"),
    ),
    Row(
        "searchsorted",
        lambda s, v: [tf.searchsorted(s, v, side) for side in ("left", "right")],
        lambda s, v: [test(s[:, None], v[..., None]).sum(-1) for test in (np.less, np.less_equal)],
        searchable,
        ("float32", "int32"),
        False,
    ),
    segment("sum", np.sum, 0),
    segment("mean", np.mean, 0),
    segment("prod", np.prod, 1),
    segment("max", np.max, -100),
    segment("min", np.min, 100),
]
