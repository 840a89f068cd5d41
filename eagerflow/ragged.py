"""`tf.ragged`."""

from eagerflow._src.ops.ragged.making import boolean_mask, constant, range, stack
from eagerflow._src.ops.ragged.tensor import (
    map_flat_values,
    row_splits_to_segment_ids,
    segment_ids_to_row_splits,
)
