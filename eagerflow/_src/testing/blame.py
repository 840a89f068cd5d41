"""Finds the rule at fault, by checking each op of a function alone at the inputs that it had."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from eagerflow._src.autodiff.custom import CUSTOM_GRADIENT
from eagerflow._src.core.errors import OpError
from eagerflow._src.core.tensor import Tensor
from eagerflow._src.testing.comparisons import Comparison, comparisons_of
from eagerflow._src.testing.differences import kinked_outputs
from eagerflow._src.testing.findings import Finding, is_at_tie, is_isolated
from eagerflow._src.testing.isolation import (
    block_of,
    differentiated_steps,
    function_of,
    is_factorisation,
    step_alone,
    steps_behind,
)
from eagerflow._src.testing.kinks import kink_findings
from eagerflow._src.testing.modes import against_forward_mode
from eagerflow._src.testing.probes import Probe
from eagerflow._src.testing.programs import Program, Step

_MOST_CULPRITS = 3


class Culprit(NamedTuple):
    """A step that is wrong on its own."""

    step: Step
    alone: Probe
    finding: Finding


def _gradient_shapes(alone: Probe) -> list[tuple[int, ...]] | None:
    """None if the op refuses some cotangents, as one that checks them may."""
    try:
        return alone.gradient(alone.weights).outputs.shapes
    except OpError:
        return None


def _is_checkable(alone: Probe) -> bool:
    """The ops of lists are not, since their cotangents may be longer than they are."""
    return _gradient_shapes(alone) == alone.inputs.shapes


def _rules(probe: Probe, finding: Finding | None = None) -> list[Step]:
    return [step for step in differentiated_steps(probe, finding) if step.op.gradient is not None]


def _checkable(probe: Probe, steps: Iterable[Step]) -> Iterator[tuple[Step, Probe]]:
    return ((step, alone) for step in steps if _is_checkable(alone := step_alone(probe, step)))


def _findings(alone: Probe) -> Iterator[Finding]:
    return (found for comparison in comparisons_of(alone) for found in comparison.findings())


def _culprit(probe: Probe, step: Step, alone: Probe, findings: Iterable[Finding]) -> Culprit | None:
    """The first finding that is neither slight, nor at a point that only looks smooth."""
    for finding in findings:
        is_excused = finding.is_slight or is_at_tie(alone, finding)
        if not is_excused and not is_isolated(function_of(probe, step), finding.places):
            return Culprit(step, alone, finding)
    return None


def _wrong_among(probe: Probe, steps: Iterable[Step]) -> list[Culprit]:
    pairs = _checkable(probe, steps)
    found = (_culprit(probe, step, alone, _findings(alone)) for step, alone in pairs)
    return list(itertools.islice(filter(None, found), _MOST_CULPRITS))


def wrong_rules(probe: Probe, finding: Finding, cleared: set[int]) -> list[Culprit]:
    """The rules on the finding's path that are wrong: users' own, or else those built in.

    `cleared` collects the ids of steps that need no second look.
    """
    steps = [step for step in _rules(probe, finding) if id(step) not in cleared]
    steps.sort(key=lambda step: step.is_built_in)
    for step, alone in _checkable(probe, () if np.isfinite(finding.given) else steps):
        if not np.isfinite(alone.gradient_value(alone.weights)).all():
            return [Culprit(step, alone, finding)]
    for _, group in itertools.groupby(steps, lambda step: step.is_built_in):
        if found := _wrong_among(probe, group):
            return found
    cleared.update(map(id, steps))
    return []


def cuts(probe: Probe, finding: Finding) -> list[Culprit]:
    """The steps on the finding's path that pass on a change but no gradient."""
    steps = differentiated_steps(probe, finding)
    return _wrong_among(probe, [step for step in steps if step.op.gradient is None])


def wrong_at_kinks(probe: Probe) -> list[Culprit]:
    """The first rule that gives, at a kink or a tie, what no convention would."""
    for step in _rules(probe):
        alone = step_alone(probe, step)
        if not kinked_outputs(alone, alone.direction).any() or not _is_checkable(alone):
            continue
        # A block of several kinks has a convention for each, and their sum may be almost anything.
        inner = [each for each in block_of(probe.program, step) if each.op is not CUSTOM_GRADIENT]
        is_elementwise = bool(inner) and all(each.op.elementwise for each in inner)
        is_simple = is_elementwise or (step.is_built_in and not is_factorisation(step))
        if culprit := _culprit(probe, step, alone, kink_findings(alone, is_simple)):
            return [culprit]
    return []


def wrong_forwards(probe: Probe) -> list[Step]:
    """The rules that forward mode and reverse mode disagree on."""
    pairs = _checkable(probe, _rules(probe))
    found = [step for step, alone in pairs if against_forward_mode(Comparison(alone))]
    return found[:_MOST_CULPRITS]


def wrong_shapes(probe: Probe) -> list[Step]:
    """The rules that give a gradient another shape than its input's."""
    pairs = [(step, step_alone(probe, step)) for step in _rules(probe)]
    found = [step for step, p in pairs if _gradient_shapes(p) not in (None, p.inputs.shapes)]
    return found[:_MOST_CULPRITS]


def passes_a_kink(probe: Probe, finding: Finding) -> bool:
    """Whether a tensor on the way has a kink, as in `relu(x) - relu(-x)`, which itself has none."""

    def inner(sources: Sequence[Any]) -> list[Tensor]:
        program = Program(probe.call, sources)
        steps = steps_behind(program.steps, program.outputs, lambda step: step.differentiated)
        return [y for step in steps for y in step.outputs if program.varies(y)]

    unit = probe.inputs.mask(finding.places)
    return bool(kinked_outputs(probe.of(inner), unit).any()) or is_at_tie(probe, finding)
