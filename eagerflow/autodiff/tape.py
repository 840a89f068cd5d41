"""`GradientTape`: records ops as they are applied, to differentiate them afterwards."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, Self

from eagerflow.autodiff.compiled_sweep import run_compiled
from eagerflow.autodiff.results import UnconnectedGradients, in_order_of, seeds_for
from eagerflow.autodiff.rules import Ghost, derivative_of
from eagerflow.autodiff.sweep import Record, backpropagate
from eagerflow.core import nest
from eagerflow.core.context import overridden, state
from eagerflow.core.op import Op
from eagerflow.core.tensor import Operand, SymbolicTensor, Tensor
from eagerflow.core.variable import Variable

_new_tuple: Any = tuple.__new__  # Skips a named tuple's constructor, which is written in Python.


def operands_in(structure: Any, role: str) -> list[Any]:
    """The tensors and variables in a structure."""
    leaves = nest.flatten(structure, expand_composites=role == "watch")
    for leaf in leaves:
        if not isinstance(leaf, Operand):
            kind = ValueError if role == "watch" else TypeError
            raise kind(f"{role} needs tensors or variables, got {type(leaf).__name__}")
    return leaves


class GradientTape:
    """Records the ops that depend on watched tensors. Trainable variables are watched by default.

    It keeps only what derivatives need. Unless it is `persistent`, it gives one gradient and frees
    its records as it does so.
    """

    def __init__(self, persistent: bool = False, watch_accessed_variables: bool = True) -> None:
        self.persistent = persistent
        self._watches_variables = watch_accessed_variables
        self._records: list[Record] | None = []
        self._tracked: set[int] = set()
        self._variables: dict[int, Variable] = {}

    def __enter__(self) -> Self:
        if self in state.recorders:
            raise ValueError("this tape is recording already")
        if self._records is None:
            self._records = []
        state.recorders += (self,)
        return self

    def __exit__(self, *exception: object) -> None:
        state.recorders = self._others()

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
        with overridden(recorders=self._others()):
            yield

    def reset(self) -> None:
        """Forget everything that was recorded or watched."""
        self._records, self._tracked, self._variables = [], set(), {}

    def accessed(self, variable: Variable) -> None:
        if variable.trainable and self._watches_variables:
            self._tracked.add(variable.uid)
            self._variables[variable.uid] = variable

    def record(
        self, op: Op, inputs: Sequence[Tensor], outputs: Sequence[Tensor], attrs: dict[str, Any]
    ) -> None:
        tracked = self._tracked
        needed = tuple([tensor.uid in tracked for tensor in inputs])
        if op.gradient is None or True not in needed or self._records is None:
            return
        kept = (op.derivative or derivative_of(op)).kept(needed)
        if kept is None:
            return
        for output in outputs:
            if output.dtype.is_inexact:
                tracked.add(output.uid)
        is_multiple = type(outputs) is list
        saved_inputs: Sequence[Any] = inputs
        saved_outputs: Sequence[Any] = outputs
        if type(outputs[0]) is SymbolicTensor:
            is_multiple = outputs[0].op.is_multiple
        else:
            saved_inputs = [
                t if keeps else _new_tuple(Ghost, (t.uid, t.array.shape, t.dtype))
                for t, keeps in zip(inputs, kept[0])  # noqa: B905
            ]
            if not kept[1]:
                saved_outputs = [
                    _new_tuple(Ghost, (t.uid, t.array.shape, t.dtype)) for t in outputs
                ]
        self._records.append(
            _new_tuple(Record, (op, saved_inputs, saved_outputs, attrs, is_multiple))
        )

    def _take_records(self) -> list[Record]:
        records = self._records
        if records is None:
            raise RuntimeError("this tape has been used. Make it with persistent=True to reuse it.")
        if self.persistent:
            return list(records)
        self._records = None
        return records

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
        unconnected = UnconnectedGradients(unconnected_gradients)
        wanted = [source.uid for source in flat_sources if source.uid in self._tracked]
        records = self._take_records()
        # A persistent tape that is still open records its own gradient, as in TensorFlow.
        is_paused = not self.persistent and self in state.recorders
        with overridden(recorders=self._others()) if is_paused else _UNCHANGED:
            found = None if output_gradients is not None else run_compiled(records, targets, wanted)
            if found is None:
                given = None if output_gradients is None else nest.flatten(output_gradients)
                found = backpropagate(records, seeds_for(targets, given), set(wanted))
            return nest.pack_sequence_as(sources, in_order_of(flat_sources, found, unconnected))


_UNCHANGED = nullcontext()
