"""Softmax, its logarithm and the cross-entropies."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from eagerflow._src.core import dtypes, shapes
from eagerflow._src.core.convert import convert, integer_tensor
from eagerflow._src.core.dispatch import apply
from eagerflow._src.core.errors import InvalidArgumentError, ShapeError, locate
from eagerflow._src.core.op import Kind, Op, Spec, Typed, require_dtype
from eagerflow._src.core.overrides import overridable, valuewise
from eagerflow._src.core.shapes import show
from eagerflow._src.core.tensor import (
    Array,
    Origin,
    SymbolicTensor,
    Tensor,
    TensorLike,
    with_origin,
)
from eagerflow._src.loops import expressions as ex
from eagerflow._src.loops import fields
from eagerflow._src.loops.fields import Field, Indices
from eagerflow._src.ops.arrays.broadcasting import sum_array
from eagerflow._src.ops.arrays.conversion import cast
from eagerflow._src.ops.arrays.creation import one_hot
from eagerflow._src.ops.arrays.shaping import expand_dims, shape_of
from eagerflow._src.ops.batch_rules import same_op
from eagerflow._src.ops.debugging.checks import require
from eagerflow._src.ops.math.arithmetic import add, negative
from eagerflow._src.ops.math.exponentials import LOG, LOG_OF, exp, softplus, widened
from eagerflow._src.ops.math.logic import keep_where
from eagerflow._src.ops.math.reductions import reduce_sum
from eagerflow._src.ops.math.safe_arithmetic import multiply_no_nan

Parts = Callable[[Field, int], tuple[Field, Field, Field]]


def _infer(logits: Typed, *, axis: int) -> Spec:
    if logits.dims is not None:
        shapes.positive_axis(axis, len(logits.dims))
    return Spec(logits.dims, require_dtype(dtypes.FLOATS, logits))


def _array_parts(xp: Any, logits: Array, axis: int) -> tuple[Array, Array, Array]:
    """The logits less their largest, the exponentials of those, and their sum."""
    shifted = widened(logits) - widened(logits).max(axis, keepdims=True, initial=-math.inf)
    weights = xp.exp(shifted)
    return shifted, weights, sum_array(xp, weights, (axis % logits.ndim,), keepdims=True)


def field_parts(logits: Field, axis: int, **how: Any) -> tuple[Field, Field, Field]:
    """The largest logit, the exponentials of the logits less it, and their sum."""
    peak = fields.reduce("max", logits, [axis % logits.rank], keepdims=True, **how)
    weights = fields.pointwise(lambda z, top: ex.exp(z - top), logits, peak)
    return peak, weights, fields.reduce("add", weights, [axis % logits.rank], keepdims=True, **how)


def _softmax(xp: Any, logits: Array, *, axis: int) -> Array:
    _, weights, total = _array_parts(xp, logits, axis)
    return (weights / total).astype(logits.dtype, copy=False)


def _lower_softmax(out: Spec, logits: Field, *, axis: int) -> Field:
    _, weights, total = field_parts(logits, axis)
    return fields.pointwise(lambda w, s: w / s, weights, total, dtype=logits.dtype)


def _log_softmax(xp: Any, logits: Array, *, axis: int) -> Array:
    shifted, _, total = _array_parts(xp, logits, axis)
    return (shifted - xp.log(total)).astype(logits.dtype, copy=False)


def _lower_log_softmax(out: Spec, logits: Field, *, axis: int, parts: Parts = field_parts) -> Field:
    peak, _, total = parts(logits, axis)
    scale = fields.pointwise(ex.log, total)
    return fields.pointwise(lambda z, top, s: z - top - s, logits, peak, scale, dtype=logits.dtype)


# A row of -inf has no probabilities. These rules still give it 0 where nothing depends on it.
def _softmax_gradient(g: Tensor, out: Tensor, axis: int) -> Tensor:
    return multiply_no_nan(out, g - reduce_sum(multiply_no_nan(out, g), axis, keepdims=True))


def _logarithm_gradient(g: Tensor, p: Tensor, axis: int) -> Tensor:
    return g - multiply_no_nan(p, reduce_sum(g, axis, keepdims=True))


SOFTMAX = Op(
    "Softmax",
    impl=_softmax,
    infer=_infer,
    gradient=_softmax_gradient,
    lower=_lower_softmax,
    batch=same_op("axis"),
    attributes={"axis": Kind.INTS},
)
LOG_SOFTMAX = Op(
    "LogSoftmax",
    impl=_log_softmax,
    infer=_infer,
    gradient=lambda g, out, axis: _logarithm_gradient(g, exp(out), axis),
    lower=_lower_log_softmax,
    batch=same_op("axis"),
    attributes={"axis": Kind.INTS},
)
LOG_OF["softmax"] = Op(
    "Log",
    impl=lambda xp, p, logits, *, axis: _log_softmax(xp, logits, axis=axis),
    infer=lambda p, logits, *, axis: Spec(p.dims, p.dtype),
    gradient=_logarithm_gradient,
    lower=lambda out, p, logits, **how: _lower_log_softmax(out, logits, **how),
    batch=same_op("axis"),
    plain=LOG,
    variant="softmax",
    checks_itself=True,
    attributes={"axis": Kind.INTS},
)


@overridable
def softmax(logits: TensorLike, axis: int | None = None, name: str | None = None) -> Tensor:
    """Probabilities in proportion to `exp(logits)` along an axis, by default the last."""
    axis = -1 if axis is None else int(axis)
    z = convert(logits)
    return with_origin(apply(SOFTMAX, z, axis=axis, name=name), Origin("softmax", axis, (z,)))


def log_softmax(logits: TensorLike, axis: int | None = None, name: str | None = None) -> Tensor:
    """The logarithm of `softmax`."""
    return apply(LOG_SOFTMAX, convert(logits), axis=-1 if axis is None else int(axis), name=name)


def softmax_cross_entropy_with_logits(
    labels: TensorLike, logits: TensorLike, axis: int = -1, name: str | None = None
) -> Tensor:
    """The cross-entropy between distributions `labels` and `softmax(logits)`."""
    z = convert(logits)
    targets = cast(labels, z.dtype)
    if targets.dims != z.dims:
        try:
            shapes.broadcast(targets.dims, z.dims)
        except ShapeError:
            message = (
                f"labels are {show(targets.dims)}, but logits are {show(z.dims)}. For class "
                "numbers, use sparse_softmax_cross_entropy_with_logits."
            )
            raise locate(ShapeError(message), "softmax_cross_entropy_with_logits") from None
    return negative(reduce_sum(multiply_no_nan(log_softmax(z, axis), targets), axis), name)


def _infer_sparse(logits: Typed, labels: Typed) -> Spec:
    require_dtype(dtypes.INTEGERS, labels)
    rows = None if logits.dims is None else logits.dims[:-1]
    if logits.dims == () or not shapes.compatible(rows, labels.dims):
        raise ShapeError(
            f"labels need the shape of the logits without its last axis: labels are "
            f"{show(labels.dims)}, logits are {show(logits.dims)}."
        )
    return Spec(shapes.merge(rows, labels.dims), require_dtype(dtypes.FLOATS, logits))


def _sparse(xp: Any, logits: Array, labels: Array) -> Array:
    classes = logits.shape[-1]
    if (is_wrong := (labels < 0) | (labels >= classes)).any():
        raise InvalidArgumentError(f"label {labels[is_wrong][0]} is not in [0, {classes}).")
    shifted, _, total = _array_parts(xp, logits, -1)
    picked = xp.take_along_axis(shifted, labels[..., None].astype(np.intp), -1)
    return (xp.log(total) - picked)[..., 0].astype(logits.dtype, copy=False)


def _lower_sparse(out: Spec, logits: Field, labels: Field, parts: Parts = field_parts) -> Field:
    label_at = fields.index_table(labels, logits.shape[-1])
    peak, _, total = parts(logits, -1)

    def loss(at: Indices) -> ex.Expr:
        return ex.log(total[(*at, 0)]) - (logits[(*at, label_at(at))] - peak[(*at, 0)])

    return fields.tabulate(labels.shape, loss, logits.dtype)


def _sparse_gradient(g: Tensor, logits: Tensor, labels: Tensor) -> Tensor:
    classes = (logits.dims or (None,))[-1] or shape_of(logits)[-1]
    if isinstance(labels, SymbolicTensor):  # A step may leave out the loss, and so its check.
        numbers = cast(labels, dtypes.int64)
        is_valid = (numbers >= 0) & (numbers < cast(classes, dtypes.int64))
        message = "a label among {} is not in [0, {})."
        labels = keep_where(require(is_valid, message, labels, convert(classes)), labels)
    errors = softmax(logits) - one_hot(labels, classes, dtype=g.dtype)
    return multiply_no_nan(errors, expand_dims(g, -1))


SPARSE_CROSS_ENTROPY = Op(
    "SparseSoftmaxCrossEntropyWithLogits",
    impl=_sparse,
    infer=_infer_sparse,
    gradient=(_sparse_gradient, None),
    lower=_lower_sparse,
    batch=same_op(),
)


def sparse_softmax_cross_entropy_with_logits(
    labels: TensorLike, logits: TensorLike, name: str | None = None
) -> Tensor:
    """`-log(softmax(logits))` at each class number in `labels`."""
    return apply(SPARSE_CROSS_ENTROPY, convert(logits), integer_tensor(labels), name=name)


@valuewise
def sigmoid_cross_entropy_with_logits(
    labels: TensorLike, logits: TensorLike, name: str | None = None
) -> Tensor:
    """The cross-entropy between probabilities `labels` and `sigmoid(logits)`, for each element."""
    z = convert(logits)
    y = convert(labels, None, z.dtype)
    if not shapes.compatible(y.dims, z.dims):
        message = f"labels are {show(y.dims)}, but logits are {show(z.dims)}."
        raise locate(ShapeError(message), "sigmoid_cross_entropy_with_logits")
    return two_class_cross_entropy(z, y, 1 - y, name)


def two_class_cross_entropy(z: Tensor, yes: Tensor, no: Tensor, name: str | None) -> Tensor:
    """From a logit and the weight of each class. One of weight 0 adds 0, however unlikely it is."""
    return add(multiply_no_nan(softplus(-z), yes), multiply_no_nan(softplus(z), no), name)
