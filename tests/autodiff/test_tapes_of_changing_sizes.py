"""Eager tapes that differ only in their sizes share one compiled backward pass."""

import zlib

import numpy as np
import pytest

import eagerflow as tf
from eagerflow._src.autodiff import compiled_sweep
from eagerflow._src.compiler import tiers
from eagerflow._src.core.settings import settings
from tests.modes import eager, to_numpy
from tests.ops.table import Resized
from tests.ops.test_table import DIFFERENTIABLE, weighted_gradient


@pytest.fixture
def general_runs(monkeypatch):
    """The sweeps with symbols that have run."""
    runs, call = [], compiled_sweep._CompiledSweep.__call__

    def noted(sweep, *arguments):
        runs.extend([sweep] * bool(sweep.pattern))
        return call(sweep, *arguments)

    monkeypatch.setattr(compiled_sweep._CompiledSweep, "__call__", noted)
    monkeypatch.setattr(compiled_sweep, "_families", {})
    monkeypatch.setattr(compiled_sweep, "_sweeps", [])
    monkeypatch.setattr(settings, "tier", "")
    return runs


def assert_right(function, *inputs):
    found = to_numpy(function(*map(tf.constant, inputs)))
    for got, wanted in zip(found, eager(function, *inputs), strict=True):
        assert np.shape(got) == np.shape(wanted)
        if wanted is not None:
            np.testing.assert_allclose(got, wanted, 1e-4, 1e-5 * max(1, abs(wanted).max(initial=0)))


@pytest.mark.parametrize("row", DIFFERENTIABLE, ids=[row.name for row in DIFFERENTIABLE])
def test_every_gradient_is_right_as_sizes_change(row, general_runs, monkeypatch):
    monkeypatch.setattr(tiers, "_OWN_SHAPES", 2)
    for number in range(7):
        inputs = row.inputs(Resized(zlib.crc32(row.name.encode()), row.dtypes[0], number))
        assert_right(weighted_gradient(row.function), *inputs)


def test_a_model_of_changing_lengths_gets_one_native_backward_pass(general_runs):
    random = np.random.default_rng(0)
    table, places = (tf.Variable(np.float32(random.normal(size=(50, 8)))) for _ in range(2))

    def gradients(words):
        batch, length = words.shape
        with tf.GradientTape() as tape:
            x = tf.pad(tf.gather(table, words) + places[:length], [[0, 0], [length, 1], [0, 0]])
            x = tf.nn.softmax(tf.matmul(x, x, transpose_b=True)) @ x
            first, _ = tf.split(tf.tile(x, [1, 2, 1]), [length + 3, -1], 1)
            losses = tf.tanh(tf.reshape(first, [batch * (length + 3), 8]))[length - 1 :]
        return [*map(tf.convert_to_tensor, tape.gradient(losses, [table, places]))]

    for length in [5, 9, 6, 14, 11, 7, 23, 8, 40, 2, 17, 1, 12]:
        assert_right(gradients, random.integers(0, 50, (3, length)))
    assert len(general_runs) == 8 and len(set(general_runs)) == 1  # Sizes under 2 are left out.
    assert any(segment.general for segment in general_runs[0].executable.steps)
    for batch, length in [(2, 5), (4, 9), (5, 3), (6, 7), (7, 4), (2, 30)]:  # A second size starts.
        assert_right(gradients, random.integers(0, 50, (batch, length)))
    assert len(set(general_runs)) == 2


def test_a_variable_may_change_its_shape_between_reads(general_runs):
    v = tf.Variable([1.0], shape=[None])
    for size in range(2, 12):
        with tf.GradientTape() as tape:
            scale = tf.constant(2.0)
            tape.watch(scale)
            total = tf.reduce_sum(v.assign(tf.ones([size])) * scale + v)
            total += tf.reduce_sum(v.assign(tf.ones([size + 3])) * scale + v)
        assert tape.gradient(total, scale) == 2 * size + 3
    assert general_runs
