"""Hashes of strings that are the same as TensorFlow's, and the crossing of features."""

from __future__ import annotations

import functools
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from eagerflow._src.core import dtypes
from eagerflow._src.core.convert import convert
from eagerflow._src.core.errors import InvalidArgumentError, locate
from eagerflow._src.core.op import Kind, require_dtype
from eagerflow._src.core.tensor import Tensor
from eagerflow._src.ops.arrays.casts import bitcast
from eagerflow._src.ops.arrays.conversion import cast
from eagerflow._src.ops.arrays.gathering import gather
from eagerflow._src.ops.arrays.joining import stack
from eagerflow._src.ops.arrays.shaping import ensure_shape
from eagerflow._src.ops.math.bitwise import bitwise_xor, right_shift
from eagerflow._src.ops.math.statistics import reduce_prod
from eagerflow._src.ops.ragged.making import range as ragged_range
from eagerflow._src.ops.ragged.tensor import RaggedTensor
from eagerflow._src.ops.sparse.tensor import SparseTensor
from eagerflow._src.ops.text.editing import join
from eagerflow._src.ops.text.families import on_strings, string_op
from eagerflow._src.ops.text.fingerprint import fingerprint64
from eagerflow._src.ops.text.numbers import as_string

_MASK = (1 << 64) - 1
_MULTIPLIER = 0xC6A4A7935BD1E995
_CROSS_KEY = 0xDECAFCAFFE


def _words(text: bytes) -> tuple[int, ...]:
    return struct.unpack(f"<{len(text) // 8}Q", text[: len(text) // 8 * 8])


def _siphash(text: bytes, key: tuple[int, ...]) -> int:
    """SipHash-2-4."""
    starts = struct.unpack(">4Q", b"somepseudorandomlygeneratedbytes")
    v: list[int] = [start ^ key[n % 2] for n, start in enumerate(starts)]

    def mix(a: int, b: int, places: int) -> None:
        v[a] = v[a] + v[b] & _MASK
        v[b] = (v[b] << places | v[b] >> 64 - places) & _MASK ^ v[a]

    def rounds(count: int) -> None:
        for _ in range(count):
            for a, b, first, second in (0, 2, 13, 16), (2, 0, 17, 21):
                mix(a, 1, first)
                mix(b, 3, second)
                v[a] = (v[a] << 32 | v[a] >> 32) & _MASK

    for word in _words(text + bytes(7 - len(text) % 8) + bytes([len(text) % 256])):
        v[3] ^= word
        rounds(2)
        v[0] ^= word
    v[2] ^= 0xFF
    rounds(4)
    return v[0] ^ v[1] ^ v[2] ^ v[3]


def _murmur(text: bytes, key: tuple[int, ...]) -> int:
    """MurmurHash64A."""
    total = key[0] ^ len(text) * _MULTIPLIER & _MASK
    for word in _words(text):
        word = word * _MULTIPLIER & _MASK
        total = (total ^ (word ^ word >> 47) * _MULTIPLIER) * _MULTIPLIER & _MASK
    if tail := text[len(text) // 8 * 8 :]:
        total = (total ^ int.from_bytes(tail, "little")) * _MULTIPLIER & _MASK
    total = (total ^ total >> 47) * _MULTIPLIER & _MASK
    return total ^ total >> 47


_METHODS = {"farmhash64": lambda text, key: fingerprint64(text), "murmur": _murmur, "sip": _siphash}

HASH = string_op(
    "StringToHash64",
    lambda text, *, method, key, count: _METHODS[method](text, key) % (count or 2**64),
    dtypes.uint64,
    attributes={"method": Kind.TEXT, "key": Kind.INTS, "count": Kind.INTS},
)


def _buckets(input: Any, count: int, method: str, key: Sequence[int]) -> Any:
    if count < 1:
        raise locate(InvalidArgumentError(f"num_buckets must be positive, got {count}."))
    words = tuple(int(word) & _MASK for word in key)
    return cast(on_strings(HASH, input, method=method, key=words, count=int(count)), dtypes.int64)


def to_hash_bucket(input: Any, num_buckets: int, name: str | None = None) -> Any:
    """A bucket number for each string, by TensorFlow's oldest hash."""
    return _buckets(input, num_buckets, "murmur", [_CROSS_KEY])


def to_hash_bucket_strong(
    input: Any, num_buckets: int, key: Sequence[int], name: str | None = None
) -> Any:
    """A bucket number for each string, which is hard to predict without the two words of `key`."""
    if len(key) != 2:
        raise locate(InvalidArgumentError(f"the key must have 2 integers, got {len(key)}."))
    return _buckets(input, num_buckets, "sip", key)


def _chained(first: Any, second: Any) -> Any:
    """One fingerprint from two."""
    factor = np.uint64(_MULTIPLIER)

    def folded(x: Any) -> Any:
        return bitwise_xor(x, right_shift(x, np.uint64(47)))

    total = bitwise_xor(bitwise_xor(first, factor), folded(second * factor) * factor) * factor
    return folded(folded(total) * factor)


def fingerprint(data: Any, method: str = "farmhash64", name: str | None = None) -> Tensor:
    """Eight bytes for each string of a vector."""
    if method != "farmhash64":
        raise locate(InvalidArgumentError(f"the only method is 'farmhash64', got {method!r}."))
    texts = ensure_shape(convert(data, dtypes.string), [None])
    return bitcast(on_strings(HASH, texts, method=method, key=(), count=None), dtypes.uint8, name)


def _combinations(inputs: Sequence[Any]) -> tuple[Any, list[Any]]:
    """For each row, every way to pick one item of each input, with the last changing fastest."""
    if not isinstance(inputs, list | tuple) or not inputs:
        raise TypeError("crossing needs a list of matrices")
    features = [
        RaggedTensor.from_value_rowids(x.values, x.indices[:, 0], x.dense_shape[0])
        if isinstance(x, SparseTensor)
        else x
        if isinstance(x, RaggedTensor)
        else RaggedTensor.from_tensor(x)
        for x in inputs
    ]
    numbers = ragged_range(reduce_prod(stack([x.row_lengths() for x in features]), 0))
    rows, rest, picks = numbers.value_rowids(), numbers.values, []
    for x in reversed(features):
        require_dtype({dtypes.string, dtypes.int32, dtypes.int64}, x.values)
        lengths = gather(x.row_lengths(), rows)
        picks.append(gather(x.values, gather(x.row_starts(), rows) + rest % lengths))
        rest //= lengths
    return numbers, picks[::-1]


def ragged_cross(inputs: Sequence[Any], name: str | None = None, *, separator: Any = "_X_") -> Any:
    """Each combination of one item from each input's row, joined as a string."""
    rows, picks = _combinations(inputs)
    texts = [x if x.dtype is dtypes.string else as_string(x) for x in picks]
    return rows.with_values(join(texts, separator, name))


def ragged_cross_hashed(
    inputs: Sequence[Any],
    num_buckets: int = 0,
    hash_key: int | None = None,
    name: str | None = None,
) -> Any:
    """A hash of each combination of one item from each input's row."""
    rows, picks = _combinations(inputs)
    hashes = [
        on_strings(HASH, x, method="farmhash64", key=(), count=None)
        if x.dtype is dtypes.string
        else cast(x, dtypes.uint64)
        for x in picks
    ]
    total = functools.reduce(
        _chained, hashes, convert(np.uint64(_CROSS_KEY if hash_key is None else hash_key))
    )
    return rows.with_values(cast(total % np.uint64(num_buckets or dtypes.int64.max), dtypes.int64))


def sparse_cross(inputs: Sequence[Any], name: str | None = None, separator: Any = None) -> Any:
    """`ragged.cross`, as a sparse tensor."""
    return ragged_cross(
        inputs, name, separator="_X_" if separator is None else separator
    ).to_sparse()


def sparse_cross_hashed(
    inputs: Sequence[Any],
    num_buckets: int = 0,
    hash_key: int | None = None,
    name: str | None = None,
) -> Any:
    """`ragged.cross_hashed`, as a sparse tensor."""
    return ragged_cross_hashed(inputs, num_buckets, hash_key, name).to_sparse()
