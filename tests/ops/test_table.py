"""Every op agrees with its reference in every mode, and has the right gradients."""

import importlib
import pkgutil
import zlib
from contextlib import nullcontext

import numpy as np
import pytest

import eagerflow as tf
from eagerflow._src import ops
from eagerflow._src.core.context import Recorder, overridden
from eagerflow._src.core.op import Effect, Op
from eagerflow.testing import check_gradients
from tests.modes import MODES, assert_agree, eager, gradient_of, in_tier, interpreted, session
from tests.native import compiled_code_runs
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
            with nullcontext() if mode is interpreted else compiled_code_runs():
                assert_agree(mode(row.function, *inputs), expected)


def weighted_gradient(function):
    """The gradient of a scalar that depends unevenly on every float that `function` gives."""

    def total(*inputs):
        terms = [tf.constant(0, tf.float64)]
        for result in tf.nest.flatten(function(*inputs)):
            if result is not None and result.dtype.is_floating:
                flat = tf.cast(tf.reshape(result, [-1]), tf.float64)
                weights = tf.cast(tf.range(tf.size(flat)) % 7, tf.float64) - 2.5
                terms.append(tf.reduce_sum(flat * weights))
        return tf.add_n(terms)

    return lambda *inputs: [g if g is None else tf.identity(g) for g in gradient_of(total)(*inputs)]


@pytest.mark.parametrize("row", DIFFERENTIABLE, ids=[row.name for row in DIFFERENTIABLE])
def test_gradients_are_right_to_second_order_in_all_modes(row):
    inputs, first = drawn(row, "float64", largest=5), weighted_gradient(row.function)
    with in_tier(compiled=False):
        # Compiling second derivatives too would double the table's time.
        check_gradients(row.function, *inputs, compiled=False)
    expected = eager(first, *inputs)
    for mode in ("compiled", "session"):
        with compiled_code_runs():
            assert_agree(MODES[mode](first, *inputs), expected)


def test_a_compiled_mode_fails_without_the_compiler():
    with pytest.raises(AssertionError), compiled_code_runs():
        interpreted(tf.exp, np.ones(3))


def varied(array, number):
    """Another input that is as valid: floats shrink a little, and anything else stays."""
    return np.asarray(array * (1 - number / 64), array.dtype) if array.dtype.kind in "fc" else array


def stacked(values):
    if values[0] is None:
        return None
    return np.array(values, object) if isinstance(values[0], bytes) else np.stack(values)


@each_row
def test_vectorized_map_gives_what_a_loop_does(row):
    inputs = [np.asarray(x) for x in drawn(row, row.dtypes[0], largest=5)]
    everything = range(len(inputs))
    for mapped in {tuple(everything), *[(n,) for n in everything]} - {()}:

        def one(elements, mapped=mapped):
            given = dict(zip(mapped, elements, strict=True))
            return row.function(*[given.get(n, tf.constant(x)) for n, x in enumerate(inputs)])

        def vectorized(*batches, one=one):
            return tf.vectorized_map(one, batches)

        rows = [[varied(inputs[n], number) for n in mapped] for number in range(3)]
        batches = [np.stack(column) for column in zip(*rows, strict=True)]
        singles = [tf.nest.flatten(eager(lambda *xs: one(xs), *each)) for each in rows]
        expected = [stacked(column) for column in zip(*singles, strict=True)]
        assert_agree(eager(vectorized, *batches), expected)
        if len(mapped) == len(inputs):
            assert_agree(session(vectorized, *batches, compiled=False), expected)


class OpCollector(Recorder):
    def __init__(self):
        self.ops = set()

    def record(self, op, inputs, outputs, attrs):
        self.ops.add(op)


def test_every_pure_op_has_a_row():
    collector = OpCollector()
    with overridden(recorders=(collector,)):
        for row in ROWS:
            function = gradient_of(row.function) if row.differentiable else row.function
            eager(function, *drawn(row, row.dtypes[0]))
    names = [module.name for module in pkgutil.walk_packages(ops.__path__, f"{ops.__name__}.")]
    values = [value for name in names for value in vars(importlib.import_module(name)).values()]
    pure = {
        op for op in values if isinstance(op, Op) and op.effect is Effect.NONE and not op.replay
    }
    only_in_sessions = {"InitializeTableV2", "NoOp"}
    assert not {op.name for op in pure - collector.ops} - only_in_sessions
