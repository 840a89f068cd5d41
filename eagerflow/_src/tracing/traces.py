"""Traces with their guards: making one, finding the one for a call, and keeping few enough."""

from __future__ import annotations

import itertools
import types
import weakref
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from eagerflow._src.compiler.segment import Segment
from eagerflow._src.core import nest, shapes
from eagerflow._src.core.context import overridden, state
from eagerflow._src.core.convert import convert
from eagerflow._src.core.replicas import Workers, running
from eagerflow._src.core.tensor import Operand
from eagerflow._src.tracing.autograph.accesses import load
from eagerflow._src.tracing.autograph.calls import converted
from eagerflow._src.tracing.concrete import ConcreteFunction
from eagerflow._src.tracing.guards import steps
from eagerflow._src.tracing.guards.checks import Guard, Guards
from eagerflow._src.tracing.guards.exposure import read_settings, use
from eagerflow._src.tracing.guards.moves import Moves
from eagerflow._src.tracing.guards.recording import Scope
from eagerflow._src.tracing.guards.scopes import entered
from eagerflow._src.tracing.signature import ByIdentity, Call, named_arguments, value_key
from eagerflow._src.tracing.sizes.generalising import OpenSizes

MOST_TRACES = 256
_MOST_VERSIONS = 8  # Of one signature, for different values of globals and attributes.
_MOST_BYTES = 512 << 20
_BYTES_PER_NODE = 1000


class Runner(NamedTuple):
    """`check` gives the hidden inputs that `concrete` takes after the arguments; None if stale."""

    check: Callable[[], Any]
    concrete: ConcreteFunction


def _parts(structure: Any) -> list[Any]:
    """A structure, and all those and all the leaves inside it."""
    return [structure, *[part for item in nest.children(structure) or () for part in _parts(item)]]


def _shows_order(scope: Scope, part: Any) -> bool:
    """Whether a trace may depend on the order of keys in a part of its arguments."""
    if type(part) is dict:
        return steps.WHOLE in scope.record(part).first or scope.record(part).is_changed
    return isinstance(part, Mapping)


class Trace:
    """A concrete function, with the guards on the Python values that are built into it."""

    def __init__(
        self,
        name: str,
        called: Any,
        arguments: Any,
        call: Call,
        signature: Any,
        converts: bool = True,
        on_death: Callable[[Trace, str], Any] = lambda trace, label: None,
        sizes: OpenSizes | None = None,
    ) -> None:
        """`on_death` is told once an object has died without which it can never be used again."""
        defaults = [(p.default, p.name) for p in signature.parameters.values()]
        scope, copies = Scope(), list[Any]()

        def run(symbolic: Any) -> Any:
            if sizes is not None:
                sizes.begin(state.graph.inputs)  # type: ignore[union-attr]
            copies.extend(_parts(symbolic))
            for label, value in named_arguments(signature, *symbolic):
                scope.roots |= {id(part): (part, label) for part in _parts(value)}
            use([value for value, _ in defaults])  # A call need not mention them.
            if Workers.count > 1:  # A trace from outside `Strategy.run` does not serve inside it.
                load(running, "replica")
            return converted(called, converts)(*symbolic[0], **symbolic[1])

        def died(label: str, own: Any = weakref.ref(self)) -> None:  # noqa: B008
            if (trace := own()) is not None:
                on_death(trace, label)

        with entered(scope) as recording, overridden(sizes=sizes):
            for value, label in [(called, name), (running, "the strategy"), *defaults]:
                recording.root(value, label)
            self.concrete = ConcreteFunction(name, run, arguments, call, signature)
            with self.concrete.graph.tracing():
                read_settings(recording, scope)
                recording.settle()
                self.moves = Moves(recording, scope, self.concrete.graph)
            self.is_reusable = recording.is_complete() and self.moves.is_repeatable
        self.draw = scope.draw
        self.admits: Callable[[Any], bool] | None = None  # A further test of a call's shapes.
        # Keywords reach the function in a new dictionary, whose use is not recorded.
        shows_order = len(arguments[1]) > 1 or any(_shows_order(scope, part) for part in copies)
        self.orders = call.orders if shows_order else None
        given = {id(part): number for number, part in enumerate(copies) if nest.is_nested(part)}
        self.guards = Guards(scope, self.concrete.graph, given, died)
        # Where to find each move's owner: by a guard's path, or among the arguments.
        self._homes: list[Any] = [
            self.guards.places.get(id(o), given.get(id(o))) for o in self.moves.owners
        ]
        leaves = [x for x in copies if not nest.is_nested(x) and not steps.is_value(x)]
        # An equal object shares the trace, so what was read of this one must stay at hand.
        self._kept: list[Any] = [x for x in leaves if _is_keyed_by_value(x)]
        roots = {id(home.path()[0].value()) for home in self._homes if isinstance(home, Guard)}
        self.is_reusable &= None not in self._homes and roots.isdisjoint(map(id, self._kept))
        self._kept += [
            weakref.ref(leaf, lambda _: died("an argument"))
            for leaf in leaves
            if steps.is_root(leaf) and not nest.is_nested(leaf) and not _is_tensor(leaf)
        ]
        self._whole = (
            self.concrete.with_outputs(self.moves.tensors) if self._homes else self.concrete
        )
        self.runner = self._new_runner()

    def _new_runner(self) -> Runner:
        check = self.guards.compile() if self.is_reusable else lambda: None
        constants = self.guards.constants
        return Runner(check, self._whole.with_inputs(constants) if constants else self._whole)

    def hidden_inputs(self) -> Any:
        """As the runner's `check`, but a captured tensor that was replaced becomes an input."""
        hidden = self.runner.check()
        if hidden is None and self.is_reusable and self.guards.feed_tensors():
            self.runner = self._new_runner()
            return self.runner.check()
        return hidden

    def run(self, arguments: Any, tensors: Sequence[Any], hidden: Any) -> Any:
        """Without `hidden` inputs, this is the call that was traced."""
        concrete = self._whole if hidden is None else self.runner.concrete
        owners: list[Any] = []
        for number, home in enumerate(self._homes):
            if type(home) is int:
                owners.append(_parts(arguments)[home])
            elif hidden is None:
                owners.append(
                    self.moves.owners[number] if self.moves.list[number].has_tensors else None
                )
            else:
                owners.append(home.value())
        self.moves.owners = self.moves.olds = []
        result = concrete.call_flat([*tensors, *(hidden or ())])
        if owners:
            result, values = result
            self.moves.make(owners, values)
        return result

    def holds(self, hidden: Sequence[Any]) -> bool:
        """Whether these hidden inputs are just the constants in `concrete`."""
        return all(
            convert(value).array.tobytes() == constant.op.attrs["value"].tobytes()
            for value, constant in zip(hidden, self.guards.constants, strict=True)
        )

    @property
    def size(self) -> int:
        """Roughly the bytes of its graph and native code."""
        executable = vars(self.runner.concrete).get("executable")
        segments = [s for s in executable.steps if isinstance(s, Segment)] if executable else []
        return len(self.concrete.graph.nodes) * _BYTES_PER_NODE + sum(s.size for s in segments)


def _is_tensor(value: Any) -> bool:
    return steps.is_a(value, Operand | nest.Composite) and not hasattr(value, "slot")


def _is_keyed_by_value(value: Any) -> bool:
    is_apart = steps.is_a(value, Operand | nest.Composite | types.MethodType)
    return not is_apart and type(value_key(value)) is not ByIdentity


class Traces:
    """The oldest are dropped first. The garbage collector may drop one at any moment."""

    def __init__(self) -> None:
        self._by_key: dict[Hashable, dict[Any, list[Trace]]] = {}  # Then by shapes; newest first.
        self._all: dict[Trace, list[Trace]] = {}  # Each with the list that it is in.

    def __iter__(self) -> Iterator[Trace]:
        return iter(list(self._all))

    def shapes_for(self, call: Call) -> list[Any]:
        """The shapes that calls like this one have been traced for."""
        return list(self._by_key.get(call.key, ()))

    def matching(self, call: Call, exactly: bool = False) -> list[Trace]:
        """The traces that take these arguments, most specific first."""
        by_dims = self._by_key.get(call.key, {})
        general = [
            dims
            for dims in ([] if exactly else by_dims)
            if not all(map(shapes.is_static, dims))
            and dims != call.dims
            and all(map(shapes.covers, dims, call.dims))
        ]
        general.sort(key=lambda dims: sum(99 if d is None else d.count(None) for d in dims))
        found: Iterator[Trace] = itertools.chain(
            *[by_dims.get(dims, ()) for dims in (call.dims, *general)]
        )
        found = (trace for trace in found if trace.orders in (None, call.orders))
        return [trace for trace in found if trace.admits is None or trace.admits(call.dims)]

    def add(self, trace: Trace) -> None:
        concrete = trace.concrete
        kept = {k: {d: v for d, v in by_dims.items() if v} for k, by_dims in self._by_key.items()}
        self._by_key = {key: by_dims for key, by_dims in kept.items() if by_dims}
        versions = self._by_key.setdefault(concrete.key, {}).setdefault(concrete.dims, [])
        versions.insert(0, trace)
        self._all[trace] = versions
        for old in versions[_MOST_VERSIONS:] + [t for t in versions[1:] if not t.is_reusable]:
            self.drop(old)
        size = sum(each.size for each in self)
        for old in list(self._all)[:-1]:
            if len(self._all) > MOST_TRACES or size > _MOST_BYTES:
                size -= old.size
                self.drop(old)

    def drop(self, trace: Trace) -> None:
        self._all.pop(trace, [trace]).remove(trace)
