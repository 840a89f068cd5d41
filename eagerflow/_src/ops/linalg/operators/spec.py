"""The spec of a linear operator, which rebuilds one by calling its constructor."""

from __future__ import annotations

from typing import Any

from eagerflow._src.core import nest
from eagerflow._src.core.tensor import Operand
from eagerflow._src.core.variable import Variable
from eagerflow._src.ops.arrays.conversion import type_spec_from_value
from eagerflow._src.ops.composites.specs import BatchableTypeSpec, VariableSpec


def _is_dynamic(leaf: Any) -> bool:
    return isinstance(leaf, Operand | nest.Composite)


def _spec_of(leaf: Any) -> Any:
    return (
        VariableSpec.from_value(leaf) if isinstance(leaf, Variable) else type_spec_from_value(leaf)
    )


def arguments_of(operator: Any) -> dict[str, Any]:
    """A subclass may list its tensors, which it keeps as attributes once it has converted them."""
    arguments = operator.parameters
    for name in getattr(operator, "_composite_tensor_fields", ()):
        arguments[name] = getattr(
            operator, name, getattr(operator, f"_{name}", arguments.get(name))
        )
    return arguments  # type: ignore[no-any-return]


class LinearOperatorSpec(BatchableTypeSpec):
    """The class, the specs of the arguments that hold tensors, and the other arguments."""

    def __init__(self, value_type: type, specs: dict[str, Any], constants: dict[str, Any]) -> None:
        self.value_type, self._component_specs, self._constants = value_type, specs, constants

    @classmethod
    def from_operator(cls, operator: Any) -> LinearOperatorSpec:
        constants = arguments_of(operator)
        names = [name for name, x in constants.items() if any(map(_is_dynamic, nest.flatten(x)))]
        specs = {name: nest.map_structure(_spec_of, constants.pop(name)) for name in names}
        return cls(type(operator), specs, constants)

    def _to_components(self, operator: Any) -> dict[str, Any]:
        arguments = arguments_of(operator)
        return {name: arguments[name] for name in self._component_specs}

    def _from_components(self, components: dict[str, Any]) -> Any:
        return self.value_type(**self._constants, **components)

    def _serialize(self) -> tuple[Any, ...]:
        return self.value_type, self._component_specs, self._constants
