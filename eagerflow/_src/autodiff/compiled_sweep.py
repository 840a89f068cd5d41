"""Runs an eager tape's sweep as one compiled step, once a tape of the same structure recurs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from eagerflow._src.autodiff.custom import CUSTOM_GRADIENT
from eagerflow._src.autodiff.journal import Journal
from eagerflow._src.autodiff.results import seeds_for
from eagerflow._src.autodiff.sweep import Record, backpropagate
from eagerflow._src.autodiff.symbolic_tapes import symbolic_records
from eagerflow._src.compiler import tiers
from eagerflow._src.compiler.executable import Executable
from eagerflow._src.compiler.patterns import Form, Pattern
from eagerflow._src.core import nest
from eagerflow._src.core.context import state
from eagerflow._src.core.subgraph import FunctionGraph
from eagerflow._src.core.tensor import Array, EagerTensor

_MOST_RECORDS = 4000
_MOST_SAVED_BYTES = 4 << 30  # Beyond this, freeing records one by one matters more than speed.
_MOST_STRUCTURES = _RECENT_FORMS = 8


class _CompiledSweep:
    """With a pattern, it takes the values of the symbols after the arrays."""

    def __init__(
        self,
        records: list[Record],
        targets: Sequence[Any],
        sources: list[int],
        arrays: list[Array],
        pattern: Pattern | None = None,
    ) -> None:
        graph, self.pattern = FunctionGraph("gradient"), pattern
        with graph.tracing():
            uses = symbolic_records(graph, records, arrays, pattern)
            known = {t.uid: t for use in uses for t in (*use.inputs, *use.outputs)}
            seeds = seeds_for([known[target.uid] for target in targets], None)
            found = backpropagate(uses, seeds, set(sources))
            self.positions = [n for n, uid in enumerate(sources) if uid in found]
            self.structure = [found[sources[n]] for n in self.positions]
            graph.outputs = list(map(graph.own, nest.flatten(self.structure, True)))
        self.dtypes = [output.dtype for output in graph.outputs]
        self.is_flat = len(self.dtypes) == len(self.positions)
        self.executable = Executable(graph.body(), follows_strides=not pattern)

    def __call__(self, arrays: list[Array], sources: list[int]) -> dict[int, Any]:
        results = list(map(EagerTensor, self.executable.run(arrays), self.dtypes))
        if not self.is_flat:
            results = nest.pack_sequence_as(self.structure, results, True)
        return {sources[n]: result for n, result in zip(self.positions, results)}  # noqa: B905


class _Family:
    """Tapes that differ only in their sizes, and the sweep that serves them."""

    def __init__(self) -> None:
        self.forms: list[Form] = []  # The latest that were not served.
        self.sweep: _CompiledSweep | None = None
        self._unserved = self._attempts = 0

    def serving(self, form: Form) -> tuple[_CompiledSweep, list[Array]] | None:
        if (sweep := self.sweep) and sweep.pattern and (sizes := sweep.pattern.match(form)):
            return sweep, [np.array(size, np.int64) for size in sizes]
        return None

    def due_pattern(self, form: Form) -> Pattern | None:
        """Counts a tape that was not served."""
        if form in self.forms:
            return None
        self.forms, self._unserved = [*self.forms[1 - _RECENT_FORMS :], form], self._unserved + 1
        if not tiers.is_general_sweep_due(self._unserved, self._attempts):
            return None
        self._unserved, self._attempts = 0, self._attempts + 1
        return Pattern(self.forms, {})


# Each with its key, newest first. Comparing a long key with a few others beats hashing it.
_sweeps: list[tuple[list[Any], _CompiledSweep]] = []
_families: dict[int, _Family] = {}  # By the hash of their outline, oldest first.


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
    if sum(array.nbytes for array in arguments) > _MOST_SAVED_BYTES:
        return None

    def built(pattern: Pattern | None = None) -> _CompiledSweep:
        return _CompiledSweep(journal.records(), targets, sources, arguments, pattern)

    is_on_host = not state.is_away and all(type(array) is np.ndarray for array in arguments)
    general = _general_sweep(journal.form(key), built) if is_on_host else None
    displaces_another = general is not None or len(_sweeps) >= _MOST_STRUCTURES
    if tiers.is_sweep_due(digest := hash(tuple(key)), displaces_another):
        tiers.ledger.close(digest)
        _sweeps[:] = [(key, sweep := built()), *_sweeps[: _MOST_STRUCTURES - 1]]
        return sweep(arguments, sources)
    return general and general[0]([*arguments, *general[1]], sources)


def _general_sweep(
    form: Form, built: Callable[[Pattern], _CompiledSweep]
) -> tuple[_CompiledSweep, list[Array]] | None:
    """The sweep for all sizes of such a tape, if one is due, and the values of its symbols."""
    digest = hash(form.outline)
    _families[digest] = family = _families.pop(digest, None) or _Family()
    if len(_families) > _MOST_STRUCTURES:
        _families.pop(next(iter(_families)), None)
    if not (found := family.serving(form)) and (pattern := family.due_pattern(form)):
        with suppress(Exception):  # A rule needs fixed sizes. A true fault shows op by op.
            family.sweep = built(pattern)
        found = family.serving(form)
    return found
