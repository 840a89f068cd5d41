"""Two convolutions and a dense layer on MNIST.

eagerflow run --v1 convolutional.py --data_dir MNIST_data
"""

import tensorflow as tf
from tensorflow.examples.tutorials.mnist import input_data

tf.flags.DEFINE_string("data_dir", "MNIST_data", "Folder with the MNIST files")
tf.flags.DEFINE_integer("steps", 1000, "Batches to train on")
FLAGS = tf.flags.FLAGS


def parameters(shape):
    weights = tf.get_variable(
        "weights", shape, initializer=tf.truncated_normal_initializer(0, 0.05)
    )
    return weights, tf.get_variable("biases", shape[-1:], initializer=tf.constant_initializer(0.1))


def conv_and_pool(images, channels, name):
    with tf.variable_scope(name):
        weights, biases = parameters([5, 5, images.get_shape()[3], channels])
        features = tf.nn.relu(tf.nn.conv2d(images, weights, [1, 1, 1, 1], "SAME") + biases)
        return tf.nn.max_pool(features, ksize=[1, 2, 2, 1], strides=[1, 2, 2, 1], padding="SAME")


def dense(inputs, units, name):
    with tf.variable_scope(name):
        return tf.nn.xw_plus_b(inputs, *parameters([inputs.get_shape()[1], units]))


mnist = input_data.read_data_sets(FLAGS.data_dir, one_hot=True)
x = tf.placeholder(tf.float32, [None, 784])
labels = tf.placeholder(tf.float32, [None, 10])
keep_prob = tf.placeholder(tf.float32)

h = conv_and_pool(conv_and_pool(tf.reshape(x, [-1, 28, 28, 1]), 32, "conv1"), 64, "conv2")
h = tf.nn.relu(dense(tf.reshape(h, [-1, 7 * 7 * 64]), 1024, "hidden"))
logits = dense(tf.nn.dropout(h, keep_prob), 10, "output")

loss = tf.reduce_mean(tf.nn.softmax_cross_entropy_with_logits(labels=labels, logits=logits))
train_step = tf.train.AdamOptimizer(5e-4).minimize(loss)
accuracy = tf.reduce_mean(tf.to_float(tf.equal(tf.argmax(logits, 1), tf.argmax(labels, 1))))

with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    for step in range(FLAGS.steps):
        images, digits = mnist.train.next_batch(50)
        _, value = sess.run([train_step, loss], {x: images, labels: digits, keep_prob: 0.5})
        if step % 100 == 0:
            print(f"step {step} loss {value:.4f}")
    test = {x: mnist.test.images[:1000], labels: mnist.test.labels[:1000], keep_prob: 1.0}
    print("test accuracy", sess.run(accuracy, test))
