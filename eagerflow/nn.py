"""`tf.nn`."""

from eagerflow.ops.activations import elu, gelu, leaky_relu, relu, relu6, selu, silu, softsign
from eagerflow.ops.activations import silu as swish
from eagerflow.ops.exponentials import sigmoid, softplus, tanh
from eagerflow.ops.random import dropout
from eagerflow.ops.softmax import (
    log_softmax,
    sigmoid_cross_entropy_with_logits,
    softmax,
    softmax_cross_entropy_with_logits,
    sparse_softmax_cross_entropy_with_logits,
)
