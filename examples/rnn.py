"""Trains an LSTM that reads each MNIST digit as a sequence of 28 rows."""

from digits import fit, parse_options, with_tape

import eagerflow as tf

UNITS = 128


class RecurrentNetwork(tf.Module):
    def __init__(self):
        super().__init__()
        initializer = tf.initializers.GlorotUniform()
        self.gates = tf.Variable(initializer([28 + UNITS, 4 * UNITS]))
        self.gate_biases = tf.Variable(tf.zeros([4 * UNITS]))
        self.readout = tf.Variable(initializer([UNITS, 10]))

    def __call__(self, images, training):
        output = memory = tf.zeros([tf.shape(images)[0], UNITS])
        for row in tf.split(images, 28, axis=1):
            gates = tf.concat([row, output], 1) @ self.gates + self.gate_biases
            write, keep, news, read = tf.split(gates, 4, axis=1)
            # Adding 1 makes the cell start out remembering.
            memory = tf.sigmoid(keep + 1) * memory + tf.sigmoid(write) * tf.tanh(news)
            output = tf.sigmoid(read) * tf.tanh(memory)
        return output @ self.readout


if __name__ == "__main__":
    options = parse_options(__doc__, epochs=10)
    fit(
        *with_tape(RecurrentNetwork(), tf.optimizers.Adam(), options.mode), options, first_rate=5e-3
    )
