"""The simulation, which is the same in every framework that has a `roll`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

STEPS = 16


def gray_scott(u: Any, v: Any, roll: Callable[[Any, int, int], Any]) -> Any:
    """The product of the two fields after some steps."""

    def laplacian(z: Any) -> Any:
        return roll(z, 1, 0) + roll(z, -1, 0) + roll(z, 1, 1) + roll(z, -1, 1) - 4 * z

    for _ in range(STEPS):
        reaction = u * v * v
        u = u + 0.16 * laplacian(u) - reaction + 0.035 * (1 - u)
        v = v + 0.08 * laplacian(v) + reaction - 0.095 * v
    return u * v
