"""The accuracy of generated code, and its behaviour at the edges."""

import itertools

import numpy as np
import pytest
from scipy import special

import eagerflow as tf
from eagerflow._src.backends.cpu.jit import Target, host_target
from eagerflow._src.core.dispatch import spec_of
from eagerflow._src.core.settings import settings
from eagerflow._src.core.subgraph import FunctionGraph
from tests.compiler.fenced import HAS_FLOAT16, run_fenced
from tests.modes import assert_agree, compiled, eager

FUNCTIONS = {
    "exp": np.exp, "expm1": np.expm1, "log": np.log, "log1p": np.log1p, "tanh": np.tanh,
    "erf": special.erf, "sigmoid": special.expit,
}  # fmt: skip


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_vector_math_is_within_4_ulp(name, dtype):
    info, random = np.finfo(dtype), np.random.default_rng(0)
    sizes = 2 ** random.uniform(info.minexp, info.maxexp - 1, 100_000)
    edges = [0.0, -0.0, np.inf, -np.inf, np.nan, 1.0, -1.0, info.max]
    x = np.concatenate(
        [edges, sizes, -sizes, random.uniform(-6, 6, 200_000), random.uniform(-750, 750, 100_000)]
    ).astype(dtype)
    with np.errstate(all="ignore"):
        exact = FUNCTIONS[name](x.astype(np.float64 if name == "erf" else np.longdouble))
        rounded = exact.astype(dtype)
        got = compiled(getattr(tf.math, name), x)
        is_normal = (abs(rounded) > info.tiny * 4) & (abs(rounded) < info.max)
        assert (abs(got - exact) / np.spacing(abs(rounded)))[is_normal].max() <= 4
    np.testing.assert_allclose(got[~is_normal], rounded[~is_normal], rtol=1e-6, atol=info.tiny * 8)
    np.testing.assert_array_equal(np.signbit(got[:2]), np.signbit(rounded[:2]))


@pytest.mark.parametrize("target", [Target(16, 16, 3), Target(32, 16, 2), Target(64, 32, 8)])
@pytest.mark.parametrize(
    ("m", "k", "n"),
    [
        (101, 835, 531),
        (613, 97, 10),
        (1, 700, 300),
        (450, 65, 1003),
        (41, 2050, 97),
        (1030, 70, 700),
    ],
)
def test_large_products_with_epilogues_zeros_and_transposes(target, m, k, n):
    random = np.random.default_rng(m)
    for flip_a, flip_b, is_sparse in itertools.product([False, True], repeat=3):
        a = random.normal(size=(k, m) if flip_a else (m, k)).astype(np.float32)
        b = random.normal(size=(n, k) if flip_b else (k, n)).astype(np.float32)
        graph = FunctionGraph()
        with graph.tracing():
            x, y = (graph.parameter(spec_of(array)) for array in (a, b))
            product = tf.matmul(tf.nn.relu(x) if is_sparse else x, y, flip_a, flip_b)
            graph.outputs = [product if flip_a == flip_b else tf.transpose(product + 1)]
        left = np.maximum(a, 0) if is_sparse else a
        expected = (left.T if flip_a else left) @ (b.T if flip_b else b)
        got = run_fenced(graph.body(), [a, b], target, fence_after=True)
        assert_agree(got, [expected if flip_a == flip_b else expected.T + 1])


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_long_sums_down_large_arrays_are_taken_in_parts(dtype):
    if dtype is np.float16 and not HAS_FLOAT16:
        pytest.skip("this CPU has no float16 conversions")

    @tf.function
    def gradients(x, y):
        by_filters = tf.compat.v1.nn.conv2d_backprop_filter(x, [2, 2, 8, 40], y, [1] * 4, "SAME")
        return by_filters, tf.matmul(tf.reshape(y, [-1, 40]), tf.reshape(y, [-1, 40]), True)

    random = np.random.default_rng(0)
    # Small whole numbers, so that every order of adding gives one result.
    x, y = (random.integers(-2, 3, (6, 30, 30, n)).astype(dtype) for n in (8, 40))
    plan = gradients.explain(x, y)
    assert "over [30, 30]: contract" in plan
    assert "over [540]: contract" in plan
    results = [mode(gradients.python_function, x, y) for mode in (compiled, eager)]
    for got, expected in zip(*results, strict=True):
        np.testing.assert_array_equal(got, expected, strict=True)


def test_skipping_zeros_does_not_hide_an_infinite_weight():
    x, w = -np.ones((200, 300), np.float32), np.ones((300, 400), np.float32)
    w[5, 7] = np.inf
    product = compiled(lambda x, w: tf.nn.relu(x) @ w, x, w)
    assert np.isnan(product[:, 7]).all()
    assert not np.delete(product, 7, 1).any()


@pytest.mark.parametrize("axis", [0, None])
def test_long_sums_stay_accurate(run, axis):
    means = run(lambda x: tf.reduce_mean(x, axis), np.full((4_000_000, 2), 0.1, np.float32))
    np.testing.assert_allclose(means, 0.1, rtol=1e-5)


def test_arithmetic_is_not_rearranged(run):
    assert run(lambda x: (x + 1e8) - 1e8, np.float32(1)) == 0


@pytest.mark.parametrize(
    "function", [tf.maximum, tf.minimum, lambda x, y: tf.reduce_max(tf.stack([x, y]), 0)]
)
def test_extrema_keep_nan(run, function):
    x, y = np.float32([np.nan, 1, 2]), np.float32([1, np.nan, 2])
    np.testing.assert_array_equal(run(function, x, y), [np.nan, np.nan, 2])


def test_integer_division_never_traps(run):
    lowest = np.iinfo(np.int32).min
    quotient, remainder = run(
        lambda x, y: (x // y, x % y), np.int32([lowest, -7]), np.int32([-1, 2])
    )
    assert (quotient.tolist(), remainder.tolist()) == ([lowest, -4], [0, 1])
    with pytest.raises(tf.errors.InvalidArgumentError, match="division by zero"):
        run(lambda x, y: x // y, np.int32([1, 2]), np.int32([1, 0]))


def test_results_have_the_same_bits_on_any_number_of_threads():
    def step(x, w):
        hidden = tf.nn.dropout(tf.nn.relu(x @ w), 0.5)
        return (
            tf.matmul(hidden, x, transpose_a=True),
            hidden[:30] @ w,
            tf.reduce_sum(hidden, 0),
            tf.reduce_sum(hidden),
        )

    x, w = np.random.default_rng(0).normal(size=(2, 700, 700)).astype(np.float32)
    results = []
    for settings.threads in (1, 2, 8):
        tf.random.set_seed(1)
        results.append([array.tobytes() for array in compiled(step, x, w)])
    assert results[0] == results[1] == results[2]


def test_one_seed_gives_one_stream_in_every_tier():
    def draws():
        return (
            tf.random.uniform([1000]),
            tf.random.uniform([9], 3, 1000, tf.int32),
            tf.nn.dropout(tf.ones([50]), 0.3),
        )

    results = []
    for mode in (eager, compiled):
        tf.random.set_seed(5)
        results.append([array.tolist() for array in mode(draws)])
    assert results[0] == results[1]


def test_the_callers_floating_point_mode_is_left_alone():
    compiled(lambda x: x * x, np.float32([1e-20]))
    assert np.float32(1e-20) * np.float32(1e-20) > 0


@pytest.mark.parametrize("fence_after", [False, True])
@pytest.mark.parametrize(
    ("m", "k", "n"), [(101, 836, 131), (33, 97, 50), (1, 700, 301), (3, 64, 70), (130, 6, 260)]
)
def test_products_of_bfloat16_in_every_layout(m, k, n, fence_after):
    """In pairs, if this CPU can. Small whole numbers make every order of adding exact."""
    random = np.random.default_rng(m)
    cuts = [lambda x: x[:, 2:], lambda x: x[:, 1:-1], lambda x: x[::-1, :1:-1]]
    for flip_a, flip_b, cut in itertools.product([False, True], [False, True], cuts):
        shapes = (k, m + 2) if flip_a else (m, k + 2), (n, k + 2) if flip_b else (k, n + 2)
        a, b = (random.integers(-3, 4, shape).astype(tf.bfloat16.numpy) for shape in shapes)
        graph = FunctionGraph()
        with graph.tracing():
            x, y = (cut(graph.parameter(spec_of(array))) for array in (a, b))
            graph.outputs = [
                tf.matmul(x, y, flip_a, flip_b),
                tf.matmul(x, x[::-1], flip_a, not flip_a),
            ]
        left, right = (
            np.float32(cut(x).T if flip else cut(x)) for x, flip in [(a, flip_a), (b, flip_b)]
        )
        got = run_fenced(graph.body(), [a, b], host_target(), fence_after)
        for result, expected in zip(
            got, [left @ right, left @ np.flip(left, int(flip_a)).T], strict=True
        ):
            np.testing.assert_array_equal(np.float32(result), np.float32(expected.astype(a.dtype)))


@pytest.mark.parametrize("fence_after", [False, True])
@pytest.mark.parametrize(("batch", "height", "width"), [(6, 7, 7), (3, 8, 5), (3, 5, 7), (2, 9, 9)])
def test_filter_gradients_of_bfloat16_on_images_of_odd_sizes(batch, height, width, fence_after):
    def gradient(x, g):
        return tf.compat.v1.nn.conv2d_backprop_filter(x, [3, 3, 24, 40], g, [1] * 4, "SAME")

    random = np.random.default_rng(batch)
    wide = [np.float32(random.integers(-3, 4, (batch, height, width, n))) for n in (24, 40)]
    arrays, graph = [array.astype(tf.bfloat16.numpy) for array in wide], FunctionGraph()
    with graph.tracing():
        graph.outputs = [gradient(*(graph.parameter(spec_of(array)) for array in arrays))]
    (result,) = run_fenced(graph.body(), arrays, host_target(), fence_after)
    np.testing.assert_array_equal(result, eager(gradient, *wide).astype(result.dtype))


@pytest.mark.parametrize("dtype", [tf.bfloat16, tf.float16])
def test_half_types_are_rounded_once_for_each_op(dtype):
    """Choosing among rounded values needs no rounding, unless a constant or a type differs."""

    def chain(x, y):
        other = tf.float16 if dtype is tf.bfloat16 else tf.bfloat16
        mixed = tf.where(x > 0, tf.cast(x * y, tf.float32), 0.1234567)
        chosen = tf.maximum(-abs(x * y), tf.nn.relu(x + y))
        return (
            chosen * x,
            chosen,
            tf.cast(mixed, dtype) * y,
            tf.cast(tf.cast(-x, tf.float32), other),
        )

    x, y = np.random.default_rng(0).normal(size=(2, 1000)).astype(dtype.numpy)
    for got, wanted in zip(compiled(chain, x, y), eager(chain, x, y), strict=True):
        np.testing.assert_array_equal(got, wanted)


def test_a_cast_of_transposed_weights_does_not_shuffle_them():
    @tf.function
    def logits(x, w):
        return x @ tf.cast(tf.transpose(w), tf.bfloat16)

    plan = str(tf.explain(logits, tf.ones([64, 96], "bfloat16"), tf.ones([500, 96])))
    assert "[48000]: cast" in plan


@pytest.mark.parametrize("shape", [(3, 4, 5), (4, 4, 4), (1, 5, 1), (6, 1, 2)])
@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_casts_of_transposed_arrays_and_of_their_parts(shape, order):
    def casts(x):
        views = [tf.transpose(part, order) for part in (x, x[:2], x[:, :1], x[::-1], x * 2)]
        return [tf.cast(view, dtype) for view in views for dtype in (tf.int32, tf.bfloat16)]

    x = np.random.default_rng(0).normal(0, 50, shape).astype(np.float32)
    for got, wanted in zip(compiled(casts, x), eager(casts, x), strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)


def test_a_large_product_of_bfloat16_is_stored_narrow():
    @tf.function
    def centred(x, w):
        y = tf.cast(tf.matmul(x, w), tf.float32)
        return tf.cast(y - tf.reduce_mean(y, 0), tf.bfloat16)

    plan = str(tf.explain(centred, tf.ones([4096, 64], "bfloat16"), tf.ones([64, 64], "bfloat16")))
    assert "[4096, 64] over [64]: contract, cast" in plan


@pytest.mark.parametrize("size", [1, 40])
def test_a_constant_nan_wins_on_either_side_of_an_extremum(size):
    def extrema(x):
        return [f(*pair) for f in (tf.minimum, tf.maximum) for pair in [(np.nan, x), (x, np.nan)]]

    assert np.isnan(compiled(extrema, np.ones(size, np.float32))).all()
