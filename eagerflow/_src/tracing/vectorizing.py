"""`vectorized_map`, and the graph loop that batching falls back on."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from eagerflow._src.autodiff import batching
from eagerflow._src.autodiff.vectorizing import map_in_batch
from eagerflow._src.core.op import Typed
from eagerflow._src.core.tensor import Tensor
from eagerflow._src.ops.arrays.gathering import gather
from eagerflow._src.tracing.control_flow import Hooks, while_loop
from eagerflow._src.tracing.tensor_array import TensorArray


def vectorized_map(
    fn: Callable[[Any], Any], elems: Any, fallback_to_while_loop: bool = True, warn: bool = True
) -> Any:
    """`fn` of each row of the tensors in `elems`, stacked. A first axis of length 1 broadcasts.

    `fn` is traced once. An op that cannot be batched always runs in a loop, without a warning:
    `fallback_to_while_loop` and `warn` only concern performance, and are ignored.
    """
    return map_in_batch(Hooks.convert(fn), elems)


def graph_loop(
    step: batching.Step, batches: Sequence[Tensor], size: Any, outputs: Sequence[Typed]
) -> list[Tensor]:
    def advance(number: Tensor, arrays: list[TensorArray]) -> tuple[Tensor, list[TensorArray]]:
        results = step([gather(batch, number) for batch in batches])
        return number + 1, [a.write(number, y) for a, y in zip(arrays, results, strict=True)]

    empty = [TensorArray(y.dtype, size, element_shape=y.dims) for y in outputs]
    _, filled = while_loop(lambda number, _: number < size, advance, (0, empty))
    return [array.stack() for array in filled]


batching.Hooks.graph_loop = graph_loop
