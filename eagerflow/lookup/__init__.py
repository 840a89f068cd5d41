"""`tf.lookup`."""

from eagerflow._src.ops.text.tables import (
    KeyValueTensorInitializer,
    StaticHashTable,
    StaticVocabularyTable,
    TextFileIndex,
    TextFileInitializer,
)
from eagerflow.lookup import experimental
