"""Each operator against the matrix that it stands for."""

import numpy as np
import pytest
from scipy import linalg

import eagerflow as tf
from eagerflow import linalg as la

rng = np.random.default_rng(0)
A, B = rng.uniform(0.5, 1.5, (2, 3, 3)) + np.eye(3), rng.uniform(0.5, 1.5, (2, 2)) + np.eye(2)
U, V, D = rng.normal(size=(3, 2)), rng.normal(size=(3, 2)), rng.uniform(1, 2, 3)
Z, POSITIVE = A[0] + 1j * A[1], A @ A.swapaxes(1, 2)
Full, Diag, Lower = (
    la.LinearOperatorFullMatrix,
    la.LinearOperatorDiag,
    la.LinearOperatorLowerTriangular,
)
HINTS = {"is_self_adjoint": True, "is_positive_definite": True}
KERNEL = Z[:2]
CASES = {
    "full": (lambda: Full(A), A),
    "positive": (lambda: Full(POSITIVE, **HINTS), POSITIVE),
    "diag": (lambda: Diag(Z[0]), np.diag(Z[0])),
    "lower": (lambda: Lower(A), np.tril(A)),
    "identity": (lambda: la.LinearOperatorIdentity(2, [2], tf.float64), np.stack([np.eye(2)] * 2)),
    "scaled": (lambda: la.LinearOperatorScaledIdentity(2, D[:2]), D[:2, None, None] * np.eye(2)),
    "householder": (
        lambda: la.LinearOperatorHouseholder(D),
        np.eye(3) - 2 * np.outer(D, D) / (D @ D),
    ),
    "permutation": (
        lambda: la.LinearOperatorPermutation([1, 2, 0], tf.float64),
        np.eye(3)[[1, 2, 0]],
    ),
    "tridiag": (lambda: la.LinearOperatorTridiag(A, "matrix"), np.triu(np.tril(A, 1), -1)),
    "circulant": (
        lambda: la.LinearOperatorCirculant(np.fft.fft(Z[0]), tf.complex128),
        linalg.circulant(Z[0]),
    ),
    "circulant2d": (
        lambda: la.LinearOperatorCirculant2D(np.fft.fft2(KERNEL), tf.complex128),
        np.block([[linalg.circulant(KERNEL[i - j]) for j in range(2)] for i in range(2)]),
    ),
    "toeplitz": (
        lambda: la.LinearOperatorToeplitz(A[0, :, 0], A[0, 0]),
        linalg.toeplitz(A[0, :, 0], A[0, 0]),
    ),
    "composition": (lambda: la.LinearOperatorComposition([Full(A), Diag(D)]), A * D),
    "kronecker": (lambda: la.LinearOperatorKronecker([Full(A), Full(B)]), np.kron(A, B)),
    "blocks": (
        lambda: la.LinearOperatorBlockDiag([Full(A), Full(B)]),
        np.stack([linalg.block_diag(a, B) for a in A]),
    ),
    "lower blocks": (
        lambda: la.LinearOperatorBlockLowerTriangular([[Full(B)], [Full(U), Diag(D)]]),
        np.block([[B, np.zeros((2, 3))], [U, np.diag(D)]]),
    ),
    "update": (
        lambda: la.LinearOperatorLowRankUpdate(Full(A), U, D[:2], V),
        A + U * D[:2] @ V.T,
    ),
    "adjoint": (lambda: la.LinearOperatorAdjoint(Full(Z)), Z.conj().T),
    "inversion": (lambda: la.LinearOperatorInversion(Full(A)), np.linalg.inv(A)),
}


def results(operator, x):
    return [
        operator.to_dense(),
        operator.matmul(x),
        operator.matmul(la.adjoint(x), adjoint=True, adjoint_arg=True),
        operator.solve(x),
        operator.solvevec(x[..., 0], adjoint=True),
        operator.determinant(),
        operator.log_abs_determinant(),
        operator.diag_part(),
        (operator.H @ operator.inverse()).to_dense(),
    ]


@pytest.mark.parametrize("is_traced", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_an_operator_acts_as_its_matrix(name, is_traced):
    make, matrix = CASES[name]
    x = rng.normal(size=(3, 1, matrix.shape[-1], 2)).astype(matrix.dtype)
    adjoint, inverse = matrix.conj().swapaxes(-1, -2), np.linalg.inv(matrix)
    expected = [
        *(matrix, matrix @ x, adjoint @ x, inverse @ x, np.linalg.solve(adjoint, x)[..., 0]),
        *(np.linalg.det(matrix), np.linalg.slogdet(matrix)[1]),
        *(np.diagonal(matrix, 0, -2, -1), adjoint @ inverse),
    ]
    assert make().shape == matrix.shape
    found = (tf.function(results) if is_traced else results)(make(), tf.constant(x))
    for actual, wanted in zip(found, expected, strict=True):
        assert actual.shape == np.shape(wanted)
        np.testing.assert_allclose(actual, wanted, atol=1e-10)


def test_an_operator_of_unknown_size_works_in_one_trace():
    @tf.function(input_signature=[tf.TensorSpec([None, None], tf.float64)])
    def determinant(matrix):
        return la.LinearOperatorKronecker([Full(matrix, is_square=True), Diag(D)]).determinant()

    for matrix in A[0], B:
        np.testing.assert_allclose(determinant(matrix), np.linalg.det(np.kron(matrix, np.diag(D))))


def test_an_operator_reads_its_variable_on_each_use():
    variable = tf.Variable([1.0, 2.0])
    operator = Diag(variable)
    variable.assign([2.0, 4.0])
    with tf.GradientTape() as tape:
        value = operator.log_abs_determinant()
    assert tape.gradient(value, operator.trainable_variables)[0].numpy().tolist() == [0.5, 0.25]


def test_structure_survives_algebra_and_slicing():
    assert isinstance(tf.matmul(Diag(D), la.inv(Diag(D))), Diag)
    factor = la.cholesky(Full(POSITIVE, **HINTS))[1]
    assert isinstance(factor, Lower)
    np.testing.assert_allclose(factor.to_dense(), np.linalg.cholesky(POSITIVE[1]))


def test_blocks_take_and_give_lists():
    first, second = CASES["lower blocks"][0]().solvevec([D[:2], D])
    wanted = np.linalg.solve(CASES["lower blocks"][1], np.r_[D[:2], D])
    np.testing.assert_allclose(np.r_[first, second], wanted)


def test_misuse_is_refused():
    with pytest.raises(ValueError, match="not compatible"):
        Diag(D).matmul(B)
    with pytest.raises(ValueError, match="always"):
        Diag(D, is_self_adjoint=False)
    with pytest.raises(NotImplementedError, match="not square"):
        Full(U).determinant()
    with pytest.raises(tf.errors.InvalidArgumentError, match="Singular"):
        Diag([1.0, 0.0]).assert_non_singular()


def test_a_banded_matrix_is_solved():
    bands = la.diag_part(A, k=(-1, 0), align="LEFT_RIGHT")
    wanted = np.linalg.solve(np.triu(np.tril(A), -1), U)
    np.testing.assert_allclose(la.banded_triangular_solve(bands, U), wanted)
