"""`contrib.eager`: eager mode's first names, and gradients as functions."""

from typing import TYPE_CHECKING

from eagerflow._src.namespaces import lazy_names

if TYPE_CHECKING:
    from eagerflow import GradientTape, Variable, custom_gradient, executing_eagerly
    from eagerflow import executing_eagerly as in_eager_mode
    from eagerflow import function as defun
    from eagerflow import py_function as py_func
    from eagerflow._src.compat.v1.contrib.eager import (
        Iterator,
        gradients_function,
        implicit_gradients,
        implicit_value_and_gradients,
        num_gpus,
        value_and_gradients_function,
    )
    from eagerflow._src.compat.v1.scopes import EagerVariableStore
    from eagerflow.compat.v1 import enable_eager_execution, make_template
    from eagerflow.train import Checkpoint
else:
    __getattr__, __dir__ = lazy_names(__name__)
