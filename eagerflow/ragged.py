"""`tf.ragged`."""

from eagerflow._src.ops.ragged.making import (
    boolean_mask,
    constant,
    range,
    stack,
    stack_dynamic_partitions,
)
from eagerflow._src.ops.ragged.partitions import (
    row_splits_to_segment_ids,
    segment_ids_to_row_splits,
)
from eagerflow._src.ops.ragged.tensor import map_flat_values
from eagerflow._src.ops.text.hashing import ragged_cross as cross
from eagerflow._src.ops.text.hashing import ragged_cross_hashed as cross_hashed
