"""Runs an optimizer's eager update as one compiled step."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from eagerflow._src.core.context import overridden, state
from eagerflow._src.core.convert import convert
from eagerflow._src.core.settings import settings
from eagerflow._src.core.tensor import Tensor
from eagerflow._src.core.variable import Variable, unwrapped
from eagerflow._src.ops.arrays.gathering import IndexedSlices
from eagerflow._src.tracing.signature import describe_call
from eagerflow._src.tracing.traces import Trace

_MOST_TRACES = 16
_SIGNATURE = inspect.signature(lambda grads, variables, *inputs: None)


def is_compiling_updates() -> bool:
    """False inside a graph, where an update is only more nodes."""
    return state.graph is None and not settings.functions_run_eagerly


class CompiledUpdates:
    """The traces of one optimizer's update. A copy starts with none."""

    def __init__(self) -> None:
        self._traces: dict[Hashable, Trace] = {}

    def __reduce__(self) -> Any:
        return CompiledUpdates, ()

    def run(
        self,
        update: Callable[..., Any],
        grads: Sequence[Any],
        variables: Sequence[Variable],
        *inputs: Tensor,
    ) -> None:
        """Do what `update(grads, variables, *inputs)` does, unseen by tapes."""
        uids = tuple([getattr(variable, "uid", None) for variable in variables])
        if (recent := self._traces.get((uids, len(inputs)))) is not None:
            check, concrete = recent.runner
            entry = concrete.executable.entry
            enter = entry.away if state.is_away else entry.call
            if (hidden := check()) is not None and type(enter(*grads, *inputs, *hidden)) is tuple:
                return
        variables = list(map(unwrapped, variables))
        grads = [
            g if g is None or isinstance(g, IndexedSlices) else convert(g, None, v.dtype)
            for g, v in zip(grads, variables, strict=True)
        ]
        self._run_traced(update, (grads, variables, *inputs), (uids, len(inputs)))

    def _run_traced(self, update: Callable[..., Any], given: Any, brief_key: Hashable) -> None:
        grads, _, *inputs = given
        call = describe_call(arguments := (given, dict[str, Any]()))
        key = (brief_key, call.key, tuple(dims and (None, *dims[1:]) for dims in call.dims))
        trace = self._traces.pop(key, None)
        self._traces.pop(brief_key, None)
        if trace is None or (hidden := trace.hidden_inputs()) is None:
            if len(self._traces) > _MOST_TRACES:
                self._traces.clear()
            if any(isinstance(g, IndexedSlices) for g in grads):  # The number of rows may vary.
                call = call._replace(dims=key[2])
            trace, hidden = Trace("optimizer", update, arguments, call, _SIGNATURE), None
        if trace.draw is None:  # The next update has to draw again.
            self._traces[key] = trace
            is_dense = all(isinstance(g, Tensor) for g in grads)
            if is_dense and len(call.tensors) == len(grads) + len(inputs) and not trace.moves.list:
                self._traces[brief_key] = trace
        with overridden(recorders=()):
            trace.run(arguments, call.tensors, hidden)
