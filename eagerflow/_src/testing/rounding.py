"""Measures what rounding does to a program, by running it with each operand slightly disturbed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from eagerflow._src.autodiff.custom import CUSTOM_GRADIENT
from eagerflow._src.core.dispatch import wrap
from eagerflow._src.core.dtypes import DType
from eagerflow._src.core.errors import OpError
from eagerflow._src.core.tensor import Array, Tensor
from eagerflow._src.testing.programs import Program, Step, widened


class Rounding(NamedTuple):
    """The errors to allow for."""

    epsilon: float  # Of each operand, relative to its size.
    # Code that is out of sight may round numbers near 1, as `log(1 + exp(x))` does. In a flat tail
    # that is far more than its operands or its result show.
    hidden: bool
    # Constants keep the rounding of their dtype, so a rule's need not match its function's.
    constants: bool


def limits_of(dtype: DType) -> Any:
    return ml_dtypes.finfo(dtype.numpy)  # type: ignore[no-untyped-call]


def shares_of(values: Array, random: np.random.Generator) -> Array:
    """A draw from -1 to 1 for each float64. Equal values get equal draws, so that ties stay."""
    bits, (offset, factor) = values.view(np.uint64), random.bit_generator.random_raw(2)
    return ((bits ^ (bits >> 32) ^ offset) * (factor | 1)).view(np.int64) * 2.0**-63


def _shaken(
    x: Tensor, size: float, random: np.random.Generator, is_relative: bool = True
) -> Tensor:
    parts = x.array.ravel().view(np.float64)
    change = size * shares_of(parts, random)
    moved = parts + (parts * change if is_relative else np.copysign(change, parts))
    return wrap(moved.view(x.array.dtype).reshape(x.array.shape))


def _attempt(step: Step, inputs: Sequence[Tensor], exact: Sequence[Tensor]) -> list[Array]:
    """The outputs, with NaN where the inputs leave the op's domain. Choices stay as in `exact`."""
    try:
        found = [y.array for y in step.applied(inputs, widen=True)]
    except OpError:
        found = [np.array(np.nan)] * len(exact)
    return [
        (new if new.shape == y.array.shape else y.array * np.nan) if y.dtype.is_inexact else y.array
        for new, y in zip(found, exact, strict=True)
    ]


def _inner_size(step: Step, hidden: bool) -> float:
    """The size of the numbers that an op may round on its way, as `log_softmax` does."""
    if step.is_user_op:
        return float(hidden)
    if step.op.elementwise:
        return 0
    sizes = [np.abs(widened(x).array).max(initial=0) for x in step.inputs if x.dtype.is_inexact]
    return float(min([1, *sizes]))


def disturbed(
    program: Program, exact: dict[int, Tensor], rounding: Rounding, seed: int
) -> dict[int, Tensor]:
    """The program's tensors with one draw of errors, from their `exact` values in float64."""
    random, values, size = np.random.default_rng(seed), dict(exact), 2 * rounding.epsilon

    def operand(x: Tensor, rounds: bool) -> Tensor:
        if not x.dtype.is_inexact:
            return exact.get(x.uid, x)
        if x.uid not in values:
            limits, values[x.uid] = limits_of(x.dtype), widened(x)
            if rounding.constants:
                values[x.uid] = _shaken(values[x.uid], float(limits.eps) / 2, random)
        return _shaken(values[x.uid], size, random) if rounds else values[x.uid]

    for step in program.steps:
        op, wanted = step.op, [exact[y.uid] for y in step.outputs]
        if not any(y.dtype.is_inexact for y in wanted):
            continue
        rounds = not (op.rearranges or op is CUSTOM_GRADIENT or op.gradient is None)
        inner = _inner_size(step, rounding.hidden) if rounds else 0
        inputs = [operand(x, rounds) for x in step.inputs]
        found = _attempt(step, inputs, wanted)
        if any(y.dtype.kind in "fc" and np.isnan(y).any() for y in found):
            # A constant may have to be whole, as the exponent of a negative number has.
            pairs = zip(step.inputs, inputs, strict=True)
            inputs = [
                new if program.varies(x) else widened(exact.get(x.uid, x)) for x, new in pairs
            ]
            found = _attempt(step, inputs, wanted)
        for y, new, old in zip(step.outputs, found, wanted, strict=True):
            if y.dtype.is_inexact:
                kept = wrap(np.where(np.isfinite(new), new, old.array))
                values[y.uid] = (
                    _shaken(kept, size * inner, random, is_relative=False) if inner else kept
                )
    return values
