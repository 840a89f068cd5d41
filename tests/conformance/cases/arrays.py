"""Reshaping, joining, gathering and scattering: values and gradients."""

import numpy as np
from casekit import count, f32, raises, rand, with_grads


def case_reshape(tf):
    return (
        with_grads(tf, lambda x: tf.reshape(x, [-1, 2]), rand(1, 2, 3)),
        tf.reshape([7], []),
        tf.reshape(7, [1, 1]),
        tf.reshape(tf.zeros([0, 4]), [-1, 2]),
    )


def case_reshape_with_tensors_in_the_shape(tf):
    x = tf.constant(count(2, 3, 2))
    return (
        tf.reshape(x, [tf.shape(x)[0], -1]),
        tf.reshape(x, tf.constant([4, 3], tf.int64)),
        tf.reshape(x, x.shape[::-1]),
    )


def case_reshape_errors(tf):
    return (
        raises(tf, tf.reshape, tf.range(6), [4, 2]),
        raises(tf, tf.reshape, tf.range(6), [4, -1]),
        raises(tf, tf.reshape, tf.range(6), [-1, -1]),
    )


def case_expand_dims_and_squeeze(tf):
    x = tf.constant(count(1, 2, 1))
    return (
        tf.expand_dims(x, -1),
        tf.expand_dims(x, -4),
        tf.squeeze(x),
        tf.squeeze(x, -1),
        tf.squeeze(x, [0]),
        raises(tf, tf.squeeze, x, 1),
    )


def case_transpose(tf):
    return with_grads(tf, tf.transpose, rand(2, 2, 3, 1)), with_grads(
        tf, lambda x: tf.transpose(x, [1, 2, 0]), rand(3, 2, 3, 2)
    )


def case_concat(tf):
    return (
        with_grads(
            tf,
            lambda a, b, c: tf.concat([a, b, c, a], -1),
            rand(4, 2, 1),
            rand(5, 2, 0),
            rand(6, 2, 2),
        ),
        tf.concat([[1, 2], tf.constant([3], tf.int64)], 0),
    )


def case_concat_and_stack_shape_errors(tf):
    return raises(tf, tf.concat, [tf.ones([2, 2]), tf.ones([2, 3])], 0), raises(
        tf, tf.stack, [tf.ones([2]), tf.ones([3])]
    )


def case_stack(tf):
    return [
        with_grads(tf, lambda a, b: tf.stack([a, b], axis), rand(7, 2, 3), rand(8, 2, 3))
        for axis in (0, 1, -1)
    ], tf.stack([1, tf.constant(2.0)])


def case_unstack_with_unused_outputs(tf):
    return tf.unstack(count(2, 3), axis=-1), with_grads(
        tf, lambda x: tf.unstack(x)[1], rand(9, 3, 2)
    )


def case_split_takes_sizes_not_positions(tf):
    x = tf.constant(count(2, 6))
    return (
        tf.split(x, 3, 1),
        tf.split(x, [1, -1, 2], -1),
        tf.split(x, 1),
        raises(tf, tf.split, x, 4, 1),
    )


def case_split_gradient(tf):
    def outer_parts(x):
        first, _, last = tf.split(x, [2, 1, 2])
        return first * last

    return with_grads(tf, outer_parts, rand(10, 5))


def case_slice(tf):
    return with_grads(tf, lambda x: tf.slice(x, [1, 1], [-1, 2]), rand(11, 3, 4)), raises(
        tf, tf.slice, tf.range(3), [2], [2]
    )


def case_strided_slice(tf):
    return (
        with_grads(tf, lambda x: x[::-2, None, 1:3] + x[0, 1], rand(12, 3, 4)),
        tf.strided_slice(count(3, 4), [0, 3], [3, 0], [2, -1]),
        tf.strided_slice(count(3, 4), [1, 2], [2, 0], end_mask=2, shrink_axis_mask=1),
    )


def case_gather_adds_gradients_of_repeats(tf):
    return with_grads(tf, lambda x: tf.gather(x, [2, 0, 2]), rand(13, 4, 2))


def case_gather_along_an_axis(tf):
    x = rand(14, 2, 3, 2)
    return with_grads(tf, lambda t: tf.gather(t, [[2, 1], [1, 1]], axis=1), x), with_grads(
        tf, lambda t: tf.gather(t, 1, axis=-1), x
    )


def case_gather_with_batch_dims(tf):
    x = rand(15, 2, 3, 4)
    return (
        with_grads(tf, lambda t: tf.gather(t, [2, 0], batch_dims=1), x),
        with_grads(tf, lambda t: tf.gather(t, [[3, 3], [0, 1]], axis=2, batch_dims=1), x),
        tf.gather(x, tf.argsort(x), batch_dims=-1),
    )


def case_gather_out_of_range_and_empty(tf):
    return (
        raises(tf, tf.gather, [1, 2, 3], [3]),
        tf.gather(count(3, 2), tf.zeros([0], tf.int32)),
        tf.gather(["a", "b"], [1, 1, 0]),
    )


def case_gather_nd(tf):
    x = rand(16, 2, 3, 2)
    return [
        with_grads(tf, lambda t: tf.gather_nd(t, i), x)
        for i in ([[0, 1, 1], [1, 2, 0], [0, 1, 1]], [[[1, 0]], [[0, 2]]], [[1]])
    ], tf.gather_nd(x, [1])


def case_gather_nd_with_batch_dims(tf):
    return with_grads(
        tf,
        lambda x: tf.gather_nd(x, [[[2, 1], [0, 0]], [[1, 1], [1, 1]]], batch_dims=1),
        rand(17, 2, 3, 2),
    )


def case_scatter_nd_sums_duplicates(tf):
    return with_grads(
        tf, lambda u: tf.scatter_nd([[3], [1], [3]], u, [4, 2]), rand(18, 3, 2)
    ), tf.scatter_nd([[0, 1], [1, 0]], [5, 6], [2, 2])


def case_tensor_scatter_nd(tf):
    return [
        with_grads(tf, lambda x, u: op(x, [[0, 2], [1, 0]], u), rand(19, 2, 3), rand(20, 2))
        for op in (tf.tensor_scatter_nd_update, tf.tensor_scatter_nd_add, tf.tensor_scatter_nd_sub)
    ]


def case_pad_constant(tf):
    return with_grads(
        tf, lambda x: tf.pad(x, [[1, 0], [1, 2]], constant_values=-3), rand(21, 2, 2)
    ), tf.pad([1, 2], [[0, 2]])


def case_pad_reflect_and_symmetric(tf):
    return [
        with_grads(tf, lambda x: tf.pad(x, [[1, 1], [2, 1]], mode), rand(22, 2, 3))
        for mode in ("REFLECT", "symmetric")
    ]


def case_tile(tf):
    return with_grads(tf, lambda x: tf.tile(x, [2, 3]), rand(23, 2, 2)), tf.tile([[1, 2]], [0, 2])


def case_repeat(tf):
    return (
        with_grads(tf, lambda x: tf.repeat(x, [2, 0, 1], axis=1), rand(24, 2, 3)),
        tf.repeat(count(2, 2), 2),
        tf.repeat(5, 3),
    )


def case_broadcast_to(tf):
    return (
        with_grads(tf, lambda x: tf.broadcast_to(x, [2, 2, 3]), rand(25, 2, 1)),
        raises(tf, tf.broadcast_to, [1, 2], [3]),
        tf.broadcast_dynamic_shape([2, 1, 3], [4, 1]),
    )


def case_where_broadcasts(tf):
    return (
        with_grads(tf, lambda a, b: tf.where([True, False, True], a, b), rand(26, 2, 1), f32(4)),
        tf.where([True, False], 1, 0),
        tf.where([True, False], 1.0, 0),
    )


def case_where_gives_coordinates(tf):
    return (
        tf.where([[True, False], [True, True]]),
        tf.where([0.0, 2.0, 3.0]),
        tf.where([[False, False]]),
    )


def case_one_hot(tf):
    return (
        tf.one_hot([0, 2, -1, 3], 3),
        tf.one_hot([[0, 1]], 3, axis=0),
        tf.one_hot(1, 2, on_value=5, off_value=-1),
        tf.one_hot([1], 2, dtype=tf.int64),
        tf.one_hot(np.array([1], np.uint8), 2, True, False),
    )


def case_boolean_mask(tf):
    x = rand(27, 2, 3, 2)
    return (
        with_grads(
            tf, lambda t: tf.boolean_mask(t, [[True, False, True], [False, True, False]]), x
        ),
        with_grads(tf, lambda t: tf.boolean_mask(t, [False, True, True], axis=1), x),
    )


def case_sequence_mask(tf):
    return tf.sequence_mask([1, 0, 3]), tf.sequence_mask([[2], [5]], 3, tf.float32)


def case_unique_keeps_first_seen_order(tf):
    found = tf.unique([9, 2, 9, 5, 2])
    return found.y, found.idx, tuple(tf.unique_with_counts(["b", "a", "b"], tf.int64))


def case_roll(tf):
    return with_grads(tf, lambda x: tf.roll(x, [1, -4], [0, 1]), rand(28, 2, 3)), tf.roll(
        tf.range(4), 1, -1
    )


def case_reverse(tf):
    return (
        with_grads(tf, lambda x: tf.reverse(x, [0, -1]), rand(29, 2, 2, 2)),
        with_grads(
            tf,
            lambda x: tf.reverse_sequence(x, [3, 0, 4], seq_axis=1, batch_axis=0),
            rand(30, 3, 4),
        ),
    )


def case_meshgrid(tf):
    return tf.meshgrid([1, 2, 3], [4, 5]), tf.meshgrid([1, 2, 3], [4, 5], indexing="ij")


def case_partition_and_stitch(tf):
    return (
        tf.dynamic_partition([10, 20, 30, 40], [2, 0, 2, 0], 3),
        with_grads(
            tf,
            lambda a, b: tf.dynamic_stitch([[2, 0], [1]], [a, b]),
            rand(31, 2, 2),
            rand(32, 1, 2),
        ),
    )


def case_space_and_depth(tf):
    return with_grads(
        tf, lambda x: tf.nn.space_to_depth(x, 2), rand(33, 1, 2, 4, 2)
    ), tf.nn.depth_to_space(count(1, 1, 2, 8), 2)


def case_ensure_shape(tf):
    return tf.ensure_shape(tf.ones([2, 1]), [None, 1]), raises(
        tf, tf.ensure_shape, tf.ones([2, 1]), [None, 2]
    )
