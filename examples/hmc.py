"""Samples the posterior of a Bayesian linear regression by Hamiltonian Monte Carlo.

The whole run is one traced call: a gradient, inside the leapfrog loop, inside the sampling loop.
This posterior has a closed form, which the samples are compared with.
"""

import argparse

import numpy as np

import eagerflow as tf

CHAINS, LEAPS, TARGET_ACCEPTANCE = 16, 10, 0.8

generator = np.random.default_rng(0)
features = generator.normal(size=(50, 3)) + 1
targets = features @ [1.5, -2, 0.5] + generator.normal(size=50)


def energy(weights):
    """Minus the log posterior of each chain, with a standard normal prior and noise."""
    residuals = tf.matmul(weights, features, transpose_b=True) - targets
    return 0.5 * (tf.reduce_sum(residuals**2, axis=-1) + tf.reduce_sum(weights**2, axis=-1))


def force(position):
    with tf.GradientTape() as tape:
        tape.watch(position)
        potential = energy(position)
    return -tape.gradient(potential, position)


def leapfrog(position, momentum, step_size):
    momentum += 0.5 * step_size * force(position)
    for _ in tf.range(LEAPS):
        position += step_size * momentum
        momentum += step_size * force(position)
    return position, momentum - 0.5 * step_size * force(position)


def transition(position, step_size):
    """The next position of each chain, and the mean probability of accepting a proposal."""
    momentum = tf.random.normal(tf.shape(position), dtype=position.dtype)
    jitter = tf.random.uniform([CHAINS, 1], 0.5, 1.5, dtype=position.dtype)
    proposal, final = leapfrog(position, momentum, step_size * jitter)
    kinetic_loss = 0.5 * tf.reduce_sum(tf.square(momentum) - tf.square(final), axis=-1)
    log_ratio = energy(position) - energy(proposal) + kinetic_loss
    chance = tf.where(tf.math.is_finite(log_ratio), tf.exp(tf.minimum(log_ratio, 0.0)), 0.0)
    is_accepted = tf.random.uniform([CHAINS], dtype=position.dtype) < chance
    return tf.where(is_accepted[:, None], proposal, position), tf.reduce_mean(chance)


@tf.function
def sample(position, warm_up, draws):
    step_size = tf.constant(0.01, position.dtype)
    samples = tf.TensorArray(position.dtype, size=draws, element_shape=position.shape)
    for number in tf.range(-warm_up, draws):
        position, acceptance = transition(position, step_size)
        if number < 0:
            step_size *= tf.exp(0.2 * (acceptance - TARGET_ACCEPTANCE))
        else:
            samples = samples.write(number, position)
    return samples.stack(), step_size


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--warm-up", type=int, default=500)
    parser.add_argument("--draws", type=int, default=5000)
    options = parser.parse_args()
    tf.random.set_seed(0)
    start = tf.zeros([CHAINS, features.shape[1]], tf.float64)
    samples, step_size = sample(start, tf.constant(options.warm_up), tf.constant(options.draws))

    covariance = tf.linalg.inv(features.T @ features + tf.eye(3, dtype=tf.float64))
    exact = tf.linalg.matvec(covariance, targets @ features), tf.linalg.diag_part(covariance)
    mean, variance = tf.nn.moments(samples, axes=[0, 1])
    print(f"step size {step_size:.3f}, mean {np.round(mean, 3)}, exact {np.round(exact[0], 3)}")
    errors = tf.norm(mean - exact[0], np.inf), tf.norm(variance / exact[1] - 1, np.inf)
    print(f"largest error of a mean {errors[0]:.4f}, and of a variance {errors[1]:.1%}")
