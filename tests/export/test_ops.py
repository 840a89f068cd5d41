"""Each row of the op table gives eager mode's values in ONNX Runtime, or is refused by name."""

import zlib

import numpy as np
import pytest

import eagerflow as tf
from eagerflow._src.formats.onnx.conversion import CONVERTERS
from tests.export.runtime import exported, run_model
from tests.modes import assert_agree, eager
from tests.ops.table import Draw, all_rows

ROWS = all_rows()
LIMITS = ("complex", "stateless seed", "filters' shape must be known", "needs the rank")


def assert_exports(function, *arrays, dynamic=1):
    expected = [x for x in tf.nest.flatten(eager(function, *arrays)) if x is not None]
    assert_agree(run_model(exported(function, *arrays, dynamic=dynamic), *arrays), expected)


@pytest.mark.parametrize("row", ROWS, ids=[row.name for row in ROWS])
def test_a_row_agrees_or_names_what_onnx_lacks(row):
    dtype = "float32" if "float32" in row.dtypes else row.dtypes[0]
    inputs = row.inputs(Draw(zlib.crc32(row.name.encode()), dtype))
    try:
        assert_exports(row.function, *inputs, dynamic=0)
        assert_exports(row.function, *inputs, dynamic=np.inf)
    except (tf.errors.UnimplementedError, ValueError) as error:
        is_lacking = "no converter" in str(error) and str(error).partition(":")[0] not in CONVERTERS
        assert is_lacking or any(limit in str(error) for limit in LIMITS)


def test_slices_agree_with_numpy():
    x, at = np.arange(120, dtype=np.float32).reshape(2, 3, 4, 5), np.int32(1)

    def cuts(x, at):
        return [
            x[None, at, ..., None, ::-2],
            x[-1, 2, ..., at, -2],
            x[:, at:, None, at::-1, -1],
            x[at, None, : at + 1, 0, None],
            x[..., 3:1, None, None, at],
        ]

    assert_agree(run_model(exported(cuts, x, at), x, at), cuts(x, at))


def test_small_arguments_keep_their_accuracy():
    x = np.float32([1e-10, -3e-7, 1e-3, 0.4, -0.7, 30, np.inf])
    model = exported(lambda x: (tf.math.log1p(x), tf.math.expm1(x)), x)
    np.testing.assert_allclose(run_model(model, x), [np.log1p(x), np.expm1(x)], rtol=2e-6)


def test_integer_division_rounds_down():
    x, y = np.int32([7, -7, 7, -7]), np.int32([2, 2, -2, -2])
    assert_agree(run_model(exported(lambda x, y: (x // y, x % y), x, y), x, y), [x // y, x % y])


@pytest.mark.parametrize("padding", ["SAME", "VALID"])
@pytest.mark.parametrize("dynamic", [1, 3])
def test_windows_agree_at_odd_sizes(padding, dynamic):
    random = np.random.default_rng(0)
    x, filters = (random.normal(size=s).astype("float32") for s in [(2, 9, 8, 4), (3, 2, 2, 6)])

    def layers(x):
        results = [
            tf.nn.conv2d(x, filters, 2, padding),
            tf.nn.conv2d(x, filters, 1, padding, dilations=2),
            tf.nn.depthwise_conv2d(x, filters.reshape(3, 2, 4, 3), [1, 1, 1, 1], padding),
            tf.nn.max_pool2d(x, 3, 2, padding),
            tf.nn.avg_pool2d(x, 3, 2, padding),
        ]
        shape = [tf.shape(x)[0], 9, 8, 4]
        return [*results, tf.nn.conv2d_transpose(results[0], filters, shape, 2, padding)]

    assert_exports(layers, x, dynamic=dynamic)
