"""The ops of `tf.math`, beyond the basic ones that the rest of the package is built on."""
