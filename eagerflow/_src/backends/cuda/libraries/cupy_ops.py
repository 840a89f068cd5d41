"""The ops without a generated kernel that CuPy runs on the card. All others go to the host.

A routine takes CuPy and the arrays. It gives None to leave the op to the host, which it does for
input that fails, so that the error is the same on every device.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from eagerflow._src.backends.cuda import backend
from eagerflow._src.core.op import Op, Rule, Spec
from eagerflow._src.ops.math.exponentials import widened

# Those whose `impl` CuPy can run as it is; most of them on complex numbers only, as kernels cannot.
AS_THEY_ARE = frozenset({
    "Abs", "AddV2", "BroadcastTo", "Cast", "Complex", "ConcatV2", "Conj", "Exp", "Imag", "MatMul",
    "MatrixTranspose", "Mul", "Neg", "Pack", "Real", "RealDiv", "Sub", "Where",
})  # fmt: skip


def _order(cupy: Any, x: Any, *, count: int | None = None, descending: bool) -> Any:
    """Stable, with NaN as the largest."""
    keys = x if x.dtype.kind in "iu" else widened(x)
    if descending:
        return (x.shape[-1] - 1 - cupy.argsort(keys[..., ::-1], -1)[..., ::-1])[..., :count]
    return cupy.argsort(keys, -1)[..., :count]


def _sort(cupy: Any, x: Any, *, descending: bool) -> Any:
    return cupy.take_along_axis(x, _order(cupy, x, descending=descending), -1)


def _scan(name: str, first: int) -> Rule:
    def scan(cupy: Any, x: Any, *, axis: Any, exclusive: bool, reverse: bool) -> Any:
        if not isinstance(axis, int):
            return None
        rows = cupy.moveaxis(x, axis, -1)[..., :: -1 if reverse else 1]
        rows = rows if x.dtype.kind in "iu" else widened(rows)
        if exclusive:
            rows = cupy.concatenate([cupy.full_like(rows[..., :1], first), rows[..., :-1]], -1)
        totals = getattr(cupy, name)(rows, -1)
        return cupy.moveaxis(totals[..., :: -1 if reverse else 1], -1, axis)

    return scan


def _fft(cupy: Any, x: Any, *, axes: tuple[int, ...], inverse: bool, norm: str) -> Any:
    return (cupy.fft.ifftn if inverse else cupy.fft.fftn)(x, None, axes, norm)


def _irfft(cupy: Any, x: Any, *, length: int, norm: str) -> Any:
    """cuFFT leaves the result open unless the frequencies that have to be real are."""
    spectrum = x[..., : length // 2 + 1].copy()
    for place in [0, *[length // 2] * (length % 2 == 0 and length // 2 < spectrum.shape[-1])]:
        spectrum[..., place] = spectrum[..., place].real
    return cupy.fft.irfft(spectrum, length, norm=norm)


def _on_matrices(function: Callable[..., Any]) -> Rule:
    def routine(cupy: Any, *matrices: Any, **attrs: Any) -> Any:
        wide = list(map(widened, matrices))
        if not all(cupy.isfinite(x).all() for x in wide):
            return None
        batch = np.broadcast_shapes(*[x.shape[:-2] for x in wide])
        stacks = [cupy.broadcast_to(x, batch + x.shape[-2:]).copy(order="C") for x in wide]
        try:
            with backend.library("cupyx").errstate(linalg="raise"):
                return function(cupy, *stacks, **attrs)
        except np.linalg.LinAlgError:
            return None

    return routine


def _triangular_solve(cupy: Any, matrix: Any, rhs: Any, *, lower: bool) -> Any:
    if not cupy.diagonal(matrix, 0, -2, -1).all():
        return None
    return backend.library("cupyx.scipy.linalg").solve_triangular(matrix, rhs, lower=lower)


def _svd(cupy: Any, a: Any, *, full: bool) -> list[Any]:
    u, s, vh = cupy.linalg.svd(a, full)
    return [s, u, vh.swapaxes(-1, -2).conj()]


_MATRIX_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "Cholesky": lambda cupy, a: cupy.linalg.cholesky(a),
    "LogMatrixDeterminant": lambda cupy, a: cupy.linalg.slogdet(a),
    "MatrixDeterminant": lambda cupy, a: cupy.linalg.det(a),
    "MatrixInverse": lambda cupy, a: cupy.linalg.inv(a),
    "MatrixSolve": lambda cupy, a, b: cupy.linalg.solve(a, b),
    "MatrixTriangularSolve": _triangular_solve,
    "Qr": lambda cupy, a, *, full: cupy.linalg.qr(a, "complete" if full else "reduced"),
    "SelfAdjointEigV2": lambda cupy, a: cupy.linalg.eigh(a),
    "SelfAdjointEigenvalues": lambda cupy, a: cupy.linalg.eigvalsh(a),
    "SingularValues": lambda cupy, a: cupy.linalg.svd(a, compute_uv=False),
    "Svd": _svd,
}
ROUTINES: dict[str, Rule] = {
    "ArgSort": _order,
    "Sort": _sort,
    "Cumsum": _scan("cumsum", 0),
    "Cumprod": _scan("cumprod", 1),
    "FFTND": _fft,
    "RFFT": lambda cupy, x, *, norm: cupy.fft.rfft(x, norm=norm),
    "IRFFT": _irfft,
    **{name: _on_matrices(function) for name, function in _MATRIX_FUNCTIONS.items()},
}


def routine_for(op: Op, specs: Sequence[Spec]) -> Rule | None:
    """Given the types of its inputs and outputs."""
    if op.takes_device_arrays:
        return op.impl
    dtypes = {spec.dtype.name for spec in specs}
    if "string" in dtypes or not op.is_registered:
        return None
    if op.identifier in AS_THEY_ARE:
        return None if "bfloat16" in dtypes else op.impl  # CuPy widens it in some functions.
    return ROUTINES.get(op.identifier)
