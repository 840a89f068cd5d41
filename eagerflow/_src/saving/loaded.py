"""What stands for a saved model's objects and functions once it is loaded."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, Self

from eagerflow._src.core import nest, shapes
from eagerflow._src.core.context import overridden
from eagerflow._src.core.errors import OpError, locate
from eagerflow._src.core.module import Module
from eagerflow._src.core.tensor import Tensor
from eagerflow._src.core.tensor_spec import TensorSpec
from eagerflow._src.tracing.concrete import ConcreteFunction
from eagerflow._src.tracing.signature import SignatureError, conformed, describe_call, shown

ANY_ARGUMENTS = inspect.signature(lambda *args, **kwargs: None)
_OF_THE_GRAPH = frozenset(
    "body graph structured_outputs wrap _captured _count _leaves _parameters".split()  # noqa: SIM905
)


class _UnlessSaved:
    """A module's property, which gives way to a saved attribute of the same name."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.inherited = getattr(Module, name)

    def __get__(self, instance: Any, owner: type) -> Any:
        return self.inherited.__get__(instance, owner)


class LoadedObject(Module):
    """An object of a loaded model. It has the variables, functions and objects that were saved."""

    name = _UnlessSaved()
    variables = _UnlessSaved()
    trainable_variables = _UnlessSaved()
    non_trainable_variables = _UnlessSaved()


class LoadedCallable(LoadedObject):
    """One whose `__call__` was saved."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return vars(self)["__call__"](*args, **kwargs)


class LoadedTrace(ConcreteFunction):
    """A saved trace. Its graph is built on first use, as most of a model's are never used."""

    def __init__(
        self, name: str, run: Callable[[Any], Any], arguments: Any, signature: inspect.Signature
    ) -> None:
        call = describe_call(arguments)
        self.name, self.key, self.dims, self.signature = name, call.key, call.dims, signature
        self._arguments, self._recipe = arguments, (name, run, arguments, call, signature)

    def traced(self) -> Self:
        if (recipe := vars(self).get("_recipe")) is not None:
            with overridden(graph=None, recorders=()):
                built = vars(ConcreteFunction(*recipe))
            if "_recipe" in vars(self):  # Else another thread has got here first.
                vars(self).update(built)
                vars(self).pop("_recipe", None)
        return self

    def __getattr__(self, name: str) -> Any:
        if name not in _OF_THE_GRAPH:
            raise AttributeError(f"a concrete function has no attribute {name!r}")
        return vars(self.traced())[name]

    @property
    def structured_input_signature(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        return tuple(self._arguments[0]), dict(self._arguments[1])


class Signature(LoadedTrace):
    """A function for serving: it takes tensors by name, and gives a dictionary of tensors."""

    def __init__(
        self,
        name: str,
        run: Callable[[Any], Any],
        specs: Mapping[str, Any],
        defaults: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(name, run, ((), dict(specs)), ANY_ARGUMENTS)
        self._defaults = dict(defaults or {})

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if len(args) == 1 and not kwargs and len(names := self._arguments[1]) == 1:
            return super().__call__(**dict.fromkeys(names, args[0]))
        return super().__call__(*args, **self._defaults | kwargs)


class LoadedFunction:
    """The saved traces of a function. It takes the arguments that any of them does."""

    def __init__(
        self,
        name: str,
        signature: inspect.Signature,
        traces: Sequence[ConcreteFunction],
        input_signature: Any = None,
    ) -> None:
        self.input_signature = input_signature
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
        saved = "; ".join(shown(t.structured_input_signature) for t in self.concrete_functions)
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
