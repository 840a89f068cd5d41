"""An optimizer's state under the names that Keras 3 gives it, so that it moves both ways."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from eagerflow._src.core.variable import Variable
from eagerflow._src.train.optimizer import Optimizer
from eagerflow._src.train.optimizers import SGD, Adam, RMSprop

TRAINED = "_trainable_variables"  # The list that says whose state each position of the others is.
_BOOKKEEPING = ("_built_for", "_slots", "_undecayed", "_updates")
_LIST_NAMES: dict[type[Optimizer], dict[str, str]] = {
    Optimizer: {
        "average": "_model_variables_moving_average",
        "accumulator": "_accumulated_gradients",
    },
    SGD: {"momentum": "momentums"},
    RMSprop: {"square": "_velocities", "momentum": "_momentums", "mean": "_average_gradients"},
    Adam: {"mean": "_momentums", "square": "_velocities", "peak": "_velocity_hats"},
}


def trained_variables(optimizer: Optimizer) -> dict[str, Variable]:
    """The variables that the optimizer has state for, by position."""
    return {str(position): variable for position, variable in enumerate(optimizer._built_for)}


def optimizer_children(
    optimizer: Optimizer, trained: Mapping[str, Variable] | None = None
) -> dict[str, Any]:
    """Its attributes and lists of state. `trained` puts those in a checkpoint's order."""
    trained = trained_variables(optimizer) if trained is None else trained
    list_names = {
        slot: name
        for kind, names in _LIST_NAMES.items()
        if isinstance(optimizer, kind)
        for slot, name in names.items()
    }
    lists: dict[str, dict[str, Variable]] = {TRAINED: dict(trained)}
    for position, variable in trained.items():
        for name, slot in optimizer._slots.get(variable.uid, {}).items():
            lists.setdefault(list_names.get(name, f"_{name}_slots"), {})[position] = slot
    return {name: v for name, v in vars(optimizer).items() if name not in _BOOKKEEPING} | lists
