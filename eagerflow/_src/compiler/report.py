"""Describes what an executable became: its parts, kernels and their times."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence

from eagerflow._src.compiler.executable import Executable, HostStep
from eagerflow._src.compiler.lowering import RefusedError
from eagerflow._src.compiler.schedule import Launch, flattened
from eagerflow._src.compiler.segment import Segment
from eagerflow._src.core.devices import Devices
from eagerflow._src.core.entries import Entry
from eagerflow._src.core.graph import Body
from eagerflow._src.core.op import Spec
from eagerflow._src.core.placement import placement
from eagerflow._src.core.storage import Cell
from eagerflow._src.core.tensor import Array, SymbolicTensor
from eagerflow._src.loops.fields import CannotLowerError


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
            node, where = step.node, _where(step, values)
            yield f"interpreted{where}: {node.name} ({node.type}), because {step.reason}"
            yield f"  {step.node.line}"
            if step.is_pure and all(tensor in values for tensor in step.body.inputs):
                results = step.run([values[tensor] for tensor in step.body.inputs])
                values.update(zip(step.body.outputs, results, strict=True))
        elif all(tensor in values for tensor in step.body.inputs):
            yield from _native(step, values, source)
        else:
            yield f"native: {_size(step.body)}, which need the results of an interpreted op"


def _where(step: HostStep, values: dict[SymbolicTensor, Array]) -> str:
    """Empty unless the work around it is on another device."""
    node = step.node
    backend = placement(list(values.values()), node.device)
    if backend is Devices.host or node.bodies:
        return ""
    inputs, outputs = ([Spec(t.dims, t.dtype) for t in ts] for ts in (node.inputs, node.outputs))
    return f" {backend.place_of(node.op, inputs, outputs)}"


def _size(body: Body) -> str:
    return f"{sum(1 for _ in body.all_nodes())} nodes"


def _native(segment: Segment, values: dict[SymbolicTensor, Array], source: bool) -> Iterator[str]:
    arrays = [values[tensor] for tensor in segment.body.inputs]
    variables = {slot: slot.value_in(cell) for slot, cell in segment.cells.items()}
    own = segment.variant_for(arrays)
    # Each array is held here too, so a step that writes one takes a copy.
    cells = {slot: Cell(array) for slot, array in variables.items()}
    variant = dataclasses.replace(own, cells=cells, capacities=dict(own.capacities))
    try:
        variant.compile(arrays)
        results = variant.run(arrays, Entry())
    except RefusedError as error:
        yield from _parts(segment.cut(segment.part, {error.node: str(error)}, ()), values, source)
        return
    except CannotLowerError as error:
        yield f"interpreted: {_size(segment.body)}, because {error}"
        return
    if type(results) is tuple:
        values.update(zip(segment.body.outputs, results, strict=True))
    lowered = variant.lowered(arrays)
    kernels = [step.kernel for step in flattened(lowered.steps) if isinstance(step, Launch)]
    untimed = [
        f"{len(kernels)} kernels on {own.backend.name}",
        *[f"  {k.summary}" for k in kernels],
    ]
    first, *rest = own.backend.profile(lowered, [*arrays, *variables.values()], source) or untimed
    yield from [f"native: {_size(segment.body)} as {first}", *rest]
