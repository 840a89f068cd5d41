"""`tf.math`."""

from eagerflow.ops.arithmetic import (
    abs,
    add,
    add_n,
    conj,
    divide,
    floor,
    floordiv,
    floormod,
    maximum,
    minimum,
    multiply,
    negative,
    reciprocal,
    rsqrt,
    sign,
    sqrt,
    square,
    subtract,
)
from eagerflow.ops.arithmetic import divide as truediv
from eagerflow.ops.arithmetic import floormod as mod
from eagerflow.ops.exponentials import (
    erf,
    exp,
    expm1,
    log,
    log1p,
    log_sigmoid,
    pow,
    sigmoid,
    softplus,
    tanh,
)
from eagerflow.ops.logic import (
    equal,
    greater,
    greater_equal,
    less,
    less_equal,
    logical_and,
    logical_not,
    logical_or,
    logical_xor,
    not_equal,
)
from eagerflow.ops.reductions import (
    argmax,
    argmin,
    reduce_all,
    reduce_any,
    reduce_logsumexp,
    reduce_max,
    reduce_mean,
    reduce_min,
    reduce_sum,
)
from eagerflow.ops.softmax import log_softmax, softmax
