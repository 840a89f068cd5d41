"""TF1 building blocks: tf.layers, RNN cells, sampled losses and v1 argument spellings."""

import zlib

import numpy as np
from casekit import count, dense, dims, evaluate, f32, names, positive, raises, rand


def load(tf, sess):
    """Give each trainable variable values that depend only on its name and shape."""
    sess.run(tf.global_variables_initializer())
    for v in tf.trainable_variables():
        sess.run(v.assign(rand(zlib.crc32(v.name.encode()), *dims(v)) / 3))


def run(tf, fetches, feeds=None):
    """`fetches` under fixed weights, with every variable's name and shape."""
    with tf.Session() as sess:
        load(tf, sess)
        return {
            "value": sess.run(fetches, feeds),
            "variables": [(v.name, dims(v)) for v in tf.global_variables()],
        }


def grads(tf, y, *inputs):
    """The gradient of the sum of sin(y) for `inputs` and every trainable variable."""
    return [dense(tf, g) for g in tf.gradients(tf.sin(y), [*inputs, *tf.trainable_variables()])]


def one_step(tf, cell, state):
    x = tf.constant(rand(1, 2, 3))
    output, new_state = cell(x, state)
    return run(tf, [output, new_state, grads(tf, output, x)]), cell.state_size, cell.output_size


def lstm_state(tf, c_size, h_size):
    return tf.nn.rnn_cell.LSTMStateTuple(
        tf.constant(rand(2, 2, c_size)), tf.constant(rand(3, 2, h_size))
    )


def case_dense(tf):
    x = tf.placeholder(tf.float32, [None, 2, 3])
    hidden = tf.layers.dense(x, 4, activation=tf.nn.relu)
    y = tf.layers.dense(tf.layers.dense(hidden, 3, use_bias=False), 2, name="head")
    return (
        run(tf, [y, grads(tf, y, x)], {x: rand(4, 2, 2, 3)}),
        dims(y),
        raises(tf, tf.layers.dense, tf.placeholder(tf.float32, [2, None]), 1),
    )


def case_dense_initializers_regularizers_and_trainable(tf):
    x = tf.ones([1, 100])
    tf.layers.dense(x, 50, name="default")
    y = tf.layers.dense(
        x,
        2,
        kernel_initializer=tf.constant_initializer(0.1),
        bias_initializer=tf.ones_initializer(),
        kernel_regularizer=tf.nn.l2_loss,
        bias_regularizer=tf.reduce_sum,
        name="set",
    )
    with tf.variable_scope("scope", initializer=tf.constant_initializer(0.5)):
        inherited = tf.layers.dense(x, 1, trainable=False)
    kernel, bias = evaluate(tf, tf.global_variables("default"))
    return (
        bool(0.19 < abs(kernel).max() <= 0.2001),
        bool(bias.any()),
        names(tf.trainable_variables()),
        evaluate(tf, [y, inherited, tf.losses.get_regularization_losses()]),
    )


def case_layers_share_through_names_and_scopes(tf):
    def network(x, reuse):
        with tf.variable_scope("net", reuse=reuse):
            return tf.layers.dense(tf.layers.dense(x, 3, tf.tanh), 1)

    x = tf.constant(rand(5, 2, 2))
    outputs = [
        network(x, False),
        network(x * 2, True),
        network(x, tf.AUTO_REUSE),
        tf.layers.dense(x, 1, name="fc"),
        tf.layers.dense(-x, 1, name="fc", reuse=True),
    ]
    with tf.variable_scope("fc", reuse=True):
        outputs.append(tf.get_variable("kernel"))
    return (
        run(tf, outputs),
        raises(tf, network, x, False),
        raises(tf, tf.layers.dense, x, 1, name="fc"),
        raises(tf, tf.layers.dense, x, 1, name="absent", reuse=True),
    )


def case_layer_objects_keep_their_variables(tf):
    layer = tf.layers.Dense(2, activation=tf.tanh)
    before, x = len(layer.variables), tf.constant(rand(6, 2, 3))
    with tf.variable_scope("first"):
        a = layer(x)
    with tf.variable_scope("second"):
        b = layer.apply(x * 2)
    return before, run(tf, [a, b, layer.kernel]), names(layer.trainable_variables)


def case_conv2d(tf):
    x = tf.placeholder(tf.float32, [None, 5, 6, 2])
    made = [
        tf.layers.conv2d(x, 2, 3),
        tf.layers.conv2d(x, 1, [2, 3], strides=2, padding="same", activation=tf.nn.relu),
        tf.layers.conv2d(x, 1, 2, dilation_rate=2, use_bias=False, padding="VALID"),
    ]
    total = tf.concat([tf.reshape(y, [-1]) for y in made], 0)
    return run(tf, [made, grads(tf, total, x)], {x: rand(7, 1, 5, 6, 2)}), [dims(y) for y in made]


def case_conv2d_transpose(tf):
    x = tf.placeholder(tf.float32, [None, 2, 3, 2])
    made = [
        tf.layers.conv2d_transpose(x, 1, 3, strides=2),
        tf.layers.conv2d_transpose(x, 3, 3, strides=2, padding="same"),
        tf.layers.conv2d_transpose(x, 1, (1, 2), strides=(2, 3)),
    ]
    total = tf.concat([tf.reshape(y, [-1]) for y in made], 0)
    return run(tf, [made, grads(tf, total, x)], {x: rand(8, 1, 2, 3, 2)}), [dims(y) for y in made]


def case_conv1d_and_separable_conv2d(tf):
    sequence, image = tf.constant(rand(9, 1, 6, 2)), tf.constant(rand(10, 1, 4, 4, 2))
    line = tf.layers.conv1d(sequence, 3, 2, padding="same")
    return run(
        tf,
        [
            line,
            tf.layers.max_pooling1d(line, 2, 2),
            tf.layers.separable_conv2d(image, 3, 3, depth_multiplier=2),
        ],
    )


def case_pooling_and_flatten(tf):
    x = tf.placeholder(tf.float32, [None, 5, 5, 2])
    made = [
        tf.layers.max_pooling2d(x, 2, 2),
        tf.layers.max_pooling2d(x, [3, 2], [2, 3], padding="same"),
        tf.layers.average_pooling2d(x, 2, 2, "same"),
    ]
    made += [tf.layers.flatten(made[0]), tf.layers.flatten(x[:, 0, 0, 0])]
    return evaluate(tf, made, {x: rand(11, 2, 5, 5, 2)}), [dims(y) for y in made]


def case_small_convolutional_network_trains(tf):
    x, labels = tf.placeholder(tf.float32, [None, 36]), tf.placeholder(tf.int32, [None])
    h = tf.layers.conv2d(tf.reshape(x, [-1, 6, 6, 1]), 3, 3, padding="same", activation=tf.nn.relu)
    logits = tf.layers.dense(tf.layers.flatten(tf.layers.max_pooling2d(h, 2, 2)), 3)
    loss = tf.losses.sparse_softmax_cross_entropy(labels, logits)
    train = tf.train.MomentumOptimizer(0.02, 0.9).minimize(loss)
    with tf.Session() as sess:
        load(tf, sess)
        return np.array(
            [
                sess.run([loss, train], {x: rand(12, 6, 36), labels: [0, 1, 2, 2, 1, 0]})[0]
                for _ in range(6)
            ]
        )


def case_dropout_layer_is_off_unless_training(tf):
    x, training = tf.ones([100, 100]), tf.placeholder(tf.bool, [])
    made = [
        tf.layers.dropout(x, 0.2),
        tf.layers.dropout(x, 0.2, training=True),
        tf.layers.dropout(x, training=training),
    ]
    return [
        [
            (np.unique(y), round(float((y == 0).mean()), 1))
            for y in evaluate(tf, made, {training: flag})
        ]
        for flag in (False, True)
    ]


def case_nn_dropout_takes_keep_prob(tf):
    x, keep = tf.ones([100, 100]), tf.placeholder(tf.float32)
    fed = tf.nn.dropout(x, keep)
    made = [tf.nn.dropout(x, 0.8), tf.nn.dropout(x, keep_prob=0.1), tf.nn.dropout(x, rate=0.8), fed]
    values, gradient, rows = evaluate(
        tf,
        [made, tf.gradients(fed, x)[0], tf.nn.dropout(x, 0.5, noise_shape=[100, 1])],
        {keep: 0.5},
    )
    return (
        [(np.unique(y), round(float((y > 0).mean()), 1)) for y in values],
        np.array_equal(values[3], gradient),
        np.unique(evaluate(tf, fed, {keep: 1})),
        np.unique(rows),
        bool((rows == rows[:, :1]).all()),
        dims(fed),
        raises(tf, tf.nn.dropout, x, 1.5),
        raises(tf, tf.nn.dropout, x, 0.5, rate=0.5),
    )


def case_batch_normalization_moves_only_through_update_ops(tf):
    x, training = tf.placeholder(tf.float32, [None, 3]), tf.placeholder(tf.bool, [])
    y = tf.layers.batch_normalization(x, momentum=0.8, training=training)
    updates, moving = tf.get_collection(tf.GraphKeys.UPDATE_OPS), tf.global_variables(".*moving")
    with tf.Session() as sess:
        load(tf, sess)
        history = []
        for extra, flag in (([], True), (updates, True), (updates, False), ([], False)):
            history.append(
                (sess.run([y, extra], {x: rand(13, 4, 3), training: flag})[0], sess.run(moving))
            )
    return history, len(updates), names(tf.global_variables()), names(tf.trainable_variables())


def case_batch_normalization_of_images_under_a_train_op(tf):
    x = tf.constant(rand(14, 2, 2, 2, 3))
    y = tf.layers.batch_normalization(x, momentum=0.5, training=True, name="bn")
    with tf.control_dependencies(tf.get_collection(tf.GraphKeys.UPDATE_OPS)):
        train = tf.train.GradientDescentOptimizer(0.1).minimize(tf.reduce_sum(tf.sin(y)))
    inference = tf.layers.batch_normalization(x, name="bn", reuse=True)
    with tf.Session() as sess:
        sess.run(tf.global_variables_initializer())
        start = sess.run([y, grads(tf, y, x)])
        sess.run(train)
        return (
            start,
            sess.run(tf.global_variables()),
            sess.run(inference),
            len(tf.get_collection(tf.GraphKeys.UPDATE_OPS)),
        )


def case_batch_normalization_options(tf):
    x = tf.constant(rand(15, 3, 2, 4))
    return run(
        tf,
        [
            tf.layers.batch_normalization(x, axis=1, epsilon=0.5, training=True),
            tf.layers.batch_normalization(x, center=False, scale=False, training=True),
            tf.layers.batch_normalization(x),
        ],
    )


def case_basic_rnn_cell(tf):
    return one_step(tf, tf.nn.rnn_cell.BasicRNNCell(2), tf.constant(rand(2, 2, 2)))


def case_basic_lstm_cell(tf):
    return one_step(tf, tf.nn.rnn_cell.BasicLSTMCell(2), lstm_state(tf, 2, 2))


def case_basic_lstm_cell_with_joined_state(tf):
    cell = tf.nn.rnn_cell.BasicLSTMCell(
        2, forget_bias=0.0, state_is_tuple=False, activation=tf.nn.softsign, name="mine"
    )
    return one_step(tf, cell, tf.constant(rand(2, 2, 4)))


def case_lstm_cell(tf):
    return one_step(tf, tf.nn.rnn_cell.LSTMCell(2), lstm_state(tf, 2, 2))


def case_lstm_cell_with_peepholes_projection_and_clipping(tf):
    cell = tf.nn.rnn_cell.LSTMCell(4, use_peepholes=True, cell_clip=0.8, num_proj=2, proj_clip=0.2)
    return one_step(tf, cell, lstm_state(tf, 4, 2))


def case_gru_cell(tf):
    return one_step(tf, tf.nn.rnn_cell.GRUCell(2), tf.constant(rand(2, 2, 2)))


def case_cell_zero_states_and_default_biases(tf):
    cells, batch = tf.nn.rnn_cell, tf.placeholder(tf.int32, [])
    stack = cells.MultiRNNCell([cells.LSTMCell(2), cells.GRUCell(3), cells.BasicRNNCell(1)])
    state, before = stack.zero_state(batch, tf.float32), len(tf.global_variables())
    stack(tf.zeros([batch, 4]), state)
    zeros, biases = evaluate(
        tf, [state, {v.name: v for v in tf.global_variables(".*bias")}], {batch: 2}
    )
    return (
        before,
        stack.state_size,
        stack.output_size,
        zeros,
        type(zeros[0]).__name__,
        zeros[0]._fields,
        dims(state[0].c),
        biases,
    )


def case_dropout_wrapper(tf):
    cells, keep = tf.nn.rnn_cell, tf.placeholder(tf.float32, [])
    cell, x = cells.BasicLSTMCell(50), tf.constant(rand(16, 200, 3))
    state = cell.zero_state(200, tf.float32)
    made = [cell(x, state)] + [
        cells.DropoutWrapper(cell, **{f"{kind}_keep_prob": keep})(x, state)
        for kind in ("output", "state", "input")
    ]
    plain, output, carried, inputs = evaluate(tf, made, {keep: 0.5})
    kept = output[0] != 0
    return (
        names(tf.global_variables()),
        round(float(kept.mean()), 1),
        np.allclose(output[0], plain[0] * 2 * kept),
        np.allclose(output[1], plain[1]),
        np.allclose(carried[0], plain[0]),
        np.allclose(carried[1].c, plain[1].c),
        round(float((carried[1].h == 0).mean()), 1),
        np.allclose(inputs[0], plain[0]),
        np.allclose(*evaluate(tf, [made[0][0], made[1][0]], {keep: 1})),
    )


def case_static_rnn(tf):
    x = tf.placeholder(tf.float32, [None, 3, 2])
    cell = tf.nn.rnn_cell.BasicLSTMCell(2)
    outputs, state = tf.nn.static_rnn(cell, tf.unstack(x, axis=1), dtype=tf.float32)
    cut = tf.nn.static_rnn(cell, tf.unstack(x, axis=1), dtype=tf.float32, sequence_length=[1, 2])
    return (
        run(tf, [outputs, state, cut, grads(tf, outputs[-1], x)], {x: rand(17, 2, 3, 2)}),
        dims(outputs[0]),
        raises(tf, tf.nn.static_rnn, cell, x, dtype=tf.float32),
    )


def case_dynamic_rnn_with_sequence_length(tf):
    x, lengths = tf.placeholder(tf.float32, [None, None, 2]), tf.placeholder(tf.int32, [None])
    outputs, state = tf.nn.dynamic_rnn(tf.nn.rnn_cell.LSTMCell(2), x, lengths, dtype=tf.float32)
    fetches = [outputs, state, grads(tf, outputs, x), grads(tf, state.c, x)]
    return (
        run(tf, fetches, {x: rand(18, 3, 4, 2), lengths: [3, 0, 1]}),
        dims(outputs),
        dims(state.h),
    )


def case_dynamic_rnn_time_major_with_initial_state(tf):
    x, start = tf.constant(rand(19, 4, 2, 3)), tf.constant(rand(20, 2, 2))
    outputs, state = tf.nn.dynamic_rnn(
        tf.nn.rnn_cell.GRUCell(2), x, initial_state=start, time_major=True, scope="encoder"
    )
    return run(tf, [outputs, state, grads(tf, outputs, start)]), dims(outputs)


def case_stacked_rnn_carries_state_between_runs(tf):
    cells, x, data = tf.nn.rnn_cell, tf.placeholder(tf.float32, [2, None, 3]), rand(21, 2, 4, 3)
    stack = cells.MultiRNNCell(
        [cells.DropoutWrapper(cells.BasicLSTMCell(n), output_keep_prob=1.0) for n in (3, 2)]
    )
    start = stack.zero_state(2, tf.float32)
    outputs, state = tf.nn.dynamic_rnn(stack, x, initial_state=start)
    first = run(tf, [outputs, state], {x: data[:, :3]})
    return (
        first,
        run(tf, [outputs, state], {x: data[:, 3:], start: first["value"][1]})["value"],
        run(tf, outputs, {x: data})["value"],
    )


def case_rnn_variable_sharing_and_errors(tf):
    cells, x = tf.nn.rnn_cell, tf.constant(rand(22, 1, 2, 2))
    cell = cells.BasicRNNCell(2)
    made = [tf.nn.dynamic_rnn(cell, x, dtype=tf.float32)[1]]
    with tf.variable_scope(tf.get_variable_scope(), reuse=True):
        made.append(tf.nn.dynamic_rnn(cells.BasicRNNCell(2), x * 2, dtype=tf.float32)[1])
    clash = raises(tf, tf.nn.dynamic_rnn, cells.BasicRNNCell(2), x, dtype=tf.float32)
    made.append(
        tf.nn.dynamic_rnn(cell, -x, dtype=tf.float32, scope="other")[1]
    )  # A cell keeps its first variables.
    return (
        run(tf, made),
        clash,
        raises(tf, tf.nn.dynamic_rnn, cell, x),
        raises(tf, tf.nn.dynamic_rnn, cell, x[0], dtype=tf.float32),
    )


def case_unrolling_a_cell_by_hand(tf):
    cell, table = tf.nn.rnn_cell.GRUCell(2), tf.get_variable("embedding", [5, 3])
    inputs, state, outputs = (
        tf.nn.embedding_lookup(table, [[1, 4, 1], [0, 2, 1]]),
        cell.zero_state(2, tf.float32),
        [],
    )
    with tf.variable_scope("RNN"):
        for t in range(3):
            if t:
                tf.get_variable_scope().reuse_variables()
            output, state = cell(inputs[:, t, :], state)
            outputs.append(output)
    return run(tf, [tf.concat(outputs, 1), grads(tf, state)])


def case_custom_and_residual_cells(tf):
    class Leaky(tf.nn.rnn_cell.RNNCell):
        state_size = output_size = 2

        def __call__(self, inputs, state, scope=None):
            with tf.variable_scope(scope or "leaky"):
                state = state / 2 + tf.matmul(inputs, tf.get_variable("w", [2, 2]))
            return tf.tanh(state), state

    x = tf.constant(rand(23, 2, 3, 2))
    outputs, state = tf.nn.dynamic_rnn(Leaky(), x, [3, 2], dtype=tf.float32)
    residual, _ = tf.nn.dynamic_rnn(
        tf.nn.rnn_cell.ResidualWrapper(tf.nn.rnn_cell.BasicRNNCell(2)), outputs, dtype=tf.float32
    )
    return run(tf, [outputs, state, residual, grads(tf, residual)])


def case_bidirectional_dynamic_rnn(tf):
    cells, x = tf.nn.rnn_cell, tf.placeholder(tf.float32, [None, None, 2])
    outputs, states = tf.nn.bidirectional_dynamic_rnn(
        cells.GRUCell(2), cells.LSTMCell(1), x, [3, 2], dtype=tf.float32
    )
    return run(tf, [outputs, states, grads(tf, tf.concat(outputs, 2), x)], {x: rand(24, 2, 4, 2)})


def case_static_bidirectional_rnn(tf):
    cells, steps = tf.nn.rnn_cell, tf.unstack(tf.constant(rand(25, 3, 2, 2)))
    forward, backward = cells.BasicRNNCell(2), cells.BasicRNNCell(1)
    return run(
        tf,
        [
            tf.nn.static_bidirectional_rnn(
                forward, backward, steps, dtype=tf.float32, sequence_length=lengths
            )
            for lengths in (None, [1, 3])
        ],
    )


def case_nce_and_sampled_softmax_losses(tf):
    weights, biases, inputs = (
        tf.get_variable("w", [6, 3]),
        tf.get_variable("b", [6]),
        tf.constant(rand(26, 2, 3)),
    )
    sampled = tf.constant([0, 4, 2], tf.int64), f32([[0.5], [0.2]]), f32([0.9, 0.2, 0.4])
    common = dict(
        labels=tf.constant([[1], [4]], tf.int64),
        inputs=inputs,
        num_sampled=3,
        num_classes=6,
        sampled_values=sampled,
    )
    made = [
        tf.nn.nce_loss(weights, biases, **common),
        tf.nn.nce_loss(weights, biases, **common, remove_accidental_hits=True),
        tf.nn.sampled_softmax_loss(weights, biases, **common),
    ]
    return run(tf, [(loss, grads(tf, loss, inputs)) for loss in made])


def case_reductions_take_keep_dims_and_reduction_indices(tf):
    x = positive(27, 2, 3)
    reductions = (
        tf.reduce_sum,
        tf.reduce_mean,
        tf.reduce_max,
        tf.reduce_min,
        tf.reduce_prod,
        tf.reduce_logsumexp,
    )
    made = [(fn(x, reduction_indices=[1]), fn(x, 0, keep_dims=True)) for fn in reductions]
    made += [
        tf.reduce_any(x > 1, reduction_indices=0, keep_dims=True),
        tf.norm(x, axis=1, keep_dims=True),
        tf.nn.moments(tf.constant(x), [0], keep_dims=True),
        tf.count_nonzero(x > 1, reduction_indices=1),
    ]
    return evaluate(tf, made), raises(tf, tf.reduce_sum, x, axis=0, reduction_indices=0)


def case_axis_goes_by_older_names(tf):
    x = rand(28, 2, 3)
    return evaluate(
        tf,
        [
            tf.arg_max(x, 1),
            tf.argmax(x, 1),
            tf.arg_min(x, 0),
            tf.argmin(x, 0),
            tf.argmax(x, dimension=1),
            tf.arg_max(x, dimension=0, output_type=tf.int32),
            tf.argmax(x),
            tf.expand_dims(x, dim=1),
            tf.squeeze(x[None, :, :1], squeeze_dims=[0]),
            tf.nn.softmax(x, dim=0),
            tf.nn.log_softmax(x, dim=0),
            tf.nn.l2_normalize(x, dim=1),
            tf.reverse_sequence(x, [2, 3], seq_dim=1, batch_dim=0),
        ],
    )


def case_names_and_rules_that_v2_dropped(tf):
    x, whole = tf.constant(positive(29, 2, 2)), tf.constant([7, -7])
    return evaluate(
        tf,
        [
            tf.div(whole, 2),
            tf.div(x, 2),
            whole / 2,
            tf.mod(whole, 3),
            tf.to_float(whole),
            tf.to_int32(x * 3),
            tf.to_int64(whole),
            tf.rsqrt(x),
            tf.ceil(x),
            tf.matrix_inverse(x),
            tf.diag(whole),
            tf.trace(x),
            tf.squared_difference(x, 1),
            tf.lin_space(0.0, 1.0, 3),
            tf.sparse_to_dense([[0, 1]], [2, 2], 5.0),
            tf.where([True, False], x, -x),  # A vector condition picks rows.
            tf.constant([1, 2], shape=[2, 2]),
        ],
    )  # The last value fills what is left.


def case_nn_keywords_and_label_gradients(tf):
    image, kernel, labels = (
        tf.constant(rand(30, 1, 4, 4, 1)),
        rand(31, 2, 2, 1, 1),
        tf.constant([[0.3, 0.7]]),
    )
    old, new = [
        fn(labels=labels, logits=[[1.0, -1.0]])
        for fn in (
            tf.nn.softmax_cross_entropy_with_logits,
            tf.nn.softmax_cross_entropy_with_logits_v2,
        )
    ]
    made = [
        tf.nn.conv2d(
            input=image, filter=kernel, strides=[1, 2, 2, 1], padding="SAME", use_cudnn_on_gpu=True
        ),
        tf.nn.max_pool(value=image, ksize=[1, 2, 2, 1], strides=[1, 2, 2, 1], padding="VALID"),
        tf.nn.conv2d_transpose(
            value=image[:, :2, :2], filter=kernel, output_shape=[1, 4, 4, 1], strides=[1, 2, 2, 1]
        ),
        tf.nn.xw_plus_b(labels, rand(32, 2, 2), [1.0, 2.0]),
        tf.nn.in_top_k(count(2, 3, dtype=np.float32), [2, 0], 2),
        tf.nn.weighted_cross_entropy_with_logits(targets=labels, logits=-labels, pos_weight=2),
        old,
        new,
        tf.gradients(new, labels),
    ]
    return evaluate(tf, made), tf.gradients(old, labels)
