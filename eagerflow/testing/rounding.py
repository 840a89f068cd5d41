"""Measures what rounding does to a program, by running it with each operand slightly disturbed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from eagerflow.autodiff.custom import CUSTOM_GRADIENT
from eagerflow.core.dispatch import wrap
from eagerflow.core.dtypes import DType
from eagerflow.core.errors import OpError
from eagerflow.core.tensor import Array, Tensor
from eagerflow.testing.programs import Program, Step, widened


class Rounding(NamedTuple):
    """The errors to allow for."""

    epsilon: float  # Of each operand, relative to its size.
    # An op of several steps may also round numbers near 1, as `log(1 + exp(x))` does. In a flat
    # tail that is far more than its operands or its result show.
    hidden: bool
    # Constants keep the rounding of their dtype, so a rule's need not match its function's.
    constants: bool


def limits_of(dtype: DType) -> Any:
    return ml_dtypes.finfo(dtype.numpy)  # type: ignore[no-untyped-call]


def _shaken(x: Tensor, relative: float, absolute: float, random: np.random.Generator) -> Tensor:
    """Equal elements move alike, so that ties stay."""
    parts = x.array.ravel().view(np.float64)
    bits = parts.view(np.uint64) + random.bit_generator.random_raw()
    for _ in range(2):
        bits = (bits ^ (bits >> 32)) * (random.bit_generator.random_raw() | 1)
    shares = bits.view(np.int64) * 2.0**-63
    moved = parts + parts * relative * shares + np.copysign(absolute * shares, parts)
    return wrap(moved.view(x.array.dtype).reshape(x.array.shape))


def _attempt(step: Step, inputs: Sequence[Tensor], exact: Sequence[Tensor]) -> list[Array]:
    """The outputs, with NaN where these inputs leave the op's domain. Choices stay as in `exact`."""
    try:
        found = [y.array for y in step.applied(inputs, widen=True)]
    except OpError:
        found = [np.array(np.nan)] * len(exact)
    return [
        (new if new.shape == y.array.shape else y.array * np.nan) if y.dtype.is_inexact else y.array
        for new, y in zip(found, exact, strict=True)
    ]


def disturbed(
    program: Program, exact: dict[int, Tensor], rounding: Rounding, seed: int
) -> dict[int, Tensor]:
    """The program's tensors with one draw of errors, from their `exact` values in float64."""
    random, values = np.random.default_rng(seed), dict(exact)

    def operand(x: Tensor, rounds: bool) -> Tensor:
        if not x.dtype.is_inexact:
            return exact.get(x.uid, x)
        if x.uid not in values:
            limits, values[x.uid] = limits_of(x.dtype), widened(x)
            if rounding.constants:
                values[x.uid] = _shaken(values[x.uid], float(limits.eps) / 2, 0, random)
        return _shaken(values[x.uid], 2 * rounding.epsilon, 0, random) if rounds else values[x.uid]

    for step in program.steps:
        op, wanted = step.op, [exact[y.uid] for y in step.outputs]
        if not any(y.dtype.is_inexact for y in wanted):
            continue
        rounds = not (op.rearranges or op is CUSTOM_GRADIENT or op.gradient is None)
        hides = rounding.hidden and rounds and not (op.elementwise and step.is_built_in)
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
                values[y.uid] = _shaken(kept, 0, 2 * rounding.epsilon, random) if hides else kept
    return values
