"""Puts a wrong derivative into words."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from eagerflow._src.autodiff.custom import CUSTOM_GRADIENT, owner_of
from eagerflow._src.testing.blame import Culprit
from eagerflow._src.testing.findings import Finding
from eagerflow._src.testing.modes import Disagreement
from eagerflow._src.testing.probes import Probe
from eagerflow._src.testing.programs import Place, Step


def _distinct(*values: float) -> list[str]:
    """With enough digits to tell the first from the others."""
    shown = ([f"{value + 0.0:.{digits}g}" for value in values] for digits in itertools.count(7))
    return next(texts for n, texts in enumerate(shown) if texts[0] not in texts[1:] or n == 10)


def _rule_of(use: Any) -> str:
    if use.op is not CUSTOM_GRADIENT:
        return f"the gradient of {use.op.label}"
    owner = owner_of(use.attrs["backward"])
    return f"the custom gradient of {owner}" if owner else "a custom gradient"


def _located(place: Place) -> str:
    within = "" if place.within is None else f" within {_rule_of(place.within)},"
    return f"{within} {place.line}"


def _fault(probe: Probe, step: Step) -> str:
    alike = [
        each
        for each in probe.program.steps
        if _rule_of(each) == _rule_of(step) and each.place.line == step.place.line
    ]
    number = next(n for n, each in enumerate(alike, 1) if each is step)
    which = f" (use {number} of {len(alike)} on its line)" if len(alike) > 1 else ""
    return f"  At fault: {_rule_of(step)}{which}, used{_located(step.place)}"


class Report(NamedTuple):
    """The wording for one function, which at higher orders is a gradient of the user's."""

    probe: Probe
    input_names: Sequence[str]
    order: int = 1

    def _input(self, places: Sequence[int]) -> str:
        number, element = self.probe.inputs.find(places[0])
        name = self.input_names[number] + (f", element {element}" if element else "")
        others = f", moved with the {len(places) - 1} equal to it" if len(places) > 1 else ""
        return f"{name} (at {self.probe.point[places[0]]:.7g}{others})"

    def _heading(self, places: Sequence[int]) -> str:
        return f"wrong derivative of order {self.order} for {self._input(places)}."

    def _values(self, finding: Finding) -> str:
        output, *others = np.flatnonzero(finding.weights).tolist()
        which, element = self.probe.outputs.find(output)
        subject = f"output {which}" if len(self.probe.outputs.shapes) > 1 else "the output"
        subject = subject if self.order == 1 else f"the gradient for {self.input_names[which]}"
        subject += f", element {element}," if element else ""
        if others:
            subject = "a weighted sum of the outputs"
        elif finding.weights[output] != 1:
            subject += f" with a cotangent of {finding.weights[output]:.7g},"
        given, low, high = _distinct(finding.given, finding.low, finding.high)
        wanted = f"a finite difference gives {low}"
        if np.isnan(finding.low):
            wanted = "though the function is finite around it"
        elif finding.low != finding.high:
            wanted = f"outside the slopes of {low} and {high} that meet at this kink"
        return f"{subject} reverse mode gives {given}, {wanted}."

    def _alone(self, culprit: Culprit) -> list[str]:
        names = [f"its input {n}" for n in range(len(culprit.alone.sources))]
        report = Report(culprit.alone, names)
        return [report._input(culprit.finding.places), report._values(culprit.finding)]

    def of_finding(self, finding: Finding, culprits: Sequence[Culprit]) -> str:
        lines = [self._heading(finding.places), f"  For {self._values(finding)}"]
        if finding.is_nonlinear:
            lines.append("  It is right for a cotangent of 1, so a rule is not linear in that.")
        for culprit in culprits:
            lines.append(_fault(self.probe, culprit.step))
            if finding.is_slight:
                lines.append("  Alone, at {}, for {}".format(*self._alone(culprit)))
        if not culprits and not self.probe.is_replayable:
            lines.append("  It depends on its inputs outside eagerflow's ops, as through NumPy.")
            exits = dict.fromkeys(map(_located, self.probe.program.exits))
            lines += [f"  A value leaves{place}" for place in list(exits)[-3:]]
        return "\n".join(lines)

    def of_kink(self, culprit: Culprit) -> str:
        where, values = self._alone(culprit)
        heading = f"wrong derivative of order {self.order} at a kink of one rule, for {where}."
        return "\n".join([heading, f"  For {values}", _fault(self.probe, culprit.step)])

    def of_shapes(self, shapes: Sequence[tuple[int, ...]], culprits: Sequence[Step]) -> str:
        triples = zip(self.input_names, self.probe.inputs.shapes, shapes, strict=True)
        name, wanted, given = next(each for each in triples if each[1] != each[2])
        heading = f"wrong derivative of order {self.order} for {name}."
        lines = [heading, f"  It has shape {list(wanted)}, but its gradient has {list(given)}."]
        return "\n".join([*lines, *[_fault(self.probe, step) for step in culprits]])

    def of_modes(
        self, found: Disagreement, first: str, second: str, culprits: Sequence[Step] = ()
    ) -> str:
        one, other = _distinct(found.reverse, found.other)
        values = f"{first} gives {one}, {second} gives {other}"
        lines = [self._heading([found.place]), f"  For a weighted sum of the outputs {values}."]
        return "\n".join([*lines, *[_fault(self.probe, step) for step in culprits]])
