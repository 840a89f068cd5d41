"""Trains a 784-1000-500-10 network with dropout on MNIST: eagerly, traced, or in a Session."""

import itertools

from digits import fit, loss_of, parse_options, with_tape

import eagerflow as tf

DROPOUT = 0.5


class Network(tf.Module):
    def __init__(self):
        super().__init__()
        sizes = [784, 1000, 500, 10]
        initializer = tf.initializers.HeNormal()
        self.weights = [tf.Variable(initializer(shape)) for shape in itertools.pairwise(sizes)]
        self.biases = [tf.Variable(tf.zeros([size])) for size in sizes[1:]]

    def __call__(self, x, training):
        for w, b in zip(self.weights[:-1], self.biases[:-1], strict=True):
            x = tf.nn.dropout(tf.nn.relu(x @ w + b), DROPOUT if training else 0)
        return x @ self.weights[-1] + self.biases[-1]


def with_session(seed):
    """A training step and a predictor, as parts of one graph."""
    v1 = tf.compat.v1
    v1.disable_v2_behavior()
    v1.set_random_seed(seed)
    x, y = v1.placeholder(tf.float32, [None, 784]), v1.placeholder(tf.int32, [None])
    learning_rate = v1.placeholder(tf.float32, [])
    network = Network()
    loss, predictions = loss_of(network, x, y), tf.argmax(network(x, training=False), 1)
    update = v1.train.RMSPropOptimizer(learning_rate, epsilon=1e-7).minimize(loss)
    session = v1.Session()
    session.run(v1.global_variables_initializer())

    def train(images, labels, rate):
        return session.run([loss, update], {x: images, y: labels, learning_rate: rate})[0]

    return train, lambda images: session.run(predictions, {x: images})


def main():
    options = parse_options(__doc__, epochs=10, modes=("eager", "function", "session"))
    if options.mode == "session":
        train, predict = with_session(options.seed)
    else:
        train, predict = with_tape(Network(), tf.optimizers.RMSprop(), options.mode)
    fit(train, predict, options, first_rate=1e-3)


if __name__ == "__main__":
    main()
