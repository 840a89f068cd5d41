"""Recovers the line y = 3x - 2 from noisy points, by gradient descent written out by hand."""

import eagerflow as tf

tf.random.set_seed(0)
x = tf.random.normal([1000])
y = 3 * x - 2 + tf.random.normal([1000], stddev=0.1)
slope, intercept = tf.Variable(0.0), tf.Variable(0.0)

for _ in range(100):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(tf.square(slope * x + intercept - y))
    by_slope, by_intercept = tape.gradient(loss, [slope, intercept])
    slope.assign_sub(0.1 * by_slope)
    intercept.assign_sub(0.1 * by_intercept)

print(f"slope {float(slope):.3f}, intercept {float(intercept):.3f}, loss {float(loss):.4f}")
