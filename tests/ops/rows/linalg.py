"""Rows for the ops of `tf.linalg`. Factors are compared through what does not depend on signs."""

from __future__ import annotations

from functools import partial

import numpy as np
import scipy.linalg

import eagerflow as tf
from tests.ops.table import Row, of_rank

la = tf.linalg
KINDS = ("float32", "complex64")


def small(draw):
    return min(draw.size(), 4)


def square(draw):
    n = small(draw)
    x = draw.array((small(draw), n, n), -1, 1)
    return [x + np.diag(np.arange(n) * 2 + 4).astype(x.dtype)]


def system(draw):
    (a,) = square(draw)
    return [a, draw.array((*a.shape[:-1], small(draw)))]


def sized(*shape):
    return lambda draw: [draw.array((small(draw), *shape))]


def hermitian(a):
    return tf.matmul(a, a, adjoint_b=True)


def gram(a):
    return a @ a.mT.conj()


def each(function):
    return lambda a: np.array([function(m) for m in a]).reshape(a.shape) if a.size else a


def einsum(equation):
    def inputs(draw):
        sizes = {label: small(draw) for label in ".abcde"}
        terms = equation.split("->")[0].replace("...", ".").split(",")
        return [draw.array([sizes[label] for label in term]) for term in terms]

    return Row(
        f"einsum {equation}",
        partial(tf.einsum, equation),
        partial(np.einsum, equation),
        inputs,
        ("float32", "int32"),
    )


def svd(shape, full):
    def function(a):
        s, u, v = la.svd(a, full)
        u, v = u[..., : min(shape)], v[..., : min(shape)]
        return s, tf.abs(u), tf.matmul(u, v, adjoint_b=True)

    def reference(a):
        u, s, vh = np.linalg.svd(a, False)
        return s, abs(u), u @ vh

    return Row(f"svd {shape}", function, reference, sized(*shape), KINDS)


def qr(shape, full):
    def function(a):
        q, r = la.qr(a, full)
        return q[..., : min(shape)], r[..., : min(shape), :]

    return Row(f"qr {shape}", function, lambda a: tuple(np.linalg.qr(a)), sized(*shape), KINDS)


def eigensystem(values, vectors):
    return abs(values), abs(vectors)


def sorted_eig(a):
    values, vectors = np.linalg.eig(a)
    order = np.argsort(abs(values) if a.dtype.kind == "c" else values)
    return eigensystem(
        np.take_along_axis(values, order, -1), np.take_along_axis(vectors, order[:, None], -1)
    )


def banded(a):
    return np.triu(np.tril(a, 1), -1)


ROWS = [
    *map(einsum, ["...ab,...bc->...ca", "abc,cbd", "aba->b", "ab,bc,cd,e->da"]),
    Row(
        "diag_part",
        lambda x: la.diag_part(x),
        lambda x: np.diagonal(x, 0, -2, -1),
        of_rank(3),
        ("float32", "int32"),
    ),
    Row(
        "band of diagonals",
        lambda x: la.diag(la.diag_part(x, k=(-1, 2)), k=(-1, 2), num_rows=3, num_cols=4),
        lambda x: np.triu(np.tril(x, 2), -1),
        sized(3, 4),
        KINDS,
    ),
    Row("adjoint", la.adjoint, lambda x: x.mT.conj(), of_rank(3), KINDS),
    Row("solve", la.solve, np.linalg.solve, system, KINDS),
    Row(
        "triangular_solve",
        partial(la.triangular_solve, adjoint=True),
        lambda a, b: np.linalg.solve(np.tril(a).mT.conj(), b),
        system,
        KINDS,
    ),
    Row(
        "tridiagonal_solve",
        partial(la.tridiagonal_solve, diagonals_format="matrix"),
        lambda a, b: np.linalg.solve(banded(a), b),
        lambda draw: [
            draw.array((2, 4, 4)) + 5 * np.eye(4, dtype=draw.dtype.numpy),
            draw.array((2, 4, small(draw))),
        ],
        KINDS,
    ),
    Row("inv", la.inv, np.linalg.inv, square, (*KINDS, "float16")),
    Row("det", lambda a: la.det(a / 8), lambda a: np.linalg.det(a / 8), square, KINDS),
    Row(
        "slogdet",
        lambda a: tuple(la.slogdet(a)),
        lambda a: tuple(np.linalg.slogdet(a)),
        square,
        KINDS,
    ),
    Row(
        "cholesky",
        lambda a: la.cholesky(hermitian(a)),
        lambda a: np.linalg.cholesky(gram(a)),
        square,
        KINDS,
    ),
    Row(
        "lu",
        lambda a: la.lu(a[:, ::-1]).lu,
        each(lambda m: scipy.linalg.lu_factor(m[::-1])[0]),
        square,
        ("float32",),
    ),
    Row(
        "eigh",
        lambda a: eigensystem(*la.eigh(a)),
        lambda a: eigensystem(*np.linalg.eigh(a)),
        square,
        KINDS,
    ),
    Row("eigvalsh", la.eigvalsh, np.linalg.eigvalsh, square, ("float32",)),
    Row("eig", lambda a: eigensystem(*la.eig(a)), sorted_eig, square, KINDS),
    svd((4, 2), True),
    svd((2, 3), False),
    Row(
        "singular values", partial(la.svd, compute_uv=False), np.linalg.svdvals, sized(3, 2), KINDS
    ),
    qr((4, 2), True),
    qr((2, 3), False),
    Row("expm", lambda a: la.expm(a / 8), each(lambda m: scipy.linalg.expm(m / 8)), square, KINDS),
    Row("logm", la.logm, each(scipy.linalg.logm), square, KINDS),
    Row("sqrtm", la.sqrtm, each(scipy.linalg.sqrtm), square, KINDS),
    Row(
        "pinv with a cutoff",
        partial(la.pinv, rcond=0.7),
        partial(np.linalg.pinv, rcond=0.7),
        sized(4, 3),
        KINDS,
    ),
    Row("pinv", la.pinv, np.linalg.pinv, sized(4, 2), KINDS),
    Row(
        "norm",
        partial(tf.norm, ord=3, axis=1),
        partial(np.linalg.norm, ord=3, axis=1),
        of_rank(2),
        ("float32", "float16"),
    ),
]
