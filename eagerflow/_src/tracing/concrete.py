"""`ConcreteFunction`: one trace of a Python function, and the running of it."""

from __future__ import annotations

import copy
import functools
import inspect
import itertools
import re
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from eagerflow._src.compiler.executable import Executable
from eagerflow._src.compiler.segment import Segment
from eagerflow._src.core import nest
from eagerflow._src.core.caching import cached_property
from eagerflow._src.core.context import state
from eagerflow._src.core.convert import convert
from eagerflow._src.core.dispatch import out_of_scope
from eagerflow._src.core.errors import DTypeError, locate
from eagerflow._src.core.graph import Body, Node
from eagerflow._src.core.op import Spec
from eagerflow._src.core.subgraph import FunctionGraph, replay_body
from eagerflow._src.core.tensor import (
    Array,
    EagerTensor,
    Origin,
    SymbolicTensor,
    Tensor,
    with_origin,
)
from eagerflow._src.core.tensor_spec import TensorSpec, TypeSpec
from eagerflow._src.core.variable import Variable
from eagerflow._src.tracing.guards.watching import unobserved
from eagerflow._src.tracing.signature import (
    ByIdentity,
    Call,
    SignatureError,
    conformed,
    named_arguments,
    shown,
    tensors_in,
    trace_key_of,
    value_key,
)

# Told of each call that is made outside a graph while something records.
CALL_LISTENERS: list[Callable[[ConcreteFunction], None]] = []
_ANY_ARGUMENTS = inspect.signature(lambda *args, **kwargs: None)


def _with_sources(template: Any, tensors: Iterator[Any]) -> Any:
    """The next of `tensors`. If `template` is a probability, those it was made from follow."""
    tensor, origin = next(tensors), getattr(template, "origin", None)
    if origin is None:
        return tensor
    sources = tuple(itertools.islice(tensors, len(origin.sources)))
    return with_origin(tensor, Origin(origin.kind, origin.axis, sources))


def _wrapper(places: Iterator[int], output: Tensor | None) -> Callable[[Sequence[Array]], Any]:
    """Makes a leaf of a function's result, whose arrays are at the next of `places`."""
    if output is None:
        return lambda arrays: None
    place, dtype = next(places), output.dtype
    if output.origin is None:
        return lambda arrays: EagerTensor(arrays[place], dtype)
    kind, axis, sources = output.origin
    others = [(next(places), source.dtype) for source in sources]
    return lambda arrays: with_origin(
        EagerTensor(arrays[place], dtype),
        Origin(kind, axis, tuple([EagerTensor(arrays[n], dtype) for n, dtype in others])),
    )


def _as_output(value: Any) -> Tensor | None:
    if value is None or isinstance(value, Node):
        return None
    try:
        return convert(value)
    except DTypeError:
        if hasattr(type(value), "__tf_tensor__"):
            raise
        raise DTypeError(
            f"a traced function must return tensors, or structures of them; got {value!r:.80}."
        ) from None


def as_outputs(result: Any) -> Any:
    """What a Python function returned, with tensors for leaves."""
    return nest.map_structure(_as_output, result, expand_composites=True)


def _specs(value: Any, name: str | None, dims: Iterator[Any]) -> Any:
    """What a trace remembers of an argument: no tensors, and no object that could be freed."""
    if (found := tensors_in(value)) is not None:
        own = [next(dims) for _ in found][0]  # noqa: RUF015
        return TensorSpec(
            own, found[0].dtype, (isinstance(value, TensorSpec) and value.name) or name
        )
    items = nest.children(value, expand_composites=True)
    if items is None:
        is_held = isinstance(value, Variable) or isinstance(value_key(value), ByIdentity)
        return ByIdentity(value) if is_held else value
    specs = [_specs(item, name, dims) for item in items]
    if nest.is_nested(value):
        return nest.rebuild(value, specs)
    return value if isinstance(value, TypeSpec) else ArgumentSpec(value, specs)


class ArgumentSpec(TypeSpec, nest.Composite):
    """The spec of a composite argument, such as a sparse tensor."""

    def __init__(self, example: nest.Composite, specs: Sequence[Any]) -> None:
        self.value_type, self._example, self._specs = type(example), example, tuple(specs)
        self.trace_key = trace_key_of(example)

    def components(self) -> tuple[Any, ...]:
        return self._specs

    def with_components(self, components: Sequence[Any]) -> Any:
        return self._example.with_components(components)

    def __repr__(self) -> str:
        return f"{self.value_type.__name__}Spec{shown(self._specs)}"


def _resolved(leaf: Any) -> Any:
    return leaf.target() if isinstance(leaf, ByIdentity) else leaf


class TracedGraph(FunctionGraph):
    """The graph of a concrete function."""

    is_rare = False  # It is one of many that differ only in shapes.
    add = unobserved(FunctionGraph.add)  # Most of a trace's time goes here.

    def as_graph_def(self) -> Any:
        """The nodes, as TensorFlow's `GraphDef` message."""
        from eagerflow._src.formats.graph_def import to_graph_def  # Loads protobuf.

        return to_graph_def(self)


class ConcreteFunction:
    """A graph, traced for arguments of given dtypes and shapes.

    It holds the Python values that the trace read. Only `Function` notices when they change.
    """

    kept: Sequence[Variable] = ()

    def __init__(
        self,
        name: str,
        run: Callable[[Any], Any],
        arguments: Any,
        call: Call,
        signature: inspect.Signature | None = None,
    ) -> None:
        """Trace `run(arguments)`, with a placeholder in place of each of the call's tensors.

        With a `signature`, the arguments are the `(args, kwargs)` of a call bound to it.
        """
        self.name, self.key, self.dims = name, call.key, call.dims
        self.signature = signature or _ANY_ARGUMENTS
        args, kwargs = arguments if signature else ((arguments,), {})
        remaining = iter(call.dims)
        self._count = len(args)
        self._parameters: dict[str, Any] = {}
        names: list[str] = []
        for label, value in named_arguments(self.signature, args, kwargs):
            self._parameters[label] = spec = _specs(value, label, remaining)
            for leaf, found in zip(*[nest.flatten(s, True) for s in (spec, value)], strict=True):
                names += [leaf.name for _ in tensors_in(found) or ()]
        self.graph = graph = TracedGraph(name)
        with graph.tracing():
            for tensor, dims, label in zip(call.tensors, call.dims, names, strict=True):
                label = re.sub(r"^[^A-Za-z0-9]+|[^A-Za-z0-9_.]", "", label or "") or "argument"
                parameter = graph.parameter(Spec(dims, tensor.dtype), label)
                if isinstance(tensor, Tensor):
                    graph.examples[parameter] = tensor
            inputs = iter(graph.inputs)

            def symbolic(leaf: Any) -> Any:
                return leaf if tensors_in(leaf) is None else _with_sources(leaf, inputs)

            result = run(nest.map_structure(symbolic, arguments, expand_composites=True))
        graph.examples.clear()
        self._finish(result)

    def _finish(self, result: Any) -> None:
        with (graph := self.graph).tracing():
            self.structured_outputs = as_outputs(result)
            self._leaves = nest.flatten(self.structured_outputs, expand_composites=True)
            graph.outputs = [graph.own(t) for leaf in self._leaves for t in tensors_in(leaf) or ()]
        self.body = graph.body()
        self._captured = [outer for outer, _ in graph.symbolic_captures]
        # The function's result, from the arrays of the graph's outputs.
        self.wrap = nest.builder(
            self.structured_outputs, functools.partial(_wrapper, itertools.count()), True
        )

    @cached_property
    def executable(self) -> Executable:
        executable = Executable(self.body)
        for step in executable.steps if self.graph.is_rare else ():
            if isinstance(step, Segment):
                step.prices.expect_few_calls()
        return executable

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Run on arguments like those traced. Those that were Python values may be left out."""
        names = list(self._parameters)
        if len(args) > self._count or kwargs.keys() & names[: len(args)]:
            raise locate(SignatureError(f"too many arguments for {self._header()}."))
        given = dict(zip(names, args, strict=False)) | kwargs
        tensors: list[Tensor] = []
        for name, spec in self._specs_by_name().items():
            leaves = nest.flatten(spec, expand_composites=True)
            alias = spec.name if isinstance(spec, TensorSpec) and name not in given else name
            if alias in given:
                value = conformed(given.pop(alias), spec, f"argument {name} of {self.name}")
                tensors += [t for t in nest.flatten(value, True) if isinstance(t, Tensor)]
            elif any(isinstance(leaf, TensorSpec) for leaf in leaves):
                raise locate(SignatureError(f"{self._header()} needs the argument {name}."))
        if given:
            raise locate(SignatureError(f"{self._header()} has no argument {min(given)}."))
        return self.call_flat(tensors)

    def _specs_by_name(self) -> dict[str, Any]:
        return {n: nest.map_structure(_resolved, spec) for n, spec in self._parameters.items()}

    @property
    def structured_input_signature(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The `(args, kwargs)` that were traced, with a spec in place of each tensor."""
        pairs = list(self._specs_by_name().items())
        return tuple(spec for _, spec in pairs[: self._count]), dict(pairs[self._count :])

    @property
    def inputs(self) -> list[SymbolicTensor]:
        return list(self.body.inputs)

    @property
    def outputs(self) -> list[SymbolicTensor]:
        return list(self.body.outputs)

    @property
    def output_shapes(self) -> Any:
        return nest.map_structure(lambda t: getattr(t, "shape", None), self.structured_outputs)

    @property
    def output_dtypes(self) -> Any:
        return nest.map_structure(lambda t: getattr(t, "dtype", None), self.structured_outputs)

    @property
    def captured_inputs(self) -> list[Tensor]:
        return [outer for outer, _ in self.graph.captures]

    @property
    def variables(self) -> tuple[Variable, ...]:
        """The variables that the graph reads, in order of creation."""
        graphs = dict.fromkeys([self.graph, *[node.graph for node in self.body.all_nodes()]])
        found = {uid: v for graph in graphs for uid, v in graph.variables_used.items()}
        return tuple(found[uid] for uid in sorted(found))

    @property
    def trainable_variables(self) -> tuple[Variable, ...]:
        return tuple(variable for variable in self.variables if variable.trainable)

    def add_to_graph(self, g: Any = None) -> None:
        """Does nothing: a call copies the function's nodes into the graph that makes it."""

    add_gradient_functions_to_graph = add_to_graph

    def _header(self) -> str:
        listed = ", ".join(f"{name}: {shown(s)}" for name, s in self._specs_by_name().items())
        return f"{self.name}({listed})"

    def pretty_printed_signature(self, verbose: bool = True) -> str:
        """The name and arguments; if `verbose`, the results too."""
        return self._header() + (f" -> {shown(self.structured_outputs)}" if verbose else "")

    def __repr__(self) -> str:
        return f"<ConcreteFunction {self.pretty_printed_signature()}>"

    def with_inputs(self, constants: Sequence[SymbolicTensor]) -> ConcreteFunction:
        """A copy whose `call_flat` takes values for these constants after the arguments."""
        other, count = copy.copy(self), len(self.graph.inputs)
        dropped = {constant.op for constant in constants}
        other.body = Body(
            [node for node in self.body.nodes if node not in dropped],
            [*self.body.inputs[:count], *constants, *self.body.inputs[count:]],
            self.body.outputs,
        )
        vars(other).pop("executable", None)
        return other

    def with_outputs(self, tensors: list[Tensor]) -> ConcreteFunction:
        """A copy that gives a pair: the result, and these tensors."""
        other, outputs = copy.copy(self), self.graph.outputs
        other._finish((self.structured_outputs, tensors))
        self.graph.outputs = outputs
        return other

    def loosen_variables(self) -> None:
        """Let them die, so that the trace can be dropped then. Those in `kept` stay."""
        for graph in {
            self.graph,
            *[node.graph for node in Body(self.graph.nodes, [], []).all_nodes()],
        }:
            graph.variables_used = weakref.WeakValueDictionary(graph.variables_used)

    def call_flat(self, operands: Sequence[Any]) -> Any:
        """Run on the tensors or arrays of a matching call."""
        if state.graph is None and not (state.recorders or self._captured):
            entry = self.executable.entry
            arrays = (entry.away if state.is_away else entry.call)(*operands)
            if type(arrays) is tuple:
                return self.wrap(arrays)
        tensors = [*map(convert, operands), *self._captured]
        if state.graph is not None or state.recorders:
            for listener in CALL_LISTENERS if state.graph is None else ():
                listener(self)
            return self._packed(replay_body(self.body, tensors))
        for tensor in tensors:
            if isinstance(tensor, SymbolicTensor):
                raise out_of_scope(tensor)
        return self.wrap(self.executable.run([tensor.array for tensor in tensors]))

    def _packed(self, tensors: Sequence[Tensor]) -> Any:
        remaining = iter(tensors)
        leaves = [None if leaf is None else _with_sources(leaf, remaining) for leaf in self._leaves]
        return nest.pack_sequence_as(self.structured_outputs, leaves, expand_composites=True)
