"""Traced functions in a saved model: how they are written, and what stands for them once loaded."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from eagerflow._src.core import nest, shapes
from eagerflow._src.core.dtypes import as_dtype
from eagerflow._src.core.errors import OpError, UnimplementedError, locate
from eagerflow._src.core.subgraph import replay_body
from eagerflow._src.core.tensor import Origin, SymbolicTensor, Tensor, with_origin
from eagerflow._src.core.tensor_shape import TensorShape
from eagerflow._src.core.tensor_spec import TensorSpec
from eagerflow._src.formats.graph_file import GraphDecoder, GraphEncoder, checked_dims
from eagerflow._src.formats.plain_data import item_at, require
from eagerflow._src.ops.arrays.gathering import IndexedSlices
from eagerflow._src.ops.ragged.tensor import RaggedTensor
from eagerflow._src.ops.sparse.tensor import SparseTensor
from eagerflow._src.tracing.concrete import ArgumentSpec, ConcreteFunction
from eagerflow._src.tracing.signature import SignatureError, conformed, describe_call, shown

_COMPOSITES: dict[str, Any] = {
    "IndexedSlices": IndexedSlices,
    "RaggedTensor": RaggedTensor,
    "SparseTensor": SparseTensor,
}
_ANY_ARGUMENTS = inspect.signature(lambda *args, **kwargs: None)
_Parameter = inspect.Parameter
_KINDS = [
    _Parameter.POSITIONAL_ONLY,
    _Parameter.POSITIONAL_OR_KEYWORD,
    _Parameter.VAR_POSITIONAL,
    _Parameter.KEYWORD_ONLY,
    _Parameter.VAR_KEYWORD,
]


class Signature(ConcreteFunction):
    """A function for serving: it takes tensors by name, and gives a dictionary of tensors."""

    def __init__(self, name: str, run: Callable[[Any], Any], specs: Mapping[str, Any]) -> None:
        arguments = ((), dict(specs))
        super().__init__(name, run, arguments, describe_call(arguments), _ANY_ARGUMENTS)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if len(args) == 1 and not kwargs and len(names := self.structured_input_signature[1]) == 1:
            return super().__call__(**dict.fromkeys(names, args[0]))
        return super().__call__(*args, **kwargs)


class LoadedFunction:
    """The saved traces of a function. It takes the arguments that any of them does."""

    def __init__(
        self, name: str, signature: inspect.Signature, traces: Sequence[ConcreteFunction]
    ) -> None:
        self.__name__, self.__signature__ = name, signature
        self.concrete_functions = sorted(traces, key=_generality)

    def _match(self, args: Any, kwargs: Any) -> tuple[ConcreteFunction, list[Any]]:
        bound = self.__signature__.bind(*args, **kwargs)
        bound.apply_defaults()
        arguments = (bound.args, bound.kwargs)
        call = describe_call(arguments)
        for trace in self.concrete_functions:
            if trace.key == call.key and all(map(shapes.covers, trace.dims, call.dims)):
                return trace, call.tensors
        for trace in self.concrete_functions:  # Then those that fit once values are converted.
            with suppress(OpError):
                fitted = conformed(arguments, trace.structured_input_signature, "")
                leaves = nest.flatten(fitted, expand_composites=True)
                return trace, [leaf for leaf in leaves if isinstance(leaf, Tensor | TensorSpec)]
        saved = "; ".join(t.pretty_printed_signature(False) for t in self.concrete_functions)
        message = (
            f"{self.__name__} was not saved for {shown(arguments)}. It has {saved or 'no trace'}."
        )
        raise locate(SignatureError(message))

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        trace, tensors = self._match(args, kwargs)
        return trace.call_flat(tensors)

    def get_concrete_function(self, /, *args: Any, **kwargs: Any) -> ConcreteFunction:
        """The trace for these arguments or specs. Without any, the only trace."""
        if not args and not kwargs and len(self.concrete_functions) == 1:
            return self.concrete_functions[0]
        return self._match(args, kwargs)[0]


def _generality(trace: ConcreteFunction) -> tuple[int, int]:
    return len(trace.dims), sum(99 if dims is None else dims.count(None) for dims in trace.dims)


class FunctionEncoder(GraphEncoder):
    """Adds the structures that functions take and give."""

    _trace: Any = None  # The one whose results are being encoded.

    def tagged(self, value: Any) -> tuple[str, Any]:
        if isinstance(value, TensorSpec):
            return "spec", [value.dims, value.dtype.name, value.name]
        if isinstance(value, TensorShape):
            return "shape", None if value.rank is None else value.as_list()
        if isinstance(value, Tensor) and self._trace is not None:
            # A probability keeps its logits, so that its logarithm stays finite.
            kind, axis, sources = value.origin or ("", 0, ())
            return "output", [[self._output(t) for t in (value, *sources)], [kind, axis]]
        composite = getattr(value, "value_type", type(value))
        if isinstance(value, nest.Composite) and composite in _COMPOSITES.values():
            return "composite", [composite.__name__, self.value(tuple(value.components()))]
        return super().tagged(value)

    def parameters(self, signature: inspect.Signature) -> list[Any]:
        encoded = []
        for parameter in signature.parameters.values():
            default = []  # One that is not plain data cannot be in a saved trace either.
            with suppress(UnimplementedError):
                default = [self.value(parameter.default)]
            encoded.append([parameter.name, _KINDS.index(parameter.kind), default])
        return encoded

    def trace(self, trace: ConcreteFunction) -> dict[str, Any]:
        if trace.graph.symbolic_captures:
            raise locate(UnimplementedError(f"{trace.name} uses tensors of another graph."))
        arguments, self._trace = self.value(trace.structured_input_signature), trace
        results, self._trace = self.value(trace.structured_outputs), None
        return {"arguments": arguments, "results": results, "body": self.body(trace.body)}

    def _output(self, tensor: Tensor) -> int:
        own = self._trace.graph.own(tensor)
        return next(n for n, output in enumerate(self._trace.body.outputs) if output is own)


class FunctionDecoder(GraphDecoder):
    """Undoes `FunctionEncoder`, by tracing the replay of each saved body."""

    _outputs: Sequence[Tensor] = ()

    def tagged(self, tag: str, content: Any) -> Any:
        match tag:
            case "spec":
                require(isinstance(content[2], str | None), "a tensor's name is not text")
                return TensorSpec(checked_dims(content[0]), as_dtype(content[1]), content[2])
            case "shape":
                return TensorShape(checked_dims(content))
            case "output":
                tensor, *sources = [item_at(self._outputs, number) for number in content[0]]
                if not sources:
                    return tensor
                return with_origin(tensor, Origin(*content[1], tuple(sources)))  # type: ignore[call-arg]
            case "composite":
                example, parts = object.__new__(_COMPOSITES[content[0]]), self.value(content[1])
                is_value = bool(self._outputs)
                return example.with_components(parts) if is_value else ArgumentSpec(example, parts)
        return super().tagged(tag, content)

    def parameters(self, encoded: Any) -> inspect.Signature:
        return inspect.Signature(
            [
                _Parameter(
                    name,
                    item_at(_KINDS, kind),
                    default=self.value(default[0]) if default else _Parameter.empty,
                )
                for name, kind, default in encoded
            ],
            __validate_parameters__=False,  # A default may have been left out.
        )

    def trace(
        self, name: str, encoded: Mapping[str, Any], signature: inspect.Signature | None
    ) -> ConcreteFunction:
        """A function's trace; or without a `signature`, a `Signature`."""
        body, arguments = self.body(encoded["body"]), self.value(encoded["arguments"])

        def run(symbolic: Any) -> Any:
            leaves = nest.flatten(symbolic, expand_composites=True)
            tensors = [leaf for leaf in leaves if isinstance(leaf, SymbolicTensor)]
            given, wanted = ([t.dtype for t in each] for each in (tensors, body.inputs))
            require(given == wanted, "a function's arguments do not fit its body")
            self._outputs = replay_body(body, tensors)
            try:
                return self.value(encoded["results"])
            finally:
                self._outputs = ()

        if signature is None:
            return Signature(name, run, arguments[1])
        return ConcreteFunction(name, run, arguments, describe_call(arguments), signature)
