"""Keeps the variables that are made in a strategy's scope equal on all workers."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import Any

from eagerflow._src.core import shapes
from eagerflow._src.core.backend import on_host
from eagerflow._src.core.context import overridden, state
from eagerflow._src.core.convert import convert
from eagerflow._src.core.dtypes import as_dtype
from eagerflow._src.core.graph import Graph
from eagerflow._src.core.replicas import Workers, running
from eagerflow._src.core.scopes import init_scope
from eagerflow._src.core.storage import aligned_copy
from eagerflow._src.core.tensor import Tensor
from eagerflow._src.core.variable import Variable, VariableAggregation
from eagerflow._src.distribute.collectives import all_sum, summed
from eagerflow._src.distribute.job import this_job
from eagerflow._src.ops.arrays.creation import zeros_like
from eagerflow._src.ops.arrays.gathering import IndexedSlices


class Mirrors:
    """The variables that all workers have, in order of creation."""

    def __init__(self) -> None:
        self._variables = weakref.WeakValueDictionary[int, Variable]()
        # Held for good: garbage is collected at different times on different workers.
        self._aggregated: list[Variable] = []
        # Their values when the present `run` began, in the graph that it was called from.
        self._starts: dict[int, Tensor] = {}
        self._graph: Graph | None = None

    def __contains__(self, variable: Variable) -> bool:
        return variable.uid in self._variables

    def add(self, variable: Variable) -> None:
        """Give a new variable the first worker's value."""
        own = on_host(variable.slot.cell.get())
        kind = f"{variable.dtype.name}{shapes.show(own.shape)}"
        first = this_job().from_first(own, f"is making a variable of type {kind}")
        with init_scope(), overridden(recorders=()):
            if Workers.number:
                variable.assign(aligned_copy(first))
        self._variables[variable.uid] = variable
        if variable.aggregation is not VariableAggregation.NONE and not variable.trainable:
            self._aggregated.append(variable)
            if running.replica is not None:
                with overridden(graph=self._graph, recorders=()):
                    self._starts[variable.uid] = variable.read()

    def note_values(self) -> None:
        """A replica is about to change its own copies."""
        self._graph = state.graph
        with overridden(recorders=()):
            self._starts = {variable.uid: variable.read() for variable in self._aggregated}

    def combine_changes(self) -> None:
        """Give the variables that have an `aggregation` one value again."""
        starts, self._starts, self._graph = self._starts, {}, None
        with overridden(recorders=()):
            shares = [_share(variable, starts[variable.uid]) for variable in self._aggregated]
            for variable, total in zip(self._aggregated, all_sum(shares, "variables"), strict=True):
                if variable.aggregation is VariableAggregation.MEAN:
                    is_exact = variable.dtype.is_inexact
                    total = total / Workers.count if is_exact else total // Workers.count
                is_change = variable.aggregation is not VariableAggregation.ONLY_FIRST_REPLICA
                variable.assign(starts[variable.uid] + total if is_change else total)

    def sum_gradients(self, gradients: Sequence[Any], variables: Sequence[Variable]) -> Any:
        """Refuses the updates that would let the workers' weights drift apart."""
        is_replica = running.replica is not None
        for variable in variables:
            if is_replica and variable not in self:
                raise ValueError(
                    f"variable {variable.name} differs between the workers. "
                    "Make it inside strategy.scope()."
                )
            if not is_replica and variable in self:
                raise RuntimeError(
                    f"variable {variable.name} is shared between the workers. "
                    "Apply its gradients inside strategy.run()."
                )
        if not is_replica:
            return gradients
        return summed(list(map(_as_gradient, gradients, variables)), "gradients")


def _share(variable: Variable, start: Tensor) -> Any:
    if variable.aggregation is not VariableAggregation.ONLY_FIRST_REPLICA:
        return variable - start
    return zeros_like(variable) if Workers.number else variable.read()


def _as_gradient(gradient: Any, variable: Variable) -> Any:
    is_ready = gradient is None or isinstance(gradient, IndexedSlices)
    return gradient if is_ready else convert(gradient, None, as_dtype(variable.dtype))
