"""Walks a body, folding what is constant and converting the rest."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx

from eagerflow._src.core import shapes
from eagerflow._src.core.dispatch import run_impl, spec_of
from eagerflow._src.core.errors import OpError, UnimplementedError, locate
from eagerflow._src.core.graph import CONST, Body, Node
from eagerflow._src.core.op import Effect
from eagerflow._src.core.partial_values import Shaped, python_value
from eagerflow._src.core.storage import Cell, Slot
from eagerflow._src.core.tensor import SymbolicTensor
from eagerflow._src.formats.onnx import arithmetic, arrays, control, layers
from eagerflow._src.formats.onnx.builder import (
    Builder,
    Converter,
    UnsupportedError,
    Value,
    constant,
    declared,
)

# These give their first input. An ONNX model makes no checks and has no gradients.
_PASSING = {
    "Assert", "CheckNumerics", "EnsureShape", "Identity", "PlaceholderWithDefault", "StopGradient",
    "Tie",
}  # fmt: skip
CONVERTERS: dict[str, Converter] = {
    **arithmetic.CONVERTERS,
    **arrays.CONVERTERS,
    **control.CONVERTERS,
    **layers.CONVERTERS,
    **dict.fromkeys(_PASSING, lambda g, x, **attrs: x),
    "IdentityN": lambda g, *values, **attrs: list(values[: len(g.out)]),
}
_ACTING = (Effect.WRITE, Effect.UPDATE, Effect.HOST, Effect.CALLBACK)
_MOST_FOLDED_GROWTH = 1024  # In elements. A larger constant is left for the runtime to make.


def _operands(node: Node) -> Sequence[SymbolicTensor]:
    return node.inputs[:1] if node.type in _PASSING else node.operands


def _acts(node: Node) -> bool:
    """Whether leaving a node out would change what the function does. Checks do not count."""
    nodes = [inner for inner in Body([node], [], []).all_nodes() if not inner.bodies]
    return any(inner.effect in _ACTING and inner.type != "NextRandomKey" for inner in nodes)


def _needed(body: Body) -> list[Node]:
    wanted, nodes = set(body.outputs), []
    for node in reversed(body.nodes):
        if not wanted.isdisjoint(node.outputs) or _acts(node):
            wanted.update(_operands(node))
            nodes.append(node)
    return nodes[::-1]


class _Conversion:
    def __init__(self, cell_of: Callable[[Slot], Cell]) -> None:
        self.weight_of = functools.cache(lambda slot: constant(slot.value_in(cell_of(slot))))

    def inline(self, g: Builder, body: Body, inputs: Sequence[Value]) -> list[Value]:
        """Add a body's nodes to `g`, and give its outputs."""
        values = dict(zip(body.inputs, map(_typed, inputs, body.inputs), strict=True))
        for node in _needed(body):
            try:
                results = self.convert(g, node, values)
            except UnsupportedError as error:
                message = f"cannot be exported to ONNX: {error}."
                raise locate(UnimplementedError(message), node.op.label, node.line) from None
            for output, result in zip(node.outputs, results, strict=True):
                values.setdefault(output, _typed(result, output))  # A fed output stays fed.
        return [values[output] for output in body.outputs]

    def convert(self, g: Builder, node: Node, values: Mapping[Any, Value]) -> Sequence[Value]:
        if node.op is CONST:
            return [constant(node.attrs["value"])]
        if node.effect is Effect.READ:
            return [self.weight_of(node.attrs["slot"])]
        inputs = [values[t] for t in _operands(node)[: len(node.inputs)]]
        attrs = node.attrs | {name: _attribute(values[node.attrs[name]]) for name in node.late}
        converter = layers.LOGARITHMS.get(node.op) or CONVERTERS.get(node.type)
        converter = converter if node.op.is_registered else None
        if (folded := _folded(node, inputs, attrs, must=converter is None)) is not None:
            return folded
        if converter is None:
            raise UnsupportedError(_reason(node))
        g.label, g.out = node.name, node.outputs
        results = converter(g, *inputs, **attrs | ({"inline": self.inline} if node.bodies else {}))
        return results if isinstance(results, list) else [results]


def _reason(node: Node) -> str:
    if node.effect in (Effect.WRITE, Effect.UPDATE):
        return "it changes a variable, and a model's weights are fixed"
    return "it acts outside the graph" if node.effect in _ACTING else "it has no converter"


def _typed(value: Value, tensor: SymbolicTensor) -> Value:
    return value if value.array is not None else dataclasses.replace(value, dims=tensor.dims)


def _attribute(value: Value) -> Any:
    return value if value.array is None else python_value(value.array)


def _folded(
    node: Node, inputs: Sequence[Value], attrs: dict[str, Any], must: bool
) -> list[Value] | None:
    """The node's outputs as constants; None if they are not constant or not worth storing."""
    op, known = node.op, [value.array for value in inputs]
    if op.reads_shape and shapes.is_static(dims := inputs[0].dims):
        return [constant(op.impl(np, Shaped(dims or ()), **attrs))]
    if node.effect is not Effect.NONE or node.bodies or node.type in _PASSING:
        return None
    operands = [array for array in known if array is not None]
    if len(operands) < len(known) or any(isinstance(value, Value) for value in attrs.values()):
        return None
    try:
        specs = op.infer(*map(spec_of, operands), **attrs)
        outputs = specs if node.is_multiple else [specs]
        size = sum(shapes.element_count(spec.dims) or 0 for spec in outputs)
        if not must and size > sum(array.size for array in operands) + _MOST_FOLDED_GROWTH:
            return None
        results = run_impl(op, operands, attrs)
    except OpError:  # It may be in a branch that never runs.
        return None
    arrays = results if node.is_multiple else [results]
    return [constant(array, t.dtype) for array, t in zip(arrays, node.outputs, strict=True)]


def to_model(
    name: str,
    body: Body,
    inputs: Sequence[str | np.ndarray[Any, Any]],
    outputs: Sequence[str],
    cell_of: Callable[[Slot], Cell],
) -> onnx.ModelProto:
    """`inputs` has a name or a fixed value for each of the body's inputs."""
    names = [*[item for item in inputs if isinstance(item, str)], *outputs]
    if len(set(names)) < len(names):
        raise ValueError(f"inputs and outputs need distinct names, got {names}")
    for label, tensor in zip([*inputs, *outputs], body.inputs + body.outputs, strict=True):
        if isinstance(label, str) and tensor.dims is None:
            raise ValueError(f"ONNX needs the rank of {label!r}; give it a shape, or ensure_shape")
    g, values, declarations = Builder(), [], []
    for item, tensor in zip(inputs, body.inputs, strict=True):
        values.append(Value(item, tensor.dtype) if isinstance(item, str) else constant(item))
        if isinstance(item, str):
            dims = [f"{item}_{a}" if n is None else n for a, n in enumerate(tensor.dims or ())]
            declarations.append(declared(item, tensor.dtype, dims))
    results = _Conversion(cell_of).inline(g, body, values)
    types = [declared(n, t.dtype, t.dims) for n, t in zip(outputs, body.outputs, strict=True)]
    try:
        return g.model(g.graph(name, declarations, list(zip(results, types, strict=True))))
    except UnsupportedError as error:
        raise locate(UnimplementedError(f"an output cannot be exported: {error}.")) from None
