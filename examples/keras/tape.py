"""Trains a subclassed recurrent model with a tape, to tell whether a sequence's sum is positive."""

import eagerflow as tf
from eagerflow import keras


class Reader(keras.Model):
    def __init__(self):
        super().__init__()
        self.lstm = keras.layers.LSTM(16)
        self.verdict = keras.layers.Dense(1)

    def call(self, sequences):
        return self.verdict(self.lstm(sequences))


keras.utils.set_random_seed(0)
model, optimizer = Reader(), keras.optimizers.Adam(0.01)
loss_of = keras.losses.BinaryCrossentropy(from_logits=True)
accuracy = keras.metrics.BinaryAccuracy(threshold=0.0)


@tf.function
def train_step(sequences, labels):
    with tf.GradientTape() as tape:
        logits = model(sequences, training=True)
        loss = loss_of(labels, logits)
    optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
    accuracy.update_state(labels, logits)


for epoch in range(1, 4):
    accuracy.reset_state()
    for sequences in tf.random.normal([50, 32, 10, 1]):
        train_step(sequences, tf.cast(tf.reduce_sum(sequences, 1) > 0, tf.float32))
    print(f"epoch {epoch}: accuracy {accuracy.result():.3f}")
