"""`print`: shows tensors' values whenever a graph runs."""

from __future__ import annotations

import pprint
import sys
from typing import Any

import numpy as np

from eagerflow.core import nest
from eagerflow.core.convert import convert
from eagerflow.core.dispatch import add_node, apply_multiple, graph_for
from eagerflow.core.op import Effect, Op
from eagerflow.core.tensor import Array, Operand, Tensor

_FILE = "file://"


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


def _formatted(array: Any, edge: int, depth: int = 0) -> str:
    """With only `edge` entries at each end of each axis, unless that is negative."""
    if not np.ndim(array):
        return _element(array[()] if isinstance(array, np.ndarray) else array, depth > 0)
    is_cut = 0 <= 2 * edge < len(array)
    rows = [*array[:edge], None, *array[len(array) - edge :]] if is_cut else array
    gap = "\n" * (array.ndim - 1) + " " * (depth + 1 if array.ndim > 1 else 1)
    return f"[{gap.join('...' if r is None else _formatted(r, edge, depth + 1) for r in rows)}]"


def _print(xp: Any, *inputs: Array, pieces: tuple[str, ...], summarize: int, stream: str) -> Any:
    values = [_formatted(array, summarize) for array in inputs]
    text = "".join(piece + value for piece, value in zip(pieces, [*values, ""], strict=True))
    if stream.startswith(_FILE):
        with open(stream.removeprefix(_FILE), "a", encoding="utf-8") as file:
            file.write(text)
    else:
        print(text, end="", file=sys.stdout if stream == "stdout" else sys.stderr, flush=True)
    return []


PRINT = Op("PrintV2", impl=_print, infer=lambda *inputs, **attrs: [], effect=Effect.HOST)


class _Text(str):
    """Shows without quotes inside a structure."""

    __repr__ = str.__str__


def _stream_name(stream: Any) -> str:
    if stream is None or stream is sys.stderr or stream is sys.stdout:
        return "stdout" if stream is sys.stdout else "stderr"
    if isinstance(stream, str) and (stream in ("stdout", "stderr") or stream.startswith(_FILE)):
        return stream
    raise ValueError(f"output_stream must be sys.stdout, sys.stderr or 'file://…', got {stream!r}")


def print_values(
    *inputs: Any,
    output_stream: Any = None,
    summarize: int | None = 3,
    sep: str = " ",
    end: str = "\n",
    name: str | None = None,
) -> Any:
    """Print tensors and Python values on every run, to standard error unless told otherwise.

    `summarize` is how many entries to show at each end of each axis; -1 shows all.
    """
    tensors: list[Tensor] = []
    mark = "\ue000"  # Stands for a tensor. It grows until no other text holds it.
    while mark in "".join([sep, end, *[x for x in nest.flatten(inputs) if isinstance(x, str)]]):
        mark += "\ue001"

    def marked(leaf: Any) -> Any:
        if isinstance(leaf, nest.Composite):
            parts = [str(marked(part)) for part in leaf.components()]
            return _Text(f"{type(leaf).__name__}({', '.join(parts)})")
        if isinstance(leaf, Operand):
            tensors.append(convert(leaf))
            return _Text(mark)
        return leaf

    texts = [nest.map_structure(marked, value) for value in inputs]
    line = sep.join(text if isinstance(text, str) else pprint.pformat(text) for text in texts)
    attrs: dict[str, Any] = {
        "pieces": tuple((line + end).split(mark)),
        "summarize": 3 if summarize is None else summarize,
        "stream": _stream_name(output_stream),
    }
    if (graph := graph_for(tensors)) is not None and not graph.is_function:
        return add_node(PRINT, tensors, attrs, name)
    apply_multiple(PRINT, *tensors, name=name, **attrs)
    return None
