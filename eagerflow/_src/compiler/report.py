"""Describes what an executable became: its parts, kernels and their times."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence

from eagerflow._src.compiler.executable import Executable, HostStep, Segment
from eagerflow._src.compiler.kernels import Kernel
from eagerflow._src.compiler.lowering import RefusedError, lower_call
from eagerflow._src.core.graph import Body
from eagerflow._src.core.storage import Cell, aligned_copy
from eagerflow._src.core.tensor import Array, SymbolicTensor
from eagerflow._src.loops.fields import CannotLowerError

_TIMED_CALLS = 20


def describe(executable: Executable, arrays: Sequence[Array], source: bool = False) -> str:
    """Each part of the executable, with its kernels and their times on these arguments.

    Native parts run on copies of their variables. Nothing that acts outside the graph is run, so a
    part that needs its results is listed without times. `source` adds the loops and the LLVM IR.
    """
    values = dict(zip(executable.body.inputs, arrays, strict=True))
    return "\n".join(_parts(executable, values, source))


def _parts(
    executable: Executable, values: dict[SymbolicTensor, Array], source: bool
) -> Iterator[str]:
    for step in executable.steps:
        if isinstance(step, HostStep):
            yield f"interpreted: {step.node.name} ({step.node.type}), because {step.reason}"
            yield f"  {step.node.line}"
            if step.is_pure and all(tensor in values for tensor in step.body.inputs):
                results = step.run([values[tensor] for tensor in step.body.inputs])
                values.update(zip(step.body.outputs, results, strict=True))
        elif all(tensor in values for tensor in step.body.inputs):
            yield from _native(step, values, source)
        else:
            yield f"native: {_size(step.body)}, which need the results of an interpreted op"


def _size(body: Body) -> str:
    return f"{sum(1 for _ in body.all_nodes())} nodes"


def _native(segment: Segment, values: dict[SymbolicTensor, Array], source: bool) -> Iterator[str]:
    from eagerflow._src.backends.cpu.codegen import llvm_source  # Loads LLVM.
    from eagerflow._src.backends.cpu.program import Program

    arrays = [aligned_copy(values[tensor]) for tensor in segment.body.inputs]
    variables = {slot: slot.value_in(cell) for slot, cell in segment.cells.items()}
    capacities = {key: n for v in segment.variants.values() for key, n in v.capacities.items()}
    takes_shortcuts = all(variant.takes_shortcuts for variant in segment.variants.values())
    try:
        lowered = lower_call(
            segment.body,
            arrays,
            segment.fixed,
            variables,
            capacities,
            takes_shortcuts=takes_shortcuts,
        )
        program = Program(lowered, is_timed=True)
    except RefusedError as error:
        refused = {**segment.refused, error.node: str(error)}
        yield from _parts(Executable(segment.body, segment.cell_of, refused), values, source)
        return
    except CannotLowerError as error:
        yield f"interpreted: {_size(segment.body)}, because {error}"
        return
    native = program.instantiate(
        {s: Cell(aligned_copy(a)) for s, a in variables.items()}.__getitem__
    )
    results = native(*arrays)
    if type(results) is tuple:
        values.update(zip(segment.body.outputs, results, strict=True))
    ticks = program.ticks or {}
    for counter in ticks.values():
        counter[...] = 0
    start, calls = time.perf_counter(), 0
    while calls < _TIMED_CALLS and time.perf_counter() - start < 1:
        native(*arrays)
        calls += 1
    microseconds = (time.perf_counter() - start) / calls * 1e6
    scale = microseconds / max(int(ticks[None]), 1)
    yield (
        f"native: {_size(segment.body)} as {len(program.kernels)} kernels, "
        f"{microseconds:,.1f} µs, arena of {program.layout.size:,} bytes"
    )
    for kernel in program.kernels:
        yield f"  {int(ticks.get(kernel, 0)) * scale:10,.1f} µs  {_summary(kernel)}"
        if source:
            yield from (f"      {line}" for line in str(kernel).splitlines())
            yield from (f"      {line}" for line in llvm_source(kernel).splitlines())


def _summary(kernel: Kernel) -> str:
    shape = [axis.extent for axis in kernel.axes]
    kinds = dict.fromkeys(n.kind for n in kernel.nodes if n.kind not in ("load", "const"))
    over = f" over {[axis.extent for axis in kernel.inner_axes]}" if kernel.inner_axes else ""
    return f"{shape}{over}: {', '.join(kinds) or 'copy'}"
