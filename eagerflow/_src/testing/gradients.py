"""`check_gradients`: holds reverse mode against differences, forward mode and native code."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from eagerflow._src.autodiff.recomputing import Footprint
from eagerflow._src.core import nest
from eagerflow._src.core.context import overridden
from eagerflow._src.core.convert import convert
from eagerflow._src.core.dispatch import wrap
from eagerflow._src.core.tensor import Operand, Tensor
from eagerflow._src.core.variable import Variable
from eagerflow._src.ops.arrays.gathering import IndexedSlices
from eagerflow._src.testing.blame import (
    cuts,
    passes_a_kink,
    wrong_at_kinks,
    wrong_forwards,
    wrong_rules,
    wrong_shapes,
)
from eagerflow._src.testing.comparisons import Comparison, MisshapenError, comparisons_of
from eagerflow._src.testing.findings import Finding
from eagerflow._src.testing.modes import against_forward_mode, against_native_code, in_tier
from eagerflow._src.testing.probes import Probe
from eagerflow._src.testing.programs import Call
from eagerflow._src.testing.reports import Report


def _is_number(leaf: Any) -> bool:
    return isinstance(leaf, Operand | np.ndarray | np.generic | float | complex)


def _as_argument(value: Any) -> Any:
    """Arrays, floats and lists of floats as tensors. Other structures keep their form."""
    if isinstance(value, list) and {float} <= set(map(type, nest.flatten(value))) <= {float, int}:
        return convert(value)
    if (items := nest.children(value)) is not None:
        return nest.rebuild(value, list(map(_as_argument, items)))
    # A fresh tensor, so that one passed twice, or also captured, is varied in one place only.
    return (
        wrap(convert(value).array)
        if _is_number(value) and not isinstance(value, Variable)
        else value
    )


def _named(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    items = nest.children(value)
    if items is None:
        yield name, value
    else:
        keys = range(len(items)) if isinstance(value, list | tuple) else sorted(value)
        for key, item in zip(keys, items, strict=True):
            yield from _named(item, f"{name}[{key!r}]")


def _inexact_results(result: Any) -> list[Tensor]:
    leaves = [convert(x) if isinstance(x, IndexedSlices) else x for x in nest.flatten(result)]
    tensors = [convert(x) for x in nest.flatten(leaves, expand_composites=True) if x is not None]
    return [x for x in tensors if x.dtype.is_inexact]


def _flat_call(fn: Callable[..., Any], args: Any, places: list[int]) -> Call:
    def call(sources: Sequence[Any]) -> list[Tensor]:
        leaves = nest.flatten(args)
        for place, source in zip(places, sources, strict=False):
            leaves[place] = source
        return _inexact_results(fn(*nest.pack_sequence_as(args, leaves)))

    return call


def _probe_for(fn: Callable[..., Any], args: tuple[Any, ...]) -> tuple[Probe, list[str]]:
    """The function of its inexact arguments and the variables that it reads, with their names."""
    args = tuple(map(_as_argument, args))
    leaves = [pair for n, arg in enumerate(args) for pair in _named(arg, f"argument {n}")]
    places = [n for n, (_, x) in enumerate(leaves) if isinstance(x, Tensor) and x.dtype.is_inexact]
    call, named, footprint = _flat_call(fn, args, places), [leaves[n] for n in places], Footprint()
    try:
        with overridden(recorders=(footprint,)):
            if not call([x for _, x in named]):
                raise ValueError("check_gradients: the function gives no floating-point tensor")
    finally:
        footprint.undo()
    passed = {x.uid for _, x in leaves if isinstance(x, Variable)}
    for variable in footprint.variables.values():
        if variable.dtype.is_inexact and (variable.trainable or variable.uid in passed):
            named.append((f"variable {variable.name!r}", variable))
            footprint.written.add(variable.slot)  # Differences will write to it.
    if not named:
        raise ValueError(
            "check_gradients: there is no floating-point argument or trainable variable"
        )
    return Probe(call, [x for _, x in named], footprint), [name for name, _ in named]


def _judge(report: Report, findings: Iterable[Finding]) -> bool:
    """Raise for the first finding that nothing excuses. Gives whether a kink excused any."""
    probe, has_kinks = report.probe, False
    cleared: set[int] = set()
    for finding in findings:
        # A slight error in the whole may be a large one in a rule, beside a much larger term.
        if culprits := wrong_rules(probe, finding, cleared):
            raise AssertionError(report.of_finding(finding, culprits))
        if not finding.is_slight:
            if math.isnan(finding.given) or not passes_a_kink(probe, finding):
                culprits = cuts(probe, finding) or wrong_at_kinks(probe)
                raise AssertionError(report.of_finding(finding, culprits))
            has_kinks = True
    return has_kinks


def _against_differences(report: Report, is_plain: bool) -> list[Comparison]:
    probe, comparisons, has_kinks = report.probe, [], False
    try:
        for comparison in comparisons_of(probe, is_plain):
            findings = comparison.findings(scales=report.order == 1)
            has_kinks |= _judge(report, findings) or bool(comparison.is_bent.any())
            comparisons.append(comparison)
    except MisshapenError as error:
        raise AssertionError(report.of_shapes(error.args[0], wrong_shapes(probe))) from None
    # Where the first derivative has no value of its own, higher ones have none to check.
    if report.order == 1 and has_kinks and (culprits := wrong_at_kinks(probe)):
        raise AssertionError(report.of_kink(culprits[0]))
    return comparisons


def _against_forward_mode(report: Report, comparison: Comparison) -> None:
    if found := against_forward_mode(comparison):
        steps = wrong_forwards(report.probe)
        hint = "\n  Forward mode needs gradient rules that are linear, and written in ops."
        raise AssertionError(report.of_modes(found, "reverse mode", "forward mode", steps) + hint)


def check_gradients(
    fn: Callable[..., Any], *args: Any, order: int = 2, forward: bool = True, compiled: bool = True
) -> None:
    """Raise AssertionError unless the derivatives of `fn(*args)` are right, up to `order`.

    Reverse mode is compared with finite differences, with forward mode and with its compiled form,
    for each floating-point argument and each trainable variable that `fn` reads. At a kink any
    usual convention passes. Variables and random streams are left as they were.
    """
    if not isinstance(order, int) or order < 1:
        raise ValueError(f"check_gradients: order must be 1 or more, got {order!r}")
    with overridden(graph=None, recorders=()), np.errstate(all="ignore"), in_tier(compiled=False):
        probe, names = _probe_for(fn, args)
        probes, made = [probe], []
        for number in range(1, order + 1):
            compared = []
            for probe in probes:
                report = Report(probe, names, number)
                comparisons = _against_differences(report, is_plain=probe is probes[0])
                compared += [(report, comparison) for comparison in comparisons]
            # Of the gradients with balanced weights, one is enough to go on with.
            probes = [comparison.reverse for _, comparison in compared[:2]]
            made.append(compared)
        for compared in made:
            for report, comparison in compared if forward else ():
                _against_forward_mode(report, comparison)
            report, comparison = compared[0]
            if compiled and (found := against_native_code(comparison)):
                raise AssertionError(report.of_modes(found, "eager mode", "compiled code"))
