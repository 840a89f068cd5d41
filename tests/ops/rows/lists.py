"""Rows for the ops behind TensorArray."""

import numpy as np

import eagerflow as tf
from eagerflow._src.core.dispatch import apply
from eagerflow._src.ops.arrays import lists
from tests.ops.table import Row, of_rank


def last_moved_first(x):
    last = lists.read_item(x, tf.shape(x)[0] - 1)
    return lists.stacked(lists.write_item(x, tf.constant(0), last * 2, None), None)


def first_added_to_itself(x):
    shorter = lists.write_item(lists.new_list(1, x.dtype, None), tf.constant(0), x[0], None)
    return lists.add_lists(shorter, x)


def first_added_to_its_item(x):
    return x + apply(lists.ADD_TO_ITEM, apply(lists.ZERO_ITEMS, x), tf.constant(0), x[0])


def first_doubled(x):
    return np.concatenate([x[:1] * 2, x[1:]])


ROWS = [
    Row("list items", last_moved_first, lambda x: np.concatenate([x[-1:] * 2, x[1:]]), of_rank(3)),
    Row("list sum", first_added_to_itself, first_doubled, of_rank(2)),
    Row("list item sum", first_added_to_its_item, first_doubled, of_rank(3)),
]
