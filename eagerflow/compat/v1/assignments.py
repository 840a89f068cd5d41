"""Functions that update a variable. Updates are always atomic, whatever `use_locking` says."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from eagerflow.ops.gathering import IndexedSlices


def assign(
    ref: Any,
    value: Any,
    validate_shape: bool | None = None,
    use_locking: bool | None = None,
    name: str | None = None,
) -> Any:
    """Replace the value. Only a variable made with `validate_shape=False` can change shape."""
    return ref.assign(value, name=name)


def assign_add(
    ref: Any, value: Any, use_locking: bool | None = None, name: str | None = None
) -> Any:
    """`ref.assign_add(value)`."""
    return ref.assign_add(value, use_locking, name)


def assign_sub(
    ref: Any, value: Any, use_locking: bool | None = None, name: str | None = None
) -> Any:
    """`ref.assign_sub(value)`."""
    return ref.assign_sub(value, use_locking, name)


def _scatterer(method: str) -> Callable[..., Any]:
    def scatter(
        ref: Any, indices: Any, updates: Any, use_locking: bool = False, name: str | None = None
    ) -> Any:
        arguments = (indices, updates) if "_nd_" in method else (IndexedSlices(updates, indices),)
        return getattr(ref, method)(*arguments, name=name)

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
