"""Matrix products."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from eagerflow._src.core import dtypes, shapes
from eagerflow._src.core.convert import convert_pair
from eagerflow._src.core.dispatch import apply
from eagerflow._src.core.errors import ShapeError
from eagerflow._src.core.forking import blas
from eagerflow._src.core.nest import Composite
from eagerflow._src.core.op import Kind, Op, Spec, Typed, require_dtype
from eagerflow._src.core.overrides import overridden_result
from eagerflow._src.core.shapes import show
from eagerflow._src.core.tensor import Array, Tensor, TensorLike
from eagerflow._src.loops import products
from eagerflow._src.loops.expressions import Expr
from eagerflow._src.loops.fields import Field, Indices
from eagerflow._src.ops.arrays.broadcasting import sum_to_shape
from eagerflow._src.ops.arrays.conversion import cast
from eagerflow._src.ops.arrays.shaping import reshape
from eagerflow._src.ops.math.arithmetic import conj
from eagerflow._src.ops.math.exponentials import widened


def _infer(a: Typed, b: Typed, *, transpose_a: bool, transpose_b: bool) -> Spec:
    dtype = require_dtype(dtypes.NUMBERS, a, b)
    if any(dims is not None and len(dims) < 2 for dims in (a.dims, b.dims)):
        raise ShapeError(f"needs matrices: a is {show(a.dims)}, b is {show(b.dims)}.")
    if a.dims is None or b.dims is None:
        return Spec(None, dtype)
    rows, inner_a = a.dims[-2:][:: -1 if transpose_a else 1]
    inner_b, columns = b.dims[-2:][:: -1 if transpose_b else 1]
    if inner_a != inner_b and None not in (inner_a, inner_b):
        raise ShapeError(f"inner dimensions differ: a is {show(a.dims)}, b is {show(b.dims)}.")
    return Spec((*(shapes.broadcast(a.dims[:-2], b.dims[:-2]) or ()), rows, columns), dtype)


def _matmul(xp: Any, a: Array, b: Array, *, transpose_a: bool, transpose_b: bool) -> Array:
    left, right = a.mT if transpose_a else a, b.mT if transpose_b else b
    with blas.lock:
        if a.dtype.itemsize == 2 and a.dtype.kind not in "iu":
            return (widened(left) @ widened(right)).astype(a.dtype)
        return left @ right


def _lower(
    out: Any, a: Field, b: Field, *, transpose_a: bool, transpose_b: bool, **how: Any
) -> Field:
    def factors(at: Indices, k: Indices) -> tuple[Expr, Expr]:
        batch, row, column = at[:-2], at[-2], at[-1]
        left = (k[0], row) if transpose_a else (row, k[0])
        right = (column, k[0]) if transpose_b else (k[0], column)
        return a.broadcast_at(batch + left), b.broadcast_at(batch + right)

    return products.product(out.dims, a.shape[-2 if transpose_a else -1], factors, a.dtype, **how)


def _by_a(g: Tensor, b: Tensor, a_shape: Any, transpose_a: bool, transpose_b: bool) -> Tensor:
    if transpose_a:
        return sum_to_shape(matmul(conj(b), g, transpose_b, True), a_shape)
    return sum_to_shape(matmul(g, conj(b), False, not transpose_b), a_shape)


def _by_b(g: Tensor, a: Tensor, b_shape: Any, transpose_a: bool, transpose_b: bool) -> Tensor:
    is_shared = isinstance(b_shape, tuple) and len(b_shape) == 2 and 0 not in b_shape
    if is_shared and not transpose_a and (a.ndim or 0) > 2:
        # One long product, instead of a product per batch and their sum.
        inner, columns = b_shape[:: -1 if transpose_b else 1]
        a, g = reshape(a, (-1, inner)), reshape(g, (-1, columns))
    if transpose_b:
        return sum_to_shape(matmul(g, conj(a), True, transpose_a), b_shape)
    return sum_to_shape(matmul(conj(a), g, not transpose_a), b_shape)


def batch_ahead_of_broadcast(
    op: Op, inputs: Sequence[Tensor], batched: Sequence[bool], size: Any, **attrs: Any
) -> Tensor:
    """The batch axis goes ahead of all the axes that broadcast."""
    rank = max(len(x.shape) - has_axis for x, has_axis in zip(inputs, batched, strict=True))
    aligned = [
        x[(slice(None), *[None] * (rank + 1 - len(x.shape)))] if has_axis else x
        for x, has_axis in zip(inputs, batched, strict=True)
    ]
    return apply(op, *aligned, **attrs)


MATMUL = Op(
    "MatMul",
    impl=_matmul,
    infer=_infer,
    gradient=(_by_a, _by_b),
    lower=_lower,
    batch=batch_ahead_of_broadcast,
    attributes={"transpose_a": Kind.FLAG, "transpose_b": Kind.FLAG},
)


def matmul(
    a: TensorLike,
    b: TensorLike,
    transpose_a: bool = False,
    transpose_b: bool = False,
    adjoint_a: bool = False,
    adjoint_b: bool = False,
    a_is_sparse: bool = False,
    b_is_sparse: bool = False,
    output_type: Any = None,
    grad_a: bool = False,
    grad_b: bool = False,
    name: str | None = None,
) -> Tensor:
    """The product of matrices in the last two axes. The other axes broadcast.

    `a_is_sparse`, `b_is_sparse`, `grad_a` and `grad_b` are performance hints, and are ignored.
    """
    if (transpose_a and adjoint_a) or (transpose_b and adjoint_b):
        raise ValueError("an operand cannot be both transposed and adjoint")
    if output_type is not None:
        a, b = cast(a, output_type), cast(b, output_type)
    if isinstance(a, Composite) or isinstance(b, Composite):
        found = overridden_result(matmul, a, b, transpose_a, transpose_b, adjoint_a, adjoint_b)
        if found is not NotImplemented:
            return found  # type: ignore[no-any-return]
    a, b = convert_pair(a, b)
    return apply(
        MATMUL,
        conj(a) if adjoint_a else a,
        conj(b) if adjoint_b else b,
        transpose_a=bool(transpose_a or adjoint_a),
        transpose_b=bool(transpose_b or adjoint_b),
        name=name,
    )
