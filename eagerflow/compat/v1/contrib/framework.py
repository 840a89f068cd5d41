"""`contrib.framework`."""

from typing import TYPE_CHECKING

from eagerflow._src.namespaces import lazy_names

if TYPE_CHECKING:
    from eagerflow import argsort, nest, sort
    from eagerflow._src.compat.v1.contrib.arg_scopes import add_arg_scope, arg_scope
    from eagerflow.compat.v1.train import (
        get_global_step,
        get_or_create_global_step,
        init_from_checkpoint,
    )
    from eagerflow.train import list_variables, load_variable
else:
    __getattr__, __dir__ = lazy_names(__name__)
