"""Softmax regression on MNIST.

eagerflow run --v1 softmax_regression.py --data_dir MNIST_data
"""

import tensorflow as tf
from tensorflow.examples.tutorials.mnist import input_data

tf.app.flags.DEFINE_string("data_dir", "MNIST_data", "Folder with the MNIST files")
tf.app.flags.DEFINE_integer("steps", 5000, "Batches to train on")
FLAGS = tf.app.flags.FLAGS

mnist = input_data.read_data_sets(FLAGS.data_dir, one_hot=True)

x = tf.placeholder(tf.float32, [None, 784])
labels = tf.placeholder(tf.float32, [None, 10])
W = tf.Variable(tf.zeros([784, 10]))
b = tf.Variable(tf.zeros([10]))
y = tf.nn.softmax(tf.matmul(x, W) + b)

loss = tf.reduce_mean(-tf.reduce_sum(labels * tf.log(y), reduction_indices=[1]))
train_step = tf.train.GradientDescentOptimizer(0.2).minimize(loss)
is_right = tf.equal(tf.arg_max(y, 1), tf.arg_max(labels, 1))
accuracy = tf.reduce_mean(tf.cast(is_right, "float"))

sess = tf.InteractiveSession()
tf.initialize_all_variables().run()
for _ in range(FLAGS.steps):
    batch_x, batch_labels = mnist.train.next_batch(100)
    train_step.run({x: batch_x, labels: batch_labels})
print("test accuracy", accuracy.eval({x: mnist.test.images, labels: mnist.test.labels}))
