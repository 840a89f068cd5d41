"""The names of ops in saved graphs, which do not depend on where an op is defined.

An identifier is the op's TensorFlow type, a slash, and the name of its constant: "AddV2/ADD". The
second part only matters among ops of one type, so only their constants must keep their names.
"""

from __future__ import annotations

import functools
import importlib
import pkgutil
from collections.abc import Iterator
from typing import Any

from eagerflow._src.core.errors import UnimplementedError
from eagerflow._src.core.op import Op


def _constants(package: str) -> Iterator[tuple[str, Any]]:
    path = importlib.import_module(package).__path__
    for module in pkgutil.walk_packages(path, f"{package}."):
        for name, value in vars(importlib.import_module(module.name)).items():
            yield name.lstrip("_"), value
            if type(value) is dict and name.isupper():
                yield from [(f"{name.lstrip('_')}.{key}", item) for key, item in value.items()]


class OpTable:
    """The ops that some of eagerflow's packages define. A file can name no others."""

    def __init__(self, packages: tuple[str, ...]) -> None:
        self._by_type: dict[str, dict[str, set[Op]]] = {}
        self._identifiers: dict[Op, str] = {}
        for package in packages:
            for constant, op in _constants(f"eagerflow._src.{package}"):
                if isinstance(op, Op):
                    self._by_type.setdefault(op.name, {}).setdefault(constant, set()).add(op)
                    self._identifiers.setdefault(op, f"{op.name}/{constant}")

    def __iter__(self) -> Iterator[Op]:
        return iter(self._identifiers)

    def identifier(self, op: Op) -> str:
        if op not in self._identifiers or self.op(self._identifiers[op]) is not op:
            raise UnimplementedError(f"the op {op.name} cannot be saved.")
        return self._identifiers[op]

    def op(self, identifier: str) -> Op:
        type_name, _, constant = identifier.partition("/")
        named = self._by_type.get(type_name, {})
        found = named.get(constant) or set[Op]().union(*named.values())
        if len(found) != 1:
            raise UnimplementedError(f"this version of eagerflow has no op {identifier!r:.80}.")
        return next(iter(found))


@functools.cache
def op_table(*more_packages: str) -> OpTable:
    """The ops of traced functions, and those of further packages such as "compat"."""
    return OpTable(("core", "ops", "autodiff", "tracing", *more_packages))
