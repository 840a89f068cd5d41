"""Leaves the sizes that keep changing open in a trace, and notes what Python assumes of them."""

from __future__ import annotations

import functools
import gc
import operator
import weakref
from collections.abc import Callable, Collection, Sequence
from typing import Any

from eagerflow._src.core import dtypes
from eagerflow._src.core.context import SizeSource
from eagerflow._src.core.convert import convert
from eagerflow._src.core.shapes import Dims
from eagerflow._src.core.tensor import SymbolicTensor, Tensor
from eagerflow._src.core.tensor_shape import TensorShape
from eagerflow._src.loops.extents import LARGER, LEAST_SIZE, QUOTIENT, SMALLER, Extent, Symbols
from eagerflow._src.ops.arrays.conversion import cast
from eagerflow._src.ops.arrays.shaping import shape
from eagerflow._src.ops.math.arithmetic import maximum, minimum
from eagerflow._src.tracing.sizes.inference import SizeInference
from eagerflow._src.tracing.sizes.stand_ins import TracedShape, TracedSize

Spot = tuple[int, int]  # An argument's number, and an axis.
_FORMULAS: dict[str, Any] = {QUOTIENT: operator.floordiv, SMALLER: minimum, LARGER: maximum}


class UnknownSizeError(BaseException):
    """Python asked for a size that only a trace for fixed shapes knows. No handler may hide it."""


def changing_spots(
    dims: Sequence[Any], earlier: Sequence[Any], rigid: Collection[Spot]
) -> list[Spot]:
    """Where a call's sizes differ from those of earlier traces of the same ranks."""
    alike = [
        other for other in earlier if [d and len(d) for d in other] == [d and len(d) for d in dims]
    ]
    return [
        (number, axis)
        for number, sizes in enumerate(dims)
        for axis, size in enumerate(sizes)
        if size >= LEAST_SIZE
        and (number, axis) not in rigid
        and any(other[number][axis] != size for other in alike)
    ]


class OpenSizes(SizeSource):
    """The sizes of one call, of which those at `spots` are symbols while it is traced."""

    def __init__(self, dims: Sequence[Any], spots: Sequence[Spot]) -> None:
        self.spots, self.is_open, self._symbols = spots, True, Symbols()
        self.acted_on: set[Spot] = set()  # The trace is only for the sizes that these have now.
        extents = {(n, axis): self._symbols.new(dims[n][axis]) for n, axis in spots}
        self._extents = [
            tuple(extents.get((number, axis), size) for axis, size in enumerate(sizes))
            for number, sizes in enumerate(dims)
        ]
        self.dims = tuple(tuple(n if type(n) is int else None for n in d) for d in self._extents)
        self._shown: weakref.WeakValueDictionary[int, TracedSize] = weakref.WeakValueDictionary()

    def begin(self, parameters: Sequence[SymbolicTensor]) -> None:
        self._parameters = parameters
        self._inference = SizeInference(dict(zip(parameters, self._extents, strict=False)))

    def shape_of(self, tensor: SymbolicTensor) -> TensorShape:
        sizes = self._inference.dims_of(tensor)
        if sizes is None or any(size is None for size in sizes):
            return TensorShape.of(tensor.dims)  # Reading an unknown size of it is noticed.
        return TracedShape.of([*map(self.shown, sizes)])

    def note_unknown(self) -> None:
        raise UnknownSizeError

    def shown(self, value: Any) -> Any:
        if type(value) is not Extent:
            return value
        size = TracedSize(self, value)
        self._shown[id(size)] = size
        return size

    def fixed(self, extent: Extent) -> int:
        if self.is_open:
            self._symbols.assume(extent - extent.example, "==")
            self.acted_on.update(self.spots[number] for number in self._symbols.under(extent))
        return extent.example

    def tensor(self, size: Any, dtype: dtypes.DType = dtypes.int64) -> Tensor:
        if type(size) is not Extent:
            return convert(size, dtype)
        terms = [
            functools.reduce(
                operator.mul, [*map(self._atom, atoms), *[weight] * (weight != 1)] or [1]
            )
            for atoms, weight in sorted(size.terms.items(), reverse=True)
        ]
        return cast(functools.reduce(operator.add, terms), dtype)

    def _atom(self, number: int) -> Any:
        if (formula := self._symbols.atoms[number].formula) is not None:
            return _FORMULAS[formula[0]](*map(self.tensor, formula[1:]))
        argument, axis = self.spots[number]
        return shape(self._parameters[argument], dtypes.int64)[axis]

    def close(self) -> Callable[[Sequence[Dims]], bool]:
        """Ends the trace, and gives the test of whether it is right for a call's shapes."""
        if self._shown:
            gc.collect()
        for size in list(self._shown.values()):  # It lives on, say in a callback.
            self.fixed(size.extent)
        self.is_open = False
        self.begin(())
        spots, meets = self.spots, self._symbols.test()

        def admits(dims: Sequence[Any]) -> bool:
            sizes = [dims[number][axis] for number, axis in spots]
            return None not in sizes and min(sizes) >= LEAST_SIZE and meets(*sizes)

        return admits
