"""`VocabularyProcessor`: turns documents into rows of word numbers."""

from __future__ import annotations

import collections
import functools
import itertools
import json
import os
import re
from collections.abc import Iterable, Iterator
from typing import Any, Self

import numpy as np

from eagerflow._src.core.errors import DataLossError, locate
from eagerflow._src.formats import files

_WORD = re.compile(r"[A-Z]{2,}(?![a-z])|[A-Z][a-z]+(?=[A-Z])|[\w'-]+")


class CategoricalVocabulary:
    """Numbers words from 1. An unknown word is 0."""

    def __init__(self, words: Iterable[str] = ()) -> None:
        self._reverse_mapping = ["<UNK>", *words]
        self._mapping = {word: number for number, word in enumerate(self._reverse_mapping)}

    def get(self, category: str) -> int:
        return self._mapping.get(category, 0)

    def reverse(self, class_id: int) -> str:
        return self._reverse_mapping[class_id]

    def __len__(self) -> int:
        return len(self._reverse_mapping)


class VocabularyProcessor:
    """Words are numbered as they first occur; or, with `min_frequency`, the commonest first."""

    def __init__(
        self,
        max_document_length: int,
        min_frequency: int = 0,
        vocabulary: Any = None,
        tokenizer_fn: Any = None,
    ) -> None:
        self.max_document_length, self.min_frequency = max_document_length, min_frequency
        self.vocabulary_ = vocabulary or CategoricalVocabulary()
        self._tokenizer = tokenizer_fn or functools.partial(map, _WORD.findall)

    def fit(self, raw_documents: Iterable[str], unused_y: Any = None) -> Self:
        counts = collections.Counter(itertools.chain.from_iterable(self._tokenizer(raw_documents)))
        words = [word for word, count in counts.items() if count > self.min_frequency]
        if self.min_frequency > 0:
            words.sort(key=lambda word: (-counts[word], word))
        known = self.vocabulary_._reverse_mapping
        self.vocabulary_ = CategoricalVocabulary(list(dict.fromkeys([*known, *words]))[1:])
        return self

    def transform(self, raw_documents: Iterable[str]) -> Iterator[Any]:
        """A row for each document, cut or padded with 0."""
        for words in self._tokenizer(raw_documents):
            numbers = list(
                map(self.vocabulary_.get, itertools.islice(words, self.max_document_length))
            )
            yield np.array(numbers + [0] * (self.max_document_length - len(numbers)), np.int64)

    def fit_transform(self, raw_documents: Iterable[str], unused_y: Any = None) -> Iterator[Any]:
        documents = list(raw_documents)
        return self.fit(documents).transform(documents)

    def reverse(self, documents: Iterable[Any]) -> Iterator[str]:
        return (" ".join(map(self.vocabulary_.reverse, row)) for row in documents)

    def save(self, filename: Any) -> None:
        """As JSON, without the tokenizer. TensorFlow's files are pickles, which are not read."""
        saved = [
            self.max_document_length,
            self.min_frequency,
            self.vocabulary_._reverse_mapping[1:],
        ]
        files.write_whole(os.fspath(filename), json.dumps(saved).encode())

    @classmethod
    def restore(cls, filename: Any, tokenizer_fn: Any = None) -> VocabularyProcessor:
        with open(filename, "rb") as file:
            try:
                length, least, words = json.load(file)
            except (ValueError, TypeError):
                raise locate(
                    DataLossError(f"{filename} is no vocabulary that eagerflow saved.")
                ) from None
        return cls(length, least, CategoricalVocabulary(words), tokenizer_fn)
