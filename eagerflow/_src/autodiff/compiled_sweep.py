"""Runs an eager tape's sweep as one compiled step, once a tape of the same structure recurs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from eagerflow._src.autodiff.custom import CUSTOM_GRADIENT
from eagerflow._src.autodiff.journal import Journal
from eagerflow._src.autodiff.results import seeds_for
from eagerflow._src.autodiff.rules import Ghost
from eagerflow._src.autodiff.sweep import Record, backpropagate
from eagerflow._src.compiler import tiers
from eagerflow._src.compiler.executable import Executable
from eagerflow._src.core import nest
from eagerflow._src.core.context import state
from eagerflow._src.core.dispatch import spec_of
from eagerflow._src.core.subgraph import FunctionGraph
from eagerflow._src.core.tensor import Array, EagerTensor
from eagerflow._src.ops.arrays.conversion import identity

_MOST_RECORDS = 4000
_MOST_SAVED_BYTES = 4 << 30  # Beyond this, freeing records one by one matters more than speed.
_MOST_STRUCTURES = 8


class _CompiledSweep:
    def __init__(
        self, records: list[Record], targets: Sequence[Any], sources: list[int], arrays: list[Array]
    ) -> None:
        graph = FunctionGraph("gradient")
        with graph.tracing():
            parameters = {id(array): graph.parameter(spec_of(array)) for array in arrays}

            def symbolic(saved: Any) -> Any:
                if type(saved) is Ghost:
                    return saved
                stand_in = identity(parameters[id(saved.array)])
                stand_in.uid = saved.uid
                return stand_in

            uses = [
                use._replace(
                    inputs=[*map(symbolic, use.inputs)], outputs=[*map(symbolic, use.outputs)]
                )
                for use in records
            ]
            found = backpropagate(uses, seeds_for(targets, None), set(sources))
            self.positions = [n for n, uid in enumerate(sources) if uid in found]
            self.structure = [found[sources[n]] for n in self.positions]
            graph.outputs = list(map(graph.own, nest.flatten(self.structure, True)))
        self.dtypes = [output.dtype for output in graph.outputs]
        self.is_flat = len(self.dtypes) == len(self.positions)
        self.executable = Executable(graph.body(), follows_strides=True)

    def __call__(self, arrays: list[Array], sources: list[int]) -> dict[int, Any]:
        results = list(map(EagerTensor, self.executable.run(arrays), self.dtypes))
        if not self.is_flat:
            results = nest.pack_sequence_as(self.structure, results, True)
        return {sources[n]: result for n, result in zip(self.positions, results)}  # noqa: B905


# Each with its key, newest first. Comparing a long key with a few others beats hashing it.
_sweeps: list[tuple[list[Any], _CompiledSweep]] = []


def run_compiled(
    journal: Journal, targets: Sequence[Any], sources: list[int]
) -> dict[int, Any] | None:
    """The gradients by uid, or None if the sweep should run op by op."""
    if state.graph is not None or state.recorders or not tiers.may_compile():
        return None
    if not 0 < len(journal) <= _MOST_RECORDS:
        return None
    for op in journal.ops:
        # Such a rule may be user code, which has to run every time.
        if op.lower is None or op is CUSTOM_GRADIENT:
            return None
    key, numbers, arguments = journal.structure()
    seeded = tuple([numbers.get(target.uid) for target in targets])
    if None in seeded or None in numbers:  # A symbolic tensor is written down with no uid.
        return None
    key += seeded, tuple(map(numbers.get, sources))
    for known, sweep in _sweeps:
        if known == key:
            return sweep(arguments, sources)
    new = _admitted(key, journal, targets, sources, arguments)
    return None if new is None else new(arguments, sources)


def _admitted(
    key: list[Any],
    journal: Journal,
    targets: Sequence[Any],
    sources: list[int],
    arrays: list[Array],
) -> _CompiledSweep | None:
    if not tiers.is_sweep_due(digest := hash(tuple(key)), len(_sweeps) >= _MOST_STRUCTURES):
        return None
    if sum(array.nbytes for array in arrays) > _MOST_SAVED_BYTES:
        return None
    tiers.ledger.close(digest)
    sweep = _CompiledSweep(journal.records(), targets, sources, arrays)
    _sweeps[:] = [(key, sweep), *_sweeps[: _MOST_STRUCTURES - 1]]
    return sweep
