"""Finds the syntax tree that a function was compiled from."""

from __future__ import annotations

import ast
import dis
import functools
import itertools
import linecache
import pickle
import sys
import warnings
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any


def nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


def _fingerprint(code: CodeType) -> set[str]:
    """The names, numbers and operators, which do not depend on how the code was compiled."""
    return {
        step.argval if step.opcode in dis.hasname else step.argrepr
        for inner in nested_code(code)
        for step in dis.get_instructions(inner)
        if step.opcode in (*dis.hasname, *dis.hascompare, dis.opmap["BINARY_OP"])
        or (step.opcode in dis.hasconst and isinstance(step.argval, int | float))
    }


def _same(fresh: CodeType, running: CodeType, node: ast.AST) -> bool:
    """Whether the text is still what runs. Test runners add code to assertions."""
    if fresh == running:
        return True
    new, old = _fingerprint(fresh), _fingerprint(running)
    return new == old or (new <= old and any(isinstance(n, ast.Assert) for n in ast.walk(node)))


@functools.lru_cache(maxsize=16)
def _definitions(text: str) -> tuple[list[Any], list[CodeType]]:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text)
            flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
            # With assertions, for the lambdas in them; and without, for `_same`.
            levels = (0, 1) if "assert" in text else (0,)
            modules = [compile(tree, "<source>", "exec", flags, True, level) for level in levels]
    except (SyntaxError, ValueError):
        return [], []
    nodes = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.Lambda)]
    return nodes, [code for module in modules for code in nested_code(module)]


def _is_at(node: Any, code: CodeType) -> bool:
    if isinstance(node, ast.FunctionDef):
        first = node.decorator_list[0].lineno if node.decorator_list else node.lineno
        return (node.name, first) == (code.co_name, code.co_firstlineno)
    # Several lambdas may share a line, so go by the columns of the instructions.
    body = node.body
    spans: list[Any] = [span for span in code.co_positions() if span[2] or span[3]]
    return (code.co_name, code.co_firstlineno) == ("<lambda>", node.lineno) and all(
        (body.lineno, body.col_offset) <= (first, start)
        and (last, end) <= (body.end_lineno, body.end_col_offset)
        for first, last, start, end in spans
    )


def _typed_statements() -> Iterator[str]:
    """What was typed at the prompt, latest first. Before Python 3.13 only readline has it."""
    readline: Any = sys.modules.get("readline")
    count = readline.get_current_history_length() if readline else 0
    lines = [readline.get_history_item(number + 1) for number in range(count)]
    for start in reversed(range(count)):
        if not lines[start][:1].isspace():
            end = start + 1
            while end < count and (lines[end][:1].isspace() or lines[end - 1].startswith("@")):
                end += 1
            yield "\n".join(lines[start:end])


def definition_of(function: FunctionType) -> ast.FunctionDef | ast.Lambda | None:
    """A fresh tree; None if the text is missing, or has changed since it was compiled."""
    code = function.__code__
    text = "".join(linecache.getlines(code.co_filename, function.__globals__))
    typed = _typed_statements() if code.co_filename == "<stdin>" else ()
    for candidate in itertools.chain([text], typed):
        nodes, compiled = _definitions(candidate)
        place = code.co_name, code.co_firstlineno
        twins = [fresh for fresh in compiled if (fresh.co_name, fresh.co_firstlineno) == place]
        for node in reversed(nodes):  # Inner lambdas first.
            if _is_at(node, code) and any(_same(fresh, code, node) for fresh in twins):
                # A deep copy, several times quicker than `copy.deepcopy`.
                return pickle.loads(pickle.dumps(node))  # type: ignore[no-any-return]
    return None
