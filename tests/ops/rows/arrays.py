"""Rows for the ops that cut, repeat, pick and scatter."""

import numpy as np

import eagerflow as tf
from eagerflow._src.ops.arrays import blocks, gathering
from tests.ops.table import Row, of_rank, one

KINDS = ("float32", "int32", "bool")
WIDE = ("float32", "float64")


def row(name, function, reference, inputs, dtypes=KINDS, differentiable=True):
    return Row(name, function, reference, inputs, dtypes, differentiable)


def fixed(*shape):
    return lambda draw: [draw.array(shape)]


def matrix(draw):
    return [draw.array(draw.shape(2))]


def with_coordinates(draw):
    x = draw.array((3, 4, draw.size()))
    return [x, draw.indices((3, draw.size(), 2), 3)]


def with_updates(draw):
    x, indices = with_coordinates(draw)
    return [x, indices, draw.array((*indices.shape[:-1], x.shape[-1]))]


def with_mask(draw):
    x = draw.array(draw.shape(3))
    return [x, np.asarray(draw.random.random(x.shape[:2]) < 0.5)]


def with_counts(draw):
    (x,) = matrix(draw)
    return [x, draw.indices(x.shape[0], x.shape[1] + 1)]


def scattered(ufunc):
    def reference(x, indices, updates):
        result = x.copy()
        for place in np.ndindex(indices.shape[:-1]):
            at = tuple(indices[place])
            result[at] = ufunc(result[at], updates[place])
        return result

    return reference


def reversed_prefixes(x, lengths):
    result = x.copy()
    for number, length in enumerate(lengths):
        result[number, :length] = x[number, :length][::-1]
    return result


def first_seen(x):
    values = list(dict.fromkeys(x.tolist()))
    places = np.array([values.index(value) for value in x.tolist()], int)
    return np.array(values), places, np.bincount(places)


def block_rows(x):
    """The four places of each 2 x 2 block."""
    return [x[:, i::2, j::2] for i in range(2) for j in range(2)]


ROWS = [
    row("slice", lambda x: tf.slice(x, [0, 1], [1, -1]), lambda x: x[:1, 1:], of_rank(2)),
    row(
        "slice of a computed size",
        lambda x: tf.slice(x, tf.shape(x) // 3, tf.shape(x) // 2),
        lambda x: x[tuple(slice(n // 3, n // 3 + n // 2) for n in x.shape)],
        matrix,
    ),
    row(
        "slice at a place in the data",
        lambda x, i: tf.slice(x, [1, i[0]], [2, 2]),
        lambda x, i: x[1:3, i[0] : i[0] + 2],
        lambda draw: [draw.array((3, 5)), draw.indices(1, 4)],
    ),
    row(
        "strided_slice",
        lambda x: tf.strided_slice(x, [0, 0, -1], [0, 0, 0], [1, 1, -2], 0, 4, 0, 2, 1),
        lambda x: x[0, None, -1::-2],
        of_rank(3),
    ),
    row(
        "pad",
        lambda x, v: tf.pad(x, [[1, 0], [2, 3]], constant_values=v),
        lambda x, v: np.pad(x, [[1, 0], [2, 3]], constant_values=v),
        lambda draw: [*matrix(draw), draw.array(())],
    ),
    row(
        "pad by a computed amount",
        lambda x: tf.pad(x, [[0, 24 - tf.shape(x)[0]], [1, 0]]),
        lambda x: np.pad(x, [[0, 24 - len(x)], [1, 0]]),
        matrix,
    ),
    *[
        row(
            f"pad {mode}",
            lambda x, mode=mode: tf.pad(x, [[1, 2], [0, 3]], mode),
            lambda x, mode=mode: np.pad(x, [[1, 2], [0, 3]], mode),
            fixed(3, 4),
        )
        for mode in ("reflect", "symmetric")
    ],
    row("tile", lambda x: tf.tile(x, [2, 3]), lambda x: np.tile(x, [2, 3]), matrix),
    row("repeat", lambda x: tf.repeat(x, 2, 0), lambda x: np.repeat(x, 2, 0), matrix),
    row(
        "repeat by counts",
        lambda x, n: tf.repeat(x, n, 0),
        lambda x, n: x.repeat(n, 0),
        with_counts,
    ),
    row("reverse", lambda x: tf.reverse(x, [0, -1]), lambda x: x[::-1, :, ::-1], of_rank(3)),
    row(
        "reverse_sequence",
        lambda x, n: tf.reverse_sequence(x, n, 1),
        reversed_prefixes,
        with_counts,
    ),
    row(
        "roll",
        lambda x: tf.roll(x, [2, -13], [0, 1]),
        lambda x: np.roll(x, [2, -13], [0, 1]),
        matrix,
    ),
    row("gather_nd", tf.gather_nd, lambda x, i: x[i[..., 0], i[..., 1]], with_coordinates),
    row(
        "gather_nd in batches",
        lambda x, i: tf.gather_nd(x, tf.reshape(i, [3, -1, 1]), 1),
        lambda x, i: x[np.arange(3)[:, None], i.reshape(3, -1)],
        with_coordinates,
    ),
    row(
        "scatter_nd",
        lambda x, i, u: tf.scatter_nd(i, u, tf.shape(x)),
        lambda x, i, u: scattered(np.add)(np.zeros_like(x), i, u),
        with_updates,
    ),
    *[
        row(
            f"tensor_scatter_nd_{name}",
            getattr(tf, f"tensor_scatter_nd_{name}"),
            scattered(ufunc),
            with_updates,
            (*WIDE, "int32"),
        )
        for name, ufunc in [
            ("update", lambda old, new: new),
            ("sub", np.subtract),
            ("max", np.maximum),
            ("min", np.minimum),
        ]
    ],
    row(
        "scatter that replaces",
        lambda x, i, u: gathering.scatter(x, i, u),
        lambda x, i, u: scattered(lambda old, new: new)(x, i[:, None], u),
        lambda draw: [draw.array((3, 2)), draw.indices(5, 3), draw.array((5, 2))],
    ),
    row("where of one argument", tf.where, np.argwhere, one, KINDS, False),
    row("boolean_mask", tf.boolean_mask, lambda x, mask: x[mask], with_mask),
    row(
        "sequence_mask",
        lambda _, n: tf.sequence_mask(n),
        lambda _, n: np.arange(n.max(initial=0)) < n[:, None],
        with_counts,
        ("int32",),
        False,
    ),
    row(
        "unique",
        lambda x: list(tf.unique_with_counts(x)),
        first_seen,
        of_rank(1),
        ("int32",),
        False,
    ),
    row(
        "partition and stitch",
        lambda x, n: tf.dynamic_stitch(
            tf.dynamic_partition(tf.range(tf.size(n)), n % 2, 2), tf.dynamic_partition(x, n % 2, 2)
        ),
        lambda x, n: x,
        with_counts,
    ),
    row(
        "eye",
        lambda x: tf.eye(tf.shape(x)[0], 3, [2], x.dtype),
        lambda x: np.stack([np.eye(len(x), 3)] * 2),
        matrix,
        KINDS,
        False,
    ),
    row(
        "linspace",
        lambda x: tf.linspace(x, 3.0, 4, axis=-1),
        lambda x: np.linspace(x, 3.0, 4, axis=-1),
        one,
        WIDE,
    ),
    row(
        "meshgrid",
        lambda x: tf.meshgrid(x, x[1:], x[:2]),
        lambda x: np.meshgrid(x, x[1:], x[:2]),
        of_rank(1),
    ),
    row(
        "broadcast_dynamic_shape",
        lambda x: tf.broadcast_dynamic_shape(tf.shape(x), [2, 1, 1]),
        lambda x: np.array([2, *x.shape]),
        matrix,
        ("int32",),
        False,
    ),
    row(
        "unravel_index",
        lambda _, n: tf.unravel_index(n, [4, 3, 2]),
        lambda _, n: np.stack(np.unravel_index(n, [4, 3, 2])),
        with_counts,
        ("int32",),
        False,
    ),
    row(
        "space_to_depth",
        lambda x: blocks.space_to_depth(x, 2),
        lambda x: np.concatenate(block_rows(x), -1),
        fixed(2, 4, 6, 3),
    ),
    row(
        "depth_to_space",
        lambda x: block_rows(blocks.depth_to_space(x, 2)),
        lambda x: np.split(x, 4, -1),
        fixed(2, 2, 3, 8),
    ),
    row(
        "space_to_batch",
        lambda x: tf.space_to_batch(x, [2, 2], [[1, 0], [0, 0]]),
        lambda x: np.concatenate(block_rows(np.pad(x, [[0, 0], [1, 0], [0, 0], [0, 0]]))),
        fixed(2, 3, 6, 2),
    ),
    row(
        "batch_to_space",
        lambda x: block_rows(tf.batch_to_space(x, [2, 2], [[0, 2], [0, 0]])),
        lambda x: np.split(x[:, :-1], 4),
        fixed(8, 3, 2, 1),
    ),
    row(
        "saturate_cast",
        lambda x: tf.saturate_cast(x * 100, tf.int8),
        lambda x: np.clip(x * 100, -128, 127).astype(np.int8),
        one,
        ("float64", "int32"),
        False,
    ),
    row(
        "bitcast",
        lambda x: [tf.bitcast(x, tf.uint32), tf.bitcast(tf.bitcast(x, tf.uint8), tf.int32)],
        lambda x: [x.view(np.uint32), x],
        one,
        ("int32",),
        False,
    ),
]
