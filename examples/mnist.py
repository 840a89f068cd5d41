"""Trains a 784-1000-500-10 network with dropout on MNIST: eagerly, traced, or in a Session."""

from __future__ import annotations

import argparse
import itertools
import math
from pathlib import Path

import numpy as np
from idx import SAMPLE, DataError, load_mnist
from tqdm import tqdm

import eagerflow as tf

BATCH_SIZE = 100
DROPOUT = 0.5


class Network(tf.Module):
    def __init__(self):
        super().__init__()
        sizes = [784, 1000, 500, 10]
        initializer = tf.initializers.HeNormal()
        self.weights = [tf.Variable(initializer(shape)) for shape in itertools.pairwise(sizes)]
        self.biases = [tf.Variable(tf.zeros([size])) for size in sizes[1:]]

    def __call__(self, x, dropout=0.0):
        for w, b in zip(self.weights[:-1], self.biases[:-1], strict=True):
            x = tf.nn.dropout(tf.nn.relu(x @ w + b), dropout)
        return x @ self.weights[-1] + self.biases[-1]

    def loss(self, images, labels):
        logits = self(images, DROPOUT)
        return tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))


def with_tape(wrap):
    """A training step and a predictor, which `wrap` may trace."""
    network, optimizer = Network(), tf.optimizers.RMSprop()
    variables = network.trainable_variables

    @wrap
    def step(images, labels):
        with tf.GradientTape() as tape:
            loss = network.loss(images, labels)
        optimizer.apply_gradients(zip(tape.gradient(loss, variables), variables, strict=True))
        return loss

    def train(images, labels, rate):
        optimizer.learning_rate = rate
        return float(step(images, labels))

    return train, wrap(lambda images: tf.argmax(network(images), 1))


def with_session(seed):
    """The same, as parts of one graph."""
    v1 = tf.compat.v1
    v1.disable_v2_behavior()
    v1.set_random_seed(seed)
    x, y = v1.placeholder(tf.float32, [None, 784]), v1.placeholder(tf.int32, [None])
    learning_rate = v1.placeholder(tf.float32, [])
    network = Network()
    loss, predictions = network.loss(x, y), tf.argmax(network(x), 1)
    update = v1.train.RMSPropOptimizer(learning_rate, epsilon=1e-7).minimize(loss)
    session = v1.Session()
    session.run(v1.global_variables_initializer())

    def train(images, labels, rate):
        return session.run([loss, update], {x: images, y: labels, learning_rate: rate})[0]

    return train, lambda images: session.run(predictions, {x: images})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mode", choices=["eager", "function", "session"], default="function")
    parser.add_argument("--data", type=Path, default=SAMPLE, help="a folder of MNIST's IDX files")
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    try:
        images, labels = load_mnist(args.data, "train")
        test_images, test_labels = load_mnist(args.data, "t10k")
    except DataError as error:
        raise SystemExit(f"error: {error}") from None

    tf.random.set_seed(args.seed)
    if args.mode == "session":
        train, predict = with_session(args.seed)
    else:
        train, predict = with_tape(tf.function if args.mode == "function" else lambda step: step)
    shuffler = np.random.default_rng(args.seed)
    for epoch in range(args.epochs):
        rate = 5e-4 * (1 + math.cos(math.pi * epoch / args.epochs))
        order = shuffler.permutation(len(images))
        batches = [order[start : start + BATCH_SIZE] for start in range(0, len(order), BATCH_SIZE)]
        progress = tqdm(batches, f"epoch {epoch + 1}/{args.epochs}", leave=False)
        loss = np.mean([train(images[batch], labels[batch], rate) for batch in progress])
        accuracy = np.mean(np.asarray(predict(test_images)) == test_labels)
        print(f"epoch {epoch + 1}: loss {loss:.4f}, test accuracy {accuracy:.2%}")


if __name__ == "__main__":
    main()
