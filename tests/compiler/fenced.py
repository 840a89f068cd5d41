"""Runs compiled code with a forbidden page beside every buffer, so that a stray access crashes."""

import ctypes
import dataclasses
import mmap

import numpy as np

from eagerflow.compiler.cpu.program import Program
from eagerflow.compiler.lowering import lower_call
from eagerflow.compiler.memory import Layout
from eagerflow.compiler.partition import slots_of
from eagerflow.compiler.schedule import Buffer

PAGE = mmap.PAGESIZE


def buffers_in(item):
    if isinstance(item, Buffer):
        yield item
    elif isinstance(item, list | tuple):
        for inner in item:
            yield from buffers_in(inner)


def run_fenced(body, arrays, target, fence_after):
    """The outputs, then the variables' new values. The real variables do not change."""
    variables = {slot: slot.cell.array for slot in slots_of(body)}
    lowered = lower_call(body, arrays, [], variables)
    offsets, fences, size, operands = {}, [], PAGE, {}
    for buffer in dict.fromkeys(buffers_in(lowered.steps)):
        room = -(-buffer.size // PAGE) * PAGE
        offsets[buffer] = size + (room - buffer.size if fence_after else 0)
        fences += [size - PAGE, size + room]
        size += room + PAGE
        if buffer.operand is not None:
            operands[buffer.operand] = buffer
        contents = buffer.constant
        operands[buffer] = contents
        buffer.operand = buffer.constant = None
    arena = np.frombuffer(mmap.mmap(-1, size), np.uint8)
    arena[:] = 0xFF

    def view(buffer, like):
        return np.ndarray(like.shape, like.dtype, arena, offsets[buffer])

    given = [*arrays, *variables.values()]
    for key, value in operands.items():
        if isinstance(key, int) and key < len(given):
            view(value, given[key])[...] = given[key]
        elif isinstance(value, np.ndarray):
            view(key, value)[...] = value
    for fence in fences:
        address = ctypes.c_void_p(arena.ctypes.data + fence)
        assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(PAGE), 0) == 0
    bare = dataclasses.replace(lowered, arguments=[], slots=[], variables=[], results=[])
    assert Program(bare, target, Layout(offsets, size)).instantiate(None, arena)() == ()
    fields = [*lowered.arguments, *lowered.variables, *lowered.results]
    untouched = given + [np.empty(field.shape, field.dtype) for field in lowered.results]
    final = [
        view(operands[n], f).copy() if n in operands else untouched[n] for n, f in enumerate(fields)
    ]
    return final[len(given) :] + final[len(arrays) : len(given)]
