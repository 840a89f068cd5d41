"""Functional control flow, TensorArray, AutoGraph and assertions."""

import collections

import numpy as np
from casekit import dense, dims, f32, raises, rand, with_grads

State = collections.namedtuple("State", "step sums")


def both_ways(tf, fn, *calls):
    """Each call's result when run eagerly, then under one tf.function. Arguments become tensors."""
    return traced(tf, fn, *calls, wrap=lambda same: same), traced(tf, fn, *calls)


def traced(tf, fn, *calls, wrap=None):
    """Each call's result under one tf.function. A call is one value or a tuple of values."""
    fn = (wrap or tf.function)(fn)
    return [fn(*map(tf.constant, call if isinstance(call, tuple) else (call,))) for call in calls]


def grads_both_ways(tf, fn, *arrays):
    return with_grads(tf, fn, *arrays), with_grads(tf, tf.function(fn), *arrays)


def case_cond_with_structures(tf):
    def order(a, b):
        return tf.cond(
            a < b,
            lambda: {"low": a, "rest": (b, tf.constant("kept"))},
            lambda: {"low": b, "rest": (a, tf.constant("swapped"))},
        )

    return both_ways(tf, order, (1, 2), (5, 3))


def case_cond_runs_the_effects_of_one_branch(tf):
    ups, downs, traced_branches = tf.Variable(0), tf.Variable(0), set()

    def bump(name, counter):
        traced_branches.add(name)
        counter.assign_add(1)

    def count(x):
        tf.cond(x > 0, lambda: bump("up", ups), lambda: bump("down", downs))
        return ups + 0, downs + 0

    count(tf.constant(1))
    eager_branches = sorted(traced_branches)
    return eager_branches, traced(tf, count, 1, -1, 2), sorted(traced_branches)


def case_cond_guards_an_operation_that_would_fail(tf):
    table = tf.constant([10, 20])
    return traced(
        tf,
        lambda i, d: tf.cond((i < 2) & (d != 0), lambda: tf.gather(table, i) // d, lambda: -1),
        (1, 3),
        (7, 3),
        (0, 0),
    )


def case_cond_gradient_ignores_the_other_branch(tf):
    def root_or_product(x, y):
        return tf.cond(x > 0, lambda: tf.sqrt(x), lambda: x * y)

    return [
        with_grads(tf, tf.function(root_or_product), f32(x), f32(3)) for x in (4, -4)
    ], with_grads(tf, root_or_product, f32(4), f32(3))


def case_cond_branches_must_agree(tf):
    def choose(yes, no):
        return tf.function(lambda p: tf.cond(p, yes, no))

    ragged = choose(lambda: tf.ones([2, 3]), lambda: tf.zeros([1, 3]))
    return (
        dims(ragged.get_concrete_function(tf.constant(True)).structured_outputs),
        ragged(tf.constant(False)),
        raises(tf, choose(lambda: tf.constant(1), lambda: tf.constant(1.0)), tf.constant(True)),
    )


def case_switch_case(tf):
    def pick(i, x):
        branches = [lambda: x + 1, lambda: x * 10, lambda: -x]
        return tf.switch_case(i, branches), tf.switch_case(
            i, {1: branches[1], 0: branches[0]}, default=lambda: x * 0
        )

    return both_ways(tf, pick, *[(i, 2.0) for i in (0, 1, 2, 9, -1)]), with_grads(
        tf, tf.function(lambda x: pick(tf.constant(1), x)[0]), f32(2)
    )


def case_case_takes_the_first_true_predicate(tf):
    def rate(step, exclusive=False):
        return tf.case(
            [(step < 10, lambda: tf.constant(1.0)), (step < 20, lambda: tf.constant(0.1))],
            lambda: tf.constant(0.01),
            exclusive,
        )

    return (
        both_ways(tf, rate, 5, 15, 25),
        rate(tf.constant(15), True),
        raises(tf, rate, tf.constant(5), True),
    )


def case_while_loop_with_structures(tf):
    def run(n):
        def body(state, extras):
            return State(state.step + 1, state.sums + [1, state.step]), {
                "twice": extras["twice"] * 2
            }

        state, extras = tf.while_loop(
            lambda state, _: state.step < n,
            body,
            (State(tf.constant(0), tf.constant([0, 0])), {"twice": tf.constant(1.0)}),
        )
        return state.step, state.sums, extras

    return both_ways(tf, run, 4, 0)


def case_while_loop_maximum_iterations(tf):
    def halve(x, limit):
        return tf.while_loop(
            lambda x, n: x > 1,
            lambda x, n: (x / 2, n + 1),
            (x, tf.constant(0)),
            maximum_iterations=limit,
        )

    return both_ways(tf, halve, (100.0, 3), (100.0, 50), (100.0, 0))


def case_while_loop_shape_invariants(tf):
    def grow(n, invariants=None):
        return tf.while_loop(
            lambda i, _: i < n,
            lambda i, rows: (i + 1, tf.concat([rows, [[i, i * i]]], 0)),
            [tf.constant(0), tf.zeros([0, 2], tf.int32)],
            invariants,
        )[1]

    loose = tf.function(lambda n: grow(n, [tf.TensorShape([]), tf.TensorShape([None, 2])]))
    three = tf.constant(3)
    return (
        grow(three),
        loose(three),
        dims(loose.get_concrete_function(three).structured_outputs),
        raises(tf, tf.function(grow), three),
    )


def case_while_loop_gradient_reaches_captured_tensors(tf):
    def settle(x, w):
        return tf.while_loop(
            lambda h, _: tf.reduce_sum(h * h) < 30,
            lambda h, total: (h * w + 0.1, total + tf.sin(h)),
            (x, tf.zeros([2])),
        )[1]

    return grads_both_ways(tf, settle, f32([1, 0.5]), f32([1.5, 1.25])), with_grads(
        tf, tf.function(settle), f32([9, 9]), f32([2, 2])
    )


def case_gradient_through_nested_loops_and_cond(tf):
    @tf.function
    def polynomial(x, n):
        def outer(i, total):
            power = tf.while_loop(lambda j, _: j < i, lambda j, p: (j + 1, p * x), (0, 1.0))[1]
            return i + 1, tf.cond(i % 2 == 0, lambda: total + power, lambda: total - 2 * power)

        return tf.while_loop(lambda i, _: i < n, outer, (0, 0.0))[1]

    return with_grads(tf, lambda x: polynomial(x, tf.constant(5)), f32(1.5))


def case_second_derivative_through_a_loop(tf):
    power = tf.function(
        lambda x, n: tf.while_loop(lambda j, _: j < n, lambda j, p: (j + 1, p * x), (0, 1.0))[1]
    )
    x = tf.constant(1.5)
    with tf.GradientTape() as outer_tape:
        outer_tape.watch(x)
        with tf.GradientTape() as inner_tape:
            inner_tape.watch(x)
            y = power(x, tf.constant(4))
        slope = inner_tape.gradient(y, x)
    return y, slope, outer_tape.gradient(slope, x)


def case_while_loop_updates_variables(tf):
    v = tf.Variable(1)

    def double_until(limit):
        def body(steps):
            v.assign(v * 2)
            return (steps + 1,)

        return tf.nest.flatten(tf.while_loop(lambda _: v < limit, body, (tf.constant(0),))), v + 0

    return traced(tf, double_until, 10, 10, 100)


def case_map_fn_structures_and_signatures(tf):
    def run(x, n):
        return (
            tf.map_fn(lambda row: row[::-1] * 2, x),
            tf.map_fn(lambda pair: pair[0][pair[1]], (x, n), fn_output_signature=tf.float32),
            tf.map_fn(
                lambda i: {"text": tf.as_string(i), "hot": tf.one_hot(i, 2)},
                n,
                fn_output_signature={"text": tf.string, "hot": tf.TensorSpec([2])},
            ),
        )

    return both_ways(tf, run, (rand(1, 3, 2), [1, 0, 1]))


def case_map_fn_gradient_and_unknown_length(tf):
    general = tf.function(
        lambda x: tf.map_fn(tf.cumsum, x), input_signature=[tf.TensorSpec([None, 2])]
    )
    return (
        grads_both_ways(
            tf, lambda x, w: tf.map_fn(lambda row: tf.tanh(row * w), x), rand(2, 3, 2), rand(3, 2)
        ),
        general(tf.ones([3, 2])),
        general(tf.ones([0, 2])),
        dims(general.get_concrete_function().structured_outputs),
    )


def case_scan(tf):
    def run(x):
        return (
            tf.scan(lambda a, b: a * 2 + b, x),
            tf.scan(lambda a, b: a * 2 + b, x, 10, reverse=True),
            tf.scan(
                lambda state, pair: (state[1], state[0] + pair[0] * pair[1]),
                (x, x + 1),
                (tf.constant(0), tf.constant(1)),
            ),
        )

    return both_ways(tf, run, [1, 2, 3, 4])


def case_scan_gradient(tf):
    def recurrent(inputs, start, w):
        return tf.scan(lambda h, x: tf.tanh(h @ w + x), inputs, start)

    return grads_both_ways(tf, recurrent, rand(4, 3, 1, 2), rand(5, 1, 2), rand(6, 2, 2) / 2)


def case_folds(tf):
    def run(x):
        return (
            tf.foldl(lambda a, b: a * 10 + b, x),
            tf.foldr(lambda a, b: a * 10 + b, x),
            tf.foldl(lambda a, b: a * b, x, tf.constant([1, -2])),
        )

    return both_ways(tf, run, [1, 2, 3]), grads_both_ways(
        tf, lambda x: tf.foldl(lambda a, b: a * b + 1, x), rand(7, 3, 2)
    )


def case_tensor_array_basics(tf):
    def run(x):
        array = tf.TensorArray(tf.float32, size=3, clear_after_read=False)
        array = array.write(2, x).write(0, x * 2).write(1, -x)
        return array.read(1), array.stack(), array.concat(), array.gather([2, 0]), array.size()

    return both_ways(tf, run, [1.0, 2.0])


def case_tensor_array_unstack_scatter_split(tf):
    def run(x):
        def new(**options):
            return tf.TensorArray(tf.int32, 3, **options)

        pieces = new(infer_shape=False).split(x, [1, 0, 2])
        return (
            new().unstack(x).read(2),
            new().scatter([2, 0, 1], x).stack(),
            pieces.read(2),
            pieces.read(1),
        )

    return both_ways(tf, run, [[1, 2], [3, 4], [5, 6]])


def case_tensor_array_growth_and_bounds(tf):
    def squares(n):
        array = tf.TensorArray(tf.int32, 0, dynamic_size=True, element_shape=[])
        for i in tf.range(n):
            array = array.write(array.size(), i * i)
        return array.stack()

    def write_past_the_end(i):
        return tf.TensorArray(tf.int32, 2).write(i, 1).stack()

    refused = [
        "OpError" in raises(tf, fn, tf.constant(2)).classes
        for fn in (write_past_the_end, tf.function(write_past_the_end))
    ]
    return (
        both_ways(tf, squares, 4, 0),
        refused,
        tf.TensorArray(tf.float32, 3).write(1, [1.0, 2.0]).stack(),
    )


def case_recurrent_network_with_a_tensor_array(tf):
    table, w = tf.Variable(rand(8, 4, 2)), tf.Variable(rand(9, 2, 2) / 2)

    @tf.function(input_signature=[tf.TensorSpec([None, None], tf.int32)])
    def run(ids):
        with tf.GradientTape() as tape:
            h, outputs = (
                tf.zeros([tf.shape(ids)[0], 2]),
                tf.TensorArray(tf.float32, tf.shape(ids)[1]),
            )
            for t in tf.range(tf.shape(ids)[1]):
                h = tf.tanh(tf.gather(table, ids[:, t]) + h @ w)
                outputs = outputs.write(t, h)
            states = tf.transpose(outputs.stack(), [1, 0, 2])
        return states, [dense(tf, g) for g in tape.gradient(states, [table, w])]

    return run([[0, 3, 3], [1, 0, 2]]), run([[2, 1]])


def case_if_elif_else(tf):
    def grade(x):
        bonus = 0
        if x > 10:
            label, bonus = tf.constant("high"), x - 10
        elif x > 0:
            label = tf.constant("low")
            if x % 2 == 0:
                bonus += 100
        else:
            label = tf.constant("none")
        return label, bonus

    return traced(tf, grade, 15, 4, 3, -1)


def case_python_conditions_trace_one_branch(tf):
    visited = []

    @tf.function
    def apply(x, mode):
        if mode is None or mode == "plain":
            visited.append("plain")
            return x
        visited.append("other")
        return tf.as_string(x), len(mode)

    return apply(tf.constant(1), None), apply(tf.constant(1), "text"), visited


def case_early_return(tf):
    reached = tf.Variable(0)

    def clamp(x):
        if x < 0:
            return tf.zeros_like(x), "below"
        reached.assign_add(1)
        if x > 1:
            return tf.ones_like(x), "above"
        reached.assign_add(10)
        return x, "inside"

    return traced(tf, clamp, -1.0, 2.0, 0.5), reached


def case_boolean_operators_and_ternary(tf):
    def check(a, b):
        return (
            a > 0 and b > 0,
            a > 0 or b > 0,
            not a > 0,
            a if a > b else b * 10,
            (a > 0 and not b > 0) or a == b,
        )

    return traced(tf, check, (1, 2), (1, -2), (-1, 2), (-1, -1))


def case_and_or_short_circuit(tf):
    def guarded(values, i):
        return i < 2 and tf.gather(values, i) > 0, i >= 2 or tf.gather(values, i) > 0

    return traced(tf, guarded, ([5, -5], 0), ([5, -5], 1), ([5, -5], 7))


def case_while_with_python_initial_values(tf):
    traces = []

    def collatz(n):
        steps, peak, mean = 0, n, 0.0
        while n != 1:
            traces.append(1)
            following = n // 2 if n % 2 == 0 else 3 * n + 1
            n, peak = following, tf.maximum(peak, following)
            steps += 1
            mean += (tf.cast(n, tf.float32) - mean) / tf.cast(steps, tf.float32)
        return steps, peak, mean

    return traced(tf, collatz, 27, 1, 6), len(traces) < 5


def case_break_and_continue(tf):
    def add_odd_numbers(values, limit):
        total, seen = 0, 0
        for value in values:
            seen += 1
            if value % 2 == 0:
                continue
            if total + value > limit:
                break
            total += value
        return total, seen

    return traced(tf, add_odd_numbers, *[([1, 2, 3, 4, 5, 7], limit) for limit in (0, 5, 100)])


def case_break_leaves_only_the_inner_loop(tf):
    def count_primes(n):
        primes = 0
        for candidate in tf.range(2, n):
            divisor, is_prime = 2, True
            while tf.constant(True):
                if divisor * divisor > candidate:
                    break
                if candidate % divisor == 0:
                    is_prime = False
                    break
                divisor += 1
            if is_prime:
                primes += 1
        return primes

    return traced(tf, count_primes, 30, 2)


def case_python_loops_unroll_and_tensor_loops_do_not(tf):
    unrolled, staged = [], set()

    def run(x, n):
        parts = []
        for i, (scale, name) in enumerate(zip([1, 10], "ab")):
            unrolled.append((i, name))
            parts.append(x * scale)
        total = tf.add_n(parts)
        for i in range(n):
            staged.add(tf.is_tensor(i))
            total += i
        for i in tf.range(n, 0, -2):
            total = total * 2 + i
        return total, [part + 1 for part in parts]

    return traced(tf, run, (1, 3), (2, 0), (1, 6)), unrolled, sorted(staged)


def case_for_over_rows_of_unknown_number(tf):
    @tf.function(input_signature=[tf.TensorSpec([None, 2])])
    def discounted(rows):
        total = tf.zeros([2])
        for row in rows:
            total = total * 0.5 + row
        return total

    return (
        with_grads(tf, discounted, rand(10, 3, 2)),
        discounted(tf.ones([1, 2])),
        discounted(tf.ones([0, 2])),
    )


def case_for_over_a_dataset(tf):
    steps = tf.Variable(0)

    @tf.function
    def consume(dataset, limit):
        total = tf.constant(0, tf.int64)
        for index, (x, y) in enumerate(dataset):
            if total > limit:
                break
            steps.assign_add(1)
            total += tf.reduce_sum(x * y) + index
        return total

    def pairs(n):
        return tf.data.Dataset.range(n).map(lambda x: (x, x + 1)).batch(2)

    return [
        consume(pairs(n), tf.constant(limit, tf.int64)) for n, limit in [(5, 1000), (9, 10), (0, 0)]
    ], steps


def case_for_over_an_iterator_keeps_its_place(tf):
    @tf.function
    def take_until(iterator, stop):
        total = tf.constant(0, tf.int64)
        for x in iterator:
            total += x
            if x == stop:
                break
        return total

    iterator = iter(tf.data.Dataset.range(8))
    return (
        take_until(iterator, tf.constant(3, tf.int64)),
        next(iterator),
        take_until(iterator, tf.constant(99, tf.int64)),
    )


def fold_into_range(x, bound):
    while x > bound:
        x -= bound
    return x


def case_called_functions_and_methods_are_converted(tf):
    class Base:
        def activate(self, x):
            if x < 0:
                x = -x
            return x

    class Child(Base):
        def __call__(self, x):
            return self.activate(x)

        def activate(self, x):
            return fold_into_range(super().activate(x), 10)

    def run(x):
        def local(y):
            return y * 100 if y % 2 == 1 else y

        return local(Child()(x))

    return traced(tf, run, -37, 24, 5)


def case_bodies_of_functional_operations_are_converted(tf):
    def shrink(x):
        if x > 2:
            x = x // 2
        return x

    return traced(
        tf,
        lambda x: (tf.map_fn(shrink, x), tf.cond(x[0] > 0, lambda: shrink(x[-1]), lambda: x[0])),
        [1, 5, 8],
    )


def case_attributes_items_and_nonlocals_as_loop_state(tf):
    class Box:
        pass

    def run(n):
        box, totals, outer = Box(), {"even": tf.constant(0), "odd": tf.constant(0)}, tf.constant(0)
        box.product = tf.constant(1)

        def count():
            nonlocal outer
            for _ in tf.range(n):
                outer += 2

        for i in tf.range(1, n):
            box.product *= i
            if i % 2 == 0:
                totals["even"] += i
            else:
                totals["odd"] += i
        count()
        return box.product, totals, outer

    return traced(tf, run, 6, 1)


def case_builtins_work_on_symbolic_tensors(tf):
    @tf.function(input_signature=[tf.TensorSpec([None])])
    def run(x):
        return len(x), abs(x), int(x[0]), float(len(x))

    return run([-2.75, 1.0, 4.0])


def case_loop_options_allow_a_growing_tensor(tf):
    def fibonacci(n):
        numbers = tf.constant([1, 1])
        for _ in tf.range(n):
            tf.autograph.experimental.set_loop_options(
                shape_invariants=[(numbers, tf.TensorShape([None]))]
            )
            numbers = tf.concat([numbers, [numbers[-1] + numbers[-2]]], 0)
        return numbers

    return traced(tf, fibonacci, 5, 0)


def case_ill_defined_control_flow_is_refused(tf):
    def one_sided(x):
        if x > 0:
            y = x
        return y

    def changes_dtype(x):
        for _ in tf.range(x):
            x = tf.cast(x, tf.float32)
        return x

    def vector_condition(x):
        if tf.stack([x, -x]) > 0:
            x += 1
        return x

    return [
        raises(tf, tf.function(fn), tf.constant(-1))
        for fn in (one_sided, changes_dtype, vector_condition)
    ]


def case_gradient_through_converted_loops(tf):
    def newton_root(a):
        x = a
        while tf.abs(x * x - a) > 1e-3:
            x = (x + a / x) / 2
        return x

    def bounce(x, w):
        for i in tf.range(10):
            if i == 1:
                continue
            x = x * w if tf.reduce_sum(x) < 3 else tf.sin(x)
            if i >= 4:
                break
        return x

    return grads_both_ways(tf, newton_root, f32(7)), grads_both_ways(
        tf, bounce, f32([0.5, 0.25]), f32([2, 3])
    )


def case_training_loop_inside_a_function(tf):
    w, x, y = tf.Variable([0.0, 0.0]), tf.constant(rand(11, 5, 2)), tf.constant(rand(12, 5))

    def train(steps):
        loss = np.inf
        for step in tf.range(steps):
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean((tf.linalg.matvec(x, w) - y) ** 2)
            w.assign_sub(tape.gradient(loss, w) * (0.1 if step < 2 else 0.02))
        return loss, w + 0

    return traced(tf, train, 4, 1, 0)


def case_debugging_assertions_pass_and_fail(tf):
    d, x = tf.debugging, tf.constant([1.0, 2.0])
    checks = [
        (d.assert_equal, [x, x], [x, 1.0]),
        (d.assert_none_equal, [x, 0.0], [x, 2.0]),
        (d.assert_less, [x, 3.0], [x, 2.0]),
        (d.assert_greater_equal, [x, 1.0], [x, 1.5]),
        (d.assert_near, [x, x + 1e-7], [x, x + 1e-3]),
        (d.assert_positive, [x], [x - 1]),
        (d.assert_non_negative, [x - 1], [-x]),
        (d.assert_rank, [x, 1], [x, 2]),
        (d.assert_type, [x, tf.float32], [x, tf.int32]),
        (
            d.assert_shapes,
            [[(x, ["N"]), (tf.eye(2), ["N", "N"])]],
            [[(x, ["N"]), (tf.eye(3), ["N", "N"])]],
        ),
        (d.Assert, [True, [x]], [False, [x]]),
        (d.check_numerics, [x, "x"], [x / 0, "x"]),
        (d.assert_all_finite, [x, "x"], [tf.sqrt(-x), "x"]),
    ]
    for check, good, _ in checks:
        check(*good)
    return [raises(tf, check, *bad) for check, _, bad in checks], d.check_numerics(x, "x")


def case_assertions_run_on_every_call_of_a_function(tf):
    @tf.function
    def checked(x):
        tf.debugging.assert_positive(x, message="needs a positive number")
        if x > 10:
            tf.Assert(x % 2 == 0, ["large numbers must be even", x])
        return x * 2

    return (
        checked(tf.constant(3)),
        raises(tf, checked, tf.constant(-3)),
        checked(tf.constant(12)),
        raises(tf, checked, tf.constant(13)),
    )
