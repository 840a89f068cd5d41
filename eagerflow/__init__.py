"""Differentiable programs with TensorFlow's API, compiled to native code."""

from typing import TYPE_CHECKING

from eagerflow._src.namespaces import lazy_names
from eagerflow._src.startup import start as _start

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
        distribute,
        dtypes,
        errors,
        experimental,
        export,
        extend,
        image,
        initializers,
        io,
        keras,
        linalg,
        lookup,
        losses,
        math,
        metrics,
        nest,
        nn,
        optimizers,
        profiler,
        quantization,
        queue,
        ragged,
        random,
        raw_ops,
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
        xla,
    )
    from eagerflow._src.autodiff.custom import custom_gradient, grad_pass_through
    from eagerflow._src.autodiff.graph_gradients import gradients, hessians
    from eagerflow._src.autodiff.recomputing import recompute_grad
    from eagerflow._src.autodiff.results import UnconnectedGradients
    from eagerflow._src.autodiff.tape import GradientTape
    from eagerflow._src.compat.device_spec import DeviceSpec
    from eagerflow._src.compat.private import internal as __internal__
    from eagerflow._src.compat.v1.control import AggregationMethod
    from eagerflow._src.compat.v1.control import tuple_v2 as tuple
    from eagerflow._src.compat.v1.graphs import PublicGraph as Graph
    from eagerflow._src.compat.v1.graphs import RegisterGradient, group, no_op
    from eagerflow._src.compat.v1.tensor_util import make_ndarray, make_tensor_proto
    from eagerflow._src.core.context import executing_eagerly
    from eagerflow._src.core.convert import register_tensor_conversion_function
    from eagerflow._src.core.devices import device
    from eagerflow._src.core.graph import Node as Operation
    from eagerflow._src.core.module import Module
    from eagerflow._src.core.scopes import (
        control_dependencies,
        get_current_name_scope,
        init_scope,
        inside_function,
        name_scope,
    )
    from eagerflow._src.core.tensor import Tensor
    from eagerflow._src.core.tensor_shape import TensorShape
    from eagerflow._src.core.tensor_spec import TensorSpec
    from eagerflow._src.core.variable import (
        Variable,
        VariableAggregation,
        VariableSynchronization,
        variable_creator_scope,
    )
    from eagerflow._src.data.iterator import OptionalSpec
    from eagerflow._src.ops.arrays.blocks import (
        batch_to_space,
        required_space_to_batch_paddings,
        space_to_batch,
    )
    from eagerflow._src.ops.arrays.blocks import space_to_batch as space_to_batch_nd
    from eagerflow._src.ops.arrays.broadcasting import broadcast_static_shape, broadcast_to
    from eagerflow._src.ops.arrays.casts import (
        bitcast,
        qint8,
        qint16,
        qint32,
        quint8,
        quint16,
        saturate_cast,
    )
    from eagerflow._src.ops.arrays.conversion import (
        constant,
        convert_to_tensor,
        get_static_value,
        identity,
        identity_n,
        is_symbolic_tensor,
        is_tensor,
        stop_gradient,
        type_spec_from_value,
    )
    from eagerflow._src.ops.arrays.conversion import identity as guarantee_const
    from eagerflow._src.ops.arrays.coordinates import (
        gather_nd,
        scatter_nd,
        tensor_scatter_nd_add,
        tensor_scatter_nd_max,
        tensor_scatter_nd_min,
        tensor_scatter_nd_sub,
        tensor_scatter_nd_update,
    )
    from eagerflow._src.ops.arrays.creation import (
        eye,
        fill,
        one_hot,
        ones,
        ones_like,
        range,
        zeros,
        zeros_like,
    )
    from eagerflow._src.ops.arrays.gathering import IndexedSlices, IndexedSlicesSpec, gather
    from eagerflow._src.ops.arrays.grids import (
        broadcast_dynamic_shape,
        linspace,
        meshgrid,
        unravel_index,
    )
    from eagerflow._src.ops.arrays.indexing import slice, strided_slice
    from eagerflow._src.ops.arrays.joining import concat, parallel_stack, split, stack, unstack
    from eagerflow._src.ops.arrays.masking import (
        boolean_mask,
        dynamic_partition,
        dynamic_stitch,
        sequence_mask,
        unique,
        unique_with_counts,
        where,
    )
    from eagerflow._src.ops.arrays.padding import pad
    from eagerflow._src.ops.arrays.repeating import repeat, reverse, reverse_sequence, roll, tile
    from eagerflow._src.ops.arrays.shaping import (
        ensure_shape,
        expand_dims,
        rank,
        reshape,
        shape,
        shape_n,
        size,
        squeeze,
    )
    from eagerflow._src.ops.arrays.transposing import transpose
    from eagerflow._src.ops.composites.specs import TypeSpec
    from eagerflow._src.ops.debugging.assertions import (
        Assert,
        assert_equal,
        assert_greater,
        assert_less,
        assert_rank,
    )
    from eagerflow._src.ops.debugging.clock import timestamp
    from eagerflow._src.ops.linalg.decompositions import eig, eigvals
    from eagerflow._src.ops.linalg.einsum import einsum, tensordot
    from eagerflow._src.ops.linalg.matmul import matmul
    from eagerflow._src.ops.linalg.matrix_functions import sqrtm as matrix_square_root
    from eagerflow._src.ops.linalg.norms import norm
    from eagerflow._src.ops.math.clipping import clip_by_global_norm, clip_by_norm, clip_by_value
    from eagerflow._src.ops.math.complex_numbers import complex
    from eagerflow._src.ops.math.counting import histogram_fixed_width, histogram_fixed_width_bins
    from eagerflow._src.ops.math.rounding import round
    from eagerflow._src.ops.math.safe_arithmetic import (
        realdiv,
        scalar_mul,
        truncatediv,
        truncatemod,
    )
    from eagerflow._src.ops.math.scans import cumsum
    from eagerflow._src.ops.math.sorting import argsort, searchsorted, sort
    from eagerflow._src.ops.math.statistics import reduce_prod
    from eagerflow._src.ops.math.trigonometry import (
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
    from eagerflow._src.ops.nn.initializers import Constant as constant_initializer
    from eagerflow._src.ops.nn.initializers import Ones as ones_initializer
    from eagerflow._src.ops.nn.initializers import RandomNormal as random_normal_initializer
    from eagerflow._src.ops.nn.initializers import RandomUniform as random_uniform_initializer
    from eagerflow._src.ops.nn.initializers import Zeros as zeros_initializer
    from eagerflow._src.ops.ragged.tensor import RaggedTensor, RaggedTensorSpec
    from eagerflow._src.ops.signal.fourier import fftnd, ifftnd, irfftnd, rfftnd
    from eagerflow._src.ops.sparse.tensor import SparseTensor, SparseTensorSpec
    from eagerflow._src.ops.text.edit_distance import edit_distance
    from eagerflow._src.ops.text.hashing import fingerprint
    from eagerflow._src.ops.text.numbers import as_string
    from eagerflow._src.tracing.callbacks import numpy_function, py_function
    from eagerflow._src.tracing.control_flow import cond, switch_case, while_loop
    from eagerflow._src.tracing.function import explain, function
    from eagerflow._src.tracing.functional import case, foldl, foldr, map_fn, scan
    from eagerflow._src.tracing.printing import print_values as print
    from eagerflow._src.tracing.tensor_array import TensorArray
    from eagerflow._src.tracing.vectorizing import vectorized_map
    from eagerflow.compat.v1 import graph_util
    from eagerflow.compat.v1.graph_util import import_graph_def
    from eagerflow.compat.v1.logging import get_logger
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
else:
    __getattr__, __dir__ = lazy_names(__name__)

__version__ = "0.2.0"
newaxis = None

_start()
