"""Activations, losses, convolutions, pooling and normalisation: values and gradients."""

import numpy as np
from casekit import f32, positive, raises, rand, with_grads

AROUND_ZERO = f32([-7, -1.5, -0.25, 0.25, 1.5, 7])


def conv2d(tf, image_shape, filter_shape, *args, **kwargs):
    return with_grads(
        tf,
        lambda x, w: tf.nn.conv2d(x, w, *args, **kwargs),
        rand(1, *image_shape),
        rand(2, *filter_shape) / 2,
    )


def case_rectifiers_at_their_corners(tf):
    return [
        with_grads(tf, op, f32([-1, 0, 3, 6, 7])) for op in (tf.nn.relu, tf.nn.relu6)
    ], tf.nn.relu([-2, 2])


def case_leaky_relu_default_slope(tf):
    return with_grads(tf, tf.nn.leaky_relu, f32([-2, 0, 2])), with_grads(
        tf, lambda x: tf.nn.leaky_relu(x, 1.5), AROUND_ZERO
    )


def case_smooth_activations(tf):
    return {
        name: with_grads(tf, getattr(tf.nn, name), AROUND_ZERO)
        for name in ("elu", "selu", "softsign", "softplus", "silu", "sigmoid", "tanh")
    }


def case_gelu(tf):
    return with_grads(tf, tf.nn.gelu, AROUND_ZERO), with_grads(
        tf, lambda x: tf.nn.gelu(x, approximate=True), AROUND_ZERO
    )


def case_activations_at_extremes(tf):
    x = f32([-1000, -100, 100, 1000])
    return [
        with_grads(tf, op, x)
        for op in (tf.sigmoid, tf.nn.softplus, tf.math.log_sigmoid, tf.tanh, tf.nn.elu)
    ], tf.nn.softplus(-20.0) * 1e9


def case_softmax(tf):
    return [
        with_grads(tf, lambda x: tf.nn.softmax(x, axis), rand(3, 2, 3, 2)) for axis in (None, 0, 1)
    ]


def case_log_softmax(tf):
    return [
        with_grads(tf, lambda x: tf.nn.log_softmax(x, axis), rand(4, 2, 3)) for axis in (None, 0)
    ]


def case_softmax_with_extreme_logits(tf):
    x = f32([[1000, 0, -1000], [-1e9, 2, 1], [-5000, -5000, -5000]])
    return (
        with_grads(tf, tf.nn.softmax, x),
        with_grads(tf, tf.nn.log_softmax, x),
        tf.nn.softmax([0.0, -np.inf]),
    )


def case_softmax_cross_entropy_reaches_labels_too(tf):
    return with_grads(
        tf,
        tf.nn.softmax_cross_entropy_with_logits,
        f32([[0, 1, 0], [0.2, 0.3, 0.5]]),
        rand(5, 2, 3),
    )


def case_softmax_cross_entropy_along_an_axis(tf):
    labels = tf.one_hot([[0, 2], [1, 1]], 3, axis=1)
    return with_grads(
        tf, lambda z: tf.nn.softmax_cross_entropy_with_logits(labels, z, axis=1), rand(6, 2, 3, 2)
    )


def case_sparse_softmax_cross_entropy(tf):
    return (
        with_grads(
            tf,
            lambda z: tf.nn.sparse_softmax_cross_entropy_with_logits([[2, 0], [1, 1]], z),
            rand(7, 2, 2, 3),
        ),
        tf.nn.sparse_softmax_cross_entropy_with_logits(np.int64(1), [1.0, 2.0]),
    )


def case_sparse_softmax_cross_entropy_errors(tf):
    loss = tf.nn.sparse_softmax_cross_entropy_with_logits
    return raises(tf, loss, [3], tf.ones([1, 3])), raises(tf, loss, [0, 1, 0], tf.ones([2, 3]))


def case_cross_entropies_with_extreme_logits(tf):
    z = f32([[500, -500, 0], [500, -500, 0]])
    return (
        with_grads(tf, lambda t: tf.nn.sparse_softmax_cross_entropy_with_logits([0, 1], t), z),
        with_grads(
            tf, lambda t: tf.nn.softmax_cross_entropy_with_logits(tf.one_hot([0, 1], 3), t), z
        ),
    )


def case_sigmoid_cross_entropy_at_zero_and_extremes(tf):
    return with_grads(
        tf,
        tf.nn.sigmoid_cross_entropy_with_logits,
        f32([1, 0, 1, 0, 0.3, 1]),
        f32([0, 0, -300, 300, 1.5, 300]),
    )


def case_weighted_cross_entropy(tf):
    return with_grads(
        tf,
        lambda z: tf.nn.weighted_cross_entropy_with_logits(f32([1, 0, 1, 0.5]), z, 3.0),
        f32([-200, 200, 0.5, -1]),
    )


def case_l2_loss_and_bias_add(tf):
    return (
        with_grads(tf, tf.nn.l2_loss, rand(8, 2, 2)),
        with_grads(tf, tf.nn.bias_add, rand(9, 2, 2, 3), rand(10, 3)),
        with_grads(
            tf, lambda x, b: tf.nn.bias_add(x, b, "NCHW"), rand(11, 1, 2, 2, 3), rand(12, 2)
        ),
    )


def case_conv2d_valid(tf):
    return conv2d(tf, (2, 4, 5, 2), (3, 2, 2, 3), 1, "VALID")


def case_conv2d_same_with_even_filter(tf):
    return conv2d(tf, (1, 4, 3, 2), (2, 4, 2, 2), [1, 1, 1, 1], "SAME")


def case_conv2d_same_strided_pads_the_end_first(tf):
    return conv2d(tf, (1, 6, 5, 1), (3, 3, 1, 2), 2, "SAME")


def case_conv2d_valid_strided_leaves_a_remainder(tf):
    return conv2d(tf, (1, 6, 7, 2), (3, 2, 2, 1), [1, 2, 3, 1], "VALID")


def case_conv2d_stride_larger_than_filter(tf):
    return conv2d(tf, (1, 5, 6, 2), (1, 1, 2, 2), 3, "SAME")


def case_conv2d_dilated(tf):
    return conv2d(tf, (1, 5, 6, 1), (2, 3, 1, 2), 1, "SAME", dilations=[3, 2]), conv2d(
        tf, (1, 6, 5, 1), (3, 2, 1, 1), 1, "VALID", dilations=2
    )


def case_conv2d_explicit_padding(tf):
    return conv2d(tf, (1, 3, 3, 1), (2, 2, 1, 2), 1, [[0, 0], [2, 0], [0, 1], [0, 0]])


def case_conv2d_channel_mismatch(tf):
    return raises(tf, tf.nn.conv2d, tf.ones([1, 4, 4, 3]), tf.ones([2, 2, 2, 1]), 1, "SAME")


def case_conv1d(tf):
    return [
        with_grads(
            tf,
            lambda x, w: tf.nn.conv1d(x, w, stride, padding, dilations=rate),
            rand(13, 2, 7, 2),
            rand(14, 2, 2, 2),
        )
        for stride, padding, rate in [(1, "VALID", 1), (2, "SAME", 1), (1, "SAME", 3)]
    ]


def case_conv3d(tf):
    return with_grads(
        tf,
        lambda x, w: tf.nn.conv3d(x, w, [1, 1, 2, 1, 1], "SAME"),
        rand(15, 1, 2, 3, 3, 1),
        rand(16, 2, 2, 2, 1, 2),
    )


def case_conv2d_transpose_same_to_odd_and_even_sizes(tf):
    return [
        with_grads(
            tf,
            lambda x, w: tf.nn.conv2d_transpose(x, w, [1, h, 4, 1], 2, "SAME"),
            rand(17, 1, 3, 2, 2),
            rand(18, 3, 3, 1, 2),
        )
        for h in (5, 6)
    ]


def case_conv2d_transpose_valid(tf):
    return with_grads(
        tf,
        lambda x, w: tf.nn.conv2d_transpose(x, w, [1, 6, 4, 2], [1, 2, 2, 1], "VALID"),
        rand(19, 1, 2, 2, 1),
        rand(20, 3, 2, 2, 1),
    )


def case_depthwise_conv2d_with_multiplier(tf):
    return [
        with_grads(
            tf,
            lambda x, w: tf.nn.depthwise_conv2d(x, w, [1, s, s, 1], padding),
            rand(21, 1, 4, 5, 2),
            rand(22, 3, 2, 2, 2),
        )
        for s, padding in [(1, "VALID"), (2, "SAME")]
    ]


def case_separable_conv2d(tf):
    return with_grads(
        tf,
        lambda x, d, p: tf.nn.separable_conv2d(x, d, p, [1, 1, 1, 1], "SAME"),
        rand(23, 1, 3, 3, 2),
        rand(24, 2, 2, 2, 2),
        rand(25, 1, 1, 4, 1),
    )


def case_max_pool_valid_and_overlapping(tf):
    return [
        with_grads(tf, lambda x: tf.nn.max_pool2d(x, k, s, "VALID"), rand(26, 1, 5, 4, 2))
        for k, s in [(2, 2), (3, 1)]
    ]


def case_max_pool_same_never_picks_padding(tf):
    return with_grads(
        tf,
        lambda x: tf.nn.max_pool(x, [1, 3, 2, 1], [1, 2, 2, 1], "SAME"),
        -positive(27, 1, 5, 3, 1),
    )


def case_max_pool_tie_gives_gradient_to_one_element(tf):
    result = with_grads(
        tf, lambda x: tf.nn.max_pool2d(x, 2, 2, "VALID"), np.ones((1, 2, 2, 1), np.float32)
    )
    return result["value"], tf.sort(tf.reshape(result["grads"][0], [-1]))


def case_avg_pool_same_does_not_count_padding(tf):
    return [
        with_grads(tf, lambda x: tf.nn.avg_pool2d(x, 3, 2, padding), rand(28, 1, 5, 4, 1))
        for padding in ("SAME", "VALID")
    ]


def case_pooling_in_one_dimension(tf):
    return [
        with_grads(tf, lambda x: pool(x, 3, 2, "SAME"), rand(29, 1, 6, 2))
        for pool in (tf.nn.max_pool1d, tf.nn.avg_pool1d)
    ]


def case_moments(tf):
    x = rand(30, 3, 2, 2)
    return (
        with_grads(tf, lambda t: tf.stack(tf.nn.moments(t, [0, 1])), x),
        tf.nn.moments(x, [-1], keepdims=True),
        tf.nn.moments(tf.constant([10000.0, 10001.0]), [0]),
    )


def case_batch_normalization(tf):
    def normalise(x, offset, scale):
        return tf.nn.batch_normalization(x, *tf.nn.moments(x, [0]), offset, scale, 1e-3)

    return with_grads(
        tf, normalise, rand(31, 4, 2), rand(32, 2), rand(33, 2)
    ), tf.nn.batch_normalization(rand(34, 2, 2), 1.0, 4.0, None, None, 0.5)


def case_local_response_normalization(tf):
    return with_grads(
        tf, lambda x: tf.nn.local_response_normalization(x, 1, 2.0, 0.3, 0.75), rand(35, 1, 1, 2, 4)
    )


def case_l2_normalize(tf):
    return (
        [
            with_grads(tf, lambda x: tf.nn.l2_normalize(x, axis), rand(36, 2, 3))
            for axis in (None, 1)
        ],
        tf.math.l2_normalize([0.0, 0.0]),
        tf.math.l2_normalize([1e-8, 0.0]),
    )


def case_embedding_lookup(tf):
    table = rand(37, 4, 3)
    return with_grads(
        tf, lambda t: tf.nn.embedding_lookup(t, tf.constant([[3, 0], [3, 1]])), table
    ), tf.nn.embedding_lookup(table, tf.constant([0, 2]), max_norm=1.0)


def case_in_top_k_counts_ties(tf):
    return tf.math.in_top_k([1, 2, 0], [[0.4, 0.4, 0.2], [0.5, 0.3, 0.2], [0.1, 0.8, 0.1]], 1)


def case_dropout_statistics_and_gradient(tf):
    tf.random.set_seed(1)
    x = tf.ones([200, 200])
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = tf.nn.dropout(x, 0.2)
    return (
        np.unique(y),
        abs(np.mean(y.numpy() == 0) - 0.2) < 0.015,
        np.allclose(tape.gradient(y, x), y),
    )


def case_dropout_noise_shape_and_rates(tf):
    y = tf.nn.dropout(tf.ones([100, 5]), 0.5, noise_shape=[100, 1]).numpy()
    return (
        (y == y[:, :1]).all(),
        np.unique(y),
        tf.nn.dropout(tf.constant([1.0, 2.0]), 0.0),
        raises(tf, tf.nn.dropout, tf.ones([2]), 1.5),
    )
