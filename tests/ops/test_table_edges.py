"""On the values in `EDGES` too, each row of the op table gives the same in every tier."""

import re
import zlib

import numpy as np
import pytest

import eagerflow as tf
from tests.modes import TOLERANCES, eager, in_tier, to_numpy
from tests.ops.table import EDGES, EdgeDraw, all_rows
from tests.ops.test_table import weighted_gradient, widened

ROWS = all_rows()
# For each kind of value, the rows whose result is not specified, as `name:dtype`.
UNSPECIFIED = {
    # What overflows or cancels depends on the order of the terms.
    "extremes": "reduce_(sum|prod)|cumprod|matmul|einsum|convolution|qr|pinv|softmax cross"
    "|cholesky:|lu:|triangular_solve|reduce_mean.*:bfloat16",
    "subnormals": "qr",  # Its gradient divides by them.
    # Padding may be left out, or multiplied by the filter. So may a solver's zeros.
    "infinities": "convolution|cholesky:|triangular_solve",
    "nan": "convolution",
}


def outcome(function, *inputs):
    """The arrays that it gives, or the type of its error."""
    try:
        return [np.asarray(x) for x in tf.nest.flatten(function(*inputs)) if x is not None]
    except (tf.errors.OpError, ValueError) as error:
        return type(error)


def assert_same(got, wanted, slack, label):
    """Each element is judged by its own size, since another may be huge."""
    if not isinstance(got, list) or not isinstance(wanted, list):
        assert got is wanted, label
        return
    for x, y in zip(got, wanted, strict=True):
        assert (x.dtype, x.shape) == (y.dtype, y.shape), label
        if x.dtype.kind in "fcV":
            tolerance = TOLERANCES.get(x.dtype.name, 1e-8)
            np.testing.assert_allclose(
                widened(x), widened(y), tolerance, tolerance * slack, err_msg=label
            )
        else:
            np.testing.assert_array_equal(x, y, label)


def assert_tiers_agree(row, function, dtype):
    seed, traced = zlib.crc32(f"{row.name} {dtype}".encode()), tf.function(function)
    for kind, edge in EDGES.items():
        if kind in UNSPECIFIED and re.match(UNSPECIFIED[kind], f"{row.name}:{dtype}"):
            continue
        inputs = row.inputs(EdgeDraw(seed, dtype, edge, smallest=3, largest=7))
        wanted = outcome(eager, function, *inputs)
        for is_compiled in (False, True):
            with in_tier(is_compiled):
                got = outcome(lambda *xs: to_numpy(traced(*map(np.asarray, xs))), *inputs)
            assert_same(got, wanted, edge.slack, f"{kind} of {dtype}, compiled: {is_compiled}")


@pytest.mark.filterwarnings(
    "ignore::RuntimeWarning"
)  # From SciPy, and from rows that scale inputs.
@pytest.mark.parametrize("row", ROWS, ids=[row.name for row in ROWS])
def test_values_and_gradients_agree_in_all_tiers(row):
    for dtype in row.dtypes:
        assert_tiers_agree(row, row.function, dtype)
        if row.differentiable and dtype in ("float32", "float16"):
            assert_tiers_agree(row, weighted_gradient(row.function), dtype)


@pytest.mark.parametrize("row", ROWS, ids=[row.name for row in ROWS])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_compiled_code_keeps_subnormal_results(row):
    """The tolerance above would pass 0 for any of them."""
    for dtype in {"float32", "float64"}.intersection(row.dtypes):
        inputs = row.inputs(EdgeDraw(zlib.crc32(row.name.encode()), dtype, EDGES["subnormals"]))
        wanted = outcome(eager, row.function, *inputs)
        with in_tier(compiled=True):
            got = outcome(
                lambda *xs: to_numpy(tf.function(row.function)(*map(np.asarray, xs))), *inputs
            )
        for x, y in zip(got, wanted, strict=True) if isinstance(wanted, list) else ():
            if y.dtype.kind == "f":
                tiny = np.finfo(y.dtype).tiny
                is_subnormal = (abs(y) < tiny) & (abs(y) > tiny / 1000)
                np.testing.assert_allclose(x[is_subnormal], y[is_subnormal], 1e-2)
