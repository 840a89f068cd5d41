"""Follows a wrong derivative back through a function's ops, to the one where it begins."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from eagerflow.autodiff.custom import CUSTOM_GRADIENT
from eagerflow.core.tensor import Tensor
from eagerflow.testing.differences import Comparison
from eagerflow.testing.probes import Probe
from eagerflow.testing.programs import Program, Step

_MOST_TENSORS_TRIED = 200


class Blame(NamedTuple):
    # The op whose inputs have right derivatives and whose output has not. None if it wasn't found.
    step: Step | None
    # Whether one of those inputs is at a kink, so that no derivative can be expected.
    is_at_kink: bool = False


def _differentiated_inputs(step: Step) -> Sequence[Tensor]:
    if step.op is CUSTOM_GRADIENT:
        return [step.inputs[position] for position in step.attrs["targets"]]
    return step.inputs


def blame(probe: Probe, place: int) -> Blame:
    """What makes the derivative for this element of the inputs wrong."""
    steps = probe.program.steps
    makers = {y.uid: (n, k) for n, step in enumerate(steps) for k, y in enumerate(step.outputs)}

    def comparisons(tensors: Sequence[Tensor]) -> Iterator[tuple[Step, Comparison]]:
        for number, output in [makers[x.uid] for x in tensors if x.uid in makers]:

            def inner(sources: Sequence[Any], n: int = number, k: int = output) -> list[Tensor]:
                taken = Program(probe.call, sources).steps  # Python code may take another path.
                return [taken[n].outputs[k]] if n < len(taken) else []

            if steps[number].outputs[output].dtype.is_inexact:
                yield steps[number], Comparison(probe.of(inner))

    suspect: Step | None = None
    tensors: Sequence[Tensor] = probe.program.outputs
    for _ in range(_MOST_TENSORS_TRIED):
        tried = list(comparisons(tensors))
        wrong = next((step for step, each in tried if each.contradiction(place)), None)
        if wrong is None:
            return Blame(suspect, any(each.is_kink(place) for _, each in tried))
        suspect, tensors = wrong, _differentiated_inputs(wrong)
    return Blame(None)


def described(step: Step | None, probe: Probe) -> str:
    """A sentence on the op at fault, or nothing."""
    if step is not None and step.op is CUSTOM_GRADIENT:
        return f"\n  At fault: the custom gradient used {step.line}"
    if not probe.is_replayable:
        return "\n  The function depends on its inputs outside eagerflow's ops, as through NumPy."
    return "" if step is None else f"\n  At fault: the gradient of {step.op.label} {step.line}"
