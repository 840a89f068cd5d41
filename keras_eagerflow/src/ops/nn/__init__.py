"""Keras's ops for neural networks."""

from keras_eagerflow.src.ops.nn.activations import *
from keras_eagerflow.src.ops.nn.blocks import *
from keras_eagerflow.src.ops.nn.losses import *
from keras_eagerflow.src.ops.nn.spatial import *
