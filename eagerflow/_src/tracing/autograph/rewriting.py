"""Rewrites a function's tree, so that its control flow goes through `operators`.

A block becomes an inner function that shares its variables. Every node keeps the user's line.
"""

from __future__ import annotations

import ast
import copy
from typing import Any

from eagerflow._src.tracing.autograph import syntax
from eagerflow._src.tracing.autograph.jumps import jumps_in, without_jumps
from eagerflow._src.tracing.autograph.syntax import (
    PREFIX,
    bound_names,
    in_scope,
    parsed,
    read_names,
)

FRAME_READERS = {"locals", "vars", "dir", "eval", "exec"}
_TESTS = {
    ast.Is: "@.is_(A, B)",
    ast.IsNot: "@.not_(@.is_(A, B))",
    ast.In: "@.in_(A, B)",
    ast.NotIn: "@.not_(@.in_(A, B))",
}
_WRITES = {"write", "scatter", "unstack", "split"}


def can_rewrite(node: Any) -> bool:
    """Not if moving its blocks into inner functions would change what it means."""
    for inner in in_scope(node.body if isinstance(node.body, list) else [node.body]):
        if isinstance(inner, ast.Yield | ast.YieldFrom) or any(
            jumps_in(getattr(inner, "finalbody", ()))
        ):
            return False
        name = getattr(inner.func, "id", "") if isinstance(inner, ast.Call) else ""
        if name in FRAME_READERS and (not inner.args or name in ("eval", "exec")):
            return False
    return True


def rewrite_inside(node: Any) -> Any:
    """Rewrite a definition; or if that cannot be, those in it."""
    marks = " ".join(map(ast.unparse, node.decorator_list))
    if "do_not_convert" in marks or "autograph=False" in marks:
        return node
    if isinstance(node, ast.FunctionDef) and can_rewrite(node):
        return Rewriter(node).function()
    for inner in [n for n in in_scope(node.body) if isinstance(n, ast.FunctionDef | ast.ClassDef)]:
        rewrite_inside(inner)
    return node


def _expression(template: str, at: Any, **parts: Any) -> Any:
    return parsed(template, at, **parts)[0].value


class Rewriter(ast.NodeTransformer):
    """Rewrites one function. `visit` is for expressions and plain statements."""

    def __init__(self, node: Any) -> None:
        self.node = node

    def function(self) -> Any:
        node = self.node
        inner = list(in_scope(node.body))
        self.globals = {name for n in inner if isinstance(n, ast.Global) for name in n.names}
        nonlocals = {name for n in inner if isinstance(n, ast.Nonlocal) for name in n.names}
        # Other code may read these at any time.
        self.shared = self.globals | nonlocals
        self.shared |= read_names(
            n for n in inner if isinstance(n, (*syntax.SCOPES, ast.GeneratorExp))
        )
        body = without_jumps(node.body)
        lines = [f"global {name}" for name in self.globals] + [f"nonlocal {n}" for n in nonlocals]
        lines += [f"if 0: {name} = None" for name in sorted(bound_names(body))]
        node.body = parsed("\n".join(lines), node) + self.block(body, set(), set())
        return node

    def block(self, block: list[Any], live: set[str], always: set[str]) -> list[Any]:
        """`live` holds after the block; `always` throughout it, as handlers may read those."""
        parts = []
        for node in reversed(block):
            before = syntax.live_before([node], live)
            parts.append(self.statement(node, live | always, always))
            live = before
        return [node for part in reversed(parts) for node in part]

    def statement(self, node: Any, live: set[str], always: set[str]) -> list[Any]:
        if isinstance(node, ast.If):
            places = self.places(node, node.body + node.orelse, live, set())
            return [
                self.inner("then", node, node.body, live, always),
                self.inner("else", node, node.orelse, live, always),
                *parsed(
                    f"{PREFIX}.if_(TEST, {PREFIX}then, {PREFIX}else, PLACES)",
                    node, TEST=self.condition(node.test), PLACES=places,
                ),
            ]  # fmt: skip
        if isinstance(node, ast.For | ast.While):
            return self.loop(node, live, always)
        blocks = {(owner, field): getattr(owner, field) for owner, field in syntax.blocks_of(node)}
        if isinstance(node, ast.Try | ast.TryStar):
            always = always | read_names([*node.handlers, *node.orelse, *node.finalbody])
        caught = [
            ast.unparse(handler.type) if handler.type else "Exception"
            for handler in getattr(node, "handlers", ())
            if ast.unparse(handler.body[-1]) != "raise"
        ]
        for call in (item.context_expr for item in getattr(node, "items", ())):
            if isinstance(call, ast.Call) and ast.unparse(call.func).endswith("suppress"):
                caught += map(ast.unparse, call.args)
        for owner, field in blocks:
            setattr(owner, field, [])
        node = self.visit(node)
        for (owner, field), block in blocks.items():
            setattr(owner, field, self.block(block, live, always))
        if not caught:
            return [node]
        (outer,) = parsed(f"with {PREFIX}.handling(lambda: ({', '.join(caught)},)): pass", node)
        outer.body = [node]
        return [outer]

    def loop(self, node: Any, live: set[str], always: set[str]) -> list[Any]:
        carried, first = syntax.read_in_round(node), node.first
        parts = {"OPTIONS": _expression(f"{PREFIX}.loop_options", node)}
        call = first.value if isinstance(first, ast.Expr) else None
        if isinstance(call, ast.Call) and ast.unparse(call.func).endswith("set_loop_options"):
            options = _expression(f"{PREFIX}.loop_options()", first)
            options.args, options.keywords = copy.deepcopy((call.args, call.keywords))
            parts["OPTIONS"] = _expression("lambda: CALL", first, CALL=options)
        if isinstance(node, ast.For):
            node.body[:0] = parsed(f"TARGET = {PREFIX}item", node, TARGET=node.target)
            parts["PLACES"] = self.places(node, node.body, live, carried)
            made, start, parts["SOURCE"] = [], "for_(SOURCE", self.visit(node.iter)
        else:
            parts["PLACES"] = self.places(node, [node.test, *node.body], live, carried)
            made, start = (
                [self.inner("test", node, [], live, always, [node.test])],
                f"while_({PREFIX}test",
            )
            made[0].body += parsed("return TEST", node, TEST=self.condition(node.test))
        made.append(self.inner("round", node, node.body, live | carried, always))
        stop = f"lambda: {node.stop}" if node.stop else "None"
        template = f"{PREFIX}.{start}, {PREFIX}round, {stop}, PLACES, OPTIONS)"
        return made + parsed(template, node, **parts)

    def inner(
        self, role: str, at: Any, block: list[Any], live: Any, always: Any, also: Any = ()
    ) -> Any:
        """A function that runs the block on this function's variables."""
        names = sorted(bound_names([*block, *also]))
        lines = [f" {'global' if name in self.globals else 'nonlocal'} {name}" for name in names]
        (made,) = parsed(
            "\n".join([f"def {PREFIX}{role}({PREFIX}item=None):", *lines, " pass"]), at
        )
        made.body += self.block(block, live, always)
        return made

    def places(self, at: Any, block: list[Any], live: set[str], carried: set[str]) -> Any:
        """The use of each variable that the block sets, then what it writes as a TensorArray."""
        names, uses = bound_names(block), {}
        for name in sorted(names):
            uses[name] = (
                "CARRIED" if name in carried else "LIVE" if name in live
                else "SHARED" if name in self.shared else "DEAD"
            )  # fmt: skip
        calls: list[Any] = [node.func for node in in_scope(block) if isinstance(node, ast.Call)]
        written = {
            ast.unparse(call.value)
            for call in calls
            if getattr(call, "attr", "") in _WRITES
            and not syntax.contains([call], ast.Call, ast.NamedExpr)
            and not read_names([call]) & names
        }
        return _expression(f"[{uses}, {', '.join(f'lambda: {x}' for x in sorted(written))}]", at)

    def visit_FunctionDef(self, node: Any) -> Any:
        return rewrite_inside(node)

    def visit_Lambda(self, node: Any) -> Any:
        return self.generic_visit(node) if can_rewrite(node) else node

    visit_ClassDef = visit_AsyncFunctionDef = visit_FunctionDef

    def visit_Global(self, node: Any) -> Any:
        return ast.copy_location(ast.Pass(), node)  # `function` has declared it.

    visit_Nonlocal = visit_Global

    def visit_AnnAssign(self, node: Any) -> Any:
        """An annotated name cannot be shared with an inner function."""
        plain = ast.Assign([node.target], node.value) if node.value else ast.Pass()
        return self.visit(ast.copy_location(plain, node))

    def visit_Assert(self, node: Any) -> Any:
        text = node.msg or _expression(repr(f"assert {ast.unparse(node.test)} failed."), node)
        parts = {"TEST": self.condition(node.test), "TEXT": copy.deepcopy(text)}
        node.test = _expression(f"{PREFIX}.assertion(TEST, lambda: TEXT)", node, **parts)
        return node

    def condition(self, node: Any) -> Any:
        """An expression of which only the truth matters."""
        if isinstance(node, ast.BoolOp):
            return self.visit_BoolOp(node, lambda value: self.truth(self.condition(value), value))
        return self.visit(node)

    def truth(self, node: Any, at: Any) -> Any:
        return _expression(f"{PREFIX}.truth(A)", at, A=node)

    def visit_BoolOp(self, node: Any, operand: Any = None) -> Any:
        if syntax.contains(node.values[1:], ast.NamedExpr):
            return self.generic_visit(node)
        *firsts, result = map(operand or self.visit, node.values)
        template = f"{PREFIX}.{'and_' if isinstance(node.op, ast.And) else 'or_'}(A, lambda: B)"
        for first in reversed(firsts):
            result = _expression(template, node, A=first, B=result)
        return result

    def visit_UnaryOp(self, node: Any) -> Any:
        if not isinstance(node.op, ast.Not):
            return self.generic_visit(node)
        return _expression(f"{PREFIX}.not_(A)", node, A=self.condition(node.operand))

    def visit_IfExp(self, node: Any) -> Any:
        if syntax.contains([node.body, node.orelse], ast.NamedExpr):
            return self.generic_visit(node)
        parts = {
            "A": self.condition(node.test),
            "B": self.visit(node.body),
            "C": self.visit(node.orelse),
        }
        return _expression(f"{PREFIX}.if_(A, lambda: B, lambda: C)", node, **parts)

    def visit_Compare(self, node: Any) -> Any:
        """`a < b < c` hides an `and`, and `in` an `or`."""
        if len(node.ops) == 1 and (template := _TESTS.get(type(node.ops[0]))):
            parts = {"A": self.visit(node.left), "B": self.visit(node.comparators[0])}
            return _expression(template.replace("@", PREFIX), node, **parts)
        if len(node.ops) == 1 or syntax.contains(node.comparators, ast.NamedExpr):
            return self.generic_visit(node)
        chain = _expression(f"{PREFIX}.chain(A)", node, A=self.visit(node.left))
        for operator, operand in zip(node.ops, node.comparators, strict=True):
            link = _expression("lambda a, b: a < b, lambda: B", node, B=self.visit(operand))
            link.elts[0].body.ops = [operator]
            chain.args.append(link)
        return chain
