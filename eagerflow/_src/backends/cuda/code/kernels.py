"""A planned launch as one `__global__` function."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

from eagerflow._src.backends.cuda.code.fragments import write_fragments
from eagerflow._src.backends.cuda.code.teams import write_teams, write_tiles
from eagerflow._src.backends.cuda.code.writer import Writer
from eagerflow._src.backends.cuda.planning.layouts import Teams, Tiles
from eagerflow._src.backends.cuda.planning.tasks import Generated, Stage, Task, accesses_of, leaves
from eagerflow._src.compiler.schedule import Buffer, Choose, Repeat

NAME = "KERNEL"  # Replaced when kernels are put into a module.
_NARROW_LIMIT = 2**31 - 2**24  # Leaves room for the threads past the end.


class Source(NamedTuple):
    """Its parameters are the status, an address in each of `buffers`, and the `numbers`."""

    text: str
    buffers: list[tuple[Buffer, int]]  # Each with the bytes to add.
    numbers: list[int]


def source_of(
    launch: Generated,
    guarded: Collection[Buffer] = (),
    is_general: bool = False,
    scalars: Collection[int] = (),
) -> Source:
    """After a failed check it leaves the `guarded` buffers alone. See `Writer` for the rest."""
    out = Writer(_origins(launch), is_general, scalars)
    if launch.is_one_block:
        _write_in_turn(out, launch.body, guarded)
    else:
        out.line("const idx block = blockIdx.x;")
        _write_stage(out, launch.stages[0], guarded)
    written = {access.buffer for access in accesses_of(launch) if access.writes}
    parameters = ["int* status"]
    for buffer, name in out.buffers.items():
        if buffer.operand in scalars:
            parameters.append(f"u64 {name}")
        elif buffer not in written:
            parameters.append(f"const u8* __restrict__ {name}")
        else:  # Threads of one block read each other's stores.
            parameters.append(f"u8*{'' if launch.is_one_block else ' __restrict__'} {name}")
    parameters += [f"u64 n{number}" for number in range(len(out.numbers))]
    bits = 32 if _largest_index(launch) < _NARROW_LIMIT else 64
    lines = [
        f'extern "C" __global__ void __launch_bounds__({launch.threads}) {NAME}(',
        f"    {', '.join(parameters)}) {{",
        f"  typedef u{bits} idx; typedef i{bits} signed_idx;",
        *[f"  __shared__ __align__(16) u8 room[{out.shared_bytes}];"] * bool(out.shared_bytes),
        *out.lines,
        "}\n",
    ]
    return Source("\n".join(lines), list(out.shifts.items()), out.numbers)


def _origins(launch: Generated) -> dict[Buffer, int]:
    """For each buffer, the least byte that is used."""
    origins = dict.fromkeys((access.buffer for access in accesses_of(launch)), 2**63)
    for leaf in leaves(launch.body):
        if isinstance(leaf, Stage):
            for x in [*leaf.nest.loads, *[store.target for store in leaf.nest.stores]]:
                buffer, at, dtype = x.detail
                least = 0 if x.args else max(at.bounds()[0], 0) * dtype.itemsize
                origins[buffer] = min(origins[buffer], least)
        else:
            origins[leaf.flag if isinstance(leaf, Repeat) else leaf.selector] = 0
    return origins


def _largest_index(launch: Generated) -> int:
    sizes = [access.buffer.size for access in accesses_of(launch)]
    for nest, _ in launch.stages:
        positions = [node.detail.bounds() for node in nest.nodes if node.kind == "position"]
        sizes += [abs(end) for bounds in positions for end in bounds]
        sizes += [nest.point.extent * (1 if nest.matrices else nest.term.extent), nest.turn.extent]
    return max(sizes)


def _write_stage(out: Writer, stage: Stage, guarded: Collection[Buffer]) -> None:
    nest, layout = stage
    is_guarded = any(store.target.detail.buffer in guarded for store in nest.stores)
    out.line(f"const bool may_store = {'!*status' if is_guarded else 'true'};")
    if isinstance(layout, Teams):
        write_teams(out, nest, layout)
    elif isinstance(layout, Tiles):
        write_tiles(out, nest, layout)
    else:
        write_fragments(out, nest, layout)


def _write_in_turn(out: Writer, tasks: Sequence[Task], guarded: Collection[Buffer]) -> None:
    for task in tasks:
        if isinstance(task, Stage):
            with out.loop("block", out.size(task.layout.blocks(task.nest)), 2):
                _write_stage(out, task, guarded)
            out.line("__syncthreads();")
        elif isinstance(task, Choose):
            with out.block():
                arm = _decision(out, task.selector)
                for number, body in enumerate(task.arms):
                    test = f"if ({arm} == {number})" if number < len(task.arms) - 1 else ""
                    with out.block(f"{'else ' * bool(number)}{test}".rstrip()):
                        _write_in_turn(out, body, guarded)
        else:
            with out.block("while (true)"):
                _write_in_turn(out, task.test, guarded)
                out.line(f"if (!{_decision(out, task.flag)}) break;")
                _write_in_turn(out, task.body, guarded)


def _decision(out: Writer, buffer: Buffer) -> str:
    """Every thread has read it before any goes on to change it. It is 0 after a failed check."""
    name = out.new_name("decision")
    out.line(f"u32 {name} = AT(u32, {out.buffers[buffer]}, 0);")
    out.line(f"if (__syncthreads_or(*(volatile int*)status)) {name} = 0;")
    return name
