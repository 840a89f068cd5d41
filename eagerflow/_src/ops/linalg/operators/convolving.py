"""Toeplitz and circulant operators, which multiply by way of Fourier transforms."""

from __future__ import annotations

import math
from typing import Any, ClassVar

from eagerflow._src.core import dtypes
from eagerflow._src.core.convert import convert
from eagerflow._src.core.tensor import Tensor
from eagerflow._src.ops.arrays.conversion import cast
from eagerflow._src.ops.arrays.creation import zeros_like
from eagerflow._src.ops.arrays.joining import concat
from eagerflow._src.ops.arrays.shaping import expand_dims, reshape, shape
from eagerflow._src.ops.linalg.operators.base import LinearOperator
from eagerflow._src.ops.linalg.operators.hints import argument, knowing
from eagerflow._src.ops.linalg.operators.sizes import held, in_one_batch, require_rank, size_at
from eagerflow._src.ops.linalg.products import matrix_transpose
from eagerflow._src.ops.math.arithmetic import abs as magnitude
from eagerflow._src.ops.math.arithmetic import conj
from eagerflow._src.ops.math.exponentials import log
from eagerflow._src.ops.math.reductions import reduce_sum
from eagerflow._src.ops.math.statistics import reduce_prod
from eagerflow._src.ops.signal import fourier


def _as_complex(x: Any) -> Tensor:
    is_wide = x.dtype in (dtypes.float64, dtypes.complex128)
    return cast(x, dtypes.complex128 if is_wide else dtypes.complex64)


class LinearOperatorCirculant(LinearOperator):
    """The circular convolution whose Fourier transform is `spectrum`."""

    _experimental_parameter_ndims_to_matrix_ndims: ClassVar[Any] = {"spectrum": 1}
    block_depth = 1

    def __init__(
        self, spectrum: Any, input_output_dtype: Any = dtypes.complex64, **options: Any
    ) -> None:
        spectrum = require_rank(held(spectrum), self.block_depth, "spectrum")
        is_real = None if spectrum.dtype.is_complex else True
        options = knowing(options, is_square=True, is_self_adjoint=is_real)
        self._start(
            input_output_dtype, options, spectrum=spectrum, input_output_dtype=input_output_dtype
        )

    spectrum = argument("spectrum")

    @property
    def block_shape(self) -> Any:
        return self.spectrum.shape[-self.block_depth :]

    def block_shape_tensor(self) -> Any:
        return shape(self.spectrum)[-self.block_depth :]

    def _sides(self) -> tuple[Any, Any]:
        return (math.prod(size_at(self.spectrum, -1 - n) for n in range(self.block_depth)),) * 2

    def _transformed(self, x: Any, prefix: str) -> Any:
        return getattr(fourier, prefix + ("", "2d", "3d")[self.block_depth - 1])(_as_complex(x))

    def convolution_kernel(self, name: str | None = None) -> Tensor:
        return cast(self._transformed(self.spectrum, "ifft"), self.dtype)

    def _flat(self, x: Any) -> Tensor:
        return reshape(x, concat([shape(x)[: -self.block_depth], [self._sides()[0]]], 0))

    def _filtered(self, x: Any, spectrum: Any, adjoint: bool) -> Tensor:
        columns = matrix_transpose(x)
        blocks = reshape(columns, concat([shape(columns)[:-1], self.block_shape_tensor()], 0))
        blocks = self._transformed(blocks, "fft")
        gains = expand_dims(
            cast(conj(spectrum) if adjoint else spectrum, blocks.dtype), -1 - self.block_depth
        )
        return cast(
            matrix_transpose(self._flat(self._transformed(blocks * gains, "ifft"))), self.dtype
        )

    def _times(self, x: Any, adjoint: bool) -> Any:
        return self._filtered(x, convert(self.spectrum), adjoint)

    def _over(self, rhs: Any, adjoint: bool) -> Any:
        return self._filtered(rhs, 1 / convert(self.spectrum), adjoint)

    def _eigvals(self) -> Any:
        return self._flat(self.spectrum)

    def _singular_values(self) -> Any:
        return magnitude(self._eigvals())

    def _determinant(self) -> Any:
        return cast(reduce_prod(self._eigvals(), -1), self.dtype)

    def _log_abs_determinant(self) -> Any:
        return cast(reduce_sum(log(self._singular_values()), -1), self.dtype)


class LinearOperatorCirculant2D(LinearOperatorCirculant):
    """A circular convolution of vectors that are flattened matrices."""

    _experimental_parameter_ndims_to_matrix_ndims: ClassVar[Any] = {"spectrum": 2}
    block_depth = 2


class LinearOperatorCirculant3D(LinearOperatorCirculant):
    """A circular convolution of vectors that are flattened volumes."""

    _experimental_parameter_ndims_to_matrix_ndims: ClassVar[Any] = {"spectrum": 3}
    block_depth = 3


class LinearOperatorToeplitz(LinearOperator):
    """Constant along each diagonal, with the first column `col` and the first row `row`."""

    _experimental_parameter_ndims_to_matrix_ndims: ClassVar[Any] = {"col": 1, "row": 1}

    def __init__(self, col: Any, row: Any, **options: Any) -> None:
        col, row = require_rank(held(col), 1, "col"), require_rank(held(row), 1, "row")
        if not col.shape[-1:].is_compatible_with(row.shape[-1:]):
            raise ValueError(f"col and row must have one length, got {col.shape} and {row.shape}")
        self._start(col.dtype, knowing(options, is_square=True), col=col, row=row)

    col, row = argument("col"), argument("row")

    def _sides(self) -> tuple[Any, Any]:
        return (size_at(self.col, -1),) * 2

    def _times(self, x: Any, adjoint: bool) -> Any:
        """It is the corner of a circulant operator of twice the size."""
        col, row = in_one_batch([self.col, self.row], 1)
        kernel = concat([col, zeros_like(col[..., :1]), row[..., :0:-1]], -1)
        whole = LinearOperatorCirculant(fourier.fft(_as_complex(kernel)), self.dtype)
        return whole.matmul(concat([x, zeros_like(x)], -2), adjoint)[..., : size_at(col, -1), :]
