"""`@function`: picks or makes the trace for each call."""

from __future__ import annotations

import functools
import inspect
import threading
import types
import weakref
from collections.abc import Callable, Hashable
from typing import Any, overload

from eagerflow.core import shapes
from eagerflow.core.context import state
from eagerflow.core.settings import settings
from eagerflow.tracing.concrete import ConcreteFunction
from eagerflow.tracing.signature import Call, describe_call, tensors_in


class Function:
    """A Python function that runs as a graph, traced once for each kind of arguments."""

    def __init__(self, python_function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, python_function, updated=())
        self.python_function = python_function
        self.name = getattr(python_function, "__name__", type(python_function).__name__)
        self._signature = inspect.signature(python_function)
        self._traces: dict[Hashable, list[ConcreteFunction]] = {}
        self._bound: dict[int, Function] = {}
        self._lock = threading.RLock()
        # The last trace, if its call had only tensors as arguments, and its native code's holder.
        self._recent: tuple[ConcreteFunction, Any] | None = None

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if settings.functions_run_eagerly:
            return self.python_function(*args, **kwargs)
        recent = self._recent
        if recent is not None and not kwargs and state.graph is None and not state.recorders:
            arrays = recent[1].native(*args)
            if type(arrays) is tuple:
                return recent[0].wrap(arrays)
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        arguments = (bound.args, bound.kwargs)
        call = describe_call(arguments)
        concrete, is_reusable = self._trace_for(arguments, call)
        result = concrete.call_flat(call.tensors)
        if is_reusable and not kwargs and state.graph is None and not state.recorders:
            is_flat = len(args) == len(call.tensors) and all(map(tensors_in, args))
            self._recent = (concrete, concrete.executable.whole) if is_flat else None
        return result

    def _trace_for(self, arguments: Any, call: Call) -> tuple[ConcreteFunction, bool]:
        """The trace to run, and whether it serves later calls too."""
        with self._lock:
            for concrete in self._traces.get(call.key, ()):
                if all(map(shapes.covers, concrete.dims, call.dims)):
                    return concrete, True
            first = later = self._trace(arguments, call)
            if first.graph.new_variables:
                # Code that makes variables usually takes another path from then on.
                later = self._trace(arguments, call)
                if later.graph.new_variables:
                    raise ValueError(
                        f"{self.name} makes a new variable on every call. Make it once, outside "
                        "the function or on its first call."
                    )
            self._traces.setdefault(call.key, []).insert(0, later)
            return first, first is later

    def _trace(self, arguments: Any, call: Call) -> ConcreteFunction:
        def run(symbolic: Any) -> Any:
            return self.python_function(*symbolic[0], **symbolic[1])

        return ConcreteFunction(self.name, run, arguments, call)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        """As a method, each instance has traces of its own, which last as long as it does."""
        if instance is None:
            return self
        if id(instance) not in self._bound:
            self._bound[id(instance)] = Function(_weakly_bound(self.python_function, instance))
            weakref.finalize(instance, self._bound.pop, id(instance), None)
        return _Method(self._bound[id(instance)], instance)


def _weakly_bound(method: Callable[..., Any], instance: Any) -> Callable[..., Any]:
    target = weakref.ref(instance)

    @functools.wraps(method)
    def bound(*args: Any, **kwargs: Any) -> Any:
        return method(target(), *args, **kwargs)

    bound.__signature__ = inspect.signature(types.MethodType(method, instance))  # type: ignore[attr-defined]
    return bound


class _Method:
    """An instance's `Function`, which keeps the instance alive as a bound method does."""

    __slots__ = ("__call__", "__self__", "_function")

    def __init__(self, function: Function, instance: Any) -> None:
        self.__call__ = self._function = function
        self.__self__ = instance

    def __getattr__(self, name: str) -> Any:
        return getattr(self._function, name)


@overload
def function(func: Callable[..., Any], *, jit_compile: bool | None = None) -> Function: ...
@overload
def function(*, jit_compile: bool | None = None) -> Callable[[Callable[..., Any]], Function]: ...
def function(func: Callable[..., Any] | None = None, *, jit_compile: bool | None = None) -> Any:
    """Run `func` as a compiled graph. Every graph is compiled, whatever `jit_compile` says."""
    return Function if func is None else Function(func)
