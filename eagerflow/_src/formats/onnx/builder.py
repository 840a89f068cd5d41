"""Builds an ONNX graph from calls such as `g.Add(x, 1)`."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from eagerflow._src.core import dtypes
from eagerflow._src.core.dtypes import OF_NUMPY, DType
from eagerflow._src.core.op import Typed
from eagerflow._src.core.shapes import Dims
from eagerflow._src.core.tensor import Array

OPSET = 19
Converter = Callable[..., Any]

_MOST_BYTES = (1 << 31) - (1 << 24)  # A protobuf message holds 2 GB.
_TESTS = {"Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "IsNaN", "IsInf"}
_INDICES = {"Shape", "Size", "ArgMax", "ArgMin", "NonZero"}


class UnsupportedError(Exception):
    """A converter cannot express this use of its op."""


@dataclass(eq=False)
class Value:
    """A tensor of the ONNX graph. A constant only gets a name once a node uses it."""

    name: str
    dtype: DType
    dims: Dims = None
    array: Array | None = None
    # A random key with no value: the runtime draws from a generator of its own instead.
    is_stream_key: bool = False

    @property
    def rank(self) -> int:
        if self.dims is None:
            raise UnsupportedError("the rank of its input is unknown; use ensure_shape")
        return len(self.dims)


def constant(value: Any, dtype: DType | None = None) -> Value:
    array = np.asarray(value, None if dtype is None else dtype.numpy)
    return Value("", OF_NUMPY[array.dtype], array.shape, array)


def static(attribute: Any, role: str) -> Any:
    """An attribute that ONNX needs to know when the model is written."""
    if isinstance(attribute, Value):
        raise UnsupportedError(f"its {role} is not a constant")
    return attribute


def element_type(dtype: DType) -> int:
    return int(helper.np_dtype_to_tensor_dtype(dtype.numpy))


def declared(name: str, dtype: DType, dims: Any) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, element_type(dtype), dims)


def _require_types(op_type: str, inputs: Sequence[Value | None]) -> None:
    formals = onnx.defs.get_schema(op_type, OPSET).inputs
    for value, formal in zip(inputs, formals, strict=False):
        if value is not None:
            name = onnx.TensorProto.DataType.Name(element_type(value.dtype)).lower()
            if f"tensor({name})" not in formal.types:
                raise UnsupportedError(f"ONNX's {op_type} does not take {value.dtype.name}")


@dataclass
class _Model:
    """What a graph shares with its subgraphs."""

    numbers: Iterator[int] = field(default_factory=itertools.count)
    initializers: list[onnx.TensorProto] = field(default_factory=list)
    size: int = 0


class Builder:
    """Each ONNX operator is a method. Numbers take the first input's dtype; lists are int64."""

    def __init__(self, outer: Builder | None = None) -> None:
        self._model: _Model = outer._model if outer else _Model()
        self._nodes: list[onnx.NodeProto] = []
        self.label = ""  # Starts the names of new values.
        self.out: Sequence[Typed] = ()  # The outputs of the node that is being converted.

    def __getattr__(self, op_type: str) -> Callable[..., Value]:
        return functools.partial(self._add_one, op_type)

    def new_value(self, dtype: DType, dims: Dims = None) -> Value:
        return Value(f"{self.label}:{next(self._model.numbers)}:", dtype, dims)

    def _name_of(self, value: Value | None) -> str:
        if value is not None and value.is_stream_key:
            raise UnsupportedError("ONNX has no such random op")
        if value is not None and value.array is not None and not value.name:
            self._model.size += value.array.nbytes
            if self._model.size > _MOST_BYTES:
                raise UnsupportedError("the model's weights pass ONNX's limit of 2 GB")
            value.name = self.new_value(value.dtype).name
            self._model.initializers.append(numpy_helper.from_array(value.array, value.name))
        return "" if value is None else value.name

    def add(self, op_type: str, inputs: Sequence[Any], outputs: list[Value], **attrs: Any) -> Any:
        """A node with these outputs, which it gives back."""
        values = [constant(x, dtypes.int64) if isinstance(x, list | tuple) else x for x in inputs]
        _require_types(op_type, values)
        names = list(map(self._name_of, values)), [output.name for output in outputs]
        # ONNX Runtime 1.20 names the nodes that it fuses after these, and refuses equal names.
        self._nodes.append(helper.make_node(op_type, *names, name=outputs[0].name, **attrs))
        return outputs

    def _add_one(
        self, op_type: str, *inputs: Any, dtype: DType | None = None, **attrs: Any
    ) -> Value:
        operands = inputs[1:] if op_type == "Where" else inputs
        like = next((x.dtype for x in operands if isinstance(x, Value)), dtypes.int64)
        values = [constant(x, like) if isinstance(x, int | float) else x for x in inputs]
        usual = dtypes.bool_ if op_type in _TESTS else dtypes.int64 if op_type in _INDICES else like
        self.add(op_type, values, [output := self.new_value(dtype or usual)], **attrs)
        return output

    def cast(self, x: Value, dtype: DType) -> Value:
        if x.dtype is dtype:
            return x
        result = self.Cast(x, to=element_type(dtype), dtype=dtype)
        result.dims = x.dims
        return result

    def int64(self, x: Any) -> Value:
        """Indices, or an attribute that may be late."""
        return self.cast(x, dtypes.int64) if isinstance(x, Value) else constant(x, dtypes.int64)

    def vector(self, *parts: Any) -> Value:
        """Scalars and vectors of integers, joined."""
        if not any(isinstance(part, Value) for part in parts):
            return constant([n for part in parts for n in np.ravel(part)], dtypes.int64)
        flat = [
            self.Reshape(self.int64(part), [-1]) if isinstance(part, Value) else self.vector(part)
            for part in parts
        ]
        return flat[0] if len(flat) == 1 else self.Concat(*flat, axis=0)

    def reshape(self, x: Value, shape: Any) -> Value:
        """A size of 0 means 0."""
        return self.Reshape(x, self.vector(shape), allowzero=1)

    def graph(
        self, name: str, inputs: Sequence[Any], outputs: Sequence[tuple[Value, Any]]
    ) -> onnx.GraphProto:
        """The nodes so far. `inputs` are declarations, and each output is paired with its own."""
        for value, declaration in outputs:
            self.add("Identity", [value], [Value(declaration.name, value.dtype)])
        return helper.make_graph(self._nodes, name, inputs, [pair[1] for pair in outputs])

    def subgraph(self, inputs: Sequence[Value], outputs: Sequence[Value]) -> onnx.GraphProto:
        """The nodes so far, as a branch or the body of a loop."""
        results = [(x, declared(self.new_value(x.dtype).name, x.dtype, None)) for x in outputs]
        return self.graph("body", [declared(x.name, x.dtype, x.dims) for x in inputs], results)

    def model(self, graph: onnx.GraphProto) -> onnx.ModelProto:
        graph.initializer.extend(self._model.initializers)
        opsets = [helper.make_opsetid("", OPSET)]
        return helper.make_model_gen_version(graph, opset_imports=opsets, producer_name="eagerflow")


def direct(op_type: str, **attrs: Any) -> Converter:
    """The converter of an op that ONNX has as it is."""
    return lambda g, *inputs: getattr(g, op_type)(*inputs, **attrs)
