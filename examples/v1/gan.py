"""A generative adversarial network that learns to draw digits.

eagerflow run --v1 gan.py --data_dir MNIST_data
"""

import numpy as np
import tensorflow as tf
from tensorflow.examples.tutorials.mnist import input_data

tf.flags.DEFINE_string("data_dir", "MNIST_data", "Folder with the MNIST files")
tf.flags.DEFINE_integer("steps", 4000, "Batches to train on")
FLAGS = tf.flags.FLAGS
BATCH_SIZE, NOISE_SIZE = 128, 64


def generator(noise):
    with tf.variable_scope("generator"):
        return tf.layers.dense(tf.layers.dense(noise, 128, tf.nn.relu), 784, tf.nn.sigmoid)


def discriminator(images, reuse=False):
    with tf.variable_scope("discriminator", reuse=reuse):
        return tf.layers.dense(tf.layers.dense(images, 128, tf.nn.relu), 1, tf.nn.sigmoid)


def trainer(loss, scope):
    variables = tf.get_collection(tf.GraphKeys.TRAINABLE_VARIABLES, scope)
    return tf.train.AdamOptimizer(0.001, beta1=0.5).minimize(loss, var_list=variables)


def noise():
    return np.random.uniform(-1, 1, [BATCH_SIZE, NOISE_SIZE])


mnist = input_data.read_data_sets(FLAGS.data_dir)
x = tf.placeholder(tf.float32, [None, 784])
z = tf.placeholder(tf.float32, [None, NOISE_SIZE])

drawn = generator(z)
on_real, on_drawn = discriminator(x), discriminator(drawn, reuse=True)
d_loss = -tf.reduce_mean(tf.log(on_real) + tf.log(1.0 - on_drawn))
g_loss = -tf.reduce_mean(tf.log(on_drawn))
d_step, g_step = trainer(d_loss, "discriminator"), trainer(g_loss, "generator")

with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    for step in range(FLAGS.steps):
        _, d = sess.run([d_step, d_loss], {x: mnist.train.next_batch(BATCH_SIZE)[0], z: noise()})
        _, g = sess.run([g_step, g_loss], {z: noise()})
        if step % 1000 == 0:
            print(f"step {step} discriminator {d:.4f} generator {g:.4f}")
    pictures = sess.run(drawn, {z: noise()})
for row in pictures[0].reshape(28, 28)[::2]:
    print("".join(" .+#"[int(pixel * 3.99)] for pixel in row))
print("mean ink", pictures.mean())
