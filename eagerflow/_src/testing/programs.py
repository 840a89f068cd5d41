"""The ops that one call applied, which can be run again on other values in double precision."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Sequence
from types import FrameType
from typing import Any, NamedTuple

from eagerflow._src.autodiff.custom import CUSTOM_GRADIENT
from eagerflow._src.autodiff.recomputing import Footprint
from eagerflow._src.autodiff.rules import Application, BoundRule
from eagerflow._src.core import dtypes
from eagerflow._src.core.context import overridden, state
from eagerflow._src.core.dispatch import apply, apply_multiple, wrap
from eagerflow._src.core.dtypes import DType
from eagerflow._src.core.op import Effect, Op
from eagerflow._src.core.source import SourceLine, user_line
from eagerflow._src.core.tensor import Array, EagerTensor, Operand, Tensor

# Takes the sources, which are tensors and variables, and gives the inexact results.
Call = Callable[[Sequence[Any]], list[Tensor]]


class Place(NamedTuple):
    """Where something happened."""

    line: SourceLine | None
    within: Application | None  # The use of an op whose gradient rule was running.


def _here() -> Place:
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame.f_code is not BoundRule.__call__.__code__:
        frame = frame.f_back
    return Place(user_line(), None if frame is None else frame.f_locals["use"])


class Step(NamedTuple):
    op: Op
    inputs: Sequence[Tensor]
    outputs: Sequence[Tensor]
    attrs: dict[str, Any]
    place: Place

    @property
    def is_user_op(self) -> bool:
        return not (getattr(self.op.impl, "__module__", None) or "").startswith("eagerflow.")

    @property
    def is_built_in(self) -> bool:
        return self.op is not CUSTOM_GRADIENT and not self.is_user_op

    @property
    def differentiated(self) -> Sequence[Tensor]:
        """The inputs that a cotangent can reach."""
        if self.op is CUSTOM_GRADIENT:
            return [self.inputs[position] for position in self.attrs["targets"]]
        return self.inputs if self.op.plain is None else self.inputs[-1:]

    def applied(self, inputs: Iterable[Tensor], widen: bool = False) -> list[Tensor]:
        """The outputs for other inputs."""
        attrs = {name: widest(value) if widen else value for name, value in self.attrs.items()}
        if type(self.outputs) is list:
            results = apply_multiple(self.op, *inputs, **attrs)
        else:
            results = [apply(self.op, *inputs, **attrs)]
        if widen and any(widest(y.dtype) is not y.dtype for y in results):
            raise TypeError(f"{self.op.label} has no double-precision form")
        return results


def widest(dtype: Any) -> Any:
    """The double-precision form of an inexact dtype. Anything else is left as it is."""
    if not isinstance(dtype, DType) or not dtype.is_inexact:
        return dtype
    return dtypes.complex128 if dtype.is_complex else dtypes.float64


def widened(x: Tensor) -> Tensor:
    return x if widest(x.dtype) is x.dtype else wrap(x.array.astype(widest(x.dtype).numpy))


def replay(steps: Iterable[Step], values: dict[int, Tensor], widen: bool = False) -> None:
    """Apply the steps to the tensors in `values`, by uid, and add their outputs to it."""
    for step in steps:
        inputs = [
            values[x.uid] if x.uid in values else widened(x) if widen else x for x in step.inputs
        ]
        values.update(zip([y.uid for y in step.outputs], step.applied(inputs, widen), strict=True))


class Program(Footprint):
    """Calls a function, keeping its arithmetic and the steps that depend on its sources.

    It is a footprint so that `recompute_grad` shows it the ops of its block. `forced` has arrays
    to put in place of the outputs of steps, by the number of the step and of its output.
    """

    def __init__(
        self, call: Call, sources: Sequence[Any], forced: dict[tuple[int, int], Array] | None = None
    ) -> None:
        super().__init__()
        self.sources = [source.uid for source in sources]
        self.varying = set(self.sources)
        self.steps: list[Step] = []
        self.exits: list[Place] = []  # Where a varying value left for NumPy or Python.
        self._forced = forced or {}
        with overridden(recorders=(self, *state.recorders)):
            self.outputs = call(sources)

    def record(
        self, op: Op, inputs: Sequence[Tensor], outputs: Sequence[Tensor], attrs: dict[str, Any]
    ) -> None:
        if varies := any(x.uid in self.varying for x in inputs):
            self.varying.update(y.uid for y in outputs)
        # Arithmetic on constants, such as cotangents, must not keep its rounding either.
        if varies or (op.effect is Effect.NONE and any(x.dtype.is_inexact for x in inputs)):
            for number, y in enumerate(outputs if self._forced else ()):
                assert isinstance(y, EagerTensor)  # Nothing else has seen it yet.
                y.array = self._forced.get((len(self.steps), number), y.array)
            self.steps.append(Step(op, inputs, outputs, attrs, _here()))

    def exported(self, operand: Operand) -> None:
        if self.varies(operand):
            self.exits.append(_here())

    def varies(self, x: Operand) -> bool:
        """Whether it is inexact and depends on the sources."""
        return x.dtype.is_inexact and x.uid in self.varying

    def has_opaque_block(self) -> bool:
        """Whether the results of a function with a custom gradient come from outside the ops."""
        blocks = [step for step in self.steps if step.op is CUSTOM_GRADIENT and self.exits]
        return any(not any(map(self.varies, s.inputs[: len(s.outputs)])) for s in blocks)

    def dtypes(self) -> set[DType]:
        """The inexact dtypes of what depends on the sources."""
        tensors = [x for step in self.steps for x in (*step.inputs, *step.outputs)]
        return {x.dtype for x in tensors if self.varies(x)}

    def values(self, arrays: Sequence[Array], widen: bool) -> dict[int, Tensor]:
        """Each tensor by uid, for other values of the sources. Random draws stay as they were."""
        values: dict[int, Tensor] = dict(zip(self.sources, map(wrap, arrays), strict=True))
        replay(self.steps, values, widen)
        return values

    def results(self, values: dict[int, Tensor]) -> list[Array]:
        return [values.get(y.uid, y).array for y in self.outputs]
