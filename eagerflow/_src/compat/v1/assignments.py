"""Functions that update a variable. Updates are always atomic, whatever `use_locking` says."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from eagerflow._src.compat.v1.graphs import control_dependencies
from eagerflow._src.compat.v1.variables import VARIABLE, GraphVariable
from eagerflow._src.core.convert import convert
from eagerflow._src.core.op import Effect
from eagerflow._src.core.tensor import SymbolicTensor, Tensor
from eagerflow._src.ops.arrays.conversion import identity
from eagerflow._src.ops.arrays.gathering import IndexedSlices


def _update(ref: Any, method: str, *args: Any, name: str | None) -> Any:
    """A variable's own tensor, or an assignment's result, stands for the variable."""
    is_tensor = isinstance(ref, SymbolicTensor)
    if is_tensor and ref.op.op is VARIABLE:
        ref = GraphVariable.around(ref)
    elif is_tensor and ref.op.effect in (Effect.WRITE, Effect.UPDATE):
        with control_dependencies([ref]):
            return getattr(GraphVariable.around(ref), method)(*args, name=name)
    if not hasattr(ref, method):
        raise TypeError(f"{method} needs a variable, got {ref!r}")
    return getattr(ref, method)(*args, name=name)


def assign(
    ref: Any,
    value: Any,
    validate_shape: bool | None = None,
    use_locking: bool | None = None,
    name: str | None = None,
) -> Any:
    """Replace the value. With `validate_shape=False`, the variable's shape may become unknown."""
    if validate_shape is False and isinstance(ref, GraphVariable):
        value = convert(value, ref.dtype)
        if value.dims != ref.dims:
            ref.slot.dims = None
    return _update(ref, "assign", value, name=name)


def assign_add(
    ref: Any, value: Any, use_locking: bool | None = None, name: str | None = None
) -> Any:
    """`ref.assign_add(value)`."""
    return _update(ref, "assign_add", value, name=name)


def assign_sub(
    ref: Any, value: Any, use_locking: bool | None = None, name: str | None = None
) -> Any:
    """`ref.assign_sub(value)`."""
    return _update(ref, "assign_sub", value, name=name)


def count_up_to(ref: Any, limit: int, name: str | None = None) -> Tensor:
    """Add 1 to an integer variable and give its old value, or raise OutOfRangeError at `limit`."""
    return identity(ref.count_up_to(limit), name or "CountUpTo")


def _scatterer(method: str) -> Callable[..., Any]:
    def scatter(
        ref: Any, indices: Any, updates: Any, use_locking: bool = False, name: str | None = None
    ) -> Any:
        arguments = (indices, updates) if "_nd_" in method else (IndexedSlices(updates, indices),)
        return _update(ref, method, *arguments, name=name)

    scatter.__name__, scatter.__doc__ = method, f"`ref.{method}` with these indices and updates."
    return scatter


scatter_update = _scatterer("scatter_update")
scatter_add = _scatterer("scatter_add")
scatter_sub = _scatterer("scatter_sub")
scatter_mul = _scatterer("scatter_mul")
scatter_div = _scatterer("scatter_div")
scatter_max = _scatterer("scatter_max")
scatter_min = _scatterer("scatter_min")
scatter_nd_update = _scatterer("scatter_nd_update")
scatter_nd_add = _scatterer("scatter_nd_add")
scatter_nd_sub = _scatterer("scatter_nd_sub")
