"""Replaces `break`, `continue` and `return` by flags, which can become tensors.

Each loop gets the attribute `stop`: the name of the flag that ends it, or None.
"""

from __future__ import annotations

import ast
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from eagerflow._src.tracing.autograph.syntax import (
    PREFIX,
    RESULT,
    RETURNED,
    blocks_of,
    contains,
    parsed,
)


class _Level(NamedTuple):
    """A function or a loop."""

    stop: str  # Ends it.
    skip: str  # Skips the rest of its body.


def jumps_in(block: Sequence[Any]) -> Iterator[type]:
    """The kinds of the statements that may leave this block."""
    for node in block:
        if isinstance(node, ast.Break | ast.Continue | ast.Return):
            yield type(node)
        for owner, field in blocks_of(node):
            is_loop = isinstance(node, ast.For | ast.While) and field == "body"
            found = jumps_in(getattr(owner, field))
            yield from (kind for kind in found if kind is ast.Return or not is_loop)


def _never_ends(block: Sequence[Any]) -> bool:
    """Whether control cannot reach the end of the block."""
    last = block[-1] if block else None
    if isinstance(last, ast.While) and isinstance(last.test, ast.Constant) and last.test.value:
        return ast.Break not in jumps_in(last.body)
    if isinstance(last, ast.For | ast.While):
        return ast.Break not in jumps_in(last.body) and _never_ends(last.orelse)
    if isinstance(last, ast.If):
        return _never_ends(last.body) and _never_ends(last.orelse)
    if isinstance(last, ast.Try):
        ends = [last.body + last.orelse, *[handler.body for handler in last.handlers]]
        return all(map(_never_ends, ends))
    if isinstance(last, ast.With):
        return _never_ends(last.body)
    return isinstance(last, ast.Break | ast.Continue | ast.Return | ast.Raise)


class _Lowering:
    def __init__(self) -> None:
        self.numbers = itertools.count()

    def block(self, block: list[Any], levels: list[_Level]) -> list[Any]:
        lowered: list[Any] = []
        for position, node in enumerate(block):
            if not any(jumps_in([node])):
                lowered += self.statement(node, levels)
                continue
            rest = block[position + 1 :]
            if isinstance(node, ast.If):  # One branch, rather than a second test of a flag.
                for jumping, other in ((node.body, node.orelse), (node.orelse, node.body)):
                    if _never_ends(jumping) and not _never_ends(other):
                        other += rest
                        rest = []
            rest = [] if _never_ends([node]) else rest
            lowered += self.statement(node, levels)
            return lowered + self.unless(levels[-1].skip, rest, levels)
        return lowered

    def unless(self, flag: str, block: list[Any], levels: list[_Level]) -> list[Any]:
        if not block:
            return []
        (guard,) = parsed(f"if {flag}: {flag} = True", block[0])
        guard.orelse = self.block(block, levels)
        return [guard]

    def statement(self, node: Any, levels: list[_Level]) -> list[Any]:
        if isinstance(node, ast.Return):
            flags = " = ".join(dict.fromkeys(flag for level in levels for flag in level))
            value = node.value or ast.copy_location(ast.Constant(None), node)
            return parsed(f"{RESULT} = VALUE; {flags} = True", node, VALUE=value)
        if isinstance(node, ast.Break | ast.Continue):
            stop = f"{levels[-1].stop} = " if isinstance(node, ast.Break) else ""
            return parsed(f"{stop}{levels[-1].skip} = True", node)
        if isinstance(node, ast.For | ast.While):
            return self.loop(node, levels)
        skips_else = isinstance(node, ast.Try | ast.TryStar) and any(jumps_in(node.body))
        for owner, field in list(blocks_of(node)):
            block, is_guarded = getattr(owner, field), skips_else and field == "orelse"
            new = self.unless(levels[-1].skip, block, levels) if is_guarded else None
            setattr(owner, field, new or self.block(block, levels))
        return [node]

    def loop(self, node: Any, levels: list[_Level]) -> list[Any]:
        kinds, number = set(jumps_in(node.body)), next(self.numbers)
        stop = f"{PREFIX}stop{number}"
        skip = f"{PREFIX}skip{number}" if ast.Continue in kinds else stop
        node.stop = stop if kinds - {ast.Continue} else None
        node.first = node.body[0]
        node.body = self.block(node.body, [*levels, _Level(stop, skip)])
        if skip != stop:
            node.body[:0] = parsed(f"{skip} = False", node)
        orelse, node.orelse = node.orelse, []
        if node.stop is None:
            return [node, *self.block(orelse, levels)]
        return [*parsed(f"{stop} = False", node), node, *self.unless(stop, orelse, levels)]


def without_jumps(body: list[Any]) -> list[Any]:
    """A function's body, in which only a last statement is a `return`."""
    last, level = body[-1], _Level(RETURNED, RETURNED)
    early = body[:-1] if isinstance(last, ast.Return) else body
    if not contains(early, ast.Return):
        return _Lowering().block(early, [level]) + body[len(early) :]
    body = body if _never_ends(body) else body + parsed("return", last)
    start = parsed(f"{RETURNED} = False; {RESULT} = {PREFIX}.NO_RESULT", body[0])
    end = parsed(f"return {PREFIX}.result({RESULT})", last)
    return start + _Lowering().block(body, [level]) + end
