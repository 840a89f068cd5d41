"""The text that `explain` gives."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from eagerflow._src.compiler.report import describe
from eagerflow._src.core.convert import convert
from eagerflow._src.core.graph import Body
from eagerflow._src.core.tensor_spec import TensorSpec
from eagerflow._src.tracing.retracing import History
from eagerflow._src.tracing.signature import shown
from eagerflow._src.tracing.traces import Trace


def _listing(body: Body, indent: str) -> Iterator[str]:
    yield f"{indent}takes {', '.join(f'{t.name} {shown(t)}' for t in body.inputs) or 'nothing'}"
    for node in body.nodes:
        operands = [tensor.name for tensor in node.operands]
        operands += [node.attrs["slot"].name] if "slot" in node.attrs else []
        results = ", ".join(map(shown, node.outputs)) or "nothing"
        place = f"  # line {node.line.number}" if node.line else ""
        yield f"{indent}{node.name} = {node.type}({', '.join(operands)}) -> {results}{place}"
        for inner in node.bodies:
            yield from _listing(inner, indent + "    ")
    yield f"{indent}gives {', '.join(tensor.name for tensor in body.outputs) or 'nothing'}"


def explanation(trace: Trace, history: History, tensors: Sequence[Any], hidden: Any) -> str:
    if any(isinstance(tensor, TensorSpec) for tensor in tensors):
        raise TypeError("explain times the kernels, so it needs values rather than a TensorSpec")
    concrete = trace.concrete if hidden is None else trace.runner.concrete
    arrays = [convert(value).array for value in (*tensors, *(hidden or ()))]
    guards = [
        f"  {guard.label}: {'a hidden input' if guard.is_fed else guard.was}"
        for guard in trace.guards.all()
        if guard.differs and guard.step.kind not in ("class", "shared") and guard.was != "a code"
    ]
    report = describe(concrete.executable, arrays)
    sections = [
        [trace.concrete.pretty_printed_signature(), f"Traces: {history.count}. {history.reason}"],
        [report.summary],
        ["Guards", *(guards or ["  none"])],
        ["Graph", *_listing(concrete.body, "  ")],
        ["Execution", report.details],
    ]
    return "\n\n".join("\n".join(lines) for lines in sections)
