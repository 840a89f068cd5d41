"""`tf.experimental.numpy`. Its other functions are those that `np` dispatches to tensors."""

from typing import Any

from numpy import (
    bool_,
    complex64,
    complex128,
    e,
    finfo,
    float16,
    float32,
    float64,
    iinfo,
    inf,
    int8,
    int16,
    int32,
    int64,
    nan,
    newaxis,
    pi,
    promote_types,
    uint8,
    uint16,
    uint32,
    uint64,
)

from eagerflow._src.core.tensor import Tensor as ndarray
from eagerflow._src.namespaces import missing
from eagerflow._src.ops.interop import numpy_api as _api
from eagerflow._src.ops.interop.numpy_api import (
    allclose,
    arange,
    array,
    asarray,
    count_nonzero,
    experimental_enable_numpy_behavior,
    eye,
    full,
    full_like,
    identity,
    linspace,
    logspace,
    meshgrid,
    nonzero,
    ones,
    ones_like,
    result_type,
    tri,
    zeros,
    zeros_like,
)

asanyarray = ascontiguousarray = asarray
empty, empty_like = zeros, zeros_like
int_, float_, complex_ = int64, float64, complex128


def __getattr__(name: str) -> Any:
    if (function := _api.function_named(name)) is None:
        raise missing("tf.experimental.numpy", name, __dir__())
    return globals().setdefault(name, function)


def __dir__() -> list[str]:
    return sorted({*globals(), *_api.function_names()} - {"Any", "missing"})
