"""TensorFlow 1's API: graphs, placeholders and sessions, on the same ops and compiler.

A name that is not listed here is TensorFlow 2's. Namespaces load on first use.
"""

from typing import TYPE_CHECKING

from eagerflow._src.namespaces import lazy_names

if TYPE_CHECKING:
    from eagerflow import linspace as lin_space
    from eagerflow import reverse as reverse_v2
    from eagerflow import signal as spectral
    from eagerflow import tensor_scatter_nd_add as tensor_scatter_add
    from eagerflow import tensor_scatter_nd_sub as tensor_scatter_sub
    from eagerflow import tensor_scatter_nd_update as tensor_scatter_update
    from eagerflow import where as where_v2
    from eagerflow._src.compat.v1.assignments import (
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
    from eagerflow._src.compat.v1.configs import (
        ConfigProto,
        GPUOptions,
        GraphOptions,
        OptimizerOptions,
        RunMetadata,
        RunOptions,
    )
    from eagerflow._src.compat.v1.control import (
        Print,
        cond,
        control_flow_v2_enabled,
        enable_control_flow_v2,
        gradients,
        hessians,
        py_func,
        tuple,
        while_loop,
    )
    from eagerflow._src.compat.v1.debugging import (
        assert_equal,
        assert_greater,
        assert_greater_equal,
        assert_less,
        assert_less_equal,
        assert_negative,
        assert_non_negative,
        assert_non_positive,
        assert_none_equal,
        assert_positive,
        assert_rank,
        assert_rank_at_least,
    )
    from eagerflow._src.compat.v1.dimension import (
        Dimension,
        dimension_at_index,
        dimension_value,
        disable_v2_tensorshape,
        enable_v2_tensorshape,
    )
    from eagerflow._src.compat.v1.graphs import (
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
    from eagerflow._src.compat.v1.graphs import PublicGraph as Graph
    from eagerflow._src.compat.v1.initializers import constant as constant_initializer
    from eagerflow._src.compat.v1.initializers import glorot_normal as glorot_normal_initializer
    from eagerflow._src.compat.v1.initializers import glorot_uniform as glorot_uniform_initializer
    from eagerflow._src.compat.v1.initializers import ones as ones_initializer
    from eagerflow._src.compat.v1.initializers import orthogonal as orthogonal_initializer
    from eagerflow._src.compat.v1.initializers import random_normal as random_normal_initializer
    from eagerflow._src.compat.v1.initializers import random_uniform as random_uniform_initializer
    from eagerflow._src.compat.v1.initializers import (
        truncated_normal as truncated_normal_initializer,
    )
    from eagerflow._src.compat.v1.initializers import (
        uniform_unit_scaling as uniform_unit_scaling_initializer,
    )
    from eagerflow._src.compat.v1.initializers import (
        variance_scaling as variance_scaling_initializer,
    )
    from eagerflow._src.compat.v1.initializers import zeros as zeros_initializer
    from eagerflow._src.compat.v1.random import multinomial, set_random_seed, truncated_normal
    from eagerflow._src.compat.v1.random import normal as random_normal
    from eagerflow._src.compat.v1.random import poisson as random_poisson
    from eagerflow._src.compat.v1.random import uniform as random_uniform
    from eagerflow._src.compat.v1.scopes import (
        AUTO_REUSE,
        VariableScope,
        get_local_variable,
        get_variable,
        get_variable_scope,
        no_regularizer,
        variable_scope,
    )
    from eagerflow._src.compat.v1.session import InteractiveSession, Session, get_default_session
    from eagerflow._src.compat.v1.sparse import placeholder as sparse_placeholder
    from eagerflow._src.compat.v1.sparse import reduce_max as sparse_reduce_max
    from eagerflow._src.compat.v1.sparse import reduce_sum as sparse_reduce_sum
    from eagerflow._src.compat.v1.sparse import sparse_to_dense
    from eagerflow._src.compat.v1.spellings import (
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
    from eagerflow._src.compat.v1.strings import reduce_join, string_split
    from eagerflow._src.compat.v1.templates import make_template
    from eagerflow._src.compat.v1.tensor_util import make_ndarray, make_tensor_proto
    from eagerflow._src.compat.v1.train.queues import (
        FixedLengthRecordReader,
        TextLineReader,
        TFRecordReader,
        WholeFileReader,
    )
    from eagerflow._src.compat.v1.values import SparseTensorValue
    from eagerflow._src.compat.v1.variables import (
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
    from eagerflow._src.compat.v1.variables import global_variables as all_variables
    from eagerflow._src.compat.v1.variables import (
        global_variables_initializer as initialize_all_variables,
    )
    from eagerflow._src.compat.v1.variables import (
        local_variables_initializer as initialize_local_variables,
    )
    from eagerflow._src.compat.v1.variables import tables_initializer as initialize_all_tables
    from eagerflow._src.compat.v1.variables import variables_initializer as initialize_variables
    from eagerflow._src.formats.protos import (
        AttrValue,
        Event,
        GraphDef,
        HistogramProto,
        MetaGraphDef,
        NodeDef,
        SessionLog,
        Summary,
        SummaryMetadata,
    )
    from eagerflow._src.io.queues import FIFOQueue, PaddingFIFOQueue, QueueBase, RandomShuffleQueue
    from eagerflow.compat.v1 import (
        app,
        contrib,
        data,
        debugging,
        estimator,
        examples,
        flags,
        gfile,
        graph_util,
        image,
        initializers,
        layers,
        linalg,
        logging,
        losses,
        math,
        metrics,
        nn,
        python_io,
        ragged,
        random,
        saved_model,
        sparse,
        strings,
        summary,
        test,
        train,
    )
    from eagerflow.compat.v1.graph_util import import_graph_def
    from eagerflow.debugging import assert_near, assert_type, check_numerics
    from eagerflow.debugging import check_numerics as verify_tensor_all_finite
    from eagerflow.errors import OpError
    from eagerflow.image import random_crop
    from eagerflow.io import (
        FixedLenFeature,
        FixedLenSequenceFeature,
        VarLenFeature,
        decode_base64,
        decode_csv,
        decode_raw,
        encode_base64,
        matching_files,
        parse_example,
        parse_single_example,
        parse_single_sequence_example,
        parse_tensor,
        read_file,
        serialize_tensor,
        write_file,
    )
    from eagerflow.linalg import band_part as matrix_band_part
    from eagerflow.linalg import (
        cholesky,
        cholesky_solve,
        cross,
        global_norm,
        matrix_transpose,
        qr,
        svd,
        trace,
    )
    from eagerflow.linalg import det as matrix_determinant
    from eagerflow.linalg import diag as matrix_diag
    from eagerflow.linalg import diag_part as matrix_diag_part
    from eagerflow.linalg import eigh as self_adjoint_eig
    from eagerflow.linalg import eigvalsh as self_adjoint_eigvals
    from eagerflow.linalg import inv as matrix_inverse
    from eagerflow.linalg import lstsq as matrix_solve_ls
    from eagerflow.linalg import set_diag as matrix_set_diag
    from eagerflow.linalg import solve as matrix_solve
    from eagerflow.linalg import tensor_diag as diag
    from eagerflow.linalg import tensor_diag_part as diag_part
    from eagerflow.linalg import triangular_solve as matrix_triangular_solve
    from eagerflow.math import (
        accumulate_n,
        angle,
        betainc,
        bincount,
        ceil,
        conj,
        cumprod,
        digamma,
        erf,
        erfc,
        expm1,
        floordiv,
        floormod,
        igamma,
        igammac,
        imag,
        invert_permutation,
        is_finite,
        is_inf,
        is_nan,
        is_non_decreasing,
        is_strictly_increasing,
        lbeta,
        lgamma,
        log,
        log1p,
        log_sigmoid,
        logical_xor,
        polygamma,
        real,
        reciprocal,
        rint,
        rsqrt,
        segment_max,
        segment_mean,
        segment_min,
        segment_prod,
        segment_sum,
        squared_difference,
        unsorted_segment_max,
        unsorted_segment_mean,
        unsorted_segment_min,
        unsorted_segment_prod,
        unsorted_segment_sqrt_n,
        unsorted_segment_sum,
        zeta,
    )
    from eagerflow.math import divide_no_nan as div_no_nan
    from eagerflow.math import floordiv as floor_div
    from eagerflow.math import floormod as mod
    from eagerflow.nn import depth_to_space, space_to_depth
    from eagerflow.random import gamma as random_gamma
    from eagerflow.random import shuffle as random_shuffle
    from eagerflow.signal import fft, fft2d, fft3d, ifft, ifft2d, ifft3d
    from eagerflow.sparse import add as sparse_add
    from eagerflow.sparse import concat as sparse_concat
    from eagerflow.sparse import fill_empty_rows as sparse_fill_empty_rows
    from eagerflow.sparse import reorder as sparse_reorder
    from eagerflow.sparse import reshape as sparse_reshape
    from eagerflow.sparse import retain as sparse_retain
    from eagerflow.sparse import slice as sparse_slice
    from eagerflow.sparse import softmax as sparse_softmax
    from eagerflow.sparse import sparse_dense_matmul as sparse_tensor_dense_matmul
    from eagerflow.sparse import to_dense as sparse_tensor_to_dense
    from eagerflow.sparse import transpose as sparse_transpose
    from eagerflow.strings import join as string_join
    from eagerflow.strings import regex_replace, substr
    from eagerflow.strings import strip as string_strip
    from eagerflow.strings import to_hash_bucket_fast as string_to_hash_bucket_fast
    from eagerflow.strings import to_number as string_to_number

__getattr__, __dir__ = lazy_names(__name__, "eagerflow")
# The release whose API this is. Scripts compare it.
VERSION = __version__ = "1.15.5"
