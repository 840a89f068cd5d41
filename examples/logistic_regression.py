"""Fits a multinomial logistic regression from the pixels of MNIST to its digits."""

from digits import fit, parse_options, with_tape

import eagerflow as tf


class LogisticRegression(tf.Module):
    def __init__(self):
        super().__init__()
        self.weights = tf.Variable(tf.zeros([784, 10]))
        self.biases = tf.Variable(tf.zeros([10]))

    def __call__(self, images, training):
        return images @ self.weights + self.biases


if __name__ == "__main__":
    options = parse_options(__doc__, epochs=10)
    fit(
        *with_tape(LogisticRegression(), tf.optimizers.Adam(), options.mode),
        options,
        first_rate=5e-3,
    )
