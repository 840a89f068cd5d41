"""What Python code gets for a size or a shape that the trace leaves open.

Arithmetic with integers gives another such size, and an op takes it as a tensor. A comparison
answers for the call at hand and becomes a condition of the trace. Any other use fixes the size.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from eagerflow._src.core import dtypes
from eagerflow._src.core.convert import Deferred, convert
from eagerflow._src.core.source import is_read_by_user
from eagerflow._src.core.tensor import Operand, Tensor
from eagerflow._src.core.tensor_shape import TensorShape
from eagerflow._src.loops.extents import Extent

if TYPE_CHECKING:
    from eagerflow._src.tracing.sizes.generalising import OpenSizes


def _plain(value: Any) -> Any:
    return int(value) if type(value) is TracedSize else value


def _on_value(function: Any) -> Any:
    return lambda *operands: function(*map(_plain, operands))


def _binary(function: Callable[..., Any], keeps_open: bool = True) -> tuple[Any, Any]:
    """An operator, and its reflection."""

    def forwards(self: TracedSize, other: Any, step: int = 1) -> Any:
        if isinstance(other, Operand):
            return NotImplemented
        is_sibling = type(other) is TracedSize and other.sizes is self.sizes
        if keeps_open and self.sizes.is_open and (is_sibling or type(other) is int):
            pair = self.extent, other.extent if is_sibling else other
            return self.sizes.shown(function(*pair[::step]))
        return function(*(int(self), _plain(other))[::step])

    return forwards, lambda self, other: forwards(self, other, -1)


class TracedSize(Deferred):
    __slots__ = ("__weakref__", "extent", "sizes")

    def __init__(self, sizes: OpenSizes, extent: Extent) -> None:
        self.sizes, self.extent = sizes, extent

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Frameworks treat it as a tensor, and others as the `int` that they expect."""
        return int if is_read_by_user() else TracedSize

    def __index__(self) -> int:
        return self.sizes.fixed(self.extent)

    def tensor(self, dtype: dtypes.DType | None, hint: dtypes.DType | None) -> Tensor:
        wanted = dtype or hint or dtypes.int32
        if self.sizes.is_open and wanted in dtypes.REALS:
            limit = min(int(wanted.max), dtypes.int64.max)
            if (0 if wanted.is_unsigned else -limit) <= self.extent <= limit:
                return self.sizes.tensor(self.extent, wanted)
        return convert(int(self), dtype, hint)

    __add__, __radd__ = _binary(operator.add)
    __sub__, __rsub__ = _binary(operator.sub)
    __mul__, __rmul__ = _binary(operator.mul)
    __floordiv__, __rfloordiv__ = _binary(operator.floordiv)
    __mod__, __rmod__ = _binary(operator.mod)
    __lt__, __gt__ = _binary(operator.lt)
    __le__, __ge__ = _binary(operator.le)
    __truediv__, __rtruediv__ = _binary(operator.truediv, False)
    __pow__, __rpow__ = _binary(operator.pow, False)
    __divmod__, __rdivmod__ = _binary(divmod, False)
    __and__, __rand__ = _binary(operator.and_, False)
    __or__, __ror__ = _binary(operator.or_, False)
    __xor__, __rxor__ = _binary(operator.xor, False)
    __lshift__, __rlshift__ = _binary(operator.lshift, False)
    __rshift__, __rrshift__ = _binary(operator.rshift, False)
    __int__ = __trunc__ = __floor__ = __ceil__ = __index__
    __float__, __complex__, __round__, __hash__ = map(_on_value, (float, complex, round, hash))
    __repr__, __format__, __invert__ = map(_on_value, (repr, format, operator.invert))
    _equals = _binary(operator.eq)[0]

    def __eq__(self, other: object) -> Any:
        return other is not None and self._equals(other)

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __neg__(self) -> Any:
        return 0 - self

    def __pos__(self) -> Any:
        return self

    def __abs__(self) -> Any:
        return -self if self < 0 else self

    def __reduce__(self) -> Any:
        return int, (int(self),)

    def __getattr__(self, name: str) -> Any:
        return getattr(int(self) if hasattr(int, name) else 0, name)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.array(int(self), dtype)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        return getattr(ufunc, method)(*map(_plain, inputs), **options)


class TracedShape(TensorShape, Deferred):
    """Its sizes are `int`s and `TracedSize`s."""

    __slots__ = ("_sizes",)

    def __init__(self, sizes: Sequence[Any]) -> None:
        self._sizes = tuple(sizes)

    @property
    def _dims(self) -> Any:  # type: ignore[override]
        return tuple(map(int, self._sizes))

    @classmethod
    def of(cls, dims: Any) -> TensorShape:
        return TracedShape(dims) if TracedSize in map(type, dims or ()) else TensorShape.of(dims)

    def tensor(self, dtype: dtypes.DType | None, hint: dtypes.DType | None) -> Tensor:
        return convert(list(self._sizes), dtype or hint)

    def _known(self) -> tuple[Any, ...]:
        return self._sizes

    def __len__(self) -> int:
        return len(self._sizes)

    rank = ndims = property(len)

    def is_fully_defined(self) -> bool:
        return True

    __bool__ = is_fully_defined

    def num_elements(self) -> Any:
        return math.prod(self._sizes)

    def __getitem__(self, key: Any) -> Any:
        return self.of(self._sizes[key]) if isinstance(key, slice) else self._sizes[key]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._sizes)

    def concatenate(self, other: Any) -> TensorShape:
        if _are_sizes(other):
            return self.of((*self._sizes, *other))
        return super().concatenate(other)

    __add__ = concatenate

    def __radd__(self, other: Any) -> TensorShape:
        return self.of((*other, *self._sizes)) if _are_sizes(other) else super().__radd__(other)

    def __eq__(self, other: Any) -> bool:
        return self._sizes == tuple(other) if _are_sizes(other) else super().__eq__(other)

    __hash__ = TensorShape.__hash__


def _are_sizes(value: Any) -> bool:
    is_sequence = isinstance(value, list | tuple | TensorShape) and bool(value)
    return is_sequence and all(type(n) in (int, TracedSize) and n >= 0 for n in value)
