"""The promises that an operator makes about itself, and its other arguments."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

HINTS = ("is_non_singular", "is_self_adjoint", "is_positive_definite", "is_square")


def implied(given: bool | None, truth: bool, reason: str) -> bool:
    if given is not None and given != truth:
        raise ValueError(reason)
    return truth


def knowing(options: dict[str, Any], **facts: Any) -> dict[str, Any]:
    """`options` with the hints that follow from an operator's structure. None is no fact."""
    return options | {
        name: implied(options.get(name), fact, f"this operator always has {name}={fact}")
        for name, fact in facts.items()
        if fact is not None
    }


def hints_of(source: Any, names: Sequence[str] = HINTS) -> dict[str, Any]:
    return {name: getattr(source, name) for name in names}


def argument(name: str) -> Any:
    """The property that gives one of the constructor's arguments."""
    return property(operator.attrgetter(f"_{name}"))
