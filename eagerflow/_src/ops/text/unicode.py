"""Strings as Unicode characters."""

from __future__ import annotations

import functools
import re
from typing import Any

import numpy as np

from eagerflow._src.core import dtypes
from eagerflow._src.core.convert import convert
from eagerflow._src.core.errors import InvalidArgumentError, locate
from eagerflow._src.core.op import Kind
from eagerflow._src.core.tensor import Array
from eagerflow._src.ops.arrays.conversion import cast
from eagerflow._src.ops.arrays.gathering import gather
from eagerflow._src.ops.arrays.shaping import reshape, shape
from eagerflow._src.ops.math.scans import cumsum
from eagerflow._src.ops.math.sorting import searchsorted
from eagerflow._src.ops.ragged.tensor import RaggedTensor
from eagerflow._src.ops.text import script_runs
from eagerflow._src.ops.text.editing import length, reduce_join
from eagerflow._src.ops.text.families import on_strings, split_with, splitting_op, string_op

_ENCODINGS = ("UTF-8", "UTF-16-BE", "UTF-32-BE", "US-ASCII", "ISO-8859-1")


def _options(encoding: str, errors: str) -> dict[str, Any]:
    spelled = re.sub("[ _]", "-", encoding.upper()).replace("UTF8", "UTF-8")
    if spelled not in _ENCODINGS or errors not in ("strict", "replace", "ignore"):
        message = f"takes an encoding in {_ENCODINGS}, and errors 'strict', 'replace' or 'ignore'."
        raise locate(InvalidArgumentError(message))
    return {"encoding": spelled, "errors": errors}


def _characters(text: bytes, *, encoding: str, errors: str) -> str:
    return text.decode(encoding, errors)


def _character(code: int, *, encoding: str, errors: str) -> bytes:
    try:
        return chr(code).encode(encoding)
    except ValueError:
        if errors == "strict":
            raise InvalidArgumentError(f"{code} is not a character of {encoding}.") from None
        return "\ufffd".encode(encoding, "replace") if errors == "replace" else b""


DECODE = splitting_op(
    "UnicodeDecode",
    lambda text, **attrs: list(map(ord, _characters(text, **attrs))),
    dtypes.int32,
    attributes={"encoding": Kind.TEXT, "errors": Kind.TEXT},
)
ENCODE = string_op(
    "UnicodeEncode",
    _character,
    dtypes=dtypes.INTEGERS,
    attributes={"encoding": Kind.TEXT, "errors": Kind.TEXT},
)


def unicode_decode(
    input: Any, input_encoding: str, errors: str = "replace", *, name: str | None = None
) -> Any:
    """Each string's code points, along a ragged axis."""
    return split_with(DECODE, input, name, **_options(input_encoding, errors))


def unicode_encode(
    input: Any, output_encoding: str, errors: str = "replace", *, name: str | None = None
) -> Any:
    """The strings that the code points along the last axis spell."""
    codes = input if isinstance(input, RaggedTensor) else convert(input, None, dtypes.int32)
    return reduce_join(
        on_strings(ENCODE, codes, **_options(output_encoding, errors)), -1, name=name
    )


def unicode_split(
    input: Any, input_encoding: str, errors: str = "replace", *, name: str | None = None
) -> Any:
    """Each string's characters, as strings along a ragged axis."""
    codes = unicode_decode(input, input_encoding, errors)
    return on_strings(ENCODE, codes, name=name, **_options(input_encoding, errors))


def unicode_decode_with_offsets(
    input: Any, input_encoding: str, errors: str = "replace", *, name: str | None = None
) -> tuple[Any, Any]:
    """The code points, and the byte at which each starts. The strings must be well formed."""
    codes = unicode_decode(input, input_encoding, "strict", name=name)
    widths = length(on_strings(ENCODE, codes, **_options(input_encoding, errors)))
    return codes, cumsum(cast(widths, dtypes.int64), -1, exclusive=True)


def unicode_split_with_offsets(
    input: Any, input_encoding: str, errors: str = "replace", *, name: str | None = None
) -> tuple[Any, Any]:
    """The characters, and the byte at which each starts. The strings must be well formed."""
    codes, offsets = unicode_decode_with_offsets(input, input_encoding, errors)
    return on_strings(ENCODE, codes, name=name, **_options(input_encoding, errors)), offsets


def unicode_transcode(
    input: Any,
    input_encoding: str,
    output_encoding: str,
    errors: str = "replace",
    *,
    name: str | None = None,
) -> Any:
    """Each string in another encoding."""
    codes = unicode_decode(input, input_encoding, errors)
    return unicode_encode(codes, output_encoding, errors, name=name)


@functools.cache
def _script_table() -> tuple[Array, Array]:
    """Where each run of code points starts, and the scripts with -1 on either side."""
    lengths, scripts = (
        np.array(script_runs.RUNS.replace(":", " ").split(), np.int32).reshape(-1, 2).T
    )
    return np.cumsum([0, *lengths], dtype=np.int32), np.pad(scripts, 1, constant_values=-1)


def unicode_script(input: Any, name: str | None = None) -> Any:
    """The script of each code point as ICU's `UScriptCode`, or -1 if it is out of range."""
    if isinstance(input, RaggedTensor):
        return input.with_flat_values(unicode_script(input.flat_values, name))
    codes, (starts, scripts) = convert(input, dtypes.int32), _script_table()
    runs = searchsorted(starts, reshape(codes, [-1]), "right")
    return reshape(gather(scripts, runs), shape(codes), name)
