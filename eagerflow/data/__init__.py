"""`tf.data`: pipelines that feed a model."""

from eagerflow.data import experimental
from eagerflow.data.base import DatasetSpec
from eagerflow.data.dataset import Dataset
from eagerflow.data.files import FixedLengthRecordDataset, TextLineDataset, TFRecordDataset
from eagerflow.data.iterator import Iterator, IteratorSpec, NumpyIterator
from eagerflow.data.mapping import AUTOTUNE
from eagerflow.data.options import Options
from eagerflow.data.plans import INFINITE as INFINITE_CARDINALITY
from eagerflow.data.plans import UNKNOWN as UNKNOWN_CARDINALITY
