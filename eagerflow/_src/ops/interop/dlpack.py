"""`tf.experimental.dlpack`. Tensors never change, so host memory is copied both ways."""

from __future__ import annotations

from typing import Any

import numpy as np

from eagerflow._src.core.convert import convert
from eagerflow._src.core.devices import backend_for_dlpack
from eagerflow._src.core.dtypes import OF_NUMPY
from eagerflow._src.core.tensor import EagerTensor, Tensor, TensorLike
from eagerflow._src.ops.arrays.conversion import convert_to_tensor


class _Capsule:
    """Lets NumPy take a bare capsule."""

    def __init__(self, capsule: Any) -> None:
        self.capsule = capsule

    def __dlpack__(self, **options: Any) -> Any:
        return self.capsule


def to_dlpack(tf_tensor: TensorLike) -> Any:
    """A DLPack capsule with the tensor's value."""
    return convert(tf_tensor).__dlpack__()


def from_dlpack(dlcapsule: Any) -> Tensor:
    """A tensor from a capsule of host memory, or from any object that has `__dlpack__`."""
    is_placed = hasattr(dlcapsule, "__dlpack_device__")
    if is_placed and (backend := backend_for_dlpack(*dlcapsule.__dlpack_device__())):
        array = backend.from_dlpack(dlcapsule)
        return EagerTensor(array, OF_NUMPY[array.dtype])
    source = dlcapsule if hasattr(dlcapsule, "__dlpack__") else _Capsule(dlcapsule)
    return convert_to_tensor(np.from_dlpack(source))
