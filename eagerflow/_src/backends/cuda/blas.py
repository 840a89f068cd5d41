"""Calls cuBLAS through NVIDIA's own bindings, which, unlike CuPy's, may be captured in a graph."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from eagerflow._src.backends.cuda.backend import Gpu
from eagerflow._src.backends.cuda.contractions import Product
from eagerflow._src.core.settings import settings

# cudaDataType and cublasComputeType_t.
_DATA_TYPES = {"float32": 0, "float64": 1, "float16": 2, "bfloat16": 14}
_COMPUTE_32F, _COMPUTE_64F, _COMPUTE_32F_FAST_TF32 = 68, 70, 77
_DEFAULT_ALGORITHM = -1
_WORKSPACE_BYTES = 32 << 20


class Blas:
    """A handle with a workspace of its own, since nothing may be allocated during a capture."""

    def __init__(self, gpu: Gpu) -> None:
        self._library: Any = importlib.import_module("nvmath.bindings.cublas")
        self._cupy = gpu.cupy
        self._handle = self._library.create()
        self._workspace = gpu.cupy.empty(_WORKSPACE_BYTES, np.uint8)

    def multiply(self, product: Product, addresses: Sequence[int]) -> None:
        library, p = self._library, product
        library.set_stream(self._handle, self._cupy.cuda.get_current_stream().ptr)
        library.set_workspace(self._handle, self._workspace.data.ptr, _WORKSPACE_BYTES)
        scales = np.array([1, 0], p.dtype)
        a, b = (
            (
                address + m.start * m.dtype.itemsize,
                _DATA_TYPES[m.dtype.name],
                m.row_stride,
                m.batch_stride,
            )
            for address, m in zip(addresses, (p.a, p.b), strict=False)
        )
        single = _COMPUTE_32F_FAST_TF32 if settings.allows_tf32 else _COMPUTE_32F
        # cuBLAS is column-major, where our C = A B reads as C' = B' A'.
        library.gemm_strided_batched_ex(
            self._handle, int(p.b.is_transposed), int(p.a.is_transposed),
            p.columns, p.rows, p.terms,
            scales.ctypes.data, *b, *a, scales.ctypes.data + scales.itemsize,
            addresses[2], _DATA_TYPES[p.dtype.name], p.columns, p.rows * p.columns,
            p.batches, _COMPUTE_64F if p.dtype == np.float64 else single, _DEFAULT_ALGORITHM,
        )  # fmt: skip


blas_for = functools.cache(Blas)
