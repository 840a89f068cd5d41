"""The graph loop that batching falls back on. It is here because `while_loop` is."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from eagerflow.autodiff import batching
from eagerflow.core.op import Typed
from eagerflow.core.tensor import Tensor
from eagerflow.ops.gathering import gather
from eagerflow.tracing.control_flow import while_loop
from eagerflow.tracing.tensor_array import TensorArray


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
