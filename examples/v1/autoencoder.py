"""An autoencoder that squeezes MNIST images through 64 numbers.

eagerflow run --v1 autoencoder.py --data_dir MNIST_data
"""

import tensorflow as tf
from tensorflow.examples.tutorials.mnist import input_data

tf.flags.DEFINE_string("data_dir", "MNIST_data", "Folder with the MNIST files")
tf.flags.DEFINE_integer("steps", 5000, "Batches to train on")
FLAGS = tf.flags.FLAGS

mnist = input_data.read_data_sets(FLAGS.data_dir)
x = tf.placeholder("float", [None, 784])

code = tf.layers.dense(tf.layers.dense(x, 256, tf.nn.relu), 64, name="code")
decoded = tf.layers.dense(tf.layers.dense(code, 256, tf.nn.relu), 784, tf.nn.sigmoid)
error = tf.reduce_mean(tf.pow(x - decoded, 2))

global_step = tf.train.get_or_create_global_step()
rate = tf.train.exponential_decay(0.002, global_step, 1000, 0.7, staircase=True)
train_step = tf.train.AdamOptimizer(rate).minimize(error, global_step)

with tf.train.MonitoredTrainingSession() as sess:
    for step in range(FLAGS.steps):
        _, value = sess.run([train_step, error], {x: mnist.train.next_batch(128)[0]})
        if step % 1000 == 0:
            print(f"step {step} error {value:.4f}")
    print("test error", sess.run(error, {x: mnist.test.images}))
