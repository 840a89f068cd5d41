"""Turns Python and NumPy values into tensors and attributes."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from eagerflow._src.core import dtypes
from eagerflow._src.core.backend import Backend
from eagerflow._src.core.context import QUIET, state
from eagerflow._src.core.devices import backend_for_dlpack
from eagerflow._src.core.dtypes import OF_NUMPY, DType
from eagerflow._src.core.errors import DTypeError, ShapeError, locate, out_of_memory
from eagerflow._src.core.nest import Composite
from eagerflow._src.core.partial_values import python_value, static_value
from eagerflow._src.core.recycling import recycled_copy
from eagerflow._src.core.tensor import (
    Array,
    EagerTensor,
    Operand,
    SymbolicTensor,
    Tensor,
    TensorLike,
)
from eagerflow._src.core.tensor_shape import TensorShape, as_dims

_DEFAULTS = {"f": dtypes.float32, "c": dtypes.complex128, "b": dtypes.bool_}
# The kinds of dtype that each kind of value may become.
_MAY_BECOME = {"b": "biufc", "i": "iufc", "u": "iufc", "f": "fc", "c": "c", "O": "O"}
_NUMBERS, _SEQUENCES = (float, int), (list, tuple)
_TENSOR_TYPES = {EagerTensor, SymbolicTensor}
_CONVERSIONS: list[tuple[int, Any, Callable[..., Any]]] = []


class Hooks:
    """Ops that are needed below where they are defined. `ops.operators` binds them."""

    stack: Callable[[Sequence[Tensor]], Tensor]
    cast: Callable[[Tensor, DType], Tensor]
    shape: Callable[[Tensor], Tensor]
    reshape: Callable[[Tensor, Any], Tensor]
    broadcast_to: Callable[[Tensor, Any], Tensor]


class Deferred:
    """Stands for Python integers whose values a graph computes."""

    __slots__ = ()

    def tensor(self, dtype: DType | None, hint: DType | None) -> Tensor:
        """What `convert` would make of them."""
        raise NotImplementedError


def convert(value: TensorLike, dtype: DType | None = None, hint: DType | None = None) -> Tensor:
    """`value` as a tensor: of `dtype`, or else of `hint` if it fits.

    Python and NumPy values give eager tensors even while a graph is being built; the graph turns
    them into constants when an op uses them. Other classes convert through `__tf_tensor__`.
    """
    if isinstance(value, Tensor):
        tensor = value
    elif type(value) is np.ndarray and (own := plain_dtype(value, dtype or hint)):
        try:
            return EagerTensor(recycled_copy(value), own)
        except MemoryError as error:
            raise locate(out_of_memory(error)) from None
    elif type(value) in _NUMBERS and not _CONVERSIONS:
        array = to_array(value, dtype, hint)
        return EagerTensor(array, OF_NUMPY[array.dtype])
    elif state.sizes is not None and (deferred := _from_deferred(value, dtype, hint)) is not None:
        return deferred
    elif hasattr(value, "__tf_tensor__"):
        tensor = value.__tf_tensor__(dtype)
    elif _CONVERSIONS and (registered := _by_registered(value, dtype)) is not None:
        tensor = registered
    elif isinstance(value, _SEQUENCES) and (inner := _first_operand(value)) is not None:
        tensor = Hooks.stack([convert(item, dtype or inner.dtype) for item in value])
    elif (on := _device_holding(value)) is not None:
        array = on.from_dlpack(value, copy=True)
        tensor = EagerTensor(array, OF_NUMPY[array.dtype])
        tensor = Hooks.cast(tensor, dtype) if dtype else tensor  # As for NumPy's arrays.
    else:
        array = to_array(value, dtype, hint)
        return EagerTensor(array, OF_NUMPY[array.dtype])
    if dtype is not None and tensor.dtype is not dtype:
        message = (
            f"expected {dtype.name}, got a {tensor.dtype.name} tensor. Convert it with cast()."
        )
        raise locate(DTypeError(message))
    return tensor


def _holds_deferred(value: Any) -> bool:
    if type(value) in _SEQUENCES:
        return any(map(_holds_deferred, value))
    return isinstance(value, Deferred)


def _from_deferred(value: Any, dtype: DType | None, hint: DType | None) -> Tensor | None:
    if isinstance(value, Deferred):
        return value.tensor(dtype, hint)
    if not _holds_deferred(value) or _first_operand(value) is not None:
        return None
    return Hooks.stack(convert_all([convert(item, dtype, hint) for item in value]))


def _device_holding(value: Any) -> Backend | None:
    """For another library's array that is not on the host."""
    if hasattr(value, "__dlpack_device__") and not isinstance(value, np.ndarray):
        with suppress(BufferError):  # It is on several devices, and NumPy can gather it.
            return backend_for_dlpack(*value.__dlpack_device__())
    return None


def plain_dtype(array: Array, wanted: DType | None) -> DType | None:
    """The array's dtype, if it needs no converting."""
    own = OF_NUMPY.get(array.dtype)
    return own if own is not dtypes.string and (wanted is None or wanted is own) else None


def register_tensor_conversion_function(
    base_type: type | tuple[type, ...], conversion_func: Callable[..., Any], priority: int = 100
) -> None:
    """Make ops take these types, through `conversion_func(value, dtype, name, as_ref)`.

    The lowest priority is tried first. A function may decline with `NotImplemented`.
    """
    _CONVERSIONS.append((priority, base_type, conversion_func))
    _CONVERSIONS.sort(key=operator.itemgetter(0))
    for kind in base_type if isinstance(base_type, tuple) else [base_type]:
        # A subclass of `Variable` with a `shape` of its own has only its interface, and no slot.
        if issubclass(kind, Operand) and "shape" in vars(kind) and kind is not Operand:
            own: Any = kind
            own.read = own.__tf_tensor__ = lambda x, dtype=None: _by_registered(x, dtype)
            own.dims = property(lambda x: as_dims(x.shape))


def _by_registered(value: Any, dtype: DType | None) -> Tensor | None:
    for _, kinds, function in _CONVERSIONS:
        if isinstance(value, kinds):
            result = function(value, dtype=dtype, name=None, as_ref=False)
            if result is not NotImplemented:
                return convert(result)
    return None


def _is_registered(value: Any) -> bool:
    """Whether a library's class stands for a tensor, whose gradient NumPy would lose."""
    return hasattr(value, "is_tensor_like") and any(isinstance(value, k[1]) for k in _CONVERSIONS)


def _first_operand(values: Sequence[Any]) -> Any:
    if {int, float, bool, str, bytes}.issuperset(map(type, values)):
        return None
    for item in values:
        if isinstance(item, Operand) or hasattr(item, "__tf_tensor__") or _is_registered(item):
            return item
        if isinstance(item, list | tuple) and (inner := _first_operand(item)) is not None:
            return inner
    return None


def to_array(value: Any, dtype: DType | None = None, hint: DType | None = None) -> Array:
    """A new array that holds a Python or NumPy value."""
    target = dtype or hint
    if type(value) in _NUMBERS and -6e4 < value < 6e4:  # The commonest operands, quickly.
        target = target or (dtypes.float32 if type(value) is float else dtypes.int32)
        if target.is_inexact or (type(value) is int and target.kind == "i" and target.size >= 4):
            return np.array(value, target.numpy)
    if isinstance(value, TensorShape):
        value.assert_is_fully_defined()
        value, hint = value.as_list(), hint or dtypes.int32
    if isinstance(value, Composite):
        advice = "Use its parts, sparse.to_dense() or its to_tensor()."
        raise locate(DTypeError(f"this takes no {type(value).__name__}. {advice}"))
    try:
        return _typed_copy(value, dtype, hint)
    except MemoryError as error:
        raise locate(out_of_memory(error)) from None


def _typed_copy(value: Any, dtype: DType | None, hint: DType | None) -> Array:
    array = _parsed(value)
    is_python = not _holds_numpy(value)
    if not is_python and dtype is None and array.ndim == 1 and type(value) in (list, tuple):
        hint = hint or _scalar_dtype(value)
    own = OF_NUMPY[array.dtype]
    # TensorFlow lets NumPy numbers take any numeric dtype.
    is_strict = is_python or dtypes.string in (own, dtype)
    if dtype is None and hint is not None and (not array.size or _suits(array, own, hint)):
        dtype = hint
    if dtype is None:
        dtype = _default_dtype(array, own) if is_python else own
    elif is_strict and array.size and dtype.kind not in _MAY_BECOME[own.kind]:
        shown = repr(value) if array.size < 9 else f"{own.name} values"
        raise locate(DTypeError(f"cannot convert {shown} to {dtype.name}."))
    if dtype.is_integer and dtype is not own and not _fits(array, dtype):
        message = f"values from {array.min()} to {array.max()} do not fit in {dtype.name}."
        raise locate(DTypeError(message))
    if dtype is own:
        return np.array(array, dtype.numpy, order="C")
    result = QUIET.copy().run(array.astype, dtype.numpy, order="C")
    # An operand may overflow to infinity, as arithmetic would; a constant may not.
    if is_python and dtype is dtypes.float32 and hint is None and _overflowed(array, result):
        raise locate(DTypeError(f"{array[np.isinf(result)].flat[0]} does not fit in float32."))
    return result


def _overflowed(array: Array, result: Array) -> bool:
    return bool(np.isinf(result).any() and (np.isinf(result) != np.isinf(array)).any())


def _scalar_dtype(values: Sequence[Any]) -> DType | None:
    """The dtype of a list's NumPy scalars, if they agree. Its Python numbers follow them."""
    kinds = set(map(type, values)) - {int, float}
    is_one_type = len(kinds) == 1 and isinstance(values[0], np.floating)
    return OF_NUMPY[values[0].dtype] if is_one_type else None


def _first_leaf(value: Any) -> Any:
    while isinstance(value, _SEQUENCES) and value:
        value = value[0]
    return value


def _holds_numpy(value: Any) -> bool:
    leaf = _first_leaf(value)
    return hasattr(leaf, "__array__") and not isinstance(leaf, Deferred)


def _suits(array: Array, own: DType, hint: DType) -> bool:
    return hint.kind in _MAY_BECOME[own.kind] and (hint.is_bool or not own.is_bool)


def _fits(array: Array, dtype: DType) -> bool:
    if not array.size or array.dtype.kind == "b":
        return True
    low, high = (array.min(), array.max()) if array.ndim else (array, array)
    return bool(dtype.min <= low.item() and high.item() <= dtype.max)


def _default_dtype(array: Array, own: DType) -> DType:
    if own is dtypes.int64 and _fits(array, dtypes.int32):
        return dtypes.int32
    return _DEFAULTS.get(own.kind, own)


def _parsed(value: Any) -> Array:
    try:
        # NumPy's own strings would all take the room of the longest.
        array = np.asarray(value, object if isinstance(_first_leaf(value), str | bytes) else None)
    except ValueError:
        raise locate(ShapeError("cannot make a tensor from rows of different lengths.")) from None
    if array.dtype.kind not in "OSUT":
        return array
    items = np.array(value, object)  # Keeps the trailing zero bytes that NumPy's strings drop.
    if items.size and all(hasattr(item, "__index__") for item in items.flat):
        try:
            return np.array([operator.index(item) for item in items.flat], np.int64).reshape(
                items.shape
            )
        except OverflowError:
            raise locate(DTypeError("an integer does not fit in 64 bits.")) from None
    flat = items.reshape(-1)
    for position, item in enumerate(flat):
        if not isinstance(item, str | bytes):
            raise locate(DTypeError(_why_unconvertible(flat)))
        flat[position] = item.encode() if isinstance(item, str) else bytes(item)
    return flat.reshape(items.shape)


def _why_unconvertible(items: Array) -> str:
    odd = [item for item in items if not isinstance(item, str | bytes | int | float | np.generic)]
    if not odd and any(isinstance(item, str | bytes) for item in items):
        return "cannot make one tensor of strings and numbers."
    item = (odd or items)[0]
    is_shape = item is None and len(items) > 1
    advice = " For a size that is unknown while tracing, use tf.shape(x)." * is_shape
    return f"cannot convert {item!r:.80} to a tensor.{advice}"


def convert_pair(x: TensorLike, y: TensorLike) -> tuple[Tensor, Tensor]:
    """Two operands. One that is not a tensor yet takes the other's dtype if it can."""
    if isinstance(x, Operand):
        return x if isinstance(x, Tensor) else convert(x), convert(y, None, x.dtype)
    if isinstance(y, Operand):
        return convert(x, None, y.dtype), convert(y)
    first, second = convert_all((x, y))
    return first, second


def convert_all(values: Sequence[TensorLike]) -> list[Tensor]:
    """Operands that should share a dtype: a tensor's, else an array's, else the widest kind."""
    if _TENSOR_TYPES.issuperset(map(type, values)):
        return list(values)
    typed = next((v for v in values if isinstance(v, Operand) or _is_registered(v)), None)
    if typed is not None:
        return [convert(value, None, typed.dtype) for value in values]
    tensors = [convert(value) for value in values]
    if len({tensor.dtype for tensor in tensors}) > 1:
        rank = [
            ("biufc".find(t.dtype.kind.replace("u", "i")), _holds_numpy(v), t.dtype.size)
            for t, v in zip(tensors, values, strict=True)
        ]
        hint = tensors[rank.index(max(rank))].dtype
        return [convert(value, None, hint) for value in values]
    return tensors


def as_attribute(value: Any) -> Any:
    """Integers (a shape, axes, a count) as Python values, or as a late symbolic tensor."""
    if value is None or type(value) is int:
        return value
    items: Any = value._dims if type(value) is TensorShape else value
    if type(items) in _SEQUENCES:
        for item in items:
            if type(item) is not int:
                break
        else:
            return tuple(items)
        if _are_int_pairs(items):
            return tuple(map(tuple, items))
    tensor = integer_tensor(value)
    known = static_value(tensor)
    return tensor if known is None else python_value(known)


def _are_int_pairs(items: Sequence[Sequence[Any]]) -> bool:
    for pair in items:
        if type(pair) not in _SEQUENCES or [*map(type, pair)] != [int, int]:
            return False
    return True


def integer_tensor(value: Any) -> Tensor:
    """An integer tensor from a value that may mix int32 and int64 tensors with numbers."""
    if isinstance(value, _SEQUENCES) and _first_operand(value) is not None:
        parts = [integer_tensor(item) for item in value]
        widest = max((part.dtype for part in parts), key=lambda dtype: dtype.size)
        return Hooks.stack([Hooks.cast(part, widest) for part in parts])
    tensor = convert(value, None, None if _holds_numpy(value) else _index_dtype(value))
    if not tensor.dtype.is_integer and tensor.dims != (0,):
        raise locate(DTypeError(f"expected integers, got {tensor.dtype.name}."))
    return tensor


def _index_dtype(value: Any) -> DType | None:
    return dtypes.int32 if isinstance(value, list | tuple) and not value else None


def as_shape(value: Any) -> Any:
    """A shape attribute. One size stands for a vector."""
    shape = as_attribute(value)
    if isinstance(shape, Tensor) and shape.dims == ():
        return Hooks.stack([shape])
    if shape is None:
        raise locate(DTypeError("a shape cannot be None."))
    return (shape,) if type(shape) is int else shape
