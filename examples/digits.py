"""The command line and training loop that the digit classifiers share."""

from __future__ import annotations

import argparse
import math
from pathlib import Path

import numpy as np
from idx import SAMPLE, DataError, load_mnist
from tqdm import tqdm

import eagerflow as tf

BATCH_SIZE = 100


def parse_options(description, epochs, modes=("eager", "function")):
    """Read the command line, and seed the random ops."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--mode", choices=modes, default="function")
    parser.add_argument("--data", type=Path, default=SAMPLE, help="a folder of MNIST's IDX files")
    parser.add_argument("--epochs", type=int, default=epochs)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    tf.random.set_seed(options.seed)
    return options


def loss_of(network, images, labels):
    logits = network(images, training=True)
    return tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))


def with_tape(network, optimizer, mode):
    """A training step and a predictor, traced if the mode is "function"."""
    variables = network.trainable_variables

    def step(images, labels):
        with tf.GradientTape() as tape:
            loss = loss_of(network, images, labels)
        optimizer.apply_gradients(zip(tape.gradient(loss, variables), variables, strict=True))
        return loss

    def predict(images):
        return tf.argmax(network(images, training=False), 1)

    if mode == "function":
        step, predict = tf.function(step), tf.function(predict)

    def train(images, labels, rate):
        optimizer.learning_rate = rate
        return float(step(images, labels))

    return train, predict


def batches_of(array):
    return [array[start : start + BATCH_SIZE] for start in range(0, len(array), BATCH_SIZE)]


def fit(train, predict, options, first_rate):
    """Train with a rate that falls along a cosine, and print the accuracy after each epoch."""
    try:
        images, labels = load_mnist(options.data, "train")
        test_images, test_labels = load_mnist(options.data, "t10k")
    except DataError as error:
        raise SystemExit(f"error: {error}") from None
    shuffler = np.random.default_rng(options.seed)
    for epoch in range(options.epochs):
        rate = first_rate * (1 + math.cos(math.pi * epoch / options.epochs)) / 2
        batches = batches_of(shuffler.permutation(len(images)))
        progress = tqdm(batches, f"epoch {epoch + 1}/{options.epochs}", leave=False, disable=None)
        loss = np.mean([train(images[batch], labels[batch], rate) for batch in progress])
        predictions = np.concatenate([np.asarray(predict(x)) for x in batches_of(test_images)])
        accuracy = np.mean(predictions == test_labels)
        print(f"epoch {epoch + 1}: loss {loss:.4f}, test accuracy {accuracy:.2%}")
