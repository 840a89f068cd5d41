"""NumPy's functions written in ops, for arguments that are tracked or symbolic.

Each takes the NumPy parameters that it supports. A call with others goes to NumPy itself.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy

from eagerflow._src.core import dtypes, shapes
from eagerflow._src.core.convert import convert, convert_all, convert_pair
from eagerflow._src.core.errors import ShapeError, locate
from eagerflow._src.core.tensor import Tensor
from eagerflow._src.ops.arrays import joining, shaping
from eagerflow._src.ops.arrays.broadcasting import broadcast_to
from eagerflow._src.ops.arrays.casts import bitcast
from eagerflow._src.ops.arrays.conversion import cast, identity, is_tensor
from eagerflow._src.ops.arrays.creation import range as counting
from eagerflow._src.ops.arrays.creation import zeros_like
from eagerflow._src.ops.arrays.gathering import gather
from eagerflow._src.ops.arrays.grids import broadcast_dynamic_shape
from eagerflow._src.ops.arrays.masking import where
from eagerflow._src.ops.arrays.padding import pad
from eagerflow._src.ops.arrays.repeating import repeat, reverse, roll, tile
from eagerflow._src.ops.arrays.transposing import permute
from eagerflow._src.ops.linalg import einsum, norms, products, solving
from eagerflow._src.ops.linalg.diagonals import diag, diag_part
from eagerflow._src.ops.linalg.matmul import matmul
from eagerflow._src.ops.math import (
    arithmetic,
    bitwise,
    complex_numbers,
    exponentials,
    logic,
    reductions,
    rounding,
    safe_arithmetic,
    scans,
    sorting,
    statistics,
    trigonometry,
)

np: Any = numpy  # Or mypy spends minutes on a common type for the keys of `IN_OPS`.


def _matmul(a: Any, b: Any) -> Tensor:
    a, b = convert_pair(a, b)
    product = matmul(a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b)
    added = [axis for axis, x in ((-2, a), (-1, b)) if x.ndim == 1]
    return shaping.squeeze(product, added) if added else product


def _dot(a: Any, b: Any) -> Tensor:
    a, b = convert_pair(a, b)
    if 0 in (a.ndim, b.ndim):
        return arithmetic.multiply(a, b)
    return einsum.tensordot(a, b, [[len(a.shape) - 1], [max(len(b.shape) - 2, 0)]])


def _flat(a: Any) -> Tensor:
    return shaping.reshape(a, -1)


def _outer(a: Any, b: Any) -> Tensor:
    a, b = convert_pair(a, b)
    return _flat(a)[:, None] * _flat(b)


def _paired(a: Any, b: Any) -> Tensor:
    """Both, broadcast, along a new first axis."""
    a, b = convert_pair(a, b)
    shape = shaping.shape_of(a + b)
    return joining.stack([broadcast_to(a, shape), broadcast_to(b, shape)])


def _fractional(a: Any) -> Tensor:
    x = convert(a)
    return x if x.dtype.is_inexact else cast(x, dtypes.float64)


def _countable(a: Any) -> Tensor:
    x = convert(a)
    return cast(x, dtypes.int64) if x.dtype.is_bool else x


def _reduction(function: Callable[..., Tensor], prepare: Callable[..., Tensor] = convert) -> Any:
    return lambda a, axis=None, *, keepdims=False: function(prepare(a), axis, keepdims)


def _spread(function: Callable[..., Tensor], power: float) -> Any:
    def spread(a: Any, axis: Any = None, *, ddof: int = 0, keepdims: bool = False) -> Tensor:
        result = function(_fractional(a), axis, keepdims)
        if not ddof:
            return result
        count = cast(shaping.size(a) // shaping.size(result), result.dtype)
        return result * (count / (count - ddof)) ** power

    return spread


def _along(function: Callable[..., Tensor], default: int | None = None) -> Any:
    """As in NumPy, no axis means the flattened array."""
    return lambda a, axis=default: function(_flat(a), 0) if axis is None else function(a, axis)


def _clip(a: Any, a_min: Any = None, a_max: Any = None) -> Tensor:
    raised = convert(a) if a_min is None else arithmetic.maximum(a, a_min)
    return raised if a_max is None else arithmetic.minimum(raised, a_max)


def _swapaxes(a: Any, axis1: int, axis2: int) -> Tensor:
    order = list(range(len(a.shape)))
    order[axis1], order[axis2] = order[axis2], order[axis1]
    return permute(convert(a), order)


def _diff(a: Any, n: int = 1, axis: int = -1) -> Any:
    before = (slice(None),) * shapes.positive_axis(axis, len(a.shape))
    for _ in range(n):
        a = a[*before, 1:] - a[*before, :-1]
    return a


def _at_least(rank: int, values: Any) -> list[Tensor]:
    return [x[(None,) * (rank - len(x.shape))] for x in convert_all(values)]


def _hstack(tup: Any) -> Tensor:
    parts = _at_least(1, tup)
    return joining.concat(parts, 0 if parts[0].ndim == 1 else 1)


def _tile(a: Any, reps: Any) -> Tensor:
    counts = np.atleast_1d(reps).tolist()
    (x,) = _at_least(len(counts), [a])
    return tile(x, [1] * (len(x.shape) - len(counts)) + counts)


def _roll(a: Any, shift: Any, axis: Any = None) -> Tensor:
    if axis is None:
        return shaping.reshape(roll(_flat(a), shift, 0), shaping.shape_of(a))
    shifts, axes = np.broadcast_arrays(shift, axis)
    return roll(a, shifts, axes)


def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Tensor:
    if axis is None and ord is not None and x.ndim == 2:
        axis = (0, 1)
    return norms.norm(x, "euclidean" if ord in (None, "fro") else ord, axis, keepdims)


def _solve(a: Any, b: Any) -> Tensor:
    a, b = convert_pair(a, b)
    return solving.solve(a, b[:, None])[..., 0] if b.ndim == 1 else solving.solve(a, b)


def _moveaxis(a: Any, source: Any, destination: Any) -> Tensor:
    order = np.moveaxis(np.empty(range(len(a.shape))), source, destination).shape
    return permute(convert(a), list(order))


def _take(a: Any, indices: Any, axis: int | None = None) -> Tensor:
    a, places = convert(a) if axis is not None else _flat(a), convert(indices)
    length = cast(shaping.shape(a)[axis or 0], places.dtype)
    return gather(a, where(places < 0, places + length, places), axis=axis or 0)


def _take_along_axis(arr: Any, indices: Any, axis: int = -1) -> Tensor:
    rows, places = (_moveaxis(convert(x), axis, -1) for x in (arr, indices))
    batch = shaping.shape(rows[..., :1] + cast(places[..., :1], rows.dtype))[:-1]
    rows, places = (
        broadcast_to(x, joining.concat([batch, shaping.shape(x)[-1:]], 0)) for x in (rows, places)
    )
    places = where(places < 0, places + cast(shaping.shape(rows)[-1], places.dtype), places)
    return _moveaxis(gather(rows, places, batch_dims=len(rows.shape) - 1), -1, axis)


def _split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    if not np.ndim(indices_or_sections):
        return joining.split(ary, int(indices_or_sections), axis)
    before = (slice(None),) * shapes.positive_axis(axis, len(ary.shape))
    return [
        ary[*before, start:stop]
        for start, stop in itertools.pairwise([0, *indices_or_sections, None])
    ]


def _pad(array: Any, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0) -> Tensor:
    widths = np.broadcast_to(pad_width, (len(array.shape), 2)).tolist()
    return pad(array, widths, mode.upper(), constant_values)


def _diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    return diag_part(_moveaxis(a, (axis1, axis2), (-2, -1)), k=offset)


def _triangle(keeps: Callable[..., Tensor]) -> Any:
    def triangle(m: Any, k: int = 0) -> Tensor:
        rows, columns = (counting(shaping.shape(m)[axis]) for axis in (-2, -1))
        return where(keeps(columns - rows[:, None], k), m, zeros_like(m))

    return triangle


def _isclose(a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8) -> Any:
    a, b = map(_fractional, convert_pair(a, b))
    return logic.equal(a, b) | ((abs(a - b) <= atol + rtol * abs(b)) & rounding.is_finite(abs(b)))


def _round(a: Any, decimals: int = 0) -> Tensor:
    return rounding.round(a * 10**decimals) / 10**decimals if decimals else rounding.round(a)


def _at_least_3d(a: Any) -> Tensor:
    (x,) = _at_least(2, [a])
    return x if len(x.shape) > 2 else x[..., None]


def _average(a: Any, axis: Any = None, weights: Any = None, *, keepdims: bool = False) -> Tensor:
    if weights is None:
        return reductions.reduce_mean(_fractional(a), axis, keepdims)
    x, shares = convert(a), convert(weights if is_tensor(weights) else np.asarray(weights))
    dtype = np.result_type(_fractional(x).dtype.numpy, shares.dtype.numpy)
    x, shares = cast(x, dtype), cast(shares, dtype)
    if shares.ndim == 1 and x.ndim != 1 and axis is not None:
        shares = _moveaxis(_at_least(len(x.shape), [shares])[0], -1, axis)
    elif shares.ndim != x.ndim:
        raise locate(ShapeError("the weights must have the array's shape, or lie along `axis`."))
    total = reductions.reduce_sum(broadcast_to(shares, shaping.shape_of(x)), axis, keepdims)
    return reductions.reduce_sum(x * shares, axis, keepdims) / total


def _without_nans(a: Any, neutral: int) -> Tensor:
    x = _countable(a)
    return where(logic.equal(x, x), x, neutral)


def _nanmean(a: Any, axis: Any = None, *, keepdims: bool = False) -> Tensor:
    x = _fractional(a)
    count = reductions.reduce_sum(cast(logic.equal(x, x), dtypes.int64), axis, keepdims)
    return reductions.reduce_sum(_without_nans(x, 0), axis, keepdims) / cast(count, x.dtype)


def _ptp(x: Tensor, axis: Any, keepdims: bool) -> Tensor:
    return reductions.reduce_max(x, axis, keepdims) - reductions.reduce_min(x, axis, keepdims)


def _kron(a: Any, b: Any) -> Tensor:
    a, b = convert_pair(a, b)
    rank = max(len(a.shape), len(b.shape))
    a, b = _at_least(rank, [a, b])
    sizes = [m * n for m, n in zip(shaping.shape_of(a), shaping.shape_of(b), strict=True)]
    return shaping.reshape(a[(slice(None), None) * rank] * b[(None, slice(None)) * rank], sizes)


def _cross(a: Any, b: Any) -> Tensor:
    both = _paired(a, b)
    return products.cross(both[0], both[1])


def _rot90(m: Any, k: int = 1, axes: Any = (0, 1)) -> Tensor:
    for _ in range(k % 4):
        m = _swapaxes(reverse(m, [axes[1]]), *axes)
    return convert(m)


def _append(arr: Any, values: Any, axis: int | None = None) -> Tensor:
    parts = convert_pair(arr, values)
    return joining.concat(list(map(_flat, parts) if axis is None else parts), axis or 0)


def _polyval(p: Any, x: Any) -> Tensor:
    p, x = convert_pair(p, x)
    return safe_arithmetic.polyval([zeros_like(x), *joining.unstack(p)], x)


def _sinc(x: Any) -> Tensor:
    angle = math.pi * _fractional(x)
    is_zero = logic.equal(angle, 0)
    safe = where(is_zero, 1, angle)
    return where(is_zero, 1, trigonometry.sin(safe) / safe)


def _signbit(x: Any) -> Tensor:
    wide = cast(x, dtypes.float64)
    return bitcast(wide, dtypes.int64) < 0


def _cbrt(x: Any) -> Tensor:
    """A step of Newton's method makes up for the rounding of a third."""
    x = _fractional(x)
    rough = abs(x) ** (1 / 3)
    is_plain = rounding.is_finite(rough) & (rough > 0)
    safe = where(is_plain, rough, 1)
    root = where(is_plain, safe - (safe - abs(x) / safe / safe) / 3, rough)
    return where(_signbit(x), -root, root)


def _fix(x: Any) -> Tensor:
    x = convert(x)
    return where(x < 0, rounding.ceil(x), arithmetic.floor(x)) if x.dtype.is_floating else x


def _float_power(x1: Any, x2: Any) -> Tensor:
    is_complex = any(convert(x).dtype.is_complex for x in (x1, x2))
    dtype = dtypes.complex128 if is_complex else dtypes.float64
    return exponentials.pow(cast(x1, dtype), cast(x2, dtype))


def _heaviside(x1: Any, x2: Any) -> Tensor:
    x, at_zero = convert_pair(x1, x2)
    return where(logic.equal(x, 0), at_zero, where(x < 0, 0, where(x > 0, 1, x)))


def _on_bits(of_integers: Callable[..., Tensor], of_bools: Callable[..., Tensor]) -> Any:
    def on_bits(*operands: Any) -> Tensor:
        tensors = convert_all(operands)
        return (of_bools if tensors[0].dtype.is_bool else of_integers)(*tensors)

    return on_bits


def _gcd(x1: Any, x2: Any) -> Tensor:
    """Euclid's algorithm, for as many steps as Fibonacci's numbers, its worst case, would take."""
    a, b = map(abs, convert_pair(x1, x2))
    for _ in range(a.dtype.size * 12):
        is_done = logic.equal(b, 0)
        a, b = where(is_done, a, b), a % where(is_done, 1, b)
    return a


def _lcm(x1: Any, x2: Any) -> Tensor:
    a, b = convert_pair(x1, x2)
    return abs(a) // arithmetic.maximum(_gcd(a, b), 1) * abs(b)


def _vander(x: Any, N: int | None = None, increasing: bool = False) -> Tensor:
    x = cast(x, dtypes.int64) if x.dtype.is_integer else x
    length = shaping.shape_of(x)[0]
    columns = broadcast_to(x[:, None], [length, length if N is None else N])
    powers = scans.cumprod(columns, 1, exclusive=True)
    return powers if increasing else reverse(powers, [1])


def _compress(condition: Any, a: Any, axis: int | None = None) -> Tensor:
    return _take(a, where(cast(condition, dtypes.bool_))[:, 0], axis)


def _broadcast_arrays(*args: Any) -> tuple[Tensor, ...]:
    tensors = list(map(convert, args))
    shape = functools.reduce(broadcast_dynamic_shape, map(shaping.shape, tensors))
    return tuple(broadcast_to(x, shape) for x in tensors)


IN_OPS: dict[Any, Callable[..., Any]] = {
    np.add: arithmetic.add,
    np.subtract: arithmetic.subtract,
    np.multiply: arithmetic.multiply,
    np.divide: arithmetic.divide,
    np.floor_divide: arithmetic.floordiv,
    np.remainder: arithmetic.floormod,
    np.power: exponentials.pow,
    np.matmul: _matmul,
    np.negative: arithmetic.negative,
    np.positive: identity,
    np.absolute: arithmetic.abs,
    np.fabs: arithmetic.abs,
    np.conjugate: arithmetic.conj,
    np.exp2: lambda x: 2**x,
    np.log2: lambda x: exponentials.log(x) / math.log(2),
    np.log10: lambda x: exponentials.log(x) / math.log(10),
    np.logaddexp: lambda a, b: reductions.reduce_logsumexp(_paired(a, b), 0),
    np.hypot: lambda a, b: norms.norm(_paired(a, b), axis=0),
    np.deg2rad: lambda x: x * (math.pi / 180),
    np.rad2deg: lambda x: x * (180 / math.pi),
    **{
        getattr(np, name): getattr(arithmetic, name)
        for name in ("square", "sqrt", "reciprocal", "sign", "floor", "maximum", "minimum")
    },
    **{
        getattr(np, name): getattr(exponentials, name)
        for name in ("exp", "expm1", "log", "log1p", "tanh")
    },
    **{
        getattr(np, name): getattr(trigonometry, name)
        for name in (
            "sin",
            "cos",
            "tan",
            "sinh",
            "cosh",
            "asin",
            "acos",
            "atan",
            "atan2",
            "asinh",
            "acosh",
            "atanh",
        )
    },
    **{
        getattr(np, name): getattr(logic, name)
        for name in (
            "equal",
            "not_equal",
            "less",
            "less_equal",
            "greater",
            "greater_equal",
            "logical_and",
            "logical_or",
            "logical_xor",
            "logical_not",
        )
    },
    np.ceil: rounding.ceil,
    np.rint: rounding.rint,
    np.isnan: rounding.is_nan,
    np.isinf: rounding.is_inf,
    np.isfinite: rounding.is_finite,
    np.real: lambda val: complex_numbers.real(val),
    np.imag: lambda val: complex_numbers.imag(val),
    np.sum: _reduction(reductions.reduce_sum, _countable),
    np.mean: _reduction(reductions.reduce_mean, _fractional),
    np.prod: _reduction(statistics.reduce_prod, _countable),
    **dict.fromkeys([np.max, np.amax], _reduction(reductions.reduce_max)),
    **dict.fromkeys([np.min, np.amin], _reduction(reductions.reduce_min)),
    np.all: _reduction(reductions.reduce_all, lambda a: cast(a, dtypes.bool_)),
    np.any: _reduction(reductions.reduce_any, lambda a: cast(a, dtypes.bool_)),
    np.var: _spread(statistics.reduce_variance, 1),
    np.std: _spread(statistics.reduce_std, 0.5),
    np.argmax: _along(reductions.argmax),
    np.argmin: _along(reductions.argmin),
    np.cumsum: _along(scans.cumsum),
    np.cumprod: _along(scans.cumprod),
    np.sort: _along(sorting.sort, -1),
    np.diff: _diff,
    np.clip: _clip,
    np.where: lambda condition, x, y: where(cast(condition, dtypes.bool_), x, y),
    np.dot: _dot,
    np.outer: _outer,
    np.tensordot: lambda a, b, axes=2: einsum.tensordot(a, b, axes),
    np.einsum: lambda subscripts, *operands: einsum.einsum(subscripts, *operands),
    np.linalg.norm: _norm,
    np.linalg.inv: lambda a: solving.inv(a),
    np.linalg.det: lambda a: solving.det(a),
    np.linalg.solve: _solve,
    np.shape: lambda a: tuple(a.shape.as_list()),
    np.ndim: lambda a: a.ndim,
    np.size: lambda a: a.shape.num_elements(),
    np.copy: lambda a: identity(a),
    np.reshape: lambda a, shape: shaping.reshape(a, shape),
    np.ravel: _flat,
    np.transpose: lambda a, axes=None: permute(convert(a), axes),
    np.swapaxes: _swapaxes,
    np.squeeze: lambda a, axis=None: shaping.squeeze(a, axis),
    np.expand_dims: lambda a, axis: shaping.expand_dims(a, axis),
    np.broadcast_to: lambda array, shape: broadcast_to(array, shape),
    np.concatenate: lambda arrays, axis=0: joining.concat(
        list(map(_flat, arrays) if axis is None else arrays), axis or 0
    ),
    np.stack: lambda arrays, axis=0: joining.stack(arrays, axis),
    np.hstack: _hstack,
    np.vstack: lambda tup: joining.concat(_at_least(2, tup), 0),
    np.tile: _tile,
    np.dstack: lambda tup: joining.concat(list(map(_at_least_3d, convert_all(tup))), 2),
    np.atleast_3d: _at_least_3d,
    np.atleast_1d: lambda a: _at_least(1, [a])[0],
    np.atleast_2d: lambda a: _at_least(2, [a])[0],
    np.moveaxis: _moveaxis,
    np.take: _take,
    np.take_along_axis: _take_along_axis,
    np.split: _split,
    np.pad: _pad,
    np.diagonal: _diagonal,
    np.diag: lambda v, k=0: diag(v, k=k) if v.ndim == 1 else _diagonal(v, k),
    np.trace: lambda a, offset=0, axis1=0, axis2=1: reductions.reduce_sum(
        _diagonal(a, offset, axis1, axis2), -1
    ),
    np.tril: _triangle(logic.less_equal),
    np.triu: _triangle(logic.greater_equal),
    np.inner: lambda a, b: einsum.tensordot(a, b, [[-1], [-1]]),
    np.isclose: _isclose,
    **dict.fromkeys([np.round, np.around], _round),
    np.argsort: _along(
        lambda a, axis: cast(sorting.argsort(a, axis, stable=True), dtypes.int64), -1
    ),
    np.repeat: lambda a, repeats, axis=None: repeat(a, repeats, axis),
    np.roll: _roll,
    np.rot90: _rot90,
    np.fliplr: lambda m: reverse(m, [1]),
    np.flipud: lambda m: reverse(m, [0]),
    np.append: _append,
    np.vsplit: lambda ary, indices_or_sections: _split(ary, indices_or_sections, 0),
    np.hsplit: lambda ary, indices_or_sections: _split(ary, indices_or_sections, int(ary.ndim > 1)),
    np.dsplit: lambda ary, indices_or_sections: _split(ary, indices_or_sections, 2),
    np.diagflat: lambda v, k=0: diag(_flat(v), k=k),
    np.average: _average,
    np.nansum: _reduction(reductions.reduce_sum, lambda a: _without_nans(a, 0)),
    np.nanprod: _reduction(statistics.reduce_prod, lambda a: _without_nans(a, 1)),
    np.nanmean: _nanmean,
    np.ptp: _reduction(_ptp),
    np.kron: _kron,
    np.cross: _cross,
    np.vdot: lambda a, b: _dot(arithmetic.conj(_flat(a)), _flat(b)),
    np.polyval: _polyval,
    np.sinc: _sinc,
    np.angle: lambda z: complex_numbers.angle(z),
    np.cbrt: _cbrt,
    **dict.fromkeys([np.fix, np.trunc], _fix),
    np.signbit: _signbit,
    np.heaviside: _heaviside,
    np.float_power: _float_power,
    np.divmod: lambda a, b: (arithmetic.floordiv(a, b), arithmetic.floormod(a, b)),
    np.bitwise_and: _on_bits(bitwise.bitwise_and, logic.logical_and),
    np.bitwise_or: _on_bits(bitwise.bitwise_or, logic.logical_or),
    np.bitwise_xor: _on_bits(bitwise.bitwise_xor, logic.logical_xor),
    np.invert: _on_bits(bitwise.invert, logic.logical_not),
    np.gcd: _gcd,
    np.lcm: _lcm,
    np.isposinf: lambda x: logic.equal(_fractional(x), math.inf),
    np.isneginf: lambda x: logic.equal(_fractional(x), -math.inf),
    np.isreal: lambda x: logic.equal(complex_numbers.imag(_countable(x)), 0),
    np.iscomplex: lambda x: logic.not_equal(complex_numbers.imag(_countable(x)), 0),
    np.iscomplexobj: lambda x: x.dtype.is_complex,
    np.isrealobj: lambda x: not x.dtype.is_complex,
    np.vander: _vander,
    np.compress: _compress,
    np.broadcast_arrays: _broadcast_arrays,
    np.nextafter: rounding.nextafter,
    np.logaddexp2: lambda a, b: (
        reductions.reduce_logsumexp(_paired(a, b) * math.log(2), 0) / math.log(2)
    ),
    np.flip: lambda m, axis=None: reverse(m, list(range(len(m.shape))) if axis is None else axis),
}
