"""TF1 training: optimizers, schedules, averages, losses, metrics, summaries and sessions."""

import glob

import numpy as np
from casekit import count, dims, evaluate, f32, names, positive, raises, rand


def repeat(tf, step, watched, feeds):
    """Run `step` with each feed in turn, fetching `watched` after each."""
    with tf.Session() as sess:
        sess.run([tf.global_variables_initializer(), tf.local_variables_initializer()])
        history = []
        for feed in feeds:
            sess.run(step, feed)
            history.append(sess.run(watched))
        return history


def trajectory(tf, optimizer):
    """Four steps on a weight and a table whose looked-up rows repeat, change and skip one."""
    weight, table = tf.Variable(rand(1, 3), name="weight"), tf.Variable(rand(2, 4, 2), name="table")
    ids = tf.placeholder(tf.int32, [None])
    loss = tf.reduce_sum(tf.square(weight - 1) * [1, 0.1, 3]) + tf.reduce_sum(
        tf.square(tf.nn.embedding_lookup(table, ids) - 0.5)
    )
    step = optimizer.minimize(loss, var_list=[weight, table])
    slots = {name: optimizer.get_slot(weight, name) for name in optimizer.get_slot_names()}
    history = repeat(
        tf, step, [weight, table, slots], [{ids: rows} for rows in ([0, 2, 0], [1], [2, 1], [0])]
    )
    return {
        "weight": np.array([h[0] for h in history]),
        "table": np.array([h[1] for h in history]),
        "slots": history[-1][2],
    }


def schedule(tf, make, steps=(0, 1, 5, 10, 11, 25, 60)):
    step = tf.placeholder(tf.int32, [])
    rate = make(step)
    with tf.Session() as sess:
        return np.array([sess.run(rate, {step: value}) for value in steps])


def stream(tf, metric, *batches):
    """A metric at the start, with its update after each batch, and after a reset."""
    value, update = metric
    with tf.Session() as sess:
        sess.run(tf.local_variables_initializer())
        history = [sess.run(value)] + [
            (sess.run(update, feeds), sess.run(value)) for feeds in batches
        ]
        sess.run(tf.local_variables_initializer())
        return history + [sess.run(value)]


def events(tf, directory):
    return [
        event
        for path in sorted(glob.glob(f"{directory}/*tfevents*"))
        for event in tf.train.summary_iterator(path)
    ]


def line_fit(tf):
    w, b = tf.Variable(0.3, dtype=tf.float32), tf.Variable(-0.3, dtype=tf.float32)
    x, y = tf.placeholder(tf.float32), tf.placeholder(tf.float32)
    return w, b, x, y, {x: [1, 2, 3, 4], y: [0, -1, -2, -3]}


def case_line_fit_loss_by_functions_and_by_operators(tf):
    w, b, x, y, feeds = line_fit(tf)
    spelled = tf.reduce_sum(tf.square(tf.subtract(y, tf.add(tf.multiply(w, x), b))))
    losses = evaluate(tf, [spelled, tf.reduce_sum((y - (w * x + b)) ** 2)], feeds)
    return losses, f"{losses[0]:.4f}", evaluate(tf, tf.divide(x, 2), feeds)


def case_line_fit_after_a_thousand_steps(tf):
    w, b, x, y, feeds = line_fit(tf)
    loss = tf.reduce_sum((y - (w * x + b)) ** 2)
    train = tf.train.GradientDescentOptimizer(0.01).minimize(loss)
    with tf.Session() as sess:
        sess.run(tf.global_variables_initializer())
        for _ in range(1000):
            sess.run(train, feeds)
        slope, intercept, final = sess.run([w, b, loss], feeds)
    return slope, intercept, final, f"{slope:.6f} {intercept:.5f}", bool(1e-11 < final < 2e-10)


def case_line_fit_on_arrays_from_a_random_start(tf):
    x_data = np.random.default_rng(0).random(100).astype(np.float32)
    w, b = tf.Variable(tf.random_uniform([1], -1.0, 1.0)), tf.Variable(tf.zeros([1]))
    train = tf.train.GradientDescentOptimizer(0.5).minimize(
        tf.reduce_mean(tf.square(w * x_data + b - (x_data * 0.1 + 0.3)))
    )
    return repeat(tf, train, [w, b], [None] * 201)[-1], isinstance(train, tf.Operation), train.name


def case_softmax_regression_with_hand_written_loss(tf):
    images, onehot = rand(3, 30, 6), np.eye(3)[rand(3, 30, 6)[:, :3].argmax(1)]
    x, y = tf.placeholder(tf.float32, [None, 6]), tf.placeholder(tf.float32, [None, 3])
    predicted = tf.nn.softmax(
        tf.matmul(x, tf.Variable(tf.zeros([6, 3]))) + tf.Variable(tf.zeros([3]))
    )
    cost = tf.reduce_mean(-tf.reduce_sum(y * tf.log(predicted), 1))
    train = tf.train.GradientDescentOptimizer(0.1).minimize(cost)
    with tf.Session() as sess:
        sess.run(tf.global_variables_initializer())
        costs = [
            sess.run([train, cost], {x: images[i : i + 10], y: onehot[i : i + 10]})[1]
            for i in (0, 10, 20) * 3
        ]
        accuracy = tf.reduce_mean(
            tf.cast(tf.equal(tf.argmax(predicted, 1), tf.argmax(y, 1)), tf.float32)
        )
        return (
            np.array(costs),
            accuracy.eval({x: images, y: onehot}),
            tf.trainable_variables()[1].eval(),
        )


def case_perceptron_with_dropout_and_rmsprop(tf):
    images, onehot = rand(4, 60, 5), np.eye(3)[rand(4, 60, 5)[:, :3].argmax(1)]
    x, labels, keep_prob = (
        tf.placeholder(tf.float32, [None, 5]),
        tf.placeholder(tf.float32, [None, 3]),
        tf.placeholder(tf.float32),
    )
    h = x
    for seed, shape in enumerate([(5, 64), (64, 32), (32, 3)]):
        logits = tf.matmul(h, tf.Variable(rand(seed, *shape) / 10)) + tf.Variable(
            tf.constant(0.0, shape=shape[1:])
        )
        h = tf.nn.dropout(tf.nn.relu(logits), keep_prob)
    loss = tf.reduce_mean(tf.nn.softmax_cross_entropy_with_logits(logits=logits, labels=labels))
    train = tf.train.RMSPropOptimizer(learning_rate=0.005).minimize(loss)
    accuracy = tf.reduce_mean(
        tf.cast(tf.equal(tf.argmax(logits, 1), tf.argmax(labels, 1)), tf.float32)
    )
    with tf.Session() as sess:
        sess.run(tf.global_variables_initializer())
        exact = [
            sess.run([train, loss], {x: images, labels: onehot, keep_prob: 1})[1] for _ in range(10)
        ]
        for _ in range(300):
            sess.run(train, {x: images, labels: onehot, keep_prob: 0.5})
        return np.array(exact), bool(
            sess.run(accuracy, {x: images, labels: onehot, keep_prob: 1}) > 0.85
        )


def case_stable_forms_of_cross_entropy_agree(tf):
    logits, labels = (
        tf.constant([[200.0, 0, -200], [1, 2, 3]]),
        tf.constant([[1.0, 0, 0], [0, 1, 0]]),
    )
    forms = [
        -tf.reduce_sum(labels * (logits - tf.reduce_logsumexp(logits, 1, keepdims=True)), [1]),
        tf.nn.softmax_cross_entropy_with_logits(logits=logits, labels=labels),
        tf.nn.sparse_softmax_cross_entropy_with_logits(logits=logits, labels=[0, 1]),
    ]
    shifted = logits - tf.reduce_max(logits)
    whole_batch = -tf.reduce_mean(labels * (shifted - tf.reduce_logsumexp(shifted)))
    return evaluate(tf, [[(form, tf.gradients(form, logits)) for form in forms], whole_batch])


def case_gradient_descent(tf):
    return trajectory(tf, tf.train.GradientDescentOptimizer(0.1))


def case_momentum(tf):
    return [
        trajectory(tf, tf.train.MomentumOptimizer(0.05, 0.9, use_nesterov=flag))
        for flag in (False, True)
    ]


def case_adagrad(tf):
    return [trajectory(tf, tf.train.AdagradOptimizer(0.3, *start)) for start in ((), (2.0,))]


def case_adadelta(tf):
    return trajectory(tf, tf.train.AdadeltaOptimizer(1.0)), trajectory(
        tf, tf.train.AdadeltaOptimizer(0.5, rho=0.6, epsilon=0.01)
    )


def case_rmsprop(tf):
    options = [
        {},
        {"decay": 0.5, "momentum": 0.8, "epsilon": 0.3},
        {"centered": True},
        {"centered": True, "momentum": 0.5},
    ]
    return [trajectory(tf, tf.train.RMSPropOptimizer(0.05, **kwargs)) for kwargs in options]


def case_adam(tf):
    return trajectory(tf, tf.train.AdamOptimizer()), trajectory(
        tf, tf.train.AdamOptimizer(0.2, beta1=0.6, beta2=0.8, epsilon=0.5)
    )


def case_ftrl(tf):
    options = [
        {},
        {"l1_regularization_strength": 1.5, "l2_regularization_strength": 0.5},
        {
            "learning_rate_power": -0.3,
            "initial_accumulator_value": 1.0,
            "l2_shrinkage_regularization_strength": 0.2,
        },
    ]
    return [trajectory(tf, tf.train.FtrlOptimizer(0.5, **kwargs)) for kwargs in options]


def case_slots_are_global_variables(tf):
    with tf.variable_scope("net"):
        w = tf.get_variable("w", initializer=[1.0, 2.0])
    early, loss = tf.global_variables_initializer(), tf.reduce_sum(w * w)
    adam = tf.train.AdamOptimizer(0.1)
    steps = [
        adam.minimize(loss),
        adam.minimize(2 * loss),
    ]  # The second shares the first one's slots.
    for other in (
        tf.train.MomentumOptimizer(0.1, 0.9),
        tf.train.RMSPropOptimizer(0.1),
        tf.train.AdamOptimizer(),
    ):
        other.minimize(loss)
    with tf.Session() as sess:
        sess.run(early)
        unready = raises(tf, sess.run, steps[0])
        sess.run(tf.variables_initializer([w, *adam.variables()]))
        for step in steps:
            sess.run(step)
        return (
            names(tf.global_variables()),
            names(tf.trainable_variables()),
            unready,
            adam.get_slot(w, "absent"),
            sess.run({v.name: v for v in adam.variables()}),
        )


def case_compute_clip_and_apply_gradients(tf):
    a, b, unused = (
        tf.Variable([3.0, -4.0], name="a"),
        tf.Variable(2.0, name="b"),
        tf.Variable(7.0, name="unused"),
    )
    frozen = tf.Variable(5.0, trainable=False)
    optimizer = tf.train.GradientDescentOptimizer(0.5)
    pairs = optimizer.compute_gradients(tf.reduce_sum(a * a) * b + frozen)
    clipped, norm = tf.clip_by_global_norm([g for g, _ in pairs], 2.0)
    step = optimizer.apply_gradients(zip(clipped, tf.trainable_variables()))
    return [(g is None, v.name) for g, v in pairs], repeat(
        tf, step, [a, b, unused, frozen, norm], [None] * 2
    )


def case_minimize_with_var_list_global_step_and_fed_rate(tf):
    a, b, rate = tf.Variable(1.0), tf.Variable(2.0), tf.placeholder(tf.float32, [])
    bounded = tf.get_variable("c", initializer=1.0, constraint=lambda v: tf.maximum(v, 0.5))
    counter = tf.Variable(0, trainable=False)
    step = tf.train.GradientDescentOptimizer(rate).minimize(
        a * a * b + bounded, global_step=counter, var_list=[a, bounded]
    )
    return repeat(tf, step, [a, b, bounded, counter], [{rate: value} for value in (0.1, 0.0, 0.5)])


def case_loss_fetched_with_the_step_is_from_before_it(tf):
    a, b = tf.Variable(2.0), tf.Variable(3.0)
    loss = tf.square(a * b - 1)
    step = tf.train.GradientDescentOptimizer(0.01).minimize(loss)
    with tf.control_dependencies([step]):
        after = a.read_value() + 0
    with tf.Session() as sess:
        sess.run(tf.global_variables_initializer())
        return sess.run([step, loss]), sess.run([loss, step, after]), sess.run([a, b])


def case_minimize_errors(tf):
    optimizer = tf.train.GradientDescentOptimizer(0.1)
    no_variables = raises(tf, optimizer.minimize, tf.constant(1.0))
    v, whole = tf.Variable([1.0, 2.0]), tf.Variable(1, trainable=False)
    return (
        no_variables,
        raises(tf, optimizer.minimize, tf.cast(tf.argmax(v), tf.float32)),
        raises(tf, optimizer.minimize, whole * 2),
        raises(tf, optimizer.apply_gradients, [(None, v)]),
        raises(tf, optimizer.apply_gradients, []),
        repeat(tf, optimizer.minimize(v * v), v, [None]),
    )  # A loss that is not a scalar is summed.


def case_exponential_style_decays(tf):
    decays = (tf.train.exponential_decay, tf.train.natural_exp_decay, tf.train.inverse_time_decay)
    return [
        schedule(tf, lambda s: decay(0.5, s, 10, 0.7, staircase=flag))
        for decay in decays
        for flag in (False, True)
    ]


def case_piecewise_polynomial_and_cosine_decays(tf):
    train = tf.train
    makers = [
        lambda s: train.piecewise_constant(s, [1, 10], [1.0, 0.5, 0.1]),
        lambda s: train.polynomial_decay(1.0, s, 20),
        lambda s: train.polynomial_decay(1.0, s, 10, 0.1, power=2, cycle=True),
        lambda s: train.cosine_decay(1.0, s, 30, 0.1),
        lambda s: train.cosine_decay_restarts(1.0, s, 8, m_mul=0.5),
        lambda s: train.linear_cosine_decay(1.0, s, 30),
    ]
    return [schedule(tf, make) for make in makers]


def case_decay_follows_the_global_step(tf):
    w, step = tf.Variable(10.0), tf.train.get_or_create_global_step()
    rate = tf.train.exponential_decay(1.0, step, 2, 0.5, staircase=True)
    return repeat(
        tf,
        tf.train.GradientDescentOptimizer(rate).minimize(w * 1, step),
        [w, rate, step],
        [None] * 5,
    )


def case_moving_average_of_variables_and_tensors(tf):
    v, x, updates = (
        tf.Variable([1.0, 2.0], name="v"),
        tf.placeholder(tf.float32, [], name="x"),
        tf.placeholder(tf.int32, []),
    )
    plain, ramped = (
        tf.train.ExponentialMovingAverage(0.8),
        tf.train.ExponentialMovingAverage(0.8, updates, name="Ramped"),
    )
    debiased = tf.train.ExponentialMovingAverage(0.8, zero_debias=True, name="Debiased")
    step, averages = (
        [plain.apply([v, x]), ramped.apply([v]), debiased.apply([x])],
        [plain.average(v), plain.average(x)],
    )
    averages += [ramped.average(v), debiased.average(x)]
    with tf.Session() as sess:
        sess.run(tf.global_variables_initializer())
        history = [sess.run(averages)]
        for n, value in ((0, 5), (3, -1), (100, 2)):
            sess.run(v.assign_add([value, 1]))
            sess.run(step, {x: value, updates: n})
            history.append(sess.run(averages))
    return history, names(averages[:3]), names(tf.trainable_variables()), ramped.average(x)


def case_restoring_moving_averages_in_place_of_variables(tf):
    v, other = tf.Variable(0.0, name="v"), tf.Variable(3.0, name="other", trainable=False)
    average = tf.train.ExponentialMovingAverage(0.75)
    update = average.apply(tf.trainable_variables())
    with tf.Session() as sess:
        sess.run(tf.global_variables_initializer())
        sess.run(v.assign(8))
        sess.run(update)
        path = tf.train.Saver().save(sess, "./model")
    tf.reset_default_graph()
    v, other = tf.Variable(0.0, name="v"), tf.Variable(0.0, name="other", trainable=False)
    mapping = tf.train.ExponentialMovingAverage(0.75).variables_to_restore()
    with tf.Session() as sess:
        tf.train.Saver(mapping).restore(sess, path)
        return {key: variable.name for key, variable in mapping.items()}, sess.run([v, other])


def case_regression_losses(tf):
    labels, predictions, losses = rand(5, 3, 4), tf.constant(rand(6, 3, 4)), tf.losses
    unit = [tf.nn.l2_normalize(t, 1) for t in (labels, predictions)]
    made = [
        losses.mean_squared_error(labels, predictions),
        losses.absolute_difference(labels, predictions),
        losses.huber_loss(labels, predictions),
        losses.huber_loss(labels, predictions, delta=0.3),
        losses.cosine_distance(*unit, axis=1),
        losses.mean_pairwise_squared_error(labels, predictions),
    ]
    return evaluate(tf, [(loss, tf.gradients(loss, predictions)) for loss in made])


def case_classification_losses(tf):
    logits, classes, losses = tf.constant(rand(7, 3, 4)), [2, 0, 3], tf.losses
    onehot = np.eye(4, dtype=np.float32)[classes]
    made = [
        losses.softmax_cross_entropy(onehot, logits),
        losses.softmax_cross_entropy(onehot, logits, [1, 0, 2], 0.2),
        losses.sparse_softmax_cross_entropy(classes, logits),
        losses.sparse_softmax_cross_entropy([[2], [0], [3]], logits),
        losses.sigmoid_cross_entropy(onehot, logits),
        losses.sigmoid_cross_entropy(onehot, logits, label_smoothing=0.2),
        losses.log_loss(onehot, tf.sigmoid(logits)),
        losses.hinge_loss(onehot, logits),
    ]
    return evaluate(tf, [(loss, tf.gradients(loss, logits)) for loss in made])


def case_loss_weights_and_reductions(tf):
    labels, predictions, kinds = rand(8, 3, 2), rand(9, 3, 2), tf.losses.Reduction
    kinds = [
        kinds.NONE,
        kinds.SUM,
        kinds.MEAN,
        kinds.SUM_OVER_BATCH_SIZE,
        kinds.SUM_BY_NONZERO_WEIGHTS,
    ]
    weights = [2.0, 0.0, f32([[1], [0], [3]]), f32([[0.5, 0]])]
    default = [tf.losses.mean_squared_error(labels, predictions, w) for w in weights]
    table = [
        [tf.losses.mean_squared_error(labels, predictions, w, reduction=kind) for kind in kinds]
        for w in weights
    ]
    return (
        evaluate(tf, [default, table]),
        raises(tf, tf.losses.mean_squared_error, labels, predictions[:, 0]),
        raises(tf, tf.losses.mean_squared_error, labels, predictions, f32([1, 2])),
    )


def case_losses_are_collected(tf):
    tf.get_variable("w", initializer=[3.0, 4.0], regularizer=tf.nn.l2_loss)
    tf.losses.mean_squared_error([1.0], [3.0])
    tf.losses.absolute_difference([1.0], [100.0], loss_collection=None)
    tf.losses.add_loss(tf.constant(0.25))
    return evaluate(
        tf,
        [
            tf.losses.get_losses(),
            tf.losses.get_total_loss(),
            tf.losses.get_total_loss(add_regularization_losses=False),
        ],
    )


def case_accuracy_and_mean_accumulate(tf):
    labels, guesses, weights = (
        tf.placeholder(tf.int64, [None]),
        tf.placeholder(tf.int64, [None]),
        tf.placeholder(tf.float32, [None]),
    )
    batches = [
        {labels: [1, 2, 3], guesses: [1, 0, 3], weights: [1, 2, 0]},
        {labels: [4], guesses: [0], weights: [0.5]},
    ]
    made = [
        tf.metrics.accuracy(labels, guesses),
        tf.metrics.accuracy(labels, guesses, weights),
        tf.metrics.mean(weights),
        tf.metrics.mean(labels, weights, name="named"),
    ]
    with tf.Session() as sess:
        sess.run(tf.global_variables_initializer())
        unready = raises(tf, sess.run, made[0][0])
    return (
        [stream(tf, metric, *batches) for metric in made],
        unready,
        names(tf.local_variables()),
        tf.global_variables(),
    )


def case_precision_recall_and_auc(tf):
    labels, scores, metrics = (
        tf.placeholder(tf.int32, [None]),
        tf.placeholder(tf.float32, [None]),
        tf.metrics,
    )
    batches = [
        {labels: [1, 0, 1, 1, 0], scores: [0.91, 0.62, 0.43, 0.74, 0.15]},
        {labels: [0, 1, 1], scores: [0.33, 0.21, 0.86]},
    ]
    made = [
        metrics.precision(labels, scores > 0.5),
        metrics.recall(labels, scores > 0.5),
        metrics.precision(labels, scores),
        metrics.true_positives(labels, scores > 0.5),
        metrics.false_negatives(labels, scores > 0.5),
    ]
    areas = [
        metrics.auc(labels, scores),
        metrics.auc(labels, scores, num_thresholds=3),
        metrics.auc(labels, scores, curve="PR", summation_method="careful_interpolation"),
    ]
    return [stream(tf, metric, *batches) for metric in made], [
        stream(tf, metric, *batches)[1:-1] for metric in areas
    ]


def case_error_and_overlap_metrics(tf):
    labels, guesses, metrics = (
        tf.placeholder(tf.float32, [None]),
        tf.placeholder(tf.float32, [None]),
        tf.metrics,
    )
    batches = [{labels: [0, 1, 2, 2], guesses: [0, 2, 2, 0]}, {labels: [1, 1], guesses: [1, 0]}]
    made = [
        metrics.mean_squared_error(labels, guesses),
        metrics.root_mean_squared_error(labels, guesses),
        metrics.mean_absolute_error(labels, guesses),
        metrics.mean_iou(labels, guesses, 4),
    ]
    return [stream(tf, metric, *batches) for metric in made]


def case_summary_tags_and_merging(tf):
    nothing, x = tf.summary.merge_all(), tf.placeholder(tf.float32, [])
    first = tf.summary.scalar("loss", x)
    tf.summary.scalar("loss", x * 2)
    with tf.name_scope("layer"):
        tf.summary.scalar("top 1:0", tf.constant(3))
    apart = tf.summary.scalar("apart", x + 1, collections=["other"])
    merged = [
        first,
        tf.summary.merge_all(),
        tf.summary.merge_all("other"),
        tf.summary.merge([apart, first]),
    ]
    fetched = evaluate(tf, merged, {x: 1.5})
    parsed = [
        [(value.tag, value.simple_value) for value in tf.Summary.FromString(data).value]
        for data in fetched
    ]
    return nothing, parsed, [type(data).__name__ for data in fetched], first.dtype.name, dims(first)


def case_file_writer_events_read_back(tf):
    x = tf.placeholder(tf.float32, [None])
    tf.summary.scalar("average", tf.reduce_mean(x))
    merged, writer = tf.summary.merge_all(), tf.summary.FileWriter("logs/train")
    for step in (0, 10):
        writer.add_summary(evaluate(tf, merged, {x: [step, 1]}), step)
    writer.flush()
    flushed = sum(event.HasField("summary") for event in events(tf, "logs/train"))
    writer.add_summary(
        tf.Summary(value=[tf.Summary.Value(tag="manual", simple_value=0.25)]),
        global_step=np.int64(20),
    )
    writer.close()
    read = events(tf, "logs/train")
    return (
        flushed,
        read[0].file_version,
        [(e.step, v.tag, v.simple_value) for e in read for v in e.summary.value],
        all(event.wall_time > 1e9 for event in read),
        writer.get_logdir(),
    )


def case_histogram_and_image_summaries(tf):
    tf.summary.histogram("weights", positive(10, 50))
    tf.summary.image("input", count(3, 4, 5, 1, dtype=np.float32), max_outputs=2)
    with tf.summary.FileWriter("logs") as writer:
        writer.add_summary(evaluate(tf, tf.summary.merge_all()), 1)
    histogram, *images = events(tf, "logs")[-1].summary.value
    h = histogram.histo
    return (
        histogram.tag,
        [h.min, h.max, h.num, h.sum, h.sum_squares, sum(h.bucket)],
        len(h.bucket) == len(h.bucket_limit),
        [
            (
                v.tag,
                v.image.height,
                v.image.width,
                v.image.colorspace,
                v.image.encoded_image_string[:4],
            )
            for v in images
        ],
    )


def case_file_writer_stores_the_graph_as_it_was(tf):
    with tf.name_scope("model"):
        tf.square(tf.placeholder(tf.float32, name="x"), name="y")
    with tf.Session() as sess:
        writer = tf.summary.FileWriter("output", sess.graph)
        tf.constant(0, name="later")
        writer.close()
    stored = [
        tf.GraphDef.FromString(event.graph_def) for event in events(tf, "output") if event.graph_def
    ]
    return len(glob.glob("output/events.out.tfevents.*")), [
        [(n.name, n.op, list(n.input)) for n in g.node] for g in stored
    ]


def case_monitored_session_initialises_stops_and_resumes(tf):
    def train(last_step):
        with tf.Graph().as_default():
            w, step = tf.get_variable("w", initializer=8.0), tf.train.get_or_create_global_step()
            loss, losses = w * w, []
            update = tf.train.GradientDescentOptimizer(0.25).minimize(loss, step)
            with tf.train.MonitoredTrainingSession(
                checkpoint_dir="run", hooks=[tf.train.StopAtStepHook(last_step=last_step)]
            ) as sess:
                frozen = raises(tf, tf.constant, 0)
                while not sess.should_stop():
                    losses.append(sess.run([update, loss])[1])
            return (
                losses,
                frozen,
                tf.train.latest_checkpoint("run"),
                tf.train.load_variable("run", "w"),
            )

    return train(3), train(5)


def case_monitored_session_runs_hooks_and_ends_with_the_data(tf):
    item, total, calls = (
        tf.data.Dataset.range(1, 4).make_one_shot_iterator().get_next(),
        tf.Variable(np.int64(0)),
        [],
    )

    class Recorder(tf.train.SessionRunHook):
        def begin(self):
            self.doubled = item * 2
            calls.append("begin")

        def after_create_session(self, session, coord):
            calls.append(("created", session.run(total)))

        def before_run(self, run_context):
            return tf.train.SessionRunArgs(self.doubled)

        def after_run(self, run_context, run_values):
            calls.append(("ran", run_values.results))

        def end(self, session):
            calls.append(("end", session.run(total)))

    add = total.assign_add(item)
    with tf.train.MonitoredTrainingSession(hooks=[Recorder()]) as sess:
        for _ in range(10):
            calls.append(sess.run(add))
    return calls
