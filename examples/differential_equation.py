"""Solves u'' + u = 0 with u(0) = 0 and u'(0) = 1, by training a network to satisfy the equation.

The loss holds second derivatives, so each step differentiates three times. The answer is sin(t).
"""

import math

import eagerflow as tf

STEPS, UNITS = 3000, 32

tf.random.set_seed(0)
times = tf.linspace(0.0, math.pi, 64)[:, None]
weights = [
    tf.Variable(tf.random.normal([1, UNITS], stddev=0.5)),
    tf.Variable(tf.random.normal([UNITS])),
    tf.Variable(tf.zeros([UNITS, 1])),
]
optimizer = tf.optimizers.Adam(tf.optimizers.schedules.CosineDecay(0.01, STEPS))


def solution(t):
    """Has the initial values, whatever the weights are."""
    return t + t * t * (tf.tanh(t @ weights[0] + weights[1]) @ weights[2])


def residual(t):
    with tf.GradientTape() as outer:
        outer.watch(t)
        with tf.GradientTape() as inner:
            inner.watch(t)
            u = solution(t)
        velocity = inner.gradient(u, t)
    return outer.gradient(velocity, t) + u


@tf.function
def step():
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(tf.square(residual(times)))
    optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights, strict=True))
    return loss


for number in range(1, STEPS + 1):
    loss = step()
    if number % 1000 == 0:
        error = tf.reduce_max(tf.abs(solution(times) - tf.sin(times)))
        print(f"step {number}: loss {float(loss):.2e}, largest error {float(error):.2e}")
