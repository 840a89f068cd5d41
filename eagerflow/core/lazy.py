"""Namespaces that load each name on first use, so that a program pays only for what it uses."""

from __future__ import annotations

import ast
import functools
import importlib
import importlib.util
import sys
from collections.abc import Callable
from typing import Any

_EXTRAS = {"onnx": "onnx", "hypothesis": "testing"}  # By the package that each installs.


def lazy_names(module_name: str) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """`__getattr__` and `__dir__` for a module that lists its names under `if TYPE_CHECKING`.

    Editors and type checkers read that same list. Submodules need not be in it.
    """
    module = sys.modules[module_name]

    @functools.cache
    def homes() -> dict[str, tuple[str, str]]:
        source = module.__spec__.loader.get_source(module_name)  # type: ignore[union-attr]
        blocks = [node for node in ast.parse(source).body if isinstance(node, ast.If)]
        return {
            alias.asname or alias.name: (line.module or "", alias.name)
            for line in blocks[0].body
            if isinstance(line, ast.ImportFrom)
            for alias in line.names
        }

    def get(name: str) -> Any:
        home, original = homes().get(name, (module_name, name))
        if home != module_name:
            value = getattr(_load(home), original)
        elif _has_submodule(module, name):
            value = _load(f"{module_name}.{name}")
        else:
            raise AttributeError(f"module {module_name!r} has no attribute {name!r}")
        setattr(module, name, value)
        return value

    def names() -> list[str]:
        return sorted({*homes(), *vars(module)} - {"TYPE_CHECKING", "lazy_names"})

    return get, names


def _load(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if extra := _EXTRAS.get(error.name or ""):
            error.add_note(f'{name} needs it: pip install "eagerflow[{extra}]"')
        raise


def _has_submodule(module: Any, name: str) -> bool:
    is_possible = "__path__" in vars(module) and name.isidentifier() and name[0] != "_"
    return is_possible and importlib.util.find_spec(f"{module.__name__}.{name}") is not None
