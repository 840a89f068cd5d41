"""`tf.sparse`."""

from eagerflow._src.ops.sparse.arithmetic import (
    add,
    map_values,
    maximum,
    minimum,
    reduce_max,
    reduce_sum,
    sampled_addmm,
    segment_mean,
    segment_sqrt_n,
    segment_sum,
    softmax,
    sparse_dense_matmul,
)
from eagerflow._src.ops.sparse.counting import bincount
from eagerflow._src.ops.sparse.layout import (
    concat,
    expand_dims,
    eye,
    fill_empty_rows,
    from_dense,
    mask,
    reorder,
    reset_shape,
    reshape,
    retain,
    slice,
    split,
    to_dense,
    to_indicator,
    transpose,
)
from eagerflow._src.ops.sparse.tensor import SparseTensor
from eagerflow._src.ops.text.hashing import sparse_cross as cross
from eagerflow._src.ops.text.hashing import sparse_cross_hashed as cross_hashed
