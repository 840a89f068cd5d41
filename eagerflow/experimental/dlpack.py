"""`tf.experimental.dlpack`. Tensors never change, so data is copied in both directions."""

from __future__ import annotations

from typing import Any

import numpy as np

from eagerflow.core.convert import convert
from eagerflow.core.tensor import Tensor, TensorLike
from eagerflow.ops.conversion import convert_to_tensor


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
    """A tensor from a DLPack capsule, or from an object that has `__dlpack__`."""
    source = dlcapsule if hasattr(dlcapsule, "__dlpack__") else _Capsule(dlcapsule)
    return convert_to_tensor(np.from_dlpack(source))
