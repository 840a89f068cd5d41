"""`Session`: runs parts of a graph, and holds the values of its variables."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any, Self

import numpy as np

from eagerflow._src.compat.v1.configs import ConfigProto
from eagerflow._src.compat.v1.graphs import Graph, default_sessions, outermost_graph
from eagerflow._src.compat.v1.pruning import prune
from eagerflow._src.compat.v1.values import packed
from eagerflow._src.compiler.executable import Executable
from eagerflow._src.core import dtypes, nest, shapes
from eagerflow._src.core.context import QUIET, ThreadState, overridden, state
from eagerflow._src.core.convert import to_array
from eagerflow._src.core.devices import require_device
from eagerflow._src.core.errors import DTypeError, ShapeError, locate
from eagerflow._src.core.graph import Node
from eagerflow._src.core.profiling import marking
from eagerflow._src.core.storage import UNSET, Cell, Slot
from eagerflow._src.core.tensor import Array, EagerTensor, Operand, SymbolicTensor
from eagerflow._src.ops.random.streams import UNSEEDED, first_key

_MOST_PLANS, _MOST_FETCHES_NAMED = 256, 8
_NO_FEEDS: Mapping[Any, Any] = {}


def _fed_array(tensor: SymbolicTensor, value: Any) -> Array:
    if isinstance(value, Operand):
        raise locate(DTypeError(f"the value fed for {tensor.name!r} is a tensor; feed an array."))
    try:
        if tensor.dtype is dtypes.string:
            array = to_array(value, dtypes.string)
        else:
            array = QUIET.copy().run(np.asarray, value, tensor.dtype.numpy, "C")
    except (ValueError, TypeError, OverflowError) as error:
        message = f"cannot feed {tensor.name!r}, which is {tensor.dtype.name}: {error}."
        raise locate(DTypeError(message)) from None
    if value is None or not shapes.compatible(array.shape, tensor.dims):
        given = "None" if value is None else f"shape {shapes.show(array.shape)}"
        message = f"cannot feed {given} for {tensor.name!r}, which is {shapes.show(tensor.dims)}."
        raise locate(ShapeError(message))
    return array


class _Plan:
    """What one combination of fetches and fed tensors runs."""

    def __init__(self, session: Session, fetches: Sequence[Any], feed_keys: Sequence[Any]) -> None:
        elements = [session.fetched_element(fetch) for fetch in fetches]
        self.feeds = [session.fed_tensor(key) for key in feed_keys]
        if len(set(self.feeds)) < len(self.feeds):
            raise ValueError("a tensor is fed twice")
        body = prune(session.graph, elements, self.feeds)
        for node in body.nodes:
            require_device(node.device, session.soft_placement)
        self.executable = Executable(body, session.cell_of)
        self.entry = self.executable.entry
        self.label = ", ".join(element.name for element in elements[:_MOST_FETCHES_NAMED])
        self.slow_runs, self.may_use_gpus = 0, session.may_use_gpus
        # For each fetch: which output it is, or None for an operation.
        outputs = iter(range(len(body.outputs)))
        self.places = [None if isinstance(e, Node) else next(outputs) for e in elements]

    def run(self, values: Any) -> list[Any]:
        arrays = self.entry.call(*values)
        if type(arrays) is not tuple:
            self.slow_runs += 1
            if ThreadState.spans is None:  # The profiler keeps the entry closed.
                arrays = self._run_converted(values)
            else:
                with marking("session", "Session.run", {"fetches": self.label}):
                    arrays = self._run_converted(values)
        return [None if place is None else arrays[place][()] for place in self.places]

    def _run_converted(self, values: Any) -> Sequence[Array]:
        converted = list(map(_fed_array, self.feeds, values))
        if type(arrays := self.entry.call(*converted)) is tuple:
            return arrays
        # Outside native code, results and variables may share memory with the inputs.
        # A scope around `run` has no say: nodes do.
        default = type(state).device if self.may_use_gpus else ""
        with nullcontext() if state.device == default else overridden(device=default):
            return [a.copy() for a in self.executable.run([a.copy() for a in converted])]


class Session:
    """Runs a graph. Each session has its own values for the graph's variables."""

    def __init__(self, target: str = "", graph: Graph | None = None, config: Any = None) -> None:
        if target:
            raise ValueError("a session runs in this process; remote targets are not supported")
        self.graph = graph or outermost_graph()
        if not isinstance(self.graph, Graph):
            raise TypeError(f"graph must be a Graph, got {type(graph).__name__}")
        config = config or ConfigProto()
        if not isinstance(config, ConfigProto):
            raise TypeError(f"config must be a ConfigProto, got {type(config).__name__}")
        self.soft_placement = config.allow_soft_placement
        self.may_use_gpus = config.device_count.get("GPU") != 0
        self._cells: dict[Slot, Cell] = {}
        self._plans: dict[Hashable, _Plan] = {}
        self._is_closed = False
        self._entered: list[ExitStack] = []
        UNSEEDED[self] = Session._reseed

    def _reseed(self) -> None:
        for slot, cell in self._cells.items():
            if slot.restart is first_key:
                cell.array = first_key()

    @property
    def graph_def(self) -> Any:
        return self.graph.as_graph_def()

    def cell_of(self, slot: Slot) -> Cell:
        if slot.restart is None and slot.cell.array is not UNSET:  # An eager variable.
            return slot.cell
        if slot not in self._cells:
            self._cells.setdefault(slot, Cell(slot.restart() if slot.restart else UNSET))
        return self._cells[slot]

    def fetched_element(self, fetch: Any) -> SymbolicTensor | Node:
        try:
            return self.graph.as_graph_element(fetch)
        except KeyError as error:
            raise ValueError(f"cannot fetch {fetch!r}: {error.args[0]}") from None

    def fed_tensor(self, key: Any) -> SymbolicTensor:
        try:
            tensor = self.graph.as_graph_element(key)
        except (KeyError, ValueError) as error:
            raise TypeError(f"cannot feed {key!r}: {error.args[0]}") from None
        if isinstance(tensor, Node):
            raise TypeError(f"cannot feed {key!r}: it is an operation, not a tensor")
        if tensor in self.graph.unfeedable:
            raise ValueError(f"cannot feed {key!r}: its value was built into a shape or an axis")
        return tensor

    def run(
        self,
        fetches: Any,
        feed_dict: Mapping[Any, Any] | None = None,
        options: Any = None,
        run_metadata: Any = None,
    ) -> Any:
        """The values of `fetches`, in the same structure, with None for an operation.

        `options` and `run_metadata` are ignored: `tf.profiler.experimental` times runs.
        """
        self.graph.was_run = True
        feeds = feed_dict or _NO_FEEDS
        kind = type(fetches)
        try:
            is_sequence = kind is list or kind is tuple
            plan = self._plans[(*fetches, None, *feeds) if is_sequence else (fetches, None, *feeds)]
        except (KeyError, TypeError):
            return self._run_structured(fetches, feeds)
        results = plan.run(feeds.values())
        return results if kind is list else tuple(results) if is_sequence else results[0]

    def _run_structured(self, fetches: Any, feeds: Mapping[Any, Any]) -> Any:
        if self._is_closed:
            raise RuntimeError("this session is closed")
        leaves = nest.flatten(fetches, expand_composites=True)
        if not self.graph.nodes and not any(isinstance(leaf, EagerTensor) for leaf in leaves):
            raise RuntimeError("the session's graph is empty; add ops to it before running")
        flat_feeds = dict(pair for key, value in feeds.items() for pair in _flat_feed(key, value))
        for number, leaf in enumerate(leaves):
            if not isinstance(leaf, str | Node):
                element = self.fetched_element(leaf)  # Raises for what cannot be part of a key.
                leaves[number] = element if isinstance(leaf, EagerTensor) else leaf
        key = (*leaves, None, *flat_feeds)
        plan = self._plans.get(key)
        if plan is None:
            if len(self._plans) >= _MOST_PLANS:
                self._evict_plan()
            plan = self._plans[key] = _Plan(self, leaves, list(flat_feeds))
        return packed(fetches, iter(plan.run(flat_feeds.values())))

    def _evict_plan(self) -> None:
        """Plans that ran once go first, so that a stream of new ops costs the others nothing."""
        plans = list(self._plans.items())
        oldest = next((key for key, plan in plans if plan.slow_runs < 2), plans[0][0])
        self._plans.pop(oldest, None)

    def make_callable(
        self, fetches: Any, feed_list: Sequence[Any] | None = None, accept_options: bool = False
    ) -> Callable[..., Any]:
        """A function that takes the values of `feed_list` and runs `fetches`."""
        keys = [self.fed_tensor(key) for key in feed_list or ()]
        for leaf in nest.flatten(fetches, expand_composites=True):
            self.fetched_element(leaf)

        def call(*values: Any, options: Any = None, run_metadata: Any = None) -> Any:
            if len(values) != len(keys):
                raise TypeError(f"expected {len(keys)} values to feed, got {len(values)}")
            return self.run(fetches, dict(zip(keys, values, strict=True)))

        return call

    def close(self) -> None:
        """Free the session's variables and code."""
        self._is_closed = True
        self._plans.clear()
        self._cells.clear()

    @contextmanager
    def as_default(self) -> Iterator[Self]:
        """Make `eval` and `run` use this session for the length of a block."""
        default_sessions.stack.append(self)
        try:
            yield self
        finally:
            default_sessions.stack.remove(self)

    def __enter__(self) -> Self:
        self._entered.append(stack := ExitStack())
        stack.enter_context(self.graph.as_default())
        stack.enter_context(self.as_default())
        return self

    def __exit__(self, *exception: object) -> None:
        self._entered.pop().close()
        self.close()


class InteractiveSession(Session):
    """A session that is the default, with its graph, until it is closed."""

    def __init__(self, target: str = "", graph: Graph | None = None, config: Any = None) -> None:
        super().__init__(target, graph, config or ConfigProto(allow_soft_placement=True))
        self._defaults = ExitStack()
        self._defaults.enter_context(self.as_default())
        if graph is not None:
            self._defaults.enter_context(graph.as_default())

    def close(self) -> None:
        super().close()
        self._defaults.close()


def _flat_feed(key: Any, value: Any) -> Iterator[tuple[Any, Any]]:
    keys = nest.children(key, expand_composites=True)
    if keys is None:
        yield key, value
    else:
        for pair in zip(keys, nest.children(value, expand_composites=True) or value, strict=True):
            yield from _flat_feed(*pair)


def get_default_session() -> Session | None:
    """The innermost session that is the default on this thread."""
    return default_sessions.stack[-1] if default_sessions.stack else None
