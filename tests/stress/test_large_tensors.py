"""Offsets and counts past 2^31 do not wrap around. Each test holds up to 7 GB."""

import os

import numpy as np
import pytest

import eagerflow as tf
from tests.modes import in_tier

SIDE = 46_400  # Its square is a little over 2^31.
MEMORY = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") if os.name == "posix" else 0
pytestmark = pytest.mark.skipif(MEMORY < 15e9, reason="needs 16 GB of memory")


@pytest.fixture
def marked():
    """Zeros, but for 7 in the last row."""
    array = np.zeros((SIDE, SIDE), np.uint8)
    array[-1, -3] = 7
    return array


@pytest.mark.parametrize("run", ["eager", "compiled"], indirect=True)
def test_the_last_elements_are_reached(run, marked):
    def ends(x, position):
        flat = tf.reshape(x, [-1])
        return (
            tf.size(x, tf.int64),
            tf.reduce_max(x),
            tf.gather(flat, position),
            flat[-3],
            tf.transpose(x)[-3, -1],
        )

    assert list(run(ends, marked, np.int64(SIDE**2 - 3))) == [SIDE**2, 7, 7, 7, 7]


def test_a_compiled_step_writes_the_last_elements(marked):
    with in_tier(compiled=True):
        result = tf.function(lambda x: x + 1)(marked)
    assert result[-1, -4:].numpy().tolist() == [1, 8, 1, 1]
    assert result[0, :2].numpy().tolist() == [1, 1]
