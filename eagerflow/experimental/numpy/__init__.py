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
    inexact,
    inf,
    int8,
    int16,
    int32,
    int64,
    nan,
    newaxis,
    object_,
    pi,
    promote_types,
    uint8,
    uint16,
    uint32,
    uint64,
)
from numpy import bytes_ as string_
from numpy import str_ as unicode_

from eagerflow._src.core.tensor import Tensor as ndarray
from eagerflow._src.namespaces import missing
from eagerflow._src.ops.interop import numpy_api as _api
from eagerflow._src.ops.interop.numpy_api import (
    allclose,
    arange,
    array,
    array_equal,
    asarray,
    count_nonzero,
    diag_indices,
    experimental_enable_numpy_behavior,
    eye,
    flatten,
    full,
    full_like,
    geomspace,
    identity,
    isscalar,
    issubdtype,
    ix_,
    linspace,
    logspace,
    meshgrid,
    nonzero,
    ones,
    ones_like,
    result_type,
    select,
    tri,
    zeros,
    zeros_like,
)
from eagerflow.experimental.numpy import random

asanyarray = ascontiguousarray = asarray
empty, empty_like = zeros, zeros_like
int_, float_, complex_ = int64, float64, complex128


def __getattr__(name: str) -> Any:
    if (function := _api.function_named(name)) is None:
        raise missing("tf.experimental.numpy", name, __dir__())
    return globals().setdefault(name, function)


def __dir__() -> list[str]:
    return sorted({*globals(), *_api.function_names()} - {"Any", "missing"})
