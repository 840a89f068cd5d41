"""Each way of laying loops over threads, at sizes that reach it and do not divide evenly."""

import importlib
import re
from unittest import mock

import numpy as np
import pytest

import eagerflow as tf
from eagerflow._src.backends.cuda import backend
from eagerflow._src.backends.cuda.code.prelude import DECIDE, MOVE, PRELUDE
from eagerflow._src.backends.cuda.modules import NVRTC_OPTIONS, Modules
from eagerflow._src.compiler.report import describe
from tests.cuda.sizes import taken
from tests.modes import assert_agree, compiled, eager, gradient_of

offline = pytest.mark.cuda_offline


def normal(*shape, dtype="float32"):
    return np.random.default_rng(shape).normal(size=shape).astype(tf.as_dtype(dtype).as_numpy_dtype)


def assert_as_on_the_host(function, *arrays, modes=(compiled,)):
    with tf.device("/CPU:0"):
        expected = eager(function, *arrays)
    with tf.device("/GPU:0"):
        for mode in modes:
            assert_agree(mode(function, *arrays), expected)


def launches_of(function, *arrays):
    with tf.device("/GPU:0"):
        executable = tf.function(function).get_concrete_function(*arrays).executable
        text = describe(executable, arrays, source=True).details
    return re.findall(r"^  \S.*\n?(?:      .*\n?)*", text, re.MULTILINE)


def layer_norm(x, scale):
    mean, variance = tf.nn.moments(x, [-1], keepdims=True)
    return (x - mean) * tf.math.rsqrt(variance + 1e-3) * scale


@pytest.mark.parametrize("shape", [(700, 10), (70, 333), (9, 1000), (3, 9000), (1, 70001)])
@pytest.mark.parametrize("way", ["as they are", "in packs"])
def test_rows(gpu, shape, way):
    def both(x, scale):
        return tf.nn.softmax(x), gradient_of(lambda *x: tf.sin(layer_norm(*x)))(x, scale)

    with taken(way):
        assert_as_on_the_host(both, normal(*shape), normal(shape[1]))


@pytest.mark.parametrize("shape", [(3001, 5), (1200, 64), (50, 1001), (7, 300, 24)])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int8", "float64"])
def test_columns(gpu, shape, dtype):
    def columns(x):
        return tf.reduce_sum(x * x, -2), tf.reduce_max(x, -2), tf.reduce_any(x > 2, -2)

    with taken("in packs" if shape[-1] % 8 == 0 else "as they are"):
        assert_as_on_the_host(columns, normal(*shape, dtype=dtype))


def test_a_long_sum_stays_accurate_in_float32(gpu):
    x = np.full((300_001, 2), 0.1, np.float32)
    with tf.device("/GPU:0"), taken("in packs"):
        np.testing.assert_allclose(compiled(lambda x: tf.reduce_sum(x, 0), x), 30000.1, 1e-5)
        assert "double" not in "".join(launches_of(lambda x: tf.reduce_sum(x, 0), x))


@pytest.mark.parametrize("order", [(0, 2, 1), (2, 0, 1), (2, 1, 0), (1, 2, 0)])
def test_transposition(gpu, order):
    def turned(x):
        return tf.cast(tf.transpose(x, order), tf.float16) + 1

    assert_as_on_the_host(turned, x := normal(35, 41, 47), modes=(compiled, eager))
    assert "__shared__ float tile" in launches_of(turned, x)[0]


@pytest.mark.parametrize(
    "sizes", [(5, 3, 7), (33, 100, 20), (64, 48, 128), (12, 5000, 8), (130, 19, 70)]
)
@pytest.mark.parametrize(("flip_a", "flip_b"), [(False, False), (True, True)])
def test_products_are_exact(gpu, sizes, flip_a, flip_b):
    rows, terms, columns = sizes
    a, b = normal(2, rows, terms), normal(terms, columns)
    given = a.mT.copy() if flip_a else a, b.T.copy() if flip_b else b
    with tf.device("/GPU:0"):
        made = compiled(lambda a, b: tf.nn.relu(tf.matmul(-a, b, flip_a, flip_b) + 1), *given)
    expected = np.maximum(1 - a.astype(np.float64) @ b, 0)
    assert np.linalg.norm(made - expected) < 1e-6 * np.linalg.norm(expected)


@offline
@pytest.mark.parametrize("processors", [1, 4])
def test_products_in_large_tiles(emulated, processors):
    emulated.state.processors = processors
    assert_as_on_the_host(gradient_of(lambda a, b: tf.tanh(a @ b)), normal(100, 36), normal(36, 72))


def test_products_keep_infinities_and_nans(gpu):
    a, b = normal(20, 30), np.abs(normal(30, 9))
    a[0, 0], a[1, 1], a[2, 2], a[3, :2] = np.inf, -np.inf, np.nan, (np.inf, -np.inf)
    a[4, 0], b[0] = np.finfo(np.float32).max, 0.5
    for allows_tf32 in (False, True):
        tf.config.experimental.enable_tensor_float_32_execution(allows_tf32)
        with tf.device("/GPU:0"), np.errstate(invalid="ignore"):
            np.testing.assert_allclose(compiled(tf.matmul, a, b), a @ b, 1e-2, 1e-2)


def test_tf32_is_used_only_on_request(gpu):
    a, multiply = normal(40, 40), tf.function(tf.matmul)
    errors = []
    for allows_tf32 in (False, True, False):
        tf.config.experimental.enable_tensor_float_32_execution(allows_tf32)
        with tf.device("/GPU:0"):
            errors.append(np.abs(multiply(a, a) - a.astype(np.float64) @ a).max())
    assert errors[0] == errors[2] < 2e-5


@pytest.mark.parametrize(
    ("side", "taps", "stride", "dilation", "padding"),
    [
        (9, 3, 1, 1, "SAME"),
        (10, 3, 2, 1, "SAME"),
        (11, 5, 3, 1, "VALID"),
        (9, 3, 1, 2, "SAME"),
        (8, 2, 3, 1, "SAME"),
    ],
)
def test_windows_and_their_gradients(gpu, side, taps, stride, dilation, padding):
    def network(x, filters):
        y = tf.nn.conv2d(x, filters, stride, padding, dilations=dilation)
        pools = [pool(x, taps, stride, padding) for pool in (tf.nn.max_pool2d, tf.nn.avg_pool2d)]
        return sum(tf.reduce_sum(tf.sin(each)) for each in (y, *pools))

    given = normal(2, side, side + 1, 8), normal(taps, taps, 4, 12) / 4
    assert_as_on_the_host(gradient_of(network), *given)
    assert "atomic" not in "".join(launches_of(gradient_of(network), *given))


@pytest.mark.parametrize("dtype", ["float32", "int8", "float16", "int64"])
@pytest.mark.parametrize("is_deterministic", [False, True])
def test_scatters_with_repeated_indices(gpu, dtype, is_deterministic):
    def scatters(x, places, updates):
        kinds = "update", "add", "sub", "max", "min"
        return [getattr(tf, f"tensor_scatter_nd_{kind}")(x, places, updates) for kind in kinds]

    if is_deterministic:
        tf.config.experimental.enable_op_determinism()
    places = np.random.default_rng(0).integers(0, 7, (150, 1))
    with taken("in many blocks"):
        assert_as_on_the_host(
            scatters, normal(9, 5, dtype=dtype), places, normal(150, 5, dtype=dtype)
        )


def test_long_rows_are_searched_on_the_card(gpu):
    rows, values = np.sort(normal(3, 777).round(1)), normal(3, 50).round(1) * 2
    rows[:, -1], values[:, 0] = np.nan, np.nan
    for side in ("left", "right"):
        assert_as_on_the_host(lambda x, y, side=side: tf.searchsorted(x, y, side), rows, values)


@offline
def test_a_softmax_and_a_norm_are_one_kernel_each_which_reads_a_row_once(emulated):
    x = np.zeros((4096, 768), tf.bfloat16.as_numpy_dtype)
    for function in (lambda x: -tf.nn.softmax(x), lambda x: layer_norm(x, 2)):
        (launch,) = launches_of(function, x)
        ptx, _ = emulated.compile_with_nvrtc(PRELUDE + launch.split("\n", 1)[1], *NVRTC_OPTIONS)
        accesses = re.findall(r"(ld|st)\.global\S*?\.(v\d)\.[bu](\d+)", ptx)
        assert ptx.count("ld.global") == ptx.count("st.global") == 3
        assert {int(count[1]) * int(bits) for _, count, bits in accesses} == {128}


@offline
def test_an_old_card_takes_plain_kernels(emulated):
    emulated.state.capability = 75
    function = gradient_of(lambda x, w: tf.nn.softmax(tf.nn.conv2d(x, w, 1, "SAME"))[..., 0])
    for dtype in ("float32", "bfloat16"):
        given = normal(2, 6, 6, 4, dtype=dtype), normal(3, 3, 4, 8, dtype=dtype)
        for way in ("as they are", "by libraries"):
            with taken(way):
                assert_as_on_the_host(function, *given)
                assert "multiply_add" not in "".join(launches_of(function, *given))


@pytest.mark.parametrize("dtype", ["float64", "float16", "int64", "bool"])
def test_a_number_from_the_host_arrives_whole(gpu, dtype):
    with tf.device("/GPU:0"):
        number = tf.constant(np.array(-3.3).astype(dtype))
        assert tf.fill([], number) == number
        assert (tf.fill([99], number).numpy() == number.numpy()).all()


def test_subnormal_numbers_are_kept(gpu):
    def logarithms(x):
        return tf.math.log(x * 2)

    assert_as_on_the_host(logarithms, np.float32([1e-40, 3e-44]), modes=(eager, compiled))


@offline
@pytest.mark.parametrize(
    ("capability", "start"), [(75, b"\x7fELF"), (120, b"\x7fELF"), (999, b"//")]
)
def test_nvrtc_makes_an_image_for_each_kind_of_card(emulated, monkeypatch, capability, start):
    monkeypatch.setattr(backend, "library", importlib.import_module)
    driver = mock.Mock(
        **{"cuModuleLoadData.return_value": (0, 1), "cuModuleGetFunction.return_value": (0, 2)}
    )
    assert Modules(driver, capability).functions([MOVE, DECIDE]) == [2, 2]
    assert driver.cuModuleLoadData.call_args.args[0].startswith(start)
    with pytest.raises(tf.errors.InternalError, match="nonsense"):
        Modules(driver, capability).functions(["nonsense;"])
