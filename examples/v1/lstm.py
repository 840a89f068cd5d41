"""An LSTM that reads MNIST images row by row.

eagerflow run --v1 lstm.py --data_dir MNIST_data
"""

import tensorflow as tf
from tensorflow.examples.tutorials.mnist import input_data

tf.flags.DEFINE_string("data_dir", "MNIST_data", "Folder with the MNIST files")
tf.flags.DEFINE_integer("steps", 1500, "Batches to train on")
FLAGS = tf.flags.FLAGS

mnist = input_data.read_data_sets(FLAGS.data_dir)
x = tf.placeholder(tf.float32, [None, 784])
labels = tf.placeholder(tf.int64, [None])

cell = tf.nn.rnn_cell.BasicLSTMCell(128, forget_bias=1.0)
_, state = tf.nn.dynamic_rnn(cell, tf.reshape(x, [-1, 28, 28]), dtype=tf.float32)
logits = tf.layers.dense(state.h, 10)

loss = tf.losses.sparse_softmax_cross_entropy(labels, logits)
optimizer = tf.train.AdamOptimizer(0.005)
gradients, variables = zip(*optimizer.compute_gradients(loss), strict=True)
clipped, _ = tf.clip_by_global_norm(gradients, 5.0)
train_step = optimizer.apply_gradients(zip(clipped, variables, strict=True))
accuracy = tf.reduce_mean(tf.to_float(tf.nn.in_top_k(logits, labels, 1)))

with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    for step in range(FLAGS.steps):
        images, digits = mnist.train.next_batch(64)
        _, value = sess.run([train_step, loss], {x: images, labels: digits})
        if step % 100 == 0:
            print(f"step {step} loss {value:.4f}")
    test = {x: mnist.test.images[:1000], labels: mnist.test.labels[:1000]}
    print("test accuracy", sess.run(accuracy, test))
