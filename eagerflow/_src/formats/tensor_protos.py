"""Arrays, shapes and dtypes, to and from TensorFlow's messages."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from eagerflow._src.core import dtypes, shapes
from eagerflow._src.core.dtypes import OF_NUMPY, DType
from eagerflow._src.core.errors import InvalidArgumentError, UnimplementedError
from eagerflow._src.core.shapes import Dims
from eagerflow._src.core.tensor import Array
from eagerflow._src.formats import protos

_MOST_PADDED_BYTES = 1 << 31  # As many as a message can hold in full.
_REFERENCE_OFFSET = 100  # TensorFlow 1 numbers the dtypes of variables from here.
# The field that lists each dtype's elements, and the NumPy type that holds the field's numbers.
_VALUE_FIELDS = {
    "float16": ("half_val", "uint16"),
    "bfloat16": ("half_val", "uint16"),
    "float32": ("float_val", "float32"),
    "float64": ("double_val", "float64"),
    "complex64": ("scomplex_val", "float32"),
    "complex128": ("dcomplex_val", "float64"),
    "int64": ("int64_val", "int64"),
    "uint32": ("uint32_val", "uint32"),
    "uint64": ("uint64_val", "uint64"),
    "bool": ("bool_val", "bool"),
    "string": ("string_val", "object"),
}


def dtype_from_proto(number: int) -> DType:
    """The dtype for a `DataType` number."""
    try:
        return dtypes.as_dtype(number - _REFERENCE_OFFSET if number > _REFERENCE_OFFSET else number)
    except TypeError:
        raise UnimplementedError(f"TensorFlow's dtype number {number} is not supported.") from None


def shape_to_proto(dims: Dims) -> Any:
    if dims is None:
        return protos.TensorShapeProto(unknown_rank=True)
    return protos.TensorShapeProto(dim=[{"size": -1 if size is None else size} for size in dims])


def shape_from_proto(proto: Any) -> Dims:
    if proto.unknown_rank:
        return None
    return tuple([None if dim.size < 0 else dim.size for dim in proto.dim])


def array_to_proto(array: Array) -> Any:
    """The `TensorProto` of an array. Strings are an object array of bytes."""
    dtype = OF_NUMPY[array.dtype]
    proto = protos.TensorProto(
        dtype=dtype.as_datatype_enum, tensor_shape=shape_to_proto(array.shape)
    )
    if array.size > 1 and dtype is not dtypes.string:
        proto.tensor_content = array.tobytes()
    else:
        field, holder = _VALUE_FIELDS.get(dtype.name, ("int_val", dtype.name))
        flat = array.ravel()
        getattr(proto, field).extend((flat if flat.dtype == object else flat.view(holder)).tolist())
    return proto


def array_from_proto(proto: Any) -> Array:
    """The array in a `TensorProto`. A short list of values is padded with its last one."""
    dtype, dims = dtype_from_proto(proto.dtype), shape_from_proto(proto.tensor_shape)
    if dims is None or None in dims:
        raise InvalidArgumentError(f"a TensorProto needs a full shape, got {shapes.show(dims)}.")
    count, content = math.prod(dims), proto.tensor_content
    if content and dtype is not dtypes.string:
        if len(content) != count * dtype.size:
            raise InvalidArgumentError(
                f"a {dtype.name} TensorProto of shape {shapes.show(dims)} has {len(content)} bytes."
            )
        raw = np.frombuffer(content, np.uint8)
        return (raw != 0 if dtype.is_bool else raw.copy().view(dtype.numpy)).reshape(dims)
    field, holder = _VALUE_FIELDS.get(dtype.name, ("int_val", dtype.name))
    listed = list(getattr(proto, field))
    if dtype is dtypes.string:
        values = np.array(listed or [b""], object)
    else:
        is_narrow = field in ("int_val", "half_val")
        numbers = np.array(listed, np.int32 if is_narrow else holder).astype(holder)
        is_whole = listed and numbers.nbytes % dtype.size == 0
        values = numbers.view(dtype.numpy) if is_whole else np.zeros(1, dtype.numpy)
    if len(listed) > count * (2 if dtype.is_complex else 1):
        raise InvalidArgumentError(
            f"a TensorProto of shape {shapes.show(dims)} lists {len(values)} values."
        )
    if len(values) != 1 and count * values.itemsize > _MOST_PADDED_BYTES:
        raise InvalidArgumentError(f"a TensorProto of shape {shapes.show(dims)} is too large.")
    if len(values) == 1 and count != 1:  # Takes no memory, whatever the shape claims.
        return np.broadcast_to(values.reshape(()), dims)
    return np.pad(values, (0, count - len(values)), "edge").reshape(dims)
