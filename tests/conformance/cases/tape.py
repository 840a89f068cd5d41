"""GradientTape, custom gradients, forward mode and vectorized_map."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from casekit import dense, f32, raises, rand


def case_only_trainable_variables_are_watched(tf):
    trainable, frozen, constant = (
        tf.Variable(2.0),
        tf.Variable(3.0, trainable=False),
        tf.constant(5.0),
    )
    with tf.GradientTape() as plain:
        with tf.GradientTape() as watching:
            watching.watch([frozen, constant])
            y = trainable * frozen * constant
    return plain.gradient(y, [trainable, frozen, constant]), watching.gradient(
        y, [trainable, frozen, constant]
    )


def case_watching_starts_when_it_is_asked_for(tf):
    x = tf.constant(3.0)
    with tf.GradientTape() as tape:
        early = x * x
        tape.watch(x)
        y = early * x
    return tape.gradient(y, x), raises(tf, tape.watch, 3.0)


def case_work_outside_the_block_is_not_recorded(tf):
    v = tf.Variable(3.0)
    before = v * v
    with tf.GradientTape(persistent=True) as tape:
        inside = before * v
    after = inside * v
    with tape:
        resumed = inside * v
    return tape.gradient(inside, v), tape.gradient(after, v), tape.gradient(resumed, v)


def case_a_tape_is_used_once_unless_persistent(tf):
    v = tf.Variable([1.0, 2.0])
    with tf.GradientTape() as once, tf.GradientTape(persistent=True) as kept:
        y = v * v
        z = y * v
    return (
        once.gradient(z, v),
        raises(tf, once.gradient, y, v),
        [kept.gradient(t, v) for t in (z, y, z)],
    )


def case_intermediate_tensors_as_sources(tf):
    v = tf.Variable([1.0, -2.0])
    with tf.GradientTape(persistent=True) as tape:
        hidden = v * 3
        copy = tf.identity(hidden)
        y = tf.reduce_sum(hidden * hidden + copy)
    return tape.gradient(y, [hidden, v, copy, y, hidden]), tape.gradient(hidden, y)


def case_sources_keep_their_structure(tf):
    w, b, unused = tf.Variable([1.0, 2.0]), tf.Variable(0.5), tf.Variable(0.0)
    with tf.GradientTape(persistent=True) as tape:
        y = tf.reduce_sum(w * w) * b
    return (
        tape.gradient(y, {"layer": (w, [b]), "spare": unused}),
        type(tape.gradient(y, (w, b))).__name__,
        type(tape.gradient(y, [w])).__name__,
        tape.gradient(y, []),
    )


def case_several_and_non_scalar_targets_are_summed(tf):
    v = tf.Variable([1.0, 2.0])
    with tf.GradientTape(persistent=True) as tape:
        grid, cube = v[:, None] * v, v**3
    return (
        tape.gradient(grid, v),
        tape.gradient([grid, cube], v),
        tape.gradient({"a": cube, "b": cube}, v),
    )


def case_output_gradients(tf):
    v, seed = tf.Variable([1.0, 2.0]), tf.Variable([10.0, -1.0])
    with tf.GradientTape(persistent=True) as tape:
        square, total = v * v, tf.reduce_sum(v)
    with tf.GradientTape() as outer:
        weighted = tape.gradient(square, v, output_gradients=seed * 1)
    return (
        weighted,
        outer.gradient(weighted, seed),
        tape.gradient([square, total], v, [tf.constant([0.5, 0.0]), tf.constant(3.0)]),
    )


def case_unconnected_gradients(tf):
    used, unused = tf.Variable(2.0), tf.Variable([[1, 2]], dtype=tf.float64)
    with tf.GradientTape(persistent=True) as tape:
        y = used * used
    return (
        tape.gradient(y, [used, unused]),
        tape.gradient(y, [used, unused], unconnected_gradients=tf.UnconnectedGradients.ZERO),
        tape.gradient(tf.constant(1.0), used, unconnected_gradients="zero"),
        raises(tf, tape.gradient, y, used, unconnected_gradients="one"),
    )


def case_integers_and_numpy_cut_the_path(tf):
    steps, v = tf.Variable(3), tf.Variable([1.5, 2.5])
    with tf.GradientTape(persistent=True) as tape:
        scaled = tf.cast(steps, tf.float32) * v
        cut = [
            tf.cast(tf.cast(v, tf.int32), tf.float32),
            tf.cast(tf.argmax(v), tf.float32),
            tf.cast(v > 2, tf.float32),
            tf.constant((v * 2).numpy()),
            tf.ones_like(v),
        ]
        widened = tf.cast(v, tf.float64) ** 2
    return (
        tape.gradient(scaled, [steps, v]),
        [tape.gradient(t, v) for t in cut],
        tape.gradient(widened, v),
    )


def case_watch_accessed_variables_off(tf):
    a, b = tf.Variable(2.0, name="a"), tf.Variable(3.0, name="b")
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(b)
        y = a * b * b
    return [v.name for v in tape.watched_variables()], tape.gradient(y, [a, b])


def case_watched_variables_come_in_order_of_creation(tf):
    a, b, _, frozen = (
        tf.Variable(1.0, name="a"),
        tf.Variable(2.0, name="b"),
        tf.Variable(3.0),
        tf.Variable(4.0, trainable=False),
    )
    with tf.GradientTape() as tape:
        late = tf.Variable(5.0, name="late")
        y = late * b * frozen + a * b
    watched = tape.watched_variables()
    return [v.name for v in watched], watched[0] is a, tape.gradient(y, watched)


def case_stop_recording_affects_one_tape(tf):
    v = tf.Variable(3.0)
    with tf.GradientTape() as outer, tf.GradientTape() as inner:
        with inner.stop_recording():
            scale = v * v
        y = scale * v
    return inner.gradient(y, v), outer.gradient(y, v)


def case_reset_forgets_operations(tf):
    v = tf.Variable(3.0)
    with tf.GradientTape() as tape:
        forgotten = v * v * v
        tape.reset()
        y = forgotten + 2 * v
    return y, tape.gradient(y, v)


def case_gradient_uses_the_value_a_variable_had(tf):
    w, x = tf.Variable([[1.0, 2.0], [3.0, 4.0]]), tf.Variable([[1.0, -1.0]])
    with tf.GradientTape() as tape:
        y = tf.square(x @ w) + x * x
    w.assign_add(tf.fill([2, 2], 100.0))
    x.assign([[0.0, 0.0]])
    return tape.gradient(y, [w, x])


def case_assignment_passes_no_gradient(tf):
    source, store = tf.Variable(2.0), tf.Variable(3.0)
    with tf.GradientTape() as tape:
        first = store * store
        store.assign(source * 5)
        y = first + store * store
    return y, tape.gradient(y, [source, store])


def case_gradients_do_not_share_memory(tf):
    a, b = tf.Variable([1.0, 2.0]), tf.Variable([3.0, 4.0])
    with tf.GradientTape(persistent=True) as tape:
        both = a + b
        y = both + a + both + a
    first = tape.gradient(y, [a, b, both])
    a.assign(first[1])
    a.assign_add([10.0, 10.0])
    return first, tape.gradient(y, [a, b, both]), a


def case_long_chain(tf):
    x = tf.Variable(1.0, dtype=tf.float64)
    with tf.GradientTape() as tape:
        y = x
        for _ in range(3000):
            y = y * 0.999 + x * 0.002
    return y, tape.gradient(y, x)


def case_higher_derivatives(tf):
    def derivative(fn):
        def of(x):
            with tf.GradientTape() as tape:
                tape.watch(x)
                y = fn(x)
            return tape.gradient(y, x)

        return of

    x = tf.constant([0.5, -1.0])
    first = derivative(lambda t: tf.sin(t) * tf.exp(t) + tf.tanh(t) / (2 + t))
    return (
        first(x),
        derivative(first)(x),
        derivative(derivative(first))(x),
        derivative(derivative(lambda t: 3 * t))(x),
    )


def case_second_order_needs_the_outer_tape_to_be_open(tf):
    v = tf.Variable(2.0)
    with tf.GradientTape(persistent=True) as outer:
        with tf.GradientTape(persistent=True) as inner:
            y = v * v * v
        inside = inner.gradient(y, v)
        own = outer.gradient(y, v)
    outside = inner.gradient(y, v)
    return outer.gradient(inside, v), outer.gradient(outside, v), outer.gradient(own, v)


def case_gradient_penalty_through_a_small_network(tf):
    image, kernel, dense_weights = (
        tf.constant(rand(1, 2, 4, 4, 1)),
        tf.Variable(rand(2, 3, 3, 1, 2) / 3),
        tf.Variable(rand(3, 8, 3) / 2),
    )
    with tf.GradientTape() as outer:
        with tf.GradientTape() as inner:
            inner.watch(image)
            features = tf.nn.max_pool2d(
                tf.nn.leaky_relu(tf.nn.conv2d(image, kernel, 1, "SAME")), 2, 2, "VALID"
            )
            logits = tf.sigmoid(tf.reshape(features, [2, 8])) @ dense_weights
            loss = tf.nn.sparse_softmax_cross_entropy_with_logits([0, 2], logits)
        penalty = tf.reduce_mean(
            (tf.norm(tf.reshape(inner.gradient(loss, image), [2, -1]), axis=1) - 1) ** 2
        )
    return penalty, outer.gradient(penalty, [kernel, dense_weights])


def case_gradient_through_a_training_step(tf):
    w, rate, x = tf.Variable(rand(4, 3, 2)), tf.Variable(0.1), tf.constant(rand(5, 4, 3))

    def loss(weights):
        return tf.reduce_mean(
            tf.nn.softmax_cross_entropy_with_logits(tf.one_hot([1, 1, 0, 0], 2), x @ weights)
        )

    with tf.GradientTape() as outer:
        with tf.GradientTape() as inner:
            before = loss(w)
        after = loss(w - rate * inner.gradient(before, w))
    return after, outer.gradient(after, [w, rate])


def case_jacobian(tf):
    w, b, unused = tf.Variable(rand(6, 3, 2)), tf.Variable(0.5), tf.Variable([1.0, 2.0])
    with tf.GradientTape(persistent=True) as tape:
        y = tf.tanh(tf.constant(rand(7, 2, 3)) @ w * b)
    return (
        tape.jacobian(y, {"w": w, "b": b, "unused": unused}),
        tape.jacobian(y, b, experimental_use_pfor=False),
        tape.jacobian(y, unused, unconnected_gradients="zero"),
    )


def case_hessian_as_jacobian_of_gradient(tf):
    v = tf.Variable([1.0, 2.0, -0.5])
    with tf.GradientTape() as outer:
        with tf.GradientTape() as inner:
            y = tf.reduce_logsumexp(v) + v[0] * v[1] ** 2
        gradient = inner.gradient(y, v)
    return outer.jacobian(gradient, v)


def case_batch_jacobian(tf):
    x = tf.Variable(rand(8, 2, 3))
    with tf.GradientTape(persistent=True) as tape:
        y = tf.reshape(tf.sin(x @ rand(9, 3, 4)), [2, 2, 2])
        turned = tf.transpose(x)
    return tape.batch_jacobian(y, x), raises(tf, tape.batch_jacobian, turned, x)


def case_jacobian_is_differentiable(tf):
    x, w = tf.constant(rand(10, 2, 2)), tf.Variable(rand(11, 2, 3) / 2)
    with tf.GradientTape() as outer:
        with tf.GradientTape() as inner:
            inner.watch(x)
            y = tf.tanh(x @ w)
        penalty = tf.reduce_sum(inner.batch_jacobian(y, x) ** 2)
    return penalty, outer.gradient(penalty, w)


def case_embedding_gradient_is_indexed_slices(tf):
    table = tf.Variable(rand(12, 5, 2))
    with tf.GradientTape() as tape:
        loss = tf.nn.embedding_lookup(table, tf.constant([[4, 0], [4, 2]])) * rand(13, 2, 2, 2)
    grad = tape.gradient(loss, table)
    return (
        isinstance(grad, tf.IndexedSlices),
        grad.values,
        grad.indices,
        grad.dense_shape.numpy().tolist(),
        grad.shape.as_list(),
        dense(tf, -grad),
    )


def case_sparse_gradients_combine(tf):
    table = tf.Variable(rand(14, 4, 2))
    with tf.GradientTape(persistent=True) as tape:
        twice = tf.gather(table, [0, 3]) * tf.gather(table, [3, 3])
        of_a_product = tf.gather(table * table, [1, 1])
    both, through = tape.gradient(twice, table), tape.gradient(of_a_product, table)
    return isinstance(both, tf.IndexedSlices), dense(tf, both), through


def case_clip_by_global_norm_of_mixed_gradients(tf):
    table, bias, unused = tf.Variable(rand(15, 4, 2)), tf.Variable([3.0, -4.0]), tf.Variable(1.0)
    with tf.GradientTape() as tape:
        loss = (tf.gather(table, [2, 0]) + bias) ** 2
    grads = tape.gradient(loss, [table, bias, unused])
    clipped, norm = tf.clip_by_global_norm(grads, 1.0)
    return (
        norm,
        tf.linalg.global_norm(clipped),
        isinstance(clipped[0], tf.IndexedSlices),
        [dense(tf, g) for g in clipped],
        tf.clip_by_global_norm(grads[1:], 1000.0)[0],
        tf.clip_by_global_norm(grads[1:2], 1.0, use_norm=tf.constant(100.0))[0],
    )


def case_stop_gradient_and_straight_through(tf):
    v = tf.Variable([0.4, 1.7])
    with tf.GradientTape(persistent=True) as tape:
        stopped = tf.stop_gradient(v)
        half = v * tf.stop_gradient(v * 2)
        rounded = v + tf.stop_gradient(tf.round(v) - v)
        passed = tf.grad_pass_through(tf.round)(v * 3)
    v.assign([9.0, 9.0])
    return [(t, tape.gradient(t, v)) for t in (stopped, half, rounded, passed)]


def case_custom_gradient_replaces_the_real_one(tf):
    @tf.custom_gradient
    def reverse_and_clip(x):
        return x, lambda upstream: -tf.clip_by_value(upstream, -1, 1)

    v = tf.Variable([0.1, 3.0])
    with tf.GradientTape() as tape:
        x = v * 1
        y = reverse_and_clip(x) ** 2 + 10 * x
    return y, tape.gradient(y, v), reverse_and_clip(tf.constant(2.0))


def case_custom_gradient_with_several_inputs_and_outputs(tf):
    @tf.custom_gradient
    def sum_and_product(a, b, c):
        def backward(d_sum, d_product):
            return d_sum + 100 * d_product, d_product * a, None

        return (a + b + c, a * b * c), backward

    inputs = [tf.constant(2.0), tf.constant(3.0), tf.constant(4.0)]
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(inputs)
        total, product = sum_and_product(*inputs)
    return total, product, tape.gradient([total, product], inputs), tape.gradient(total, inputs)


def case_custom_gradient_with_variables(tf):
    w, frozen, x = (
        tf.Variable([2.0, 3.0]),
        tf.Variable(1.0, trainable=False),
        tf.constant([1.0, -1.0]),
    )
    seen = []

    @tf.custom_gradient
    def layer(t):
        def backward(upstream, variables=None):
            seen.extend(v is w for v in variables)
            return upstream * 7, [upstream * t * 0.5]

        return t * w * frozen, backward

    with tf.GradientTape() as tape:
        tape.watch(x)
        y = layer(x)
    return y, tape.gradient(y, [x, w]), seen


def case_custom_gradient_errors(tf):
    w = tf.Variable(2.0)

    def differentiate(fn):
        x = tf.constant(1.0)
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = tf.custom_gradient(fn)(x)
        return tape.gradient(y, [x, w])

    return (
        raises(tf, differentiate, lambda x: (x * w, lambda upstream: upstream)),
        raises(tf, differentiate, lambda x: (x * 2, lambda upstream: (upstream, upstream))),
    )


def case_custom_gradient_is_itself_differentiable(tf):
    @tf.custom_gradient
    def pretend(x):
        return x * x, lambda upstream: upstream * x**4

    x = tf.constant(2.0)
    with tf.GradientTape() as outer:
        outer.watch(x)
        with tf.GradientTape() as inner:
            inner.watch(x)
            y = pretend(x)
        first = inner.gradient(y, x)
    return first, outer.gradient(first, x)


def case_custom_gradient_on_a_method_and_in_a_function(tf):
    class Quantizer:
        levels = 4.0

        @tf.custom_gradient
        def snap(self, x):
            return tf.round(
                x * self.levels
            ) / self.levels, lambda upstream: upstream * tf.cast(tf.abs(x) < 1, x.dtype)

    x, results = tf.constant([0.3, -1.4]), []
    for fn in (Quantizer().snap, tf.function(lambda t: Quantizer().snap(t) * 2)):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = fn(x)
        results.append((y, tape.gradient(y, x)))
    return results


def case_recompute_grad_runs_the_block_again(tf):
    w, x, calls = tf.Variable(rand(16, 2, 2)), tf.constant(rand(17, 1, 2)), []

    @tf.recompute_grad
    def block(t):
        calls.append(1)
        return tf.tanh(t @ w)

    with tf.GradientTape() as tape:
        tape.watch(x)
        y = block(block(x))
    forward_calls = len(calls)
    return y, tape.gradient(y, [x, w]), forward_calls, len(calls)


def case_forward_accumulator(tf):
    x, w, other = tf.constant(rand(18, 2, 3)), tf.Variable(rand(19, 3, 2)), tf.constant([1.0, 2.0])
    with tf.autodiff.ForwardAccumulator(
        [x, w], [tf.constant(rand(20, 2, 3)), tf.ones([3, 2])]
    ) as acc:
        hidden = tf.nn.softmax(x @ w)
        y = tf.reduce_max(hidden * tf.stop_gradient(hidden), 1) + tf.reduce_sum(x[:, :2] ** 2)
        apart = other * 2
    return (
        acc.jvp({"hidden": hidden, "y": y}),
        acc.jvp(x),
        acc.jvp(apart),
        acc.jvp(apart, unconnected_gradients="zero"),
    )


def case_forward_over_backward_and_forward(tf):
    v, direction = tf.constant([1.0, 2.0, -1.0]), tf.constant([1.0, 0.5, 0.0])

    def loss():
        return tf.reduce_sum(v**3) + tf.sin(v[0] * v[1])

    with tf.autodiff.ForwardAccumulator(v, direction) as acc:
        with tf.GradientTape() as tape:
            tape.watch(v)
            y = loss()
        gradient = tape.gradient(y, v)
    with (
        tf.autodiff.ForwardAccumulator(v, direction) as outer,
        tf.autodiff.ForwardAccumulator(v, direction) as inner,
    ):
        y = loss()
    return acc.jvp(gradient), inner.jvp(y), outer.jvp(inner.jvp(y))


def case_forward_mode_through_a_function_and_under_a_tape(tf):
    x, w = tf.constant([1.0, 3.0]), tf.Variable([2.0, -1.0])
    with (
        tf.GradientTape() as tape,
        tf.autodiff.ForwardAccumulator(x, tf.constant([1.0, -2.0])) as acc,
    ):
        traced = tf.function(lambda t: tf.cumsum(t * t))(x)
        slope = acc.jvp(tf.sin(x * w))
    return acc.jvp(traced), slope, tape.gradient(slope, w)


def case_vectorized_map_structures(tf):
    a, b = tf.constant(rand(21, 3, 2)), tf.constant([2, 0, 1])
    return (
        tf.vectorized_map(lambda row: tf.tensordot(row, row, 0), a),
        tf.vectorized_map(
            lambda pair: {
                "scaled": pair[0] * tf.cast(pair[1], tf.float32),
                "fixed": tf.constant(7),
            },
            (a, b),
        ),
        tf.vectorized_map(lambda i: tf.gather(a, i), b),
    )


def case_vectorized_map_and_gradients(tf):
    w, x = tf.Variable(rand(22, 2, 2)), tf.constant(rand(23, 3, 2))

    def example_gradient(row):
        with tf.GradientTape() as tape:
            loss = tf.nn.l2_loss(row[None] @ w)
        return tape.gradient(loss, w)

    with tf.GradientTape() as tape:
        y = tf.vectorized_map(lambda row: tf.reduce_sum(tf.sin(w * row)), x)
    return tf.vectorized_map(example_gradient, x), y, tape.gradient(y, w)


def case_complex_gradients_are_conjugated(tf):
    z = tf.Variable(np.array([1 + 2j, -1j], np.complex64))
    with tf.GradientTape(persistent=True) as tape:
        square, length = z * z, tf.abs(z * (2 - 1j)) * f32([1, 3])
    return tape.gradient(square, z), tape.gradient(length, z)


def case_tapes_belong_to_their_thread(tf):
    v = tf.Variable(3.0)

    def elsewhere():
        with tf.GradientTape() as own:
            y = v * v
        return y, own.gradient(y, v)

    with tf.GradientTape() as tape, ThreadPoolExecutor(1) as pool:
        square, slope = pool.submit(elsewhere).result()
        y = square * v
    return slope, tape.gradient(y, v)
