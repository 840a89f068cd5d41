"""The safety net: a library call is used only once it has agreed with plain kernels."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Sequence
from functools import partial

import numpy as np

from eagerflow._src.backends.cuda.card import Card
from eagerflow._src.backends.cuda.launcher import Launcher
from eagerflow._src.backends.cuda.libraries.blas import Product
from eagerflow._src.backends.cuda.libraries.routines import Routine
from eagerflow._src.backends.cuda.planning.plans import plan
from eagerflow._src.backends.cuda.target import Target
from eagerflow._src.compiler.lowering import lower_fields
from eagerflow._src.core.errors import ResourceExhaustedError
from eagerflow._src.core.settings import settings
from eagerflow._src.loops import expressions as ex
from eagerflow._src.loops import fields
from eagerflow._src.loops import indices as ix
from eagerflow._src.loops.expressions import FLOAT32, Expr, Type
from eagerflow._src.loops.fields import Field, Indices

_SCRAMBLER = 0x9E3779B97F4A7C15


def _noise(seed: int, shape: Sequence[int], dtype: Type) -> Field:
    def value(at: Indices) -> Expr:
        bits = (ex.position(ix.flatten(at, shape)).view(np.uint64) + (seed << 40)) * _SCRAMBLER
        bits = (bits ^ bits >> 32) * _SCRAMBLER
        return (bits >> 40).astype(np.int32).astype(FLOAT32) * 2.0**-23 - 1

    return fields.tabulate(shape, value, dtype)


class Trials:
    """Each routine's verdict, which holds for as long as the process runs."""

    def __init__(self, card: Card) -> None:
        self._card = card
        self._workspaces: dict[Routine, int | None] = {}

    def target(self) -> Target:
        card = self._card
        return Target(
            card.capability,
            card.processors,
            self.vet,
            settings.allows_tf32,
            settings.is_deterministic,
        )

    def vet(self, routine: Routine) -> int | None:
        card = self._card
        with card.lock, card.in_use():
            if routine not in self._workspaces:
                fault = self._fault_of(routine)
                self._workspaces[routine] = None if fault else card.routines[routine].workspace
                if fault:
                    message = f"{routine.label} {fault}, so a plain kernel takes its place."
                    warnings.warn(message, RuntimeWarning, stacklevel=1)
            return self._workspaces[routine]

    def _fault_of(self, routine: Routine) -> str:
        try:
            self._card.routines[routine] = routine.prepared(self._card)
            error = self._error_of(routine)
        except (MemoryError, ResourceExhaustedError):
            raise
        except Exception as refusal:  # Each library has kinds of its own, and may be missing.
            return f"was refused ({type(refusal).__name__}: {' '.join(str(refusal).split()):.200})"
        return "" if error <= routine.tolerance else f"is off by {error:.2g} of its values"

    def _vet_within(self, tried: Routine, other: Routine) -> int | None:
        if other == tried:
            return int(self._card.routines[tried].workspace)
        return None if isinstance(other, Product) else self.vet(other)

    def _error_of(self, routine: Routine) -> float:
        card, seeds = self._card, itertools.count(1)
        pairs = routine.samples(lambda shape, dtype: _noise(next(seeds), shape, dtype))
        samples = [field for pair in pairs for field in pair]
        target = Target(card.capability, card.processors, partial(self._vet_within, routine))
        launcher = Launcher(card, plan(lower_fields([], samples), target), is_general=True)
        arrays = [card.empty(field.shape, field.dtype) for field in samples]
        launcher.run([array.address for array in arrays])
        values = [array.host().astype(np.float64) for array in arrays]
        with np.errstate(all="ignore"):
            errors = [
                np.linalg.norm(got - wanted) / np.linalg.norm(wanted)
                for got, wanted in zip(values[::2], values[1::2], strict=True)
            ]
        return float(np.max(errors))
