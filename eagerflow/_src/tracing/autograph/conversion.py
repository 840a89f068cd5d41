"""Gives the rewritten form of a function."""

from __future__ import annotations
import __future__

import ast
import inspect
import itertools
import re
import types
from types import CodeType, FunctionType
from typing import Any

from eagerflow._src.tracing.autograph.instrumenting import Instrumenter
from eagerflow._src.tracing.autograph.rewriting import FRAME_READERS, can_rewrite, rewrite_inside
from eagerflow._src.tracing.autograph.source import definition_of, nested_code
from eagerflow._src.tracing.autograph.syntax import PREFIX, parsed
from eagerflow._src.tracing.guards import steps
from eagerflow._src.tracing.guards.exposure import Reach, note_function
from eagerflow._src.tracing.guards.recording import Recording, active
from eagerflow._src.tracing.guards.roles import Role, role_in, role_of
from eagerflow._src.tracing.guards.scopes import REWRITTEN, is_rewritten
from eagerflow._src.tracing.guards.watching import unobserved

# What rewritten code calls. It is a constant there, which `locals()` and debuggers do not show.
HOOKS = types.ModuleType("eagerflow.autograph")
_PLACEHOLDER = f"\0{PREFIX}"
_ADDED_NAMES = re.compile(rf"(^[\w.]*outer.<locals>.{PREFIX}function)|.<locals>.{PREFIX}\w+")
_MOST_CODES = 4096
_NO_SOURCE = "its source is missing, or has changed since it was loaded"
_UNSUITED = "it is a generator, reads its own frame, or jumps out of a `finally`"
_CALLED_BACK = "a library or an operator called it"
_CODES: dict[tuple[CodeType, str, bool], CodeType | None] = {}


def _tree(function: FunctionType, converts: bool) -> Any:
    """The definition, with its control flow rewritten if that `converts`; or None."""
    node: Any = definition_of(function.__code__, function.__globals__)
    if isinstance(node, ast.Lambda):
        (named,) = parsed("def function(): return BODY", node, BODY=node.body)
        named.args, node = node.args, named
    if node is not None:
        node.decorator_list, node.type_params = [], []
    return rewrite_inside(node) if node and converts else node


def _finished(code: CodeType, name: str, qualified: str) -> CodeType:
    """A block takes the name of the function that it is in, for tracebacks and all it defines."""

    def constant(value: Any) -> Any:
        if type(value) is str:
            return HOOKS if value == _PLACEHOLDER else _ADDED_NAMES.sub(renamed, value)
        return _finished(value, name, qualified) if type(value) is CodeType else value

    def renamed(found: re.Match[str]) -> str:
        return qualified if found[1] else ""

    name = name if code.co_name.startswith(PREFIX) else code.co_name
    marks = [REWRITTEN] if code.co_flags & inspect.CO_OPTIMIZED else []  # Not a class's body.
    constants = (*map(constant, code.co_consts), *marks)
    return code.replace(co_name=name, co_qualname=constant(code.co_qualname), co_consts=constants)


def _compiled(node: Any, old: CodeType) -> CodeType:
    """Compile inside a function that has the old free variables, and a class for private names."""
    Instrumenter(node, old.co_freevars)
    for inner in ast.walk(node):
        if type(inner) is ast.Attribute and getattr(inner.value, "id", "") == PREFIX:
            inner.value = ast.copy_location(ast.Constant(_PLACEHOLDER), inner.value)
    node.name = f"{PREFIX}function"
    outer = old.co_qualname.split(".")
    classes = [a for a, b in itertools.pairwise(outer) if "<" not in a and b != "<locals>"]
    template = f"def outer({', '.join(old.co_freevars)}): pass"
    tree = parsed(f"class {classes[-1]}:\n {template}" if classes else template, node)
    (tree[0].body[0] if classes else tree[0]).body = [node]
    flags = old.co_flags & __future__.annotations.compiler_flag
    module = compile(ast.Module(tree, []), old.co_filename, "exec", flags, dont_inherit=True)
    code = next(code for code in nested_code(module) if code.co_name == node.name)
    return _finished(code, old.co_name, old.co_qualname)


def _copy(function: FunctionType, code: CodeType, cells: Any) -> FunctionType:
    new = FunctionType(code, function.__globals__, None, function.__defaults__, tuple(cells))
    new.__kwdefaults__, new.__qualname__ = function.__kwdefaults__, function.__qualname__
    return new


@unobserved
def followed(recording: Recording, function: FunctionType) -> FunctionType | None:
    """What to call in its place, if it is the user's function or a library's wrapper of one."""
    code, cells = function.__code__, function.__closure__ or ()
    if role_of(function) is not Role.USER:
        inner = vars(function).get("__wrapped__")
        if type(inner) is not FunctionType or not (new := followed(recording, inner)):
            return None
        recording.root(inner, inner.__name__)
        recording.escaped[id(new.__code__)] = new.__code__, Reach.ITEMS
        is_inner = [steps.take(cell, steps.CONTENTS) is inner for cell in cells]
        swapped = [types.CellType(new) if is_inner[n] else c for n, c in enumerate(cells)]
        return _copy(function, code, swapped)
    note_function(recording, function)
    if is_rewritten(code):
        return function
    if (key := (code, code.co_filename, active.converts)) not in _CODES:
        if len(_CODES) >= _MOST_CODES:
            _CODES.clear()
        _CODES[key] = (node := _tree(function, active.converts)) and _compiled(node, code)
    if (new_code := _CODES.get(key)) is None:
        return function  # It is noticed when it runs.
    named = dict(zip(code.co_freevars, cells, strict=True))
    return _copy(function, new_code, [named.get(n, types.CellType()) for n in new_code.co_freevars])


def why_not_converted(frame: types.FrameType) -> str | None:
    if role_in(frame.f_globals) is not Role.USER or frame.f_code.co_name == "<genexpr>":
        return None
    if is_rewritten(frame.f_code):
        return (
            _UNSUITED
            if frame.f_code.co_flags & inspect.CO_GENERATOR
            or FRAME_READERS & {*frame.f_code.co_names}
            else None
        )
    return _NO_SOURCE if definition_of(frame.f_code, frame.f_globals) is None else _CALLED_BACK


def to_code(entity: Any) -> str:
    """The text of the function, with its control flow rewritten."""
    function = inspect.unwrap(getattr(entity, "__func__", entity))
    if (node := _tree(function, False)) is None or not can_rewrite(node):
        raise ValueError(f"cannot convert {entity!r}: {_UNSUITED if node else _NO_SOURCE}.")
    return ast.unparse(rewrite_inside(node))


def set_verbosity(level: int, alsologtostdout: bool = False) -> None:
    """Only 0 is accepted, as conversion keeps no log. `to_code` shows what it makes."""
    if level:
        raise NotImplementedError("AutoGraph keeps no log; autograph.to_code shows converted code")
