"""Reads TensorFlow's data formats, strides and paddings as the channels-last ops want them."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from eagerflow._src.core.convert import as_attribute
from eagerflow._src.core.errors import ShapeError, locate
from eagerflow._src.core.tensor import Tensor
from eagerflow._src.ops.arrays.shaping import ensure_shape, reshape
from eagerflow._src.ops.arrays.transposing import permute
from eagerflow._src.ops.batch_rules import sizes_of

_SPATIAL_AXES = {"W": 1, "H": 1, "HW": 2, "DHW": 3}


def refusal(message: str) -> ShapeError:
    return locate(ShapeError(message))


@dataclass(frozen=True)
class Layout:
    """How many spatial axes there are, and on which side of them the channels lie."""

    rank: int
    channels_first: bool

    def spatial(self, items: Any, neutral: Any, label: str) -> tuple[Any, ...]:
        """The spatial entries of a list for all axes, whose other entries must be `neutral`."""
        batch, *middle, channels = self.channels_last(items)
        if batch != neutral or channels != neutral:
            raise refusal(f"{label} must be {neutral} for the batch and channels, got {items}.")
        return tuple(middle)

    def channels_last(self, items: Any) -> list[Any]:
        """A list with an entry for each axis, in the order of the ops."""
        return [items[0], *items[2:], items[1]] if self.channels_first else list(items)

    def steps(self, value: Any, label: str) -> tuple[int, ...]:
        """Strides, dilations or a window: one for all spatial axes, each, or each of all axes."""
        steps = as_attribute(1 if value is None else value)
        if isinstance(steps, Tensor):
            raise refusal(f"{label} must be known while the graph is built.")
        steps = (steps,) if isinstance(steps, int) else steps
        if len(steps) not in (1, self.rank, self.rank + 2) or min(steps) < 1:
            counts = " or ".join(map(str, sorted({1, self.rank, self.rank + 2})))
            raise refusal(f"{label} must be {counts} positive integers, got {value}.")
        if len(steps) == self.rank + 2:
            return self.spatial(steps, 1, label)
        return tuple(steps * (self.rank // len(steps)))

    def padding(self, value: Any) -> Any:
        if isinstance(value, str | bytes):
            mode = (value if isinstance(value, str) else value.decode()).upper()
            if mode in ("SAME", "VALID"):
                return mode
        elif isinstance(value, list | tuple) and len(value) == self.rank + 2:
            pairs = [as_attribute(pair) for pair in value]
            if all(isinstance(pair, tuple) and len(pair) == 2 and min(pair) >= 0 for pair in pairs):
                return self.spatial(pairs, (0, 0), "padding")
        raise refusal(
            f"padding must be 'SAME', 'VALID' or {self.rank + 2} pairs of sizes, got {value!r}."
        )

    def attributes(self, strides: Any, dilations: Any, padding: Any) -> dict[str, Any]:
        """The attributes that `ops.window_geometry` describes."""
        return {
            "strides": self.steps(strides, "strides"),
            "dilations": self.steps(dilations, "dilations"),
            "padding": self.padding(padding),
        }

    def to_channels_last(self, x: Tensor) -> Tensor:
        if not self.channels_first:
            return x
        order = self.channels_last(range(self.rank + 2))
        return permute(ensure_shape(x, [None] * len(order)), order)

    def run(self, function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
        """Apply a function of channels-last tensors to a tensor in this layout."""
        if not self.channels_first:
            return function(x)
        return permute(function(self.to_channels_last(x)), (0, -1, *range(1, self.rank + 1)))

    def run_batched(self, function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
        """As `run`, for a tensor that may have several batch axes."""
        count = (x.ndim or 0) - self.rank - 1
        if count <= 1:
            return self.run(function, x)
        sizes = sizes_of(x)
        y = self.run(function, reshape(x, [math.prod(sizes[:count]), *sizes[count:]]))
        return reshape(y, [*sizes[:count], *sizes_of(y)[1:]])


def layout_of(data_format: str | None, rank: int | None) -> Layout:
    """The layout that a format such as "NHWC" names. Either argument may be left to the other."""
    channels_first = data_format is not None and data_format.startswith("NC")
    if data_format is not None:
        letters = data_format[2:] if channels_first else data_format[1:-1]
        is_known = data_format in (f"NC{letters}", f"N{letters}C") and letters in _SPATIAL_AXES
        # TensorFlow's one-dimensional functions also take the two-dimensional formats.
        if not is_known or (
            rank not in (None, _SPATIAL_AXES[letters]) and (rank, letters) != (1, "HW")
        ):
            raise refusal(f"data_format {data_format!r} is not one for {rank} spatial axes.")
        rank = rank or _SPATIAL_AXES[letters]
    if rank is None or rank < 1:
        raise refusal("the input needs a known rank of at least 3.")
    return Layout(rank, channels_first)
