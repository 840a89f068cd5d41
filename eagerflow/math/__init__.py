"""`tf.math`."""

from typing import TYPE_CHECKING

from eagerflow.core.lazy import lazy_names

if TYPE_CHECKING:
    from eagerflow.math import special
    from eagerflow.ops.activations import softsign
    from eagerflow.ops.arithmetic import (
        abs,
        add,
        add_n,
        conj,
        divide,
        floor,
        floordiv,
        floormod,
        maximum,
        minimum,
        multiply,
        negative,
        reciprocal,
        rsqrt,
        sign,
        sqrt,
        square,
        subtract,
    )
    from eagerflow.ops.arithmetic import divide as truediv
    from eagerflow.ops.arithmetic import floormod as mod
    from eagerflow.ops.exponentials import (
        erf,
        exp,
        expm1,
        log,
        log1p,
        log_sigmoid,
        pow,
        sigmoid,
        softplus,
        tanh,
    )
    from eagerflow.ops.logic import (
        equal,
        greater,
        greater_equal,
        less,
        less_equal,
        logical_and,
        logical_not,
        logical_or,
        logical_xor,
        not_equal,
    )
    from eagerflow.ops.maths.complex_numbers import angle, imag, real
    from eagerflow.ops.maths.counting import bincount, confusion_matrix
    from eagerflow.ops.maths.rounding import ceil, is_finite, is_inf, is_nan, nextafter, rint, round
    from eagerflow.ops.maths.safe_arithmetic import (
        accumulate_n,
        divide_no_nan,
        multiply_no_nan,
        polyval,
        reciprocal_no_nan,
        scalar_mul,
        squared_difference,
        xdivy,
        xlog1py,
        xlogy,
    )
    from eagerflow.ops.maths.scans import cumprod, cumsum, cumulative_logsumexp
    from eagerflow.ops.maths.segments import (
        segment_max,
        segment_mean,
        segment_min,
        segment_prod,
        segment_sum,
        unsorted_segment_max,
        unsorted_segment_mean,
        unsorted_segment_min,
        unsorted_segment_prod,
        unsorted_segment_sqrt_n,
        unsorted_segment_sum,
    )
    from eagerflow.ops.maths.sorting import (
        in_top_k,
        invert_permutation,
        is_non_decreasing,
        is_strictly_increasing,
        top_k,
    )
    from eagerflow.ops.maths.special import (
        bessel_i0,
        bessel_i0e,
        bessel_i1,
        bessel_i1e,
        betainc,
        digamma,
        erfc,
        erfcinv,
        erfinv,
        igamma,
        igammac,
        lbeta,
        lgamma,
        ndtri,
        polygamma,
        zeta,
    )
    from eagerflow.ops.maths.statistics import (
        count_nonzero,
        l2_normalize,
        reduce_euclidean_norm,
        reduce_prod,
        reduce_std,
        reduce_variance,
        zero_fraction,
    )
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
    from eagerflow.ops.reductions import (
        argmax,
        argmin,
        reduce_all,
        reduce_any,
        reduce_logsumexp,
        reduce_max,
        reduce_mean,
        reduce_min,
        reduce_sum,
    )
    from eagerflow.ops.softmax import log_softmax, softmax

__getattr__, __dir__ = lazy_names(__name__)
