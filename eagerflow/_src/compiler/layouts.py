"""The layouts of arrays that native code takes."""

from __future__ import annotations

import numpy as np

from eagerflow._src.core.dtypes import OF_NUMPY
from eagerflow._src.core.storage import aligned_copy
from eagerflow._src.core.tensor import Array


def is_plain_view(array: Array) -> bool:
    """Whether it is not dense, but runs forwards through memory by whole elements."""
    return (
        type(array) is np.ndarray
        and not array.flags.c_contiguous
        and array.flags.aligned
        and array.dtype is OF_NUMPY[array.dtype].numpy
        and all(stride > 0 and not stride % array.itemsize for stride in array.strides)
    )


def dense(array: Array) -> Array:
    """The array, or a copy of it, in the form that all native code takes."""
    dtype = OF_NUMPY[array.dtype].numpy
    if (
        type(array) is np.ndarray
        and array.flags.c_contiguous
        and array.flags.aligned
        and array.dtype is dtype
    ):
        return array
    return aligned_copy(array.astype(dtype, copy=False).view(dtype))
