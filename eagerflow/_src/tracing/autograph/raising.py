"""Turns a `raise` in a branch or loop on a tensor into a check, which fails when the graph runs."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from eagerflow._src.core.errors import InvalidArgumentError, OperatorNotAllowedInGraphError, OpError
from eagerflow._src.core.source import SourceLine
from eagerflow._src.ops.debugging.checks import require
from eagerflow._src.tracing.guards.roles import Role, role_in


class _Handlers(threading.local):
    open: tuple[list[tuple[Exception, Any]], ...] = ()  # For each `try`: the checks made in it.


_handlers = _Handlers()


def _last_instruction(error: Exception) -> tuple[Any, int]:
    last: Any = error.__traceback__
    while last.tb_next:
        last = last.tb_next
    return last, last.tb_frame.f_code.co_code[last.tb_lasti]


try:
    raise ValueError
except ValueError as _sample:  # It shows what `raise` is compiled to.
    _RAISE = _last_instruction(_sample)[1]


def raise_line(error: Exception) -> SourceLine | None:
    """The user's `raise` statement that the error comes from, if it is no failure to trace."""
    last, instruction = _last_instruction(error)
    if instruction != _RAISE or isinstance(error.__context__, OperatorNotAllowedInGraphError):
        return None
    is_users = role_in(last.tb_frame.f_globals) is Role.USER
    return SourceLine(last.tb_frame.f_code, last.tb_lineno) if is_users else None


def raise_unless(holds: Any, error: Exception, line: Any) -> None:
    """The graph's error is of the user's class, and an `InvalidArgumentError` like any check's."""
    kind: Any = type(error)
    if issubclass(InvalidArgumentError, kind):
        kind = InvalidArgumentError
    elif not issubclass(kind, OpError):
        kind = type(kind.__name__, (kind, InvalidArgumentError), {"__module__": kind.__module__})
    args, fields = error.args, vars(error) | {"located": True, "__notes__": [f"  {line}"]}

    def fresh() -> Exception:
        made: Exception = kind.__new__(kind)
        made.args = args
        vars(made).update(fields)
        return made

    require(holds, fresh)
    for checks in _handlers.open:
        checks.append((error, line))


@contextmanager
def handling(kinds: Callable[[], Any]) -> Iterator[None]:
    """Around a `try`, whose handlers are gone by the time that the graph runs."""
    outer, checks = _handlers.open, list[tuple[Exception, Any]]()
    _handlers.open = (*outer, checks)
    try:
        yield
    finally:
        _handlers.open = outer
    for error, line in checks:
        if isinstance(error, kinds()):
            raise OperatorNotAllowedInGraphError(
                f"a traced function cannot catch this {type(error).__name__}, as a tensor decides "
                f"whether it is raised. Use `if`, or catch it outside the function.\n  {line}"
            )
