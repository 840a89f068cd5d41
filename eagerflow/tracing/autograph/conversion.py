"""Gives the rewritten form of a callable."""

from __future__ import annotations
import __future__

import ast
import functools
import gc
import inspect
import itertools
import types
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any

from eagerflow.core.context import state
from eagerflow.tracing.autograph import operators
from eagerflow.tracing.autograph.rewriting import Rewriter, can_rewrite
from eagerflow.tracing.autograph.snapshot import note_call
from eagerflow.tracing.autograph.source import definition_of, nested_code
from eagerflow.tracing.autograph.syntax import PREFIX, parsed
from eagerflow.tracing.lookups import CONTAINERS
from eagerflow.tracing.user_code import is_user_file

_MOST_CODES = 4096
_REWRITTEN: dict[tuple[CodeType, str], CodeType | str] = {}  # Or why there is no new code.
_BUILTINS = {id(builtin): staged for builtin, staged in operators.BUILTINS.items()}


def rewritten_tree(function: FunctionType) -> Any:
    """The new definition, or the reason that there is none."""
    node: Any = definition_of(function)
    if node is None:
        return "its source is missing, or has changed since it was loaded"
    if isinstance(node, ast.Lambda):
        (named,) = parsed("def function(): return BODY", node, BODY=node.body)
        named.args, node = node.args, named
    node.decorator_list, node.type_params = [], []
    if not can_rewrite(node):
        return "it is a generator, reads its own frame, or jumps out of a `finally`"
    return Rewriter(node).function()


def _renamed(code: CodeType, name: str) -> CodeType:
    """Tracebacks show a block under the name of the function that it is in."""
    name = name if code.co_name.startswith(PREFIX) else code.co_name
    constants = [_renamed(c, name) if isinstance(c, CodeType) else c for c in code.co_consts]
    return code.replace(co_name=name, co_consts=tuple(constants))


def _compiled(node: Any, old: CodeType) -> CodeType:
    """Compile inside a function that has the old free variables, and a class for private names."""
    node.name = f"{PREFIX}function"
    outer = old.co_qualname.split(".")
    classes = [a for a, b in itertools.pairwise(outer) if "<" not in a and b != "<locals>"]
    template = f"def outer({', '.join([PREFIX, *old.co_freevars])}): pass"
    tree = parsed(f"class {classes[-1]}:\n {template}" if classes else template, node)
    (tree[0].body[0] if classes else tree[0]).body = [node]
    flags = old.co_flags & __future__.annotations.compiler_flag
    module = compile(ast.Module(tree, []), old.co_filename, "exec", flags, dont_inherit=True)
    code = next(code for code in nested_code(module) if code.co_name == node.name)
    return _renamed(code, old.co_name).replace(co_qualname=old.co_qualname)


def _copy(function: FunctionType, code: CodeType, cells: Any) -> FunctionType:
    new = FunctionType(code, function.__globals__, None, function.__defaults__, tuple(cells))
    new.__kwdefaults__, new.__dict__ = function.__kwdefaults__, {"original": function}
    return new


def _holds(cell: types.CellType, value: Any) -> bool:
    return any(held is value for held in gc.get_referents(cell))  # A cell may be empty.


def _converted_function(function: FunctionType) -> FunctionType:
    code, cells = function.__code__, function.__closure__ or ()
    if PREFIX in code.co_freevars or hasattr(function, "is_never_converted"):
        return function
    if not is_user_file(code.co_filename):
        # A library's decorator: the same wrapper, around the converted function.
        inner = getattr(function, "__wrapped__", None)
        if not isinstance(inner, FunctionType) or (new := _converted_function(inner)) is inner:
            return function
        return _copy(
            function, code, [types.CellType(new) if _holds(c, inner) else c for c in cells]
        )
    if (key := (code, code.co_filename)) not in _REWRITTEN:
        if len(_REWRITTEN) >= _MOST_CODES:
            _REWRITTEN.clear()
        node = rewritten_tree(function)
        _REWRITTEN[key] = node if isinstance(node, str) else _compiled(node, code)
    if isinstance(new_code := _REWRITTEN[key], str):
        return function
    named = dict(zip(code.co_freevars, cells, strict=True)) | {PREFIX: _OPERATORS}
    return _copy(function, new_code, [named.get(n, types.CellType()) for n in new_code.co_freevars])


def converted(called: Any) -> Any:
    """`called`, with its control flow rewritten if it is the user's and a graph is being built."""
    kind = type(called)
    if state.graph is None:
        return called
    if kind is FunctionType:
        return _converted_function(called)
    if kind is types.MethodType:
        return types.MethodType(converted(called.__func__), called.__self__)
    if kind is types.BuiltinMethodType and isinstance(called.__self__, CONTAINERS):
        note_call(called.__self__)
    if kind is functools.partial:
        return functools.partial(converted(called.func), *called.args, **called.keywords)
    method = next((vars(c)["__call__"] for c in kind.__mro__ if "__call__" in vars(c)), None)
    if type(method) is FunctionType:
        return types.MethodType(_converted_function(method), called)
    return _BUILTINS.get(id(called), called)


def why_not_converted(code: CodeType) -> str | None:
    found = _REWRITTEN.get((code, code.co_filename))
    return found if isinstance(found, str) else None


def do_not_convert(func: Callable[..., Any] | None = None) -> Any:
    """Decorate a function, so that AutoGraph leaves it and all that it calls as they are."""
    if func is None:
        return do_not_convert

    @functools.wraps(func)
    def unconverted(*args: Any, **kwargs: Any) -> Any:
        return func(*args, **kwargs)

    vars(unconverted)["is_never_converted"] = True
    return unconverted


def to_graph(entity: Callable[..., Any]) -> Callable[..., Any]:
    """A function that runs `entity` converted, whenever a graph is being built."""
    return functools.wraps(entity)(lambda *args, **kwargs: converted(entity)(*args, **kwargs))


def to_code(entity: Any) -> str:
    """The text of the rewritten function."""
    node = rewritten_tree(inspect.unwrap(getattr(entity, "__func__", entity)))
    if isinstance(node, str):
        raise ValueError(f"cannot convert {entity!r}: {node}.")
    return ast.unparse(node)


_OPERATORS = types.CellType(types.SimpleNamespace(**vars(operators), call=converted))
