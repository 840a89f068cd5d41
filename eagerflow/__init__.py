"""Differentiable programs with TensorFlow's API, compiled to native code."""

import importlib as _importlib
import typing as _typing
from importlib.util import find_spec as _find_spec

from eagerflow import (
    config,
    dtypes,
    errors,
    initializers,
    linalg,
    math,
    nest,
    nn,
    optimizers,
    random,
)
from eagerflow.autodiff.graph_gradients import gradients
from eagerflow.autodiff.results import UnconnectedGradients
from eagerflow.autodiff.tape import GradientTape
from eagerflow.compiler import eager as _eager  # Plugs itself into `apply`.
from eagerflow.core.context import executing_eagerly
from eagerflow.core.devices import device
from eagerflow.core.graph import Node as Operation
from eagerflow.core.module import Module
from eagerflow.core.scopes import control_dependencies, init_scope, inside_function, name_scope
from eagerflow.core.tensor import Tensor
from eagerflow.core.tensor_shape import TensorShape
from eagerflow.core.tensor_spec import TensorSpec
from eagerflow.core.variable import Variable, VariableAggregation, VariableSynchronization
from eagerflow.dtypes import (
    DType,
    as_dtype,
    bfloat16,
    bool,
    cast,
    complex64,
    complex128,
    double,
    float16,
    float32,
    float64,
    half,
    int8,
    int16,
    int32,
    int64,
    string,
    uint8,
    uint16,
    uint32,
    uint64,
)
from eagerflow.math import (
    abs,
    add,
    add_n,
    argmax,
    argmin,
    divide,
    equal,
    exp,
    floor,
    greater,
    greater_equal,
    less,
    less_equal,
    logical_and,
    logical_not,
    logical_or,
    maximum,
    minimum,
    multiply,
    negative,
    not_equal,
    pow,
    reduce_all,
    reduce_any,
    reduce_logsumexp,
    reduce_max,
    reduce_mean,
    reduce_min,
    reduce_sum,
    sigmoid,
    sign,
    sqrt,
    square,
    subtract,
    tanh,
    truediv,
)
from eagerflow.names.arrays import *
from eagerflow.names.control_flow import *
from eagerflow.names.differentiation import *
from eagerflow.names.mathematics import *
from eagerflow.names.tracing import *
from eagerflow.ops import operators as _operators
from eagerflow.ops.broadcasting import broadcast_to
from eagerflow.ops.conversion import (
    constant,
    convert_to_tensor,
    get_static_value,
    identity,
    is_tensor,
    stop_gradient,
)
from eagerflow.ops.creation import fill, one_hot, ones, ones_like, range, zeros, zeros_like
from eagerflow.ops.gathering import IndexedSlices, gather
from eagerflow.ops.initializers import Constant as constant_initializer
from eagerflow.ops.initializers import Ones as ones_initializer
from eagerflow.ops.initializers import RandomNormal as random_normal_initializer
from eagerflow.ops.initializers import RandomUniform as random_uniform_initializer
from eagerflow.ops.initializers import Zeros as zeros_initializer
from eagerflow.ops.joining import concat, split, stack, unstack
from eagerflow.ops.matmul import matmul, transpose
from eagerflow.ops.shaping import ensure_shape, expand_dims, rank, reshape, shape, size, squeeze
from eagerflow.tracing.function import function

__version__ = "0.1.0"
newaxis = None

# Namespaces that are not imported above load on first use, as do these names.
_LAZY_NAMES = dict.fromkeys(["Graph", "group", "no_op"], "eagerflow.compat.v1.graphs")

if _typing.TYPE_CHECKING:
    from eagerflow import compat
    from eagerflow.compat.v1.graphs import Graph, group, no_op


def __getattr__(name: str) -> _typing.Any:
    if name in _LAZY_NAMES:
        return getattr(_importlib.import_module(_LAZY_NAMES[name]), name)
    if name.isidentifier() and _find_spec(f"{__name__}.{name}"):
        return _importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


_operators.bind()
