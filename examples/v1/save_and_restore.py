"""Trains a classifier and saves it, then runs it from its checkpoint and from a frozen graph.

eagerflow run --v1 save_and_restore.py --data_dir MNIST_data --model_dir model
"""

import tensorflow as tf
from tensorflow.examples.tutorials.mnist import input_data

tf.flags.DEFINE_string("data_dir", "MNIST_data", "Folder with the MNIST files")
tf.flags.DEFINE_string("model_dir", "model", "Folder to save in")
tf.flags.DEFINE_integer("steps", 3000, "Batches to train on")
FLAGS = tf.flags.FLAGS

mnist = input_data.read_data_sets(FLAGS.data_dir)
test = {"x:0": mnist.test.images, "labels:0": mnist.test.labels}

x = tf.placeholder(tf.float32, [None, 784], name="x")
labels = tf.placeholder(tf.int64, [None], name="labels")
logits = tf.layers.dense(tf.layers.dense(x, 100, tf.nn.relu), 10)
tf.reduce_mean(tf.to_float(tf.equal(tf.argmax(logits, 1), labels)), name="accuracy")
loss = tf.losses.sparse_softmax_cross_entropy(labels, logits)
train_step = tf.train.MomentumOptimizer(0.05, 0.9).minimize(loss)
saver = tf.train.Saver(max_to_keep=2)

with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    for step in range(1, FLAGS.steps + 1):
        images, digits = mnist.train.next_batch(100)
        sess.run(train_step, {x: images, labels: digits})
        if step % 1000 == 0 or step == FLAGS.steps:
            saver.save(sess, FLAGS.model_dir + "/mnist.ckpt", global_step=step)
    print("trained accuracy", sess.run("accuracy:0", test))

tf.reset_default_graph()
with tf.Session() as sess:
    checkpoint = tf.train.latest_checkpoint(FLAGS.model_dir)
    tf.train.import_meta_graph(checkpoint + ".meta").restore(sess, checkpoint)
    print("restored accuracy", sess.run("accuracy:0", test))
    frozen = tf.graph_util.convert_variables_to_constants(sess, sess.graph_def, ["accuracy"])
    path = tf.train.write_graph(frozen, FLAGS.model_dir, "frozen.pb", as_text=False)

tf.reset_default_graph()
with tf.gfile.GFile(path, "rb") as file, tf.Session() as sess:
    graph_def = tf.GraphDef()
    graph_def.ParseFromString(file.read())
    tf.import_graph_def(graph_def, name="")
    print("frozen accuracy", sess.run("accuracy:0", test))
