"""The constructor of ops that hand whole matrices to LAPACK, and so run in the interpreter."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from eagerflow._src.core import shapes
from eagerflow._src.core.dispatch import spec_of
from eagerflow._src.core.dtypes import INEXACT, DType
from eagerflow._src.core.errors import InvalidArgumentError, ShapeError
from eagerflow._src.core.forking import blas
from eagerflow._src.core.op import Op, Rule, Spec, Typed, require_dtype
from eagerflow._src.core.shapes import show
from eagerflow._src.core.tensor import Array
from eagerflow._src.ops.batch_rules import same_op
from eagerflow._src.ops.linalg.blas_threads import threads_for
from eagerflow._src.ops.linalg.diagonals import require_matrices
from eagerflow._src.ops.math.exponentials import widened
from eagerflow._src.ops.random.bits import FRACTION_BITS


def matrix_op(
    name: str,
    *,
    impl: Rule,
    outputs: Rule,
    gradient: Any,
    is_square: bool = True,
    is_multiple: bool = False,
    failure: str = "the matrix is not invertible.",
    **record: Any,
) -> Op:
    """An op on the matrices in its first input.

    `outputs(batch, rows, columns, dtype, *other inputs, **attrs)` gives a `Spec`, or a list.
    """

    def infer(a: Typed, *others: Typed, **attrs: Any) -> Any:
        dtype = require_dtype(INEXACT, a, *others)
        require_matrices(a.dims)
        *batch, rows, columns = a.dims or (None, None)
        if is_square:
            if not shapes.compatible((rows,), (columns,)):
                raise ShapeError(f"needs square matrices, but got shape {show(a.dims)}.")
            rows = columns = columns if rows is None else rows
        specs = outputs(tuple(batch), rows, columns, dtype, *others, **attrs)
        if a.dims is not None:
            return specs
        return [Spec(None, s.dtype) for s in specs] if is_multiple else Spec(None, specs.dtype)

    @functools.wraps(impl)  # Gradient rules ask for inputs by the names that `impl` gives them.
    def run(xp: Any, *arrays: Array, **attrs: Any) -> Any:
        specs = infer(*map(spec_of, arrays), **attrs)  # LAPACK trusts the shapes.
        try:
            with blas.lock, threads_for(max(math.prod(a.shape[-2:]) for a in arrays)):
                results = impl(xp, *map(widened, arrays), **attrs)
        except np.linalg.LinAlgError:
            raise InvalidArgumentError(failure) from None
        if not is_multiple:
            return results.astype(specs.dtype.numpy, copy=False)
        return [r.astype(s.dtype.numpy, copy=False) for r, s in zip(results, specs, strict=True)]

    record.setdefault("batch", same_op(is_multiple=is_multiple))
    return Op(name, impl=run, infer=infer, gradient=gradient, **record)


def same_shape(batch: tuple[Any, ...], rows: Any, columns: Any, dtype: DType, **attrs: Any) -> Spec:
    return Spec((*batch, rows, columns), dtype)


def each_matrix(function: Rule, result: Array, *arrays: Array) -> Array:
    """Fill `result` with `function` of each matrix in turn, for routines that take no batch."""
    for at in np.ndindex(result.shape[:-2]) if result.size else ():
        result[at] = function(*[array[at] for array in arrays])
    return result


def epsilon_of(dtype: DType) -> float:
    """The gap between 1 and the next number."""
    return 2.0 ** -FRACTION_BITS[dtype.real_dtype]
