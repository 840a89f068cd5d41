"""Elementwise maths, reductions, sorting, segments and products: values and gradients."""

import numpy as np
from casekit import count, f32, positive, raises, rand, with_grads

INF, NAN = float("inf"), float("nan")


def each(tf, op_names, *arrays):
    return {name: with_grads(tf, getattr(tf.math, name), *arrays) for name in op_names.split()}


def case_exponentials_and_roots(tf):
    return each(tf, "exp expm1 log log1p sqrt rsqrt square reciprocal", positive(1, 4))


def case_trigonometry(tf):
    return each(tf, "sin cos tan asin acos atan", rand(2, 4) * 0.45), each(
        tf, "atan2", rand(3, 5), rand(4, 5)
    )


def case_hyperbolic_functions(tf):
    return each(tf, "sinh cosh tanh asinh atanh", rand(5, 4) * 0.45), each(
        tf, "acosh", positive(6, 3) + 1
    )


def case_special_functions(tf):
    return each(tf, "erf erfc lgamma digamma", positive(7, 4))


def case_small_arguments_keep_precision(tf):
    x = tf.constant([1e-10, -3e-9])
    return tf.math.log1p(x) * 1e10, tf.math.expm1(x) * 1e10, tf.tanh(x) * 1e10


def case_rounding_goes_to_even(tf):
    x = tf.constant([-2.5, -1.5, -0.4, 0.5, 1.5, 2.5, 2.6])
    return (
        tf.round(x),
        tf.floor(x),
        tf.math.ceil(x),
        tf.math.rint(x),
        tf.round(tf.constant([3, -4])),
    )


def case_abs_and_sign_at_zero(tf):
    return each(tf, "abs sign negative", f32([-2, 0, 3])), tf.sign([-5, 0, 5]), tf.abs([-5, 5])


def case_non_finite_results_do_not_raise(tf):
    x = tf.constant([1.0, 0.0, -1.0]) / 0.0
    return (
        x,
        tf.math.log([0.0, -1.0]),
        tf.sqrt(-1.0),
        tf.exp(200.0),
        tf.math.is_nan(x),
        tf.math.is_inf(x),
        tf.math.is_finite(x),
        x == x,
    )


def case_broadcast_binary_gradients(tf):
    return each(
        tf, "add subtract multiply divide squared_difference", rand(8, 2, 1, 3), positive(9, 2, 1)
    )


def case_broadcast_against_scalar_and_self(tf):
    return with_grads(tf, lambda x, s: x * s + x * x - s, rand(10, 2, 2), f32(1.5))


def case_incompatible_shapes(tf):
    return raises(tf, tf.add, tf.ones([2, 3]), tf.ones([2])), raises(
        tf, tf.matmul, tf.ones([2, 3]), tf.ones([2, 3])
    )


def case_pow(tf):
    return (
        each(tf, "pow", positive(11, 3), rand(12, 3)),
        with_grads(tf, lambda x: x**3, f32([-2, 0, 2])),
        each(tf, "pow", f32([0, 2]), f32([2, 0])),
        tf.pow([2, -3], [5, 3]),
    )


def case_maximum_and_minimum_ties_favour_first_input(tf):
    return each(tf, "maximum minimum", f32([1, 2, 3]), f32([3, 2, 1]))


def case_integer_division_signs(tf):
    a, b = tf.constant([7, -7, 7, -7]), tf.constant([2, 2, -2, -2])
    return (
        a // b,
        a % b,
        tf.truncatediv(a, b),
        tf.truncatemod(a, b),
        tf.divide(a, b),
        tf.math.floordiv(a, 3),
    )


def case_float_modulo_gradient(tf):
    return each(tf, "floormod", f32([5.5, -5.5, 5.5]), f32([2, 2, -2]))


def case_integer_division_by_zero(tf):
    return raises(tf, lambda: tf.constant([1, 2]) // 0), raises(tf, lambda: tf.constant([1, 2]) % 0)


def case_safe_division_and_logs(tf):
    return (
        each(tf, "divide_no_nan", f32([1, 2, 0]), f32([0, 4, 0])),
        tf.math.xlogy([0.0, 2.0], [0.0, 3.0]),
        tf.math.multiply_no_nan([INF, 2.0], [0.0, 3.0]),
        tf.math.reciprocal_no_nan([0.0, 4.0]),
    )


def case_clip_by_value_gradient_includes_the_bounds(tf):
    return with_grads(
        tf, lambda x: tf.clip_by_value(x, -1, 1), f32([-2, -1, 0, 1, 2])
    ), tf.clip_by_value([1, 5, 9], 2, 6)


def case_clip_by_norm(tf):
    clipped, norm = tf.clip_by_global_norm([tf.constant([3.0, 4.0]), None, tf.constant(12.0)], 6.5)
    return (
        with_grads(tf, lambda x: tf.clip_by_norm(x, 2.0, axes=[1]), f32([[3, 4], [0.3, 0.4]])),
        tf.clip_by_norm([0.0, 0.0], 1),
        clipped,
        norm,
    )


def case_add_n_with_a_repeated_input(tf):
    return with_grads(tf, lambda a, b: tf.add_n([a, b, a]), rand(13, 3), rand(14, 3))


def case_reduce_sum_axes(tf):
    return [
        with_grads(tf, lambda x: tf.reduce_sum(x, axis, keep), rand(15, 2, 3, 2))
        for axis, keep in [(None, False), (-1, False), ([0, -1], True), ([], False)]
    ]


def case_reduce_mean_axes(tf):
    return [
        with_grads(tf, lambda x: tf.reduce_mean(x, axis, keep), rand(16, 2, 3, 2))
        for axis, keep in [(None, True), (-2, False), ((0, 2), False), (tf.constant([1]), True)]
    ]


def case_integer_reductions_keep_their_dtype(tf):
    return (
        tf.reduce_mean([1, 2]),
        tf.reduce_mean([-1, -2]),
        tf.reduce_sum([1, 2]),
        tf.reduce_prod([3, 4]),
        tf.reduce_sum(tf.constant([200, 100], tf.uint8)),
        tf.cumsum([1, 2]),
    )


def case_reduce_max_shares_gradient_between_ties(tf):
    x = f32([[3, 1, 3], [0, 0, 0]])
    return with_grads(tf, lambda t: tf.reduce_max(t, 1), x), with_grads(tf, tf.reduce_min, x)


def case_reduce_prod_gradient_with_zeros(tf):
    return with_grads(tf, lambda x: tf.reduce_prod(x, 1), f32([[2, 3, 4], [2, 0, 4], [0, 0, 4]]))


def case_reductions_of_nothing(tf):
    e = tf.zeros([0, 2])
    return (
        [
            op(e, 0)
            for op in (tf.reduce_sum, tf.reduce_prod, tf.reduce_mean, tf.reduce_max, tf.reduce_min)
        ],
        tf.reduce_sum(e, 1),
        tf.reduce_all(e > 0),
        tf.reduce_any(e > 0),
    )


def case_reduction_axis_out_of_range(tf):
    return raises(tf, tf.reduce_sum, tf.ones([2, 2]), 2), raises(
        tf, tf.reduce_max, tf.ones([2]), -2
    )


def case_logsumexp_is_stable(tf):
    return (
        with_grads(
            tf, lambda x: tf.reduce_logsumexp(x, 1), f32([[1000, 999], [-1000, -1002], [0, -INF]])
        ),
        tf.reduce_logsumexp([-INF, -INF]),
    )


def case_variance_and_std(tf):
    x = rand(17, 3, 4)
    return with_grads(tf, lambda t: tf.math.reduce_variance(t, 0), x), with_grads(
        tf, lambda t: tf.math.reduce_std(t, -1, True), x
    )


def case_boolean_reductions_and_counts(tf):
    x = tf.constant([[0, 2, 0], [1, 2, 3]])
    return (
        tf.reduce_all(x > 0, 1),
        tf.reduce_any(x > 2, 0, keepdims=True),
        tf.math.count_nonzero(x),
        tf.math.count_nonzero(x, 1, dtype=tf.int32),
        tf.math.bincount([1, 1, 4], minlength=6),
        tf.math.confusion_matrix([0, 1, 2, 2], [0, 2, 2, 2]),
    )


def case_argmax_defaults_to_axis_zero_and_first_tie(tf):
    x = tf.constant([[1, 5, 5], [7, 5, 1], [7, 0, 1]])
    return (
        tf.argmax(x),
        tf.argmax(x, -1),
        tf.argmin(x),
        tf.argmin(x, 1, output_type=tf.int32),
        tf.argmax([False, True, True]),
    )


def case_cumsum_variants(tf):
    return [
        with_grads(tf, lambda x: tf.cumsum(x, axis, exclusive, reverse), rand(18, 2, 3))
        for axis, exclusive, reverse in [
            (0, False, False),
            (1, True, False),
            (-1, False, True),
            (1, True, True),
        ]
    ]


def case_cumprod(tf):
    x = positive(19, 2, 3)
    return with_grads(tf, tf.math.cumprod, x), with_grads(
        tf, lambda t: tf.math.cumprod(t, 1, exclusive=True, reverse=True), x
    )


def case_top_k_prefers_lower_index(tf):
    x = f32([[1, 4, 4, 2], [0, 0, -1, 0]])
    top = tf.math.top_k(x, 3)
    return (
        top.values,
        top.indices,
        tuple(tf.nn.top_k(x)),
        with_grads(tf, lambda t: tf.math.top_k(t, 2)[0], x),
    )


def case_sort_and_argsort(tf):
    x = rand(20, 3, 4)
    return (
        with_grads(tf, tf.sort, x),
        tf.sort(x, 0, "DESCENDING"),
        tf.argsort(x, 0),
        tf.argsort([2, 1, 2, 1], direction="DESCENDING", stable=True),
        tf.searchsorted([1, 3, 3, 5], [3, 6], side="right"),
    )


def case_sorted_segments_with_a_gap(tf):
    return {
        name: with_grads(tf, lambda x: getattr(tf.math, name)(x, [0, 0, 2, 2, 2]), rand(21, 5, 2))
        for name in ("segment_sum", "segment_mean", "segment_max", "segment_min")
    }


def case_unsorted_segments_drop_negative_ids(tf):
    return {
        name: with_grads(
            tf, lambda x: getattr(tf.math, name)(x, tf.constant([2, 0, -1, 2]), 4), rand(22, 4, 2)
        )
        for name in ("unsorted_segment_sum", "unsorted_segment_mean", "unsorted_segment_max")
    }


def case_matmul_transposes(tf):
    return [
        with_grads(
            tf,
            lambda a, b: tf.matmul(a, b, ta, tb),
            rand(23, *((3, 2) if ta else (2, 3))),
            rand(24, *((4, 3) if tb else (3, 4))),
        )
        for ta in (False, True)
        for tb in (False, True)
    ]


def case_batched_matmul_broadcasts(tf):
    return (
        with_grads(tf, tf.matmul, rand(25, 2, 1, 2, 3), rand(26, 3, 3, 2)),
        with_grads(tf, tf.matmul, rand(27, 2, 2, 3), rand(28, 3, 1)),
        tf.matmul(count(2, 2), count(2, 2)),
    )


def case_einsum_of_two(tf):
    return [
        with_grads(tf, lambda a, b: tf.einsum(eq, a, b), rand(29, 2, 2, 3), rand(30, 2, 3, 2))
        for eq in ("bij,bjk->bik", "...ij,...jk->...ki", "bij,bjk->b", "abc,dce")
    ]


def case_einsum_of_one_and_three(tf):
    return (
        [
            with_grads(tf, lambda a: tf.einsum(eq, a), rand(31, 3, 3))
            for eq in ("ii->", "ii->i", "ij->j", "ji")
        ],
        with_grads(
            tf,
            lambda u, m, v: tf.einsum("i,ij,j->", u, m, v),
            rand(32, 2),
            rand(33, 2, 3),
            rand(34, 3),
        ),
    )


def case_tensordot(tf):
    return (
        [
            with_grads(
                tf, lambda a, b: tf.tensordot(a, b, axes), rand(35, 2, 3, 3), rand(36, 3, 3, 2)
            )
            for axes in (1, 2, [[0, -1], [2, 0]])
        ],
        tf.tensordot([1, 2], [3, 4, 5], 0),
    )


def case_complex_numbers(tf):
    z = tf.complex([3.0, 0.0], [4.0, -1.0])
    return (
        z * z,
        tf.abs(z),
        tf.math.conj(z),
        tf.math.real(z),
        tf.math.imag(z),
        tf.math.angle(z),
        with_grads(tf, lambda re, im: tf.abs(tf.complex(re, im) * z), rand(37, 2), rand(38, 2)),
    )


def case_gradients_keep_float16_and_float64(tf):
    return [
        with_grads(
            tf, lambda x: tf.reduce_mean(tf.tanh(x) * 0.1 + x / 3, 0), rand(39, 2, 2, dtype=d)
        )
        for d in (np.float16, np.float64)
    ]
