"""Rewrites a function's tree, so that Python state is reached through `accesses` and `calls`."""

from __future__ import annotations

import ast
import copy
from collections.abc import Iterable
from typing import Any

from eagerflow._src.tracing.autograph.syntax import PREFIX, bound_names, in_scope, parsed

# With one of these, what a statement reads may decide whether something else happens.
_LAZY = (
    ast.Lambda, ast.IfExp, ast.BoolOp, ast.comprehension, ast.NamedExpr, ast.Yield, ast.YieldFrom,
    ast.Await,
)  # fmt: skip
_FRESH = (ast.Constant, ast.BinOp, ast.UnaryOp, ast.Compare, ast.JoinedStr)
# By kind of node: the fields whose values Python itself looks into, and what is told of them.
_LOOKS: dict[type, tuple[str, ...]] = {
    ast.BinOp: ("use", "left", "right"),
    ast.UnaryOp: ("use", "operand"),
    ast.Starred: ("use", "value"),
    ast.FormattedValue: ("use", "value"),
    ast.Yield: ("use", "value"),
    ast.YieldFrom: ("use", "value"),
    ast.For: ("use", "iter"),
    ast.AsyncFor: ("use", "iter"),
    ast.comprehension: ("use", "iter"),
    ast.GeneratorExp: ("use", "elt"),
    ast.AugAssign: ("use", "value"),
    ast.If: ("sized", "test"),
    ast.While: ("sized", "test"),
    ast.IfExp: ("sized", "test"),
    ast.Assert: ("sized", "test"),
    ast.match_case: ("sized", "guard"),
    ast.withitem: ("managed", "context_expr"),
    ast.Match: ("whole", "subject"),
}


def _hook(name: str, at: Any, *args: Any) -> Any:
    """A call of one of the functions that rewritten code has."""
    function = ast.Attribute(ast.Name(PREFIX, ast.Load()), name, ast.Load())
    made = ast.Call(function, list(args), [])
    for node in (function.value, function):
        vars(node).update(lineno=at.lineno, end_lineno=at.lineno)
        vars(node).update(col_offset=at.col_offset, end_col_offset=at.col_offset)
    return ast.copy_location(made, at)


def _told(name: str, node: Any) -> Any:
    return node if node is None or isinstance(node, _FRESH) else _hook(name, node, node)


def _statement(expression: Any) -> Any:
    return ast.copy_location(ast.Expr(expression), expression)


def _parameters(node: Any) -> set[str]:
    return {inner.arg for inner in ast.walk(node.args) if isinstance(inner, ast.arg)}


class Instrumenter(ast.NodeTransformer):
    """For one function, with the `enclosing` variables of those around it."""

    def __init__(self, node: Any, enclosing: Iterable[str]) -> None:
        body = node.body if isinstance(node.body, list) else [node.body]
        declared = [n for n in in_scope(body) if isinstance(n, ast.Global | ast.Nonlocal)]
        self.shared = {name for n in declared for name in n.names}
        self.own = (_parameters(node) | bound_names(body)) - self.shared
        self.enclosing = {*enclosing} - {
            n for d in declared for n in d.names if type(d) is ast.Global
        }
        self.receiver = next((a.arg for a in node.args.posonlyargs + node.args.args), None)
        if isinstance(node, ast.Lambda):
            node.body = _told("returned", self.visit(node.body))
        else:
            node.body = self.block(node.body)

    def block(self, block: list[Any]) -> list[Any]:
        return self.generic_visit(ast.Module(block, [])).body  # type: ignore[no-any-return]

    def reference(self, name: str, at: Any) -> Any:
        """What finds a variable's cell, or names a global."""
        is_plain = name not in self.enclosing and not name.startswith("__")
        return parsed(repr(name) if is_plain else f"lambda: {name}", at)[0].value

    def visit(self, node: Any) -> Any:
        if not isinstance(node, ast.stmt):
            return super().visit(node)
        bound = sorted(self.shared and self.shared & bound_names([node]))
        target = getattr(node, "targets", [getattr(node, "target", None)])
        is_store = isinstance(node, ast.Assign | ast.AugAssign) and len(target) == 1
        is_store = is_store and (
            isinstance(target[0], ast.Attribute | ast.Subscript) or bool(bound)
        )
        is_command = isinstance(node, ast.Expr) and isinstance(node.value, ast.Call)
        is_aside = (is_command or is_store) and not any(
            isinstance(n, _LAZY) for n in ast.walk(node)
        )
        is_aside = is_aside and not (bound and not isinstance(target[0], ast.Name))
        if is_command:
            vars(call := vars(node)["value"]).update(is_command=True)
            is_aside = is_aside and not _is_added(call)
        made = super().visit(node)
        made = made if isinstance(made, list) else [made]
        references = [self.reference(name, node) for name in bound]
        if not is_aside:
            return [*[_statement(_hook("binding", node, r)) for r in references], *made]
        item = ast.withitem(_hook("Aside", node, *references), None)
        return ast.copy_location(ast.With([item], made), node)

    def generic_visit(self, node: Any) -> Any:
        super().generic_visit(node)
        name, *fields = _LOOKS.get(type(node), ("",))
        for field in fields if not isinstance(getattr(node, "ctx", None), ast.Store) else ():
            setattr(node, field, _told(name, getattr(node, field)))
        return node

    def visit_Name(self, node: Any) -> Any:
        is_own = (
            node.id in self.own
            or node.id.startswith(PREFIX)
            or node.id in ("__class__", "__debug__")
        )
        if is_own or not isinstance(node.ctx, ast.Load):
            return node
        reading = _hook("reading", node, self.reference(node.id, node))
        return ast.copy_location(ast.BoolOp(ast.Or(), [reading, node]), node)

    def visit_Attribute(self, node: Any) -> Any:
        if getattr(node.value, "id", "") != PREFIX:
            self.generic_visit(node)
            node.value = _hook(getattr(node, "hook", "Access"), node.value, node.value)
        return node

    visit_Subscript = visit_Attribute

    def visit_Call(self, node: Any) -> Any:
        if _is_added(node):
            return self.generic_visit(node)
        if getattr(node.func, "id", "") == "super" and not node.args and self.receiver:
            node.args = parsed(f"__class__, {self.receiver}", node)[0].value.elts
        self.generic_visit(node)
        ready = _hook(
            "command" if hasattr(node, "is_command") else "call", node, node.func, *node.args
        )
        ready.keywords = node.keywords
        return ast.copy_location(ast.Call(ready, [], []), node)

    def visit_keyword(self, node: Any) -> Any:
        node.value = self.visit(node.value) if node.arg else _told("use", self.visit(node.value))
        return node

    def visit_Dict(self, node: Any) -> Any:
        pairs = zip(self.generic_visit(node).keys, node.values, strict=True)
        node.values = [value if key else _told("use", value) for key, value in pairs]
        return node

    def visit_BoolOp(self, node: Any) -> Any:
        node.values = [_told("sized", self.visit(value)) for value in node.values]
        return node

    def visit_Compare(self, node: Any) -> Any:
        sides = [self.visit(side) for side in (node.left, *node.comparators)]
        hooks = ["use"] * len(sides)
        if len(sides) == 2 and isinstance(node.ops[0], ast.In | ast.NotIn):
            hooks[1] = "Access"
        elif len(sides) == 2 and isinstance(node.ops[0], ast.Is | ast.IsNot):
            hooks = [] if any(isinstance(side, ast.Constant) for side in sides) else ["pinned"] * 2
        node.left, *node.comparators = list(map(_told, hooks, sides)) or sides
        return node

    def visit_ListComp(self, node: Any) -> Any:
        first, outer = self.visit(node.generators[0].iter), self.own
        node.generators[0].iter = ast.Constant(None)
        self.own = outer | bound_names(clause.target for clause in node.generators)
        self.generic_visit(node)
        node.generators[0].iter, self.own = _told("use", first), outer
        for clause in node.generators:
            clause.ifs = [_told("sized", test) for test in clause.ifs]
        return node

    visit_SetComp = visit_DictComp = visit_GeneratorExp = visit_ListComp

    def visit_Assign(self, node: Any) -> Any:
        self.generic_visit(node)
        unpacked = [
            n for t in node.targets for n in ast.walk(t) if type(n) in (ast.Tuple, ast.List)
        ]
        unpacked = [n for n in unpacked if isinstance(vars(n)["ctx"], ast.Store)]
        if len(unpacked) > isinstance(node.value, ast.Tuple):  # `a, b = b, a` looks into nothing.
            node.value = _told("use", node.value)
        return node

    def visit_AugAssign(self, node: Any) -> Any:
        node.target.hook = "Update"
        if not isinstance(node.target, ast.Name):
            return self.generic_visit(node)
        old = self.visit(ast.copy_location(ast.Name(node.target.id, ast.Load()), node))
        return [_statement(_hook("updating", node, old)), self.generic_visit(node)]

    def visit_AnnAssign(self, node: Any) -> Any:
        node.target, node.value = self.visit(node.target), node.value and self.visit(node.value)
        return node

    def visit_Return(self, node: Any) -> Any:
        node.value = _told("returned", node.value and self.visit(node.value))
        return node

    def visit_ImportFrom(self, node: Any) -> Any:
        names = [node.level, node.module or "", *[alias.name for alias in node.names]]
        return [node, *parsed(f"{PREFIX}.imported({', '.join(map(repr, names))})", node)]

    def visit_Match(self, node: Any) -> Any:
        """A pattern cannot hold calls, so what it names is read beforehand."""
        patterns = [inner for case in node.cases for inner in ast.walk(case.pattern)]
        named = [n for p in patterns if isinstance(p, ast.pattern) for n in ast.iter_child_nodes(p)]
        named = [
            self.visit(copy.deepcopy(n)) for n in named if isinstance(n, ast.Attribute | ast.Name)
        ]
        reads = [parsed(f"{PREFIX}.quietly(lambda: A)", node, A=name)[0] for name in named]
        return [*reads, self.generic_visit(node)]

    def visit_MatchValue(self, node: Any) -> Any:
        return node

    visit_MatchClass = visit_MatchMapping = visit_TypeAlias = visit_MatchValue

    def visit_FunctionDef(self, node: Any) -> Any:
        if getattr(node, "is_added", False):  # A block, which shares this function's variables.
            outer, self.own = self.own, self.own | _parameters(node)
            node.body = self.block(node.body) if type(node.body) is list else self.visit(node.body)
            self.own = outer
            return node
        for field in ("defaults", "kw_defaults"):
            setattr(node.args, field, [d and self.visit(d) for d in getattr(node.args, field)])
        if not isinstance(node, ast.Lambda):
            node.decorator_list = [self.visit(decorator) for decorator in node.decorator_list]
        Instrumenter(node, self.enclosing | self.own)
        return node

    visit_AsyncFunctionDef = visit_Lambda = visit_FunctionDef

    def visit_ClassDef(self, node: Any) -> Any:
        """Its body is left as it is, but for its methods."""
        for method in (n for n in node.body if isinstance(n, ast.FunctionDef)):
            Instrumenter(method, self.enclosing | self.own)
        return node


def _is_added(call: Any) -> bool:
    return getattr(getattr(call.func, "value", None), "id", "") == PREFIX
