"""The base of every Keras layer: it shows the layer's state to modules and checkpoints."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from eagerflow._src.core.context import state
from eagerflow._src.core.module import ATTRIBUTE_LISTENERS
from eagerflow._src.saving.object_graph import SavedNode
from eagerflow._src.saving.trackables import contents
from eagerflow._src.tracing.autograph.calls import converted
from eagerflow._src.tracing.guards.recording import active
from eagerflow._src.tracing.guards.roles import is_users_function
from keras_eagerflow.src.export import adapt_for_export

_LISTS = (
    "_layers",
    "_metrics",
    "_seed_generators",
    "_trainable_variables",
    "_non_trainable_variables",
)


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
    # What a trace depends on, besides the arguments of Keras's constructors.
    _guarded_attributes = (*_LISTS, "_dtype_policy", "optimizer")
    _checkpoint_children = checkpoint_children
    _module_members = module_members

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        adapt_for_export(cls)

    def _dispatch_call(self: Any, *args: Any, **kwargs: Any) -> Any:
        """In a trace, the user's `call` is converted and guarded like its caller."""
        outer, state.part = state.part, f"layer {self.name!r}"
        try:
            if active.recording and is_users_function(getattr(self.call, "__func__", None)):
                mode = getattr(self, "quantization_mode", None)
                if not (mode or self._remat_mode or self._calibration_capture):
                    return converted(self.call)(*args, **kwargs)
            return super()._dispatch_call(*args, **kwargs)  # type: ignore[misc]
        finally:
            state.part = outer

    def _children_as_saved(self, nodes: Sequence[SavedNode], number: int) -> dict[str, Any]:
        """What has a name is matched by that alone: a place in Keras's lists may have changed."""
        from keras.src.models import Sequential

        children, saved = self._checkpoint_children(), nodes[number].children
        lists = {name: children.pop(name) for name in _LISTS if name in children}
        named = set(map(id, contents(children)))
        children |= {
            name: [None if id(item) in named else item for item in items]
            for name, items in lists.items()
        }
        if isinstance(self, Sequential) and "_layers" in saved:
            # Building it mostly puts an input layer first, which `layers` leaves out.
            listed = nodes[saved["_layers"]]
            has_one_more = "0" not in listed.children and listed.width == len(self.layers) + 1
            children["_layers"] = [None] * ("_functional" in saved or has_one_more) + self.layers
        return children

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        for listener in ATTRIBUTE_LISTENERS:  # A restore may be waiting for this weight.
            listener(self)
