"""The traces of one function: finding the one for a call, and keeping their number bounded."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

from eagerflow.compiler.executable import Segment
from eagerflow.core import shapes
from eagerflow.core.convert import convert
from eagerflow.tracing.concrete import ConcreteFunction
from eagerflow.tracing.guards import Guards
from eagerflow.tracing.signature import Call

MOST_TRACES = 256
_MOST_VERSIONS = 8  # Of one signature, for different values of globals and attributes.
_MOST_BYTES = 512 << 20
_BYTES_PER_NODE = 1000


class Runner(NamedTuple):
    """`check` gives the hidden inputs that `concrete` takes after the arguments; None if stale."""

    check: Callable[[], Any]
    concrete: ConcreteFunction


class Trace:
    """A concrete function, with the guards on the Python values that are built into it."""

    def __init__(self, concrete: ConcreteFunction, guards: Guards) -> None:
        self.concrete, self.guards = concrete, guards
        self.runner = self._new_runner()

    def _new_runner(self) -> Runner:
        check, constants = self.guards.compile(), self.guards.constants
        return Runner(check, self.concrete.with_inputs(constants) if constants else self.concrete)

    def hidden_inputs(self) -> Any:
        """As the runner's `check`, but a captured tensor that was replaced becomes an input."""
        hidden = self.runner.check()
        if hidden is None and self.guards.feed_tensors():
            self.runner = self._new_runner()
            return self.runner.check()
        return hidden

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
        programs = [v.program for s in segments for v in list(s.variants.values()) if v.program]
        return len(self.concrete.graph.nodes) * _BYTES_PER_NODE + sum(p.size for p in programs)


class Traces:
    """The oldest are dropped first."""

    def __init__(self) -> None:
        self._all: list[Trace] = []
        self._by_key: dict[Hashable, dict[Any, list[Trace]]] = {}  # Then by shapes; newest first.

    def __iter__(self) -> Iterator[Trace]:
        return iter(list(self._all))

    def shapes_for(self, call: Call) -> list[Any]:
        """The shapes that calls like this one have been traced for."""
        return list(self._by_key.get(call.key, ()))

    def matching(self, call: Call, exactly: bool = False) -> Iterator[Trace]:
        """The traces that take these arguments, most specific first."""
        by_dims = self._by_key.get(call.key, {})
        yield from by_dims.get(call.dims, ())
        general = [
            dims
            for dims in ([] if exactly else by_dims)
            if not all(map(shapes.is_static, dims))
            and dims != call.dims
            and all(map(shapes.covers, dims, call.dims))
        ]
        general.sort(key=lambda dims: sum(99 if d is None else d.count(None) for d in dims))
        yield from itertools.chain.from_iterable(by_dims[dims] for dims in general)

    def add(self, trace: Trace) -> None:
        concrete = trace.concrete
        versions = self._by_key.setdefault(concrete.key, {}).setdefault(concrete.dims, [])
        versions.insert(0, trace)
        self._all.append(trace)
        if len(versions) > _MOST_VERSIONS:
            self._drop(versions[-1])
        size = sum(each.size for each in self._all)
        while len(self._all) > MOST_TRACES or (size > _MOST_BYTES and len(self._all) > 1):
            size -= self._all[0].size
            self._drop(self._all[0])

    def _drop(self, trace: Trace) -> None:
        self._all.remove(trace)
        # A key whose object has died equals nothing, so it is found by its traces.
        for key, by_dims in list(self._by_key.items()):
            if trace in (versions := by_dims.get(trace.concrete.dims, [])):
                versions.remove(trace)
                if not versions:
                    del by_dims[trace.concrete.dims]
                if not by_dims:
                    del self._by_key[key]
