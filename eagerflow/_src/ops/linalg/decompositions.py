"""Eigenvalues, singular values and QR.

Where a value repeats, its vectors are not unique, and the gradient of a function of them cannot be
recovered from the decomposition. Such a gradient is refused, unless it leaves those vectors out.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from eagerflow._src.core import dtypes
from eagerflow._src.core.convert import as_attribute, convert
from eagerflow._src.core.dispatch import apply, apply_multiple
from eagerflow._src.core.dtypes import DType
from eagerflow._src.core.op import Kind, Spec
from eagerflow._src.core.tensor import Array, Tensor, TensorLike
from eagerflow._src.ops.arrays.conversion import cast
from eagerflow._src.ops.arrays.creation import eye, zeros_like
from eagerflow._src.ops.arrays.joining import concat
from eagerflow._src.ops.arrays.repeating import length_of
from eagerflow._src.ops.debugging.checks import require
from eagerflow._src.ops.linalg.diagonals import diag, diag_part, set_diag
from eagerflow._src.ops.linalg.lapack import epsilon_of, matrix_op
from eagerflow._src.ops.linalg.matmul import matmul
from eagerflow._src.ops.linalg.products import adjoint
from eagerflow._src.ops.linalg.solving import mirrored, solve, solve_from_right, triangle
from eagerflow._src.ops.math.arithmetic import conj, minimum
from eagerflow._src.ops.math.complex_numbers import complex_dtype, real
from eagerflow._src.ops.math.logic import equal, keep_where, not_equal, select
from eagerflow._src.ops.math.reductions import reduce_all, reduce_any, reduce_max
from eagerflow._src.ops.math.safe_arithmetic import divide_no_nan

_TIE_IN_ULPS = 8


class Qr(NamedTuple):
    """Orthonormal columns, and an upper triangular matrix."""

    q: Tensor
    r: Tensor


def _smaller(rows: Any, columns: Any) -> Any:
    return None if None in (rows, columns) else min(rows, columns)


def _is_used(cotangent: Tensor) -> Tensor:
    """Whether each column has a gradient."""
    return reduce_any(not_equal(cotangent, 0), -2)


def _reciprocal_or_refuse(gaps: Tensor, values: Tensor, is_needed: Tensor, fault: str) -> Tensor:
    """`1 / gaps`; but 0 where a gap is within the rounding error of `values` and is not needed."""
    noise = reduce_max(abs(values), -1)[..., None, None] * (_TIE_IN_ULPS * epsilon_of(values.dtype))
    is_tiny = abs(gaps) <= noise
    is_valid = require(
        ~(is_tiny & is_needed), f"the gradient of the vectors is not defined {fault}: {{}}.", values
    )
    return keep_where(is_valid & ~is_tiny, 1 / select(is_tiny, 1, gaps))


def _inverse_gaps(values: Tensor, is_used: Tensor) -> Tensor:
    """`1 / (values[j] - values[i])` in row i and column j, and 0 on the diagonal."""
    is_pair = ~eye(length_of(values, -1), dtype=dtypes.bool_)
    is_needed = is_pair & (is_used[..., None] | is_used[..., None, :])
    return _reciprocal_or_refuse(
        values[..., None, :] - values[..., None], values, is_needed, "where values repeat"
    )


def _leading_columns(
    cotangent: Tensor | None, vectors: Tensor, count: Any, is_full: bool
) -> tuple[Tensor, Tensor]:
    """The cotangent and the vectors, without the arbitrary columns that `full_matrices` adds."""
    g = zeros_like(vectors) if cotangent is None else cotangent
    if not is_full:
        return g, vectors
    message = "the columns that full_matrices adds are not unique, so they have no gradient."
    is_valid = require(reduce_all(equal(g[..., count:], 0)), message)
    return keep_where(is_valid, g[..., :count]), vectors[..., :count]


def _eigh_gradient(g: list[Any], out: list[Tensor]) -> Tensor:
    (by_values, by_vectors), (values, vectors) = g, out
    middle = diag(zeros_like(values) if by_values is None else by_values)
    if by_vectors is not None:
        middle += _inverse_gaps(values, _is_used(by_vectors)) * matmul(
            vectors, by_vectors, adjoint_a=True
        )
    return _folded_down(matmul(vectors, matmul(middle, vectors, adjoint_b=True)))


def _folded_down(g: Tensor) -> Tensor:
    """The gradient for the lower triangle, which stands for both."""
    return set_diag(triangle(g + adjoint(g), True), cast(real(diag_part(g)), g.dtype))


def _eig(xp: Any, a: Array) -> list[Array]:
    values, vectors = xp.linalg.eig(a)
    order = xp.argsort(abs(values) if a.dtype.kind == "c" else values, kind="stable")
    return [
        xp.take_along_axis(values, order, -1),
        xp.take_along_axis(vectors, order[..., None, :], -1),
    ]


def _eig_gradient(g: list[Any], out: list[Tensor], a_dtype: DType) -> Tensor:
    (by_values, by_vectors), (values, vectors) = g, out
    middle = diag(zeros_like(values) if by_values is None else by_values)
    if by_vectors is not None:
        overlap = matmul(vectors, by_vectors, adjoint_a=True)
        # The vectors keep their length, so a pull along one has no effect.
        along = cast(real(diag_part(overlap)), values.dtype)[..., None, :]
        overlap -= matmul(vectors, vectors, adjoint_a=True) * along
        middle += conj(_inverse_gaps(values, _is_used(by_vectors))) * overlap
    return cast(solve(vectors, matmul(middle, vectors, adjoint_b=True), adjoint=True), a_dtype)


def _eigensystem(batch: tuple[Any, ...], n: Any, dtype: DType) -> list[Spec]:
    return [Spec((*batch, n), dtype), Spec((*batch, n, n), dtype)]


_DIVERGED = "the decomposition did not converge. Check the input for NaN and infinity."
EIGH = matrix_op(
    "SelfAdjointEigV2",
    impl=lambda xp, a: xp.linalg.eigh(a),
    outputs=lambda batch, n, _, dtype: _eigensystem(batch, n, dtype),
    gradient=_eigh_gradient,
    is_multiple=True,
    failure=_DIVERGED,
)
EIGVALSH = matrix_op(
    "SelfAdjointEigenvalues",
    impl=lambda xp, a: xp.linalg.eigvalsh(a),
    outputs=lambda batch, n, _, dtype: Spec((*batch, n), dtype),
    gradient=lambda g, a: _eigh_gradient([g, None], list(eigh(a))),
    failure=_DIVERGED,
)
EIG = matrix_op(
    "Eig",
    impl=_eig,
    outputs=lambda batch, n, _, dtype: _eigensystem(batch, n, complex_dtype(dtype)),
    gradient=_eig_gradient,
    is_multiple=True,
    failure=_DIVERGED,
)


def eigh(tensor: TensorLike, name: str | None = None) -> tuple[Tensor, Tensor]:
    """Rising eigenvalues, and eigenvectors as columns, of Hermitian matrices' lower triangles."""
    values, vectors = apply_multiple(EIGH, convert(tensor), name=name)
    return values, vectors


def eigvalsh(tensor: TensorLike, name: str | None = None) -> Tensor:
    """The eigenvalues that `eigh` gives."""
    return apply(EIGVALSH, convert(tensor), name=name)


def eig(tensor: TensorLike, name: str | None = None) -> tuple[Tensor, Tensor]:
    """Complex eigenvalues, and eigenvectors of length 1 as columns.

    The values rise by real part for real matrices, and by magnitude for complex ones.
    """
    values, vectors = apply_multiple(EIG, convert(tensor), name=name)
    return values, vectors


def eigvals(tensor: TensorLike, name: str | None = None) -> Tensor:
    """The eigenvalues that `eig` gives."""
    return eig(tensor, name)[0]


def _svd(xp: Any, a: Array, *, full: bool) -> list[Array]:
    u, s, vh = xp.linalg.svd(a, full)
    return [s, u, vh.mT.conj()]


def _svd_outputs(batch: Any, rows: Any, columns: Any, dtype: DType, *, full: bool) -> list[Spec]:
    count = _smaller(rows, columns)
    sides = [Spec((*batch, n, n if full else count), dtype) for n in (rows, columns)]
    return [Spec((*batch, count), dtype.real_dtype), *sides]


def _svd_gradient(g: list[Any], out: list[Tensor], full: bool) -> Tensor:
    s, count = cast(out[0], out[1].dtype), length_of(out[0], -1)
    (by_u, u), (by_v, v) = [_leading_columns(g[n], out[n], count, full) for n in (1, 2)]
    left = u * (zeros_like(s) if g[0] is None else cast(g[0], s.dtype))[..., None, :]
    if g[1] is None and g[2] is None:
        return matmul(left, v, adjoint_b=True)
    across, down = s[..., None, :], s[..., None]

    def turning_and_leaving(basis: Tensor, by_basis: Tensor) -> tuple[Tensor, Tensor]:
        """The parts of a cotangent that turn the vectors within their span, and that leave it."""
        overlap = matmul(basis, by_basis, adjoint_a=True)
        can_leave = convert(length_of(basis, -2) > count)
        is_needed = _is_used(by_basis)[..., None, :] & can_leave
        scale = _reciprocal_or_refuse(across, s, is_needed, "where a singular value is 0")
        return overlap - adjoint(overlap), keep_where(
            can_leave, (by_basis - basis @ overlap) * scale
        )

    (turn_u, leave_u), (turn_v, leave_v) = (
        turning_and_leaving(u, by_u),
        turning_and_leaving(v, by_v),
    )
    weights = _inverse_gaps(s, _is_used(by_u) | _is_used(by_v))
    middle = divide_no_nan((turn_u * across + down * turn_v) * weights, across + down)
    if s.dtype.is_complex:
        middle += diag(divide_no_nan(diag_part(turn_u), 2 * s))
    return matmul(left + u @ middle + leave_u, v, adjoint_b=True) + matmul(
        u, leave_v, adjoint_b=True
    )


SVD = matrix_op(
    "Svd",
    impl=_svd,
    outputs=_svd_outputs,
    gradient=_svd_gradient,
    is_square=False,
    is_multiple=True,
    failure=_DIVERGED,
    attributes={"full": Kind.FLAG},
)
SINGULAR_VALUES = matrix_op(
    "SingularValues",
    impl=lambda xp, a: xp.linalg.svd(a, compute_uv=False),
    outputs=lambda *parts: _svd_outputs(*parts, full=False)[0],
    gradient=lambda g, a: _svd_gradient([g, None, None], list(svd(a)), False),
    is_square=False,
    failure=_DIVERGED,
)


def svd(
    tensor: TensorLike,
    full_matrices: bool = False,
    compute_uv: bool = True,
    name: str | None = None,
) -> Any:
    """Falling singular values `s`, `u` and `v`, with `u * s @ adjoint(v)` the input; or `s`."""
    if not compute_uv:
        return apply(SINGULAR_VALUES, convert(tensor), name=name)
    return tuple(apply_multiple(SVD, convert(tensor), full=bool(full_matrices), name=name))


def _qr_outputs(batch: Any, rows: Any, columns: Any, dtype: DType, *, full: bool) -> list[Spec]:
    inner = rows if full else _smaller(rows, columns)
    return [Spec((*batch, rows, inner), dtype), Spec((*batch, inner, columns), dtype)]


def _qr_gradient(g: list[Any], out: list[Tensor], full: bool) -> Tensor:
    count = as_attribute(minimum(length_of(out[0], -2), length_of(out[1], -1)))
    by_q, q = _leading_columns(g[0], out[0], count, full)
    r, by_r = [x[..., :count, :] for x in (out[1], zeros_like(out[1]) if g[1] is None else g[1])]
    # The first columns of a wide matrix decide q, and the rest of r is adjoint(q) @ the rest.
    square, by_rest = r[..., :count], by_r[..., count:]
    by_q += q @ matmul(r[..., count:], by_rest, adjoint_b=True)
    middle = matmul(square, by_r[..., :count], adjoint_b=True) - matmul(by_q, q, adjoint_a=True)
    first = solve_from_right(by_q + q @ mirrored(middle), square, lower=False)
    return concat([first, q @ by_rest], -1)


QR = matrix_op(
    "Qr",
    impl=lambda xp, a, *, full: xp.linalg.qr(a, "complete" if full else "reduced"),
    outputs=_qr_outputs,
    gradient=_qr_gradient,
    is_square=False,
    is_multiple=True,
    attributes={"full": Kind.FLAG},
)


def qr(input: TensorLike, full_matrices: bool = False, name: str | None = None) -> Qr:
    """Orthonormal columns `q` and an upper triangular `r` whose product is the input."""
    return Qr(*apply_multiple(QR, convert(input), full=bool(full_matrices), name=name))
