"""`tf.linalg`."""

from typing import TYPE_CHECKING

from eagerflow._src.namespaces import lazy_names

if TYPE_CHECKING:
    from eagerflow._src.ops.arrays.creation import eye
    from eagerflow._src.ops.linalg.decompositions import eig, eigh, eigvals, eigvalsh, qr, svd
    from eagerflow._src.ops.linalg.diagonals import (
        band_part,
        diag,
        diag_part,
        set_diag,
        tensor_diag,
        tensor_diag_part,
        trace,
    )
    from eagerflow._src.ops.linalg.einsum import einsum, tensordot
    from eagerflow._src.ops.linalg.matmul import matmul
    from eagerflow._src.ops.linalg.matrix_functions import (
        expm,
        logm,
        lstsq,
        matrix_rank,
        pinv,
        sqrtm,
    )
    from eagerflow._src.ops.linalg.norms import norm, normalize
    from eagerflow._src.ops.linalg.operators.base import LinearOperator
    from eagerflow._src.ops.linalg.operators.blocks import (
        LinearOperatorBlockDiag,
        LinearOperatorBlockLowerTriangular,
    )
    from eagerflow._src.ops.linalg.operators.compound import (
        LinearOperatorAdjoint,
        LinearOperatorComposition,
        LinearOperatorInversion,
        LinearOperatorKronecker,
        LinearOperatorLowRankUpdate,
    )
    from eagerflow._src.ops.linalg.operators.convolving import (
        LinearOperatorCirculant,
        LinearOperatorCirculant2D,
        LinearOperatorCirculant3D,
        LinearOperatorToeplitz,
    )
    from eagerflow._src.ops.linalg.operators.elementary import (
        LinearOperatorDiag,
        LinearOperatorFullMatrix,
        LinearOperatorHouseholder,
        LinearOperatorIdentity,
        LinearOperatorLowerTriangular,
        LinearOperatorPermutation,
        LinearOperatorScaledIdentity,
        LinearOperatorTridiag,
        LinearOperatorZeros,
    )
    from eagerflow._src.ops.linalg.products import adjoint, cross, matrix_transpose, matvec
    from eagerflow._src.ops.linalg.solving import (
        cholesky,
        cholesky_solve,
        det,
        inv,
        logdet,
        lu,
        lu_matrix_inverse,
        lu_reconstruct,
        lu_solve,
        slogdet,
        solve,
        triangular_solve,
    )
    from eagerflow._src.ops.linalg.tridiagonal import (
        banded_triangular_solve,
        tridiagonal_matmul,
        tridiagonal_solve,
    )
    from eagerflow._src.ops.math.clipping import global_norm
    from eagerflow._src.ops.math.statistics import l2_normalize
else:
    __getattr__, __dir__ = lazy_names(__name__)
