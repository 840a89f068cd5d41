"""Conversion, shapes and Keras's promotion of dtypes, which every mapped op starts from."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse
from keras.src.backend.common.backend_utils import canonicalize_axis
from keras.src.backend.common.dtypes import result_type, standardize_dtype
from keras.src.backend.common.keras_tensor import KerasTensor
from keras.src.backend.common.variables import Variable as KerasVariable
from keras.src.backend.config import floatx

import eagerflow as tf
from eagerflow._src.core.convert import convert
from eagerflow._src.core.tensor import Operand

_NUMBERS = (bool, int, float)


def convert_to_tensor(x: Any, dtype: Any = None) -> Any:
    """A dense tensor. Unlike eagerflow's own conversion, this casts."""
    if not isinstance(x, tf.Tensor):
        x = _converted(x, None if dtype is None else tf.as_dtype(standardize_dtype(dtype)))
    if dtype is None or dtype is x.dtype:
        return x
    return tf.cast(x, standardize_dtype(dtype))


def convert_keeping_kind(x: Any, dtype: Any = None, sparse: Any = None, ragged: Any = None) -> Any:
    """What Keras converts with: a sparse or ragged tensor stays so unless that is refused."""
    if scipy.sparse.issparse(x):
        x = from_scipy(x)
    is_sparse = isinstance(x, tf.SparseTensor) and sparse is not False
    if is_sparse or (isinstance(x, tf.RaggedTensor) and ragged is not False):
        return x if dtype is None else tf.cast(x, standardize_dtype(dtype))
    return convert_to_tensor(_padded(x), dtype)


def _padded(x: Any) -> Any:
    return x.to_tensor() if isinstance(x, tf.RaggedTensor) else x


def on_values(function: Callable[[Any], Any], x: Any) -> Any:
    """`function` of a tensor, or of the values in the rows of a ragged one."""
    is_ragged = isinstance(x, tf.RaggedTensor)
    return x.with_flat_values(function(x.flat_values)) if is_ragged else function(x)


def from_scipy(x: Any) -> tf.SparseTensor:
    entries = x.tocoo(copy=True)
    entries.sum_duplicates()  # It sorts them too.
    return tf.SparseTensor(np.stack(entries.coords, 1), entries.data, entries.shape)


def sparse_if(is_wanted: bool, x: Any) -> Any:
    return tf.sparse.from_dense(x) if is_wanted else x


def _converted(x: Any, dtype: tf.DType | None) -> tf.Tensor:
    if isinstance(x, KerasVariable):
        return convert(x.value)
    if isinstance(x, tf.SparseTensor):
        return convert(tf.sparse.to_dense(x, validate_indices=False))
    if isinstance(x, tf.RaggedTensor):
        raise ValueError(
            f"This Keras op takes no ragged tensor, and got one of shape {x.shape}. Pad it with "
            "`to_tensor()`, and mask the padding."
        )
    if isinstance(x, tf.IndexedSlices):
        return convert(x)
    if isinstance(x, KerasTensor):
        raise ValueError(f"{x} has no value. Use it in a Keras layer or with keras.ops.")
    if isinstance(x, list | tuple) and any(map(_is_operand, tf.nest.flatten(x))):
        return tf.stack(promoted(*x) if dtype is None else [cast(item, dtype) for item in x])
    if hasattr(x, "__array__") and not isinstance(x, Operand):
        x = np.asarray(x)  # TensorFlow's own tensors would otherwise convert to themselves.
    elif dtype is None and type(x) is float:
        dtype = tf.as_dtype(floatx())
    return convert(x, None, dtype if dtype is not None and dtype.is_inexact else None)


def _is_operand(x: Any) -> bool:
    return isinstance(x, Operand | KerasVariable)


def convert_to_numpy(x: Any) -> Any:
    return np.array(convert_to_tensor(_padded(x)) if tf.is_tensor(x) else x)


def is_tensor(x: Any) -> bool:
    return isinstance(x, Operand | tf.SparseTensor | tf.RaggedTensor)


def cast(x: Any, dtype: Any) -> Any:
    if isinstance(x, tf.RaggedTensor):
        return tf.cast(x, standardize_dtype(dtype))
    return convert_to_tensor(x, standardize_dtype(dtype))


def shape(x: Any) -> tuple[Any, ...]:
    """Python integers where sizes are known, and scalar tensors elsewhere."""
    if hasattr(x, "shape") and not (is_tensor(x) or isinstance(x, tf.IndexedSlices)):
        return tuple(x.shape)
    if isinstance(x, tf.RaggedTensor):  # Rows of different lengths have the size None.
        return (x.shape[0] or tf.cast(x.nrows(), tf.int32), *x.shape[1:])
    x = x if isinstance(x, tf.SparseTensor) else convert_to_tensor(x)
    if x.dims is None:
        raise ValueError(f"Keras needs the rank of {x!r}. Give it with tf.ensure_shape.")
    return tuple(tf.shape(x)[axis] if size is None else size for axis, size in enumerate(x.dims))


def as_sizes(sizes: Any) -> Any:
    """A shape in any of the forms that Keras allows, as eagerflow takes it."""
    if isinstance(sizes, Operand):
        return sizes
    return list(sizes) if np.iterable(sizes) else [sizes]


def axes_of(axis: Any, rank: int) -> list[int]:
    """Non-negative axes; all of them for None."""
    if axis is None:
        return list(range(rank))
    return [canonicalize_axis(a, rank) for a in (axis if np.iterable(axis) else [axis])]


def promoted(*values: Any) -> list[Any]:
    """Tensors of one dtype. A Python number takes that of the tensors where it can."""
    values = tuple(x if type(x) in _NUMBERS else convert_to_tensor(x) for x in values)
    kinds = {type(x) if type(x) in _NUMBERS else x.dtype.name for x in values}
    names = [kind for kind in kinds if isinstance(kind, str)]
    # Keras's own rule narrows 64 bits to 32, even where there is nothing to promote.
    if len(names) == 1 and (len(kinds) == 1 or names[0] == "float64"):
        dtype = names[0]
    else:
        dtype = "int64" if kinds == {"int64", int} else result_type(*kinds)
    return [convert_to_tensor(x, dtype) for x in values]


def inexact(x: Any) -> Any:
    """A tensor of floats, if it is not one of floats or complex numbers already."""
    x = convert_to_tensor(x)
    return x if x.dtype.is_inexact else tf.cast(x, floatx())


def widened(x: Any) -> Any:
    """A tensor of floats with at least single precision."""
    x = inexact(x)
    return x if x.dtype.size >= 4 else tf.cast(x, tf.float32)


def countable(x: Any) -> Any:
    """A tensor whose sums do not overflow at once: narrow integers get 32 bits."""
    x = convert_to_tensor(x)
    if x.dtype.is_inexact or x.dtype.size >= 4:
        return x
    return tf.cast(x, tf.uint32 if x.dtype.is_unsigned else tf.int32)


def on_tensor(op: Callable[..., Any]) -> Callable[..., Any]:
    """`op` of one operand, whose dtype is kept."""
    return lambda x: op(convert_to_tensor(x))


def on_floats(op: Callable[..., Any]) -> Callable[..., Any]:
    """`op` of operands that are promoted to one inexact dtype."""
    return lambda *operands: op(*map(inexact, promoted(*operands)))


def on_promoted(op: Callable[..., Any], on_bools: Any = None) -> Callable[..., Any]:
    """`op` of two operands that are promoted to one dtype."""

    def mapped(x1: Any, x2: Any) -> Any:
        if isinstance(x1, tf.RaggedTensor) and type(x2) in _NUMBERS:
            return on_values(lambda values: mapped(values, x2), x1)
        x1, x2 = promoted(x1, x2)
        if x1.dtype.is_bool:
            return on_bools(x1, x2) if on_bools else op(countable(x1), countable(x2))
        return op(x1, x2)

    return mapped


def require_choice(name: str, value: Any, choices: Any) -> None:
    if value not in choices:
        raise ValueError(
            f"Invalid value for argument `{name}`. Expected one of {tuple(choices)}. "
            f"Received: {name}={value}"
        )
