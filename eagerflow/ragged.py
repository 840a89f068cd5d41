"""`tf.ragged`."""

from eagerflow.ops.ragged_making import boolean_mask, constant, range, stack
from eagerflow.ops.ragged_tensor import (
    map_flat_values,
    row_splits_to_segment_ids,
    segment_ids_to_row_splits,
)
