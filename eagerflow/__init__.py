"""Differentiable programs with TensorFlow's API, compiled to native code."""

from typing import TYPE_CHECKING

from eagerflow.compiler import eager as _eager  # Plugs itself into `apply`.
from eagerflow.core import devices as _devices  # Applies EAGERFLOW_DEVICE.
from eagerflow.core.lazy import lazy_names
from eagerflow.ops import operators as _operators

if TYPE_CHECKING:
    from eagerflow import (
        audio,
        autodiff,
        autograph,
        bitwise,
        compat,
        config,
        data,
        debugging,
        dtypes,
        errors,
        experimental,
        extend,
        image,
        initializers,
        io,
        linalg,
        lookup,
        math,
        nest,
        nn,
        optimizers,
        ragged,
        random,
        saved_model,
        sets,
        signal,
        sparse,
        strings,
        summary,
        test,
        testing,
        train,
        version,
    )
    from eagerflow.autodiff.custom import custom_gradient, grad_pass_through
    from eagerflow.autodiff.graph_gradients import gradients, hessians
    from eagerflow.autodiff.recomputing import recompute_grad
    from eagerflow.autodiff.results import UnconnectedGradients
    from eagerflow.autodiff.tape import GradientTape
    from eagerflow.compat.v1 import graph_util
    from eagerflow.compat.v1.graph_util import import_graph_def
    from eagerflow.compat.v1.graphs import Graph, RegisterGradient, group, no_op
    from eagerflow.compat.v1.logging import get_logger
    from eagerflow.compat.v1.tensor_util import make_ndarray, make_tensor_proto
    from eagerflow.core.context import executing_eagerly
    from eagerflow.core.convert import register_tensor_conversion_function
    from eagerflow.core.devices import device
    from eagerflow.core.graph import Node as Operation
    from eagerflow.core.module import Module
    from eagerflow.core.scopes import (
        control_dependencies,
        get_current_name_scope,
        init_scope,
        inside_function,
        name_scope,
    )
    from eagerflow.core.tensor import Tensor
    from eagerflow.core.tensor_shape import TensorShape
    from eagerflow.core.tensor_spec import TensorSpec, TypeSpec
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
    from eagerflow.ops.assertions import (
        Assert,
        assert_equal,
        assert_greater,
        assert_less,
        assert_rank,
    )
    from eagerflow.ops.blocks import (
        batch_to_space,
        required_space_to_batch_paddings,
        space_to_batch,
    )
    from eagerflow.ops.blocks import space_to_batch as space_to_batch_nd
    from eagerflow.ops.broadcasting import broadcast_static_shape, broadcast_to
    from eagerflow.ops.casts import bitcast, saturate_cast
    from eagerflow.ops.clock import timestamp
    from eagerflow.ops.composite_specs import (
        IndexedSlicesSpec,
        RaggedTensorSpec,
        type_spec_from_value,
    )
    from eagerflow.ops.conversion import (
        constant,
        convert_to_tensor,
        get_static_value,
        identity,
        identity_n,
        is_symbolic_tensor,
        is_tensor,
        stop_gradient,
    )
    from eagerflow.ops.conversion import identity as guarantee_const
    from eagerflow.ops.coordinates import (
        gather_nd,
        scatter_nd,
        tensor_scatter_nd_add,
        tensor_scatter_nd_max,
        tensor_scatter_nd_min,
        tensor_scatter_nd_sub,
        tensor_scatter_nd_update,
    )
    from eagerflow.ops.creation import eye, fill, one_hot, ones, ones_like, range, zeros, zeros_like
    from eagerflow.ops.edit_distance import edit_distance
    from eagerflow.ops.gathering import IndexedSlices, gather
    from eagerflow.ops.grids import broadcast_dynamic_shape, linspace, meshgrid, unravel_index
    from eagerflow.ops.initializers import Constant as constant_initializer
    from eagerflow.ops.initializers import Ones as ones_initializer
    from eagerflow.ops.initializers import RandomNormal as random_normal_initializer
    from eagerflow.ops.initializers import RandomUniform as random_uniform_initializer
    from eagerflow.ops.initializers import Zeros as zeros_initializer
    from eagerflow.ops.joining import concat, parallel_stack, split, stack, unstack
    from eagerflow.ops.linalg.decompositions import eig, eigvals
    from eagerflow.ops.linalg.einsum import einsum, tensordot
    from eagerflow.ops.linalg.matrix_functions import sqrtm as matrix_square_root
    from eagerflow.ops.linalg.norms import norm
    from eagerflow.ops.masking import (
        boolean_mask,
        dynamic_partition,
        dynamic_stitch,
        sequence_mask,
        unique,
        unique_with_counts,
        where,
    )
    from eagerflow.ops.maths.clipping import clip_by_global_norm, clip_by_norm, clip_by_value
    from eagerflow.ops.maths.complex_numbers import complex
    from eagerflow.ops.maths.counting import histogram_fixed_width, histogram_fixed_width_bins
    from eagerflow.ops.maths.rounding import round
    from eagerflow.ops.maths.safe_arithmetic import realdiv, scalar_mul, truncatediv, truncatemod
    from eagerflow.ops.maths.scans import cumsum
    from eagerflow.ops.maths.sorting import argsort, searchsorted, sort
    from eagerflow.ops.maths.statistics import reduce_prod
    from eagerflow.ops.maths.trigonometry import (
        acos,
        acosh,
        asin,
        asinh,
        atan,
        atan2,
        atanh,
        cos,
        cosh,
        sin,
        sinh,
        tan,
    )
    from eagerflow.ops.matmul import matmul, transpose
    from eagerflow.ops.ragged_tensor import RaggedTensor
    from eagerflow.ops.repeating import repeat, reverse, reverse_sequence, roll, tile
    from eagerflow.ops.shaping import (
        ensure_shape,
        expand_dims,
        rank,
        reshape,
        shape,
        shape_n,
        size,
        squeeze,
    )
    from eagerflow.ops.signal.fourier import fftnd, ifftnd, irfftnd, rfftnd
    from eagerflow.ops.sparse_tensor import SparseTensor, SparseTensorSpec
    from eagerflow.ops.text.numbers import as_string
    from eagerflow.ops.windows import pad, slice, strided_slice
    from eagerflow.tracing.callbacks import numpy_function, py_function
    from eagerflow.tracing.control_flow import cond, switch_case, while_loop
    from eagerflow.tracing.function import explain, function
    from eagerflow.tracing.functional import case, foldl, foldr, map_fn, scan
    from eagerflow.tracing.printing import print_values as print
    from eagerflow.tracing.tensor_array import TensorArray
    from eagerflow.tracing.vectorizing import vectorized_map

__getattr__, __dir__ = lazy_names(__name__)
__version__ = "0.1.0"
newaxis = None

_operators.bind()
