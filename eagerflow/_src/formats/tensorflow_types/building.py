"""Builds the array and arithmetic types that are more than one public function.

Here and in the other `building` modules, keywords are a type's attributes.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

import eagerflow as tf
from eagerflow._src.core.convert import as_shape
from eagerflow._src.core.dispatch import apply
from eagerflow._src.core.tensor import Tensor
from eagerflow._src.formats.tensorflow_types.rows import Builder, known, one_of
from eagerflow._src.ops.arrays import slicing
from eagerflow._src.ops.arrays.indexing import strided_index
from eagerflow._src.ops.random import bits, distributions, draws, stateless


def with_rank(x: Tensor, rank: int) -> Tensor:
    return tf.ensure_shape(x, [None] * rank) if x.ndim is None else x


def batch_matmul(x: Tensor, y: Tensor, *, adj_x: bool, adj_y: bool, Tout: Any = None) -> Tensor:
    x, y = (tf.cast(each, Tout or each.dtype) for each in (x, y))
    return tf.matmul(x, y, adjoint_a=adj_x, adjoint_b=adj_y)


def cast(x: Tensor, *, DstT: Any, Truncate: bool) -> Tensor:
    """`Truncate` drops the bits that a narrower float lacks, where a plain cast rounds them."""
    dtype = DstT
    if Truncate and all(t.is_floating or t.is_complex for t in (x.dtype, dtype)):
        import ml_dtypes  # Slow to load.

        finfo: Any = ml_dtypes.finfo
        dropped = finfo(x.dtype.numpy).nmant - finfo(dtype.numpy).nmant
        if dropped > 0 and x.dtype.is_complex:
            x = tf.complex(_cut(tf.math.real(x), dropped), _cut(tf.math.imag(x), dropped))
        elif dropped > 0 and dtype.size != x.dtype.size:
            x = _cut(x, dropped)
    return tf.cast(x, dtype)


def _cut(x: Tensor, bits: int) -> Tensor:
    """Without its lowest bits, but with the gradient of `x`."""
    whole = tf.bitcast(x, f"int{8 * x.dtype.size}")
    excess = x - tf.bitcast(tf.bitwise.bitwise_and(whole, -1 << bits), x.dtype)
    return x - tf.stop_gradient(tf.where(tf.math.is_finite(x), excess, tf.zeros_like(x)))


def comparison(compare: Callable[..., Tensor], if_incompatible: bool) -> Builder:
    def build(x: Tensor, y: Tensor, *, incompatible_shape_error: bool) -> Tensor:
        pairs = zip(reversed(x.dims or ()), reversed(y.dims or ()), strict=False)
        is_answered = not incompatible_shape_error and any(len({*p} - {None, 1}) > 1 for p in pairs)
        return tf.constant(if_incompatible) if is_answered else compare(x, y)

    return build


def at_coordinates(function: str) -> Builder:
    def build(*inputs: Tensor, bad_indices_policy: str) -> Any:
        one_of("bad_indices_policy", bad_indices_policy, "", "DEFAULT", "ERROR")
        return getattr(tf, function)(*inputs)

    return build


def slice_attributes(begin: Tensor, end: Tensor, strides: Tensor, **masks: int) -> dict[str, Any]:
    return slicing.slice_attributes(strided_index(begin, end, strides, **masks))


def set_slice(x: Tensor, begin: Any, end: Any, strides: Any, value: Tensor, **masks: int) -> Tensor:
    return apply(slicing.SET_SLICE, x, value, **slice_attributes(begin, end, strides, **masks))


def broadcast_axes(x: Tensor, y: Tensor) -> list[Tensor]:
    """For each of two shapes, the axes to sum a broadcast gradient over."""
    rank = tf.maximum(tf.size(x), tf.size(y))
    x, y = (tf.pad(shape, [[rank - tf.size(shape), 0]], constant_values=1) for shape in (x, y))
    return [tf.cast(tf.where(tf.equal(shape, 1))[:, 0], x.dtype) for shape in (x, y)]


def concat_offsets(axis: Tensor, shapes: list[Tensor]) -> list[Tensor]:
    along = tf.one_hot(axis % tf.size(shapes[0]), tf.size(shapes[0]), dtype=shapes[0].dtype)
    return [total * along for total in itertools.accumulate(shapes[:-1], initial=0)]


def unique(x: Tensor, *axis: Tensor, out_idx: Any) -> Any:
    """Along an axis, slices are equal if the numbers of their elements spell the same text."""
    if not axis or x.ndim == 1 or axis[0].dims == (0,):
        return tf.unique_with_counts(x, out_idx)
    (along,) = known(axis[0], "axis")
    codes = tf.reshape(tf.unique(tf.reshape(x, [-1])).idx, tf.shape(x))
    others = tf.boolean_mask(every := tf.range(tf.rank(x)), every != along % tf.rank(x))
    rows = tf.transpose(codes, tf.concat([[along % tf.rank(x)], others], 0))
    rows = tf.reshape(rows, [tf.shape(x)[along], tf.reduce_prod(tf.shape(rows)[1:])])
    texts = tf.strings.reduce_join(tf.as_string(rows), 1, separator=" ")
    _, places, counts = tf.unique_with_counts(texts, out_idx)
    firsts = tf.math.unsorted_segment_min(tf.range(tf.size(places)), places, tf.size(counts))
    return tf.gather(x, firsts, axis=along), places, counts


def difference(x: Tensor, y: Tensor, *, out_idx: Any) -> list[Tensor]:
    """The elements of `x` that `y` lacks, and their places."""
    _, groups = tf.unique(tf.concat([y, x], 0))
    last = tf.reduce_max(groups[: tf.size(y)])
    places = tf.where(groups[tf.size(y) :] > last)[:, 0]
    return [tf.gather(x, places), tf.cast(places, out_idx)]


def mirror_pad_gradient(cotangent: Tensor, paddings: Tensor, *, mode: str) -> Tensor:
    x = tf.zeros(tf.shape(cotangent, paddings.dtype) - tf.reduce_sum(paddings, 1), cotangent.dtype)
    return input_gradient(lambda x: tf.pad(x, paddings, mode), x, cotangent)


def bucketize(x: Tensor, *, boundaries: list[float]) -> Tensor:
    wide = x.dtype if x.dtype.is_floating else tf.float64
    bounds, flat = tf.constant(boundaries, wide), tf.reshape(tf.cast(x, wide), [-1])
    return tf.reshape(tf.searchsorted(bounds, flat, "right"), tf.shape(x))


def bins(
    rows: Any, height: Any, values: Tensor, size: Tensor, weights: Tensor, binary: bool
) -> Any:
    """For each row, how often each value under `size` occurs, or the sum of its weights."""
    rows, height, values, size = (tf.cast(x, tf.int64) for x in (rows, height, values, size))
    tf.debugging.assert_non_negative(values, "the values to count must not be negative")
    places = tf.reshape(tf.where(values < size, rows * size + values, -1), [-1])
    given = tf.reshape(weights, [-1])  # It is empty if all are 1.
    amounts = tf.pad(given, [[0, tf.size(places) - tf.size(given)]], constant_values=1)
    amounts = tf.ones_like(amounts) if binary else amounts
    totals = tf.math.unsorted_segment_sum(amounts, places, height * size)
    return tf.reshape(tf.minimum(totals, 1) if binary else totals, [height, size])


def dense_bins(x: Tensor, size: Tensor, weights: Tensor, *, binary_output: bool) -> Any:
    if one_of("the rank", x.ndim, 0, 1, 2) < 2:
        return bins(0, 1, x, size, weights, binary_output)[0]
    height = tf.shape(x)[0]
    return bins(tf.range(height)[:, None], height, x, size, weights, binary_output)


def band(k: Tensor) -> Any:
    numbers = known(tf.reshape(k, [-1]), "k")
    return numbers[0], numbers[-1]


def diagonal_matrix(
    diagonal: Tensor, k: Tensor, rows: Any, columns: Any, padding: Any, *, align: str = "LEFT_LEFT"
) -> Tensor:
    return tf.linalg.diag(diagonal, "diag", band(k), rows, columns, padding, align)


def singular_values(x: Tensor, *, compute_uv: bool, full_matrices: bool) -> list[Tensor]:
    """Unlike the public function, the op gives complex values for a complex matrix."""
    found = tf.linalg.svd(x, full_matrices, compute_uv)
    s, u, v = found if compute_uv else (found, *[tf.zeros([0], x.dtype)] * 2)
    return [tf.cast(s, x.dtype), u, v]


def eigenvalues(both: str, values: str) -> Builder:
    def build(x: Tensor, *, compute_v: bool, Tout: Any = None) -> list[Tensor]:
        found = getattr(tf.linalg, both if compute_v else values)(x)
        parts = found if compute_v else (found, tf.zeros([0]))
        return [tf.cast(part, Tout or x.dtype) for part in parts]

    return build


def _seed(seed: int, seed2: int) -> int | None:
    return hash((seed, seed2)) if seed or seed2 else None


def draw(function: str) -> Builder:
    return lambda *inputs, dtype, seed, seed2: getattr(tf.random, function)(
        *inputs, dtype=dtype, seed=_seed(seed, seed2)
    )


def integer_draw(shape: Tensor, low: Tensor, high: Tensor, *, seed: int, seed2: int) -> Tensor:
    return tf.random.uniform(shape, low, high, low.dtype, _seed(seed, seed2))


def multinomial(logits: Tensor, count: Tensor, *, output_dtype: Any, seed: int, seed2: int) -> Any:
    return tf.random.categorical(logits, count, output_dtype, _seed(seed, seed2))


def shuffle(x: Tensor, *, seed: int, seed2: int) -> Tensor:
    return tf.random.shuffle(x, _seed(seed, seed2))


def key_and_counter(seed: Tensor) -> list[Tensor]:
    return [stateless.key_of(seed)[None], tf.zeros([2], tf.uint64)]


def _key(key: Tensor, counter: Tensor) -> Tensor:
    """With a counter of 0 it is the seed's own key, so that draws are those of `tf.random`."""
    return key[0] + tf.reduce_sum(counter)


def counter_draw(op: str) -> Builder:
    return lambda shape, key, counter, alg, *, dtype: apply(
        getattr(bits, op), _key(key, counter), shape=as_shape(shape), dtype=dtype
    )


def counter_integers(shape: Any, key: Any, counter: Any, alg: Any, low: Any, high: Any) -> Tensor:
    return draws.uniform_from(_key(key, counter), shape, low, high, low.dtype, "draw")


def counter_gamma(shape: Tensor, key: Tensor, counter: Tensor, alg: Any, alpha: Tensor) -> Tensor:
    return distributions.gamma_from(_key(key, counter), shape, alpha, None, alpha.dtype, None)


def counter_shuffle(x: Tensor, key: Tensor, counter: Tensor, alg: Any) -> Tensor:
    return distributions.shuffle_from(_key(key, counter), x, None)


def input_gradient(forward: Callable[[Tensor], Tensor], x: Tensor, cotangent: Tensor) -> Tensor:
    """TensorFlow has a type for the gradient of many ops. Here it is the op's own."""
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(x := tf.identity(x))
        y = forward(x)
    return tf.convert_to_tensor(tape.gradient(y, x, cotangent))
