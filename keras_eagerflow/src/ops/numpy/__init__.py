"""Keras's NumPy-style ops."""

from keras_eagerflow.src.ops.numpy.arrangement import *
from keras_eagerflow.src.ops.numpy.creation import *
from keras_eagerflow.src.ops.numpy.elementwise import *
from keras_eagerflow.src.ops.numpy.products import *
from keras_eagerflow.src.ops.numpy.reductions import *
from keras_eagerflow.src.ops.numpy.searching import *
