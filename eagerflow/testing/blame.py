"""Finds the rule at fault, by checking each op of a function alone at the inputs that it had."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from eagerflow.autodiff.custom import CUSTOM_GRADIENT
from eagerflow.autodiff.recomputing import Footprint
from eagerflow.autodiff.tape import GradientTape
from eagerflow.core.context import overridden
from eagerflow.core.convert import convert
from eagerflow.core.dispatch import wrap
from eagerflow.core.errors import OpError
from eagerflow.core.tensor import Tensor
from eagerflow.ops.arithmetic import add_n, conj
from eagerflow.ops.maths.complex_numbers import real
from eagerflow.ops.reductions import reduce_sum
from eagerflow.testing.comparisons import Comparison, comparisons_of
from eagerflow.testing.differences import kinked_outputs
from eagerflow.testing.findings import Finding, is_at_tie, is_isolated
from eagerflow.testing.kinks import kink_findings
from eagerflow.testing.modes import against_forward_mode
from eagerflow.testing.probes import Probe
from eagerflow.testing.programs import Program, Step, replay

_MOST_CULPRITS = 3


class Culprit(NamedTuple):
    """A step that is wrong on its own."""

    step: Step
    alone: Probe
    finding: Finding


def _behind(
    steps: Sequence[Step], tensors: Iterable[Tensor], inputs_of: Callable[[Step], Iterable[Tensor]]
) -> list[Step]:
    """The steps that lead to these tensors, in order."""
    wanted, found = {x.uid for x in tensors}, []
    for step in reversed(steps):
        if any(y.uid in wanted for y in step.outputs):
            wanted.update(x.uid for x in inputs_of(step))
            found.append(step)
    return found[::-1]


def _differentiated_steps(probe: Probe, finding: Finding | None = None) -> list[Step]:
    """The steps that a gradient passes: any, or that of the finding."""
    program = probe.program
    outputs, reached = program.outputs, set(program.sources)
    if finding is not None:
        pairs = zip(outputs, probe.outputs.arrays(finding.weights), strict=True)
        outputs = [y for y, weights in pairs if weights.any()]
        reached = {program.sources[probe.inputs.find(finding.places[0])[0]]}
    steps = []
    for step in program.steps:
        if any(x.uid in reached and x.dtype.is_inexact for x in step.inputs):
            reached.update(y.uid for y in step.outputs)
            steps.append(step)
    return _behind(steps, outputs, lambda step: filter(program.varies, step.differentiated))


def _block(program: Program, step: Step) -> list[Step]:
    """The steps that compute what one rule is the derivative of."""
    if step.op is not CUSTOM_GRADIENT and step.op.plain is None:
        return [step]
    given = {x.uid for x in step.differentiated}
    return _behind(
        program.steps, step.outputs, lambda s: [x for x in s.inputs if x.uid not in given]
    )


def _rerun(probe: Probe, step: Step, values: dict[int, Tensor]) -> Sequence[Tensor]:
    """The step's inputs when the whole function runs with some tensors replaced, by uid."""
    steps = probe.program.steps
    forced = {
        (n, k): values[y.uid].array
        for n, each in enumerate(steps)
        for k, y in enumerate(each.outputs)
        if y.uid in values
    }
    number = next(n for n, each in enumerate(steps) if each is step)
    arrays = [values.get(x.uid, x).array for x in probe.sources]
    with overridden(recorders=()), probe.at(arrays) as sources:
        taken = Program(probe.call, sources, forced).steps
    if [each.op for each in taken[: number + 1]] != [each.op for each in steps[: number + 1]]:
        raise ValueError("the function took another path")
    return taken[number].inputs


def _is_factorisation(step: Step) -> bool:
    """Its factors may not be unique, and its rule holds only for cotangents that allow for it."""
    return step.is_built_in and sum(y.dtype.is_inexact for y in step.outputs) > 1


def _cotangents(probe: Probe, step: Step) -> list[Tensor]:
    """Those that the step's inexact outputs get from the whole function."""
    values = dict(zip(probe.program.sources, [wrap(x.array) for x in probe.sources], strict=True))
    with GradientTape() as tape:
        tape.watch(list(values.values()))
        replay(probe.program.steps, values)
    targets = [values.get(y.uid, y) for y in probe.program.outputs]
    sources = [values[y.uid] for y in step.outputs if y.dtype.is_inexact]
    seeds = list(map(wrap, probe.outputs.arrays(probe.weights)))
    return list(map(convert, tape.gradient(targets, sources, seeds, "zero")))


def _function_of(probe: Probe, step: Step) -> Probe:
    """One rule's function, of all that varies and that it reads."""
    block = _block(probe.program, step)
    made = {y.uid for each in block for y in each.outputs}
    read = [*step.differentiated, *[x for each in block for x in each.inputs]]
    inputs = {x.uid: x for x in read if probe.program.varies(x) and x.uid not in made}

    def call(sources: Sequence[Any]) -> list[Tensor]:
        values = dict(zip(inputs, sources, strict=True))
        if step.op is CUSTOM_GRADIENT and not probe.is_replayable:
            pairs = zip(step.inputs, _rerun(probe, step, values), strict=True)
            outputs = step.applied([values.get(x.uid, new) for x, new in pairs])
        else:
            replay(block, values)
            outputs = [values[y.uid] for y in step.outputs]
        return [y for y in outputs if y.dtype.is_inexact]

    return Probe(call, [wrap(x.array) for x in inputs.values()], Footprint())


def _alone(probe: Probe, step: Step) -> Probe:
    """What a step's rule should be the derivative of."""
    function = _function_of(probe, step)
    if not _is_factorisation(step):
        return function
    cotangents = _cotangents(probe, step)

    def total(sources: Sequence[Any]) -> list[Tensor]:
        pairs = zip(cotangents, function.call(sources), strict=True)
        return [add_n([reduce_sum(real(conj(g) * y)) for g, y in pairs])]

    return function.of(total)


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
    return [step for step in _differentiated_steps(probe, finding) if step.op.gradient is not None]


def _isolated(probe: Probe, steps: Iterable[Step]) -> Iterator[tuple[Step, Probe]]:
    return ((step, alone) for step in steps if _is_checkable(alone := _alone(probe, step)))


def _culprit(probe: Probe, step: Step, alone: Probe, findings: Iterable[Finding]) -> Culprit | None:
    """The first finding that is neither slight, nor at a point that only looks smooth."""
    for finding in findings:
        is_excused = finding.is_slight or is_at_tie(alone, finding)
        if not is_excused and not is_isolated(_function_of(probe, step), finding.places):
            return Culprit(step, alone, finding)
    return None


def _wrong_among(probe: Probe, steps: Iterable[Step]) -> list[Culprit]:
    found = (
        _culprit(
            probe,
            step,
            alone,
            (found for each in comparisons_of(alone) for found in each.findings()),
        )
        for step, alone in _isolated(probe, steps)
    )
    return list(itertools.islice(filter(None, found), _MOST_CULPRITS))


def wrong_rules(probe: Probe, finding: Finding, cleared: set[int]) -> list[Culprit]:
    """The rules on the finding's path that are wrong: users' own, or else those built in.

    `cleared` collects the ids of steps that need no second look.
    """
    steps = [step for step in _rules(probe, finding) if id(step) not in cleared]
    steps.sort(key=lambda step: step.is_built_in)
    for step, alone in _isolated(probe, () if np.isfinite(finding.given) else steps):
        if not np.isfinite(alone.gradient_value(alone.weights)).all():
            return [Culprit(step, alone, finding)]
    for _, group in itertools.groupby(steps, lambda step: step.is_built_in):
        if found := _wrong_among(probe, group):
            return found
    cleared.update(map(id, steps))
    return []


def cuts(probe: Probe, finding: Finding) -> list[Culprit]:
    """The steps on the finding's path that pass on a change but no gradient."""
    steps = _differentiated_steps(probe, finding)
    return _wrong_among(probe, [step for step in steps if step.op.gradient is None])


def wrong_at_kinks(probe: Probe) -> list[Culprit]:
    """The first rule that gives, at a kink or a tie, what no convention would."""
    for step in _rules(probe):
        alone = _alone(probe, step)
        if not kinked_outputs(alone, alone.direction).any() or not _is_checkable(alone):
            continue
        # A block of several kinks has a convention for each, and their sum may be almost anything.
        inner = [each for each in _block(probe.program, step) if each.op is not CUSTOM_GRADIENT]
        is_elementwise = bool(inner) and all(each.op.elementwise for each in inner)
        is_simple = is_elementwise or (step.is_built_in and not _is_factorisation(step))
        if culprit := _culprit(probe, step, alone, kink_findings(alone, is_simple)):
            return [culprit]
    return []


def wrong_forwards(probe: Probe) -> list[Step]:
    """The rules that forward mode and reverse mode disagree on."""
    pairs = _isolated(probe, _rules(probe))
    return [step for step, alone in pairs if against_forward_mode(Comparison(alone))][
        :_MOST_CULPRITS
    ]


def wrong_shapes(probe: Probe) -> list[Step]:
    """The rules that give a gradient another shape than its input's."""
    pairs = [(step, _alone(probe, step)) for step in _rules(probe)]
    found = [step for step, p in pairs if _gradient_shapes(p) not in (None, p.inputs.shapes)]
    return found[:_MOST_CULPRITS]


def passes_a_kink(probe: Probe, finding: Finding) -> bool:
    """Whether a tensor on the way has a kink, as in `relu(x) - relu(-x)`, which itself has none."""

    def inner(sources: Sequence[Any]) -> list[Tensor]:
        program = Program(probe.call, sources)
        steps = _behind(program.steps, program.outputs, lambda step: step.differentiated)
        return [y for step in steps for y in step.outputs if program.varies(y)]

    unit = probe.inputs.mask(finding.places)
    return bool(kinked_outputs(probe.of(inner), unit).any()) or is_at_tie(probe, finding)
