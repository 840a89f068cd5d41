"""`tf.data`: pipelines that feed a model."""

from eagerflow._src.data.base import DatasetSpec
from eagerflow._src.data.dataset import Dataset
from eagerflow._src.data.files import FixedLengthRecordDataset, TextLineDataset, TFRecordDataset
from eagerflow._src.data.iterator import Iterator, IteratorSpec, NumpyIterator
from eagerflow._src.data.mapping import AUTOTUNE
from eagerflow._src.data.options import Options
from eagerflow._src.data.plans import INFINITE as INFINITE_CARDINALITY
from eagerflow._src.data.plans import UNKNOWN as UNKNOWN_CARDINALITY
from eagerflow.data import experimental
