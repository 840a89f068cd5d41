"""Every op, and its gradient, is right in a program that takes its sizes when it runs."""

import zlib

import numpy as np
import pytest

import eagerflow as tf
from eagerflow._src.compiler import tiers
from eagerflow.compat import v1
from tests.modes import assert_agree, eager, in_tier
from tests.ops.table import Draw, all_rows
from tests.ops.test_table import weighted_gradient

ROWS = all_rows()
STRETCHES = [3, 2, 5, 0, 14, 8]


class StretchedDraw(Draw):
    """Whatever the stretch, it makes the same choices, since values come from another stream."""

    def __init__(self, seed, dtype, stretch):
        super().__init__(seed, dtype, 2 + stretch, 7 + stretch)
        self.values = Draw([seed, stretch], dtype)

    def array(self, shape=None, low=-2.0, high=2.0):
        return self.values.array(self.shape() if shape is None else shape, low, high)

    def indices(self, shape, limit):
        return self.values.indices(shape, limit)


def check(row, function, dtype):
    draws = [StretchedDraw(zlib.crc32(row.name.encode()), dtype, n) for n in STRETCHES]
    calls = [[*map(np.asarray, row.inputs(draw))] for draw in draws]
    calls = [call for call in calls if [a.ndim for a in call] == [a.ndim for a in calls[0]]]
    expected = [[x for x in tf.nest.flatten(eager(function, *c)) if x is not None] for c in calls]
    with in_tier(compiled=True), v1.Graph().as_default(), v1.Session() as session:
        feeds = [v1.placeholder(array.dtype, [None] * array.ndim) for array in calls[0]]
        fetches = [tf.identity(t) for t in tf.nest.flatten(function(*feeds)) if t is not None]
        session.run([v1.global_variables_initializer(), v1.tables_initializer()])
        for call, wanted in zip(calls, expected, strict=True):
            assert_agree(session.run(fetches, dict(zip(feeds, call, strict=True))), wanted)


@pytest.mark.parametrize("row", ROWS, ids=[row.name for row in ROWS])
def test_sizes_that_keep_changing(row, monkeypatch):
    monkeypatch.setattr(tiers, "_OWN_SHAPES", 1)
    if row.differentiable:
        gradient = weighted_gradient(row.function)
        check(row, lambda *inputs: [row.function(*inputs), gradient(*inputs)], "float64")
    else:
        check(row, row.function, row.dtypes[0])
