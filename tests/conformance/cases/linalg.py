"""Matrix functions, norms and Fourier transforms: values and gradients."""

import numpy as np
from casekit import count, f32, raises, rand, with_grads


def well_conditioned(seed, *shape, dtype=np.float32):
    return rand(seed, *shape, dtype=dtype) / 2 + 3 * np.eye(shape[-1], dtype=dtype)


def gram(tf, a):
    """A symmetric positive definite matrix that depends on every element of `a`."""
    return tf.matmul(a, a, transpose_b=True) + tf.eye(a.shape[-2], dtype=a.dtype)


def case_solve(tf):
    return [
        with_grads(
            tf,
            lambda a, b: tf.linalg.solve(a, b, adjoint),
            well_conditioned(1, 2, 3, 3),
            rand(2, 2, 3, 2),
        )
        for adjoint in (False, True)
    ]


def case_triangular_solve_ignores_the_other_half(tf):
    return [
        with_grads(
            tf,
            lambda a, b: tf.linalg.triangular_solve(a, b, lower, adjoint),
            well_conditioned(3, 3, 3),
            rand(4, 3, 1),
        )
        for lower, adjoint in [(True, False), (False, False), (True, True)]
    ]


def case_inv(tf):
    return with_grads(tf, tf.linalg.inv, well_conditioned(5, 2, 3, 3)), tf.linalg.inv(
        well_conditioned(6, 2, 2, dtype=np.float64)
    )


def case_singular_and_non_square_input(tf):
    return (
        raises(tf, tf.linalg.inv, tf.zeros([2, 2])),
        raises(tf, tf.linalg.solve, tf.zeros([2, 2]), tf.ones([2, 1])),
        raises(tf, tf.linalg.det, tf.ones([2, 3])),
    )


def case_determinants(tf):
    return (
        with_grads(tf, tf.linalg.det, rand(7, 2, 3, 3)),
        tuple(tf.linalg.slogdet(f32([[0, 2], [3, 1]]))),
        with_grads(tf, lambda a: tf.linalg.logdet(gram(tf, a)), rand(8, 3, 3)),
    )


def case_cholesky(tf):
    return with_grads(tf, lambda a: tf.linalg.cholesky(gram(tf, a)), rand(9, 2, 3, 3))


def case_cholesky_gradient_is_symmetric(tf):
    return with_grads(tf, tf.linalg.cholesky, np.array([[4.0, 1.0], [1.0, 3.0]]))


def case_cholesky_solve(tf):
    return with_grads(
        tf,
        lambda a, b: tf.linalg.cholesky_solve(tf.linalg.cholesky(gram(tf, a)), b),
        rand(10, 3, 3),
        rand(11, 3, 2),
    )


def case_singular_values(tf):
    return with_grads(
        tf, lambda a: tf.linalg.svd(a, compute_uv=False), rand(12, 2, 4, 3, dtype=np.float64)
    )


def case_svd_returns_s_u_v(tf):
    a = rand(13, 4, 2, dtype=np.float64)
    s, u, v = tf.linalg.svd(a)
    return (
        s,
        tf.abs(v),
        tf.matmul(u * s, v, adjoint_b=True),
        [t.shape.as_list() for t in tf.linalg.svd(a, full_matrices=True)],
    )


def case_eigh(tf):
    a = rand(14, 3, 3, dtype=np.float64)
    return with_grads(tf, lambda t: tf.linalg.eigvalsh(gram(tf, t)), a), with_grads(
        tf, lambda t: tf.linalg.eigh(gram(tf, t))[1] ** 2, a
    )


def case_qr_up_to_signs(tf):
    a = rand(15, 4, 3, dtype=np.float64)
    q, r = tf.linalg.qr(a)
    return q @ r, tf.abs(q), with_grads(tf, lambda t: tf.linalg.qr(t)[1] ** 2, a)


def case_least_squares_and_pinv(tf):
    a, b = rand(16, 4, 2, dtype=np.float64), rand(17, 4, 1, dtype=np.float64)
    return (
        with_grads(tf, tf.linalg.lstsq, a, b),
        tf.linalg.pinv(a),
        tf.linalg.matrix_rank(f32([[1, 2], [2, 4]])),
    )


def case_vector_norms(tf):
    return [
        with_grads(tf, lambda x: tf.norm(x, order, axis), rand(18, 2, 3))
        for order, axis in [("euclidean", None), (1, None), (2, 1), (np.inf, 0), (3, -1)]
    ]


def case_matrix_norms(tf):
    return [
        tf.norm(rand(19, 2, 3, 2), order, axis=(-2, -1), keepdims=order == 1)
        for order in ("fro", 1, 2, np.inf)
    ]


def case_diagonals_and_trace(tf):
    x = rand(20, 2, 3, 3)
    return (
        with_grads(tf, tf.linalg.diag, rand(21, 2, 2)),
        with_grads(tf, tf.linalg.diag_part, x),
        with_grads(tf, tf.linalg.trace, x),
        with_grads(tf, tf.linalg.set_diag, rand(22, 2, 3), rand(23, 2)),
        tf.linalg.diag([1, 2], k=1),
    )


def case_band_part_matvec_and_transpose(tf):
    return (
        with_grads(tf, lambda x: tf.linalg.band_part(x, -1, 0), rand(24, 3, 3)),
        tf.linalg.band_part(count(3, 4), 0, 1),
        with_grads(tf, tf.linalg.matvec, rand(25, 2, 2, 3), rand(26, 3)),
        tf.linalg.matrix_transpose(count(2, 1, 3)),
        tf.eye(2, batch_shape=[2]),
    )


def case_fft(tf):
    def power(re, im):
        return tf.abs(tf.signal.fft(tf.complex(re, im)))

    z = tf.complex(rand(27, 2, 3), rand(28, 2, 3))
    return (
        tf.signal.fft(z),
        tf.signal.ifft(z),
        tf.signal.fft2d(z),
        with_grads(tf, power, rand(29, 5), rand(30, 5)),
    )


def case_real_fft(tf):
    x = rand(31, 2, 6)
    return (
        tf.signal.rfft(x),
        tf.signal.rfft(x, [8]),
        with_grads(tf, lambda t: tf.abs(tf.signal.rfft(t)), x),
        with_grads(
            tf, lambda t: tf.signal.irfft(tf.signal.rfft(t) * tf.signal.rfft(x)), rand(32, 2, 6)
        ),
    )
