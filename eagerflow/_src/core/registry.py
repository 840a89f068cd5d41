"""Finds registered ops by identifier, and checks attributes against their declared kinds."""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Callable, Iterator, Mapping
from numbers import Integral, Number
from typing import Any

import numpy as np

from eagerflow._src.core.dtypes import DType
from eagerflow._src.core.graph import Body
from eagerflow._src.core.op import REGISTRY, Kind, Op
from eagerflow._src.core.storage import Slot
from eagerflow._src.core.tensor import SymbolicTensor

# Where ops that can be saved are defined. Modules load on first use, the commonest first.
_PACKAGES = ("ops", "autodiff", "tracing", "io", "data", "compat")
_MAY_BE_LATE = Kind.INTS | Kind.NUMBER | Kind.FLAG


def _module_names() -> Iterator[str]:
    for package in _PACKAGES:
        path = importlib.import_module(name := f"eagerflow._src.{package}").__path__
        yield from (module.name for module in pkgutil.walk_packages(path, f"{name}."))


def op_named(identifier: str) -> Op | None:
    """Loads modules only until one has registered it."""
    names = _module_names()
    while identifier not in REGISTRY and (name := next(names, None)):
        importlib.import_module(name)
    return REGISTRY.get(identifier)


def _are_ints(value: Any) -> bool:
    if isinstance(value, tuple | list):
        return all(map(_are_ints, value))
    return value is None or isinstance(value, Integral)


def _is_index(value: Any) -> bool:
    return isinstance(value, tuple) and all(
        item is ... or isinstance(item, slice | Integral | None) for item in value
    )


_TESTS: dict[Kind, Callable[[Any], bool]] = {
    Kind.INTS: _are_ints,
    Kind.NUMBER: lambda value: isinstance(value, Number | np.generic),
    Kind.FLAG: lambda value: isinstance(value, Number | np.generic | None),
    Kind.TEXT: lambda value: isinstance(value, str | bytes | None),
    Kind.DTYPE: lambda value: isinstance(value, DType),
    Kind.ARRAY: lambda value: isinstance(value, np.ndarray),
    Kind.INDEX: _is_index,
    Kind.SLOT: lambda value: isinstance(value, Slot),
    Kind.BODIES: lambda value: (
        isinstance(value, tuple | list) and all(isinstance(body, Body) for body in value)
    ),
    Kind.OTHER: lambda value: True,
}


def check_attributes(op: Op, attrs: Mapping[str, Any]) -> None:
    """Raise `ValueError` for one that the op does not declare, or that is of another kind."""
    for name, value in attrs.items():
        if (kinds := op.attributes.get(name)) is None:
            raise ValueError(f"{op.name} has no attribute {name!r:.40}")
        is_late = isinstance(value, SymbolicTensor) and kinds & _MAY_BE_LATE
        if not is_late and not any(_TESTS[kind](value) for kind in kinds):
            raise ValueError(f"the attribute {name!r} of {op.name} cannot be {value!r:.40}")
    for name, kinds in op.attributes.items():
        if name not in attrs and kinds in (Kind.SLOT, Kind.BODIES):  # The compiler relies on these.
            raise ValueError(f"{op.name} lacks the attribute {name!r}")
