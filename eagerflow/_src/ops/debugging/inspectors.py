"""Lets several watchers see the arrays of each op at once."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from eagerflow._src.core.settings import set_inspector

_active: dict[Callable[..., None], None] = {}


def _inspect_all(*arguments: Any) -> None:
    for inspector in list(_active):
        inspector(*arguments)


def switch_inspector(inspector: Callable[..., None], is_on: bool) -> None:
    if is_on:
        _active[inspector] = None
    else:
        _active.pop(inspector, None)
    set_inspector(_inspect_all if _active else None)


def is_inspecting(inspector: Callable[..., None]) -> bool:
    return inspector in _active
