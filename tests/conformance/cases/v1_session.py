"""TF1 sessions: fetches, feeds, pruning, state, py_func and dataset iterators."""

import collections
import itertools

import numpy as np
from casekit import count, dims, evaluate, f32, raises, rand


def drain(tf, sess, fetches, feeds=None):
    """Run `fetches` until the input runs out."""
    results = []
    for _ in range(50):
        try:
            results.append(sess.run(fetches, feeds))
        except tf.errors.OutOfRangeError:
            return results
    raise AssertionError("the input never ran out")


def case_fetches_keep_their_structure(tf):
    Pair = collections.namedtuple("Pair", "left right")
    a, b, op = tf.constant(1.5), tf.constant([1, 2]), tf.no_op()
    got = evaluate(
        tf,
        {
            "list": [a, (b, op), []],
            "pair": Pair(a, {"b": b}),
            "ordered": collections.OrderedDict(z=a, y=b),
        },
    )
    kinds = [
        type(x).__name__ for x in (got, got["list"], got["list"][1], got["pair"], got["ordered"])
    ]
    return got, kinds, list(got["ordered"]), evaluate(tf, []), evaluate(tf, op)


def case_fetched_values_are_numpy(tf):
    got = evaluate(
        tf,
        [
            tf.constant(3.0),
            tf.constant(3),
            tf.constant(True),
            tf.constant([3.0]),
            tf.zeros([0, 2], tf.int64),
            tf.Variable(3.0),
            tf.reduce_sum(tf.ones([2], tf.float64)),
        ],
    )
    return got, [type(x).__name__ for x in got], [str(x) for x in got]


def case_fetch_by_name_and_bad_fetches(tf):
    x = tf.constant([1, 2], name="x")
    with tf.Session() as sess:
        return (
            sess.run(["x:0", "x"]),
            raises(tf, sess.run, "y:0"),
            raises(tf, sess.run, None),
            raises(tf, sess.run, [x, None]),
            raises(tf, sess.run, 3.0),
            raises(tf, sess.run, sess.run(x)),
        )


def case_placeholder_without_shape_takes_any_shape(tf):
    a = tf.placeholder(tf.int32)
    with tf.Session() as sess:
        return str(sess.run(a, feed_dict={a: [3, 4]})), [
            sess.run([a + 1, tf.shape(a)], {a: v}) for v in (5, [3, 4], count(2, 1, 2))
        ]


def case_feeds_are_converted_to_the_placeholder_dtype(tf):
    real, whole, flag = (
        tf.placeholder(tf.float32),
        tf.placeholder(tf.int32),
        tf.placeholder(tf.bool),
    )
    feeds = [
        (real, rand(0, 4, 4, dtype=np.float64)),
        (real, 1),
        (real, [True, False]),
        (real, np.uint8([255])),
        (real, range(3)),
        (real, [np.ones(2), (2, 3)]),
        (whole, [1.9, -1.9]),
        (whole, np.int64([7])),
        (flag, [0, 2]),
    ]
    with tf.Session() as sess:
        return [sess.run(tf.identity(key), {key: value}) for key, value in feeds], sess.run(
            real, {real: 2}
        )


def case_feed_with_the_wrong_shape(tf):
    x, scalar = tf.placeholder(tf.float32, [None, 3]), tf.placeholder(tf.float32, [])
    with tf.Session() as sess:
        bad = [
            raises(tf, sess.run, x, {x: value})
            for value in (np.zeros(3), np.zeros((2, 4)), 1.0, [[1, 2, 3], [4]])
        ]
        return (
            bad,
            raises(tf, sess.run, scalar, {scalar: [1.0]}),
            sess.run(x * 2, {x: np.zeros((0, 3))}),
        )


def case_feed_values_and_keys_that_are_refused(tf):
    x, v = tf.placeholder(tf.float32, name="x"), tf.Variable([1.0])
    with tf.Session() as sess:
        sess.run(v.initializer)
        return (
            [raises(tf, sess.run, x, {x: value}) for value in (tf.constant(1.0), v, "text")],
            [raises(tf, sess.run, x, {key: 1.0}) for key in ("x", "y:0", x.op, 3)],
            sess.run(x, {x: sess.run(v)}),
        )


def case_missing_feed(tf):
    x, y = tf.placeholder(tf.float32, [2]), tf.placeholder(tf.float32)
    total = x + y
    with tf.Session() as sess:
        first = sess.run(total, {x: [1, 2], y: 1})
        return (
            first,
            raises(tf, sess.run, total, {x: [1, 2]}),
            raises(tf, sess.run, x),
            sess.run(total, {x: [1, 2], y: 2}),
        )


def case_feed_any_tensor_or_name(tf):
    x, scale = tf.placeholder(tf.float32, name="x"), tf.constant(2.0)
    hidden = tf.multiply(x, scale, name="hidden")
    y = hidden + 1
    with tf.Session() as sess:
        return (
            sess.run(y, {"x:0": 3}),
            sess.run(y, {x: 3, scale: 10}),
            sess.run([y, hidden], {hidden: [5, 6]}),
            sess.run(y, {"hidden:0": 7, x: 100}),
            sess.run(y, {x: 3}),
        )


def case_feeding_a_variable_lasts_for_one_run(tf):
    v = tf.Variable([1.0, 2.0])
    y = v * 10
    with tf.Session() as sess:
        uninitialised = sess.run(y, {v: [3, 4]})
        sess.run(v.initializer)
        return uninitialised, sess.run(y, {v: [5, 6]}), sess.run(y), sess.run(v)


def case_feed_nested_keys(tf):
    State = collections.namedtuple("State", "c h")
    a, b, state = (
        tf.placeholder(tf.int32),
        tf.placeholder(tf.int32),
        State(tf.zeros([2]), tf.zeros([2])),
    )
    return evaluate(
        tf,
        [a - b, state.c - state.h],
        {(a, b): (5, np.array([1, 2])), state: State(f32([1, 2]), f32([4, 8]))},
    )


def case_placeholder_with_default(tf):
    base = tf.Variable([1.0, 2.0])
    x, training = (
        tf.placeholder_with_default(base * 2, [None]),
        tf.placeholder_with_default(False, ()),
    )
    return (
        dims(x),
        evaluate(tf, [x, training]),
        evaluate(tf, [x, training], {x: [7, 8, 9], training: True}),
        evaluate(tf, tf.gradients(x * x, base)),
    )


def case_sparse_placeholder_and_sparse_fetch(tf):
    x = tf.sparse_placeholder(tf.float32)
    parts = ([[0, 1], [1, 2]], [3.0, 4.0], [2, 3])
    product = tf.sparse_tensor_dense_matmul(x, tf.constant(rand(1, 3, 2)))
    fetched, whole = evaluate(
        tf, [x, tf.sparse_tensor_to_dense(x)], {x: tf.SparseTensorValue(*parts)}
    )
    return (
        isinstance(fetched, tf.SparseTensorValue),
        fetched.indices,
        fetched.values,
        fetched.dense_shape,
        whole,
        evaluate(tf, product, {x: parts}),
    )


def case_only_needed_nodes_run(tf):
    used, unused, v = tf.placeholder(tf.float32), tf.placeholder(tf.float32), tf.Variable(1.0)
    tf.assign(v, 100.0)
    tf.Assert(False, [unused])
    tf.Variable(0.0, name="never_initialised")
    bumped = tf.assign_add(v, 1.0) * 1
    with tf.Session() as sess:
        sess.run(v.initializer)
        return (
            sess.run(used * v, {used: 3}),
            sess.run(bumped + 1, {bumped: 9}),
            sess.run(v, {unused: 0}),
        )


def case_each_node_runs_once_per_run(tf):
    counter = tf.Variable(0)
    bump = tf.assign_add(counter, 1)
    with tf.Session() as sess:
        sess.run(counter.initializer)
        return (
            sess.run([bump, bump, bump + bump, tf.group(bump)]),
            sess.run(bump),
            sess.run(counter),
        )


def case_random_ops_draw_once_per_run(tf):
    r = tf.random_uniform([4])
    v = tf.Variable(r)
    with tf.Session() as sess:
        sess.run(v.initializer)
        a, b, zero = sess.run([r, r * 2, r - r])
        return (
            np.array_equal(a * 2, b),
            zero,
            np.array_equal(a, sess.run(r)),
            np.array_equal(sess.run(v), sess.run(v)),
            a.shape,
            a.dtype.name,
            bool(((a >= 0) & (a < 1)).all()),
        )


def case_fetching_a_node_and_its_consumer(tf):
    x, w = tf.constant([[3.7, -2.3], [1.0, 4.0]]), tf.Variable(tf.random_uniform([2, 2]))
    y = tf.matmul(x, w)
    output = tf.nn.softmax(y)
    with tf.Session() as sess:
        sess.run(w.initializer)
        y_value, output_value = sess.run([y, output])
        expected = np.exp(y_value) / np.exp(y_value).sum(1, keepdims=True)
        return np.allclose(output_value, expected, atol=1e-5), np.allclose(
            y_value, sess.run(x) @ sess.run(w), atol=1e-5
        )


def case_seeds_repeat_across_sessions(tf):
    def repeats(op):
        with tf.Session() as first, tf.Session() as second:
            one, two = first.run(op), first.run(op)
            return (
                np.array_equal(one, second.run(op)),
                np.array_equal(two, second.run(op)),
                np.array_equal(one, two),
            )

    def rebuilt(seed):
        with tf.Graph().as_default():
            tf.set_random_seed(seed)
            return evaluate(tf, [tf.random_normal([8]), tf.random_normal([8])])

    unseeded, seeded = repeats(tf.random_normal([8])), repeats(tf.random_normal([8], seed=3))
    tf.set_random_seed(5)
    return (
        unseeded,
        seeded,
        repeats(tf.random_normal([8])),
        np.array_equal(rebuilt(1), rebuilt(1)),
        np.array_equal(rebuilt(1), rebuilt(2)),
        np.array_equal(*rebuilt(1)),
    )


def case_ops_added_after_the_session_starts(tf):
    with tf.Session() as sess:
        v = tf.Variable(3.0, dtype=tf.float32)
        sess.run(tf.global_variables_initializer())
        first = sess.run(v)
        sess.run(tf.assign(v, 2.0))
        late = tf.Variable(5.0)
        unready = raises(tf, sess.run, late)
        sess.run(late.initializer)
        return first, sess.run(v), unready, sess.run(v * late)


def case_sessions_hold_separate_state(tf):
    v = tf.Variable(10)
    with tf.Session() as first, tf.Session() as second:
        first.run(v.initializer)
        unready = raises(tf, second.run, v)
        second.run(v.initializer)
        first.run(v.assign_add(5))
        second.run(v.assign_sub(1))
        values = first.run(v), second.run(v)
    with tf.Session() as third:
        return unready, values, raises(tf, third.run, v)


def case_closed_session(tf):
    x = tf.constant(1)
    with tf.Session() as managed:
        pass
    manual = tf.Session()
    value = manual.run(x)
    manual.close()
    return value, raises(tf, managed.run, x), raises(tf, manual.run, x), manual.close()


def case_session_keeps_the_graph_it_started_with(tf):
    x = tf.constant(1)
    sess = tf.Session()
    tf.reset_default_graph()
    outside = raises(tf, sess.run, tf.constant(2))
    with sess:  # Entering a session also makes its graph the default.
        return (
            sess.graph is x.graph,
            outside,
            tf.get_default_graph() is x.graph,
            sess.run(x + tf.constant(5)),
        )


def case_default_session(tf):
    x, sess = tf.constant(4), tf.Session()
    without = (
        tf.get_default_session(),
        raises(tf, x.eval),
        raises(tf, tf.no_op().run),
        x.eval(session=sess),
    )
    with sess.as_default():
        with tf.Session() as inner:
            nested = tf.get_default_session() is inner
        within = tf.get_default_session() is sess, x.eval()
    still_open = sess.run(x)
    sess.close()
    return without, nested, within, still_open, tf.get_default_session()


def case_interactive_session_installs_itself(tf):
    sess = tf.InteractiveSession()
    try:
        v = tf.Variable([1, 2])
        tf.global_variables_initializer().run()
        during = tf.get_default_session() is sess, v.eval(), (v * 3).eval()
    finally:
        sess.close()
    return during, tf.get_default_session(), raises(tf, v.eval)


def case_eval_and_run_take_feeds(tf):
    x, v = tf.placeholder(tf.float32), tf.Variable(0.0)
    add = tf.assign_add(v, x)
    with tf.Session():
        return (
            v.initializer.run(),
            add.eval({x: 2}),
            add.op.run(feed_dict={x: 3}),
            tf.group(add).run({x: 4}),
            (x * v).eval(feed_dict={x: [1, 2]}),
            v.eval(),
        )


def case_make_callable(tf):
    x, y, v = tf.placeholder(tf.float32, name="x"), tf.placeholder(tf.float32), tf.Variable(0)
    with tf.Session() as sess:
        sess.make_callable(v.initializer)()
        both, bump = (
            sess.make_callable({"d": x - y, "op": tf.no_op()}, [x, y]),
            sess.make_callable(v.assign_add(2)),
        )
        return both(5, [1, 2]), both(0, 1), bump(), bump(), sess.make_callable(x * 2, ["x:0"])(4)


def case_results_do_not_alias_state(tf):
    source = f32([1, 2, 3])
    c, v, x = tf.constant(source), tf.Variable(source), tf.placeholder(tf.float32, [3])
    source[:] = 9
    with tf.Session() as sess:
        sess.run(v.initializer)
        for result in sess.run([c, v, tf.identity(v), tf.reshape(c, [3, 1])]):
            result[0] = -1
        earlier = sess.run(v)
        sess.run(v.assign_add([10, 10, 10]))
        added = sess.run(v)
        sess.run(v.assign(x), {x: source})
        sess.run(v.assign_add([1, 1, 1]))
        untouched = source.copy()
        source[:] = 0
        return sess.run(c), earlier, added, untouched, sess.run(v)


def case_errors_at_run_time_leave_the_session_usable(tf):
    x, index = tf.placeholder(tf.float32, [None]), tf.placeholder(tf.int32, [])
    with tf.control_dependencies([tf.assert_positive(x), tf.Assert(tf.size(x) < 3, [x])]):
        checked = tf.identity(x)
    bad = [
        (tf.reshape(x, [2, 2]), [1, 2, 3]),
        (x + [1.0, 2.0], [1, 2, 3]),
        (tf.gather(x, index), [1]),
        (checked, [-1]),
        (checked, [1, 2, 3]),
        (tf.check_numerics(tf.log(x), "log"), [0]),
    ]
    with tf.Session() as sess:
        return [
            raises(tf, sess.run, fetch, {x: value, index: 4}) for fetch, value in bad
        ], sess.run(checked, {x: [1, 2]})


def case_py_func_gets_numpy_once_per_run(tf):
    x, calls = tf.placeholder(tf.float32, [None]), []

    def describe(values, text):
        calls.append((type(values).__name__, values.dtype.name, text))
        return np.sort(values), len(values), text.upper()

    outputs = tf.py_func(describe, [x, "abc"], [tf.float32, tf.int64, tf.string])
    single, built = tf.py_func(np.square, [x], tf.float32), len(calls)
    return (
        built,
        evaluate(tf, [outputs, outputs[0] * 2, single], {x: [3, 1, 2]}),
        calls,
        dims(single),
        tf.gradients(single, x),
    )


def case_py_func_errors_become_op_errors(tf):
    def failing(error):
        def fail():
            raise error

        return tf.py_func(fail, [], tf.float32)

    with tf.Session() as sess:
        return (
            [
                raises(tf, sess.run, failing(error))
                for error in (ValueError, StopIteration, KeyError)
            ],
            raises(tf, sess.run, tf.py_func(lambda: np.float64(1), [], tf.float32)),
        )


def case_strings_come_back_as_bytes(tf):
    text = tf.placeholder(tf.string)
    joined = tf.string_join([text, "!"])
    with tf.Session() as sess:
        return (
            sess.run(tf.constant("Hello, 世界")),
            sess.run(joined, {text: "é"}),
            sess.run(joined, {text: ["a", b"b\x00"]}),
            sess.run(text + text, {text: np.array([["x"], ["yz"]])}),
            sess.run(tf.string_to_number(text), {text: ["1.5"]}),
            sess.run(tf.string_split(text).values, {text: ["a b", "c"]}),
        )


def case_reduce_sum_and_accuracy_idioms(tf):
    a, scores = (
        tf.constant([[1, 1, 1], [3, 4, 5]]),
        np.tile(np.arange(1, 11, dtype=np.float32), (3, 1)),
    )
    scores[0, 1], scores[1, 2] = 20, 30
    labels = tf.placeholder(tf.float32, [None, 10])
    predicted = tf.argmax(scores, 1)
    correct = tf.equal(predicted, tf.argmax(labels, 1))
    fetches = [
        predicted,
        tf.argmax(tf.nn.softmax(scores), 1),
        correct,
        tf.reduce_mean(tf.cast(correct, tf.float32)),
    ]
    return evaluate(
        tf,
        [[tf.reduce_sum(a, axis) for axis in (0, 1, -1, None)], fetches],
        {labels: np.eye(10)[[1, 3, 9]]},
    )


def case_one_shot_iterator(tf):
    dataset = tf.data.Dataset.from_tensor_slices({"x": count(5, 2), "y": f32([0, 1, 2, 3, 4])})
    batch = (
        dataset.map(lambda row: (row["x"] * 2, row["y"]))
        .batch(2)
        .make_one_shot_iterator()
        .get_next()
    )
    with tf.Session() as sess, tf.Session() as other:
        return (
            [dims(t) for t in batch],
            drain(tf, sess, batch),
            raises(tf, sess.run, batch),
            other.run(batch[1]),
            other.run(batch[0]),
        )


def case_iterator_advances_once_per_run(tf):
    item = tf.data.make_one_shot_iterator(tf.data.Dataset.range(3).repeat(2)).get_next()
    with tf.Session() as sess:
        return sess.run(item * 2, {item: 50}), drain(tf, sess, [item, item + item])


def case_initializable_iterator(tf):
    data, size, factor = (
        tf.placeholder(tf.float32, [None]),
        tf.placeholder(tf.int64, []),
        tf.placeholder(tf.float32, []),
    )
    dataset = tf.data.Dataset.from_tensor_slices(data).map(lambda x: x * factor).batch(size)
    iterator = dataset.make_initializable_iterator()
    batch = iterator.get_next()
    with tf.Session() as sess:
        results = [raises(tf, sess.run, batch), raises(tf, dataset.make_one_shot_iterator)]
        for feeds in ({data: [1, 2, 3], size: 2, factor: 10}, {data: [4, 5], size: 1, factor: -1}):
            sess.run(iterator.initializer, feeds)
            results.append(drain(tf, sess, batch))
        return results


def case_reinitializable_iterator(tf):
    train, test = tf.data.Dataset.range(4).batch(2), tf.data.Dataset.range(10, 13).batch(3)
    iterator = tf.data.Iterator.from_structure(train.output_types, train.output_shapes)
    batch, use_train, use_test = (
        iterator.get_next(),
        iterator.make_initializer(train),
        iterator.make_initializer(test),
    )
    with tf.Session() as sess:
        return [
            sess.run(fetch)
            for fetch in (use_train, batch, use_test, batch, use_train, batch, batch)
        ]


def case_feedable_iterator(tf):
    numbers = tf.data.Dataset.range(5)
    generated = tf.data.Dataset.from_generator(lambda: itertools.count(100), tf.int64, [])
    handle = tf.placeholder(tf.string, [])
    item = tf.data.Iterator.from_string_handle(handle, tf.int64, tf.TensorShape([])).get_next()
    with tf.Session() as sess:
        first, second = sess.run(
            [d.make_one_shot_iterator().string_handle() for d in (numbers, generated)]
        )
        return [
            sess.run(item, {handle: chosen}) for chosen in (first, second, first, first, second)
        ]


def case_queue_runners_feed_batches(tf):
    row, label = tf.train.slice_input_producer(
        [count(5, 2), f32([0, 1, 2, 3, 4])], num_epochs=1, shuffle=False
    )
    batch = tf.train.batch([row, label], batch_size=2, allow_smaller_final_batch=True)
    with tf.Session() as sess:
        sess.run(tf.local_variables_initializer())
        coordinator = tf.train.Coordinator()
        threads = tf.train.start_queue_runners(sess, coordinator)
        try:
            return drain(tf, sess, batch), coordinator.should_stop()
        finally:
            coordinator.request_stop()
            coordinator.join(threads)


def case_lookup_tables_need_initialising(tf):
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a", "b"], [1, 2]), -1)
    found = table.lookup(tf.constant(["b", "z", "a"]))
    with tf.Session() as sess:
        return raises(tf, sess.run, found), sess.run(tf.tables_initializer()), sess.run(found)


def case_config_and_devices_are_accepted(tf):
    config = tf.ConfigProto(
        allow_soft_placement=True,
        intra_op_parallelism_threads=1,
        device_count={"GPU": 0},
        gpu_options=tf.GPUOptions(per_process_gpu_memory_fraction=0.5),
    )
    before = config.gpu_options.allow_growth
    config.gpu_options.allow_growth = True
    with tf.device("/gpu:0"):
        a = tf.constant([1.0, 2.0])
    with tf.device("/cpu:0"):
        b = a * 2
    with tf.Session(config=config) as sess:
        value = sess.run(
            b,
            options=tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE),
            run_metadata=tf.RunMetadata(),
        )
    return (
        value,
        before,
        config.gpu_options.allow_growth,
        config.log_device_placement,
        a.device,
        b.device,
    )
