"""`@function`: picks or makes the trace for each call."""

from __future__ import annotations

import functools
import inspect
import threading
import traceback
import types
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, overload

from eagerflow.core import nest, shapes
from eagerflow.core.context import state
from eagerflow.core.errors import OperatorNotAllowedInGraphError
from eagerflow.core.settings import settings
from eagerflow.core.tensor import Tensor
from eagerflow.core.tensor_spec import TensorSpec, TypeSpec
from eagerflow.tracing.autograph import conversion
from eagerflow.tracing.concrete import ConcreteFunction
from eagerflow.tracing.control_flow import Hooks
from eagerflow.tracing.signature import (
    Call,
    SignatureError,
    conformed,
    describe_call,
    named_arguments,
    quick_key,
    tensors_in,
)
from eagerflow.tracing.traces import Trace, Traces

_MOST_ROUTES = 1024
_MOST_NESTED_TRACES = 32

Hooks.convert = staticmethod(conversion.converted)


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
        self._signature = inspect.signature(python_function)
        self._positions = {
            name: position
            for position, (name, parameter) in enumerate(self._signature.parameters.items())
            if parameter.kind is parameter.POSITIONAL_OR_KEYWORD
        }
        self._traces = Traces()
        self._tracing_count = self._depth = 0
        self._bound: dict[int, Function] = {}
        self._lock = threading.RLock()
        # Two shortcuts past binding and describing the arguments. The first is the last trace, if
        # its call had only tensors as arguments: native code checks those by itself.
        self._recent: tuple[Callable[[], Any], Any, Callable[..., Any]] | None = None
        self._routes: dict[Hashable, Trace] = {}

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if settings.functions_run_eagerly:
            return self.python_function(*args, **kwargs)
        if state.graph is not None or state.recorders:
            return self._call(args, kwargs)
        recent = self._recent
        if recent is not None and not kwargs and (hidden := recent[0]()) is not None:
            arrays = recent[1].native(*args + hidden)
            if type(arrays) is tuple:
                return recent[2](arrays)
        key: list[Any] = []
        operands: list[Any] = []
        quick_key(args, key, operands)
        for name in sorted(kwargs, key=self._place) if len(kwargs) > 1 else kwargs:
            key.append((name,))
            quick_key((kwargs[name],), key, operands)
        trace = self._routes.get(route := tuple(key))
        if trace is None or (hidden := trace.check()) is None:
            return self._call(args, kwargs, route, len(operands))
        runner = trace.runner
        arrays = runner.executable.whole.native(*operands, *hidden)
        return runner.wrap(arrays) if type(arrays) is tuple else trace.run(operands, hidden)

    def _place(self, name: str) -> tuple[int, str]:
        """Orders keywords as binding does."""
        return self._positions.get(name, len(self._signature.parameters)), name

    def _call(self, args: Any, kwargs: Any, route: Hashable = None, count: int = 0) -> Any:
        """The whole way, after which `route` and its `count` operands may lead straight there."""
        arguments = self._bind(args, kwargs)
        call, tensors = self._describe(arguments)
        if any(isinstance(tensor, TensorSpec) for tensor in tensors):
            raise TypeError(f"{self.name} got a TensorSpec; pass it to get_concrete_function")
        with self._lock:
            first, trace, hidden = self._trace_for(arguments, call)
            given = describe_call((args, kwargs)).tensors if route is not None else None
            # Defaults, and conversion to the input signature, can add or change tensors.
            if given is not None and count == len(tensors) and self._are_kept(given, tensors):
                if len(self._routes) >= _MOST_ROUTES:
                    self._routes.clear()
                self._routes[route] = trace
                if not kwargs and len(args) == count and all(map(tensors_in, args)):
                    runner = trace.runner
                    self._recent = (trace.check, runner.executable.whole, runner.wrap)
        return first.run(tensors, hidden)

    def _are_kept(self, given: Sequence[Tensor], tensors: Sequence[Tensor]) -> bool:
        return self.input_signature is None or [t.dtype for t in given] == [
            t.dtype for t in tensors
        ]

    def _bind(self, args: Any, kwargs: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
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

    def _describe(self, arguments: Any) -> tuple[Call, list[Any]]:
        """The call to trace for, and the tensors to run that trace on."""
        if self.input_signature is None:
            return (call := describe_call(arguments)), call.tensors
        call = describe_call(self._with_specs(arguments))
        leaves = nest.flatten(arguments, expand_composites=True)
        count = len(nest.flatten(arguments[0][: len(self.input_signature)], True))
        tensors = [leaf for leaf in leaves[:count] if tensors_in(leaf)]
        tensors += describe_call(leaves[count:]).tensors
        return call._replace(tensors=tensors), tensors

    def _with_specs(self, arguments: Any) -> Any:
        specs = self.input_signature or ()
        return (*specs, *arguments[0][len(specs) :]), arguments[1]

    def _trace_for(
        self, arguments: Any, call: Call, exactly: bool = False
    ) -> tuple[Trace, Trace, Any]:
        """The trace to run now, the one for later calls, and the hidden inputs of the first."""
        for trace in self._traces.matching(call, exactly):
            if (hidden := trace.hidden_inputs()) is not None:
                return trace, trace, hidden
        if self._options.reduce_retracing and not exactly:
            call = _relaxed(call, self._traces.shapes_for(call))
        first = later = self._trace(arguments, call)
        if first.concrete.graph.new_variables:
            # Code that makes variables usually takes another path from then on.
            later = self._trace(arguments, call)
            if later.concrete.graph.new_variables:
                raise ValueError(
                    f"{self.name} makes a new variable on every call. Make it once, outside "
                    "the function or on its first call."
                )
        self._traces.add(later)
        self._routes.clear()
        self._recent = None
        return Trace(first.concrete), later, ()

    def _trace(self, arguments: Any, call: Call) -> Trace:
        def run(symbolic: Any) -> Any:
            called = self.python_function
            called = called.bound() if isinstance(called, _WeakMethod) else called
            called = conversion.converted(called) if self._options.autograph else called
            return called(*symbolic[0], **symbolic[1])

        if self._depth > _MOST_NESTED_TRACES:
            raise RecursionError(f"{self.name} calls itself without end while it is traced.")
        self._tracing_count += 1
        self._depth += 1
        try:
            arguments = self._with_specs(arguments)
            return Trace(ConcreteFunction(self.name, run, arguments, call, self._signature))
        except OperatorNotAllowedInGraphError as error:
            _advise(error)
            raise
        finally:
            self._depth -= 1

    def get_concrete_function(self, /, *args: Any, **kwargs: Any) -> ConcreteFunction:
        """The trace for these arguments, which may hold specs in place of tensors."""
        if self.input_signature is not None and not args and not kwargs:
            args = self.input_signature
        arguments = nest.map_structure(_without_origin, self._bind(args, kwargs))
        with self._lock:
            return self._trace_for(arguments, self._describe(arguments)[0], True)[1].concrete

    @property
    def input_signature(self) -> tuple[Any, ...] | None:
        return self._options.input_signature

    def concrete_functions(self) -> list[ConcreteFunction]:
        """The traces that are kept, oldest first."""
        return [trace.concrete for trace in self._traces]

    def experimental_get_tracing_count(self) -> int:
        """How many times the Python function has been traced."""
        return self._tracing_count

    def pretty_printed_concrete_signatures(self, verbose: bool = True) -> str:
        """The signature of each trace."""
        return "\n\n".join(f.pretty_printed_signature(verbose) for f in self.concrete_functions())

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        """As a method, each instance has traces of its own, which last as long as it does."""
        if instance is None:
            return self
        bound = self._bound.get(id(instance))
        if bound is None:
            method = _WeakMethod(self.python_function, instance)
            bound = self._bound[id(instance)] = Function(method, self._options)
            weakref.finalize(instance, self._bound.pop, id(instance), None)
        return _Method(bound, instance)

    def __reduce__(self) -> Any:
        """A copy starts without traces. A decorated definition is pickled by name."""
        found = getattr(inspect.getmodule(self.python_function), self.name, None)
        return self.name if found is self else (Function, (self.python_function, self._options))


def _advise(error: OperatorNotAllowedInGraphError) -> None:
    """Say why Python's control flow met a symbolic tensor, if AutoGraph had to leave it alone."""
    codes = [frame.f_code for frame, _ in traceback.walk_tb(error.__traceback__)]
    for code in reversed(codes):
        if (reason := conversion.why_not_converted(code)) and "AutoGraph" not in str(error):
            advice = "Write control flow on tensors with cond and while_loop."
            error.args = (f"{error}\nAutoGraph left {code.co_name} as it is: {reason}. {advice}",)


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


class _WeakMethod:
    """A method that does not keep its instance alive."""

    def __init__(self, method: Callable[..., Any], instance: Any) -> None:
        functools.update_wrapper(self, method, updated=())
        self._method, self._instance = method, weakref.ref(instance)
        self.__signature__ = inspect.signature(self.bound())

    def bound(self) -> Callable[..., Any]:
        return types.MethodType(self._method, self._instance())

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.bound()(*args, **kwargs)


class _Method:
    """An instance's `Function`, which keeps the instance alive as a bound method does."""

    __slots__ = ("__call__", "__self__", "_function")

    def __init__(self, function: Function, instance: Any) -> None:
        self.__call__ = self._function = function
        self.__self__ = instance

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._function, name)
        if isinstance(found, types.MethodType):
            return lambda *args, **kwargs: getattr(self._function, name)(*args, **kwargs)
        return found

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Method) and other._function is self._function

    def __hash__(self) -> int:
        return id(self._function)

    def __reduce__(self) -> Any:
        return getattr, (self.__self__, self._function.name)


def as_function(value: Any) -> Function | None:
    """The `Function` that `value` is, or that it is an instance's method of."""
    found = value._function if isinstance(value, _Method) else value
    return found if isinstance(found, Function) else None


@overload
def function(func: Callable[..., Any], *args: Any, **options: Any) -> Function: ...
@overload
def function(func: None = None, *args: Any, **options: Any) -> Callable[..., Function]: ...
def function(  # type: ignore[misc]
    func: Callable[..., Any] | None = None,
    input_signature: Sequence[Any] | None = None,
    autograph: bool = True,
    jit_compile: bool | None = None,
    reduce_retracing: bool = False,
    experimental_relax_shapes: bool | None = None,
    experimental_compile: bool | None = None,
) -> Any:
    """Run `func` as a compiled graph. Every graph is compiled, whatever `jit_compile` says."""
    if input_signature is not None:
        is_listed = isinstance(input_signature, list | tuple)
        if not is_listed or not all(isinstance(s, TypeSpec) for s in nest.flatten(input_signature)):
            raise TypeError(f"input_signature must be a list of specs, got {input_signature!r:.99}")
        input_signature = tuple(input_signature)
    relaxes = reduce_retracing or bool(experimental_relax_shapes)
    options = Options(input_signature, autograph, relaxes)
    return functools.partial(Function, options=options) if func is None else Function(func, options)
