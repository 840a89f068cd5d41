"""Convolutions of half types and TF32, by cuDNN."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from eagerflow._src.backends.cuda import windows
from eagerflow._src.backends.cuda.libraries.cudnn import prepared_graph
from eagerflow._src.backends.cuda.libraries.routines import (
    TOLERANCES,
    Noise,
    Prepared,
    Strided,
    called,
    corners,
)
from eagerflow._src.backends.cuda.target import Target
from eagerflow._src.core.dtypes import OF_NUMPY
from eagerflow._src.core.op import Spec
from eagerflow._src.loops import fields
from eagerflow._src.loops.expressions import FLOAT32, Type
from eagerflow._src.loops.fields import Field, Shape
from eagerflow._src.ops.nn import window_lowering
from eagerflow._src.ops.nn.window_geometry import Axis, window_axes

FEWEST_MULTIPLICATIONS = 1 << 24  # Under this the generated kernel, with its epilogue, is as quick.
# For each pass: which of the images, the filters and the output it takes, and which it gives.
_ROLES = {"fprop": (0, 1, 2), "dgrad": (2, 1, 0), "wgrad": (0, 2, 1)}


@dataclass(frozen=True)
class Convolution:
    """One pass. The shapes are ours, but the filters are stored with their outputs first."""

    kind: str
    dtype: Type
    shapes: tuple[Shape, Shape, Shape]
    axes: tuple[Axis, ...]

    @property
    def label(self) -> str:
        return (
            f"cuDNN's {self.dtype} {self.kind} of {list(self.shapes[0])} by {list(self.shapes[1])}"
        )

    @property
    def tolerance(self) -> float:
        return TOLERANCES["TF32" if self.dtype == FLOAT32 else self.dtype.name]

    @property
    def multiplications(self) -> int:
        return math.prod(self.shapes[2]) * math.prod(self.shapes[1][:-1])

    @property
    def arrays(self) -> list[Strided]:
        """In cuDNN's order of axes, which has channels second and at least two more."""
        x, filters, y = self.shapes
        found = []
        for first, *spatial, last in (x, (filters[-1], *filters[:-1]), y):
            shape = [first, last, *[1] * (len(spatial) == 1), *spatial]
            found.append(Strided.dense(self.dtype, shape, [0, *range(2, len(shape)), 1]))
        return [found[role] for role in _ROLES[self.kind]]

    @property
    def operands(self) -> Sequence[Strided]:
        return self.arrays[:2]

    def of(self, first: Field, second: Field) -> Field:
        """cuDNN takes filters in our layout without complaint, and then gives garbage."""
        if self.kind != "wgrad":
            shape = (second.shape[-1], *second.shape[:-1])
            second = fields.view(second, shape, lambda at: (*at[1:], at[0]))
        (result,) = called(self, [first, second], self.arrays[2:])
        shape = self.shapes[_ROLES[self.kind][2]]
        order = [len(shape) - 1, *range(len(shape) - 1)] if self.kind == "wgrad" else ()
        return Strided.dense(self.dtype, shape, order).within(result)

    def samples(self, noise: Noise) -> list[tuple[Field, Field]]:
        *given, shape = (self.shapes[role] for role in _ROLES[self.kind])
        operands, out = (
            [noise(each, self.dtype) for each in given],
            Spec(shape, OF_NUMPY[self.dtype]),
        )
        attrs: dict[str, Any] = {
            "strides": [axis.stride for axis in self.axes],
            "dilations": [axis.dilation for axis in self.axes],
            "padding": [(axis.before, axis.after) for axis in self.axes],
        }
        if self.kind == "fprop":
            plain = window_lowering.convolution(out, *operands, **attrs)
        elif self.kind == "wgrad":
            plain = window_lowering.convolution_by_filters(out, *operands, shape=shape, **attrs)
        else:
            plain = windows.convolution_by_input(*operands, shape=shape, **attrs) or (
                window_lowering.convolution_by_input(out, *operands, shape=shape, **attrs)
            )
        return [(corners(self.of(*operands), 2), corners(plain, 2))]

    def prepared(self, card: Any) -> Prepared:
        axes = [*[Axis(1, 1, 1, 1, 0, 0)] * (len(self.axes) == 1), *self.axes]

        def compute(graph: Any, first: Any, second: Any) -> list[Any]:
            result = getattr(graph, f"conv_{self.kind}")(
                first,
                second,
                pre_padding=[axis.before for axis in axes],
                post_padding=[axis.after for axis in axes],
                stride=[axis.stride for axis in axes],
                dilation=[axis.dilation for axis in axes],
            )
            return [result]

        return prepared_graph(card, self.operands, self.arrays[2:], compute)


def _by_cudnn(
    target: Target, kind: str, shapes: Any, first: Field, second: Field, attrs: dict[str, Any]
) -> Field | None:
    oldest = {"float16": 75, "bfloat16": 80, "float32": 80 if target.allows_tf32 else math.inf}
    axes = tuple(window_axes(shapes[0], shapes[1][:-2], **attrs))
    routine = Convolution(kind, first.dtype, shapes, axes)
    is_fit = (
        target.capability >= oldest.get(first.dtype.name, math.inf)
        and not target.is_deterministic
        and 1 <= len(axes) <= 3
        and routine.multiplications >= FEWEST_MULTIPLICATIONS
    )
    return routine.of(first, second) if is_fit and target.vet(routine) is not None else None


def forward(target: Target, out: Spec, x: Field, filters: Field, **attrs: Any) -> Field | None:
    return _by_cudnn(target, "fprop", (x.shape, filters.shape, out.dims), x, filters, attrs)


def by_input(
    target: Target, out: Spec, y: Field, filters: Field, *, shape: Any, **attrs: Any
) -> Field | None:
    return _by_cudnn(target, "dgrad", (out.dims, filters.shape, y.shape), y, filters, attrs)


def by_filters(
    target: Target, out: Spec, x: Field, y: Field, *, shape: Any, **attrs: Any
) -> Field | None:
    return _by_cudnn(target, "wgrad", (x.shape, out.dims, y.shape), x, y, attrs)
