"""Keras's image ops."""

from keras_eagerflow.src.ops.image.filters import *
from keras_eagerflow.src.ops.image.resizing import *
from keras_eagerflow.src.ops.image.warping import *
