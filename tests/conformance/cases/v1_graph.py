"""TF1 graphs: names, static shapes, collections, GraphDefs, gradients and control flow."""

import threading

import numpy as np
from casekit import count, dense, dims, evaluate, f32, names, raises, rand


def nodes(graph_def):
    return [(node.name, node.op, list(node.input)) for node in graph_def.node]


def case_printing_a_tensor_shows_no_value(tf):
    const, total = tf.constant(3.0, dtype=tf.float32), tf.add(1, 2)
    drawn = [tf.random_uniform([4], -1, 1) for _ in range(2)]
    return (
        str(const),
        repr(const),
        str(total),
        repr(drawn),
        f"{tf.constant(['a', 'b'])}",
        str(tf.placeholder(tf.int32)),
        tf.executing_eagerly(),
        evaluate(tf, [const, total]),
    )


def case_printing_unknown_dimensions(tf):
    x = tf.placeholder(tf.float32, [None, 784], name="x")
    return (
        str(x),
        repr(x),
        str(x.shape),
        repr(x.shape),
        str(x.shape[0]),
        repr(tf.placeholder(tf.bool)),
    )


def case_printing_variables_and_operations(tf):
    v, w = tf.Variable(tf.zeros([2, 3])), tf.get_variable("w", [], tf.int32)
    init = tf.global_variables_initializer()
    return (
        repr(v),
        str(w),
        repr(init),
        str(init),
        str(tf.convert_to_tensor(v)),
        repr(tf.constant(1).op),
    )


def case_default_graph_nests_and_resets(tf):
    outer, first, second = tf.get_default_graph(), tf.Graph(), tf.Graph()
    with first.as_default() as entered:
        a = tf.constant(1)
        with second.as_default():
            b = tf.constant(2)
        back, refused = tf.get_default_graph() is first, raises(tf, tf.reset_default_graph)
    c = tf.constant(3)
    tf.reset_default_graph()
    return (
        entered is first,
        back,
        refused,
        a.graph is first,
        b.graph is second,
        c.graph is outer,
        names([a, b, c]),
        tf.get_default_graph() is outer,
        tf.get_default_graph().get_operations(),
        tf.constant(4).name,
    )


def case_as_default_applies_to_one_thread(tf):
    graph, seen = tf.Graph(), []

    def look():
        seen.append(tf.get_default_graph() is graph)
        with graph.as_default():
            seen.append(tf.constant(0).name)

    with graph.as_default():
        tf.constant(0)
        thread = threading.Thread(target=look)
        thread.start()
        thread.join()
    return seen


def case_ops_follow_their_inputs_and_graphs_do_not_mix(tf):
    with tf.Graph().as_default() as graph:
        foreign = tf.constant(3.0)
    local, follower = tf.constant(2.0), tf.square(foreign) + 1
    with tf.Session(graph=graph) as sess:
        return (
            follower.graph is graph,
            sess.run(follower),
            raises(tf, tf.add, local, foreign),
            raises(tf, sess.run, local),
            raises(tf, sess.run, foreign, {local: 1.0}),
        )


def case_default_op_names_and_types(tf):
    x = tf.placeholder(tf.float32, [2, 2])
    made = [
        x,
        tf.constant(1),
        tf.add(x, x),
        tf.subtract(x, x),
        tf.multiply(x, x),
        tf.matmul(x, x),
        tf.square(x),
        tf.nn.relu(x),
        tf.sigmoid(x),
        tf.tanh(x),
        tf.log(x),
        tf.identity(x),
        tf.reshape(x, [4]),
        tf.reduce_sum(x),
        tf.reduce_mean(x),
        tf.argmax(x, 1),
        tf.equal(x, x),
        tf.cast(x, tf.int32),
        tf.nn.softmax(x),
        tf.concat([x, x], 0),
        tf.transpose(x),
    ]
    return [(t.name, t.op.type) for t in made]


def case_operator_names_and_case_blind_uniquifying(tf):
    x = tf.placeholder(tf.float32, [2, 2])
    return names(
        [
            x + x,
            x + 1,
            tf.add(x, x),
            x - x,
            2 * x,
            tf.multiply(x, x),
            x / x,
            x**2,
            -x,
            x @ x,
            x > x,
            x[0],
        ]
    )


def case_explicit_names_are_made_unique(tf):
    made = [
        tf.constant(0, name=name) for name in ("a", "a", "a_2", "a", "a_1", "b/c", "b/c", "d.e-f")
    ]
    graph = tf.get_default_graph()
    return (
        names(made),
        graph.unique_name("a"),
        graph.unique_name("z", mark_as_used=False),
        tf.no_op("z").name,
        [raises(tf, tf.constant, 0, name=bad) for bad in ("a b", "x:0", "_x")],
    )


def case_name_argument_names_the_result(tf):
    x = tf.placeholder(tf.float32, [None, 2], name="input")
    return names(
        [
            x,
            tf.nn.softmax(x, name="output"),
            tf.reduce_mean(x, name="loss"),
            tf.argmax(x, 1, name="label"),
            tf.zeros([2], name="blank"),
            tf.random_normal([2], name="noise"),
            tf.add(x, 1, name="output"),
            tf.clip_by_value(x, 0, 1, name="clipped"),
            *tf.split(x, 2, axis=1, name="half"),
        ]
    )


def case_name_scope(tf):
    made = []
    with tf.name_scope("outer") as outer:
        made.append(tf.constant(0, name="c"))
        with tf.name_scope("inner") as inner:
            made += [tf.constant(0), tf.Variable(0, name="v")]
            current = tf.get_default_graph().get_name_scope()
    with tf.name_scope("outer") as again:
        made.append(tf.constant(0, name="c"))
        with tf.name_scope(outer):  # A captured scope is re-entered as it is.
            made.append(tf.constant(0, name="c"))
        with tf.get_default_graph().name_scope(None):
            made.append(tf.constant(0, name="c"))
    with tf.name_scope(None, "fallback", [made[0]]) as fallback:
        made.append(tf.identity(made[0], name=fallback))
    return outer, inner, again, fallback, current, names(made)


def case_shape_inference_keeps_unknown_batch(tf):
    x, image = tf.placeholder(tf.float32, [None, 6]), tf.placeholder(tf.float32, [None, 28, 28, 3])
    conv = tf.nn.conv2d(image, tf.zeros([5, 5, 3, 8]), [1, 2, 2, 1], "VALID")
    made = [
        tf.matmul(x, tf.zeros([6, 4])),
        x + tf.zeros([6]),
        x + tf.zeros([5, 1]),
        tf.reshape(x, [-1, 2, 3]),
        tf.reshape(x, [4, -1]),
        tf.reduce_sum(x, 1),
        tf.reduce_sum(x, 0),
        tf.reduce_mean(x),
        tf.transpose(x),
        tf.concat([x, x], 1),
        tf.concat([x, x], 0),
        tf.stack([x, x], 1),
        tf.expand_dims(x, -1),
        x[:, 1:4],
        x[:2],
        x[0],
        tf.argmax(x, 1),
        tf.one_hot(tf.argmax(x, 1), 7),
        tf.tile(x, [2, 2]),
        tf.pad(x, [[1, 1], [0, 2]]),
        tf.gather(x, [0, 1, 0]),
        tf.where(x > 0),
        tf.boolean_mask(x, x[:, 0] > 0),
        tf.split(x, 3, 1)[0],
        conv,
        tf.nn.max_pool(conv, [1, 5, 5, 1], [1, 5, 5, 1], "SAME"),
    ]
    return [dims(t) for t in made]


def case_shape_inference_through_shape_tensors(tf):
    x, n = tf.placeholder(tf.float32, [None, 6]), tf.placeholder(tf.int32, [])
    batch = tf.shape(x)[0]
    made = [
        tf.shape(x),
        tf.zeros([batch, 3]),
        tf.reshape(x, [batch, 2, 3]),
        tf.reshape(x, tf.stack([batch, -1])),
        tf.ones(tf.shape(x)),
        tf.random_normal(tf.shape(x)),
        tf.zeros_like(x),
        tf.fill([n, 2], 1),
        tf.range(n),
        tf.range(5),
        tf.zeros(tf.concat([[batch], [4, 5]], 0)),
    ]
    return [dims(t) for t in made], evaluate(
        tf, [tf.shape(t) for t in made], {x: rand(0, 2, 6), n: 3}
    )


def case_shape_inference_with_unknown_rank(tf):
    x = tf.placeholder(tf.float32)
    made = [
        x,
        x + 1,
        tf.reduce_sum(x),
        tf.reduce_sum(x, 0),
        tf.reshape(x, [-1, 3]),
        tf.shape(x),
        tf.rank(x),
        tf.size(x),
    ]
    return (
        [dims(t) for t in made],
        x.shape.ndims,
        raises(tf, x.shape.as_list),
        raises(tf, len, x.shape),
    )


def case_shape_and_dtype_errors_come_at_build_time(tf):
    x = tf.placeholder(tf.float32, [None, 3])
    return (
        raises(tf, tf.matmul, x, tf.zeros([4, 2])),
        raises(tf, tf.add, x, tf.zeros([2])),
        raises(tf, tf.reshape, tf.zeros([6]), [4]),
        raises(tf, tf.reduce_sum, x, 2),
        raises(tf, tf.unstack, x),
        raises(tf, tf.concat, [x, tf.zeros([1, 4])], 0),
        raises(tf, lambda: x + tf.constant(1)),
        raises(tf, tf.matmul, x, tf.zeros([3, 2], tf.float64)),
        raises(tf, tf.reshape, x, [None, 3]),
    )


def case_shapes_hold_dimension_objects(tf):
    x = tf.placeholder(tf.float32, [None, 4, 5])
    shape = x.get_shape()
    return (
        shape[0].value,
        shape[1].value,
        int(shape[-1]),
        (shape[1] * shape[2]).value,
        (shape[0] + 1).value,
        shape[1] == 4,
        isinstance(shape[1], tf.Dimension),
        [d.value for d in shape],
        shape[1:].num_elements(),
        list(range(shape[1])),
        dims(tf.reshape(x, [-1, shape[1] * shape[2]])),
        dims(tf.get_variable("w", [shape[2], 2])),
        raises(tf, int, shape[0]),
    )


def case_set_shape_refines_the_static_shape(tf):
    x = tf.placeholder(tf.float32)
    before = x * 2
    x.set_shape([None, 3])
    after, first = x * 2, dims(x)
    x.set_shape([2, None])
    return (
        dims(before),
        dims(after),
        first,
        dims(x),
        raises(tf, x.set_shape, [2, 4]),
        raises(tf, x.set_shape, [2]),
    )


def case_symbolic_tensors_as_python_values(tf):
    a, b = tf.constant([1.0, 2.0]), tf.constant([1.0, 2.0])
    first, second = tf.unstack(a)
    return (
        raises(tf, bool, first > second),
        raises(tf, float, first),
        raises(tf, np.asarray, a),
        raises(tf, len, a),
        raises(tf, lambda: list(tf.placeholder(tf.int32, [None]))),
        a == b,
        a == a,
        a != b,
        {a: "a", b: "b"}[b],
        b in [a, b],
    )


def case_lookup_by_name(tf):
    x = tf.placeholder(tf.float32, [2], name="x")
    y = tf.square(x, name="y")
    graph = tf.get_default_graph()
    tensor, operation = graph.get_tensor_by_name, graph.get_operation_by_name
    return (
        tensor("y:0") is y,
        operation("y") is y.op,
        graph.as_graph_element("x:0") is x,
        names(graph.get_operations()),
        raises(tf, tensor, "y"),
        raises(tf, tensor, "z:0"),
        raises(tf, tensor, "y:1"),
        raises(tf, operation, "z"),
        raises(tf, operation, "y:0"),
    )


def case_operations_link_tensors(tf):
    a, b = tf.constant([[1.0, 2.0]], name="a"), tf.placeholder(tf.float32, [3, 2], name="b")
    product = tf.matmul(a, b, transpose_b=True)
    top = tf.nn.top_k(product, 2, name="top")
    tf.negative(a)
    op = product.op
    return (
        op.name,
        op.type,
        names(op.inputs),
        op.inputs[1] is b,
        names(op.outputs),
        op.get_attr("transpose_b"),
        names(a.op.inputs),
        sorted(names(a.consumers())),
        names(top.values.op.outputs),
        top.indices.value_index,
        isinstance(op, tf.Operation),
        isinstance(product, tf.Tensor),
        op.graph is tf.get_default_graph(),
    )


def case_collections(tf):
    with tf.name_scope("left"):
        a = tf.constant(1.0, name="a")
    b = tf.constant(2.0, name="b")
    tf.add_to_collection("losses", a)
    tf.add_to_collections(["losses", "other"], b)
    tf.add_to_collection("other", "any object")
    tf.get_collection("losses").clear()  # A copy.
    total, scoped = (
        tf.add_n(tf.get_collection(tf.GraphKeys.LOSSES)),
        names(tf.get_collection("losses", scope="le")),
    )
    tf.get_collection_ref("losses").remove(a)
    left = names(tf.get_collection("losses"))
    tf.get_default_graph().clear_collection("losses")
    keys = tf.GraphKeys
    return (
        evaluate(tf, total),
        scoped,
        left,
        tf.get_collection("losses"),
        tf.get_collection("other")[1],
        names(tf.get_collection("other", "b")),
        tf.Graph().get_collection("other"),
        [
            keys.GLOBAL_VARIABLES,
            keys.TRAINABLE_VARIABLES,
            keys.LOCAL_VARIABLES,
            keys.UPDATE_OPS,
            keys.SUMMARIES,
        ],
    )


def case_control_dependencies_attach_to_new_ops(tf):
    a, b, x = tf.no_op("a"), tf.constant(0, name="b"), tf.constant(1.0)
    with tf.control_dependencies([a]):
        one = tf.identity(x)
        with tf.control_dependencies([b]):
            both = tf.identity(x)
            with tf.control_dependencies(None):
                cleared = tf.identity(x)
    return [sorted(names(t.op.control_inputs)) for t in (x, one, both, cleared)], list(
        one.op.node_def.input
    )


def case_control_dependencies_force_side_effects(tf):
    counter, x = tf.Variable(0), tf.constant(5)
    with tf.control_dependencies([tf.assign_add(counter, 1)]):
        alias, guarded, read = x, tf.identity(x), counter.read_value() + 0
    with tf.Session() as sess:
        sess.run(counter.initializer)
        return [(sess.run(t), sess.run(counter)) for t in (alias, guarded, guarded, read)]


def case_group_no_op_and_tuple(tf):
    a, b = tf.Variable(0), tf.Variable(0)
    bump_a, bump_b = tf.assign_add(a, 1, name="bump_a"), tf.assign_add(b, 10, name="bump_b")
    group, nothing = tf.group(bump_a, [bump_b, bump_a]), tf.no_op()
    gated = tf.tuple([tf.constant(7), bump_b], control_inputs=[bump_a])
    with tf.Session() as sess:
        sess.run(tf.global_variables_initializer())
        return (
            group.name,
            group.type,
            sorted(names(group.control_inputs)),
            nothing.name,
            nothing.outputs,
            [
                (sess.run(fetch), sess.run([a, b]))
                for fetch in (group, nothing, tf.group(), gated[0])
            ],
        )


def case_finalize_makes_the_graph_read_only(tf):
    x, graph = tf.constant(2.0), tf.get_default_graph()
    y, before = x * x, graph.finalized
    graph.finalize()
    with tf.Session() as sess:
        return (
            before,
            graph.finalized,
            raises(tf, tf.constant, 1),
            raises(tf, lambda: x + x),
            raises(tf, tf.add_to_collection, "k", x),
            sess.run(y, {x: 3}),
        )


def case_graph_def_of_an_addition(tf):
    tf.add(tf.constant(1), tf.constant(2))
    tf.add(tf.constant(1, name="input1"), tf.constant(2, name="input2"))
    graph_def = tf.get_default_graph().as_graph_def()
    first, add = graph_def.node[0], graph_def.node[2]
    value = first.attr["value"].tensor
    return (
        nodes(graph_def),
        sorted(first.attr),
        sorted(add.attr),
        first.attr["dtype"].type,
        add.attr["T"].type,
        list(value.int_val),
        len(value.tensor_shape.dim),
        tf.make_ndarray(value),
        graph_def.versions.producer > 0,
    )


def case_graph_def_prints_as_protobuf_text(tf):
    total = tf.add(tf.constant(1), tf.constant(2))
    graph_def = tf.get_default_graph().as_graph_def()
    lines = str(graph_def).partition("versions {")[0].splitlines()
    return (
        str(total.op.node_def),
        str(graph_def.node[0].attr["value"]),
        lines[:3],
        sorted(lines),
    )  # Attrs have no fixed order.


def case_graph_def_of_a_variable(tf):
    tf.Variable(1, name="var1")
    graph_def = tf.get_default_graph().as_graph_def()
    assign = graph_def.node[2]
    return (
        nodes(graph_def),
        [sorted(node.attr) for node in graph_def.node],
        list(assign.attr["_class"].list.s),
        assign.attr["use_locking"].b,
        assign.attr["validate_shape"].b,
    )


def case_import_graph_def_round_trip(tf):
    with tf.Graph().as_default() as source:
        x = tf.placeholder(tf.float32, [None, 2], name="x")
        tf.nn.relu(tf.matmul(x, rand(1, 2, 3)) + 0.5, name="y")
    parsed = tf.GraphDef()
    parsed.ParseFromString(source.as_graph_def().SerializeToString())
    (default,) = tf.import_graph_def(parsed, return_elements=["y:0"])
    (mapped,) = tf.import_graph_def(
        parsed, {"x:0": tf.constant(rand(2, 1, 2))}, ["y:0"], name="copy"
    )
    nothing = tf.import_graph_def(parsed, name="")
    return (
        names([default, mapped]),
        dims(default),
        nothing,
        raises(tf, tf.import_graph_def, parsed, None, ["z:0"]),
        evaluate(tf, [default, mapped, "y:0"], {"import/x:0": rand(3, 2, 2), "x:0": rand(4, 1, 2)}),
    )


def case_freezing_variables_into_constants(tf):
    x, w = tf.placeholder(tf.float32, [None, 2], name="x"), tf.Variable(rand(5, 2, 1), name="w")
    y = tf.matmul(x, w, name="y")
    train = tf.train.GradientDescentOptimizer(0.1).minimize(tf.reduce_sum(y, name="loss"))
    with tf.Session() as sess:
        sess.run(w.initializer)
        sess.run(train, {x: [[1, 2]]})
        frozen = tf.graph_util.convert_variables_to_constants(sess, sess.graph_def, ["y"])
    tf.train.write_graph(frozen, "export", "model.pb", as_text=False)
    with (
        tf.Graph().as_default(),
        tf.gfile.GFile("export/model.pb", "rb") as file,
        tf.Session() as sess,
    ):
        tf.import_graph_def(tf.GraphDef.FromString(file.read()), name="")
        return sorted(nodes(frozen)), tf.global_variables(), sess.run("y:0", {"x:0": rand(6, 3, 2)})


def case_gradients_sum_over_outputs_and_take_grad_ys(tf):
    x, w = tf.placeholder(tf.float32, [None, 3]), tf.Variable(rand(7, 3))
    y, z = x * w, tf.reduce_sum(tf.square(x), 1)
    grads = [
        tf.gradients(y, w),
        tf.gradients([y, z], [x, w]),
        tf.gradients(y, [x, w], grad_ys=tf.constant(rand(8, 2, 3))),
        tf.gradients([y, z], x, grad_ys=[None, tf.constant([2.0, -1.0])]),
        tf.gradients(y, y),
    ]
    return evaluate(tf, grads, {x: rand(9, 2, 3)}), [dims(g) for g in grads[1]]


def case_gradients_stop_and_unconnected(tf):
    a, other, whole = tf.constant(3.0), tf.constant([1.0, 2.0]), tf.constant(2)
    b = a * a
    y = a * b
    values = [
        tf.gradients(y, [a, b]),
        tf.gradients(y, [a, b], stop_gradients=[b]),
        tf.gradients(a * tf.stop_gradient(b), a),
        tf.gradients(y, other, unconnected_gradients="zero"),
    ]
    return (
        evaluate(tf, values),
        tf.gradients(y, other),
        tf.gradients(tf.stop_gradient(y), a),
        tf.gradients(tf.cast(a > 0, tf.float32), a),
        tf.gradients(tf.cast(whole * whole, tf.float32), whole),
    )


def case_gradients_of_gradients_and_hessians(tf):
    x, m = tf.placeholder(tf.float32, [3]), tf.Variable(rand(10, 2, 2))
    y = tf.reduce_sum(x**3) + x[0] * x[1] * tf.reduce_sum(tf.tanh(tf.matmul(m, m)))
    (first,) = tf.gradients(y, x)
    return evaluate(
        tf,
        [first, tf.gradients(tf.reduce_sum(first**2), [x, m]), tf.hessians(y, [x, m])],
        {x: [1, -2, 0.5]},
    )


def case_gradient_of_a_lookup_is_indexed_slices(tf):
    table = tf.Variable(rand(11, 4, 2))
    (grad,) = tf.gradients(
        tf.nn.embedding_lookup(table, [3, 1, 3]) * count(3, 2, dtype=np.float32), table
    )
    fetched, whole = evaluate(tf, [grad, dense(tf, grad)])
    return (
        isinstance(grad, tf.IndexedSlices),
        fetched.values,
        fetched.indices,
        fetched.dense_shape,
        whole,
    )


def case_gradient_override_map_and_custom_gradient(tf):
    @tf.RegisterGradient("ConformanceReversal")
    def reversal(op, grad):
        return -grad * op.inputs[0]

    @tf.custom_gradient
    def straight_through(value):
        return tf.round(value), lambda grad: grad * 3

    x = tf.constant([0.4, 1.7])
    with tf.get_default_graph().gradient_override_map({"Identity": "ConformanceReversal"}):
        flipped = tf.identity(x)
    return evaluate(
        tf, [(y, tf.gradients(y * 2, x)) for y in (flipped, tf.identity(x), straight_through(x))]
    )


def case_cond_builds_both_branches_and_runs_one(tf):
    flag, inside, outside, built = tf.placeholder(tf.bool, []), tf.Variable(0), tf.Variable(0), []
    made_outside = tf.assign_add(outside, 1)  # An input of the cond, so it runs for either branch.

    def yes():
        built.append("yes")
        return tf.assign_add(inside, 1) + made_outside

    result = tf.cond(flag, yes, lambda: built.append("no") or tf.constant(-1))
    with tf.Session() as sess:
        sess.run(tf.global_variables_initializer())
        return [
            (sess.run(result, {flag: value}), sess.run([inside, outside]))
            for value in (False, True, False)
        ], sorted(built)


def case_cond_and_case_with_gradients(tf):
    x, w = tf.placeholder(tf.float32, []), tf.Variable([1.0, 2.0])
    y, tag = tf.cond(x > 0, lambda: (w * x * x, "up"), lambda: (tf.stack([x, -3 * x]), "down"))
    chosen = tf.case([(x > 5, lambda: x * 10), (x > 1, lambda: x * x)], default=lambda: -x)
    fetches = [y, tag, tf.gradients(y, [x, w]), chosen, tf.gradients(chosen, x)]
    return [evaluate(tf, fetches, {x: value}) for value in (-1, 2, 6)], dims(y)


def case_while_loop_with_fed_trip_count_and_gradients(tf):
    n, x, w, built = tf.placeholder(tf.int32, []), tf.constant([0.5, -1.0]), tf.Variable(1.5), []

    def body(i, h):
        built.append(i)
        return i + 1, tf.cond(tf.equal(i % 2, 0), lambda: tf.tanh(h * w), lambda: h + x)

    steps, h = tf.while_loop(lambda i, h: i < n, body, [0, x])
    fetches = [steps, h, tf.gradients(h, [x, w])]
    return [evaluate(tf, fetches, {n: trips}) for trips in (0, 1, 4)], dims(h), len(built)


def case_while_loop_shape_invariants_and_limits(tf):
    def grow(i, rows):
        return i + 1, tf.concat([rows, rows[-1:] * 2], 0)

    start = [tf.constant(0), tf.ones([1, 2])]
    _, rows = tf.while_loop(
        lambda i, _: i < 3, grow, start, [tf.TensorShape([]), tf.TensorShape([None, 2])]
    )
    capped = tf.while_loop(
        lambda a, b: a > 0, lambda a, b: (b, a + b), (1, 1), maximum_iterations=5
    )
    single = tf.while_loop(lambda i: i < 10, lambda i: i + 3, [0])
    return (
        dims(rows),
        evaluate(tf, [rows, capped, single]),
        raises(tf, tf.while_loop, lambda i, _: i < 3, grow, start),
    )


def case_tensor_array_map_fn_and_scan_over_unknown_length(tf):
    x = tf.placeholder(tf.float32, [None, 2])
    n = tf.shape(x)[0]
    _, array = tf.while_loop(
        lambda i, _: i < n,
        lambda i, a: (i + 1, a.write(i, x[i] * x[0])),
        [0, tf.TensorArray(tf.float32, n)],
    )
    made = [
        array.stack(),
        tf.map_fn(tf.reduce_prod, x),
        tf.scan(lambda a, row: a * row, x),
        tf.foldl(tf.subtract, x),
    ]
    return evaluate(
        tf,
        [(t, dense(tf, tf.gradients(t, x)[0])) for t in made],
        {x: f32([[1, 2], [3, -1], [0.5, 4]])},
    )
