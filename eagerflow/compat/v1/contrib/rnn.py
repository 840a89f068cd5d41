"""`contrib.rnn`: the cells and the unrolling functions of `nn`."""

from eagerflow._src.compat.v1.contrib.rnn import (
    OutputProjectionWrapper,
    stack_bidirectional_dynamic_rnn,
)
from eagerflow._src.compat.v1.nn.rnn import (
    bidirectional_dynamic_rnn,
    static_bidirectional_rnn,
    static_rnn,
)
from eagerflow._src.compat.v1.nn.rnn_cell import (
    BasicLSTMCell,
    BasicRNNCell,
    DropoutWrapper,
    GRUCell,
    LSTMCell,
    LSTMStateTuple,
    MultiRNNCell,
    ResidualWrapper,
    RNNCell,
)
