"""One seed gives one stream in every tier, and draws follow their distributions."""

from __future__ import annotations

import numpy as np
import pytest
from scipy import stats

import eagerflow as tf
from tests.modes import assert_agree, compiled, eager, interpreted


@pytest.mark.parametrize("run", [interpreted, compiled])
def test_every_tier_gives_the_eager_stream(run):
    generator = tf.random.Generator.from_seed(0)

    def draws():
        return [
            tf.random.normal([5]),
            tf.random.shuffle(tf.range(9)),
            tf.random.categorical([[0.0, 1.0, 2.0]], 9),
            tf.random.gamma([3], 2.0),
            generator.uniform([5], 0, 100, tf.int32),
            generator.uniform_full_int([2]),
        ]

    results = []
    for mode in (run, eager):
        tf.random.set_seed(3)
        generator.reset_from_seed(4)
        results.append(mode(draws))
    assert_agree(*results)


def test_a_new_seed_reaches_existing_traces():
    draw, sequences = tf.function(lambda: tf.random.uniform([4])), []
    for seed in (1, 1, 2):
        tf.random.set_seed(seed)
        sequences.append([draw().numpy().tolist() for _ in range(4)])
    assert sequences[0] == sequences[1] != sequences[2]


@pytest.mark.parametrize(("low", "high"), [(-1.0, 2.0), (9.0, np.inf)])
def test_truncated_draws_follow_their_distribution_in_the_tail_too(low, high):
    draws = tf.random.stateless_parameterized_truncated_normal([5000], [1, 2], 0.0, 1.0, low, high)
    assert stats.kstest(draws.numpy(), stats.truncnorm(low, high).cdf).pvalue > 1e-3


def test_the_mean_of_gamma_draws_rises_one_for_one_with_alpha():
    alpha = tf.Variable([0.5, 20.0])
    with tf.GradientTape() as tape:
        means = tf.reduce_mean(tf.random.stateless_gamma([20000, 2], [1, 2], alpha), 0)
    np.testing.assert_allclose(tape.gradient(means, alpha), 1, atol=0.04)


@pytest.mark.parametrize("shape", [(6, 3), (2, 2, 7)])
def test_a_seeded_orthogonal_initializer_repeats(shape):
    initializer = tf.initializers.get(
        {"class_name": "Orthogonal", "config": {"gain": 2, "seed": 1}}
    )
    matrix = initializer(shape).numpy()
    np.testing.assert_array_equal(matrix, initializer(shape))
    np.testing.assert_allclose(np.linalg.svdvals(matrix.reshape(-1, shape[-1])), 2, 1e-5)


@pytest.mark.parametrize("dtype", [tf.float32, tf.float64])
@pytest.mark.parametrize(
    ("draw", "law"),
    [
        (tf.random.stateless_normal, stats.norm),
        (tf.random.stateless_truncated_normal, stats.truncnorm(-2, 2)),
    ],
)
def test_normal_draws_have_the_same_bits_in_every_tier(draw, law, dtype):
    first, second = [
        run(lambda s: draw([20000], s, dtype=dtype), [1, 2]) for run in (eager, compiled)
    ]
    np.testing.assert_array_equal(first, second)
    assert stats.kstest(first, law.cdf).pvalue > 1e-3
