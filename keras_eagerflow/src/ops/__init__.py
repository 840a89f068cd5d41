"""Keras's ops, under its names. What is not here has a fallback in Keras."""

from keras_eagerflow.src.ops import core, image, linalg, math, nn, numpy
from keras_eagerflow.src.ops.core import *
