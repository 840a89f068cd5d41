"""Properties of random operations. No case depends on particular draws.

Each bound on a statistic is at least five standard errors wide.
"""

import numpy as np
from casekit import dims, raises

N = 40000


def near(value, target, tolerance):
    return bool(np.all(np.abs(np.asarray(value) - target) < tolerance))


def same(a, b):
    return np.array_equal(a, b)


def kinds(*tensors):
    return [(t.dtype.name, dims(t)) for t in tensors]


def case_shapes_and_dtypes(tf):
    r = tf.random
    return kinds(
        r.normal([]),
        r.normal([2, 0]),
        r.normal(tf.shape(tf.ones([2, 3])), dtype=tf.float64),
        r.uniform([tf.constant(2), 1], dtype=tf.float16),
        r.uniform((3,), maxval=5, dtype=tf.int64),
        r.truncated_normal(tf.ones([4]).shape),
        r.categorical(tf.zeros([2, 3]), 5),
        r.categorical(tf.zeros([1, 3]), 2, tf.int32),
        r.gamma([4], tf.ones([2, 3])),
        r.poisson([4], [1.0, 2.0]),
        r.poisson([], 3.0, tf.int32),
    )


def case_normal_parameters_broadcast(tf):
    x = tf.random.normal([N, 2], mean=[-5.0, 5.0], stddev=[0.5, 2.0]).numpy()
    z = (x - [-5, 5]) / [0.5, 2]
    return (
        near(z.mean(0), 0, 0.03),
        near(z.std(0), 1, 0.03),
        near(np.mean(abs(z) > 2), 0.0455, 0.005),
        near(np.mean(z[:, 0] * z[:, 1]), 0, 0.03),
    )


def case_truncated_normal_redraws_instead_of_clipping(tf):
    z = (tf.random.truncated_normal([N], 10.0, 0.5, tf.float64).numpy() - 10) / 0.5
    return (
        bool(1.99 < abs(z).max() <= 2),
        near(z.mean(), 0, 0.03),
        near(z.std(), 0.8796, 0.02),
        near(np.mean(abs(z) > 1.9), 0.0125, 0.004),
    )


def case_uniform_excludes_its_upper_bound(tf):
    half, rows = (
        tf.random.uniform([N], dtype=tf.float16).numpy(),
        tf.random.uniform([N, 2], [0.0, -8.0], [1.0, -4.0]).numpy(),
    )
    whole = tf.random.uniform([N], -2, 2, tf.int32).numpy()
    return (
        bool(half.min() >= 0),
        bool(half.max() < 1),
        near(rows.min(0), [0, -8], 0.01),
        near(rows.max(0), [1, -4], 0.01),
        np.unique(whole),
        near(np.bincount(whole + 2) / N, 0.25, 0.015),
        raises(tf, tf.random.uniform, [2], dtype=tf.int32),
        raises(tf, tf.random.uniform, [2], 3, 3, tf.int32),
    )


def case_categorical_takes_unnormalised_logits(tf):
    logits = [np.log([0.1, 0.2, 0.7]) + 500, [0.0, -np.inf, 0.0]]
    first, second = tf.random.categorical(np.float32(logits), N).numpy()
    return (
        near(np.bincount(first) / N, [0.1, 0.2, 0.7], 0.015),
        np.unique(second),
        near(second.mean(), 1, 0.03),
    )


def case_gamma_and_poisson_moments(tf):
    gamma, poisson = (
        tf.random.gamma([N], [0.5, 6.0], beta=2.0).numpy(),
        tf.random.poisson([N], [0.5, 40.0]).numpy(),
    )
    return (
        near(gamma.mean(0) / [0.25, 3], 1, 0.05),
        near(gamma.var(0) / [0.125, 1.5], 1, 0.12),
        bool(gamma.min() > 0),
        near(poisson.mean(0) / [0.5, 40], 1, 0.05),
        near(poisson.var(0) / [0.5, 40], 1, 0.08),
        same(poisson, np.round(poisson)),
    )


def case_shuffle_permutes_whole_rows(tf):
    rows = np.arange(120).reshape(60, 2)
    shuffled = tf.random.shuffle(rows).numpy()
    return (
        same(shuffled[np.argsort(shuffled[:, 0])], rows),
        same(shuffled, rows),
        same(shuffled, tf.random.shuffle(rows)),
        sorted(tf.random.shuffle(["b", "a", "c"]).numpy()),
        rows[:2].tolist(),
    )


def case_gradients_reach_the_parameters(tf):
    mean, stddev, high = tf.Variable(1.0), tf.Variable(2.0), tf.Variable(4.0)
    with tf.GradientTape() as tape:
        normal, flat = tf.random.normal([10], mean, stddev), tf.random.uniform([10], 0.0, high)
    d_mean, d_stddev, d_high = tape.gradient([normal, flat], [mean, stddev, high])
    return (
        d_mean,
        near(d_stddev, np.sum(normal - 1) / 2, 1e-3),
        near(d_high, np.sum(flat) / 4, 1e-3),
    )


def case_set_seed_repeats_a_mixed_sequence(tf):
    def draws(seed):
        tf.random.set_seed(seed)
        return [
            tf.random.uniform([8]),
            tf.random.uniform([8]),
            tf.random.shuffle(tf.range(30)),
            tf.nn.dropout(tf.ones([64]), 0.5),
            tf.random.categorical(tf.zeros([1, 9]), 20),
            tf.random.truncated_normal([8]),
        ]

    first = draws(0)
    return (
        list(map(same, first, draws(0))),
        list(map(same, first, draws(1))),
        same(first[0], first[1]),
        same(draws(None)[0], draws(None)[0]),
    )


def case_operation_seeds_start_a_sequence(tf):
    def draws(global_seed, seed):
        tf.random.set_seed(global_seed)
        return tf.random.normal([8], seed=seed), tf.random.normal([8], seed=seed)

    first = draws(1, 5)
    return (
        same(*first),
        same(first, draws(1, 5)),
        same(first, draws(1, 6)),
        same(first, draws(2, 5)),
    )


def case_set_seed_makes_traced_functions_repeatable(tf):
    def run(seed):
        tf.random.set_seed(seed)

        @tf.function
        def walk():
            steps = tf.TensorArray(tf.float32, 2)
            for i in tf.range(2):
                steps = steps.write(i, tf.random.normal([8]))
            return steps.stack()

        return walk(), walk()

    first = run(1)
    return same(first, run(1)), same(first, run(2)), same(*first), same(*first[0])


def case_stateless_operations_depend_on_their_seed_alone(tf):
    r = tf.random
    ops = [
        lambda s: r.stateless_normal([8], s),
        lambda s: r.stateless_uniform([8], s, 0, 1000, tf.int32),
        lambda s: r.stateless_truncated_normal([8], s),
        lambda s: r.stateless_categorical(tf.zeros([1, 9]), 20, s),
        lambda s: tf.nn.experimental.stateless_dropout(tf.ones([64]), 0.5, s),
    ]
    r.set_seed(1)
    first = [op([1, 2]) for op in ops]
    r.set_seed(2)
    return (
        [
            (
                same(x, op([1, 2])),
                same(x, tf.function(op)(tf.constant([1, 2]))),
                same(x, op([2, 1])),
            )
            for x, op in zip(first, ops)
        ],
        kinds(*first),
        raises(tf, r.stateless_normal, [2], [1, 2, 3]),
    )


def case_split_and_fold_in_give_independent_seeds(tf):
    seeds, folded = tf.random.split([1, 2], 3), [tf.random.fold_in([1, 2], i) for i in (0, 1)]
    draws = np.array([tf.random.stateless_normal([N], seed) for seed in [[1, 2], *seeds, *folded]])
    return (
        kinds(seeds, folded[0]),
        same(seeds, tf.random.split([1, 2], 3)),
        near(np.corrcoef(draws), np.eye(6), 0.03),
        near(draws.std(1), 1, 0.03),
    )


def case_generator_has_its_own_state(tf):
    a, b = tf.random.Generator.from_seed(1), tf.random.Generator.from_seed(1)
    first = a.normal([8])
    tf.random.set_seed(9)
    in_step, advanced = same(first, b.normal([8])), not same(first, a.normal([8]))
    a.reset_from_seed(1)
    children = b.split(2)
    return (
        in_step,
        advanced,
        same(first, a.normal([8])),
        same(first, tf.random.Generator.from_seed(2).normal([8])),
        same(children[0].normal([8]), children[1].normal([8])),
        np.unique(a.uniform([500], 1, 4, tf.int64)),
        near(np.mean(a.truncated_normal([N], 3.0)), 3, 0.03),
        kinds(first, a.uniform([2]), a.make_seeds(3)),
    )


def case_generator_advances_inside_a_function(tf):
    traced, eager = tf.random.Generator.from_seed(3), tf.random.Generator.from_seed(3)
    draw = tf.function(lambda: traced.uniform([8]))
    first, second = draw(), draw()
    matches = [
        same(first, eager.uniform([8])),
        same(second, eager.uniform([8])),
        same(traced.normal([8]), eager.normal([8])),
    ]
    traced.reset_from_seed(3)
    return same(first, second), matches, same(first, draw())
