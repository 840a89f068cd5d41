"""`contrib.learn.preprocessing`."""

from eagerflow._src.compat.v1.contrib.vocabulary import CategoricalVocabulary, VocabularyProcessor
