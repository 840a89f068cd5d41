"""`ConcreteFunction`: one trace of a Python function, and the running of it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

from eagerflow.compiler.executable import Executable
from eagerflow.core import nest
from eagerflow.core.context import state
from eagerflow.core.convert import convert
from eagerflow.core.dispatch import out_of_scope
from eagerflow.core.errors import DTypeError
from eagerflow.core.graph import Node
from eagerflow.core.op import Spec
from eagerflow.core.subgraph import FunctionGraph, replay_body
from eagerflow.core.tensor import Array, EagerTensor, SymbolicTensor, Tensor, with_origin
from eagerflow.tracing.signature import Call, tensors_in


def _with_sources(template: Any, tensors: Iterator[Any]) -> Any:
    """The next of `tensors`. If `template` is a probability, those it was made from follow."""
    tensor, origin = next(tensors), getattr(template, "origin", None)
    if origin is None:
        return tensor
    return with_origin(
        tensor, origin._replace(sources=tuple(next(tensors) for _ in origin.sources))
    )


def _as_output(value: Any) -> Tensor | None:
    if value is None or isinstance(value, Node):
        return None
    try:
        return convert(value)
    except DTypeError:
        raise DTypeError(
            f"a traced function must return tensors, or structures of them; got {value!r:.80}."
        ) from None


class ConcreteFunction:
    """A graph, traced for arguments of given dtypes and shapes."""

    def __init__(self, name: str, run: Callable[[Any], Any], arguments: Any, call: Call) -> None:
        """Trace `run(arguments)`, with a placeholder in place of each of the call's tensors."""
        self.name, self.key, self.dims = name, call.key, call.dims
        self.graph = graph = FunctionGraph(name)
        with graph.tracing():
            for tensor, dims in zip(call.tensors, call.dims, strict=True):
                parameter = graph.parameter(Spec(dims, tensor.dtype))
                if isinstance(tensor, Tensor):
                    graph.examples[parameter] = tensor
            inputs = iter(graph.inputs)

            def symbolic(leaf: Any) -> Any:
                return leaf if tensors_in(leaf) is None else _with_sources(leaf, inputs)

            result = run(nest.map_structure(symbolic, arguments, expand_composites=True))
            self.structured_outputs = nest.map_structure(_as_output, result, expand_composites=True)
            self._leaves = nest.flatten(self.structured_outputs, expand_composites=True)
            graph.outputs = [graph.own(t) for leaf in self._leaves for t in tensors_in(leaf) or ()]
        graph.examples.clear()
        self.body = graph.body()
        self._dtypes = [output.dtype for output in graph.outputs]
        self._is_one_tensor = isinstance(self.structured_outputs, Tensor) and len(self._dtypes) == 1

    @cached_property
    def executable(self) -> Executable:
        return Executable(self.body)

    def call_flat(self, tensors: Sequence[Tensor]) -> Any:
        """Run on the tensors of a matching call."""
        tensors = [*tensors, *[outer for outer, _ in self.graph.symbolic_captures]]
        if state.graph is not None or state.recorders:
            return self._packed(replay_body(self.body, tensors))
        for tensor in tensors:
            if isinstance(tensor, SymbolicTensor):
                raise out_of_scope(tensor)
        return self.wrap(self.executable.run([tensor.array for tensor in tensors]))

    def wrap(self, arrays: Sequence[Array]) -> Any:
        """The function's result, from the arrays of the graph's outputs."""
        if self._is_one_tensor:
            return EagerTensor(arrays[0], self._dtypes[0])
        return self._packed(list(map(EagerTensor, arrays, self._dtypes)))

    def _packed(self, tensors: Sequence[Tensor]) -> Any:
        remaining = iter(tensors)
        leaves = [None if leaf is None else _with_sources(leaf, remaining) for leaf in self._leaves]
        return nest.pack_sequence_as(self.structured_outputs, leaves, expand_composites=True)
