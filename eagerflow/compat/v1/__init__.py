"""TensorFlow 1's API: graphs, placeholders and sessions, on the same ops and compiler.

A name that is not listed here is TensorFlow 2's. Namespaces load on first use.
"""

from eagerflow.compat.namespaces import forwarding as _forwarding
from eagerflow.compat.v1.assignments import (
    assign,
    assign_add,
    assign_sub,
    count_up_to,
    scatter_add,
    scatter_div,
    scatter_max,
    scatter_min,
    scatter_mul,
    scatter_nd_add,
    scatter_nd_sub,
    scatter_nd_update,
    scatter_sub,
    scatter_update,
)
from eagerflow.compat.v1.configs import (
    ConfigProto,
    GPUOptions,
    GraphOptions,
    OptimizerOptions,
    RunMetadata,
    RunOptions,
)
from eagerflow.compat.v1.control import (
    Print,
    cond,
    gradients,
    hessians,
    py_func,
    tuple,
    while_loop,
)
from eagerflow.compat.v1.dimension import (
    Dimension,
    dimension_at_index,
    dimension_value,
    disable_v2_tensorshape,
    enable_v2_tensorshape,
)
from eagerflow.compat.v1.graphs import (
    Graph,
    GraphKeys,
    RegisterGradient,
    add_to_collection,
    add_to_collections,
    colocate_with,
    control_dependencies,
    disable_eager_execution,
    disable_v2_behavior,
    enable_eager_execution,
    enable_v2_behavior,
    executing_eagerly_outside_functions,
    get_collection,
    get_collection_ref,
    get_default_graph,
    group,
    name_scope,
    no_op,
    placeholder,
    placeholder_with_default,
    reset_default_graph,
)
from eagerflow.compat.v1.scopes import (
    AUTO_REUSE,
    VariableScope,
    get_local_variable,
    get_variable,
    get_variable_scope,
    no_regularizer,
    variable_scope,
)
from eagerflow.compat.v1.session import InteractiveSession, Session, get_default_session
from eagerflow.compat.v1.spellings import (
    arg_max,
    arg_min,
    argmax,
    argmin,
    batch_gather,
    boolean_mask,
    clip_by_average_norm,
    confusion_matrix,
    constant,
    convert_to_tensor,
    count_nonzero,
    div,
    expand_dims,
    gather,
    gather_nd,
    identity_n,
    norm,
    ones_like,
    pad,
    reduce_all,
    reduce_any,
    reduce_logsumexp,
    reduce_max,
    reduce_mean,
    reduce_min,
    reduce_prod,
    reduce_sum,
    reverse_sequence,
    setdiff1d,
    shape,
    size,
    squeeze,
    to_bfloat16,
    to_complex64,
    to_complex128,
    to_double,
    to_float,
    to_int32,
    to_int64,
    transpose,
    where,
    zeros_like,
)
from eagerflow.compat.v1.values import SparseTensorValue
from eagerflow.compat.v1.variables import (
    global_variables,
    global_variables_initializer,
    is_variable_initialized,
    local_variables,
    local_variables_initializer,
    model_variables,
    moving_average_variables,
    report_uninitialized_variables,
    tables_initializer,
    trainable_variables,
    variables_initializer,
)

# The release whose API this is. Scripts compare it.
VERSION = __version__ = "1.15.5"

all_variables = global_variables
initialize_all_tables = tables_initializer
initialize_all_variables = global_variables_initializer
initialize_local_variables = local_variables_initializer
initialize_variables = variables_initializer

_MOVED = """
    math.accumulate_n math.angle math.betainc math.bincount math.ceil math.conj math.cumprod
    math.digamma math.erf math.erfc math.expm1 math.floordiv math.floormod math.igamma math.igammac
    math.imag math.invert_permutation math.is_finite math.is_inf math.is_nan math.is_non_decreasing
    math.is_strictly_increasing math.lbeta math.lgamma math.log math.log1p math.log_sigmoid
    math.logical_xor math.polygamma math.real math.reciprocal math.rint math.rsqrt math.segment_max
    math.segment_mean math.segment_min math.segment_prod math.segment_sum math.squared_difference
    math.unsorted_segment_max math.unsorted_segment_mean math.unsorted_segment_min
    math.unsorted_segment_prod math.unsorted_segment_sqrt_n math.unsorted_segment_sum math.zeta
    div_no_nan=math.divide_no_nan floor_div=math.floordiv mod=math.floormod

    linalg.cholesky linalg.cholesky_solve linalg.cross linalg.global_norm linalg.matrix_transpose
    linalg.qr linalg.svd linalg.trace diag=linalg.tensor_diag diag_part=linalg.tensor_diag_part
    matrix_band_part=linalg.band_part matrix_determinant=linalg.det matrix_diag=linalg.diag
    matrix_diag_part=linalg.diag_part matrix_inverse=linalg.inv matrix_set_diag=linalg.set_diag
    matrix_solve=linalg.solve matrix_solve_ls=linalg.lstsq self_adjoint_eig=linalg.eigh
    matrix_triangular_solve=linalg.triangular_solve self_adjoint_eigvals=linalg.eigvalsh

    signal.fft signal.fft2d signal.fft3d signal.ifft signal.ifft2d signal.ifft3d spectral=signal
    lin_space=linspace reverse_v2=reverse where_v2=where errors.OpError image.random_crop
    tensor_scatter_add=tensor_scatter_nd_add tensor_scatter_sub=tensor_scatter_nd_sub
    tensor_scatter_update=tensor_scatter_nd_update nn.depth_to_space nn.space_to_depth

    io.FixedLenFeature io.FixedLenSequenceFeature io.VarLenFeature io.decode_base64 io.decode_csv
    io.decode_raw io.encode_base64 io.matching_files io.parse_example io.parse_single_example
    io.parse_single_sequence_example io.parse_tensor io.read_file io.serialize_tensor io.write_file

    strings.regex_replace strings.substr string_join=strings.join string_strip=strings.strip
    string_to_hash_bucket_fast=strings.to_hash_bucket_fast string_to_number=strings.to_number
    compat.v1.strings.string_split compat.v1.strings.reduce_join

    sparse_add=sparse.add sparse_concat=sparse.concat sparse_fill_empty_rows=sparse.fill_empty_rows
    sparse_reduce_max=compat.v1.sparse.reduce_max sparse_reduce_sum=compat.v1.sparse.reduce_sum
    sparse_reorder=sparse.reorder sparse_reshape=sparse.reshape sparse_retain=sparse.retain
    sparse_slice=sparse.slice sparse_softmax=sparse.softmax sparse_transpose=sparse.transpose
    sparse_tensor_dense_matmul=sparse.sparse_dense_matmul sparse_tensor_to_dense=sparse.to_dense
    sparse_placeholder=compat.v1.sparse.placeholder compat.v1.sparse.sparse_to_dense

    random_gamma=random.gamma random_shuffle=random.shuffle compat.v1.random.multinomial
    random_normal=compat.v1.random.normal random_uniform=compat.v1.random.uniform
    random_poisson=compat.v1.random.poisson compat.v1.random.truncated_normal
    compat.v1.random.set_random_seed

    debugging.check_numerics debugging.assert_type verify_tensor_all_finite=debugging.check_numerics
    compat.v1.debugging.assert_equal compat.v1.debugging.assert_none_equal
    compat.v1.debugging.assert_greater compat.v1.debugging.assert_greater_equal
    compat.v1.debugging.assert_less compat.v1.debugging.assert_less_equal
    compat.v1.debugging.assert_positive compat.v1.debugging.assert_non_positive
    compat.v1.debugging.assert_negative compat.v1.debugging.assert_non_negative
    compat.v1.debugging.assert_rank compat.v1.debugging.assert_rank_at_least debugging.assert_near

    zeros_initializer=compat.v1.initializers.zeros ones_initializer=compat.v1.initializers.ones
    constant_initializer=compat.v1.initializers.constant
    glorot_normal_initializer=compat.v1.initializers.glorot_normal
    glorot_uniform_initializer=compat.v1.initializers.glorot_uniform
    orthogonal_initializer=compat.v1.initializers.orthogonal
    random_normal_initializer=compat.v1.initializers.random_normal
    random_uniform_initializer=compat.v1.initializers.random_uniform
    truncated_normal_initializer=compat.v1.initializers.truncated_normal
    uniform_unit_scaling_initializer=compat.v1.initializers.uniform_unit_scaling
    variance_scaling_initializer=compat.v1.initializers.variance_scaling

    formats.protos.AttrValue formats.protos.Event formats.protos.GraphDef
    formats.protos.HistogramProto formats.protos.MetaGraphDef formats.protos.NodeDef
    formats.protos.SessionLog formats.protos.Summary formats.protos.SummaryMetadata
    compat.v1.train.queues.FixedLengthRecordReader compat.v1.train.queues.TextLineReader
    compat.v1.train.queues.TFRecordReader compat.v1.train.queues.WholeFileReader
    compat.v1.tensor_util.make_ndarray compat.v1.tensor_util.make_tensor_proto
    compat.v1.graph_util.import_graph_def compat.v1.templates.make_template
"""
__getattr__, __dir__ = _forwarding(__name__, "eagerflow", _MOVED)
