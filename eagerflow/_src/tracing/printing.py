"""`print`: shows tensors' values whenever a graph runs."""

from __future__ import annotations

import pprint
import sys
from typing import Any

from eagerflow._src.core import nest
from eagerflow._src.core.convert import convert
from eagerflow._src.core.dispatch import add_node, apply_multiple, graph_for
from eagerflow._src.core.op import Effect, Kind, Op
from eagerflow._src.core.tensor import Array, Operand, Tensor
from eagerflow._src.ops.text.formatting import interleaved_text

_FILE = "file://"


def _print(xp: Any, *inputs: Array, pieces: tuple[str, ...], summarize: int, stream: str) -> Any:
    text = interleaved_text(pieces, inputs, summarize)
    if stream.startswith(_FILE):
        with open(stream.removeprefix(_FILE), "a", encoding="utf-8") as file:
            file.write(text)
    else:
        print(text, end="", file=sys.stdout if stream == "stdout" else sys.stderr, flush=True)
    return []


PRINT = Op(
    "PrintV2",
    impl=_print,
    infer=lambda *inputs, **attrs: [],
    effect=Effect.HOST,
    attributes={"pieces": Kind.OTHER, "summarize": Kind.INTS, "stream": Kind.TEXT},
)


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
            parts = [str(marked(part)) for part in nest.children(leaf, True) or ()]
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
