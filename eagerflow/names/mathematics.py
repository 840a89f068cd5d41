"""Top-level names of mathematical ops."""

from eagerflow.ops.assertions import Assert, assert_equal, assert_greater, assert_less, assert_rank
from eagerflow.ops.linalg.decompositions import eig, eigvals
from eagerflow.ops.linalg.einsum import einsum, tensordot
from eagerflow.ops.linalg.matrix_functions import sqrtm as matrix_square_root
from eagerflow.ops.linalg.norms import norm
from eagerflow.ops.maths.clipping import clip_by_global_norm, clip_by_norm, clip_by_value
from eagerflow.ops.maths.complex_numbers import complex
from eagerflow.ops.maths.counting import histogram_fixed_width, histogram_fixed_width_bins
from eagerflow.ops.maths.rounding import round
from eagerflow.ops.maths.safe_arithmetic import realdiv, scalar_mul, truncatediv, truncatemod
from eagerflow.ops.maths.scans import cumsum
from eagerflow.ops.maths.sorting import argsort, searchsorted, sort
from eagerflow.ops.maths.statistics import reduce_prod
from eagerflow.ops.maths.trigonometry import (
    acos,
    acosh,
    asin,
    asinh,
    atan,
    atan2,
    atanh,
    cos,
    cosh,
    sin,
    sinh,
    tan,
)
from eagerflow.ops.signal.fourier import fftnd, ifftnd, irfftnd, rfftnd
