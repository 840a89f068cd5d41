"""`Layer`: an object that makes its variables in its own variable scope, on its first call."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from eagerflow._src.compat.v1.graphs import GraphKeys, add_to_collection
from eagerflow._src.compat.v1.scopes import VariableScope, get_variable, variable_scope
from eagerflow._src.core import nest
from eagerflow._src.core.convert import convert
from eagerflow._src.core.dtypes import float32
from eagerflow._src.core.scopes import name_scope
from eagerflow._src.core.source import signature_of
from eagerflow._src.core.tensor import SymbolicTensor, Tensor
from eagerflow._src.core.variable import Variable
from eagerflow._src.ops.arrays.conversion import cast
from eagerflow._src.ops.arrays.shaping import shape_of


class Layer:
    """Subclasses define `build` and `call`. They need not call `__init__`."""

    trainable = True
    name: Any = None
    dtype: Any = None
    built = False
    activity_regularizer: Any = None
    _reuse: Any = None
    _scope: VariableScope | None = None
    _weights: tuple[Any, ...] = ()
    _updates: tuple[Any, ...] = ()

    def __init__(
        self, trainable: bool = True, name: Any = None, dtype: Any = None, _reuse: Any = None
    ) -> None:
        self.trainable, self.name, self.dtype, self._reuse = trainable, name, dtype, _reuse

    def build(self, input_shape: Any) -> None:
        """Make the variables."""

    def call(self, *args: Any, **kwargs: Any) -> Any:
        """Compute the outputs."""
        raise NotImplementedError(f"{type(self).__name__} must define call()")

    def _base_name(self) -> str:
        words = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=.)(?=[A-Z][a-z])", "_", type(self).__name__)
        return str(self.name or words.lower())

    def __call__(self, inputs: Any, *args: Any, scope: Any = None, **kwargs: Any) -> Any:
        if self._scope is None:
            name = self._base_name()
            scope = self.name if isinstance(self.name, VariableScope) else scope
            with variable_scope(scope or (name if self._reuse else None), name) as self._scope:
                self.name = self._scope.name.rpartition("/")[2]
        reuse = self.built or self._reuse
        with (
            variable_scope(self._scope, reuse=reuse, auxiliary_name_scope=False),
            name_scope(self.name if self.built else self._scope.original_name_scope),
        ):
            inputs = (
                nest.map_structure(convert, inputs) if _holds_tensors(inputs) else convert(inputs)
            )
            if not self.built:
                first = nest.flatten(inputs)[0].dtype
                self.dtype = self.dtype or (first if first.is_inexact else float32)
                self.build(nest.map_structure(lambda x: x.shape, inputs))
            outputs = self.call(inputs, *args, **kwargs)
            self.built = True
            if self.activity_regularizer is not None:
                penalty = self.activity_regularizer(outputs)
                penalty /= cast(shape_of(outputs)[0], penalty.dtype)
                _collect(GraphKeys.REGULARIZATION_LOSSES, penalty)
        return outputs

    def apply(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        return self(inputs, *args, **kwargs)

    def add_weight(
        self,
        name: str,
        shape: Any,
        dtype: Any = None,
        initializer: Any = None,
        regularizer: Any = None,
        trainable: bool | None = None,
        constraint: Any = None,
    ) -> Any:
        """`get_variable`, recorded as one of this layer's."""
        is_trained = self.trainable and trainable is not False
        variable = get_variable(
            name, shape, dtype or self.dtype, initializer, regularizer, is_trained,
            constraint=constraint,
        )  # fmt: skip
        if isinstance(variable, Variable):
            self._weights += (variable,)
        return variable

    add_variable = add_weight

    def add_update(self, update: Any) -> None:
        """Record an assignment for the training step to run. In eager mode it has run already."""
        if _collect(GraphKeys.UPDATE_OPS, update):
            self._updates += (update,)

    @property
    def updates(self) -> list[Any]:
        return list(self._updates)

    @property
    def losses(self) -> list[Any]:
        """The regularization losses in this layer's scope."""
        return self._scope.get_collection(GraphKeys.REGULARIZATION_LOSSES) if self._scope else []

    @property
    def scope_name(self) -> str:
        if self._scope is None:
            raise ValueError("a layer has no scope until it is called")
        return self._scope.name

    @property
    def variables(self) -> list[Any]:
        inner = [x for x in nest.flatten(list(vars(self).values())) if isinstance(x, Layer)]
        found = [*self._weights, *[variable for layer in inner for variable in layer.variables]]
        return list({variable.uid: variable for variable in found}.values())

    @property
    def trainable_variables(self) -> list[Any]:
        return [variable for variable in self.variables if variable.trainable]

    @property
    def non_trainable_variables(self) -> list[Any]:
        return [variable for variable in self.variables if not variable.trainable]

    weights, trainable_weights = variables, trainable_variables
    non_trainable_weights = non_trainable_variables


def _holds_tensors(inputs: Any) -> bool:
    return all(isinstance(x, Tensor | Variable) for x in nest.flatten(inputs))


def _collect(key: str, value: Any) -> bool:
    is_collected = isinstance(value, SymbolicTensor) and not value.graph.is_function
    if is_collected:
        add_to_collection(key, value)
    return is_collected


@dataclass(eq=False, repr=False, kw_only=True)
class Configured(Layer):
    """A layer whose constructor only stores its fields."""

    trainable: bool = True
    name: Any = None
    dtype: Any = None
    _reuse: Any = None


def known_size(shape: Any, axis: int, layer: Layer) -> int:
    """A size of the input that the shapes of a layer's variables depend on."""
    size = shape.as_list()[axis] if shape.rank else None
    if size is None:
        raise ValueError(f"{layer.name} needs to know axis {axis} of its input, which is {shape}")
    return int(size)


def functional(cls: type[Layer]) -> Callable[..., Tensor]:
    """The function that makes a layer and calls it, in the scope `name`."""

    def apply(inputs: Any, *args: Any, name: Any = None, reuse: Any = None, **kwargs: Any) -> Any:
        call_options = {"training": kwargs.pop("training")} if "training" in kwargs else {}
        layer = cls(*args, name=name, _reuse=reuse, **kwargs)  # type: ignore[misc]
        return layer(inputs, scope=name, **call_options)

    either = inspect.Parameter.POSITIONAL_OR_KEYWORD
    fields = signature_of(cls).parameters.values()
    apply.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [inspect.Parameter("inputs", either), *[p.replace(name=p.name.lstrip("_")) for p in fields]]
    )
    apply.__doc__ = cls.__doc__
    return apply
