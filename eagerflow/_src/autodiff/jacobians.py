"""Jacobians: the reverse sweep, run on a whole basis of cotangents at once."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from eagerflow._src.autodiff.custom import CUSTOM_GRADIENT
from eagerflow._src.autodiff.results import UnconnectedGradients
from eagerflow._src.autodiff.sweep import backpropagate, dense
from eagerflow._src.autodiff.vectorizing import map_in_batch
from eagerflow._src.core import shapes
from eagerflow._src.core.context import state
from eagerflow._src.core.convert import as_shape
from eagerflow._src.core.errors import ShapeError, locate
from eagerflow._src.core.tensor import Tensor
from eagerflow._src.ops.arrays.broadcasting import broadcast_to
from eagerflow._src.ops.arrays.creation import one_hot, zeros
from eagerflow._src.ops.arrays.creation import range as arange
from eagerflow._src.ops.arrays.joining import concat, stack
from eagerflow._src.ops.arrays.shaping import expand_dims, reshape, shape_of, size
from eagerflow._src.ops.arrays.transposing import permute


def _joined(*parts: Any) -> Any:
    """Shapes, each a tuple or a tensor, end to end."""
    if all(isinstance(part, tuple) for part in parts):
        return as_shape(sum(parts, ()))
    return concat([part for part in parts if isinstance(part, Tensor) or part], 0)


def _count(shape: Any) -> Any:
    return math.prod(shape) if isinstance(shape, tuple) else size(zeros(shape))


def _basis(shape: Any, target: Tensor) -> Tensor:
    """One tensor of this shape for each of its elements, with a 1 in that element."""
    count = _count(shape)
    rows = one_hot(arange(count), count, dtype=target.dtype)
    return reshape(rows, _joined((count,), shape))


def _gradient_rows(
    uses: list[Any], target: Tensor, seeds: Tensor, sources: set[int], vectorize: bool
) -> dict[int, Tensor]:
    """The gradients for each of `seeds`, stacked."""

    def sweep(seed: Tensor) -> dict[int, Tensor]:
        seed.set_shape(target.shape)
        found = backpropagate(list(uses), [(target.uid, seed)], sources)
        return {uid: dense(gradient) for uid, gradient in found.items()}

    # An eager custom gradient may use its cotangent's value, so it cannot be traced.
    is_traceable = vectorize and not any(use.op is CUSTOM_GRADIENT for use in uses)
    if state.graph is not None or is_traceable or not len(seeds):
        return map_in_batch(sweep, seeds)  # type: ignore[no-any-return]
    rows = [sweep(seed) for seed in seeds]
    return {uid: stack([row[uid] for row in rows]) for uid in rows[0]}


def _shaped(rows: Tensor | None, shape: Any, dims: shapes.Dims, source: Any, fills: bool) -> Any:
    if rows is None and not fills:
        return None
    result = zeros(shape, source.dtype) if rows is None else reshape(rows, shape)
    result.set_shape(dims)
    return result


def jacobians(
    uses: list[Any],
    target: Tensor,
    sources: Sequence[Any],
    wanted: set[int],
    unconnected: UnconnectedGradients,
    vectorize: bool = True,
) -> list[Tensor | None]:
    """For each source, a tensor with the target's axes and then the source's."""
    found = {}
    if target.dtype.is_inexact:
        found = _gradient_rows(uses, target, _basis(shape_of(target), target), wanted, vectorize)
    return [
        _shaped(
            found.get(x.uid),
            _joined(shape_of(target), shape_of(x)),
            None if target.dims is None or x.dims is None else target.dims + x.dims,
            x,
            unconnected is UnconnectedGradients.ZERO,
        )
        for x in sources
    ]


def require_batches(target: Any, source: Any) -> None:
    dims = [x.dims for x in (target, source)]
    too_few_axes = any(each is not None and len(each) < 2 for each in dims)
    if too_few_axes or not shapes.compatible(*[each and each[:1] for each in dims]):
        message = (
            "the target and the source need two or more axes, the first of one length; "
            f"got {shapes.show(target.dims)} and {shapes.show(source.dims)}."
        )
        raise locate(ShapeError(message), "batch_jacobian")


def batch_jacobian(
    uses: list[Any],
    target: Tensor,
    source: Any,
    wanted: set[int],
    unconnected: UnconnectedGradients,
    vectorize: bool,
) -> Tensor | None:
    """The Jacobian of each of the target's rows for the same row of the source."""
    target_shape, source_shape = shape_of(target), shape_of(source)
    rows = None
    if target.dtype.is_inexact:
        basis = _basis(target_shape[1:], target)
        count = shape_of(basis)[:1]
        seeds = broadcast_to(expand_dims(basis, 1), _joined(count, target_shape))
        rows = _gradient_rows(uses, target, seeds, wanted, vectorize).get(source.uid)
    if rows is not None:
        flat = _joined(count, source_shape[:1], (_count(source_shape[1:]),))
        rows = permute(reshape(rows, flat), (1, 0, 2))
    dims = None if target.dims is None or source.dims is None else target.dims + source.dims[1:]
    shape = _joined(target_shape, source_shape[1:])
    return _shaped(rows, shape, dims, source, unconnected is UnconnectedGradients.ZERO)  # type: ignore[no-any-return]
