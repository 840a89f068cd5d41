"""The ways to run one function of tensors, which must all agree."""

from contextlib import contextmanager

import numpy as np

import eagerflow as tf
from eagerflow._src.core.settings import settings
from eagerflow.compat import v1


@contextmanager
def in_tier(compiled):
    before, settings.tier = settings.tier, "always" if compiled else "never"
    try:
        yield
    finally:
        settings.tier = before


def to_numpy(results):
    return tf.nest.map_structure(lambda t: t if t is None else tf.identity(t).numpy(), results)


def eager(fn, *arrays):
    with in_tier(compiled=False):
        return to_numpy(fn(*map(tf.constant, arrays)))


def interpreted(fn, *arrays):
    with in_tier(compiled=False):
        return to_numpy(tf.function(fn)(*map(np.asarray, arrays)))


def compiled(fn, *arrays):
    with in_tier(compiled=True):
        return to_numpy(tf.function(fn)(*map(np.asarray, arrays)))


def session(fn, *arrays, compiled=True):
    """With every size unknown while the graph is built."""
    with in_tier(compiled), v1.Graph().as_default(), v1.Session() as sess:
        feeds = [(v1.placeholder(np.asarray(a).dtype, [None] * np.ndim(a)), a) for a in arrays]
        results = fn(*[placeholder for placeholder, _ in feeds])
        fetches = [tf.identity(t) for t in tf.nest.flatten(results) if t is not None]
        sess.run([v1.global_variables_initializer(), v1.tables_initializer()])
        values = sess.run(fetches, {placeholder.name: array for placeholder, array in feeds})
    for fetch, value in zip(fetches, values, strict=True):
        assert fetch.shape.is_compatible_with(np.shape(value)), "the inferred shape is wrong"
    remaining = iter(values)
    return tf.nest.map_structure(lambda t: t if t is None else next(remaining), results)


MODES = {mode.__name__: mode for mode in (eager, interpreted, compiled, session)}
TOLERANCES = {"float16": 1e-2, "bfloat16": 5e-2, "float32": 1e-4, "complex64": 1e-4}


def assert_agree(actual, expected, check_dtype=True):
    """Structures of arrays are equal, up to rounding at the precision of `actual`."""
    actual, expected = tf.nest.flatten(actual), tf.nest.flatten(expected)
    for got, wanted in zip(map(np.asarray, actual), map(np.asarray, expected), strict=True):
        assert got.shape == wanted.shape
        assert not check_dtype or got.dtype == wanted.dtype
        if got.dtype.kind in "fcV":
            tolerance = TOLERANCES.get(got.dtype.name, 1e-9)
            wide = np.complex128 if got.dtype.kind == "c" else np.float64
            got, wanted = got.astype(wide), wanted.astype(wide)
            scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=1e-3)
            np.testing.assert_allclose(got, wanted, rtol=tolerance, atol=tolerance * scale)
        else:
            np.testing.assert_array_equal(got, wanted)


def gradient_of(fn):
    """A function that gives the gradient of the sum of `fn` for each argument."""

    def gradient(*inputs):
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            result = fn(*inputs)
        return tape.gradient(result, list(inputs))

    return gradient
