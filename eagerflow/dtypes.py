"""`tf.dtypes`."""

from eagerflow.core.dtypes import (
    DType,
    as_dtype,
    bfloat16,
    complex64,
    complex128,
    double,
    float16,
    float32,
    float64,
    half,
    int8,
    int16,
    int32,
    int64,
    string,
    uint8,
    uint16,
    uint32,
    uint64,
)
from eagerflow.core.dtypes import bool_ as bool
from eagerflow.ops.casts import saturate_cast
from eagerflow.ops.conversion import cast
from eagerflow.ops.maths.complex_numbers import complex
