"""Questions about syntax trees: which names they bind and read, and which are live."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

PREFIX = "_ag_"  # Of every name that rewriting adds. By itself, it names the operators' module.
RETURNED, RESULT = f"{PREFIX}returned", f"{PREFIX}result"
SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)


def parsed(template: str, at: Any, **parts: Any) -> list[Any]:
    """Statements on the first line of `at`, with `parts` in place of the names that match."""

    class Filler(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> Any:
            return parts.get(node.id, node)

    tree: Any = ast.parse(template)
    for node in ast.walk(tree):
        vars(node).update(lineno=at.lineno, col_offset=at.col_offset)
        vars(node).update(end_lineno=at.lineno, end_col_offset=at.col_offset, is_added=True)
    return Filler().visit(tree).body  # type: ignore[no-any-return]


def in_scope(nodes: Iterable[ast.AST]) -> Iterator[Any]:
    """These nodes and all inside them, but for the bodies of definitions."""
    for node in nodes:
        yield node
        if isinstance(node, ast.comprehension):
            yield from in_scope([node.iter, *node.ifs])
        elif not isinstance(node, SCOPES):
            yield from in_scope(ast.iter_child_nodes(node))


def contains(nodes: Iterable[ast.AST], *kinds: type) -> bool:
    return any(isinstance(node, kinds) for node in in_scope(nodes))


def bound_names(nodes: Iterable[ast.AST]) -> set[str]:
    names = set()
    for node in in_scope(nodes):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.split(".")[0])
        elif name := getattr(node, "name", None) or getattr(node, "rest", None):
            names.add(name)  # Definitions, handlers and patterns.
    return names


def read_names(nodes: Iterable[ast.AST]) -> set[str]:
    names = set()
    for node in (inner for outer in nodes for inner in ast.walk(outer)):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Store):
            names.add(node.id)
        elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            names.add(node.target.id)
    return names


def blocks_of(node: Any) -> Iterator[tuple[Any, str]]:
    """The owner and field of each list of statements directly inside a statement."""
    owners = [] if isinstance(node, SCOPES) else [node]
    for owner in (*owners, *getattr(node, "handlers", ()), *getattr(node, "cases", ())):
        yield from ((owner, f) for f in ("body", "orelse", "finalbody") if getattr(owner, f, None))


def live_before(block: Sequence[ast.stmt], live: set[str]) -> set[str]:
    """The names whose values may be read, given those that may be after the block."""
    for node in reversed(block):
        if isinstance(node, ast.If):
            live = live_before(node.body, live) | live_before(node.orelse, live)
            live |= read_names([node.test])
        elif isinstance(node, ast.For | ast.While):
            live = live | read_in_round(node) | read_names([getattr(node, "iter", ast.Pass())])
        elif isinstance(node, ast.With):
            live = live_before(node.body, live) - bound_names(node.items) | read_names(node.items)
        elif isinstance(node, ast.Assign):
            live = live - bound_names(node.targets) | read_names([node])
        else:
            live = live | read_names([node])
    return live


def read_in_round(loop: Any) -> set[str]:
    """The names whose values from before a round of the loop that round may read."""
    live = live_before(loop.body, set()) | {loop.stop} - {None}
    if isinstance(loop, ast.While):
        return live | read_names([loop.test])
    return live - bound_names([loop.target]) | read_names([loop.target])


def only_logged(definition: Any) -> set[str]:
    """The names and attributes that a function mentions only to count, append to or print them."""
    nodes, quiet = list[Any](ast.walk(definition) if definition else ()), set()
    for node in nodes:
        call = node.value if isinstance(node, ast.Expr) else None
        if isinstance(node, ast.AugAssign) and isinstance(node.value, ast.Constant):
            quiet.add(node.target)
        elif isinstance(call, ast.Call) and getattr(call.func, "attr", "") == "append":
            quiet.add(call.func.value)  # type: ignore[attr-defined]
        elif isinstance(call, ast.Call) and getattr(call.func, "id", "") == "print":
            quiet.update(() if contains(call.args, ast.Call) else in_scope(call.args))
    names = {n: str(getattr(n, "id", None) or getattr(n, "attr", None)) for n in nodes}
    return {names[n] for n in quiet} - {name for n, name in names.items() if n not in quiet}
