"""Rows for the ops behind TensorArray."""

import numpy as np

import eagerflow as tf
from eagerflow.ops import lists
from tests.ops.table import Row, of_rank


def last_moved_first(x):
    last = lists.read_item(x, tf.shape(x)[0] - 1)
    return lists.stacked(lists.write_item(x, tf.constant(0), last * 2, None), None)


ROWS = [
    Row("list items", last_moved_first, lambda x: np.concatenate([x[-1:] * 2, x[1:]]), of_rank(3))
]
