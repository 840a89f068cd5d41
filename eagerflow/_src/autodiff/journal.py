"""What a tape writes down, as flat lists that are quick to add to and to compare in bulk."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import count, islice, repeat
from typing import Any

from eagerflow._src.autodiff.rules import Ghost, Kept
from eagerflow._src.autodiff.sweep import Record
from eagerflow._src.autodiff.symbolic_tapes import SIZE_ATTRIBUTES, with_sizes
from eagerflow._src.compiler.patterns import Form
from eagerflow._src.core.context import ThreadState
from eagerflow._src.core.op import Op, frozen
from eagerflow._src.core.settings import settings
from eagerflow._src.core.source import user_line
from eagerflow._src.core.tensor import Array, EagerTensor, SymbolicTensor, Tensor

_USE_WORDS, _TENSOR_WORDS = 7, 3
_new_tuple: Any = tuple.__new__  # Skips a named tuple's constructor, which is written in Python.


class Journal:
    """Uses of ops, in order. It holds only the arrays that a derivative needs."""

    def __init__(self) -> None:
        # For each use: op, attributes, counts of inputs and outputs, `Kept`, `is_multiple`, line.
        self._uses: list[Any] = []
        self._tensors: list[Any] = []  # For each of their inputs and outputs: uid, dims, dtype.
        self._kept: list[Any] = []  # Arrays, or symbolic tensors.

    def __len__(self) -> int:
        return len(self._uses) // _USE_WORDS

    def add(
        self,
        op: Op,
        inputs: Sequence[Tensor],
        outputs: Sequence[Tensor],
        attrs: dict[str, Any],
        kept: Kept,
    ) -> None:
        """Every line here costs each op that is recorded."""
        words: list[Any] = []
        held: list[Any] = []
        first = outputs[0]
        if type(first) is SymbolicTensor:
            is_multiple, line = first.op.is_multiple, first.op.line
            kept, held = (range(len(inputs)), True), [*inputs, *outputs]
            words = [None] * _TENSOR_WORDS * len(held)
        else:
            is_multiple = type(outputs) is list
            line = None if settings.inspector is ThreadState.spans is None else user_line()
            for t in inputs:
                words += t.uid, t.array.shape, t.dtype
            for position in kept[0]:
                held.append(inputs[position].array)
            for t in outputs:
                words += t.uid, t.array.shape, t.dtype
                if kept[1]:
                    held.append(t.array)
        self._uses += op, attrs, len(inputs), len(outputs), kept, is_multiple, line
        self._tensors += words
        self._kept += held

    @property
    def ops(self) -> set[Op]:
        return set(self._uses[::_USE_WORDS])

    def records(self) -> list[Record]:
        """The uses, in the form that the sweep takes."""
        ghosts = map(_new_tuple, repeat(Ghost), _rows(self._tensors, _TENSOR_WORDS))
        held, records = iter(self._kept), []
        for op, attrs, reads, makes, kept, is_multiple, line in _rows(self._uses, _USE_WORDS):
            inputs, outputs = [*islice(ghosts, reads)], [*islice(ghosts, makes)]
            for position in kept[0]:
                inputs[position] = _revived(inputs[position], next(held))
            if kept[1]:
                outputs = [*map(_revived, outputs, held)]
            records.append(_new_tuple(Record, (op, inputs, outputs, attrs, is_multiple, line)))
        return records

    def clear(self) -> None:
        self._uses, self._tensors, self._kept = [], [], []

    def structure(self) -> tuple[list[Any], dict[int, int], list[Array]]:
        """What journals of the same eager ops share; its number for each uid; and the arrays."""
        uses, words = self._uses.copy(), self._tensors.copy()
        uses[1::_USE_WORDS] = [frozen(attrs) if attrs else None for attrs in uses[1::_USE_WORDS]]
        del uses[_USE_WORDS - 1 :: _USE_WORDS]  # Lines, which are kept only at times.
        uids = words[::_TENSOR_WORDS]
        numbers = dict(zip(uids, count()))
        words[::_TENSOR_WORDS] = map(numbers.__getitem__, uids)
        ids = [*map(id, self._kept)]
        places = dict(zip(ids, count()))
        uses += words
        uses += map(places.__getitem__, ids)
        return uses, numbers, [*map(self._kept.__getitem__, places.values())]

    def form(self, key: list[Any]) -> Form:
        """A key from `structure`, with its sizes set apart: the tensors', then the attributes'."""
        outline, width = key.copy(), _USE_WORDS - 1
        sizes: list[int] = []

        def taken(size: int) -> type:
            sizes.append(size)
            return int

        for number, attrs in enumerate(self._uses[1::_USE_WORDS]):
            if not SIZE_ATTRIBUTES.isdisjoint(attrs):
                outline[number * width + 1] = frozen(with_sizes(attrs, taken))
        start = len(self) * width
        dims = slice(start + 1, start + len(self._tensors), _TENSOR_WORDS)
        del outline[dims]
        return Form((*key[dims], tuple(sizes)), (), tuple(outline))


def _revived(ghost: Ghost, kept: Any) -> Tensor:
    if type(kept) is SymbolicTensor:
        return kept
    tensor = object.__new__(EagerTensor)
    tensor.array, tensor.dtype, tensor.uid = kept, ghost.dtype, ghost.uid
    return tensor


def _rows(words: list[Any], width: int) -> Iterator[tuple[Any, ...]]:
    return zip(*[iter(words)] * width, strict=True)
