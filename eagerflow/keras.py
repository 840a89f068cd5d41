"""`tf.keras`: Keras itself, on eagerflow's back end."""

import sys

from keras_eagerflow import load

sys.modules[__name__] = load()
