"""Composite tensors and their specs, for TensorFlow Probability and GPflow."""

# ruff: noqa: F401
from __future__ import annotations

from collections.abc import Callable
from typing import Any

from eagerflow._src.core import nest
from eagerflow._src.core.tensor import Reference
from eagerflow._src.core.tensor_spec import TensorSpec as DenseSpec
from eagerflow._src.core.variable import Variable
from eagerflow._src.data.iterator import Iterator as OwnedIterator
from eagerflow._src.ops.arrays.conversion import type_spec_from_value
from eagerflow._src.ops.composites.specs import (
    BatchableTypeSpec,
    CompositeTensor,
    TypeSpec,
    VariableSpec,
)

_NAME_TO_TYPE_SPEC: dict[str, type] = {}
_TYPE_SPEC_TO_NAME: dict[type, str] = {}


def register(name: str) -> Callable[[type], type]:
    """Names a class of specs. TensorFlow Probability edits the two tables itself."""

    def decorate(kind: type) -> type:
        _NAME_TO_TYPE_SPEC[name], _TYPE_SPEC_TO_NAME[kind] = kind, name
        return kind

    return decorate


def convert_variables_to_tensors(values: Any) -> Any:
    def read(leaf: Any) -> Any:
        if CompositeTensor in type(leaf).__mro__:
            return leaf._convert_variables_to_tensors()
        return leaf.value() if isinstance(leaf, Variable) else leaf

    return nest.map_structure(read, values)


def make_composite_tensor(cls: type, module_name: str = "") -> type:
    """Every linear operator is a composite already."""
    return cls


def sticky_attribute_assignment(trackable: Any, name: str, value: Any) -> Any:
    """Checkpoints look through attributes as they are, so nothing needs wrapping."""
    return value
