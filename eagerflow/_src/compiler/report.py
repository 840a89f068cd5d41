"""Describes what an executable became: where its time goes, and then its parts and kernels."""

from __future__ import annotations

import dataclasses
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from eagerflow._src.compiler.executable import Executable, HostStep
from eagerflow._src.compiler.lowering import RefusedError
from eagerflow._src.compiler.segment import Segment
from eagerflow._src.core.context import overridden
from eagerflow._src.core.devices import Devices
from eagerflow._src.core.entries import Entry
from eagerflow._src.core.graph import Body
from eagerflow._src.core.op import Spec
from eagerflow._src.core.placement import placement
from eagerflow._src.core.profiling import Span
from eagerflow._src.core.source import SourceLine
from eagerflow._src.core.storage import Cell
from eagerflow._src.core.tensor import Array, SymbolicTensor
from eagerflow._src.loops.fields import CannotLowerError

_MOST_CALLS, _MOST_SECONDS = 20, 1.0
_MOST_LINES, _MOST_REASONS, _WIDEST_LINE = 10, 5, 140


class Report(NamedTuple):
    summary: str
    details: str


def describe(executable: Executable, arrays: Sequence[Array], source: bool = False) -> Report:
    """Native parts run on copies of their variables. Nothing that acts outside the graph is run, so
    a part that needs its results is listed without times. `source` adds a GPU's code.
    """
    survey = _Survey(dict(zip(executable.body.inputs, arrays, strict=True)), source)
    details = "\n".join(survey.parts(executable))
    return Report("\n".join(line[:_WIDEST_LINE] for line in survey.summary()), details)


def _quickest(call: Callable[[], Any]) -> list[Span]:
    """The spans of the quickest of several calls."""
    tries: list[list[Span]] = []
    deadline = time.perf_counter() + _MOST_SECONDS
    while len(tries) < _MOST_CALLS and (not tries or time.perf_counter() < deadline):
        tries.append([])
        with overridden(spans=tries[-1]):
            call()
    counted = ([s for s in spans if s.category in ("kernel", "interpreted")] for spans in tries)
    return min(counted, key=_total)


def _total(spans: Sequence[Span]) -> float:
    return sum(span.duration for span in spans)


def _size(body: Body) -> str:
    return f"{sum(1 for _ in body.all_nodes())} nodes"


def _place(line: SourceLine | None) -> str:
    return "elsewhere" if line is None else str(line).removeprefix("in ")


class _Survey:
    def __init__(self, values: dict[SymbolicTensor, Array], source: bool) -> None:
        self.values, self.source = values, source
        self.spans: list[Span] = []
        self.untimed = 0
        self.reasons: defaultdict[str, list[SourceLine | None]] = defaultdict(list)

    def parts(self, executable: Executable) -> Iterator[str]:
        for step in executable.steps:
            can_run = all(tensor in self.values for tensor in step.body.inputs)
            if isinstance(step, HostStep):
                yield from self._interpreted(step, can_run and step.is_pure)
            elif can_run:
                yield from self._native(step)
            else:
                self.untimed += 1
                yield f"native: {_size(step.body)}, which need the results of an interpreted op"

    def _interpreted(self, step: HostStep, is_run: bool) -> Iterator[str]:
        node = step.node
        self.reasons[f"{node.type}, because {step.reason}"].append(node.line)
        yield f"interpreted{self._where(step)}: {node.name} ({node.type}), because {step.reason}"
        yield f"  {node.line}"
        self.untimed += not is_run
        if is_run:
            arrays = [self.values[tensor] for tensor in step.body.inputs]
            self.values.update(zip(step.body.outputs, step.run(arrays), strict=True))
            self.spans += _quickest(lambda: step.run(arrays))

    def _where(self, step: HostStep) -> str:
        """Empty unless the work around it is on another device."""
        node = step.node
        backend = placement(list(self.values.values()), node.device)
        if backend is Devices.host or node.bodies:
            return ""
        specs = ([Spec(t.dims, t.dtype) for t in ts] for ts in (node.inputs, node.outputs))
        return f" {backend.place_of(node.op, *specs)}"

    def _native(self, segment: Segment) -> Iterator[str]:
        arrays = [self.values[tensor] for tensor in segment.body.inputs]
        own = segment.variant_for(arrays)
        # Each array is held here too, so a step that writes one takes a copy.
        variables = {slot: slot.value_in(cell) for slot, cell in segment.cells.items()}
        cells = {slot: Cell(array) for slot, array in variables.items()}
        variant = dataclasses.replace(own, cells=cells, capacities=dict(own.capacities))
        try:
            variant.compile(arrays)
            results = variant.run(arrays, Entry())
        except RefusedError as error:
            yield from self.parts(segment.cut(segment.part, {error.node: str(error)}, ()))
            return
        except CannotLowerError as error:
            self.reasons[f"{_size(segment.body)}, because {error}"].append(None)
            self.untimed += 1
            yield f"interpreted: {_size(segment.body)}, because {error}"
            return
        if type(results) is tuple:
            self.values.update(zip(segment.body.outputs, results, strict=True))
        if own.backend.times_kernels:
            self.spans += (spans := _quickest(lambda: variant.run(arrays, Entry())))
            first, *rest = _kernel_lines(spans)
        else:
            self.untimed += 1
            first, *rest = own.backend.listing(variant.lowered(arrays), self.source)
        yield from [f"native: {_size(segment.body)} as {first}", *rest]

    def summary(self) -> Iterator[str]:
        total, kinds = _total(self.spans), Counter(span.category for span in self.spans)
        native = _total([span for span in self.spans if span.category == "kernel"])
        if total:
            yield (
                f"{total / 1e3:,.1f} µs a call, {native / total:.0%} of it native. Kernels run: "
                f"{kinds['kernel']:,}. Ops interpreted: {kinds['interpreted']:,}."
            )
            yield from self._costliest(total)
        if self.untimed:
            yield f"Parts not timed, as they act outside the graph or run on a GPU: {self.untimed}."
        reasons = sorted(self.reasons.items(), key=lambda item: -len(item[1]))
        yield "Not native:" if reasons else "All of it is native."
        for reason, lines in reasons[:_MOST_REASONS]:
            yield f"  {len(lines)} x {reason}"
            yield f"      {_place(lines[0])}"
        if rest := sum(len(lines) for _, lines in reasons[_MOST_REASONS:]):
            yield f"  and {rest} more"

    def _costliest(self, total: float) -> Iterator[str]:
        by_line: defaultdict[SourceLine | None, list[Span]] = defaultdict(list)
        for span in self.spans:
            by_line[span.line].append(span)
        peak = Devices.host.peak_products()
        yield f"  time  of peak  line (the peak is {2 * peak:,.0f} GFLOP/s in float32)"
        for spans in sorted(by_line.values(), key=_total, reverse=True)[:_MOST_LINES]:
            spent, products = _total(spans), sum(span.products for span in spans)
            share = f"{products / spent / peak:.0%}" if products and spent else ""
            yield f"  {spent / total:4.0%}  {share:>7}  {_place(spans[0].line)}"


def _kernel_lines(spans: Sequence[Span]) -> Iterator[str]:
    alike: defaultdict[tuple[str, SourceLine | None], list[Span]] = defaultdict(list)
    for span in spans:
        alike[span.name, span.line].append(span)
    yield f"{len(spans)} kernels, {_total(spans) / 1e3:,.1f} µs"
    for (name, line), runs in alike.items():
        times = f", {len(runs)} times" * (len(runs) > 1)
        yield f"  {_total(runs) / 1e3:10,.1f} µs  {name}{times}" + (
            f"  # line {line.number}" if line else ""
        )
