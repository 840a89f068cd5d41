"""Cuts one step out of a function, as a function of its own at the inputs that it had."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from eagerflow._src.autodiff.custom import CUSTOM_GRADIENT
from eagerflow._src.autodiff.tape import GradientTape
from eagerflow._src.core.context import overridden
from eagerflow._src.core.convert import convert
from eagerflow._src.core.dispatch import wrap
from eagerflow._src.core.tensor import Tensor
from eagerflow._src.ops.math.arithmetic import add_n, conj
from eagerflow._src.ops.math.complex_numbers import real
from eagerflow._src.ops.math.reductions import reduce_sum
from eagerflow._src.testing.findings import Finding
from eagerflow._src.testing.probes import Probe
from eagerflow._src.testing.programs import Program, Step, replay


def steps_behind(
    steps: Sequence[Step], tensors: Iterable[Tensor], inputs_of: Callable[[Step], Iterable[Tensor]]
) -> list[Step]:
    """The steps that lead to these tensors, in order."""
    wanted, found = {x.uid for x in tensors}, []
    for step in reversed(steps):
        if any(y.uid in wanted for y in step.outputs):
            wanted.update(x.uid for x in inputs_of(step))
            found.append(step)
    return found[::-1]


def differentiated_steps(probe: Probe, finding: Finding | None = None) -> list[Step]:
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
    return steps_behind(steps, outputs, lambda step: filter(program.varies, step.differentiated))


def block_of(program: Program, step: Step) -> list[Step]:
    """The steps that compute what one rule is the derivative of."""
    if step.op is not CUSTOM_GRADIENT and step.op.plain is None:
        return [step]
    given = {x.uid for x in step.differentiated}
    return steps_behind(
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


def is_factorisation(step: Step) -> bool:
    """Its factors may not be unique, and its rule holds only for cotangents that allow for it."""
    return step.is_built_in and sum(y.dtype.is_inexact for y in step.outputs) > 1


def _cotangents(probe: Probe, step: Step) -> list[Tensor]:
    """Those that the step's inexact outputs get from the whole function."""
    values: dict[int, Tensor] = {x.uid: wrap(x.array) for x in probe.sources}
    with GradientTape() as tape:
        tape.watch(list(values.values()))
        replay(probe.program.steps, values)
    targets = [values.get(y.uid, y) for y in probe.program.outputs]
    sources = [values[y.uid] for y in step.outputs if y.dtype.is_inexact]
    seeds = list(map(wrap, probe.outputs.arrays(probe.weights)))
    return list(map(convert, tape.gradient(targets, sources, seeds, "zero")))


def function_of(probe: Probe, step: Step) -> Probe:
    """One rule's function, of all that varies and that it reads."""
    block = block_of(probe.program, step)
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

    return Probe(call, [wrap(x.array) for x in inputs.values()], probe.footprint)


def step_alone(probe: Probe, step: Step) -> Probe:
    """What a step's rule should be the derivative of."""
    function = function_of(probe, step)
    if not is_factorisation(step):
        return function
    cotangents = _cotangents(probe, step)

    def total(sources: Sequence[Any]) -> list[Tensor]:
        pairs = zip(cotangents, function.call(sources), strict=True)
        return [add_n([reduce_sum(real(conj(g) * y)) for g, y in pairs])]

    return function.of(total)
