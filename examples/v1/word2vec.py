"""Skip-gram embeddings, from a made-up text in which each sentence keeps to one topic.

eagerflow run --v1 word2vec.py
"""

import numpy as np
import tensorflow as tf

tf.flags.DEFINE_integer("steps", 20000, "Batches to train on")
tf.flags.DEFINE_integer("topics", 100, "Topics, of 50 words each")
FLAGS = tf.flags.FLAGS
VOCABULARY, WIDTH, BATCH_SIZE = FLAGS.topics * 50, 128, 128

random = np.random.RandomState(0)
sentences = random.randint(50, size=[20000, 10]) * FLAGS.topics
text = (sentences + random.randint(FLAGS.topics, size=[20000, 1])).ravel()


def next_batch():
    places = random.randint(1, len(text) - 1, BATCH_SIZE)
    return text[places], text[places + 2 * random.randint(2, size=BATCH_SIZE) - 1, None]


graph = tf.Graph()
with graph.as_default(), tf.device("/cpu:0"):
    words = tf.placeholder(tf.int32, [BATCH_SIZE])
    contexts = tf.placeholder(tf.int32, [BATCH_SIZE, 1])
    embeddings = tf.Variable(tf.random_uniform([VOCABULARY, WIDTH], -0.1, 0.1))
    weights = tf.Variable(tf.truncated_normal([VOCABULARY, WIDTH], stddev=WIDTH**-0.5))
    biases = tf.Variable(tf.zeros([VOCABULARY]))

    embedded = tf.nn.embedding_lookup(embeddings, words)
    loss = tf.reduce_mean(tf.nn.nce_loss(weights, biases, contexts, embedded, 64, VOCABULARY))
    train_step = tf.train.GradientDescentOptimizer(1.0).minimize(loss)

    units = embeddings / tf.sqrt(tf.reduce_sum(tf.square(embeddings), 1, keep_dims=True))
    nearest = tf.nn.top_k(tf.matmul(units[:100], units, transpose_b=True), 2).indices[:, 1]
    init = tf.global_variables_initializer()

with tf.Session(graph=graph) as sess:
    init.run()
    for step in range(FLAGS.steps):
        batch_words, batch_contexts = next_batch()
        _, value = sess.run([train_step, loss], {words: batch_words, contexts: batch_contexts})
        if step % 2000 == 0:
            print(f"step {step} loss {value:.4f}")
    shares_topic = (nearest.eval() - np.arange(100)) % FLAGS.topics == 0
    print("words whose nearest shares their topic", shares_topic.mean())
