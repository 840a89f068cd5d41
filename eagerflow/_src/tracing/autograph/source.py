"""Finds the syntax tree that a function was compiled from."""

from __future__ import annotations
import __future__

import ast
import contextlib
import dis
import functools
import inspect
import linecache
import pickle
import re
import sys
import warnings
from collections.abc import Iterator
from types import CodeType
from typing import Any


def nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


def _operands(code: CodeType) -> set[tuple[Any, str]]:
    """The names, numbers and operators on each line, whichever instructions carry them."""
    return {
        (step.positions and step.positions.lineno, word)
        for inner in nested_code(code)
        for step in dis.get_instructions(inner)
        if step.opcode not in dis.hasjrel and not isinstance(step.argval, CodeType)
        for word in re.split("[+,] ", step.argrepr or str(step.argval) * ("LOAD" in step.opname))
        if word and "NULL" not in word and word != "None"
    }


def _same(fresh: CodeType, running: CodeType) -> bool:
    """Whether the text is still what runs. Test runners add code, and odd names, to assertions."""
    names = [name for code in nested_code(running) for name in code.co_names]
    is_added_to = not all(name.isidentifier() or "." in name or not name for name in names)
    return fresh == running or (is_added_to and _operands(fresh) <= _operands(running))


@functools.lru_cache(maxsize=16)
def _compiled(text: str, flags: int, part: int | None = None, level: int = -1) -> tuple[Any, Any]:
    """The statements and code of a text, or of the one statement that holds the line `part`."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text)
            tree.body = [n for n in tree.body if part is None or part <= (n.end_lineno or 0)]
            tree.body = tree.body if part is None else tree.body[:1]
            flags |= ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
            module = compile(tree, "<source>", "exec", flags, True, level)
    except (SyntaxError, ValueError):
        return [], []
    return tree.body, list(nested_code(module))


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


def definition_of(code: CodeType, names: dict[str, Any]) -> ast.FunctionDef | ast.Lambda | None:
    """A fresh tree; None if the text is missing, or has changed since it was compiled."""
    flags, place = code.co_flags & __future__.annotations.compiler_flag, _place(code)
    for text in _texts(code, names):
        # A module is compiled whole, and a notebook's cell by statement. Last, without assertions.
        for how in (), (code.co_firstlineno,), (None, 1):
            statements, compiled = _compiled(text, flags, *how)
            if any(_place(fresh) == place and _same(fresh, code) for fresh in compiled):
                near = [n for n in statements if code.co_firstlineno <= n.end_lineno]
                inner = [n for s in near if s.lineno <= near[0].end_lineno for n in ast.walk(s)]
                nodes = [node for node in inner if isinstance(node, ast.FunctionDef | ast.Lambda)]
                found = (node for node in reversed(nodes) if _is_at(node, code))  # Inner first.
                # A deep copy, several times quicker than `copy.deepcopy`.
                return pickle.loads(pickle.dumps(next(found, None)))  # type: ignore[no-any-return]
    return None


def _place(code: CodeType) -> tuple[str, int]:
    return code.co_name, code.co_firstlineno


def _texts(code: CodeType, names: dict[str, Any]) -> Iterator[str]:
    path = code.co_filename
    yield "".join(linecache.getlines(path, names))
    if path == "<string>" and "-c" in sys.orig_argv[:-1]:
        yield sys.orig_argv[sys.orig_argv.index("-c") + 1]
    with contextlib.suppress(OSError):  # Newer prompts keep what was typed apart.
        yield "".join(inspect.findsource(code)[0] if path.startswith("<") else ())
    yield from _typed_statements() if path == "<stdin>" else ()
