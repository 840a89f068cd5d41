"""Numbers to strings and back, and hashes of strings."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from eagerflow._src.core import dtypes
from eagerflow._src.core.convert import convert
from eagerflow._src.core.dtypes import DType, as_dtype
from eagerflow._src.core.errors import DTypeError, InvalidArgumentError, locate
from eagerflow._src.core.op import Kind, Op, Spec, Typed, require_dtype
from eagerflow._src.core.tensor import Array
from eagerflow._src.ops.ragged.tensor import RaggedTensor
from eagerflow._src.ops.text.families import STRINGS, on_strings, string_op
from eagerflow._src.ops.text.fingerprint import fingerprints64

_HEXADECIMAL = re.compile(rb"\s*[-+]?0[xX]")


def _parsed(text: bytes, *, dtype: DType) -> int | float:
    try:
        if b"_" not in text:  # Python would take it as a separator.
            if dtype.is_floating:
                return float.fromhex(text.decode()) if _HEXADECIMAL.match(text) else float(text)
            if dtype.min <= (number := int(text)) <= dtype.max:
                return number
    except (ValueError, OverflowError):
        pass
    raise InvalidArgumentError(f"cannot read {text!r:.80} as {dtype.name}.")


def _formatted(value: Any, *, pattern: str, width: int) -> bytes:
    if isinstance(value, bytes):
        return value.rjust(width)
    if isinstance(value, bool):
        return b"true" if value else b"false"
    if isinstance(value, complex):
        return f"({pattern % value.real},{pattern % value.imag})".encode()
    return (pattern % value).encode()  # type: ignore[no-any-return]


def _buckets(xp: Any, x: Array, *, count: int) -> Array:
    hashes = np.fromiter(fingerprints64(x.ravel().tolist()), np.uint64, x.size)
    return (hashes % np.uint64(count)).astype(np.int64).reshape(x.shape)


def _infer_buckets(x: Typed, *, count: int) -> Spec:
    require_dtype(STRINGS, x)
    return Spec(x.dims, dtypes.int64)


TO_NUMBER = string_op("StringToNumber", _parsed, None, attributes={"dtype": Kind.DTYPE})
AS_STRING = string_op(
    "AsString", _formatted, dtypes=dtypes.ANY, attributes={"pattern": Kind.TEXT, "width": Kind.INTS}
)
HASH_BUCKET = Op(
    "StringToHashBucketFast",
    impl=_buckets,
    infer=_infer_buckets,
    elementwise=True,
    attributes={"count": Kind.INTS},
)


def to_number(input: Any, out_type: Any = dtypes.float32, name: str | None = None) -> Any:
    """The number that each string spells."""
    dtype = as_dtype(out_type)
    if dtype not in dtypes.REALS:
        raise locate(DTypeError(f"cannot read strings as {dtype.name}."), "to_number")
    return on_strings(TO_NUMBER, input, dtype=dtype, name=name)


def as_string(
    input: Any,
    precision: int = -1,
    scientific: bool = False,
    shortest: bool = False,
    width: int = -1,
    fill: str = "",
    name: str | None = None,
) -> Any:
    """Each value as C's `printf` writes it. `fill` is one of its flags, such as "0"."""
    x = input if isinstance(input, RaggedTensor) else convert(input)
    problem = ""
    if fill not in ("", " ", "0", "+", "-", "#"):
        problem = f"fill must be one of ' 0+-#', got {fill!r}."
    elif scientific and shortest:
        problem = "scientific and shortest exclude each other."
    elif not x.dtype.is_inexact and (scientific or shortest or precision >= 0):
        problem = f"precision, scientific and shortest do not apply to {x.dtype.name}."
    if problem:
        raise locate(InvalidArgumentError(problem), "as_string")
    kind = "d" if x.dtype.is_integer else "e" if scientific else "g" if shortest else "f"
    digits = f".{int(precision)}" if precision >= 0 else ""
    pattern = f"%{fill}{int(width) if width > 0 else ''}{digits}{kind}"
    return on_strings(AS_STRING, x, pattern=pattern, width=int(width), name=name)


def to_hash_bucket_fast(input: Any, num_buckets: int, name: str | None = None) -> Any:
    """A bucket number for each string, the same that TensorFlow gives."""
    if num_buckets < 1:
        raise locate(InvalidArgumentError(f"num_buckets must be positive, got {num_buckets}."))
    return on_strings(HASH_BUCKET, input, count=int(num_buckets), name=name)
