"""The values of `Example` and `SequenceExample` records, feature by feature."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import chain
from operator import attrgetter
from typing import Any

import numpy as np

from eagerflow._src.core import dtypes
from eagerflow._src.core.dtypes import DType
from eagerflow._src.core.errors import InvalidArgumentError
from eagerflow._src.core.tensor import Array
from eagerflow._src.formats import protos

KINDS = {dtypes.string: "bytes_list", dtypes.float32: "float_list", dtypes.int64: "int64_list"}
VALUES = {dtype: attrgetter(f"{kind}.value") for dtype, kind in KINDS.items()}
_LONG_LIST = 16


def _decode_error() -> type[Exception]:
    from google.protobuf.message import DecodeError

    return DecodeError


def parsed(message_class: Any, records: Sequence[bytes]) -> list[Any]:
    messages: list[Any] = []
    try:
        messages.extend(map(message_class.FromString, records))
    except (_decode_error(), UnicodeDecodeError):
        place = f"record {len(messages)} of the batch" if len(records) > 1 else "the record"
        raise InvalidArgumentError(
            f"{place} is not a serialized {message_class.__name__}."
        ) from None
    return messages


def feature_maps(records: Sequence[bytes]) -> list[Any]:
    return [example.features.feature for example in parsed(protos.Example, records)]


def array_of(values: Any, dtype: DType) -> Array:
    """A slice of a repeated field is a Python list, which is quicker unless it is long."""
    is_long = len(values) > _LONG_LIST and dtype is not dtypes.string
    return np.asarray(values if is_long else values[:], dtype.numpy)


def values_of(
    features: Sequence[Any], dtype: DType, describe: Callable[[int], str]
) -> tuple[Array, list[int]]:
    """All the values of some `Feature`s, and how many each has: -1 for one that is not set."""
    lists = list(map(VALUES[dtype], features))
    counts = list(map(len, lists))
    total = sum(counts)
    for number in [n for n, count in enumerate(counts) if not count] if 0 in counts else ():
        kind = features[number].WhichOneof("kind")
        if kind is None:
            counts[number] = -1
        elif kind != KINDS[dtype]:
            raise InvalidArgumentError(f"{describe(number)} is a {kind}, not {dtype.name} values.")
    if dtype is not dtypes.string and total > _LONG_LIST * len(lists):
        return np.concatenate([array_of(values, dtype) for values in lists]), counts
    items = chain.from_iterable([values[:] for values in lists])
    return np.fromiter(items, dtype.numpy, total), counts
