"""Writes docs/reference.md: the signature and docstring of each public name."""

from __future__ import annotations

import inspect
import pkgutil
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

PAGE = Path(__file__).parents[1] / "docs" / "reference.md"
LEFT_OUT = {"compat", "keras", "losses", "metrics", "numpy", "raw_ops"}  # Documented elsewhere.
INTRODUCTION = """\
# API reference

Each public function and class, under the first name that reaches it. `compat.v1` is in
[sessions.md](sessions.md). `make docs` writes this page from the docstrings.
"""


def namespaces() -> list[str]:
    """Outer ones come first."""
    package = PAGE.parents[1] / "eagerflow"
    files = [path.relative_to(package).with_suffix("").parts for path in package.rglob("*.py")]
    paths = [".".join(["tf", *x]).removesuffix(".__init__") for x in files if not LEFT_OUT & {*x}]
    return sorted((x for x in paths if "._" not in x), key=lambda x: (x.count("."), x))


def is_ours(value: Any) -> bool:
    is_defined = inspect.isfunction(value) or inspect.isclass(value)
    return is_defined and value.__module__.startswith("eagerflow.")


def parameters(value: Any) -> str:
    """The signature without types, which would triple its length."""
    try:
        signature = inspect.signature(value)
    except ValueError:  # An exception class that adds no arguments.
        return ""
    bare = [
        p.replace(annotation=p.empty) for p in signature.parameters.values() if p.name != "self"
    ]
    text = str(signature.replace(parameters=bare, return_annotation=signature.empty))
    return re.sub(r"<[^<>]*>", "…", text)


def entry(name: str, value: Any, indent: str = "") -> str:
    text = " ".join((value.__doc__ or "").split())
    return f"{indent}- `{name}{parameters(value)}`{': ' if text else ''}{text}"


def entries(path: str, seen: set[Any]) -> Iterator[str]:
    namespace = pkgutil.resolve_name(path.replace("tf", "eagerflow:", 1).replace(":.", ":"))
    for name in dir(namespace):
        value = None if name[0] == "_" or name in LEFT_OUT else getattr(namespace, name)
        if is_ours(value) and value not in seen:
            seen.add(value)
            yield entry(name, value)
            for method, member in sorted(vars(value).items() if inspect.isclass(value) else ()):
                member = getattr(member, "__func__", member)
                if method[0] != "_" and is_ours(member) and member.__doc__:
                    yield entry(f".{method}", member, indent="  ")


def page() -> str:
    seen: set[Any] = set()
    found = {path: list(entries(path, seen)) for path in namespaces()}
    sections = ["\n".join([f"## {path}\n", *lines, ""]) for path, lines in found.items() if lines]
    return "\n".join([INTRODUCTION, *sections])


if __name__ == "__main__":
    PAGE.write_text(page())
