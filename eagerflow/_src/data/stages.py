"""The op that makes a plan from tensors, so that datasets can be built inside graphs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from eagerflow._src.core import dtypes, shapes
from eagerflow._src.core.convert import convert
from eagerflow._src.core.dispatch import apply
from eagerflow._src.core.errors import DTypeError, ShapeError, locate
from eagerflow._src.core.op import Kind, Op, Spec
from eagerflow._src.core.partial_values import static_value
from eagerflow._src.core.tensor import Array, Tensor, TensorLike
from eagerflow._src.data.functions import Bound, Traced
from eagerflow._src.data.plans import Cursor, Plan, boxed
from eagerflow._src.data.structure import HANDLE, Handled


class Tensors(NamedTuple):
    """An argument that a stage gets as a list of arrays."""

    tensors: Sequence[Tensor]


def scalar(value: TensorLike, role: str, dtype: dtypes.DType = dtypes.int64) -> Any:
    """An argument that a stage gets as a Python value: that now, or else a symbolic tensor."""
    if isinstance(value, float) and value.is_integer() and dtype.is_integer:
        value = int(value)
    tensor = convert(value, None, dtype)
    if tensor.dtype.kind.replace("u", "i") != dtype.kind:
        raise locate(DTypeError(f"{role} must be {dtype.name}, got {tensor.dtype.name}."))
    if not shapes.compatible(tensor.dims, ()):
        raise locate(ShapeError(f"{role} must be a scalar, got shape {tensor.shape}."))
    known = static_value(tensor)
    return tensor if known is None else known.item()


def _item(arrays: Sequence[Array]) -> Any:
    return arrays[0].item()


def _binding(argument: Any) -> tuple[Sequence[Tensor], Callable[[Sequence[Array]], Any]]:
    """The op's inputs for an argument, and what makes its value from their arrays."""
    if isinstance(argument, Handled):
        return argument.components(), _item
    if isinstance(argument, Tensor):
        return [argument], _item
    if isinstance(argument, Tensors):
        return argument.tensors, list
    if isinstance(argument, Traced):
        return argument.captured, partial(Bound, argument)
    return [], lambda arrays: argument


def _make_plan(xp: Any, *arrays: Array, build: Callable[..., Plan], binders: Any) -> Array:
    remaining: Iterator[Array] = iter(arrays)
    return boxed(build(*[bind([next(remaining) for _ in range(n)]) for n, bind in binders]))


MAKE_DATASET = Op(
    "Dataset",
    impl=_make_plan,
    infer=lambda *inputs, **attrs: HANDLE,
    checks_itself=True,
    attributes={"build": Kind.OTHER, "binders": Kind.OTHER},
)
CARDINALITY = Op(
    "DatasetCardinality",
    impl=lambda xp, dataset: np.array(dataset.item().size, np.int64),
    infer=lambda dataset: Spec((), dtypes.int64),
)


def plan_tensor(stage: type[Cursor] | Callable[..., Plan], *arguments: Any) -> Tensor:
    """The handle of a stage's plan. In place of its class, a function may make the plan."""
    bindings = list(map(_binding, arguments))
    inputs = [tensor for tensors, _ in bindings for tensor in tensors]
    build = partial(Plan, stage) if isinstance(stage, type) else stage
    binders = tuple([(len(tensors), bind) for tensors, bind in bindings])
    return apply(MAKE_DATASET, *inputs, build=build, binders=binders)
