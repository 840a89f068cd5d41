"""Every op agrees with its reference in every mode, and has the right gradients."""

import importlib
import pkgutil
import zlib

import numpy as np
import pytest

import eagerflow as tf
from eagerflow.core.context import overridden
from eagerflow.core.op import Effect, Op
from tests.modes import MODES, assert_agree, eager, gradient_of
from tests.ops.table import Draw, all_rows

ROWS = all_rows()
each_row = pytest.mark.parametrize("row", ROWS, ids=[row.name for row in ROWS])
DIFFERENTIABLE = [row for row in ROWS if row.differentiable]


def drawn(row, dtype, **sizes):
    return row.inputs(Draw(zlib.crc32(f"{row.name} {dtype}".encode()), dtype, **sizes))


def widened(array):
    kind = {"f": np.float64, "V": np.float64, "c": np.complex128}.get(array.dtype.kind)
    return array if kind is None else array.astype(kind)


@each_row
def test_all_modes_give_the_reference_value(row):
    cases = [drawn(row, dtype) for dtype in row.dtypes]
    for number, inputs in enumerate([*cases, drawn(row, row.dtypes[0], smallest=0, largest=1)]):
        expected = eager(row.function, *inputs)
        if row.reference is not None:
            assert_agree(expected, row.reference(*map(widened, inputs)), check_dtype=False)
        for mode in list(MODES.values())[1:] if number in (0, len(cases)) else [MODES["compiled"]]:
            assert_agree(mode(row.function, *inputs), expected)


def weighted(function):
    """A scalar that depends unevenly on every float that `function` gives."""

    def total(*inputs):
        terms = [tf.constant(0, tf.float64)]
        for result in tf.nest.flatten(function(*inputs)):
            if result is not None and result.dtype.is_floating:
                flat = tf.cast(tf.reshape(result, [-1]), tf.float64)
                weights = tf.cast(tf.range(tf.size(flat)) % 7, tf.float64) - 2.5
                terms.append(tf.reduce_sum(tf.tanh(flat * 0.3) * weights))
        return tf.add_n(terms)

    return total


def dense_gradient_of(function):
    return lambda *inputs: [
        g if g is None else tf.identity(g) for g in gradient_of(function)(*inputs)
    ]


def assert_matches_differences(function, inputs):
    random = np.random.default_rng(0)
    for position, gradient in enumerate(eager(dense_gradient_of(function), *inputs)):
        if inputs[position].dtype == np.float64:
            step = random.normal(size=inputs[position].shape) * 1e-6
            ends = [
                [*inputs[:position], inputs[position] + s, *inputs[position + 1 :]]
                for s in (step, -step)
            ]
            change = (eager(function, *ends[0]) - eager(function, *ends[1])) / 2
            slope = 0 if gradient is None else (gradient * step).sum()
            assert slope == pytest.approx(change, rel=1e-4, abs=1e-11)


@pytest.mark.parametrize("row", DIFFERENTIABLE, ids=[row.name for row in DIFFERENTIABLE])
def test_gradients_are_right_to_second_order_in_all_modes(row):
    inputs, function = drawn(row, "float64", largest=5), weighted(row.function)
    first = dense_gradient_of(function)
    assert_matches_differences(function, inputs)
    assert_matches_differences(weighted(first), inputs)
    for mode in ("compiled", "session"):
        assert_agree(MODES[mode](first, *inputs), eager(first, *inputs))


class OpCollector:
    def __init__(self):
        self.ops = set()

    def record(self, op, inputs, outputs, attrs):
        self.ops.add(op)

    def accessed(self, variable):
        pass


def test_every_pure_op_has_a_row():
    collector = OpCollector()
    with overridden(recorders=(collector,)):
        for row in ROWS:
            function = gradient_of(row.function) if row.differentiable else row.function
            eager(function, *drawn(row, row.dtypes[0]))
    names = [module.name for module in pkgutil.walk_packages(tf.ops.__path__, "eagerflow.ops.")]
    values = [value for name in names for value in vars(importlib.import_module(name)).values()]
    pure = {
        op for op in values if isinstance(op, Op) and op.effect is Effect.NONE and not op.replay
    }
    assert not sorted(op.name for op in pure - collector.ops)
