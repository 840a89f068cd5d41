"""The host: NumPy for single ops, and LLVM for steps. All but the first is loaded on first use."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from eagerflow._src.backends.cpu.eager import run_if_hot
from eagerflow._src.core.backend import Backend, Program, on_host
from eagerflow._src.core.op import Op, Rule
from eagerflow._src.core.storage import aligned_copy


class Cpu(Backend):
    reads_views = takes_extents = times_kernels = True
    run_recurring = staticmethod(run_if_hot)

    @staticmethod
    def survey() -> tuple[int, str]:
        return 1, "All the cores are one device."

    def holding(self, array: Any) -> Any:
        return aligned_copy(array)

    def run_op(self, op: Op, arrays: Sequence[Any], attrs: dict[str, Any]) -> Any:
        return op.impl(np, *map(on_host, arrays), **attrs)

    def rules(self, may_speculate: bool) -> Mapping[Any, Rule]:
        from eagerflow._src.backends.cpu.rules import ALL_RULES, SURE_RULES

        return ALL_RULES if may_speculate else SURE_RULES

    def compile(self, lowered: Any, cells: Mapping[Any, Any]) -> Program:
        from eagerflow._src.backends.cpu.binding import bound

        return bound(lowered, cells)

    def code_identity(self) -> str:
        from eagerflow._src.backends.cpu.jit import identity

        return identity()

    def restore(self, archive: bytes, cells: Mapping[Any, Any]) -> Program:
        from eagerflow._src.backends.cpu.archiving import from_bytes
        from eagerflow._src.backends.cpu.binding import Binding

        return Binding(from_bytes(archive), [*cells.values()])

    def peak_products(self) -> float:
        from eagerflow._src.backends.cpu.peak import peak_products

        return peak_products()
