"""`tf.lookup.experimental`."""

from eagerflow._src.ops.text.mutable_tables import DenseHashTable, MutableHashTable
