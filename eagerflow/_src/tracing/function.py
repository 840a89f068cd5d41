"""`@function`: picks or makes the trace for each call."""

from __future__ import annotations

import functools
import inspect
import traceback
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, overload

import numpy as np

from eagerflow._src.compiler import tiers
from eagerflow._src.core import nest, shapes
from eagerflow._src.core.context import state
from eagerflow._src.core.convert import convert
from eagerflow._src.core.entries import Entry
from eagerflow._src.core.errors import OperatorNotAllowedInGraphError
from eagerflow._src.core.forking import lock_freed_by_fork
from eagerflow._src.core.profiling import timing
from eagerflow._src.core.settings import settings
from eagerflow._src.core.source import signature_of
from eagerflow._src.core.tensor import EagerTensor, Tensor
from eagerflow._src.core.tensor_shape import TensorShape
from eagerflow._src.core.tensor_spec import TensorSpec, TypeSpec
from eagerflow._src.tracing.autograph import conversion
from eagerflow._src.tracing.autograph.calls import converted
from eagerflow._src.tracing.concrete import ConcreteFunction, as_outputs
from eagerflow._src.tracing.explaining import explanation
from eagerflow._src.tracing.guards.recording import active
from eagerflow._src.tracing.methods import BoundFunction, WeakMethod
from eagerflow._src.tracing.retracing import History, warn_of_draw
from eagerflow._src.tracing.signature import (
    Call,
    SignatureError,
    conformed,
    describe_call,
    named_arguments,
    quick_key,
    tensors_in,
)
from eagerflow._src.tracing.sizes.generalising import (
    OpenSizes,
    Spot,
    UnknownSizeError,
    changing_spots,
)
from eagerflow._src.tracing.traces import Runner, Trace, Traces

if TYPE_CHECKING:
    from eagerflow._src.tracing.typed_function import Decorator, Parameters, Result, TypedFunction

_MOST_ROUTES = 1024
_UNREPEATABLE = "state that it advances, or a debugger,", "as traced", "not"


class Options(NamedTuple):
    """The arguments of `function` that have an effect."""

    input_signature: tuple[Any, ...] | None = None
    autograph: bool = True
    reduce_retracing: bool = False


class Function:
    """A Python function that runs as a graph, traced once for each kind of arguments."""

    def __init__(self, python_function: Callable[..., Any], options: Options | None = None) -> None:
        if not callable(python_function):
            raise TypeError(f"function needs something callable, got {python_function!r:.80}")
        functools.update_wrapper(self, python_function, updated=())
        self.python_function, self._options = python_function, options or Options()
        self.name = getattr(python_function, "__name__", type(python_function).__name__)
        self._signature = signature_of(python_function)
        parameters = self._signature.parameters.values()
        self._positions = {
            p.name: n for n, p in enumerate(parameters) if p.kind is p.POSITIONAL_OR_KEYWORD
        }
        self._has_defaults = any(p.default is not p.empty for p in parameters)
        self._traces = Traces()
        self._history = History(self.name)
        self._rigid: set[Spot] = set()  # The sizes that Python has acted on.
        self._bound: dict[int, Function] = {}
        self._lock = lock_freed_by_fork()
        # What earlier calls found out, so that later ones need not bind and describe arguments.
        self._routes: dict[Hashable, Runner] = {}
        # The last of those, if its call had only tensors: native code checks such by itself.
        self._recent: tuple[Callable[[], Any], Entry, Callable[..., Any]] | None = None

    def _decorate(self, decorator: Callable[..., Any]) -> None:
        """Wrap the Python function before its first trace, as Sonnet does with methods."""
        self.python_function = decorator(self.python_function)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Finds a trace, and runs it by `call_flat`, whose first step is repeated here."""
        if settings.functions_run_eagerly:
            return self.python_function(*args, **kwargs)
        recent = self._recent
        if (is_away := state.may_detour or state.recorders) and (
            state.graph is not None or state.recorders
        ):
            return self._call(args, kwargs)
        if recent is not None and not kwargs and (hidden := recent[0]()) is not None:
            arrays = (recent[1].away if is_away else recent[1].call)(*args + hidden)
            if type(arrays) is tuple:
                return recent[2](arrays)
        key: list[Any] = [tuple(kwargs)] if kwargs else []
        operands: list[Any] = []
        quick_key(args, key, operands)
        for name in sorted(kwargs, key=self._place) if len(kwargs) > 1 else kwargs:
            quick_key((kwargs[name],), key, operands)
        runner = self._routes.get(route := tuple(key))
        if runner is None or (hidden := runner[0]()) is None:
            return self._call(args, kwargs, route, operands)
        operands += hidden
        return runner[1].call_flat(operands)

    def _place(self, name: str) -> tuple[int, str]:
        """Orders keywords as binding does."""
        return self._positions.get(name, len(self._signature.parameters)), name

    def _call(self, args: Any, kwargs: Any, route: Hashable = None, operands: Any = ()) -> Any:
        """The whole way, after which `route` may lead straight to the trace."""
        arguments = self._bind(args, kwargs)
        call = self._describe(arguments)
        if any(isinstance(tensor, TensorSpec) for tensor in call.tensors):
            raise TypeError(f"{self.name} got a TensorSpec; pass it to get_concrete_function")
        if state.sizes is not None and self.input_signature is None and not _are_static(call):
            # Only the trace around this call knows the sizes.
            args, kwargs = nest.map_structure(_as_tensor, arguments)
            return as_outputs(converted(self._called, self._options.autograph)(*args, **kwargs))
        with self._lock:
            trace, hidden = self._trace_for(arguments, call)
            # Defaults, and conversion to the input signature, can add or change tensors.
            is_direct = route is not None and hidden is not None and not trace.moves.list
            if is_direct and self._are_same(operands, call.tensors):
                if len(self._routes) >= _MOST_ROUTES:
                    self._routes.clear()
                check, later = self._routes[route] = trace.runner
                is_flat = not kwargs and len(args) == len(operands) and all(map(_is_operand, args))
                if is_flat and later.executable.whole:
                    self._recent = (check, later.executable.entry, later.wrap)
        return trace.run(arguments, call.tensors, hidden)

    @staticmethod
    def _are_same(operands: Sequence[Any], tensors: Sequence[Tensor]) -> bool:
        return len(operands) == len(tensors) and all(
            convert(given).dtype is tensor.dtype
            for given, tensor in zip(operands, tensors, strict=True)
        )

    def _bind(self, args: Any, kwargs: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
        if self._has_defaults:  # They may have been replaced.
            self._signature = signature_of(self.python_function)
        try:
            bound = self._signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{self.name}(): {error}") from None
        given = len(bound.arguments)
        bound.apply_defaults()
        args, specs = bound.args, self.input_signature
        if specs is None:
            return args, bound.kwargs
        if len(args) < len(specs) or given > len(specs):
            raise SignatureError(f"the input_signature of {self.name} has {len(specs)} arguments.")
        fitted = [
            conformed(value, spec, f"argument {name} of {self.name}")
            for (name, value), spec in zip(
                named_arguments(self._signature, args, {}), specs, strict=False
            )
        ]
        return (*fitted, *args[len(specs) :]), bound.kwargs

    def _describe(self, arguments: Any) -> Call:
        """With an input signature, the key and shapes are its own, and the tensors the call's."""
        if self.input_signature is None:
            return describe_call(arguments)
        call = describe_call(self._with_specs(arguments))
        leaves = nest.flatten(arguments, expand_composites=True)
        count = len(nest.flatten(arguments[0][: len(self.input_signature)], True))
        tensors = [leaf for leaf in leaves[:count] if tensors_in(leaf)]
        tensors += describe_call(leaves[count:]).tensors
        return call._replace(tensors=tensors)

    def _with_specs(self, arguments: Any) -> Any:
        specs = self.input_signature or ()
        return (*specs, *arguments[0][len(specs) :]), arguments[1]

    def _trace_for(self, arguments: Any, call: Call, exactly: bool = False) -> tuple[Trace, Any]:
        """The trace to run for this call, and its hidden inputs; None for those if it is new."""
        stale = None
        for trace in self._traces.matching(call, exactly):
            hidden = trace.hidden_inputs()
            if hidden is not None and (not exactly or trace.holds(hidden)):
                if active.recording:
                    trace.guards.report_to(active.recording)
                return trace, hidden
            stale = stale or (trace if hidden is None else None)
        named = named_arguments(self._signature, *self._with_specs(arguments))
        self._history.note(named, (stale.guards.change() or _UNREPEATABLE) if stale else None)
        if self._options.reduce_retracing and not exactly:
            call = _relaxed(call, self._traces.shapes_for(call))
        general = None if exactly else self._general_trace(arguments, call)
        first = later = general or self._trace(arguments, call)
        if first.concrete.graph.new_variables and first.moves.are_set_ups:
            # Code that makes variables usually takes another path from then on.
            later = self._trace(arguments, call)
            later.moves.undo(only_tensors=False)
            if later.concrete.graph.new_variables:
                raise ValueError(
                    f"{self.name} makes a new variable on every call. Make it once, outside "
                    "the function or on its first call."
                )
        is_rare = tiers.is_trace_rare(len(self._traces.shapes_for(call)))
        later.concrete.graph.is_rare = is_rare and general is None
        self._traces.add(later)
        self._routes.clear()
        self._recent = None
        if not later.concrete.graph.new_variables:
            warn_of_draw(self.name, later.draw)
        if exactly:
            return later, None
        return first, first.runner.check() if first is later and not first.moves.list else None

    def _general_trace(self, arguments: Any, call: Call) -> Trace | None:
        """One that also serves other sizes, if they keep changing and Python lets it."""
        earlier = self._traces.shapes_for(call)
        if not tiers.is_general_trace_due(len(earlier)) or not _are_static(call):
            return None
        if (
            state.graph is not None
            or TensorShape.size_class
            or not all(map(_is_plain, self._traces))
        ):
            return None
        if not (spots := changing_spots(call.dims, earlier, self._rigid)):
            return None
        sizes = OpenSizes(call.dims, spots)
        try:
            trace = self._trace(arguments, call._replace(dims=sizes.dims), sizes)
        except (Exception, UnknownSizeError):  # A true fault shows in the trace for these sizes.
            trace = None
        admits = sizes.close()
        if (
            trace
            and trace.is_reusable
            and not (trace.moves.list or trace.concrete.graph.new_variables)
        ):
            trace.admits = admits
            self._rigid |= sizes.acted_on
            return trace
        if trace is not None:
            trace.moves.undo(only_tensors=False)
        self._rigid.update(spots)
        return None

    @property
    def _called(self) -> Any:
        called = self.python_function
        return called.bound() if isinstance(called, WeakMethod) else called

    def _trace(self, arguments: Any, call: Call, sizes: OpenSizes | None = None) -> Trace:
        own = weakref.ref(self)

        def forget(trace: Trace, label: str) -> None:
            if (function := own()) is not None:
                function._traces.drop(trace)
                function._routes, function._recent, function._history.lost = {}, None, label

        self._history.count += 1
        try:
            arguments, converts = self._with_specs(arguments), self._options.autograph
            with timing("trace", self.name):
                trace = Trace(
                    self.name,
                    self._called,
                    arguments,
                    call,
                    self._signature,
                    converts,
                    forget,
                    sizes,
                )
        except OperatorNotAllowedInGraphError as error:
            _advise(error)
            raise
        trace.concrete.loosen_variables()
        return trace

    def get_concrete_function(self, /, *args: Any, **kwargs: Any) -> ConcreteFunction:
        """The trace for these arguments, which may hold specs in place of tensors."""
        if self.input_signature is not None and not args and not kwargs:
            args = self.input_signature
        arguments = nest.map_structure(_without_origin, self._bind(args, kwargs))
        with self._lock:
            trace = self._trace_for(arguments, self._describe(arguments), True)[0]
            trace.moves.undo(only_tensors=True)
        trace.concrete.kept = trace.concrete.variables
        return trace.concrete

    def explain(self, /, *args: Any, **kwargs: Any) -> str:
        """What the function becomes for these arguments. None of its effects happen."""
        call = self._describe(arguments := self._bind(args, kwargs))
        with self._lock:
            trace = self._trace_for(arguments, call)[0]
            trace.moves.undo(only_tensors=False)
            hidden = trace.hidden_inputs()
        return explanation(trace, self._history, call.tensors, hidden)

    @property
    def input_signature(self) -> tuple[Any, ...] | None:
        return self._options.input_signature

    def concrete_functions(self) -> list[ConcreteFunction]:
        """The traces that are kept, oldest first."""
        return [trace.concrete for trace in self._traces]

    def experimental_get_tracing_count(self) -> int:
        """How many times the Python function has been traced."""
        return self._history.count

    def pretty_printed_concrete_signatures(self, verbose: bool = True) -> str:
        """The signature of each trace."""
        return "\n\n".join(f.pretty_printed_signature(verbose) for f in self.concrete_functions())

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        """As a method, each instance has traces of its own, which last as long as it does."""
        if instance is None:
            return self
        bound = self._bound.get(id(instance))
        if bound is None:
            method = WeakMethod(self.python_function, instance)
            bound = self._bound[id(instance)] = Function(method, self._options)
            weakref.finalize(instance, self._bound.pop, id(instance), None)
        return BoundFunction(bound, instance)

    def __reduce__(self) -> Any:
        """A copy starts without traces. A decorated definition is pickled by name."""
        found = getattr(inspect.getmodule(self.python_function), self.name, None)
        return self.name if found is self else (Function, (self.python_function, self._options))


def _is_operand(value: Any) -> bool:
    return type(value) is EagerTensor or type(value) is np.ndarray


def _is_plain(trace: Trace) -> bool:
    """Whether tracing it again would leave Python's state as it was."""
    return trace.is_reusable and (not trace.moves.list or trace.moves.are_set_ups)


def _are_static(call: Call) -> bool:
    return all(map(shapes.is_static, call.dims))


def _as_tensor(leaf: Any) -> Any:
    return convert(leaf) if isinstance(leaf, np.ndarray | np.generic) else leaf


def _advise(error: OperatorNotAllowedInGraphError) -> None:
    """Say why Python's control flow met a symbolic tensor, if AutoGraph had to leave it alone."""
    for frame, _ in reversed(list(traceback.walk_tb(error.__traceback__))):
        if "AutoGraph" not in str(error) and (reason := conversion.why_not_converted(frame)):
            advice = "Write control flow on tensors with cond and while_loop."
            name = frame.f_code.co_name
            error.args = (f"{error}\nAutoGraph left {name} as it is: {reason}. {advice}",)


def _without_origin(leaf: Any) -> Any:
    """A concrete function takes one tensor for a probability, not its logits too."""
    return TensorSpec.from_tensor(leaf) if isinstance(leaf, Tensor) and leaf.origin else leaf


def _relaxed(call: Call, earlier: Sequence[Any]) -> Call:
    """`call` with the sizes unknown that differ from those of earlier calls of the same ranks."""
    dims = call.dims
    for other in earlier:
        if [d and len(d) for d in other] == [d and len(d) for d in dims]:
            dims = tuple(map(shapes.generalise, dims, other))
    return call._replace(dims=dims)


def as_function(value: Any) -> Function | None:
    """The `Function` that `value` is, or that it is an instance's method of."""
    found = value._function if isinstance(value, BoundFunction) else value
    return found if isinstance(found, Function) else None


def explain(func: Callable[..., Any], /, *args: Any, **kwargs: Any) -> str:
    """What `func` becomes for these arguments, as text.

    It starts with the costliest lines and with what is not native. Then come the guards, the graph,
    and the fused kernels with their times.
    """
    return (as_function(func) or Function(func)).explain(*args, **kwargs)


@overload
def function(
    func: Callable[Parameters, Result], *args: Any, **options: Any
) -> TypedFunction[Parameters, Result]: ...
@overload
def function(func: None = None, *args: Any, **options: Any) -> Decorator: ...
def function(
    func: Callable[..., Any] | None = None,
    input_signature: Sequence[Any] | None = None,
    autograph: bool = True,
    jit_compile: bool | None = None,
    reduce_retracing: bool = False,
    experimental_relax_shapes: bool | None = None,
    experimental_compile: bool | None = None,
    experimental_attributes: Any = None,
) -> Any:
    """Run `func` as a compiled graph. Every graph is compiled, whatever `jit_compile` says.

    `experimental_attributes` offers other implementations of one function, and is ignored.
    """
    if input_signature is not None:
        is_listed = isinstance(input_signature, list | tuple)
        if not is_listed or not all(isinstance(s, TypeSpec) for s in nest.flatten(input_signature)):
            raise TypeError(f"input_signature must be a list of specs, got {input_signature!r:.99}")
        input_signature = tuple(input_signature)
    relaxes = reduce_retracing or bool(experimental_relax_shapes)
    options = Options(input_signature, autograph, relaxes)
    return functools.partial(Function, options=options) if func is None else Function(func, options)
