"""Transposes of matrices, and products with vectors."""

from __future__ import annotations

from eagerflow._src.core.convert import convert, convert_pair
from eagerflow._src.core.dispatch import apply
from eagerflow._src.core.op import Op
from eagerflow._src.core.overrides import overridable
from eagerflow._src.core.shapes import Dims
from eagerflow._src.core.tensor import Tensor, TensorLike
from eagerflow._src.loops import fields
from eagerflow._src.ops.arrays.joining import stack, unstack
from eagerflow._src.ops.arrays.shaping import expand_dims, squeeze
from eagerflow._src.ops.batch_rules import same_op
from eagerflow._src.ops.families import rearrangement
from eagerflow._src.ops.linalg.diagonals import require_matrices
from eagerflow._src.ops.linalg.matmul import matmul
from eagerflow._src.ops.math.arithmetic import conj


def _swapped(dims: Dims) -> Dims:
    require_matrices(dims)
    return dims and (*dims[:-2], dims[-1], dims[-2])


# Not `transpose`, so that the rank need not be known.
MATRIX_TRANSPOSE: Op = rearrangement(
    "MatrixTranspose",
    impl=lambda xp, x: x.mT,
    dims=_swapped,
    lower=lambda out, x: fields.view(x, out.dims, lambda at: (*at[:-2], at[-1], at[-2])),
    gradient=lambda g: matrix_transpose(g),
    batch=same_op(),
)


def matrix_transpose(
    a: TensorLike, name: str | None = "matrix_transpose", conjugate: bool = False
) -> Tensor:
    """Swap the last two axes."""
    return apply(MATRIX_TRANSPOSE, conj(a) if conjugate else convert(a), name=name)


@overridable
def adjoint(matrix: TensorLike, name: str | None = None) -> Tensor:
    """The conjugate transpose of each matrix."""
    return matrix_transpose(matrix, name, conjugate=True)


def matvec(
    a: TensorLike,
    b: TensorLike,
    transpose_a: bool = False,
    adjoint_a: bool = False,
    a_is_sparse: bool = False,
    b_is_sparse: bool = False,
    name: str | None = None,
) -> Tensor:
    """Matrices times vectors. `a_is_sparse` and `b_is_sparse` are hints, and are ignored."""
    a, b = convert_pair(a, b)
    return squeeze(matmul(a, expand_dims(b, -1), transpose_a, adjoint_a=adjoint_a), -1, name)


def cross(a: TensorLike, b: TensorLike, name: str | None = None) -> Tensor:
    """The cross product of vectors of length 3 in the last axis."""
    u, v = [unstack(x, 3, -1) for x in convert_pair(a, b)]
    return stack([u[n - 2] * v[n - 1] - u[n - 1] * v[n - 2] for n in range(3)], -1, name or "Cross")
