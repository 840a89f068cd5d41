"""`tf.raw_ops`: a function for each of TensorFlow's op types that eagerflow has."""

import typing as _typing

from eagerflow._src.formats.plans.raw_ops import raw_op as _raw_op
from eagerflow._src.formats.plans.raw_ops import raw_op_names as __dir__


def __getattr__(name: str) -> _typing.Any:
    return _raw_op(name)
