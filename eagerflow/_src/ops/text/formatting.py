"""Tensors as text, in the layout that `print` and `strings.format` share."""

from __future__ import annotations

from typing import Any

import numpy as np

from eagerflow._src.core import dtypes
from eagerflow._src.core.convert import convert
from eagerflow._src.core.dispatch import apply
from eagerflow._src.core.op import Kind, Op, Spec
from eagerflow._src.core.tensor import Array, Tensor


def _element(value: Any, is_quoted: bool) -> str:
    if isinstance(value, bytes):
        text = value.decode(errors="backslashreplace")
        return f'"{text}"' if is_quoted else text
    if value.dtype.kind in "biu":
        return str(int(value))
    if value.dtype.kind == "c":
        return f"({value.real:g},{value.imag:g})"
    few, enough = (15, 17) if value.dtype == np.float64 else (6, 9)
    text = f"{float(value):.{few}g}"
    return text if value.dtype.type(float(text)) == value else f"{float(value):.{enough}g}"


def _formatted(array: Any, edge: int, is_quoted: bool, depth: int = 0) -> str:
    if not np.ndim(array):
        return _element(array[()] if isinstance(array, np.ndarray) else array, is_quoted)
    is_cut = 0 <= 2 * edge < len(array)
    rows = [*array[:edge], None, *array[len(array) - edge :]] if is_cut else array
    gap = "\n" * (array.ndim - 1) + " " * (depth + 1 if array.ndim > 1 else 1)
    texts = ("..." if row is None else _formatted(row, edge, True, depth + 1) for row in rows)
    return f"[{gap.join(texts)}]"


def interleaved_text(
    pieces: tuple[str, ...], arrays: tuple[Array, ...], edge: int, quotes_scalars: bool = False
) -> str:
    """The pieces with the arrays between, cut to `edge` entries at each end unless it is -1."""
    values = [_formatted(array, edge, quotes_scalars) for array in arrays]
    return "".join(piece + value for piece, value in zip(pieces, [*values, ""], strict=True))


FORMAT = Op(
    "StringFormat",
    impl=lambda xp, *inputs, pieces, summarize: interleaved_text(
        pieces, inputs, summarize, quotes_scalars=len(inputs) != 1 or any(pieces)
    ).encode(),
    infer=lambda *inputs, **attrs: Spec((), dtypes.string),
    attributes={"pieces": Kind.OTHER, "summarize": Kind.INTS},
)


def format(
    template: str, inputs: Any, placeholder: str = "{}", summarize: int = 3, name: str | None = None
) -> Tensor:
    """The template with each placeholder replaced by a tensor, cut to `summarize` at each end."""
    values = inputs if isinstance(inputs, list | tuple) else [inputs]
    pieces = tuple(template.split(placeholder))
    if len(pieces) != len(values) + 1:
        raise ValueError(f"{len(pieces) - 1} placeholders were given {len(values)} tensors")
    return apply(FORMAT, *map(convert, values), pieces=pieces, summarize=summarize, name=name)
