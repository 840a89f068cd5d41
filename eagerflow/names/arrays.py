"""Top-level names of tensors and array ops."""

from eagerflow.core.convert import register_tensor_conversion_function
from eagerflow.ops.blocks import batch_to_space, required_space_to_batch_paddings, space_to_batch
from eagerflow.ops.blocks import space_to_batch as space_to_batch_nd
from eagerflow.ops.broadcasting import broadcast_static_shape
from eagerflow.ops.casts import bitcast, saturate_cast
from eagerflow.ops.composite_specs import IndexedSlicesSpec, RaggedTensorSpec, type_spec_from_value
from eagerflow.ops.conversion import identity as guarantee_const
from eagerflow.ops.conversion import identity_n, is_symbolic_tensor
from eagerflow.ops.coordinates import (
    gather_nd,
    scatter_nd,
    tensor_scatter_nd_add,
    tensor_scatter_nd_max,
    tensor_scatter_nd_min,
    tensor_scatter_nd_sub,
    tensor_scatter_nd_update,
)
from eagerflow.ops.creation import eye
from eagerflow.ops.grids import broadcast_dynamic_shape, linspace, meshgrid, unravel_index
from eagerflow.ops.joining import parallel_stack
from eagerflow.ops.masking import (
    boolean_mask,
    dynamic_partition,
    dynamic_stitch,
    sequence_mask,
    unique,
    unique_with_counts,
    where,
)
from eagerflow.ops.ragged_tensor import RaggedTensor
from eagerflow.ops.repeating import repeat, reverse, reverse_sequence, roll, tile
from eagerflow.ops.shaping import shape_n
from eagerflow.ops.sparse_tensor import SparseTensor, SparseTensorSpec
from eagerflow.ops.text.numbers import as_string
from eagerflow.ops.windows import pad, slice, strided_slice
