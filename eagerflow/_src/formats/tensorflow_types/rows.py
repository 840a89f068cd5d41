"""A row of the table, and the rows whose two directions follow from one description."""

from __future__ import annotations

import functools
import inspect
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import eagerflow as tf
from eagerflow._src.core.caching import cached_property
from eagerflow._src.core.errors import UnimplementedError
from eagerflow._src.core.graph import Node
from eagerflow._src.core.op import Op
from eagerflow._src.core.source import signature_of
from eagerflow._src.core.tensor import Array, Tensor

Builder = Callable[..., Any]
_SPACES = "math nn linalg strings image math.special bitwise signal io random quantization"
_WORD_START = re.compile("(?<=[a-z0-9])(?=[A-Z])")


class UnsupportedNodeError(UnimplementedError, ValueError):
    """A node has an attribute that is unknown, or a value that cannot be honoured."""


class Form(NamedTuple):
    """An input is a tensor, a variable's slot, or integers that become a Const named by its key."""

    inputs: dict[Any, Any]
    attrs: dict[str, Any]


class Importing(Protocol):
    """Makes what differs between a session's graph and a function, or lies outside the graph."""

    def constant(self, value: Any) -> Tensor: ...
    def placeholder(self, dtype: Any, shape: Any) -> Tensor: ...
    def placeholder_with_default(self, default: Tensor, shape: Any) -> Tensor: ...
    def variable(self, dtype: Any, shape: Any, shared: tuple[str, str], restarts: Any) -> Any: ...
    def table(self, kind: Any, key_dtype: Any, value_dtype: Any, shared: Any) -> Any: ...
    def assign(self, op: Op, variable: Any, *inputs: Tensor, **attrs: Any) -> Any: ...
    def is_initialized(self, variable: Any) -> Tensor: ...
    def file_path(self, filename: Tensor) -> str: ...
    def restored(self, key: str) -> Array: ...


@dataclass
class Row:
    """One of TensorFlow's types. `definitions.txt` has its inputs, outputs and attributes."""

    # `build(*inputs, **attributes)`, with a list for each input that is one. A first parameter
    # `graph` gets an `Importing`, `target` or `variables` get variables rather than their values,
    # and the keyword `wanted` gets the positions of the outputs in use. Its other keywords are the
    # attributes that it honours: any other must have its default, or be a hint.
    build: Builder
    # Our node in this form, or None if this one does not fit.
    write: Callable[[Node], Form | None] | None = None
    of: str = ""  # The type of the nodes that it writes, if that is not its own.
    hints: str = ""  # Attributes that change no value.
    takes: tuple[str, ...] | None = None  # The attributes, where the signature does not tell them.

    @cached_property
    def parameters(self) -> Mapping[str, inspect.Parameter]:
        return signature_of(self.build).parameters

    @cached_property
    def honoured(self) -> tuple[str, ...]:
        keywords = [name for name, p in self.parameters.items() if p.kind is p.KEYWORD_ONLY]
        return self.takes or tuple(name for name in keywords if name != "wanted")

    def built(
        self, graph: Importing, inputs: list[Any], attrs: Mapping[str, Any], wanted: Any = None
    ) -> Any:
        values = {name: attrs[name] for name in self.honoured if name in attrs}
        if "wanted" in self.parameters:
            values["wanted"] = wanted
        return self.build(*[graph] * ("graph" in self.parameters), *inputs, **values)


def one_of(name: str, value: Any, *supported: Any) -> Any:
    if value not in supported:
        raise UnsupportedNodeError(f"{name}={value!r} is not supported, only {list(supported)}")
    return value


def known(tensor: Any, role: str) -> Any:
    """The value of an input that is an attribute here."""
    value = tf.get_static_value(tensor)
    if value is None:
        raise UnsupportedNodeError(f"its {role} must be a constant")
    return value.tolist() if hasattr(value, "tolist") else value


def form(node: Node, /, extra: Any = None, **attrs: Any) -> Form:
    """The node's own inputs, then `extra`."""
    inputs = node.inputs[:1] if node.op.plain else node.inputs
    return Form(dict(enumerate(inputs)) | (extra or {}), attrs)


@functools.cache
def function_named(name: str) -> Any:
    """The public function with this path, or with this name in one of the usual namespaces."""
    for path in (name, *[f"{space}.{name}" for space in _SPACES.split()]):
        *spaces, last = path.split(".")
        if last in dir(space := functools.reduce(getattr, spaces, tf)):
            return getattr(space, last)
    raise LookupError(name)


def calls(function: str, *attributes: str, hints: str = "") -> Row:
    """A type that is one public function of its inputs, and then of these attributes."""
    return Row(
        lambda *inputs, **given: function_named(function)(*inputs, *given.values()),
        hints=hints,
        takes=attributes,
    )


def both_ways(
    function: str,
    last_input: tuple[str, str] | None = None,
    /,
    fits: Callable[[Node], bool] = lambda node: True,
    **attrs: str,
) -> Row:
    """As `calls`, for a type that is one of our ops. `attrs` gives our name for each attribute.

    If `last_input` is an attribute here, it is our name and TensorFlow's.
    """

    def write(node: Node) -> Form | None:
        if not fits(node):
            return None
        extra = {last_input[1]: node.attrs[last_input[0]]} if last_input else None
        return form(node, extra, **{name: node.attrs[own] for name, own in attrs.items()})

    row = calls(function, *attrs)
    row.write = write
    return row


def listed(row: Callable[..., Row], listing: str) -> dict[str, Row]:
    """From entries `Type=function,attribute,...`, or `Type` for the function in snake case."""
    rows = {}
    for entry in listing.split():
        head, *attributes = entry.split(",")
        type, _, function = head.partition("=")
        rows[type] = row(function or _WORD_START.sub("_", type).lower(), *attributes)
    return rows
