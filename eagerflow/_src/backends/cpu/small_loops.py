"""Compiles a loop of tiny kernels as one function, so that its values stay in registers."""

from __future__ import annotations

from collections.abc import Sequence

from eagerflow._src.backends.cpu.builder import Function, Module, Value
from eagerflow._src.backends.cpu.codegen import CompiledKernel, emit_kernel
from eagerflow._src.backends.cpu.emitter import origins_in_bytes
from eagerflow._src.backends.cpu.jit import Library, Target
from eagerflow._src.backends.cpu.nests import Work
from eagerflow._src.compiler.schedule import Buffer, Choose, Copy, Launch, Repeat, Step, flattened
from eagerflow._src.loops.extents import surely_less

_MOST_STEPS = 60
_MOST_POINTS = 64
_MOST_LOCAL_BYTES = 256
_ROUNDS_PER_LAUNCH = 1 << 18  # Then the runtime has a chance to notice Ctrl-C.


def is_small(loop: Repeat) -> bool:
    steps = list(flattened(loop.test + loop.body))
    return len(steps) <= _MOST_STEPS and all(map(_is_tiny, steps))


def _is_tiny(step: Step) -> bool:
    if isinstance(step, Launch):
        kernel = step.kernel
        return kernel.is_fixed and kernel.points <= _MOST_POINTS and not kernel.densities
    return type(step.target.size) is int if isinstance(step, Copy) else not isinstance(step, Repeat)


def compile_small_loop(loop: Repeat, target: Target) -> tuple[CompiledKernel, list[Buffer]]:
    """A kernel that runs many rounds and leaves the loop's flag set if there are more."""
    module = Module()
    code = Function(module, "loop", "i64", ["ptr", "i64", "i64", "ptr"])
    steps = list(flattened(loop.test + loop.body))
    buffers = list(dict.fromkeys([loop.flag, *[b for step in steps for b in _buffers(step)]]))
    written = dict.fromkeys([loop.flag, *loop.carried])
    outside = {b: code.load(code.at(code.parameters[0], n), "ptr") for n, b in enumerate(buffers)}
    # Stack memory cannot alias anything, so LLVM turns it into registers.
    local = {
        b: code.stack_memory(b.size) for b in buffers if surely_less(b.size, _MOST_LOCAL_BYTES + 1)
    }
    places = outside | local

    def copy(target: Value, source: Value, size: int) -> None:
        code.call("llvm.memcpy.p0.p0.i64", "void", target, source, size, code.constant("i1", 0))

    def run(steps: Sequence[Step]) -> None:
        for step in steps:
            if isinstance(step, Copy):
                copy(places[step.target], places[step.source], step.target.size)
            elif isinstance(step, Choose):
                selector = code.convert("zext", code.load(places[step.selector], "i32"), "i64")
                choice = code.smaller(selector, len(step.arms) - 1)
                for number, arm in enumerate(step.arms):
                    with code.when(choice.eq(number)):
                        run(arm)
            elif isinstance(step, Launch):
                units = emit_kernel(
                    module, f"k{len(module.functions)}", step.kernel, target
                ).work.units
                callee, table = module.functions[-1], code.stack_memory(8 * len(step.buffers))
                callee.is_inlined = True
                for number, origin in enumerate(origins_in_bytes(step.kernel)):
                    start = code.at(places[step.buffers[number]], origin, "i8")
                    code.store(start, code.at(table, number))
                status = code.call(callee, "i64", table, 0, units, code.parameters[3])
                with code.when(status.ne(0)):
                    code.leave(status)

    for buffer, place in local.items():
        copy(place, outside[buffer], buffer.size)
    rounds = code.local(0)
    with code.forever() as leave_if:
        run(loop.test)
        leave_if(code.load(places[loop.flag], "i32").eq(0))
        leave_if(code.load(rounds).eq(_ROUNDS_PER_LAUNCH))
        run(loop.body)
        code.store(code.load(rounds) + 1, rounds)
    for buffer in (buffer for buffer in written if buffer in local):
        copy(outside[buffer], local[buffer], buffer.size)
    code.finish(0)
    library = Library(module, optimises_ir=True)
    work = Work(1, 5.0 * len(steps) * _ROUNDS_PER_LAUNCH)
    return CompiledKernel("loop", work, library), buffers


def _buffers(step: Step) -> Sequence[Buffer]:
    if isinstance(step, Launch):
        return step.buffers
    return step if isinstance(step, Copy) else [step.selector] if isinstance(step, Choose) else []
