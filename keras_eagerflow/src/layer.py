"""The base of every Keras layer: it shows the layer's state to modules and checkpoints."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from eagerflow.core.module import ATTRIBUTE_LISTENERS


def checkpoint_children(owner: Any) -> dict[str, Any]:
    """Its attributes, as in TensorFlow, less Keras's indexes into them."""
    return {
        name: value
        for name, value in vars(owner).items()
        if not isinstance(value, Mapping) or all(isinstance(key, str) for key in value)
    }


def module_members(owner: Any) -> list[Any]:
    return list(owner.variables)


class BackendLayer:
    _checkpoint_children = checkpoint_children
    _module_members = module_members

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        for listener in ATTRIBUTE_LISTENERS:  # A restore may be waiting for this weight.
            listener(self)
