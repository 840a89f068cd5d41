"""`compat.v1.random`. Each draw's nodes are grouped under its name, as in TensorFlow."""

from typing import TYPE_CHECKING

from eagerflow._src.namespaces import lazy_names

if TYPE_CHECKING:
    from eagerflow._src.compat.v1.random import (
        multinomial,
        normal,
        poisson,
        set_random_seed,
        truncated_normal,
        uniform,
    )

__getattr__, __dir__ = lazy_names(__name__, "eagerflow.random")
