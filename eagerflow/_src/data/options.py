"""`Options`: settings that tune TensorFlow's pipelines. All but one are hints here."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field, fields, replace
from types import SimpleNamespace
from typing import Any


class AutoShardPolicy(enum.IntEnum):
    """How TensorFlow splits a dataset between workers."""

    OFF = -1
    AUTO = 0
    FILE = 1
    DATA = 2
    HINT = 3


@dataclass(slots=True)
class Options:
    """Hints about speed and order. Elements always come in one repeatable order."""

    deterministic: bool | None = None
    experimental_deterministic: bool | None = None
    experimental_external_state_policy: Any = None
    experimental_slack: bool | None = None
    experimental_symbolic_checkpoint: bool | None = None
    experimental_warm_start: bool | None = None
    autotune: Any = field(default_factory=SimpleNamespace)
    experimental_distribute: Any = field(default_factory=SimpleNamespace)
    experimental_optimization: Any = field(default_factory=SimpleNamespace)
    experimental_threading: Any = field(default_factory=SimpleNamespace)
    threading: Any = field(default_factory=SimpleNamespace)

    def merge(self, options: Options) -> Options:
        """These options, overridden by those that are set in `options`."""
        changes: dict[str, Any] = {}
        for name in [each.name for each in fields(self)]:
            own, other = getattr(self, name), getattr(options, name)
            if isinstance(own, SimpleNamespace):
                changes[name] = SimpleNamespace(**vars(own) | vars(other))
            elif other is not None:
                changes[name] = other
        return replace(self, **changes)
