"""Says why a function was traced again, and warns once if that keeps happening."""

from __future__ import annotations

import collections
import warnings
from collections.abc import Hashable, Iterable
from typing import Any

from eagerflow._src.core.source import SourceLine, user_line
from eagerflow._src.tracing.signature import describe_call, shown

_PATIENCE = 12


class TracingWarning(UserWarning):
    """A traced function is slower than it need be, or has frozen a random number."""


def warn(message: str, line: SourceLine | None) -> None:
    place = (line.code.co_filename, line.number) if line else ("<unknown>", 0)
    warnings.warn_explicit(message, TracingWarning, *place)


def warn_of_draw(name: str, line: SourceLine | None) -> None:
    if line is not None:
        advice = "Use tf.random, or draw outside the function."
        warn(f"every call of {name} will reuse this random draw. {advice}", line)


class History:
    """The reasons for one function's traces."""

    def __init__(self, name: str) -> None:
        self.name, self.count = name, 0
        self.reason = "It has not been traced."
        self._arguments: dict[str, tuple[Hashable, Any, str]] | None = None
        self._causes: collections.Counter[str] = collections.Counter()
        self.lost = "its earlier trace"  # Or the object whose death took that with it.
        self._has_warned = False

    def note(
        self, arguments: Iterable[tuple[str, Any]], change: tuple[str, str, str] | None
    ) -> None:
        """A trace is being made, for new arguments unless there is a `change` of Python state."""
        old, new = self._arguments, {name: _described(value) for name, value in arguments}
        self._arguments = new
        if old is None:
            self.reason = "It was traced for its first call."
            return
        advice, absent = "Keep it in a Variable, or pass it as a tensor.", (None, None, "not given")
        for name in [] if change else {**new, **old}:
            before, now = old.get(name, absent), new.get(name, absent)
            if before[:2] != now[:2]:
                change = f"the argument `{name}`", before[2], now[2]
                advice = "Pass it as a tensor."
                if before[0] == now[0]:
                    advice = "Read its sizes with tf.shape, or give an input_signature."
                break
        subject, was, value = change or (self.lost, "kept", "gone")
        self.reason = f"It was last traced because {subject} was {was} and is now {value}."
        self._causes[subject] += 1
        if self._causes[subject] >= _PATIENCE and not self._has_warned:
            self._has_warned = True
            warn(
                f"{self.name} keeps being traced, which is slow. {self.reason} {advice}",
                user_line(),
            )


def _described(value: Any) -> tuple[Any, Any, str]:
    call = describe_call(value)
    return (call.key, call.orders), call.dims, shown(value)
