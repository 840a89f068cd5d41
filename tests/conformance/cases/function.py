"""tf.function: tracing, signatures, structures, state and gradients."""

import collections
import functools

import numpy as np
from casekit import dense, dims, f32, raises, rand

Pair = collections.namedtuple("Pair", "left right")


def traces_after_each(tf, arguments, **options):
    """How many times a function of one argument has been traced after each call."""
    traces, counts = [], []

    @tf.function(**options)
    def probe(_):
        traces.append(1)

    for argument in arguments:
        probe(argument)
        counts.append(len(traces))
    return counts


def case_tensors_retrace_on_dtype_and_shape(tf):
    return traces_after_each(
        tf, [tf.constant(v) for v in (1.0, 2.0, 1, [1.0], [1.0, 2.0], [3.0, 4.0], "a", 7.0)]
    )


def case_python_values_retrace_on_value(tf):
    return traces_after_each(
        tf,
        [
            2,
            2,
            3,
            2.5,
            "a",
            "a",
            None,
            True,
            False,
            None,
            tf.constant(2),
            tf.float32,
            tf.int32,
            tf.float32,
        ],
    )


def case_containers_retrace_on_layout(tf):
    a, b = tf.constant(1.0), tf.constant(2.0)
    return traces_after_each(
        tf,
        [
            [a, b],
            [b, a],
            [a],
            (a, b),
            {"x": a, "y": b},
            {"y": a, "x": b},
            {"x": a},
            [a, 2],
            [b, 2],
            [b, 3],
        ],
    )


def case_objects_and_callables_retrace_on_identity(tf):
    first, second = tf.Module(), tf.Module()
    return traces_after_each(tf, [first, first, second, first, tf.nn.relu, tf.tanh, tf.nn.relu])


def case_numpy_arguments_become_tensors(tf):
    seen = []

    @tf.function
    def double(x):
        seen.append((tf.is_tensor(x), x.dtype.name, dims(x)))
        return x * 2

    return double(f32([1, 2])), double(f32([3, 4])), double(np.array([[5, 6]])), seen


def case_python_effects_happen_only_while_tracing(tf):
    log, calls = [], tf.Variable(0)

    def step(x):
        log.append(tf.executing_eagerly())
        calls.assign_add(1)
        return x + 1

    first, second = tf.function(step), tf.function(lambda x: step(x) * 2)
    untouched = list(log)
    return (
        untouched,
        [fn(tf.constant(i)) for fn in (first, second) for i in range(3)],
        log,
        calls,
        tf.executing_eagerly(),
    )


def case_keywords_and_defaults_share_a_trace(tf):
    traces = []

    @tf.function
    def affine(x, scale=2.0, *, shift=0.0):
        traces.append((scale, shift))
        return x * scale + shift

    x = tf.constant(3.0)
    return (
        [affine(x), affine(x, 2.0), affine(scale=2.0, x=x), affine(x, shift=1.0)],
        traces,
        raises(tf, affine),
        raises(tf, affine, x, other=1),
    )


def case_variadic_arguments_partials_and_callable_objects(tf):
    def total(*terms, **weights):
        """Add things up."""
        return tf.add_n(terms) * weights.get("scale", 1) - weights.get("minus", 0)

    class Doubler:
        def __call__(self, x):
            return x * 2

    one, two, traced = tf.constant(1), tf.constant(2), tf.function(total)
    return (
        traced(one, two),
        traced(one, two, two, minus=one, scale=10),
        tf.function(functools.partial(total, two, scale=3))(one),
        tf.function(Doubler())(two),
        traced.__name__,
        traced.__doc__,
        traced.python_function(one, one),
    )


def case_input_signature_with_unknown_dimensions(tf):
    shapes = []

    @tf.function(
        input_signature=[tf.TensorSpec([None, 2], tf.float32), tf.TensorSpec(None, tf.int64)]
    )
    def summarise(x, tag):
        shapes.append((dims(x), dims(tag)))
        return tf.reduce_mean(x, 0), tf.shape(x)[0], tf.rank(tag), tag

    refused = [
        raises(tf, summarise, x, 1)
        for x in (tf.ones([2, 3]), tf.ones([2]), tf.ones([2, 2], tf.int32))
    ]
    return (
        summarise(tf.ones([3, 2]), 1),
        summarise([[1, 2]], [[4, 5]]),
        summarise(tag=np.int64(2), x=rand(1, 4, 2)),
        refused,
        shapes,
    )


def case_nested_input_signature_on_a_method(tf):
    class Scorer(tf.Module):
        def __init__(self):
            super().__init__()
            self.w = tf.Variable([1.0, 10.0])

        @tf.function(
            input_signature=[
                {
                    "x": tf.TensorSpec([None, 2]),
                    "extra": (tf.TensorSpec([]), tf.TensorSpec([], tf.string)),
                }
            ]
        )
        def score(self, batch, offset=0.5):
            return tf.linalg.matvec(batch["x"], self.w) * batch["extra"][0] + offset, batch[
                "extra"
            ][1]

    scorer = Scorer()
    return scorer.score({"extra": (2.0, "tag"), "x": rand(2, 3, 2)})


def case_tensor_spec(tf):
    spec = tf.TensorSpec([None, 3], tf.int32, name="ids")
    return (
        dims(spec),
        spec.dtype.name,
        spec.name,
        spec.is_compatible_with(tf.zeros([5, 3], tf.int32)),
        spec.is_compatible_with(tf.zeros([5, 3])),
        tf.TensorSpec.from_tensor(tf.ones([2])) == tf.TensorSpec([2]),
        spec == tf.TensorSpec([1, 3], tf.int32, name="ids"),
        len({tf.TensorSpec([2]), tf.TensorSpec((2,), "float32")}),
        repr(spec),
    )


def case_concrete_function(tf):
    traces = []

    @tf.function
    def power(x, n):
        traces.append(n)
        return {"power": x**n, "rows": tf.shape(x)[0]}

    cube = power.get_concrete_function(tf.TensorSpec([None]), 3)
    from_example = power.get_concrete_function(tf.ones([2, 1]), 2)
    outputs = {key: (dims(t), t.dtype.name) for key, t in cube.structured_outputs.items()}
    return (
        cube(tf.constant([1.0, 2.0])),
        cube(x=tf.constant([3.0]), n=3),
        from_example(tf.constant([[2.0], [3.0]])),
        traces,
        outputs,
        dims(cube.structured_input_signature[0][0]),
        raises(tf, cube, tf.ones([2]), 4),
    )


def case_a_general_trace_serves_specific_calls(tf):
    shapes = []

    @tf.function
    def total(x):
        shapes.append(dims(x))
        return tf.reduce_sum(x)

    total.get_concrete_function(tf.TensorSpec([None, 2]))
    return total(tf.ones([3, 2])), total(tf.ones([4, 2])), total(tf.ones([4, 3])), shapes


def case_reduce_retracing(tf):
    shapes = []

    @tf.function(reduce_retracing=True)
    def total(x):
        shapes.append(dims(x))
        return tf.reduce_sum(x, 0)

    return [total(tf.ones([rows, 2])) for rows in (1, 2, 3, 4, 1)], shapes


def case_static_shapes_follow_what_is_known(tf):
    shapes = {}

    @tf.function(
        input_signature=[tf.TensorSpec([None, 8, 8, 3]), tf.TensorSpec([None, None], tf.int32)]
    )
    def network(images, ids):
        conv = tf.nn.conv2d(images, tf.ones([3, 3, 3, 4]), 1, "VALID")
        pool = tf.nn.max_pool2d(conv, 2, 2, "SAME")
        flat = tf.reshape(pool, [tf.shape(pool)[0], 36])
        logits = flat @ tf.ones([36, 5]) + tf.ones([5])
        found = dict(
            conv=conv,
            pool=pool,
            flat=flat,
            logits=logits,
            mean=tf.reduce_mean(conv, [1, 2]),
            joined=tf.concat([flat, logits], 1),
            stacked=tf.stack([logits, logits], 1),
            cut=images[:, 1:-1, ::3, 0],
            embedded=tf.gather(tf.ones([9, 7]), ids),
            hot=tf.one_hot(ids, 6),
            best=tf.argmax(logits, 1),
            shape=tf.shape(ids),
            zeros=tf.zeros([tf.shape(ids)[0], 2]),
            turned=tf.transpose(images, [3, 0, 1, 2]),
            half=tf.split(conv, 2, -1)[0],
            masked=tf.boolean_mask(logits, ids[:, 0] > 0),
            padded=tf.pad(logits, [[1, 1], [0, 2]]),
            tiled=tf.tile(logits[:, None], [1, 3, 2]),
        )
        shapes.update({name: dims(t) for name, t in found.items()})
        return found

    found = network(tf.ones([2, 8, 8, 3]), tf.ones([2, 4], tf.int32))
    return shapes, {name: dims(t) for name, t in found.items()}


def case_dynamic_shapes_are_read_on_every_call(tf):
    @tf.function(input_signature=[tf.TensorSpec([None, None])])
    def causal_mean(x):
        rows, columns = tf.shape(x)[0], tf.shape(x)[1]
        mask = tf.cast(tf.range(columns)[:, None] <= tf.range(columns), tf.float32)
        return (
            x @ mask / tf.cast(tf.range(1, columns + 1), tf.float32),
            x[: rows // 2, -1],
            tf.fill([rows], tf.size(x)),
            tf.eye(columns),
        )

    return [causal_mean(rand(3, *shape)) for shape in [(2, 3), (4, 1), (0, 2)]]


def case_set_shape_and_ensure_shape(tf):
    shapes = []

    @tf.function(input_signature=[tf.TensorSpec(None)])
    def refine(x):
        hinted, checked = x + 1, tf.ensure_shape(x, [None, 2])
        hinted.set_shape([None, None])
        shapes.extend([dims(x), dims(hinted), dims(checked), raises(tf, checked.set_shape, [3])])
        return checked

    return refine(tf.ones([1, 2])), shapes, raises(tf, refine, tf.ones([1, 3]))


def case_shape_errors_come_while_tracing_if_they_can(tf):
    product = tf.function(lambda a, b: a @ b)
    general = tf.function(lambda a, b: a @ b, input_signature=[tf.TensorSpec([None, None])] * 2)
    return (
        raises(tf, product, tf.ones([2, 3]), tf.ones([2, 3])),
        raises(tf, general, tf.ones([2, 3]), tf.ones([2, 3])),
        raises(tf, tf.function(lambda a, b: a + b), tf.ones([2]), tf.ones([2], tf.int32)),
        product(tf.ones([1, 3]), tf.ones([3, 1])),
    )


def case_structures_in_and_out(tf):
    @tf.function
    def rearrange(pair, table):
        return Pair(
            left=[pair.right, None],
            right={"sum": pair.left + table["k"][0], "rest": (table["k"][1],)},
        )

    out = rearrange(
        Pair(tf.constant(1), tf.constant("r")), {"k": [tf.constant(5), tf.constant(2.5)]}
    )
    return out, [type(x).__name__ for x in (out, out.left, out.right, out.right["rest"])]


def case_python_results_become_tensors(tf):
    return (
        tf.function(lambda: (1, 2.5, True, "s", np.array([1.0, 2.0]), [3, 4]))(),
        tf.function(lambda n: n + 1)(4),
        tf.function(lambda: None)(),
        raises(tf, tf.function(lambda: object())),
    )


def case_sparse_arguments_and_results(tf):
    @tf.function
    def scale(sparse, factor):
        return sparse.with_values(sparse.values * factor), tf.sparse.reduce_sum(sparse)

    outs = [
        scale(tf.SparseTensor(at, values, [4]), tf.constant(2.0))
        for at, values in [([[1]], [5.0]), ([[0], [3]], [1.0, 2.0])]
    ]
    return [
        (isinstance(sparse, tf.SparseTensor), tf.sparse.to_dense(sparse), total)
        for sparse, total in outs
    ]


def case_results_of_earlier_calls_stay_as_they_were(tf):
    v = tf.Variable([1.0, 2.0])

    @tf.function
    def step(x):
        hidden = x * 2 + 1
        v.assign_add(hidden)
        return x, hidden, tf.reshape(hidden, [2, 1]), v.read_value()

    source = f32([1, 2])
    results = [step(source), step(tf.constant([10.0, 20.0]))]
    source[0] = -1
    results.append(step(results[0][1]))
    return results, v


def case_captured_variables_are_read_on_every_call(tf):
    offset, scale = tf.constant([1.0, 2.0]), tf.Variable(2.0)
    apply = tf.function(lambda x: x * scale + offset)
    without_inputs = tf.function(lambda: scale * 3)
    before = apply(tf.constant(1.0)), without_inputs()
    scale.assign(10.0)
    return before, apply(tf.constant(1.0)), without_inputs()


def case_variables_as_arguments_are_passed_by_reference(tf):
    @tf.function
    def move(source, target):
        target.assign_add(source)
        source.assign(source * 2)
        return target + 0

    a, b, c = tf.Variable(1), tf.Variable(10), tf.Variable(100)
    return move(a, b), move(b, c), move(a, a), move(a, b), a, b, c


def case_reads_and_writes_keep_program_order(tf):
    a, b = tf.Variable(1.0), tf.Variable(2.0)

    @tf.function
    def shuffle():
        old, before = a.read_value(), a * 10
        a.assign(b)
        between = a * 10
        b.assign(old + between)
        a.assign_add(0.5)
        return old, before, between, a * 10, b + 0

    return shuffle(), shuffle(), a, b


def case_sliced_and_scattered_updates(tf):
    memory, cursor = tf.Variable(tf.zeros([3, 2])), tf.Variable(0)

    @tf.function
    def remember(row):
        overwritten = memory[cursor % 3]
        memory[cursor % 3].assign(row)
        memory.scatter_nd_add([[0, 0]], [100.0])
        cursor.assign_add(1)
        return overwritten

    return [remember(tf.fill([2], float(i))) for i in range(1, 5)], memory, cursor


def case_variables_may_be_created_only_once(tf):
    state = {}

    @tf.function
    def accumulate(x):
        if "total" not in state:
            state["total"] = tf.Variable(tf.zeros(x.shape))
        return state["total"].assign_add(x)

    results = [accumulate(tf.constant([1.0, 2.0])).numpy() for _ in range(3)]
    return (
        results,
        state["total"],
        raises(tf, tf.function(lambda x: tf.Variable(1.0) * x), tf.constant(1.0)),
    )


def case_variables_initialised_from_the_first_call(tf):
    state = []

    @tf.function
    def centre(x):
        if not state:
            state.append(tf.Variable(tf.reduce_mean(x)))
            state.append(tf.Variable(state[0] * 2))
        return x - state[0], x - state[1]

    return centre(tf.constant([1.0, 3.0])), centre(tf.constant([10.0, 30.0])), state


def case_each_instance_has_its_own_traces_and_variables(tf):
    class Layer(tf.Module):
        def __init__(self, fill):
            super().__init__()
            self.fill, self.w = fill, None

        @tf.function
        def __call__(self, x, training=False):
            if self.w is None:
                self.w = tf.Variable(tf.fill([x.shape[-1], 1], self.fill))
            return x @ self.w * (2 if training else 1)

    first, second = Layer(1.0), Layer(5.0)
    outputs = first(tf.ones([1, 2])), second(tf.ones([1, 3])), first(tf.ones([1, 2]), training=True)
    first.w.assign_add([[1.0], [1.0]])
    return outputs, first(tf.ones([1, 2])), first.trainable_variables, second.trainable_variables


def case_nested_functions(tf):
    traces, calls = [], tf.Variable(0)

    @tf.function
    def inner(x):
        traces.append(dims(x))
        calls.assign_add(1)
        return x * 2

    @tf.function
    def outer(x):
        closure = tf.function(lambda y: y + x)
        inner(x)
        return closure(inner(inner(x))), calls + 0

    return outer(tf.constant(1.0)), outer(tf.constant(2.0)), inner(tf.constant(3.0)), calls, traces


def case_tape_outside_a_function(tf):
    w, unused, captured = tf.Variable(rand(4, 2, 2) / 3), tf.Variable(1.0), tf.constant([0.5, 2.0])
    layer = tf.function(lambda x: (tf.tanh(x @ w) * captured, tf.argmax(x, 1), x * 3))
    x = tf.constant(rand(5, 1, 2))
    with tf.GradientTape() as tape:
        tape.watch([x, captured])
        y = layer(layer(x)[0])[0]
    return y, tape.gradient(y, [x, w, captured, unused]), len(tape.watched_variables())


def case_tape_outside_sees_the_values_of_each_call(tf):
    v = tf.Variable(2.0)

    @tf.function
    def square_then_bump():
        y = v * v
        v.assign_add(1.0)
        return y

    with tf.GradientTape() as tape:
        y = square_then_bump() + 10 * square_then_bump()
    return y, tape.gradient(y, v), v


def case_second_derivative_and_jacobian_through_a_function(tf):
    fn, v = tf.function(lambda x: tf.sin(x) * tf.reverse(x, [0])), tf.Variable([0.5, 2.0])
    with tf.GradientTape() as outer:
        with tf.GradientTape(persistent=True) as inner:
            y = fn(v * 1)
        first = inner.gradient(y, v)
    return first, outer.gradient(first, v), inner.jacobian(y, v)


def case_training_step_with_the_tape_inside(tf):
    table, w, unused = tf.Variable(rand(6, 4, 2)), tf.Variable(rand(7, 2, 3)), tf.Variable(0.0)
    kinds = []

    @tf.function(input_signature=[tf.TensorSpec([None], tf.int32), tf.TensorSpec([None], tf.int32)])
    def step(ids, labels):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(
                tf.nn.sparse_softmax_cross_entropy_with_logits(
                    labels, tf.nn.embedding_lookup(table, ids) @ w
                )
            )
        d_table, d_w, d_unused = tape.gradient(loss, [table, w, unused])
        kinds.append((isinstance(d_table, tf.IndexedSlices), dims(d_w), d_unused))
        table.scatter_sub(tf.IndexedSlices(d_table.values * 0.5, d_table.indices))
        w.assign_sub(0.5 * d_w)
        return loss

    return (
        [
            step(ids, labels)
            for ids, labels in [([0, 3, 3], [1, 2, 2]), ([1], [0]), ([0, 3], [1, 2])]
        ],
        table,
        w,
        kinds,
    )


def case_broadcast_gradients_with_unknown_shapes(tf):
    @tf.function(input_signature=[tf.TensorSpec([None, None])] * 2)
    def gradients(a, b):
        with tf.GradientTape() as tape:
            tape.watch([a, b])
            y = tf.reduce_mean(a * b + b)
        return tape.gradient(y, [a, b])

    return [
        gradients(rand(8, *left), rand(9, *right))
        for left, right in [((2, 3), (2, 3)), ((2, 3), (1, 3)), ((1, 1), (2, 2)), ((2, 1), (1, 3))]
    ]


def case_graph_gradients_inside_a_function(tf):
    table = tf.Variable(rand(10, 3, 2))

    @tf.function
    def slopes(x):
        y = tf.reduce_sum(x**3) + tf.reduce_sum(tf.gather(table, [1, 1]) * x)
        return tf.gradients(y, [x, table]), tf.hessians(tf.reduce_sum(x**3), x)

    (d_x, d_table), hessians = slopes(tf.constant([1.0, 2.0]))
    return d_x, dense(tf, d_table), hessians, raises(tf, tf.gradients, tf.constant(1.0), [table])


def case_symbolic_tensors_have_no_value(tf):
    x = tf.constant([1.0, 2.0])
    return (
        raises(tf, tf.function(lambda t: 1 if t[0] > 0 else 2, autograph=False), x),
        tf.function(lambda t: tf.get_static_value(t) is None)(x),
        tf.function(lambda: int(tf.get_static_value(tf.constant(4))) + 1)(),
    )


def case_leaked_tensors_cannot_be_used(tf):
    leaked = []

    @tf.function
    def leak(x):
        leaked.append(x * 2)
        return x

    leak(tf.constant([1.0]))
    return (
        dims(leaked[0]),
        raises(tf, lambda: leaked[0] + 1),
        raises(tf, tf.function(lambda x: x + leaked[0]), tf.constant([1.0])),
    )


def case_an_error_while_tracing_leaves_the_function_usable(tf):
    @tf.function
    def vectors_only(x):
        if x.shape.rank != 1:
            raise ValueError("expected a vector")
        return x[0]

    return (
        raises(tf, vectors_only, tf.ones([])),
        tf.executing_eagerly(),
        vectors_only(tf.constant([4, 5])),
        raises(tf, vectors_only, tf.ones([])),
    )


def case_run_functions_eagerly(tf):
    log = []

    @tf.function
    def double(x):
        log.append(int(x) if tf.executing_eagerly() else "traced")
        return x * 2

    double(tf.constant(1))
    tf.config.run_functions_eagerly(True)
    try:
        during = double(tf.constant(2)), double(tf.constant(3)), tf.config.functions_run_eagerly()
    finally:
        tf.config.run_functions_eagerly(False)
    return during, double(tf.constant(4)), tf.config.functions_run_eagerly(), log


def case_py_function_runs_on_every_call_and_has_gradients(tf):
    log, w = [], tf.Variable(3.0)

    def bend(x):
        log.append(float(x.numpy()))
        return x * x if x > 0 else -x

    @tf.function
    def outer(x):
        tf.py_function(lambda: log.append("unused result"), [], [])
        return tf.py_function(bend, [x * w], tf.float32)

    results = []
    for x in (1.0, -2.0):
        with tf.GradientTape() as tape:
            y = outer(tf.constant(x))
        results.append((y, tape.gradient(y, w)))
    return results, log


def case_numpy_function(tf):
    seen = []

    def describe(x, label):
        seen.append((isinstance(x, np.ndarray), bytes(label)))
        return np.sort(x), np.int64(x.size)

    @tf.function
    def outer(x):
        ordered, size = tf.numpy_function(describe, [x, "tag"], [tf.float32, tf.int64])
        seen.append(dims(ordered))
        return ordered, size

    return (
        outer(tf.constant([3.0, 1.0])),
        outer(tf.constant([0.0, -1.0])),
        seen,
        tf.numpy_function(np.cumsum, [f32([1, 2])], tf.float32),
    )


def case_init_scope_runs_once_and_eagerly(tf):
    setups, modes = tf.Variable(0), []

    @tf.function
    def step(x):
        with tf.init_scope():
            modes.append(tf.executing_eagerly())
            setups.assign_add(1)
            factor = tf.constant(3) * 2
            modes.append(int(factor.numpy()))
        modes.append((tf.executing_eagerly(), tf.inside_function()))
        return x * factor

    return [step(tf.constant(i)) for i in (1, 2, 3)], setups, modes, tf.inside_function()


def case_random_operations_draw_on_every_call(tf):
    @tf.function
    def draw():
        noise = tf.random.normal([8])
        return noise, noise + 0, tf.random.normal([8]), tf.nn.dropout(tf.ones([64]), 0.5)

    first, second = draw(), draw()
    return (
        [np.array_equal(a, b) for a, b in zip(first, second)],
        np.array_equal(first[0], first[1]),
        np.array_equal(first[0], first[2]),
    )


def case_print_happens_on_every_call_in_order(tf):
    v = tf.Variable(0)

    @tf.function
    def report(x):
        tf.print("before", v, x, output_stream="file://printed.txt")
        v.assign_add(1)
        tf.print("after", v, tf.range(10), sep="|", output_stream="file://printed.txt")

    report(tf.constant([1.5, 2.0]))
    report(tf.constant([3.0, 4.25]))
    with open("printed.txt", encoding="utf-8") as file:
        return file.read().splitlines()
