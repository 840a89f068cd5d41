"""Trains a convolutional network on MNIST: two convolutions with pooling, and two dense layers."""

from digits import fit, parse_options, with_tape

import eagerflow as tf


class ConvolutionalNetwork(tf.Module):
    def __init__(self):
        super().__init__()
        shapes = [(5, 5, 1, 32), (5, 5, 32, 64), (7 * 7 * 64, 512), (512, 10)]
        initializer = tf.initializers.GlorotUniform()
        self.weights = [tf.Variable(initializer(shape)) for shape in shapes]
        self.biases = [tf.Variable(tf.zeros(shape[-1:])) for shape in shapes]

    def __call__(self, images, training):
        x = tf.reshape(images, [-1, 28, 28, 1])
        for filters, bias in zip(self.weights[:2], self.biases[:2], strict=True):
            x = tf.nn.relu(tf.nn.conv2d(x, filters, strides=1, padding="SAME") + bias)
            x = tf.nn.max_pool2d(x, ksize=2, strides=2, padding="VALID")
        x = tf.nn.relu(tf.reshape(x, [-1, 7 * 7 * 64]) @ self.weights[2] + self.biases[2])
        return tf.nn.dropout(x, 0.5 if training else 0) @ self.weights[3] + self.biases[3]


if __name__ == "__main__":
    options = parse_options(__doc__, epochs=5)
    fit(
        *with_tape(ConvolutionalNetwork(), tf.optimizers.Adam(), options.mode),
        options,
        first_rate=1.5e-3,
    )
