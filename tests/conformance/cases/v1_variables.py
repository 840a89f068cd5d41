"""TF1 variables: names, scopes and sharing, initialisation, assignment, collections and Saver."""

import os

import numpy as np
from casekit import count, dims, evaluate, f32, names, raises, rand


def conv_relu(tf, images, channels):
    weights = tf.get_variable(
        "weights", [3, 3, images.shape[-1], channels], initializer=tf.random_normal_initializer()
    )
    biases = tf.get_variable("biases", [channels], initializer=tf.constant_initializer(0.0))
    return tf.nn.relu(tf.nn.conv2d(images, weights, strides=[1, 1, 1, 1], padding="SAME") + biases)


def two_convs(tf, images):
    for scope in ("conv1", "conv2"):
        with tf.variable_scope(scope):
            images = conv_relu(tf, images, 4)
    return images


def basenames(paths):
    return [os.path.basename(path) for path in paths]


def case_variable_always_makes_a_new_one(tf):
    made = [
        tf.Variable(3, name="w_1"),
        tf.Variable(1, name="w_1"),
        tf.Variable(0.5),
        tf.Variable([True]),
        tf.Variable(np.ones(2)),
        tf.Variable(3, dtype=tf.float32),
        tf.Variable("text"),
    ]
    return (
        names(made),
        [v.op.name for v in made],
        [v.dtype.base_dtype.name for v in made],
        evaluate(tf, made),
    )


def case_get_variable_registers_its_name(tf):
    plain = [tf.Variable(3, name="w_1"), tf.Variable(1, name="w_1")]
    shared = tf.get_variable(name="w_1", initializer=1)
    tf.Variable(0.0, name="unregistered")
    with tf.variable_scope("", reuse=True):
        again, unknown = (
            tf.get_variable("w_1", dtype=tf.int32),
            raises(tf, tf.get_variable, "unregistered"),
        )
    return (
        names([*plain, shared]),
        raises(tf, tf.get_variable, name="w_1", initializer=2),
        again is shared,
        unknown,
        evaluate(tf, shared),
    )


def case_get_variable_defaults_to_glorot_uniform_float32(tf):
    small, matrix = tf.get_variable("my_variable", [1, 2, 3]), tf.get_variable("m", [100, 50])
    vector = tf.get_variable("b", 300)
    others = [tf.get_variable("n", [2], tf.int32), tf.get_variable("flag", [2], tf.bool)]
    m, b, others = evaluate(tf, [matrix, vector, others])
    return (
        dims(small),
        small.dtype.base_dtype.name,
        small.trainable,
        bool(0.19 < abs(m).max() <= 0.2001),
        bool(0.09 < abs(b).max() <= 0.1001),
        bool(abs(m.mean()) < 0.02),
        others,
    )


def case_get_variable_initializer_forms(tf):
    get = tf.get_variable
    made = [
        get("a", [1, 2, 3], dtype=tf.int32, initializer=tf.zeros_initializer),
        get("b", [2], initializer=tf.ones_initializer()),
        get("c", dtype=tf.int32, initializer=tf.constant([23, 42])),
        get("d", initializer=f32([[1, 2]])),
        get("e", initializer=2.5),
        get("f", initializer=tf.zeros_initializer()(shape=[1])),
        get("g", [2, 2], initializer=tf.constant_initializer([1, 2, 3, 4])),
        get("h", [2], tf.float64, tf.constant_initializer(0.1)),
        get("i", [3], initializer=lambda shape, dtype, partition_info=None: tf.fill(shape, 7.0)),
    ]
    return evaluate(tf, made), dims(get("j", [2, 3], initializer=tf.random_normal_initializer))


def case_creation_errors(tf):
    return (
        raises(tf, tf.get_variable, "a"),
        raises(tf, tf.get_variable, "b", [None, 2]),
        raises(tf, tf.get_variable, "c", [2], initializer=tf.constant([1.0, 2.0])),
        raises(tf, tf.get_variable, "d", [2], initializer=tf.constant_initializer([1, 2, 3])),
        raises(tf, tf.Variable, tf.placeholder(tf.float32, [None])),
        raises(tf, tf.Variable),
    )


def case_random_initializers_have_the_right_spread(tf):
    spreads = [
        (tf.random_normal_initializer(), 1),
        (tf.random_normal_initializer(0, 0.1), 0.1),
        (tf.truncated_normal_initializer(stddev=2), 2 * 0.8796),
        (tf.random_uniform_initializer(-3, 3), 3**0.5),
        (tf.glorot_normal_initializer(), (2 / 300) ** 0.5),
        (tf.variance_scaling_initializer(), (1 / 200) ** 0.5),
        (tf.variance_scaling_initializer(2, "fan_out", "uniform"), (2 / 100) ** 0.5),
    ]
    drawn = evaluate(
        tf,
        [
            tf.get_variable(f"v{i}", [200, 100], initializer=init)
            for i, (init, _) in enumerate(spreads)
        ],
    )
    unit, cut, basis = evaluate(
        tf,
        [
            tf.get_variable("u", [1000], initializer=tf.random_uniform_initializer()),
            tf.Variable(tf.truncated_normal([5000], mean=1, stddev=0.01)),
            tf.get_variable("o", [5, 3], initializer=tf.orthogonal_initializer()),
        ],
    )
    return (
        [bool(abs(x.std() / std - 1) < 0.04) for x, (_, std) in zip(drawn, spreads)],
        bool(0 <= unit.min() < 0.05 and 0.95 < unit.max() < 1),
        bool(0.018 < abs(cut - 1).max() < 0.020001),
        bool((abs(cut - 1) > 0.01999).mean() < 0.01),
        basis.T @ basis,
    )  # Outliers are redrawn, not clipped.


def case_scopes_keep_equal_names_apart(tf):
    images = tf.random_normal([1, 6, 6, 2])
    hidden = conv_relu(tf, images, 2)
    clash = raises(tf, conv_relu, tf, hidden, 2)
    output = two_convs(tf, images)
    return (
        clash,
        names(tf.global_variables()),
        [dims(v) for v in tf.global_variables()],
        evaluate(tf, output).shape,
    )


def case_reuse_true_shares_variables(tf):
    images = tf.constant(rand(1, 1, 5, 5, 2))
    with tf.variable_scope("model"):
        first = two_convs(tf, images)
    with tf.variable_scope("model", reuse=True):
        second, larger = two_convs(tf, images), two_convs(tf, tf.random_normal([1, 8, 8, 2]))
    with tf.variable_scope("model"):
        clash = raises(tf, two_convs, tf, images)
    return (
        names(tf.trainable_variables()),
        np.array_equal(*evaluate(tf, [first, second])),
        dims(larger),
        clash,
    )


def case_reuse_variables_lasts_until_the_scope_ends(tf):
    images = tf.constant(rand(2, 1, 5, 5, 2))
    with tf.variable_scope("model") as scope:
        first, before = two_convs(tf, images), bool(scope.reuse)
        scope.reuse_variables()
        second, after = two_convs(tf, images), tf.get_variable_scope().reuse
    with tf.variable_scope("model") as reopened:
        tf.get_variable("extra", [])
    return (
        before,
        after,
        bool(reopened.reuse),
        names(tf.global_variables()),
        np.array_equal(*evaluate(tf, [first, second])),
    )


def case_reuse_checks_existence_shape_and_dtype(tf):
    with tf.variable_scope("scp1"):
        v = tf.get_variable("v1", [2, 3])
    with tf.variable_scope("scp1", reuse=True):
        return (
            [tf.get_variable("v1", shape) is v for shape in (None, [2, 3], [None, 3])],
            raises(tf, tf.get_variable, "v2", [1]),
            raises(tf, tf.get_variable, "v1", [3, 2]),
            raises(tf, tf.get_variable, "v1", dtype=tf.int32),
        )


def case_auto_reuse_creates_then_shares(tf):
    def get(name, value):
        with tf.variable_scope("s", reuse=tf.AUTO_REUSE), tf.variable_scope("inner"):
            return tf.get_variable(name, [], initializer=tf.constant_initializer(value))

    made = [get("a", 1), get("a", 2), get("b", 3)]
    return made[0] is made[1], names(tf.global_variables()), evaluate(tf, made)


def case_reuse_is_inherited_and_cannot_be_turned_off(tf):
    flags = []
    with tf.variable_scope("a") as a:
        with tf.variable_scope("b", reuse=True) as b:
            with tf.variable_scope("c") as c, tf.variable_scope("d", reuse=False) as d:
                refused = raises(tf, tf.get_variable, "new", [])
        flags.append(bool(tf.get_variable_scope().reuse))
    return [(s.name, bool(s.reuse)) for s in (tf.get_variable_scope(), a, b, c, d)], flags, refused


def case_scope_objects_jump_out_of_the_nesting(tf):
    with tf.variable_scope("first") as first:
        v = tf.get_variable("v", [])
    with tf.variable_scope("second"):
        with tf.variable_scope(first, reuse=True):
            same = tf.get_variable("v") is v
        with tf.variable_scope(first):
            jumped = tf.get_variable("w", [])
        with tf.variable_scope("first"):
            nested = tf.get_variable("w", [])
    with tf.variable_scope(tf.get_variable_scope(), reuse=True):
        by_path = tf.get_variable("second/first/w") is nested
    return (
        same,
        by_path,
        names([jumped, nested]),
        names(first.trainable_variables()),
        bool(tf.get_variable_scope().reuse),
    )


def case_variable_scope_against_name_scope(tf):
    made = []
    with tf.name_scope("ns"), tf.variable_scope("vs"):
        made += [
            tf.get_variable("shared", []),
            tf.Variable(0, name="plain"),
            tf.constant(0, name="op"),
        ]
    for name in ("x", "y"):
        with tf.variable_scope("twice") as scope:
            made += [
                tf.get_variable(name, []),
                tf.Variable(0, name="plain"),
                tf.constant(0, name="op"),
            ]
    with tf.variable_scope("quiet", auxiliary_name_scope=False):
        made += [tf.get_variable("v", []), tf.constant(0, name="op")]
    return names(made), scope.name, scope.original_name_scope


def case_default_name_is_made_unique(tf):
    def layer(scope=None):
        with tf.variable_scope(scope, default_name="layer"):
            return tf.get_variable("w", [])

    made = [layer(), layer(), layer("named")]
    with tf.variable_scope("block"):
        made += [layer(), layer()]
    with tf.variable_scope(
        "block", reuse=True
    ):  # Numbering starts again, so the same calls find the same variables.
        made += [layer(), layer()]
    return names([*made, layer()]), len(tf.global_variables())


def case_scopes_pass_down_initializer_and_dtype(tf):
    with tf.variable_scope("a", initializer=tf.constant_initializer(1), dtype=tf.float64):
        made = [
            tf.get_variable("v", [1]),
            tf.get_variable("own", [1], tf.float32, tf.constant_initializer(2)),
        ]
        with tf.variable_scope("b"):
            made.append(tf.get_variable("v", [1]))
        with tf.variable_scope("c", initializer=tf.constant_initializer(3)):
            made.append(tf.get_variable("v", [1]))
        made.append(tf.get_variable("after", [1]))
    return evaluate(tf, made)


def case_regularizers_are_collected_once_per_variable(tf):
    with tf.variable_scope("net", regularizer=tf.nn.l2_loss):
        tf.get_variable("a", initializer=[1.0, 2.0])
        tf.get_variable("free", initializer=[9.0], regularizer=tf.no_regularizer)
        with tf.variable_scope("inner"):
            tf.get_variable("b", initializer=[4.0])
            tf.get_variable("c", initializer=[-3.0], regularizer=lambda v: tf.reduce_sum(tf.abs(v)))
    with tf.variable_scope("net", reuse=True, regularizer=tf.nn.l2_loss):
        tf.get_variable("a")
    return evaluate(
        tf,
        [
            tf.get_collection(tf.GraphKeys.REGULARIZATION_LOSSES),
            tf.losses.get_regularization_loss(),
            tf.losses.get_regularization_losses("net/inner"),
        ],
    )


def case_custom_getter(tf):
    asked = []

    def doubled(getter, name, *args, **kwargs):
        asked.append(name)
        return getter(name, *args, **{**kwargs, "trainable": False}) * 2

    with tf.variable_scope("a", custom_getter=doubled), tf.variable_scope("b"):
        value = tf.get_variable("v", initializer=[1.0, 2.0])
    return asked, evaluate(tf, value), names(tf.global_variables()), tf.trainable_variables()


def case_each_graph_has_its_own_variables(tf):
    graphs, results = [tf.Graph(), tf.Graph()], []
    for graph, initializer in zip(graphs, (tf.zeros_initializer(), tf.ones_initializer())):
        with graph.as_default():
            tf.get_variable("v", initializer=initializer(shape=[1]))
    for graph in graphs:
        with tf.Session(graph=graph) as sess:
            tf.global_variables_initializer().run()
            with tf.variable_scope("", reuse=True):
                v = tf.get_variable("v")
                results.append((v.name, sess.run(v), sess.run(tf.matmul([v], tf.ones([1, 2])))))
    return results, tf.global_variables()


def case_scoped_network_built_inside_a_graph(tf):
    with tf.Graph().as_default():
        with tf.variable_scope("input_layer"):
            x = h = tf.placeholder(tf.float32, shape=[None, 3])
        for scope, width, activation in (
            ("hidden_layer", 5, tf.nn.relu),
            ("output_layer", 1, tf.nn.sigmoid),
        ):
            with tf.variable_scope(scope):
                h = activation(
                    tf.add(
                        tf.matmul(h, tf.get_variable("W", [h.shape[1], width])),
                        tf.get_variable("b", [width]),
                    )
                )
        with tf.Session() as sess:
            for seed, v in enumerate(tf.global_variables()):
                v.load(rand(seed, *dims(v)) / 2)
            return (
                str(x),
                str(h),
                names(tf.global_variables()),
                sess.run(h, {x: rand(9, 3, 3, dtype=np.float64)}),
            )


def case_make_template(tf):
    def scale(x, factor):
        return x * tf.get_variable("k", [], initializer=tf.constant_initializer(factor))

    first, second = (
        tf.make_template("scale", scale, factor=2),
        tf.make_template("scale", scale, factor=5),
    )
    results = [first(1.0)]
    with tf.variable_scope("elsewhere"):
        results += [first(10.0), second(1.0)]
    third, leaky = (
        tf.make_template("scale", scale, factor=7),
        tf.make_template("leaky", lambda: tf.Variable(0.0)),
    )
    results += [second(10.0), third(1.0)]
    shared = names(tf.global_variables())
    leaky()
    return evaluate(tf, results), shared, names(first.trainable_variables), raises(tf, leaky)


def case_uninitialised_variables(tf):
    a, b, local = (
        tf.Variable(1.0, name="a"),
        tf.Variable(2.0, name="b"),
        tf.get_local_variable("c", []),
    )
    report, known = tf.report_uninitialized_variables(), tf.is_variable_initialized(a)
    with tf.Session() as sess:
        start = (
            raises(tf, sess.run, a),
            raises(tf, sess.run, a.assign_add(1)),
            sess.run([report, known]),
        )
        sess.run(a.initializer)
        middle = sess.run(a), raises(tf, sess.run, a + b), sess.run([report, known])
        sess.run([b.assign(5), tf.variables_initializer([local])])  # Assigning also initialises.
        return start, middle, sess.run(b), sess.run(tf.size(report))


def case_initializer_covers_the_variables_made_so_far(tf):
    empty = tf.global_variables_initializer()
    early = tf.Variable(1)
    init = tf.global_variables_initializer()
    late, local = tf.Variable(2), tf.get_local_variable("local", [])
    with tf.Session() as sess:
        sess.run([empty, init])
        missed = raises(tf, sess.run, late)
        sess.run(early.assign(50))
        sess.run(tf.initialize_all_variables())  # Starts `early` afresh.
        return missed, sess.run([early, late]), raises(tf, sess.run, local)


def case_initial_value_from_another_variable(tf):
    source = tf.Variable(tf.random_normal([6]))
    doubled, direct = tf.Variable(source.initialized_value() * 2), tf.Variable(source + 1)
    with tf.Session() as sess:
        sess.run(tf.global_variables_initializer())
        a, b, c = sess.run([source, doubled, direct])
        sess.run(source.assign(np.arange(6)))
        sess.run(doubled.initializer)
        return np.allclose(a * 2, b), np.allclose(a + 1, c), sess.run(doubled)


def case_initial_value_is_computed_when_initialising(tf):
    start = tf.placeholder(tf.float32, [2])
    fed, drawn, lazy = (
        tf.Variable(start),
        tf.Variable(tf.random_normal([6])),
        tf.Variable(lambda: tf.ones([2])),
    )
    with tf.Session() as sess:
        unfed = raises(tf, sess.run, fed.initializer)
        sess.run(tf.global_variables_initializer(), {start: [3, 4]})
        first = sess.run(drawn)
        sess.run(drawn.initializer)
        return (
            unfed,
            sess.run([fed, lazy]),
            np.array_equal(first, sess.run(drawn)),
            fed.initial_value is start,
        )


def case_assignments_are_ops_that_return_the_new_value(tf):
    v = tf.Variable([1.0, 2.0])
    ops = [
        tf.assign(v, [5, 6]),
        tf.assign_add(v, [1, 1]),
        v.assign_sub([0.5, 0]),
        v.assign(v * 2),
        v[1].assign(0.0),
        v[:1].assign([3]),
    ]
    rebound = v
    rebound += 100  # Only builds an addition.
    with tf.Session() as sess:
        sess.run(v.initializer)
        return (
            sess.run(v),
            [(sess.run(op), sess.run(v)) for op in ops],
            sess.run(rebound),
            sess.run(v),
        )


def case_assignments_check_shape_and_dtype(tf):
    v, x, free = (
        tf.Variable([1.0, 2.0]),
        tf.placeholder(tf.float32),
        tf.Variable([0], validate_shape=False),
    )
    with tf.Session() as sess:
        sess.run(tf.global_variables_initializer())
        sess.run(tf.assign(free, [[1, 2], [3, 4]], validate_shape=False))
        return (
            raises(tf, tf.assign, v, [1.0]),
            raises(tf, tf.assign_add, v, 1.0),
            raises(tf, tf.assign, v, tf.constant([1, 2])),
            raises(tf, sess.run, tf.assign(v, x), {x: [1, 2, 3]}),
            sess.run([v, free]),
            dims(free),
        )


def case_scatter_updates(tf):
    v, rows = tf.Variable(count(4, 2, dtype=np.float32)), f32([[1, 2], [3, 4], [5, 6]])
    ops = [
        tf.scatter_update(v, [3, 0], rows[:2]),
        tf.scatter_add(v, [1, 2, 1], rows),
        tf.scatter_sub(v, 2, rows[0]),
        tf.scatter_mul(v, [0, 0], rows[:2]),
        tf.scatter_nd_update(v, [[0, 1], [3, 0]], [-1.0, -2.0]),
        tf.scatter_nd_add(v, [[1], [1]], rows[1:]),
    ]
    with tf.Session() as sess:
        sess.run(v.initializer)
        return (
            [sess.run(op) for op in ops],
            sess.run(v),
            raises(tf, sess.run, tf.scatter_add(v, [4], rows[:1])),
        )


def case_resource_variable_reads_are_snapshots(tf):
    v = tf.get_variable("v", initializer=1.0, use_resource=True)
    before = v.read_value()
    with tf.control_dependencies([before]):
        update = v.assign_add(10.0)
    with tf.control_dependencies([update]):
        after = v.read_value()
    return evaluate(tf, [before, after]), repr(v)


def case_variable_collections(tf):
    with tf.variable_scope("gen"):
        tf.get_variable("w", [])
        tf.get_variable("frozen", [], trainable=False)
    with tf.variable_scope("general"):
        tf.Variable(0, name="count")
    tf.get_local_variable("local", [])
    tf.Variable(0.0, name="apart", collections=["mine"])
    listed = [
        tf.global_variables(),
        tf.trainable_variables(),
        tf.local_variables(),
        tf.get_collection("mine"),
        tf.trainable_variables("gen"),
        tf.global_variables("gen/"),
        tf.global_variables(".*frozen"),
        tf.get_default_graph().get_collection(tf.GraphKeys.GLOBAL_VARIABLES, scope="w"),
    ]
    return [names(variables) for variables in listed]


def case_global_step(tf):
    absent = tf.train.get_global_step()
    with tf.name_scope("ignored"):
        step = tf.train.get_or_create_global_step()
    with tf.Session() as sess:
        sess.run(step.initializer)
        return (
            absent,
            step.name,
            tf.train.get_or_create_global_step() is step,
            tf.train.get_global_step() is step,
            tf.trainable_variables(),
            names(tf.global_variables()),
            sess.run(step.assign_add(3)),
            tf.train.global_step(sess, step),
            raises(tf, tf.train.create_global_step),
        )


def case_saver_restores_by_name_without_initialising(tf):
    tf.Variable(rand(3, 2, 2), name="w")
    n = tf.Variable(np.int64(1), name="n", trainable=False)
    tf.Variable("text", name="s")
    tf.get_local_variable("local", [])
    with tf.Session() as sess:
        sess.run(tf.global_variables_initializer())
        sess.run(n.assign(42))
        path = tf.train.Saver().save(sess, "./model.ckpt")
    tf.reset_default_graph()
    fresh = [
        tf.Variable("", name="s"),
        tf.get_variable("n", [], tf.int64),
        tf.get_variable("w", [2, 2]),
    ]
    with tf.Session() as sess:
        return path, tf.train.Saver().restore(sess, path), sess.run(fresh), sorted(os.listdir("."))


def case_saver_var_list_selects_and_renames(tf):
    a, b = tf.Variable(1.0, name="a"), tf.Variable(2.0, name="b")
    only_a, renamed, swapped = (
        tf.train.Saver([a]),
        tf.train.Saver({"x": a, "y": b}),
        tf.train.Saver({"y": a, "x": b}),
    )
    with tf.Session() as sess:
        sess.run(tf.global_variables_initializer())
        partial, whole = only_a.save(sess, "out/partial"), renamed.save(sess, "out/whole")
        swapped.restore(sess, whole)
        first = sess.run([a, b])
        only_a.restore(sess, partial)
        return (
            first,
            sess.run([a, b]),
            tf.train.list_variables(partial),
            tf.train.list_variables(whole),
        )


def case_saver_errors(tf):
    no_variables = raises(tf, tf.train.Saver)
    v = tf.Variable([1.0, 2.0], name="v")
    saver = tf.train.Saver()
    other, longer, whole = tf.Variable(0.0), tf.Variable([0.0, 0.0, 0.0]), tf.Variable([0, 0])
    with tf.Session() as sess:
        unready = raises(tf, saver.save, sess, "./early")
        sess.run(v.initializer)
        path = saver.save(sess, "./model")
        mismatched = [
            raises(tf, tf.train.Saver(wanted).restore, sess, path)
            for wanted in ([other], {"v": longer}, {"v": whole})
        ]
        return (
            no_variables,
            unready,
            mismatched,
            raises(tf, saver.restore, sess, "./absent"),
            raises(tf, saver.restore, sess, None),
        )


def case_saver_numbers_and_prunes_checkpoints(tf):
    step = tf.train.get_or_create_global_step()
    saver, advance = tf.train.Saver(max_to_keep=2), step.assign_add(10)
    with tf.Session() as sess:
        sess.run(step.initializer)
        paths = [saver.save(sess, "run/model.ckpt", global_step=5)]
        for _ in range(3):
            sess.run(advance)
            paths.append(
                saver.save(sess, "run/model.ckpt", global_step=step, write_meta_graph=False)
            )
        saver.restore(sess, paths[2])
        return paths, saver.last_checkpoints, sorted(os.listdir("run")), sess.run(step)


def case_latest_checkpoint_and_checkpoint_state(tf):
    os.mkdir("run")
    nothing = (
        tf.train.latest_checkpoint("run"),
        tf.train.get_checkpoint_state("run"),
        tf.train.latest_checkpoint("absent"),
    )
    v = tf.Variable(0)
    saver = tf.train.Saver()
    with tf.Session() as sess:
        for number in (
            1,
            2,
            3,
            4,
            5,
            100,
            6,
        ):  # Five are kept; the latest is the last saved, not the highest.
            sess.run(v.assign(number))
            saver.save(sess, "run/m", number)
    os.rename("run", "moved")
    state = tf.train.get_checkpoint_state("moved")
    with tf.Session() as sess:
        saver.restore(sess, state.model_checkpoint_path)
        return (
            nothing,
            tf.train.latest_checkpoint("moved"),
            basenames(state.all_model_checkpoint_paths),
            sess.run(v),
            tf.train.checkpoint_exists("moved/m-3"),
            tf.train.checkpoint_exists("moved/m-2"),
        )


def case_reading_a_checkpoint_without_a_session(tf):
    with tf.variable_scope("old"):
        tf.get_variable("w", initializer=rand(4, 2, 3))
    tf.train.get_or_create_global_step()
    with tf.Session() as sess:
        sess.run(tf.global_variables_initializer())
        path = tf.train.Saver().save(sess, "run/model")
    tf.reset_default_graph()
    with tf.variable_scope("new"):
        warm = tf.get_variable("w", [2, 3])
    tf.train.init_from_checkpoint("run", {"old/": "new/"})
    reader = tf.train.NewCheckpointReader(path)
    return (
        reader.get_variable_to_shape_map(),
        reader.has_tensor("old/w:0"),
        reader.get_tensor("old/w"),
        raises(tf, reader.get_tensor, "w"),
        tf.train.load_variable("run", "global_step"),
        evaluate(tf, warm),
    )


def case_import_meta_graph_resumes_training(tf):
    x, w = (
        tf.placeholder(tf.float32, [None, 2], name="x"),
        tf.get_variable("w", initializer=rand(5, 2, 1)),
    )
    loss = tf.reduce_mean(tf.square(tf.matmul(x, w, name="y") - 1), name="loss")
    train = tf.train.AdamOptimizer(0.1).minimize(loss, name="train")
    tf.add_to_collection("outputs", loss)
    with tf.Session() as sess:
        sess.run(tf.global_variables_initializer())
        sess.run(train, {x: rand(6, 4, 2)})
        tf.train.Saver().save(sess, "run/model", global_step=1)
    with tf.Graph().as_default() as graph, tf.Session() as sess:
        tf.train.import_meta_graph("run/model-1.meta").restore(
            sess, tf.train.latest_checkpoint("run")
        )
        feeds = {graph.get_tensor_by_name("x:0"): rand(6, 4, 2)}
        before = sess.run(["y:0", tf.get_collection("outputs")], feeds)
        sess.run(graph.get_operation_by_name("train"), feeds)
        (restored,) = tf.trainable_variables()
        return (
            before,
            restored.name,
            sess.run(restored),
            sess.run(tf.gradients(graph.get_tensor_by_name("loss:0"), restored), feeds),
        )
