"""Runs compiled code with a forbidden page beside every buffer, so that a stray access crashes."""

import ctypes
import dataclasses
import mmap

import numpy as np

from eagerflow._src.backends.cpu.program import Program
from eagerflow._src.compiler.lowering import lower_call
from eagerflow._src.compiler.memory import Layout
from eagerflow._src.compiler.partition import slots_of
from eagerflow._src.compiler.schedule import Buffer
from eagerflow._src.core.devices import Devices
from eagerflow._src.loops.fields import SPECULATION_FAILED

PAGE = mmap.PAGESIZE
LIBC = ctypes.CDLL(None)


def buffers_in(item):
    if isinstance(item, Buffer):
        yield item
    elif isinstance(item, list | tuple):
        for inner in item:
            yield from buffers_in(inner)


def run_fenced(body, arrays, target, fence_after, may_speculate=True):
    """The outputs, then the variables' new values. The real variables do not change."""
    variables = {slot: slot.cell.array for slot in slots_of(body)}
    rules = Devices.host.rules(may_speculate)
    lowered = lower_call(body, arrays, [], variables, rules=rules)
    given = [*arrays, *variables.values()]
    offsets, fences, operands, contents = {}, [], {}, {}

    def plan(steps):
        """Every buffer goes in the arena, operands and constants too."""
        size = PAGE
        for buffer in dict.fromkeys(buffers_in(steps)):
            room = -(-buffer.size // PAGE) * PAGE
            offsets[buffer] = size + (room - buffer.size if fence_after else 0)
            fences.extend([size - PAGE, size + room])
            size += room + PAGE
            operands[buffer.operand] = buffer
            is_given = buffer.operand is not None and buffer.operand < len(given)
            contents[buffer] = given[buffer.operand] if is_given else buffer.constant
            buffer.operand = buffer.constant = None
        return Layout(offsets, size)

    bare = dataclasses.replace(lowered, arguments=[], slots=[], variables=[], results=[])
    program = Program(bare, target, plan)
    arena = np.frombuffer(mmap.mmap(-1, program.layout.size), np.uint8)
    arena[:] = 0xFF

    def view(buffer, like):
        return np.ndarray(like.shape, like.dtype, arena, offsets[buffer])

    for buffer, value in contents.items():
        if value is not None:
            view(buffer, value)[...] = value
    for fence in fences:
        address = ctypes.c_void_p(arena.ctypes.data + fence)
        assert LIBC.mprotect(address, ctypes.c_size_t(PAGE), 0) == 0
    outcome = program.instantiate(None, arena)()
    if outcome == SPECULATION_FAILED and may_speculate:
        return run_fenced(body, arrays, target, fence_after, may_speculate=False)
    assert outcome == ()
    fields = [*lowered.arguments, *lowered.variables, *lowered.results]
    untouched = given + [np.empty(field.shape, field.dtype) for field in lowered.results]
    final = [
        view(operands[n], f).copy() if n in operands else untouched[n] for n, f in enumerate(fields)
    ]
    return final[len(given) :] + final[len(arrays) : len(given)]
