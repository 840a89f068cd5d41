"""Reads from bytecode the chains, such as `self.config["rate"]`, that a line of code follows."""

from __future__ import annotations

import bisect
import dis
import functools
import itertools
from collections.abc import Iterator
from types import CodeType
from typing import Any, NamedTuple

_KINDS = {
    "LOAD_GLOBAL": "global",
    "LOAD_DEREF": "local",
    "LOAD_ATTR": "attribute",
    "LOAD_METHOD": "attribute",
    "LOAD_CONST": "constant",
    "BINARY_SUBSCR": "item",
    "STORE_GLOBAL": "set global",
    "STORE_DEREF": "set local",
    "STORE_FAST": "set local",
    "STORE_ATTR": "set attribute",
    "STORE_SUBSCR": "set item",
}
_IGNORED = {"EXTENDED_ARG", "NOP", "COPY", "PRECALL"}


class _Token(NamedTuple):
    offset: int
    line: int | None
    kind: str
    value: Any


class Step(NamedTuple):
    """To an "attribute" or an "item"; or to a "set attribute" or "set item", which ends a chain."""

    kind: str
    key: Any
    is_variable: bool = False  # The key is the value of the local variable of this name.


class Chain(NamedTuple):
    kind: str  # "global" or "local"; or "set global" or "set local", with no steps; or "result".
    name: str
    steps: tuple[Step, ...]


def _tokens(code: CodeType) -> Iterator[_Token]:
    cells = code.co_cellvars + code.co_freevars
    for previous, step in itertools.pairwise([None, *dis.get_instructions(code)]):
        assert step is not None
        name, line = step.opname, step.positions and step.positions.lineno
        if name.count("FAST") == 2:  # Python 3.13 joins two instructions into one.
            for verb, value in zip(name.split("_FAST_"), step.argval, strict=True):
                yield _Token(step.offset, line, "local" if "LOAD" in verb else "set local", value)
        elif name not in _IGNORED:
            # From Python 3.13, LOAD_FAST of a cell only hands it to an inner function.
            is_local = name in ("LOAD_FAST", "LOAD_FAST_CHECK") and step.argval not in cells
            kind = "local" if is_local else _KINDS.get(name, "")
            if kind in ("attribute", "item") and previous and previous.opname == "COPY":
                kind = f"set changed {kind}"  # The start of `+=` or the like.
            yield _Token(step.offset, line, kind, step.argval)


class Chains:
    """Those of one code object."""

    def __init__(self, code: CodeType) -> None:
        self._tokens = [*_tokens(code), *[_Token(len(code.co_code), -1, "", None)] * 2]
        self._offsets = [token.offset for token in self._tokens]
        self._uses_getattr = not {"getattr", "hasattr"}.isdisjoint(code.co_names)
        self._by_offset: dict[int, tuple[list[Chain], list[Chain]]] = {}

    def _steps(self, position: int) -> tuple[Step, ...]:
        steps: list[Step] = []
        while not steps or not steps[-1].kind.startswith("set"):
            token, following = self._tokens[position : position + 2]
            is_key = token.kind in ("constant", "local")
            if token.kind.endswith("attribute"):
                steps.append(Step(token.kind, token.value))
            elif is_key and following.kind.endswith("item"):
                steps.append(Step(following.kind, token.value, token.kind == "local"))
            elif is_key and self._uses_getattr:  # It may be getattr's second argument.
                return (*steps, Step("optional", token.value, token.kind == "local"))
            else:
                break
            position += 1 + is_key
        return tuple(steps)

    def from_offset(self, offset: int) -> tuple[list[Chain], list[Chain]]:
        """Those in the rest of a line; and apart, those from variables that it sets first."""
        if offset not in self._by_offset:
            now: list[Chain] = []
            later: list[Chain] = []
            position = bisect.bisect_left(self._offsets, offset)
            line, assigned = self._tokens[position].line, set()
            while (token := self._tokens[position]).line in (line, None) and token.line != -1:
                position += 1
                if token.kind in ("set global", "set local"):
                    assigned.add(token.value)
                    now.append(Chain(token.kind, token.value, ()))
                elif token.kind in ("global", "local"):
                    chain = Chain(token.kind, token.value, self._steps(position))
                    (later if token.value in assigned else now).append(chain)
                elif token.kind == "attribute" and self._tokens[position - 2].kind in ("", "item"):
                    now.append(Chain("result", "", self._steps(position - 1)))
            self._by_offset[offset] = now, later
        return self._by_offset[offset]

    def after(self, offset: int) -> tuple[Step, ...]:
        """The steps that are taken from the result of the instruction at `offset`."""
        return self._steps(min(bisect.bisect_right(self._offsets, offset), len(self._tokens) - 2))


chains_of = functools.lru_cache(maxsize=4096)(Chains)
