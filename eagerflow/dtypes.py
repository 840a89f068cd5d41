"""`tf.dtypes`."""

from eagerflow._src.core.dtypes import (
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
from eagerflow._src.core.dtypes import bool_ as bool
from eagerflow._src.ops.arrays.casts import qint8, qint16, qint32, quint8, quint16, saturate_cast
from eagerflow._src.ops.arrays.conversion import cast
from eagerflow._src.ops.math.complex_numbers import complex
