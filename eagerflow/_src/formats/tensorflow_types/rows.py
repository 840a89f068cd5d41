"""A row of the table, and the rows whose two directions follow from one description."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import eagerflow as tf
from eagerflow._src.core.caching import cached_property
from eagerflow._src.core.dtypes import int32
from eagerflow._src.core.graph import Node
from eagerflow._src.core.op import Op
from eagerflow._src.core.source import signature_of
from eagerflow._src.core.tensor import SymbolicTensor, Tensor

REQUIRED = inspect.Parameter.empty
# These attributes only repeat the number and the dtypes of a node's inputs.
_OF_INPUTS = """N T U TI Index SrcT Taxis Tdim Tidx Tindices Tk Tlabels Tlen Tmultiples Tnumsegments
    Tpaddings Tparams Tperm Tshape"""


class Form(NamedTuple):
    """An input is a tensor, a variable's slot, or integers that become a Const named by its key."""

    inputs: dict[Any, Any]
    attrs: dict[str, Any]


class Importing(Protocol):
    """Makes the nodes that give a graph its structure, which only its importer can."""

    def constant(self, value: Any) -> Tensor: ...
    def placeholder(self, dtype: Any, shape: Any) -> Tensor: ...
    def placeholder_with_default(self, default: Tensor, shape: Any) -> Tensor: ...
    def group(self, *inputs: Any) -> Any: ...
    def variable(self, dtype: Any, shape: Any, shared: tuple[str, str], restarts: Any) -> Any: ...
    def assign(self, op: Op, variable: Tensor, value: Tensor, may_reshape: bool = False) -> Any: ...
    def is_initialized(self, variable: Tensor) -> Tensor: ...


@dataclass
class Row:
    """One of TensorFlow's types."""

    # `build(*inputs, **attributes)`. Its keyword-only parameters are the type's attributes. A
    # first parameter `graph` gets an `Importing`, and `target` a variable rather than its value.
    build: Callable[..., Any]
    # Our node in this form, or None if this one does not fit.
    write: Callable[[Node], Form | None] | None = None
    of: str = ""  # The type of the nodes that it writes, if that is not its own.
    hints: str = ""  # Attributes that change no value.
    defaults: Mapping[str, Any] | None = None  # Where the signature does not tell them.

    @cached_property
    def parameters(self) -> Mapping[str, inspect.Parameter]:
        return signature_of(self.build).parameters

    def built(self, graph: Importing, inputs: list[Tensor], attrs: Mapping[str, Any]) -> Any:
        own = {name: p.default for name, p in self.parameters.items() if p.kind is p.KEYWORD_ONLY}
        own = dict(self.defaults or own)
        if unknown := sorted(attrs.keys() - {*own, *self.hints.split(), *_OF_INPUTS.split()}):
            raise ValueError(f"its attribute {unknown[0]!r} is not supported")
        values = {name: attrs.get(name, default) for name, default in own.items()}
        if missing := [name for name, value in values.items() if value is REQUIRED]:
            raise ValueError(f"it lacks the attribute {missing[0]!r}")
        return self.build(*[graph] * ("graph" in self.parameters), *inputs, **values)


def form(node: Node, /, extra: Any = None, **attrs: Any) -> Form:
    """The node's own inputs, then `extra`."""
    inputs = node.inputs[:1] if node.op.plain else node.inputs
    return Form(dict(enumerate(inputs)) | (extra or {}), {"T": node.inputs[-1].dtype} | attrs)


def index_type(value: Any) -> Any:
    return value.dtype if isinstance(value, SymbolicTensor) else int32


def function_named(name: str) -> Any:
    return getattr(next(space for space in (tf.math, tf, tf.nn) if hasattr(space, name)), name)


def read_only(function: str, hints: str = "") -> Row:
    """A type that is one public function of its inputs."""
    return Row(lambda *inputs: function_named(function)(*inputs), hints=hints)


def both_ways(
    function: str,
    last_input: tuple[str, str, str] | None = None,
    /,
    fits: Callable[[Node], bool] = lambda node: True,
    **attrs: tuple[str, Any],
) -> Row:
    """A type that is one of our ops, and a public function of its inputs and then its attributes.

    `attrs` gives our name for each attribute, and its default. If `last_input` is an attribute
    here, it is our name, TensorFlow's, and that of its dtype.
    """

    def write(node: Node) -> Form | None:
        if not fits(node):
            return None
        written = form(node, **{name: node.attrs[own] for name, (own, _) in attrs.items()})
        if last_input:
            own, name, dtype_name = last_input
            written.inputs[name] = node.attrs[own]
            written.attrs[dtype_name] = index_type(node.attrs[own])
        return written

    return Row(
        lambda *inputs, **given: function_named(function)(*inputs, *given.values()),
        write,
        defaults={name: default for name, (_, default) in attrs.items()},
    )
