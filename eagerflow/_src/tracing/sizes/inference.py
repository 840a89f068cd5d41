"""Works out the unknown sizes of a trace's tensors as extents, from those of its arguments."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from eagerflow._src.compiler.size_folding import folded_sizes
from eagerflow._src.core import shapes
from eagerflow._src.core.graph import PLACEHOLDER, Graph, Node, infer
from eagerflow._src.core.op import Effect, Spec
from eagerflow._src.core.partial_values import Shaped, known_attribute, python_value
from eagerflow._src.core.shapes import Dims
from eagerflow._src.core.tensor import Array, SymbolicTensor


class SizeInference:
    """A size that it cannot tell stays None."""

    def __init__(self, arguments: Mapping[SymbolicTensor, Dims]) -> None:
        self._dims = dict(arguments)
        self._values: dict[SymbolicTensor, Array] = {}  # Of small tensors of sizes.
        self._done: dict[Graph, int] = {}  # How many nodes of each have been followed.

    def dims_of(self, tensor: SymbolicTensor) -> Dims:
        graph, end = tensor.graph, tensor.op.position + 1
        for node in graph.nodes[self._done.get(graph, 0) : end]:
            self._done[graph] = node.position + 1
            try:
                self._follow(node)
            except Exception:  # Its rule takes no extents, or it will fail when it runs.
                continue
        return self._best_dims(tensor)

    def _best_dims(self, tensor: SymbolicTensor) -> Dims:
        found, own = self._dims.get(tensor), tensor.dims
        if found is None or own is None:
            return own if found is None else found
        return tuple(
            other if size is None else size for size, other in zip(own, found, strict=True)
        )

    def _value(self, tensor: SymbolicTensor) -> Array | None:
        is_whole = tensor.known is not None and not tensor.known.dtype.hasobject
        return tensor.known if is_whole else self._values.get(tensor)

    def _follow(self, node: Node) -> None:
        if node.op is PLACEHOLDER:
            (output,) = node.outputs
            outer = getattr(node.graph, "examples", {}).get(output)
            if isinstance(outer, SymbolicTensor):
                self._dims[output] = self.dims_of(outer)
                if outer in self._values:
                    self._values[output] = self._values[outer]
            return
        are_settled = [shapes.is_static(t.dims) and t.dtype.kind not in "iub" for t in node.outputs]
        if node.bodies or all(are_settled):
            return
        inputs = [Spec(self._best_dims(tensor), tensor.dtype) for tensor in node.inputs]
        attrs = node.attrs | {name: self._attribute(node.attrs[name]) for name in node.late}
        out = infer(node.op, inputs, attrs)
        specs = out if isinstance(out, list) else [out]
        self._dims.update(zip(node.outputs, [spec.dims for spec in specs], strict=True))
        arrays: list[Any] = [*map(self._value, node.inputs)]
        if node.op.reads_shape:
            arrays = [Shaped(s.dims or ()) if shapes.is_static(s.dims) else None for s in inputs]
        operands = arrays + [self._value(node.attrs[name]) for name in node.late]
        if node.effect is Effect.NONE and operands and all(x is not None for x in operands):
            values = folded_sizes(node.op, arrays, attrs, specs) or ()
            self._values.update(zip(node.outputs, map(np.asarray, values), strict=False))

    def _attribute(self, tensor: SymbolicTensor) -> Any:
        value = self._value(tensor)
        return known_attribute(tensor) if value is None else python_value(value)
