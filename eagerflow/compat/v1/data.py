"""TensorFlow 1's `tf.data`: iterators whose place each session keeps for itself."""

from eagerflow._src.compat.v1.data import (
    Dataset,
    FixedLengthRecordDataset,
    Iterator,
    TextLineDataset,
    TFRecordDataset,
    get_output_classes,
    get_output_shapes,
    get_output_types,
    make_initializable_iterator,
    make_one_shot_iterator,
)
from eagerflow.data import (
    AUTOTUNE,
    INFINITE_CARDINALITY,
    UNKNOWN_CARDINALITY,
    DatasetSpec,
    NumpyIterator,
    Options,
    experimental,
)
