"""`tf.metrics`: Keras's metrics."""

import sys

from keras_eagerflow import load

sys.modules[__name__] = load().metrics
