"""Writes a network's graph, losses, weights and inputs for TensorBoard.

eagerflow run --v1 summaries.py --data_dir MNIST_data --summaries_dir logs
tensorboard --logdir logs
"""

import tensorflow as tf
from tensorflow.examples.tutorials.mnist import input_data

tf.flags.DEFINE_string("data_dir", "MNIST_data", "Folder with the MNIST files")
tf.flags.DEFINE_string("summaries_dir", "logs", "Folder for the event file")
tf.flags.DEFINE_integer("steps", 3000, "Batches to train on")
FLAGS = tf.flags.FLAGS


def layer(inputs, units, name):
    with tf.name_scope(name):
        shape = [int(inputs.shape[1]), units]
        weights = tf.Variable(tf.truncated_normal(shape, stddev=0.1), name="weights")
        biases = tf.Variable(tf.zeros([units]), name="biases")
        tf.summary.histogram("weights", weights)
        return tf.matmul(inputs, weights) + biases


mnist = input_data.read_data_sets(FLAGS.data_dir, one_hot=True)
with tf.name_scope("input"):
    x = tf.placeholder(tf.float32, [None, 784], name="x")
    labels = tf.placeholder(tf.float32, [None, 10], name="labels")
    tf.summary.image("digits", tf.reshape(x, [-1, 28, 28, 1]))
logits = layer(tf.nn.relu(layer(x, 100, "hidden")), 10, "output")
with tf.name_scope("loss"):
    loss = tf.losses.softmax_cross_entropy(labels, logits)
    tf.summary.scalar("cross_entropy", loss)
with tf.name_scope("train"):
    train_step = tf.train.AdamOptimizer(0.003).minimize(loss)
merged = tf.summary.merge_all()

with tf.Session() as sess:
    writer = tf.summary.FileWriter(FLAGS.summaries_dir, sess.graph)
    sess.run(tf.global_variables_initializer())
    for step in range(FLAGS.steps):
        images, digits = mnist.train.next_batch(100)
        if step % 50 == 0:
            writer.add_summary(sess.run(merged, {x: images, labels: digits}), step)
        sess.run(train_step, {x: images, labels: digits})
    writer.close()
    print("test loss", sess.run(loss, {x: mnist.test.images, labels: mnist.test.labels}))
