"""Rows for resizing, boxes and candidates. `tests/nn` compares them with TensorFlow."""

import numpy as np

import eagerflow as tf
from eagerflow._src.core.dispatch import apply_multiple
from eagerflow._src.ops.nn.candidates import DRAW_CANDIDATES
from tests.ops.table import Row


def all_candidates(key):
    drawn, _ = apply_multiple(DRAW_CANDIDATES, key, count=9, unique=True, classes=9, law="uniform")
    return tf.sort(drawn)


ROWS = [
    Row(
        "resize",
        lambda x: tf.image.resize(x, [2, 3], "area"),
        lambda x: x.reshape(len(x), 2, 3, 3, 2, 2).mean((2, 4)),
        lambda draw: [draw.array((draw.size(), 6, 6, 2))],
        ("float32",),
        differentiable=False,  # It computes in float32, too coarsely for finite differences.
    ),
    Row(
        "combined_non_max_suppression",
        lambda s: tf.image.combined_non_max_suppression([[[[0, 0, 1, 1]]] * 5], s, 2, 3)[1],
        lambda s: -np.sort(-s.max(1)),
        lambda draw: [draw.array((1, 5, 3))],
        ("float32",),
        differentiable=False,
    ),
    Row(
        "draw_bounding_boxes",
        lambda x: tf.image.draw_bounding_boxes(x, [[[0, 0, 1, 1]]], [[0.0]]),
        lambda x: np.pad(x[:, 1:-1, 1:-1], [(0, 0), (1, 1), (1, 1), (0, 0)]),
        lambda draw: [draw.array((1, 4, 5, 1))],
        ("float32",),
        differentiable=False,
    ),
    Row(
        "non_max_suppression",
        lambda scores: tf.image.non_max_suppression([[0, 0, 1, 1]] * 5, scores, 3),
        lambda scores: scores.argmax(keepdims=True),
        lambda draw: [draw.array((5,))],
        ("float32",),
        differentiable=False,
    ),
    Row(
        "candidates",
        all_candidates,
        lambda key: np.arange(9),
        lambda draw: [draw.array(())],
        ("uint64",),
        differentiable=False,
    ),
]
