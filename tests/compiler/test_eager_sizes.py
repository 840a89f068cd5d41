"""Eager calls of an op that differ in one size share one native program."""

import zlib

import numpy as np
import pytest

import eagerflow as tf
from eagerflow._src.backends.cpu import eager as eager_ops
from eagerflow._src.compiler.variant import Variant
from eagerflow._src.core.settings import settings
from tests.modes import assert_agree, eager, to_numpy
from tests.ops.table import Resized, all_rows

ROWS = all_rows()


@pytest.fixture
def compilations(monkeypatch):
    """For each, whether it was for all sizes."""
    found, compile_ = [], Variant.compile

    def noted(variant, *arguments):
        found.append(variant.pattern is not None)
        compile_(variant, *arguments)

    monkeypatch.setattr(Variant, "compile", noted)
    monkeypatch.setattr(eager_ops, "_general", {})
    monkeypatch.setattr(eager_ops, "_compiled", {})
    monkeypatch.setattr(settings, "tier", "")
    return found


@pytest.mark.parametrize("row", ROWS, ids=[row.name for row in ROWS])
def test_every_op_is_right_as_a_size_changes(row, compilations, monkeypatch):
    monkeypatch.setattr(eager_ops, "LARGE", 1)
    for round_ in range(20):
        inputs = row.inputs(Resized(zlib.crc32(row.name.encode()), row.dtypes[0], round_, 1))
        found = to_numpy(row.function(*map(tf.constant, inputs)))
        assert_agree(found, eager(row.function, *inputs))


def test_a_growing_cache_is_not_compiled_for_each_length(compilations):
    caches = [tf.zeros([4, 100, 64])] * 24
    for number in range(60):
        caches = [tf.concat([cache, tf.fill([4, 1, 64], float(number))], 1) for cache in caches]
    np.testing.assert_array_equal(caches[-1][3, 100:, 5], range(60))
    assert compilations.count(True) == 1 and len(compilations) < 10


def test_faults_are_named_as_before(compilations):
    table = tf.ones([300, 64])
    for length in range(300, 320):
        tf.gather(tf.ones([length, 64]), [299])
        tf.matmul(tf.ones([length, 300]), table)
    assert compilations.count(True) == 2
    with pytest.raises(tf.errors.InvalidArgumentError, match="299"):
        tf.gather(tf.ones([290, 64]), [299])
    for length in range(300, 320):
        with pytest.raises(ValueError, match=rf"inner dimensions differ: a is \[{length}, 299\]"):
            tf.matmul(tf.ones([length, 299]), table)
