"""Packs an operand once for all the launches that multiply by it, as a recurrent net's do."""

from __future__ import annotations

import copy
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from eagerflow._src.backends.cpu.codegen import CompiledKernel
from eagerflow._src.compiler.kernels import Kernel, sole_buffer
from eagerflow._src.compiler.schedule import (
    Buffer,
    Copy,
    Launch,
    Repeat,
    Step,
    bodies_of,
    flattened,
    rewritten,
)

_MANY_LAUNCHES = 3


@dataclass(eq=False)
class _Spell:
    """Launches of one contraction between which one of its operands stays the same."""

    first: Step  # The first of them, or a loop around it.
    launches: int = 0


def _written(step: Step) -> set[Buffer]:
    buffers: set[Buffer] = set()
    for inner in flattened([step]):
        if isinstance(inner, Launch):
            buffers.update(inner.buffers[store.target.detail[0]] for store in inner.kernel.stores)
        elif isinstance(inner, Copy):
            buffers.add(inner.target)
    return buffers


def _operands(step: Step) -> list[int]:
    """The numbers of the buffers that a contraction multiplies, unless it looks elements up."""
    if not isinstance(step, Launch) or not step.kernel.densities or step.kernel.anchor is None:
        return []
    return [n for n in map(sole_buffer, step.kernel.anchor.args) if n is not None]


class SharedPanels:
    """Finds the operands that are worth packing once, and then adds the launches that do so."""

    def __init__(self, steps: Sequence[Step]) -> None:
        self._spells: dict[tuple[Kernel, int | None], _Spell] = {}
        self._find_spells(steps)

    def _find_spells(self, steps: Sequence[Step]) -> None:
        current: dict[Buffer, dict[Hashable, _Spell]] = defaultdict(dict)
        for step in steps:
            written, is_loop = _written(step), isinstance(step, Repeat)
            for launch in flattened([step]) if is_loop else [step]:
                for number in _operands(launch):
                    assert isinstance(launch, Launch)
                    buffer, use = launch.buffers[number], (launch.kernel, number)
                    if buffer not in written and use not in self._spells:
                        spells = current[buffer]
                        spell = spells.setdefault((launch.kernel.key, number), _Spell(step))
                        spell.launches += _MANY_LAUNCHES if is_loop else 1
                        self._spells[use] = spell
            for buffer in written:
                current.pop(buffer, None)
            for body in bodies_of(step):
                self._find_spells(body)

    def prepacked(self, kernel: Kernel) -> frozenset[int]:
        """The buffers that many launches of this kernel will find the same."""
        spells = {n: self._spells.get((kernel, n)) for n in range(len(kernel.buffer_types))}
        return frozenset(n for n, s in spells.items() if s and s.launches >= _MANY_LAUNCHES)

    def with_packers(
        self, steps: Sequence[Step], kernels: dict[Kernel, CompiledKernel]
    ) -> list[Step]:
        """The steps, with launches of the packers that `kernels` call for, which join them."""
        before: dict[int, list[Step]] = defaultdict(list)
        packed: dict[Hashable, Buffer] = {}
        panels: dict[Kernel, list[Buffer]] = defaultdict(list)
        for step in flattened(steps):
            if not isinstance(step, Launch) or step.kernel not in kernels:
                continue
            for packer, compiled in (packers := kernels[step.kernel].packers):
                spell = self._spells.get((step.kernel, packer.sole_source)) or _Spell(step)
                if (key := (spell, compiled)) not in packed:
                    target = packed[key] = Buffer(packer.size)
                    # It is given only what it reads, since the other buffers may not exist yet.
                    buffers = [target] * (len(step.buffers) + len(packers))
                    for number in packer.sources:
                        buffers[number] = step.buffers[number]
                    kernels[twin := copy.copy(step.kernel)] = compiled
                    before[id(spell.first)].append(Launch(twin, buffers, step.serial))
                panels[step.kernel].append(packed[key])

        def with_panels(step: Step) -> list[Step]:
            if isinstance(step, Launch) and step.kernel in panels:
                return [
                    *before[id(step)],
                    step._replace(buffers=step.buffers + panels[step.kernel]),
                ]
            return [*before[id(step)], step]

        return rewritten(steps, with_panels) if panels else list(steps)
