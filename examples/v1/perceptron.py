"""A 784-1000-500-10 network with dropout, and a hand-written loss that goes NaN in TensorFlow.

eagerflow run --v1 perceptron.py --data_dir MNIST_data --epochs 100
"""

import tensorflow as tf
from tensorflow.examples.tutorials.mnist import input_data

tf.flags.DEFINE_string("data_dir", "MNIST_data", "Folder with the MNIST files")
tf.flags.DEFINE_integer("epochs", 100, "Passes over the training images")
FLAGS = tf.flags.FLAGS
BATCH_SIZE = 100


def layer(inputs, units):
    width = inputs.get_shape()[1].value
    weights = tf.Variable(tf.truncated_normal([width, units], stddev=(2 / width) ** 0.5))
    return tf.matmul(inputs, weights) + tf.Variable(tf.constant(0.0, shape=[units]))


def main(_):
    mnist = input_data.read_data_sets(FLAGS.data_dir, one_hot=True)
    x = tf.placeholder(tf.float32, [None, 784])
    labels = tf.placeholder(tf.float32, [None, 10])
    keep_prob = tf.placeholder(tf.float32)

    hidden = tf.nn.dropout(tf.nn.relu(layer(x, 1000)), keep_prob)
    hidden = tf.nn.dropout(tf.nn.relu(layer(hidden, 500)), keep_prob)
    y = tf.nn.softmax(layer(hidden, 10))
    loss = -tf.reduce_sum(labels * tf.log(y))
    train_step = tf.train.RMSPropOptimizer(1e-4).minimize(loss)
    accuracy = tf.reduce_mean(tf.to_float(tf.equal(tf.argmax(y, 1), tf.argmax(labels, 1))))

    test = {x: mnist.test.images, labels: mnist.test.labels, keep_prob: 1.0}
    steps = max(mnist.train.num_examples // BATCH_SIZE, 1)
    with tf.Session() as sess:
        sess.run(tf.global_variables_initializer())
        for epoch in range(1, FLAGS.epochs + 1):
            total = 0.0
            for _ in range(steps):
                images, digits = mnist.train.next_batch(BATCH_SIZE)
                feeds = {x: images, labels: digits, keep_prob: 0.5}
                total += sess.run([train_step, loss], feeds)[1]
            print(f"epoch {epoch} loss {total / steps:.4f} test accuracy {accuracy.eval(test):.4f}")


if __name__ == "__main__":
    tf.app.run()
