"""Rows for convolution and pooling, with references that visit each window."""

import numpy as np

import eagerflow as tf
from tests.ops.table import FLOATS, Row


def each_window(x, window, strides, dilations, padding, fill):
    """`[batch, *windows, taps, channels]`."""
    spans = [(taps - 1) * step + 1 for taps, step in zip(window, dilations, strict=True)]
    if isinstance(padding, str):
        sizes = zip(x.shape[1:-1], spans, strides, strict=True)
        totals = [max(span - (n % s or s), 0) * (padding == "SAME") for n, span, s in sizes]
        padding = [(0, 0), *[(n // 2, n - n // 2) for n in totals], (0, 0)]
    x = np.pad(x.astype(float), padding, constant_values=fill)
    counts = [(n - k) // s + 1 for n, k, s in zip(x.shape[1:-1], spans, strides, strict=True)]
    out = np.empty((len(x), *counts, np.prod(window), x.shape[-1]))
    for at in np.ndindex(*counts):
        for number, tap in enumerate(np.ndindex(*window)):
            out[:, *at, number] = x[:, *(np.multiply(at, strides) + np.multiply(tap, dilations))]
    return out


def images(draw, rank, channels):
    batch = min(draw.size(), 2)
    return draw.array((batch, *[draw.size() % 3 + 5 for _ in range(rank)], channels))


def convolution(window, strides, dilations, padding, groups=1, inputs=3, outputs=2):
    def reference(x, w):
        found = each_window(x, window, strides, dilations, padding, 0)
        found = found.reshape(*found.shape[:-1], groups, inputs)
        y = np.einsum("...tgi,tigo->...go", found, w.reshape(-1, inputs, groups, outputs))
        return y.reshape(*y.shape[:-2], groups * outputs)

    return Row(
        f"convolution {window} {strides} {dilations} {padding} {groups}",
        lambda x, w: tf.nn.convolution(x, w, strides, padding, dilations=dilations),
        reference,
        lambda draw: [
            images(draw, len(window), groups * inputs),
            draw.array((*window, inputs, groups * outputs), -0.5, 0.5),
        ],
        FLOATS if groups == 2 else ("float32",),
    )


def pooling(kind, window, strides, dilations, padding):
    reduce = {"MAX": np.nanmax, "AVG": np.nanmean}[kind]
    return Row(
        f"pool {kind} {window} {strides} {dilations} {padding}",
        lambda x: tf.nn.pool(x, window, kind, strides, padding, dilations=dilations),
        lambda x: reduce(each_window(x, window, strides, dilations, padding, np.nan), -2),
        lambda draw: [images(draw, len(window), 3)],
        FLOATS if len(window) == 1 else ("float32",),
    )


def max_pool_second_gradient(x, v):
    """The elements of `v` at the maxima of `x`, by differentiating twice."""
    with tf.GradientTape() as outer:
        with tf.GradientTape() as inner:
            inner.watch(x)
            y = tf.nn.max_pool2d(x, 3, 2, "SAME")
        g = tf.ones_like(y)
        outer.watch(g)
        spread = inner.gradient(y, x, g)
    return outer.gradient(spread, g, v)


def at_maxima(x, v):
    x, v = (each_window(a, (3, 3), (2, 2), (1, 1), "SAME", -np.inf) for a in (x, v))
    return np.take_along_axis(v, x.argmax(-2, keepdims=True), -2)[..., 0, :]


EXPLICIT = [(0, 0), (2, 0), (0, 1), (0, 0)]
ROWS = [
    convolution((3, 2), (1, 1), (1, 1), "SAME"),
    convolution((3, 3), (2, 3), (1, 1), "VALID", groups=2),
    convolution((2, 3), (2, 1), (3, 2), EXPLICIT),
    convolution((3, 3), (2, 2), (1, 1), "SAME", groups=5, inputs=1, outputs=1),
    convolution((2,), (3,), (1,), "SAME", groups=3, inputs=1),
    convolution((1, 2, 2), (2, 1, 2), (1, 1, 1), "SAME"),
    *[
        pooling(kind, *geometry)
        for kind in ("MAX", "AVG")
        for geometry in [
            ((2, 2), (2, 2), (1, 1), "VALID"),
            ((3, 2), (2, 1), (1, 1), "SAME"),
            ((2,), (1,), (3,), "VALID"),
        ]
    ],
    pooling("MAX", (3, 2), (1, 3), (1, 1), EXPLICIT),
    Row(
        "max_pool second gradient",
        max_pool_second_gradient,
        at_maxima,
        lambda draw: [(x := images(draw, 2, 2)), draw.array(x.shape)],
        ("float32",),
    ),
]
