"""A back end that the package knows nothing of runs the op table, and training loops."""

import numpy as np
import pytest

import eagerflow as tf
from tests.backends.toy import Toy
from tests.modes import assert_agree, compiled, eager, in_tier
from tests.native import compiled_code_runs
from tests.ops.table import Draw, all_rows

ROWS = all_rows()


@pytest.fixture(autouse=True)
def _toy(register):
    register(Toy)


def seeded(mode, function, inputs):
    tf.random.set_seed(1)
    return mode(function, *inputs)


@pytest.mark.parametrize("row", ROWS, ids=[row.name for row in ROWS])
def test_the_op_table(row):
    inputs = row.inputs(Draw(ROWS.index(row), row.dtypes[0]))
    expected = seeded(eager, row.function, inputs)
    with tf.device("/TOY:0"):
        assert_agree(seeded(eager, row.function, inputs), expected)
        with compiled_code_runs("/device:TOY:0"):
            assert_agree(seeded(compiled, row.function, inputs), expected)


def test_a_loop_with_a_branch_updates_a_variable_on_the_device():
    with tf.device("/TOY:0"):
        total = tf.Variable([0.0, 0.0])

    @tf.function
    def add_even_rows(rows):
        for n in tf.range(tf.shape(rows)[0]):
            if n % 2 == 0:
                total.assign_add(rows[n])

    with in_tier(compiled=True), compiled_code_runs("/device:TOY:0"):
        add_even_rows(np.arange(10, dtype=np.float32).reshape(5, 2))
    assert total.numpy().tolist() == [12, 15]
    assert total.device.endswith("TOY:0")


def test_it_is_listed_and_a_failed_check_is_named():
    assert tf.config.list_logical_devices("TOY") == [("/device:TOY:0", "TOY")]
    with tf.device("/TOY:0"), pytest.raises(tf.errors.InvalidArgumentError, match="Gather"):
        compiled(tf.gather, np.ones(3), np.int32([5]))
