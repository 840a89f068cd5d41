"""`tf.xla.experimental`. Every graph is compiled anyway, by eagerflow's own compiler."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from eagerflow._src.core.tensor import Tensor
from eagerflow._src.tracing.function import function


def compile(computation: Callable[..., Any], inputs: Sequence[Any] | None = None) -> Any:
    """`computation(*inputs)` as a traced function. A single tensor comes in a list."""
    result = function(computation)(*inputs or ())
    return (
        [result]
        if isinstance(result, Tensor)
        else list(result)
        if type(result) is tuple
        else result
    )


def jit_scope(
    compile_ops: Any = True, separate_compiled_gradients: bool = False
) -> AbstractContextManager[None]:
    """A performance hint, which is ignored."""
    return nullcontext()
