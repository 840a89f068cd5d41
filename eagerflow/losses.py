"""`tf.losses`: Keras's losses."""

import sys

from keras_eagerflow import load

sys.modules[__name__] = load().losses
