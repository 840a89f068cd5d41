"""Matrix products by cuBLASLt."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from eagerflow._src.backends.cuda import backend
from eagerflow._src.backends.cuda.libraries.routines import (
    TOLERANCES,
    Noise,
    Prepared,
    Strided,
    called,
    corners,
    plain_product,
)
from eagerflow._src.loops import fields
from eagerflow._src.loops.expressions import FLOAT64
from eagerflow._src.loops.fields import Field

# cudaDataType and cublasComputeType_t.
_DATA_TYPES = {"float32": 0, "float64": 1, "float16": 2, "bfloat16": 14}
_COMPUTE_32F, _COMPUTE_64F, _COMPUTE_32F_FAST_TF32 = 68, 70, 77
_MOST_WORKSPACE_BYTES = 32 << 20


@functools.cache
def _handle(card: Any) -> int:
    return int(backend.library("nvmath.bindings.cublasLt").create())


@dataclass(frozen=True)
class Product:
    """`c = a @ b + bias`, on stacks of matrices. Rows or columns are dense in each; rows in `c`."""

    a: Strided
    b: Strided
    c: Strided
    bias: Strided | None = None  # Of `c`'s type, and added to each row.
    allows_tf32: bool = False

    @property
    def label(self) -> str:
        return f"cuBLASLt's {self.a.dtype} product of {list(self.a.shape)} and {list(self.b.shape)}"

    @property
    def operands(self) -> Sequence[Strided]:
        return [x for x in (self.a, self.b, self.bias) if x is not None]

    @property
    def tolerance(self) -> float:
        return TOLERANCES[
            "TF32"
            if self.allows_tf32
            else self.c.dtype.name
            if self.a.dtype == self.c.dtype
            else "TF32"
        ]

    def samples(self, noise: Noise) -> list[tuple[Field, Field]]:
        buffers = [noise([x.span], x.dtype) for x in self.operands]
        a, b, *bias = (x.within(buffer) for x, buffer in zip(self.operands, buffers, strict=True))
        wanted = fields.pointwise(
            lambda *terms: sum(terms[1:], terms[0]), plain_product(a, b), *bias
        )
        made = self.c.within(called(self, buffers, [self.c])[0])
        return [(corners(made, 4), corners(wanted, 4))]

    def prepared(self, card: Any) -> Prepared:
        """cuBLASLt is column-major, where our C = A B reads as C' = B' A'."""
        blas, handle = backend.library("nvmath.bindings.cublasLt"), _handle(card)
        is_double = self.a.dtype == FLOAT64
        compute = _COMPUTE_32F_FAST_TF32 if self.allows_tf32 else _COMPUTE_32F
        scales = np.array([1, 0], np.float64 if is_double else np.float32)
        plan = blas.matmul_desc_create(
            _COMPUTE_64F if is_double else compute, _DATA_TYPES[scales.dtype.name]
        )
        names = blas.MatmulDescAttribute

        def describe(name: Any, value: Any) -> None:
            _set(blas.matmul_desc_set_attribute, plan, name, value)

        describe(names.TRANSA, np.int32(_is_transposed(self.b)))
        describe(names.TRANSB, np.int32(_is_transposed(self.a)))
        if self.bias is not None:
            describe(names.EPILOGUE, np.uint32(blas.Epilogue.BIAS))
            describe(names.BIAS_POINTER, np.uint64(card.status.address))  # Until there is one.
        of_b, of_a, of_c = (_layout(blas, x) for x in (self.b, self.a, self.c))
        found = self._first_candidate(blas, handle, plan, [of_b, of_a, of_c, of_c])
        workspace = int(found[0].workspace_size)

        def call(addresses: Sequence[int], stream: int) -> None:
            arrays = zip(addresses, [*self.operands, self.c], strict=False)
            a, b, *bias, c = (address + x.first_byte for address, x in arrays)
            if bias:
                describe(names.BIAS_POINTER, np.uint64(bias[0]))
            one, zero = scales.ctypes.data, scales.ctypes.data + scales.itemsize
            blas.matmul(
                handle, plan, one, b, of_b, a, of_a, zero, c, of_c, c, of_c,
                found.ptr, addresses[-1], workspace, stream,
            )  # fmt: skip

        return Prepared(workspace, call)

    def _first_candidate(self, blas: Any, handle: int, plan: int, layouts: Sequence[int]) -> Any:
        wishes, names = blas.matmul_preference_create(), blas.MatmulPreferenceAttribute
        values: dict[Any, Any] = {
            names.MAX_WORKSPACE_BYTES: np.uint64(_MOST_WORKSPACE_BYTES),
            # Partial sums are not to be rounded to a half type.
            names.REDUCTION_SCHEME_MASK: np.uint32(blas.ReductionScheme.COMPUTE_TYPE),
        }
        for letter, x in zip("ABCD", (self.b, self.a, self.c, self.c), strict=True):
            steps = [stride * x.dtype.itemsize for stride in x.strides if stride != 1]
            values[names[f"MIN_ALIGNMENT_{letter}_BYTES"]] = np.uint32(
                math.gcd(16, x.first_byte, *steps)
            )
        for name, value in values.items():
            _set(blas.matmul_preference_set_attribute, wishes, name, value)
        found, count = blas.MatmulHeuristicResult(8), np.zeros(1, np.int32)
        blas.matmul_algo_get_heuristic(
            handle, plan, *layouts, wishes, 8, found.ptr, count.ctypes.data
        )
        blas.matmul_preference_destroy(wishes)
        if not count[0]:
            raise LookupError("it has no algorithm for this")
        return found


def _set(setter: Any, descriptor: int, name: Any, value: Any) -> None:
    array = np.array(value)
    setter(descriptor, name, array.ctypes.data, array.nbytes)


def _is_transposed(matrices: Strided) -> bool:
    return matrices.strides[2] != 1


def _layout(blas: Any, matrices: Strided) -> int:
    (count, *sides), (between, *strides) = matrices.shape, matrices.strides
    along, across = (0, 1) if _is_transposed(matrices) else (1, 0)
    layout = blas.matrix_layout_create(
        _DATA_TYPES[matrices.dtype.name], sides[along], sides[across], strides[across]
    )
    if count > 1:
        names, setter = blas.MatrixLayoutAttribute, blas.matrix_layout_set_attribute
        _set(setter, layout, names.BATCH_COUNT, np.int32(count))
        _set(setter, layout, names.STRIDED_BATCH_OFFSET, np.int64(between))
    return int(layout)
