"""The MNIST tutorials' helpers."""

from eagerflow.compat.v1.examples.tutorials.mnist import input_data
