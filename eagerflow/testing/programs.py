"""The ops that one call applied, which can be run again on other values in double precision."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from eagerflow.core import dtypes
from eagerflow.core.context import Recorder, overridden, state
from eagerflow.core.dispatch import apply, apply_multiple, wrap
from eagerflow.core.dtypes import DType
from eagerflow.core.op import Effect, Op
from eagerflow.core.source import SourceLine, user_line
from eagerflow.core.tensor import Array, Tensor

# Takes the sources, which are tensors and variables, and gives the inexact results.
Call = Callable[[Sequence[Any]], list[Tensor]]


class Step(NamedTuple):
    op: Op
    inputs: Sequence[Tensor]
    outputs: Sequence[Tensor]
    attrs: dict[str, Any]
    line: SourceLine | None


def widest(dtype: Any) -> Any:
    """The double-precision form of an inexact dtype. Anything else is left as it is."""
    if not isinstance(dtype, DType) or not dtype.is_inexact:
        return dtype
    return dtypes.complex128 if dtype.is_complex else dtypes.float64


def _widened(x: Tensor) -> Tensor:
    return x if widest(x.dtype) is x.dtype else wrap(x.array.astype(widest(x.dtype).numpy))


class Program(Recorder):
    """Calls a function, keeping its arithmetic and the steps that depend on its sources."""

    def __init__(self, call: Call, sources: Sequence[Any]) -> None:
        self.sources = [source.uid for source in sources]
        self.varying = set(self.sources)
        self.steps: list[Step] = []
        with overridden(recorders=(self, *state.recorders)):
            self.outputs = call(sources)

    def record(
        self, op: Op, inputs: Sequence[Tensor], outputs: Sequence[Tensor], attrs: dict[str, Any]
    ) -> None:
        if varies := any(x.uid in self.varying for x in inputs):
            self.varying.update(y.uid for y in outputs)
        # Arithmetic on constants, such as cotangents, must not keep its rounding either.
        if varies or (op.effect is Effect.NONE and any(x.dtype.is_inexact for x in inputs)):
            self.steps.append(Step(op, inputs, outputs, attrs, user_line()))

    def dtypes(self) -> set[DType]:
        """The inexact dtypes of what depends on the sources."""
        tensors = [x for step in self.steps for x in (*step.inputs, *step.outputs)]
        return {x.dtype for x in tensors if x.dtype.is_inexact and x.uid in self.varying}

    def run(self, arrays: Sequence[Array], widen: bool) -> list[Array]:
        """The outputs for other values of the sources. Random draws keep their first value."""
        values: dict[int, Tensor] = dict(zip(self.sources, map(wrap, arrays), strict=True))

        def value_of(x: Tensor) -> Tensor:
            return values[x.uid] if x.uid in values else _widened(x) if widen else x

        for op, inputs, outputs, attrs, _ in self.steps:
            attrs = {name: widest(value) if widen else value for name, value in attrs.items()}
            if type(outputs) is list:
                results = apply_multiple(op, *map(value_of, inputs), **attrs)
            else:
                results = [apply(op, *map(value_of, inputs), **attrs)]
            if widen and any(widest(y.dtype) is not y.dtype for y in results):
                raise TypeError(f"{op.label} has no double-precision form")
            values.update(zip([y.uid for y in outputs], results, strict=True))
        return [value_of(y).array for y in self.outputs]
