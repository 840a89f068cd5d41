"""Converters of branches, loops and the lists that loops fill. See `compiler/control.py`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from eagerflow._src.core import dtypes, shapes
from eagerflow._src.core.graph import Body
from eagerflow._src.formats.onnx.builder import Builder, Converter, Value, constant

Inline = Callable[[Builder, Body, Sequence[Value]], list[Value]]


def _case(
    g: Builder, selector: Value, *inputs: Value, bodies: Sequence[Body], owners: Any, inline: Inline
) -> list[Value]:
    out = g.out

    def arm(g: Builder, number: int) -> list[Value]:
        given = iter(inline(g, bodies[number], inputs[: len(bodies[number].inputs)]))
        blanks = (np.zeros([n or 0 for n in x.dims or ()], x.dtype.numpy) for x in out)
        pairs = zip(owners, blanks, strict=True)
        return [next(given) if n in (None, number) else constant(blank) for n, blank in pairs]

    if selector.array is not None:
        return arm(g, min(int(selector.array) % 2**32, len(bodies) - 1))
    # A chain of If nodes, built from its end: any other selector means the last body.
    rest = g if len(bodies) == 1 else Builder(g)
    results = arm(rest, len(bodies) - 1)
    for number in reversed(range(len(bodies) - 1)):
        chosen, outer = Builder(g), Builder(g) if number else g
        results = outer.add(
            "If",
            [outer.Equal(selector, number)],
            [outer.new_value(x.dtype) for x in out],
            then_branch=chosen.subgraph([], arm(chosen, number)),
            else_branch=rest.subgraph([], results),
        )
        rest = outer
    return results


def _while(
    g: Builder, *inputs: Value, bodies: Sequence[Body], carried: int, limit: Any, inline: Inline
) -> Any:
    (test, step), out = bodies, g.out
    initial, captured = inputs[:carried], inputs[carried : len(step.inputs)]
    inner = Builder(g)
    header = [inner.new_value(dtypes.int64, ()), inner.new_value(dtypes.bool_, ())]
    current = [inner.new_value(x.dtype) for x in initial]
    results = inline(inner, step, [*current, *captured])
    goes_on = inline(inner, test, [*results[:carried], *captured])
    body = inner.subgraph(header + current, goes_on + results)
    starts = inline(g, test, [*initial, *captured])
    return g.add("Loop", [None, *starts, *initial], [g.new_value(x.dtype) for x in out], body=body)


def _grown(g: Builder, buffer: Value, shape: Value) -> Value:
    """The list with zeros for new rows. Its rows have this shape already, or no elements."""
    missing = g.Sub(g.ReduceProd(shape, keepdims=0), g.Size(buffer))
    return g.reshape(g.Pad(g.Reshape(buffer, [-1]), g.vector(0, missing)), shape)


def _write_item(g: Builder, buffer: Value, index: Value, value: Value, *, growth_key: Any) -> Value:
    row = g.vector(index)
    if not shapes.is_static(buffer.dims) or buffer.dims != g.out[0].dims:
        length = g.Shape(buffer, end=1)
        length = length if growth_key is None else g.Max(length, g.Add(row, 1))
        buffer = _grown(g, buffer, g.vector(length, g.Shape(value)))
    return g.ScatterND(buffer, g.Unsqueeze(row, [0]), g.Unsqueeze(value, [0]))


def _stacked(g: Builder, x: Value, *, row_dims: Any) -> Value:
    if row_dims is None:
        return x
    least = [0, *[size or 0 for size in row_dims]]
    return _grown(g, x, g.Max(g.Shape(x, end=len(least)), least))


def _add_lists(g: Builder, a: Value, b: Value) -> Value:
    shape = g.Max(g.Shape(a), g.Shape(b))
    return g.Add(_grown(g, a, shape), _grown(g, b, shape))


CONVERTERS: dict[str, Converter] = {
    "Case": _case,
    "While": _while,
    "TensorListSetItem": _write_item,
    "TensorListGetItem": lambda g, buffer, index, dims, dtype: g.Gather(buffer, index),
    "TensorListStack": _stacked,
    "TensorListAdd": _add_lists,
    "TensorListZerosLike": lambda g, x: g.Expand(constant(0, x.dtype), g.Shape(x)),
}
