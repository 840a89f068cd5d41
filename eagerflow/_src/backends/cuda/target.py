"""What planning needs to know of a card."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple


class Target(NamedTuple):
    capability: int  # Such as 90, for sm_90.
    processors: int
    # The bytes of workspace that a `libraries.routines.Routine` needs, or None if it is unfit.
    vet: Callable[[Any], int | None]
    allows_tf32: bool = False
    is_deterministic: bool = False

    @property
    def resident_threads(self) -> int:
        """Enough threads to keep the memory busy."""
        return self.processors * 1024
