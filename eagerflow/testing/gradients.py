"""`check_gradients`: holds reverse mode against differences, forward mode and native code."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, NoReturn

import numpy as np

from eagerflow.autodiff.recomputing import Footprint
from eagerflow.core import nest
from eagerflow.core.context import overridden
from eagerflow.core.convert import convert
from eagerflow.core.dispatch import wrap
from eagerflow.core.errors import OperatorNotAllowedInGraphError
from eagerflow.core.settings import settings
from eagerflow.core.tensor import Array, Operand, Tensor
from eagerflow.core.variable import Variable
from eagerflow.ops.gathering import IndexedSlices
from eagerflow.testing.blame import blame, described
from eagerflow.testing.differences import Comparison
from eagerflow.testing.probes import Probe
from eagerflow.testing.programs import Call
from eagerflow.tracing.function import Function

_ROUNDINGS = 64  # By how many two ways to the same derivative may differ.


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


class _Check(NamedTuple):
    """The comparisons at one order."""

    comparison: Comparison
    order: int
    input_names: list[str]

    def fail(
        self, place: int, output: int | None, values: dict[str, Any], cause: str = ""
    ) -> NoReturn:
        probe = self.comparison.probe
        number, element = probe.inputs.find(place)
        subject = "a weighted sum of the outputs"
        if output is not None:
            which, part = probe.outputs.find(output)
            subject = f"output {which}" if len(probe.outputs.shapes) > 1 else "the output"
            subject = subject if self.order == 1 else f"the gradient for {self.input_names[which]}"
            subject += f", element {part}," if part else ""
        where = self.input_names[number] + (f", element {element}" if element else "")
        found = ", ".join(f"{mode} gives {value:.7g}" for mode, value in values.items())
        raise AssertionError(
            f"wrong derivative of order {self.order} for {where} (at {probe.point[place]:.7g}).\n"
            f"  For {subject} {found}.{cause}"
        )

    def against_differences(self) -> None:
        comparison, probe = self.comparison, self.comparison.probe
        for place in comparison.suspects():
            if (found := comparison.contradiction(place)) is None:
                continue
            step, is_at_kink = blame(probe, place)
            if not is_at_kink or math.isnan(comparison.gradient[place]):
                output, given = _worst_output(probe, place, found.slopes)
                values = {"reverse mode": given, "a finite difference": found.slopes[output]}
                self.fail(place, output, values, described(step, probe))

    def against_forward_mode(self) -> None:
        comparison, probe = self.comparison, self.comparison.probe
        gradient, used = comparison.reverse.value, probe.weights != 0
        if not np.isfinite(gradient).all() or not used.all():
            return  # An infinite partial derivative times a tangent of 0 would be NaN.

        def along(places: Array) -> tuple[float, float]:
            """The weighted derivative, and by how many times it is further off than is allowed."""
            direction = np.zeros_like(gradient)
            direction[places] = probe.direction[places]
            terms, wanted = probe.weights * probe.tangent(direction), gradient * direction
            size = np.abs(terms).sum() + np.abs(wanted).sum()
            allowed = _ROUNDINGS * probe.epsilon * (size + 1) + comparison.rounding[places].sum()
            return terms.sum(), np.nan_to_num(abs(terms.sum() - wanted.sum()) / allowed, nan=np.inf)

        places = np.arange(gradient.size)
        if not places.size or along(places)[1] <= 1:
            return
        while places.size > 1:
            places = max(np.array_split(places, 2), key=lambda half: along(half)[1])
        (place,), (total, _) = places, along(places)
        # Rounding in an ill-conditioned function can be far larger than the estimate above.
        slope, best = total / probe.direction[place], comparison.differences_at(place)[0]
        if not abs(slope - gradient[place]) <= self._allowed(place) + best.error:
            hint = "\n  Forward mode needs gradient rules that are linear, and written in ops."
            self.fail(place, None, {"reverse mode": gradient[place], "forward mode": slope}, hint)

    def _allowed(self, place: Any) -> Any:
        comparison = self.comparison
        given = comparison.reverse.value
        largest = np.abs(given[np.isfinite(given)]).max(initial=0)
        relative = comparison.relative_tolerance * np.abs(given[place])
        return (
            relative
            + _ROUNDINGS * comparison.probe.epsilon * largest
            + comparison.rounding.max(initial=0)
        )

    def against_native_code(self) -> None:
        comparison, reverse = self.comparison, self.comparison.reverse
        try:
            with reverse.footprint.rewound(), _compiling():
                results = Function(reverse.call)(list(reverse.sources))
        except OperatorNotAllowedInGraphError:
            return  # It needs its tensors' values, so it only ever runs eagerly.
        eager, native = reverse.value, reverse.outputs.vector([g.array for g in results])
        gaps = np.nan_to_num(np.abs(native - eager), nan=np.inf, posinf=np.inf)
        is_off = np.isfinite(eager) & (gaps > self._allowed(slice(None)))
        for place in np.flatnonzero(is_off).tolist():
            # At a kink, rounding may choose either side.
            if gaps[place] > self._allowed(place) + 4 * comparison.differences_at(place)[0].error:
                values = {"eager mode": eager[place], "compiled code": native[place]}
                self.fail(place, None, values)


@contextmanager
def _compiling() -> Iterator[None]:
    before = settings.compile_at_once, settings.never_compile
    settings.compile_at_once, settings.never_compile = True, False
    try:
        yield
    finally:
        settings.compile_at_once, settings.never_compile = before


def _worst_output(probe: Probe, place: int, slopes: Array) -> tuple[int, float]:
    """The output whose derivative for this input is furthest from `slopes`, and that derivative."""

    def derivative(outputs: Array, weights: Array) -> tuple[float, float]:
        chosen = np.zeros_like(slopes)
        chosen[outputs] = weights[outputs]
        given = probe.gradient(chosen).value[place]
        terms = chosen * slopes
        # A NaN spreads to all outputs, so choose one that does depend on the input.
        gap = abs(given - terms.sum()) if np.isfinite(given) else np.abs(terms).sum()
        return given, gap

    outputs = np.flatnonzero(probe.weights)
    while outputs.size > 1:
        outputs = max(
            np.array_split(outputs, 2), key=lambda half: derivative(half, probe.weights)[1]
        )
    return int(outputs[0]), derivative(outputs, np.ones_like(slopes))[0]


def check_gradients(
    fn: Callable[..., Any], *args: Any, order: int = 2, forward: bool = True, compiled: bool = True
) -> None:
    """Raise AssertionError unless the derivatives of `fn(*args)` are right, up to `order`.

    Reverse mode is compared with finite differences, with forward mode and with its compiled form,
    for each floating-point argument and each trainable variable that `fn` reads. Elements at a kink
    are passed over. Variables and random streams are left as they were.
    """
    if not isinstance(order, int) or order < 1:
        raise ValueError(f"check_gradients: order must be 1 or more, got {order!r}")
    with overridden(graph=None, recorders=()), np.errstate(all="ignore"):
        probe, names = _probe_for(fn, args)
        checks = []
        for number in range(1, order + 1):
            checks.append(_Check(Comparison(probe), number, names))
            checks[-1].against_differences()
            probe = checks[-1].comparison.reverse
        for check in checks:
            if forward:
                check.against_forward_mode()
            if compiled:
                check.against_native_code()
