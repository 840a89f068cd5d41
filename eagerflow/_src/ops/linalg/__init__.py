"""The ops of `tf.linalg`."""
