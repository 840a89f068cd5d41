"""`GradientTape`: records ops as they are applied, to differentiate them afterwards."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, Self

from eagerflow._src.autodiff.compiled_sweep import run_compiled
from eagerflow._src.autodiff.explaining import Trail, latest
from eagerflow._src.autodiff.jacobians import batch_jacobian, jacobians, require_batches
from eagerflow._src.autodiff.journal import Journal
from eagerflow._src.autodiff.results import (
    UnconnectedGradients,
    as_unconnected,
    cotangents_in,
    in_order_of,
    packed_gradients,
    seeds_for,
)
from eagerflow._src.autodiff.rules import derivative_of
from eagerflow._src.autodiff.sweep import Record, backpropagate, dense
from eagerflow._src.core import nest
from eagerflow._src.core.context import Recorder, overridden, state
from eagerflow._src.core.convert import convert
from eagerflow._src.core.op import Op
from eagerflow._src.core.storage import Slot
from eagerflow._src.core.tensor import EagerTensor, Operand, Tensor
from eagerflow._src.core.variable import Variable, unwrapped


def operands_in(structure: Any, role: str) -> list[Any]:
    """The tensors and variables in a structure."""
    if type(structure) is list and {Variable, EagerTensor}.issuperset(map(type, structure)):
        return structure
    leaves = list(map(unwrapped, nest.flatten(structure, expand_composites=role != "jacobian")))
    for leaf in leaves:
        if not isinstance(leaf, Operand):
            kind = ValueError if role == "watch" else TypeError
            raise kind(f"{role} needs tensors or variables, got {type(leaf).__name__}")
    return leaves


class GradientTape(Recorder):
    """Records the ops that depend on watched tensors. Trainable variables are watched by default.

    It keeps only what derivatives need. Unless it is `persistent`, it gives one gradient and frees
    its records as it does so.
    """

    def __init__(self, persistent: bool = False, watch_accessed_variables: bool = True) -> None:
        self.persistent = persistent
        self._watches_variables = watch_accessed_variables
        self._journal: Journal | None = Journal()
        self._tracked: set[int] = set()
        self._variables: dict[int, Variable] = {}
        self._trail = Trail(self._tracked)

    def __enter__(self) -> Self:
        if self in state.recorders:
            raise ValueError("this tape is recording already")
        if self._journal is None:
            self._journal = Journal()
        self._trail.opened()
        state.recorders = (self, *state.recorders)  # Ahead of forward accumulators.
        return self

    def __exit__(self, *exception: object) -> None:
        state.recorders = self._others()
        self._trail.closed()

    def _others(self) -> tuple[Any, ...]:
        return tuple([recorder for recorder in state.recorders if recorder is not self])

    def watch(self, tensor: Any) -> None:
        """Follow these tensors or variables from now on."""
        for operand in operands_in(tensor, "watch"):
            self._tracked.add(operand.uid)
            if isinstance(operand, Variable):
                self._variables[operand.uid] = operand

    def watched_variables(self) -> tuple[Variable, ...]:
        """The variables being followed, in order of creation."""
        return tuple(self._variables[uid] for uid in sorted(self._variables))

    @contextmanager
    def stop_recording(self) -> Iterator[None]:
        """Pause this tape for the length of a block."""
        if self not in state.recorders:
            raise RuntimeError("this tape is not recording")
        self.__exit__()
        try:
            yield
        finally:
            self.__enter__()

    def reset(self) -> None:
        """Forget everything that was recorded or watched."""
        self._journal, self._tracked, self._variables = Journal(), set(), {}
        self._trail = Trail(self._tracked)
        self._trail.opened()

    def tracks(self, tensor: Any) -> bool:
        """Whether gradients would flow through this tensor or variable."""
        is_automatic = isinstance(tensor, Variable) and tensor.trainable and self._watches_variables
        return is_automatic or tensor.uid in self._tracked

    def writing(self, slot: Slot, inputs: Sequence[Tensor]) -> None:
        for tensor in filter(self.tracks, inputs):
            self._trail.cut(tensor, f"was assigned to variable {slot.name!r}")

    def exported(self, operand: Operand) -> None:
        if self.tracks(operand):
            self._trail.cut(operand, "left through NumPy")

    def accessed(self, variable: Variable) -> None:
        if variable.trainable and self._watches_variables:
            self._tracked.add(variable.uid)
            self._variables[variable.uid] = variable

    def record(
        self, op: Op, inputs: Sequence[Tensor], outputs: Sequence[Tensor], attrs: dict[str, Any]
    ) -> None:
        tracked = self._tracked
        needed = []
        for tensor in inputs:
            needed.append(tensor.uid in tracked)  # noqa: PERF401 (a comprehension is a call)
        if True not in needed or self._journal is None or not outputs:
            return
        kept = None if op.gradient is None else (op.derivative or derivative_of(op)).kept(*needed)
        if kept is None:
            self._trail.stopped_at(op, inputs, outputs)
            return
        for output in outputs:
            if output.dtype.is_inexact:
                tracked.add(output.uid)
            else:
                self._trail.stopped_at(op, inputs, [output])
        self._journal.add(op, inputs, outputs, attrs, kept)

    def _take_journal(self) -> Journal:
        journal = self._journal
        if journal is None:
            raise RuntimeError("this tape has been used. Make it with persistent=True to reuse it.")
        if not self.persistent:
            self._journal, self._trail.is_spent = None, True
        return journal

    def _records_of(self, journal: Journal) -> list[Record]:
        """Unless the tape is persistent, only these hold the tensors, so a sweep frees them."""
        records = journal.records()
        if not self.persistent:
            journal.clear()
        return records

    def _take_records(self) -> list[Record]:
        return self._records_of(self._take_journal())

    def gradient(
        self,
        target: Any,
        sources: Any,
        output_gradients: Any = None,
        unconnected_gradients: UnconnectedGradients | str = UnconnectedGradients.NONE,
    ) -> Any:
        """The gradient of the sum of `target` for each of `sources`, in the same structure."""
        targets = [target] if isinstance(target, Tensor) else operands_in(target, "gradient")
        flat_sources = operands_in(sources, "gradient")
        unconnected = as_unconnected(unconnected_gradients)
        wanted = [source.uid for source in flat_sources if source.uid in self._tracked]
        journal = self._take_journal()
        with self._paused():
            given = None if output_gradients is None else cotangents_in(output_gradients)
            found = run_compiled(journal, targets, wanted) if given is None else None
            needs_links = self._trail.cuts and (found is None or len(found) < len(wanted))
            records = self._records_of(journal) if found is None or needs_links else []
            if needs_links:
                self._trail.link(records)  # The last chance: the sweep frees them.
            if found is None:
                found = backpropagate(records, seeds_for(targets, given), set(wanted))
            if len(wanted) < len(flat_sources) and (own := self._unwatched(targets, flat_sources)):
                found |= backpropagate([], seeds_for(targets, given), own)
            self._trail.connected = [target.uid for target in targets], set(found)
            if len(found) < len(flat_sources):
                latest.trail = self._trail
                latest.missing = {source.uid for source in flat_sources}.difference(found)
            results = in_order_of(flat_sources, found, unconnected)
            return results if flat_sources is sources else packed_gradients(sources, results)

    def _unwatched(self, targets: Sequence[Any], sources: Sequence[Any]) -> set[int]:
        """The targets that are sources too. Even unwatched, each depends on itself."""
        return ({y.uid for y in targets} & {x.uid for x in sources}) - self._tracked

    def _traced_back(
        self, target: Any, sources: list[Any]
    ) -> tuple[list[Record], Tensor, set[int]]:
        """What a Jacobian is made from: the records, the target as a tensor, the sources' uids."""
        with overridden(recorders=(self, *self._others())):
            tensor = convert(target)
        records, own = self._take_records(), self._unwatched([tensor], sources)
        return [] if own else records, tensor, own or self._tracked & {x.uid for x in sources}

    def _paused(self) -> AbstractContextManager[None]:
        """A persistent tape that is still open records its own gradient, as in TensorFlow."""
        is_paused = not self.persistent and self in state.recorders
        return overridden(recorders=self._others()) if is_paused else _UNCHANGED

    def pulled_back(
        self, seeded: Sequence[tuple[Tensor, Tensor]], sources: Sequence[Tensor]
    ) -> list[Tensor | None]:
        """`gradient` for autodiff's own use: of (target, cotangent) pairs, dense, with no notes."""
        seeds = [(target.uid, seed) for target, seed in seeded]
        found = backpropagate(self._take_records(), seeds, {source.uid for source in sources})
        return [dense(found[x.uid]) if x.uid in found else None for x in sources]

    def jacobian(
        self,
        target: Any,
        sources: Any,
        unconnected_gradients: UnconnectedGradients | str = UnconnectedGradients.NONE,
        parallel_iterations: int | None = None,
        experimental_use_pfor: bool = True,
    ) -> Any:
        """For each of `sources`, the derivative of each element of `target` for each of its own.

        All rows are computed at once, or in eager mode without `experimental_use_pfor` one by one,
        in less memory. `parallel_iterations` is a performance hint, and is ignored.
        """
        flat_sources = operands_in(sources, "jacobian")
        unconnected = as_unconnected(unconnected_gradients)
        records, target, wanted = self._traced_back(target, flat_sources)
        with self._paused():
            found = jacobians(
                records, target, flat_sources, wanted, unconnected, experimental_use_pfor
            )
        return nest.pack_sequence_as(sources, found)

    def batch_jacobian(
        self,
        target: Any,
        source: Any,
        unconnected_gradients: UnconnectedGradients | str = UnconnectedGradients.NONE,
        parallel_iterations: int | None = None,
        experimental_use_pfor: bool = True,
    ) -> Any:
        """`jacobian` of each row of `target` for that row of `source`. Rows must be independent."""
        (source,) = operands_in([source], "batch_jacobian")
        require_batches(convert(target), source)
        unconnected = as_unconnected(unconnected_gradients)
        records, target, wanted = self._traced_back(target, [source])
        with self._paused():
            return batch_jacobian(
                records, target, source, wanted, unconnected, experimental_use_pfor
            )

    def explain(self, target: Any, source: Any) -> str:
        """Why, and where, the gradient of `target` for `source` is None, even after use."""
        if self._journal is not None:
            self._trail.link(self._journal.records())
        (source,) = operands_in([source], "explain")
        return self._trail.explain([y.uid for y in operands_in(target, "explain")], source)


_UNCHANGED = nullcontext()
