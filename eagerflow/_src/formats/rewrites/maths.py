"""Rewrites of arithmetic, sorting, linear algebra, Fourier transforms and random draws."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

import eagerflow as tf
from eagerflow._src.core.dtypes import OF_NUMPY, DType
from eagerflow._src.core.tensor import Tensor
from eagerflow._src.formats.rewrites.foreign import (
    REWRITES,
    along_last_axis,
    as_rows,
    counting,
    joined,
    longs,
    raw,
    rewrites,
    sizes,
)
from eagerflow._src.ops.arrays.conversion import in_float32_at_least
from eagerflow._src.ops.arrays.creation import zero_of
from eagerflow._src.ops.random import bits

_SEGMENTS = {"add": "Sum", "mul": "Prod", "max": "Max", "min": "Min"}
_TAYLOR_TERMS = 18  # Exact in float64 for a matrix whose norm is at most 1.


def _broadcast(*xs: Tensor) -> list[Tensor]:
    shape = functools.reduce(tf.broadcast_dynamic_shape, map(sizes, xs))
    return [tf.broadcast_to(x, shape) for x in xs]


def _part(type: str) -> Any:
    return lambda x: (
        raw(type, x, Tout=x.dtype.real_dtype) if x.dtype.is_complex else x * (type == "Real")
    )


REWRITES.update(
    {
        "Abs": lambda x: raw("ComplexAbs", x, Tout=x.dtype.real_dtype),
        "Betainc": lambda *xs: raw("Betainc", *_broadcast(*xs)),
        "CheckNumerics": lambda x, message: raw("CheckNumerics", x, message=str(message)),
        "Complex": lambda a, b: raw("Complex", a, b, Tout=tf.complex(a, b).dtype),
        "Gelu": tf.nn.gelu,
        "Imag": _part("Imag"),
        "LeakyRelu": lambda x, alpha: tf.where(x > 0, x, x * alpha),
        "Log:1-sigmoid": lambda q, p, logits, axis: -tf.nn.softplus(logits),
        "Log:sigmoid": lambda p, logits, axis: -tf.nn.softplus(-logits),
        "Log:softmax": lambda p, logits, axis: tf.nn.log_softmax(logits, axis),
        "LogSoftmax": lambda x, axis: along_last_axis(x, axis, tf.nn.log_softmax),
        "LogicalXor": tf.not_equal,
        "Real": _part("Real"),
        "Softmax": lambda x, axis: along_last_axis(x, axis, tf.nn.softmax),
        # Matrices.
        "LogMatrixDeterminant": lambda a: raw("LogMatrixDeterminant", a),
        "Lu": lambda a: raw("Lu", a),
        "MatrixDiagPartV3": lambda x, pad, k, align: raw(
            "MatrixDiagPartV3", x, k, pad, align=align
        ),
        "MatrixInverse": lambda a: raw("MatrixInverse", a),
        "MatrixSolve": lambda a, b: raw("MatrixSolve", *_same_batch(a, b)),
        "MatrixTranspose": lambda x: _swapped(x),
        "MatrixTriangularSolve": lambda a, b, lower: raw(
            "MatrixTriangularSolve", a, b, lower=lower
        ),
        "Qr": lambda a, full: raw("Qr", a, full_matrices=bool(full)),
        "SelfAdjointEigV2": lambda a: raw("SelfAdjointEigV2", a),
        "SelfAdjointEigenvalues": lambda a: raw("SelfAdjointEigV2", a, compute_v=False)[0],
        "SingularValues": lambda a: raw("Svd", a, compute_uv=False)[0],
        "Svd": lambda a, full: raw("Svd", a, full_matrices=bool(full)),
        "TridiagonalSolve": lambda bands, rhs: raw("TridiagonalSolve", bands, rhs),
    }
)


def _reduction(type: str, x: Tensor, axis: Any, keepdims: bool) -> Any:
    axes = counting(tf.rank(x)) if axis is None else longs(axis)
    return raw(type, x, axes, keep_dims=bool(keepdims))


for _type in ("Sum", "Mean", "Max", "Min", "Prod", "Any", "All"):
    REWRITES[_type] = functools.partial(_reduction, _type)


@rewrites("EuclideanNorm")
def _norm(x: Tensor, axis: Any, keepdims: bool) -> Tensor:
    """Scaled by the largest element, so that no square overflows."""
    lengths = tf.cast(abs(x), tf.float64)
    peak = tf.reduce_max(lengths, axis, keepdims=True)
    scale = tf.where(tf.math.is_finite(peak) & (peak > 0), peak, 1)
    total = tf.reduce_sum(tf.square(lengths / scale), axis, keepdims)
    return tf.cast(tf.sqrt(total) * tf.reshape(scale, sizes(total)), x.dtype)


def _along_axes(xs: list[Tensor], axis: Any, scan: Any) -> Tensor:
    """`scan` of matrices whose rows are these axes joined into one."""
    if isinstance(axis, int) or getattr(axis, "dims", None) == ():
        axis = [axis]
    rank = longs(tf.rank(xs[0]))
    axes = counting(rank) if axis is None else tf.reshape(longs(axis), [-1]) % tf.maximum(rank, 1)
    is_scanned = tf.reduce_any(tf.equal(axes[:, None], counting(rank)), 0)
    kept = tf.where(~is_scanned)[:, 0]
    order = joined(kept, tf.where(is_scanned)[:, 0])
    shape = tf.gather(sizes(xs[0]), order)
    matrix = [tf.reduce_prod(shape[: tf.size(kept)]), tf.reduce_prod(shape[tf.size(kept) :])]
    result = scan(*[tf.reshape(tf.transpose(x, order), matrix) for x in xs])
    return tf.transpose(tf.reshape(result, shape), raw("InvertPermutation", order))


def _scan(type: str, x: Tensor, axis: Any, exclusive: bool, reverse: bool) -> Tensor:
    flags = {"exclusive": bool(exclusive), "reverse": bool(reverse)}
    return _along_axes([x], axis, lambda rows: raw(type, rows, 1, **flags))


for _type in ("Cumsum", "Cumprod", "CumulativeLogsumexp"):
    REWRITES[_type] = functools.partial(_scan, _type)


@rewrites("LinearRecurrence")
def _recurrence(a: Tensor, b: Tensor, axis: Any, reverse: bool) -> Tensor:
    def delayed(rows: Tensor, steps: Any, first: int) -> Tensor:
        return tf.pad(rows, [[0, 0], [steps, 0]], constant_values=first)[:, : tf.shape(rows)[1]]

    def double(steps: Tensor, factors: Tensor, terms: Tensor) -> Any:
        is_reached = tf.range(tf.shape(terms)[1]) >= steps
        terms += tf.where(is_reached, factors * delayed(terms, steps, 0), 0)
        return 2 * steps, factors * delayed(factors, steps, 1), terms

    def scan(*rows: Tensor) -> Tensor:
        turn, length = -1 if reverse else 1, tf.shape(rows[0])[1]
        start = (1, *[in_float32_at_least(each[:, ::turn]) for each in rows])
        terms = tf.while_loop(lambda steps, *rest: steps < length, double, start)[2]
        return tf.cast(delayed(terms, 1, 0)[:, ::turn], a.dtype)

    return _along_axes([a, b], axis, scan)


@rewrites("UnsortedSegmentSum", "UnsortedSegmentReduce")
def _segments(data: Tensor, ids: Tensor, combine: str, count: Any) -> Any:
    return raw(f"UnsortedSegment{_SEGMENTS[combine]}", data, ids, longs(count))


@rewrites("ArgSort")
def _order(x: Tensor, count: Any, descending: bool) -> Any:
    """TensorFlow picks the largest, and of equal ones the first. NaN is the largest of all."""
    if x.dtype.is_floating:
        wide = in_float32_at_least(x)
        wide = tf.where(tf.math.is_nan(wide), math.nan, tf.where(tf.equal(wide, 0), 0, wide))
        whole = tf.bitcast(wide, f"int{8 * wide.dtype.size}")
        x = tf.where(whole < 0, tf.bitwise.bitwise_xor(whole, whole.dtype.max), whole)
    keys = x if descending else tf.bitwise.invert(x)
    return raw("TopKV2", keys, tf.shape(x)[-1] if count is None else tf.cast(count, tf.int32))[1]


@rewrites("Sort")
def _sort(x: Tensor, descending: bool) -> Tensor:
    rows = as_rows(x)
    return tf.reshape(
        raw("GatherV2", rows, _order(rows, None, descending), 1, batch_dims=1), sizes(x)
    )


@rewrites("SearchSorted")
def _search(sequence: Tensor, values: Tensor, side: str) -> Tensor:
    type = "LowerBound" if side == "left" else "UpperBound"
    return tf.reshape(raw(type, as_rows(sequence), as_rows(values)), sizes(values))


@rewrites("SparseSoftmaxCrossEntropyWithLogits")
def _cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    losses, _ = raw(
        "SparseSoftmaxCrossEntropyWithLogits", as_rows(logits), tf.reshape(labels, [-1])
    )
    return tf.reshape(losses, sizes(labels))


def _swapped(x: Tensor) -> Tensor:
    return along_last_axis(x, -2, lambda same: same, is_undone=False)


@rewrites("MatMul")
def _matmul(a: Tensor, b: Tensor, transpose_a: bool, transpose_b: bool) -> Any:
    return raw(
        "BatchMatMulV2", _swapped(a) if transpose_a else a, _swapped(b) if transpose_b else b
    )


def _same_batch(*matrices: Tensor) -> list[Tensor]:
    batch = tf.broadcast_dynamic_shape(*[sizes(x)[:-2] for x in matrices])
    return [tf.broadcast_to(x, joined(batch, sizes(x)[-2:])) for x in matrices]


def _widest(dtype: DType) -> DType:
    return tf.complex128 if dtype.is_complex else tf.float64


@rewrites("MatrixSetDiagV3")
def _set_diagonals(x: Tensor, packed: Tensor, k: Any, align: str) -> Any:
    """For several diagonals of a matrix whose sizes are unknown, TensorFlow's own op fails."""
    if k[0] == k[1]:
        return raw("MatrixSetDiagV3", x, packed, k, align=align)
    rows, columns = tf.unstack(tf.shape(x)[-2:], 2)
    offsets = tf.range(columns) - tf.range(rows)[:, None]
    band = raw("MatrixDiagV3", packed, k, rows, columns, zero_of(x.dtype), align=align)
    return tf.where((offsets >= k[0]) & (offsets <= k[1]), band, x)


@rewrites("Eig")
def _eig(a: Tensor) -> list[Tensor]:
    dtype = tf.complex128 if a.dtype.real_dtype is tf.float64 else tf.complex64
    values, vectors = raw("Eig", as_rows(a, 2), Tout=dtype)
    order = _order(tf.math.imag(values), None, False)
    keys = abs(values) if a.dtype.is_complex else tf.math.real(values)
    again = _order(raw("GatherV2", keys, order, 1, batch_dims=1), None, False)
    order = raw("GatherV2", order, again, 1, batch_dims=1)
    pairs = (values, 1, sizes(a)[:-1]), (vectors, 2, sizes(a))
    return [tf.reshape(raw("GatherV2", x, order, n, batch_dims=1), shape) for x, n, shape in pairs]


@rewrites("MatrixExponential")
def _matrix_exponential(a: Tensor) -> Tensor:
    """By a series for a small multiple, which is then squared."""
    x = tf.cast(a, _widest(a.dtype))
    norms = tf.reduce_max(tf.reduce_sum(abs(x), -1, keepdims=True), -2, keepdims=True)
    halvings = tf.math.ceil(tf.math.log(tf.maximum(norms, 1)) / math.log(2))
    halvings = tf.where(tf.math.is_finite(halvings), halvings, 0)
    x *= tf.cast(2**-halvings, x.dtype)
    total = identity = tf.eye(sizes(a)[-1], dtype=x.dtype) + tf.zeros_like(x)
    for term in range(_TAYLOR_TERMS, 0, -1):
        total = identity + x @ total / term
    _, total = tf.while_loop(
        lambda done, y: tf.reduce_any(done < halvings),
        lambda done, y: (done + 1, tf.where(done < halvings, y @ y, y)),
        (tf.zeros([], tf.float64), total),
    )
    return tf.cast(total, a.dtype)


@rewrites("MatrixLogarithm")
def _matrix_logarithm(a: Tensor) -> Tensor:
    return tf.cast(raw("MatrixLogarithm", tf.cast(a, tf.complex128)), a.dtype)


@rewrites("MatrixPseudoInverse")
def _pseudo_inverse(a: Tensor, cutoff: Tensor) -> Tensor:
    s, u, v = tf.linalg.svd(a)
    least = tf.math.real(cutoff)[..., None] * tf.reduce_max(s, -1, keepdims=True)
    inverses = tf.cast(tf.where(s > least, tf.math.reciprocal_no_nan(s), 0), a.dtype)
    return tf.matmul(v * inverses[..., None, :], u, adjoint_b=True)


@rewrites("MatrixCofactors")
def _cofactors(a: Tensor) -> Tensor:
    s, u, v = tf.linalg.svd(a)
    others = tf.math.cumprod(s, -1, exclusive=True) * tf.math.cumprod(s, -1, True, True)
    scaled = tf.matmul(u * tf.cast(others, a.dtype)[..., None, :], v, adjoint_b=True)
    return tf.linalg.det(tf.matmul(u, v, adjoint_b=True))[..., None, None] * tf.math.conj(scaled)


@rewrites("CropOrPad")
def _with_length(x: Tensor, axis: int, length: Any) -> Tensor:
    def fitted(rows: Tensor) -> Tensor:
        padded = tf.pad(
            as_rows(rows), [[0, 0], [0, tf.maximum(longs(length) - sizes(rows)[-1], 0)]]
        )
        return tf.reshape(padded[:, :length], joined(sizes(rows)[:-1], [length]))

    return along_last_axis(x, axis, fitted)


def _normalised(y: Tensor, length: Any, norm: str, is_inverse: bool) -> Tensor:
    """TensorFlow's transforms divide only the inverse by the length."""
    power = {"backward": 0, "ortho": 0.5, "forward": 1}[norm] * (1 if is_inverse else -1)
    return y * tf.cast(tf.cast(length, tf.float64) ** power, y.dtype) if power else y


@rewrites("FFTND")
def _fourier(x: Tensor, axes: Any, inverse: bool, norm: str) -> Tensor:
    def transform(rows: Tensor) -> Tensor:
        y = raw("IFFT" if inverse else "FFT", rows, dims=rows.dims)
        return _normalised(y, sizes(rows)[-1], norm, inverse)

    for axis in axes:
        x = along_last_axis(x, axis, transform)
    return x


@rewrites("RFFT")
def _real_fourier(x: Tensor, norm: str) -> Tensor:
    y = raw("RFFT", x, tf.shape(x)[-1:], Tcomplex=tf.complex(x, x).dtype)
    return _normalised(y, sizes(x)[-1], norm, False)


@rewrites("IRFFT")
def _inverse_real_fourier(x: Tensor, length: Any, norm: str) -> Tensor:
    spectrum = _with_length(x, -1, length // 2 + 1)
    return _normalised(
        raw("IRFFT", spectrum, [length], Treal=x.dtype.real_dtype), length, norm, True
    )


@rewrites("DiscreteCosineTransform")
def _cosine_transform(x: Tensor, kind: int) -> Tensor:
    """As a product with its orthogonal matrix."""
    steps, count = (tf.cast(n, tf.float64) for n in (counting(sizes(x)[-1]), sizes(x)[-1]))
    period = count - int(kind == 1)
    is_end = tf.equal(steps, 0) | tf.equal(steps, period)
    whole = steps, tf.where(is_end, tf.constant(0.5**0.5, tf.float64), 1)
    half = steps + 0.5, tf.ones_like(steps)
    (n, of_input), (k, of_output) = half if kind % 2 == 0 else whole, half if kind > 2 else whole
    matrix = tf.cos(n[:, None] * k * (math.pi / period)) * of_input[:, None] * of_output
    return tf.reshape(as_rows(x) @ tf.cast(matrix * tf.sqrt(2 / period), x.dtype), sizes(x))


class _Formula(np.lib.mixins.NDArrayOperatorsMixin):
    """A tensor for the formulas of `ops/random/bits.py`, which are written for NumPy's arrays."""

    def __init__(self, tensor: Tensor) -> None:
        self.tensor, self.dtype = tensor, tensor.dtype.numpy

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any) -> _Formula:
        dtype = self.tensor.dtype
        x, *others = (
            x.tensor if isinstance(x, _Formula) else tf.constant(x, dtype) for x in inputs
        )
        if ufunc is np.copysign:
            return _Formula(tf.where(others[0] < 0, -abs(x), abs(x)))
        name = {"absolute": "abs"}.get(ufunc.__name__, ufunc.__name__)
        return _Formula((getattr(tf.bitwise, name, None) or getattr(tf, name))(x, *others))

    def astype(self, dtype: Any) -> _Formula:
        return _Formula(tf.cast(self.tensor, OF_NUMPY[np.dtype(dtype)]))

    def view(self, dtype: Any) -> _Formula:
        return _Formula(tf.bitcast(self.tensor, OF_NUMPY[np.dtype(dtype)]))


def _draw(formula: Any, key: Tensor, shape: Any, dtype: DType) -> Tensor:
    """By our own generator, so that a stateless draw has the same values."""
    counters = _Formula(tf.cast(counting(tf.reduce_prod(longs(shape))), tf.uint64))
    values = formula(np, bits.mix(counters * bits.GAMMA + bits.mix(_Formula(key))), dtype)
    return tf.reshape(tf.cast(values.tensor, dtype), shape)


REWRITES["RandomFoldIn"] = lambda key, word: bits.absorb(_Formula(key), _Formula(word)).tensor
REWRITES.update({name: functools.partial(_draw, each) for name, each in bits.FORMULAS.items()})


@rewrites("RandomGamma", "RandomCounts")
def _sample(key: Tensor, *parameters: Tensor, shape: Any, distribution: str) -> Any:
    """TensorFlow's generator draws these: other values, from the same distribution."""
    seed, own = tf.bitcast(key, tf.int32), [tf.broadcast_to(x, shape) for x in parameters]
    if distribution == "gamma":
        return raw("StatelessRandomGammaV2", longs(shape), seed, *own)
    return raw(f"StatelessRandom{distribution.title()}", longs(shape), seed, *own, dtype=tf.float64)
