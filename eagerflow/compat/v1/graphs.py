"""Graphs that sessions run, the default graph, and the switch out of eager mode."""

from __future__ import annotations

import re
import threading
from collections.abc import Iterable
from typing import Any

from eagerflow.core import graph as core
from eagerflow.core import nest
from eagerflow.core.context import ThreadState, state
from eagerflow.core.convert import convert
from eagerflow.core.dispatch import add_node
from eagerflow.core.dtypes import as_dtype
from eagerflow.core.graph import NO_OP, Node
from eagerflow.core.op import Spec
from eagerflow.core.settings import settings
from eagerflow.core.storage import Slot
from eagerflow.core.tensor import SymbolicTensor, Tensor
from eagerflow.core.tensor_shape import as_dims
from eagerflow.core.variable import Variable
from eagerflow.ops.conversion import identity


class GraphKeys:
    """Names of the standard collections."""

    GLOBAL_VARIABLES = VARIABLES = "variables"
    LOCAL_VARIABLES = "local_variables"
    TRAINABLE_VARIABLES = "trainable_variables"
    GLOBAL_STEP = "global_step"
    UPDATE_OPS = "update_ops"


class DefaultSessions(threading.local):
    def __init__(self) -> None:
        self.stack: list[Any] = []


default_sessions = DefaultSessions()


class Graph(core.Graph):
    """A graph that is built once and then run in sessions."""

    variable_type: type[Variable]  # `variables` sets it.

    def __init__(self) -> None:
        super().__init__()
        self._collections: dict[str, list[Any]] = {}
        self._by_name: dict[str, Node] = {}
        self.initializers: dict[Slot, Node] = {}

    def variable_class(self, requested: type[Variable]) -> type[Variable]:
        return self.variable_type

    def run_in_session(self, fetch: Any, feed_dict: Any, session: Any) -> Any:
        if session is None and not default_sessions.stack:
            raise ValueError(
                "there is no default session. Use `with Session():`, or pass session=."
            )
        return (session or default_sessions.stack[-1]).run(fetch, feed_dict)

    def finalize(self) -> None:
        """Refuse any further changes."""
        self.finalized = True

    def add_to_collection(self, name: str, value: Any) -> None:
        if self.finalized:
            raise RuntimeError("the graph is finalized and cannot be changed")
        self.get_collection_ref(name).append(value)

    def get_collection_ref(self, name: str) -> list[Any]:
        return self._collections.setdefault(name, [])

    def get_collection(self, name: str, scope: str | None = None) -> list[Any]:
        """A copy of a collection; with `scope`, of the items whose names match that pattern."""
        items = self._collections.get(name, [])
        return [x for x in items if scope is None or re.match(scope, getattr(x, "name", "\0"))]

    def get_operation_by_name(self, name: str) -> Node:
        if ":" in name:
            raise ValueError(f"{name!r} names a tensor, not an operation")
        if name not in self._by_name:
            self._by_name.update((node.name, node) for node in self.nodes[len(self._by_name) :])
        if name not in self._by_name:
            raise KeyError(f"the graph has no operation named {name!r}")
        return self._by_name[name]

    def get_tensor_by_name(self, name: str) -> SymbolicTensor:
        node_name, _, number = name.rpartition(":")
        if not node_name or not number.isdigit():
            raise ValueError(f'{name!r} is not a tensor name, such as "{name}:0"')
        outputs = self.get_operation_by_name(node_name).outputs
        if int(number) >= len(outputs):
            raise KeyError(f"operation {node_name!r} has {len(outputs)} outputs, so no {name!r}")
        return outputs[int(number)]

    def as_graph_element(self, obj: Any) -> SymbolicTensor | Node:
        """The tensor or operation of this graph that a name, variable or element stands for."""
        if isinstance(obj, str):
            return self.get_tensor_by_name(obj) if ":" in obj else self.get_operation_by_name(obj)
        element = getattr(obj, "handle", obj)
        if not isinstance(element, SymbolicTensor | Node):
            raise TypeError(f"expected a tensor, an operation or a name, got {type(obj).__name__}")
        if element.graph is not self:
            raise ValueError(f"{element!r} belongs to another graph")
        return element


class _Default:
    graph = Graph()


def get_default_graph() -> Any:
    """The graph that this thread adds ops to, or would outside eager mode."""
    return state.graph or _Default.graph


def outermost_graph() -> Graph:
    """The default graph, looking past any function or loop body being traced."""
    graph = get_default_graph()
    while graph.is_function:
        graph = graph.parent or _Default.graph
    return graph  # type: ignore[no-any-return]


def reset_default_graph() -> None:
    """Start a new, empty default graph."""
    if state.graph not in (None, _Default.graph):
        raise AssertionError("cannot reset the default graph inside `with graph.as_default()`")
    _Default.graph = Graph()
    if ThreadState.graph is not None:
        disable_eager_execution()


def disable_eager_execution() -> None:
    """From now on, and on every thread, add ops to the default graph instead of running them."""
    ThreadState.graph = _Default.graph


def enable_eager_execution() -> None:
    """Run ops at once again."""
    ThreadState.graph = None


def disable_v2_behavior() -> None:
    """Behave as TensorFlow 1: build graphs, and compare tensors by identity."""
    disable_eager_execution()
    settings.tensor_equality = False


def enable_v2_behavior() -> None:
    """Undo `disable_v2_behavior`."""
    enable_eager_execution()
    settings.tensor_equality = True


def placeholder(dtype: Any, shape: Any = None, name: str | None = None) -> Tensor:
    """A tensor whose value is fed on each run. None in `shape` stands for any size."""
    if state.graph is None:
        raise RuntimeError("placeholder() needs a graph. Call disable_v2_behavior() first.")
    return state.graph.placeholder(Spec(as_dims(shape), as_dtype(dtype)), name)


def placeholder_with_default(input: Any, shape: Any, name: str | None = None) -> Tensor:
    """A tensor that may be fed, and is `input` if it is not."""
    result = identity(convert(input), name or "PlaceholderWithDefault")
    result.set_shape(shape)
    if isinstance(result, SymbolicTensor):
        result.dims, result.known = as_dims(shape), None
    return result


def no_op(name: str | None = None) -> Node | None:
    """An operation that does nothing."""
    return None if state.graph is None else add_node(NO_OP, (), {}, name)


def group(*inputs: Any, name: str | None = None) -> Node | None:
    """An operation that runs all of `inputs`. Outside a session's graph they have run already."""
    if state.graph is None or state.graph.is_function:
        return no_op(name)
    items = [item for item in nest.flatten(inputs, expand_composites=True) if item is not None]
    graph = items[0].graph if items else state.graph
    with graph.as_default(), graph.control_dependencies(items):
        return no_op(name or "group_deps")


def add_to_collection(name: str, value: Any) -> None:
    """Add a value to a collection of the default graph."""
    outermost_graph().add_to_collection(name, value)


def add_to_collections(names: str | Iterable[str], value: Any) -> None:
    """Add a value to several collections of the default graph."""
    for name in [names] if isinstance(names, str) else dict.fromkeys(names):
        add_to_collection(name, value)


def get_collection(key: str, scope: str | None = None) -> list[Any]:
    """A copy of a collection of the default graph."""
    return outermost_graph().get_collection(key, scope)
