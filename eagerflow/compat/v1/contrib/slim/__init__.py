"""`contrib.slim`: the layers of `contrib.layers`, `arg_scope`, and helpers for variables."""

from typing import TYPE_CHECKING

from eagerflow._src.namespaces import lazy_names

if TYPE_CHECKING:
    from eagerflow._src.compat.v1.contrib.arg_scopes import add_arg_scope, arg_scope
    from eagerflow._src.compat.v1.contrib.slim import (
        assign_from_checkpoint_fn,
        get_model_variables,
        get_variables,
        get_variables_to_restore,
        repeat,
        softmax,
        stack,
    )
    from eagerflow.compat.v1.contrib import layers
    from eagerflow.compat.v1.contrib import layers as initializers
    from eagerflow.compat.v1.contrib.slim import utils
    from eagerflow.compat.v1.train import get_or_create_global_step

__getattr__, __dir__ = lazy_names(__name__, "eagerflow.compat.v1.contrib.layers")
