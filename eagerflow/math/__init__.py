"""`tf.math`."""

from typing import TYPE_CHECKING

from eagerflow._src.namespaces import lazy_names

if TYPE_CHECKING:
    from eagerflow._src.ops.math.arithmetic import (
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
    from eagerflow._src.ops.math.arithmetic import divide as truediv
    from eagerflow._src.ops.math.arithmetic import floormod as mod
    from eagerflow._src.ops.math.complex_numbers import angle, imag, real
    from eagerflow._src.ops.math.counting import bincount, confusion_matrix
    from eagerflow._src.ops.math.exponentials import (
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
    from eagerflow._src.ops.math.logic import (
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
    from eagerflow._src.ops.math.reductions import (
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
    from eagerflow._src.ops.math.rounding import (
        ceil,
        is_finite,
        is_inf,
        is_nan,
        nextafter,
        rint,
        round,
    )
    from eagerflow._src.ops.math.safe_arithmetic import (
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
    from eagerflow._src.ops.math.scans import cumprod, cumsum, cumulative_logsumexp
    from eagerflow._src.ops.math.segments import (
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
    from eagerflow._src.ops.math.sorting import (
        approx_max_k,
        approx_min_k,
        in_top_k,
        invert_permutation,
        is_non_decreasing,
        is_strictly_increasing,
        top_k,
    )
    from eagerflow._src.ops.math.special import (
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
    from eagerflow._src.ops.math.statistics import (
        count_nonzero,
        l2_normalize,
        reduce_euclidean_norm,
        reduce_prod,
        reduce_std,
        reduce_variance,
        zero_fraction,
    )
    from eagerflow._src.ops.math.trigonometry import (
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
    from eagerflow._src.ops.nn.activations import softsign
    from eagerflow._src.ops.nn.softmax import log_softmax, softmax
    from eagerflow.math import special
else:
    __getattr__, __dir__ = lazy_names(__name__)
