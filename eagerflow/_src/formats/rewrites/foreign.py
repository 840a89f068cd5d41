"""What rewrites are made with: nodes that stand for TensorFlow's own, and a few shape helpers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import eagerflow as tf
from eagerflow._src.core.convert import integer_tensor
from eagerflow._src.core.dispatch import apply_multiple
from eagerflow._src.core.dtypes import DType
from eagerflow._src.core.op import Effect, Op, Spec
from eagerflow._src.core.tensor import Tensor
from eagerflow._src.formats.tensorflow_types.definitions import definition_of

REWRITES: dict[str, Callable[..., Any]] = {}  # By the identifier of our op.
_Function = TypeVar("_Function", bound=Callable[..., Any])


def rewrites(*identifiers: str) -> Callable[[_Function], _Function]:
    def register(function: _Function) -> _Function:
        REWRITES.update(dict.fromkeys(identifiers, function))
        return function

    return register


def _only_written(xp: Any, *inputs: Any, **attrs: Any) -> None:
    raise NotImplementedError("this node is only written to a file")


# It has an effect so that it is kept in order, and no value is worked out from it while tracing.
FOREIGN = Op(
    "Foreign",
    impl=_only_written,
    infer=lambda *inputs, specs, **attrs: specs,
    effect=Effect.CHECK,
    is_registered=False,
)


def raw(type: str, /, *inputs: Any, dims: Any = None, **attrs: Any) -> Any:
    """A node of this type, whose one output has these `dims`. An input may be a list."""
    definition, flat = definition_of(type), []
    for argument, given in zip(definition.inputs, inputs, strict=True):
        fixed = None if argument.type in definition.kinds else argument.type
        tensors = [_converted(x, fixed) for x in (given if argument.count is not None else [given])]
        if argument.count is not None:
            listed = len(tensors) if argument.count else [tensor.dtype for tensor in tensors]
            attrs[argument.count or argument.type] = listed
        flat += tensors
    attrs = definition.completed([tensor.dtype for tensor in flat], attrs)
    kinds = definition.dtypes(definition.outputs, attrs)
    specs = [Spec(dims, kind if isinstance(kind, DType) else tf.int32) for kind in kinds]
    outputs = apply_multiple(FOREIGN, *flat, type=type, attrs=attrs, specs=specs)
    grouped = definition.grouped_outputs(outputs, attrs)
    return grouped[0] if len(grouped) == 1 else grouped or None


def _converted(value: Any, dtype: str | None) -> Tensor:
    if dtype in (None, "resource"):
        return tf.convert_to_tensor(value)
    return tf.cast(integer_tensor(value) if dtype.startswith("int") else value, dtype)


def longs(value: Any) -> Tensor:
    """An integer attribute, late or not, as an int64 tensor."""
    return tf.cast(integer_tensor(value), tf.int64)


def sizes(x: Tensor) -> Tensor:
    return tf.shape(x, tf.int64)


def joined(*parts: Any) -> Tensor:
    """Vectors of sizes, as one."""
    return tf.concat([longs(part) for part in parts], 0)


def counting(count: Any) -> Any:
    return raw(
        "Range", longs(0), longs(count), longs(1), dims=(count if isinstance(count, int) else None,)
    )


def positions(x: Tensor) -> Tensor:
    """The number of each element, in its place."""
    return tf.reshape(counting(tf.size(x, tf.int64)), sizes(x))


def as_rows(x: Tensor, axes: int = 1) -> Tensor:
    """With all axes before the last `axes` joined into one."""
    return tf.reshape(x, joined([tf.reduce_prod(sizes(x)[:-axes])], sizes(x)[-axes:]))


def along_last_axis(
    x: Tensor, axis: Any, work: Callable[[Tensor], Tensor], is_undone: bool = True
) -> Tensor:
    """`work` on `x` with `axis` and the last one swapped, and then swapped back."""
    if isinstance(axis, int) and axis in (-1, (x.ndim or 0) - 1):
        return work(x)
    last = longs(tf.rank(x)) - 1
    axes, own = counting(last + 1), longs(axis) % (last + 1)
    swap = tf.where(tf.equal(axes, own), last, tf.where(tf.equal(axes, last), own, axes))
    result = work(tf.transpose(x, swap))
    return tf.transpose(result, swap) if is_undone else result
