"""`tf.linalg`."""

from typing import TYPE_CHECKING

from eagerflow.core.lazy import lazy_names

if TYPE_CHECKING:
    from eagerflow.ops.creation import eye
    from eagerflow.ops.linalg.decompositions import eig, eigh, eigvals, eigvalsh, qr, svd
    from eagerflow.ops.linalg.diagonals import (
        band_part,
        diag,
        diag_part,
        set_diag,
        tensor_diag,
        tensor_diag_part,
        trace,
    )
    from eagerflow.ops.linalg.einsum import einsum, tensordot
    from eagerflow.ops.linalg.matrix_functions import expm, logm, lstsq, matrix_rank, pinv, sqrtm
    from eagerflow.ops.linalg.norms import norm, normalize
    from eagerflow.ops.linalg.products import adjoint, cross, matrix_transpose, matvec
    from eagerflow.ops.linalg.solving import (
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
    from eagerflow.ops.linalg.tridiagonal import tridiagonal_matmul, tridiagonal_solve
    from eagerflow.ops.maths.clipping import global_norm
    from eagerflow.ops.maths.statistics import l2_normalize
    from eagerflow.ops.matmul import matmul

__getattr__, __dir__ = lazy_names(__name__)
