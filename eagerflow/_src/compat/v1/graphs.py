"""Graphs that sessions run, the default graph, and the switch out of eager mode."""

from __future__ import annotations

import dataclasses
import re
import threading
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import numpy as np

from eagerflow._src.compat.v1.dimension import disable_v2_tensorshape, enable_v2_tensorshape
from eagerflow._src.core import graph as core
from eagerflow._src.core import nest, scopes
from eagerflow._src.core.context import ThreadState, set_defaults, state
from eagerflow._src.core.convert import convert
from eagerflow._src.core.devices import device
from eagerflow._src.core.dispatch import add_node, apply
from eagerflow._src.core.dtypes import as_dtype
from eagerflow._src.core.graph import NO_OP, Node
from eagerflow._src.core.op import Op, Spec
from eagerflow._src.core.settings import settings
from eagerflow._src.core.source import SourceLine
from eagerflow._src.core.storage import Slot
from eagerflow._src.core.tensor import EagerTensor, SymbolicTensor, Tensor
from eagerflow._src.core.tensor_shape import as_dims
from eagerflow._src.core.variable import Variable
from eagerflow._src.ops.arrays.conversion import IDENTITY

PLACEHOLDER_WITH_DEFAULT = dataclasses.replace(IDENTITY, name="PlaceholderWithDefault")
# A line is reported once it has been the first to add an op after this many runs.
_GROWTH_WARNING_RUNS = 100


class GraphKeys:
    """Names of the standard collections."""

    GLOBAL_VARIABLES = VARIABLES = "variables"
    LOCAL_VARIABLES = "local_variables"
    TRAINABLE_VARIABLES = "trainable_variables"
    METRIC_VARIABLES = "metric_variables"
    MODEL_VARIABLES = "model_variables"
    MOVING_AVERAGE_VARIABLES = "moving_average_variables"
    ACTIVATIONS = "activations"
    ASSET_FILEPATHS = "asset_filepaths"
    BIASES = "biases"
    GLOBAL_STEP = "global_step"
    INIT_OP = "init_op"
    LOCAL_INIT_OP = "local_init_op"
    LOSSES = "losses"
    QUEUE_RUNNERS = "queue_runners"
    REGULARIZATION_LOSSES = "regularization_losses"
    SAVERS = "savers"
    SUMMARIES = "summaries"
    SUMMARY_OP = "summary_op"
    TABLE_INITIALIZERS = "table_initializer"
    TRAIN_OP = "train_op"
    UPDATE_OPS = "update_ops"
    WEIGHTS = "weights"


class DefaultSessions(threading.local):
    def __init__(self) -> None:
        self.stack: list[Any] = []


default_sessions = DefaultSessions()


_GRADIENTS: dict[str, Callable[..., Any]] = {"Identity": lambda node, g: g}


def RegisterGradient(op_type: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Decorates `fn(op, *output_gradients)`, for `gradient_override_map` to use by this name."""

    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        if _GRADIENTS.setdefault(op_type, function) is not function:
            raise KeyError(f"a gradient named {op_type!r} is registered already")
        return function

    return register


def _registered_gradient(name: str) -> Callable[..., Any]:
    if name not in _GRADIENTS:
        raise LookupError(f"no gradient named {name!r} is registered; use RegisterGradient")
    return _GRADIENTS[name]


class Graph(core.Graph):
    """A graph that is built once and then run in sessions."""

    def __init__(self) -> None:
        super().__init__()
        self._collections: dict[str, list[Any]] = {}
        self.initializers: dict[Slot, Node] = {}
        self.gradient_overrides: dict[Node, Callable[..., Any]] = {}
        self._overridden_types: dict[str, str] = {}
        self.was_run = False  # Since the last op was added.
        self._growth: Counter[SourceLine | None] | None = Counter()

    def add(
        self, op: Op, inputs: Sequence[Tensor], attrs: dict[str, Any], name: str | None = None
    ) -> Node:
        node = super().add(op, inputs, attrs, name)
        if op.name in self._overridden_types:
            key = self._overridden_types[op.name]
            self.gradient_overrides[node] = lambda *args: _registered_gradient(key)(*args)
        if self.was_run and self._growth is not None:
            self.was_run = False
            self._growth[node.line] += 1
            if self._growth[node.line] == _GROWTH_WARNING_RUNS:
                self._growth = None
                warnings.warn(
                    f"ops have been added to the graph after each of {_GROWTH_WARNING_RUNS} runs, "
                    f"so it keeps growing. Build them once, before the loop.\n  {node.line}",
                    stacklevel=1,
                )
        return node

    def _own_inputs(self, inputs: Sequence[Tensor], node_name: str) -> list[SymbolicTensor]:
        """A constant is named after the node that uses it, as "add/y"."""
        for position, tensor in enumerate(inputs):
            if isinstance(tensor, EagerTensor) and id(tensor) not in self._stand_ins:
                with self.name_scope(f"{node_name}/"), self.control_dependencies(None):
                    name = "xy"[position] if len(inputs) < 3 else f"values_{position}"
                    stand_in = self.constant(tensor.array, name)
                stand_in.uid = tensor.uid
                self._stand_ins[id(tensor)] = tensor, stand_in
        return super()._own_inputs(inputs, node_name)

    @contextmanager
    def gradient_override_map(self, op_type_map: dict[str, str]) -> Iterator[None]:
        """Give a block's nodes of these types the gradients registered under these names."""
        outer = self._overridden_types
        self._overridden_types = outer | op_type_map
        try:
            yield
        finally:
            self._overridden_types = outer

    @property
    def version(self) -> int:
        return len(self.nodes)

    def as_graph_def(self, from_version: int | None = None, add_shapes: bool = False) -> Any:
        """The graph as a `GraphDef`; with `from_version`, only the nodes added since."""
        from eagerflow._src.formats.graph_def import to_graph_def  # Loads protobuf.

        return to_graph_def(self, add_shapes, self.nodes[from_version or 0 :])

    def node_def_of(self, node: Node) -> Any:
        from eagerflow._src.formats.graph_def import to_graph_def  # Loads protobuf.

        return to_graph_def(self, nodes=[node]).node[-1]

    def attribute_of(self, node: Node, name: str) -> Any:
        """As in the node's `NodeDef`, or else as the op here knows it."""
        from eagerflow._src.formats.attributes import attribute_of  # Loads protobuf.

        attrs = node.node_def.attr
        if name not in attrs:
            return super().attribute_of(node, name)
        kind = attrs[name].WhichOneof("value")
        is_raw = kind in ("s", "shape", "tensor")
        return getattr(attrs[name], kind) if is_raw else attribute_of(attrs[name])

    def device(self, device_name_or_function: str | None) -> AbstractContextManager[Any]:
        return device(device_name_or_function)

    def is_feedable(self, tensor: SymbolicTensor) -> bool:
        return tensor not in self.unfeedable

    def prevent_feeding(self, tensor: SymbolicTensor) -> None:
        self.unfeedable.add(tensor)

    def variable_class(self, requested: type[Variable]) -> type[Variable]:
        from eagerflow._src.compat.v1.variables import GraphVariable  # It is built on this module.

        return GraphVariable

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
        self.require_unfinalized()
        self.get_collection_ref(name).append(value)

    def add_to_collections(self, names: str | Iterable[str], value: Any) -> None:
        for name in [names] if isinstance(names, str) else dict.fromkeys(names):
            self.add_to_collection(name, value)

    def clear_collection(self, name: str) -> None:
        self.require_unfinalized()
        self._collections.pop(name, None)

    def get_all_collection_keys(self) -> list[str]:
        return [name for name in self._collections if isinstance(name, str)]

    @property
    def collections(self) -> list[str]:
        return list(self._collections)

    def get_collection_ref(self, name: str) -> list[Any]:
        return self._collections.setdefault(name, [])

    def get_collection(self, name: str, scope: str | None = None) -> list[Any]:
        """A copy of a collection; with `scope`, of the items whose names match that pattern."""
        items = self._collections.get(name, [])
        return [x for x in items if scope is None or re.match(scope, getattr(x, "name", "\0"))]

    def as_graph_element(self, obj: Any) -> SymbolicTensor | Node:
        """The tensor or operation of this graph that a name, variable or element stands for."""
        if isinstance(obj, str):
            return self.get_tensor_by_name(obj) if ":" in obj else self.get_operation_by_name(obj)
        if isinstance(obj, EagerTensor):  # From a function that had nothing to do to a constant.
            return self.own(obj)
        element = getattr(obj, "handle", obj)
        if not isinstance(element, SymbolicTensor | Node):
            raise TypeError(f"expected a tensor, an operation or a name, got {type(obj).__name__}")
        if element.graph is not self:
            raise ValueError(f"{element!r} belongs to another graph")
        return element


class _AnyGraph(type):
    def __instancecheck__(cls, instance: Any) -> bool:
        return (
            isinstance(instance, core.Graph)
            if cls is PublicGraph
            else super().__instancecheck__(instance)
        )


class PublicGraph(Graph, metaclass=_AnyGraph):
    """A graph that is built once and then run in sessions. A function's graph counts as one."""


PublicGraph.__name__ = PublicGraph.__qualname__ = "Graph"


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
    if vars(state).get("graph") is not None:
        raise AssertionError("cannot reset the default graph inside a graph's or a session's block")
    _Default.graph = Graph()
    if ThreadState.graph is not None:
        disable_eager_execution()


def disable_eager_execution() -> None:
    """From now on, and on every thread, add ops to the default graph instead of running them."""
    set_defaults(graph=_Default.graph)


def enable_eager_execution(config: Any = None) -> None:
    """Run ops at once again. `config` holds performance hints, and is ignored."""
    set_defaults(graph=None)


def disable_v2_behavior() -> None:
    """Behave as TensorFlow 1: build graphs, and compare tensors by identity."""
    disable_eager_execution()
    disable_v2_tensorshape()
    settings.tensor_equality = False


def enable_v2_behavior() -> None:
    """Undo `disable_v2_behavior`."""
    enable_eager_execution()
    enable_v2_tensorshape()
    settings.tensor_equality = True


def executing_eagerly_outside_functions() -> bool:
    """Whether ops would run at once if no function were being traced."""
    with scopes.init_scope():
        return state.graph is None


class name_scope(scopes.name_scope):
    """Prefixes the names of a block's ops with `name`, or else with `default_name`."""

    def __init__(
        self, name: str | None, default_name: str | None = None, values: Any = None
    ) -> None:
        super().__init__((default_name if name is None else name) or "")


@contextmanager
def control_dependencies(control_inputs: Iterable[Any] | None) -> Iterator[None]:
    """Run the block's ops after these. None clears the dependencies."""
    items = None if control_inputs is None else [x for x in control_inputs if x is not None]
    inner = state.graph
    if inner is not None and inner.is_function:
        # The `cond` or loop being traced waits for ops outside it by capturing a token.
        outside = [x for x in items or () if isinstance(getattr(x, "graph", None), Graph)]
        if outside:
            with outside[0].graph.control_dependencies(outside):
                token = outside[0].graph.constant(np.array(True), "control_dependency")
            inner.own(token)
    with scopes.control_dependencies(items):
        yield


def colocate_with(op: Any, ignore_existing: bool = False) -> AbstractContextManager[Any]:
    """A placement hint, which is ignored."""
    return nullcontext()


def placeholder(dtype: Any, shape: Any = None, name: str | None = None) -> Tensor:
    """A tensor whose value is fed on each run. None in `shape` stands for any size."""
    if state.graph is None:
        raise RuntimeError("placeholder() needs a graph. Call disable_v2_behavior() first.")
    return state.graph.placeholder(Spec(as_dims(shape), as_dtype(dtype)), name)


def placeholder_with_default(input: Any, shape: Any, name: str | None = None) -> Tensor:
    """A tensor that may be fed, and is `input` if it is not."""
    default = convert(input)
    default.shape.assert_is_compatible_with(shape)
    result = apply(PLACEHOLDER_WITH_DEFAULT, default, name=name)
    if isinstance(result, SymbolicTensor):
        result.dims, result.known = as_dims(shape), None
    return result


def no_op(name: str | None = None) -> Node | None:
    """An operation that does nothing."""
    return None if state.graph is None else add_node(NO_OP, (), {}, name)


def group(*inputs: Any, name: str | None = None) -> Node | None:
    """An operation that runs all of `inputs`. Outside a session's graph they have run already."""
    items = [item for item in nest.flatten(inputs, expand_composites=True) if item is not None]
    if state.graph is None or state.graph.is_function:
        with control_dependencies(items):
            return no_op(name)
    graph = items[0].graph if items else state.graph
    with graph.as_default(), graph.control_dependencies(items):
        return no_op(name or "group_deps")


def add_to_collection(name: str, value: Any) -> None:
    """Add a value to a collection of the default graph."""
    outermost_graph().add_to_collection(name, value)


def add_to_collections(names: str | Iterable[str], value: Any) -> None:
    """Add a value to several collections of the default graph."""
    outermost_graph().add_to_collections(names, value)


def get_collection_ref(key: str) -> list[Any]:
    """A collection of the default graph, to change in place."""
    return outermost_graph().get_collection_ref(key)


def get_collection(key: str, scope: str | None = None) -> list[Any]:
    """A copy of a collection of the default graph."""
    return outermost_graph().get_collection(key, scope)
