"""Runs compiled code with a forbidden page beside every buffer, so that a stray access crashes."""

import ctypes
import mmap
import sys

import numpy as np

from eagerflow._src.backends.cpu import jit
from eagerflow._src.backends.cpu.assembling import assemble
from eagerflow._src.backends.cpu.blueprint import Place
from eagerflow._src.backends.cpu.instance import Instance
from eagerflow._src.backends.cpu.program import Layout, Program
from eagerflow._src.compiler.lowering import FIRST_OVERFLOW
from eagerflow._src.compiler.partition import slots_of
from eagerflow._src.compiler.variant import Variant
from eagerflow._src.core.devices import Devices
from eagerflow._src.core.dtypes import as_dtype
from eagerflow._src.loops.fields import SPECULATION_FAILED

PAGE = mmap.PAGESIZE
HAS_FLOAT16 = not jit.is_x86() or jit.has_feature("f16c")


def forbid_page(address):
    page = ctypes.c_void_p(address), ctypes.c_size_t(PAGE)
    if sys.platform == "win32":
        no_access = 1
        assert ctypes.windll.kernel32.VirtualProtect(*page, no_access, (ctypes.c_ulong * 1)())
    else:
        assert ctypes.CDLL(None).mprotect(*page, 0) == 0


class Fenced(Program):
    """Every buffer goes in the arena, operands and constants too."""

    def __init__(self, assembly, fence_after):
        plan = self.original = assembly.blueprint
        self.fence_after, self.described = (
            fence_after,
            plan.arguments + plan.variables + plan.results,
        )
        self.buffers = [place for place in plan.places if place[0] >= Place.CONSTANT]
        places = [
            (Place.TEMPORARY, 0, 0, self.size_of(place)) if place[0] >= Place.CONSTANT else place
            for place in plan.places
        ]
        bare = plan._replace(places=places, arguments=[], variables=[], results=[], written=[])
        super().__init__(assembly._replace(blueprint=bare))

    def size_of(self, place):
        if place[0] != Place.OPERAND:
            return place[1].nbytes if place[0] == Place.CONSTANT else place[3]
        name, shape, _ = self.described[place[1]]
        size = "*".join(f"({n})" for n in [as_dtype(name).size, *shape])
        return size if self.original.symbols else eval(size)

    def layout_for(self, numbers):
        sizes, offsets, end, self.fences = numbers[self._first_size :].tolist(), [], PAGE, [0]
        for size in sizes:
            room = -(-size // PAGE) * PAGE
            offsets.append(end + (room - size if self.fence_after else 0))
            self.fences.append(end + room)
            end += room + PAGE
        self.layout = Layout(sizes, offsets, end)
        return self.layout

    def new_arena(self, layout):
        self.arena = np.frombuffer(mmap.mmap(-1, layout.size), np.uint8)
        self.arena[:] = 0xFF
        for fence in self.fences:
            forbid_page(self.arena.ctypes.data + fence)
        return self.arena

    def run(self, given, sizes=()):
        """The final value of each operand, or a status."""
        instance = Instance(self, [])
        instance.fit(sizes)
        shapes = [self._evaluator(shape)(*sizes) for _, shape, _ in self.described]
        final = [
            np.empty(s, as_dtype(d[0]).numpy) for s, d in zip(shapes, self.described, strict=True)
        ]
        for (kind, detail, *_), offset in zip(self.buffers, self.layout.offsets, strict=True):
            if kind == Place.CONSTANT:
                self.arena[offset : offset + detail.size] = detail
            elif kind == Place.OPERAND:
                final[detail] = np.ndarray(shapes[detail], final[detail].dtype, self.arena, offset)
        for array, value in zip(final, given, strict=False):
            assert array.shape == value.shape
            array[...] = value
        return instance.call() or [array.copy() for array in final]


class FencedStep:
    """A body compiled for some arguments; or with a pattern and their sizes in it, for many."""

    def __init__(self, body, arrays, target, fence_after, pattern=None, sizes=()):
        cells = {slot: slot.cell for slot in slots_of(body)}
        self.variant = Variant(body, cells, Devices.host, [], [], pattern)
        self.compile = lambda: Fenced(
            assemble(self.variant.lowered(arrays, sizes), target), fence_after
        )
        self.program = self.compile()

    def run(self, arrays, sizes=()):
        """The outputs, then the variables' new values. The real variables do not change."""
        given = [*arrays, *[cell.array for cell in self.variant.cells.values()]]
        final = self.program.run(given, sizes)
        if type(final) is not int:
            return final[len(given) :] + final[len(arrays) : len(given)]
        assert final >= FIRST_OVERFLOW or (
            final == SPECULATION_FAILED and self.variant.may_speculate
        )
        self.variant.drop_assumption(final, arrays, sizes)
        self.program = self.compile()
        return self.run(arrays, sizes) if self.program.admits(*sizes) else None


def run_fenced(body, arrays, target, fence_after):
    return FencedStep(body, arrays, target, fence_after).run(arrays)
