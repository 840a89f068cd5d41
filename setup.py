"""Adds stubs to the wheel. The rest of the build is in pyproject.toml.

In an installed package, type checkers take a name that is only imported for a private one, and
they cannot follow a namespace that falls back on another. Each stub spells out both.
"""

import ast
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py

PLUMBING = {"TYPE_CHECKING", "Any", "lazy_names", "missing"}


def source_of(module: str) -> Path:
    path = Path(*module.split("."))
    return path / "__init__.py" if path.is_dir() else path.with_suffix(".py")


def statements(module: str) -> list[ast.stmt]:
    """Those that a type checker reads."""
    body = ast.parse(source_of(module).read_text(encoding="utf-8")).body
    return [x for node in body for x in (node.body if isinstance(node, ast.If) else [node])]


def names_bound_by(node: ast.stmt) -> set[str]:
    if isinstance(node, ast.ImportFrom):
        return {alias.asname or alias.name for alias in node.names}
    targets = node.targets if isinstance(node, ast.Assign) else []
    return {x.id for target in targets for x in ast.walk(target) if isinstance(x, ast.Name)}


def stub(module: str) -> tuple[list[str], set[str]]:
    """Its lines, and its public names."""
    lines, names, fallback = [], set(), None
    for node in statements(module):
        match node:
            case ast.Assign(value=ast.Call(ast.Name("lazy_names"), [_, ast.Constant(fallback)])):
                pass
            case ast.Expr(ast.Call()):
                pass
            case _:
                lines.append(ast.unparse(node))
                names |= names_bound_by(node)
    names = {x for x in names - PLUMBING if x[0] != "_" or x == "__version__"}
    if fallback and (inherited := stub(fallback)[1] - names):
        lines.append(f"from {fallback} import {', '.join(sorted(inherited))}")
        names |= inherited
    return lines, names


class BuildWithStubs(build_py):
    def run(self) -> None:
        super().run()
        for path in () if self.editable_mode else Path("eagerflow").rglob("*.py"):
            module = ".".join(path.with_suffix("").parts).removesuffix(".__init__")
            if "._" in module:
                continue
            lines, names = stub(module)
            if "*" not in names:  # That exports its names as it is.
                text = "\n".join([*lines, f"__all__ = {sorted(names)}", ""])
                Path(self.build_lib, path).with_suffix(".pyi").write_text(text, encoding="utf-8")


setup(cmdclass={"build_py": BuildWithStubs})
