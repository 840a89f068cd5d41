"""MNIST as the tutorials read it: `read_data_sets(folder, one_hot=True).train.next_batch(100)`."""

from eagerflow._src.compat.v1.input_data import (
    DEFAULT_SOURCE_URL,
    DataSet,
    Datasets,
    read_data_sets,
)
