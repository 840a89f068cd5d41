"""Watching every op for the first NaN or infinity."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from eagerflow._src.core.dispatch import as_array
from eagerflow._src.core.dtypes import OF_NUMPY
from eagerflow._src.core.errors import InvalidArgumentError, locate
from eagerflow._src.core.op import Effect, Op, Rule
from eagerflow._src.core.shapes import show
from eagerflow._src.core.source import SourceLine
from eagerflow._src.core.tensor import Array
from eagerflow._src.ops.debugging.checks import SHOWN_ELEMENTS, summary
from eagerflow._src.ops.debugging.inspectors import switch_inspector
from eagerflow._src.ops.math.logic import SELECT


def _count(array: Array, test: Rule) -> int:
    return int(test(array).sum()) if OF_NUMPY[array.dtype].is_inexact else 0


def _described(array: Array) -> str:
    return f"{OF_NUMPY[array.dtype].name} {show(array.shape)}: {summary(array)}"


def _inspect(
    op: Op, inputs: Sequence[Array], outputs: Sequence[Array], line: SourceLine | None
) -> None:
    """Raise for any NaN that an op gives, and for an infinity that it made of finite inputs."""
    if (
        op.rearranges
        or op is SELECT
        or (op.effect is not Effect.NONE and op.effect is not Effect.UPDATE)
    ):
        return  # These only pass values on.
    for output in map(as_array, outputs):
        nans, infinities = _count(output, np.isnan), _count(output, np.isinf)
        # The largest of no elements is minus infinity by definition.
        if nans or (infinities and all(x.size and not _count(x, np.isinf) for x in inputs)):
            kind, count = ("NaN", nans) if nans else ("Inf", infinities)
            is_old = any(_count(x, np.isnan) for x in inputs)
            verb = "was given NaN, and gave" if is_old else "made"
            lines = [f"{verb} {kind} in {count} of {output.size} elements."]
            lines += [f"input {n}: {_described(x)}" for n, x in enumerate(inputs)]
            lines.append(f"output: {_described(output)}")
            if output.size > SHOWN_ELEMENTS:
                lines.append(_first_fault(op, inputs, output, np.isnan if nans else np.isinf))
            raise locate(InvalidArgumentError("\n  ".join(lines)), op.label, line)


def _first_fault(op: Op, inputs: Sequence[Array], output: Array, test: Rule) -> str:
    place = tuple(np.argwhere(test(output))[0].tolist())
    if not op.elementwise:
        return f"the first is at {list(place)}"
    sources = [str(np.broadcast_to(x, output.shape)[place]) for x in inputs]
    return f"the first is at {list(place)}, from {' and '.join(sources)}"


def enable_check_numerics(stack_height_limit: int = 30, path_length_limit: int = 50) -> None:
    """Make the first op that gives NaN or infinity raise, naming its inputs and the user's line.

    For a gradient, that is the line of the forward op. Nothing runs as native code meanwhile. The
    message has one line of source and a bare file name, so it is within any limits.
    """
    switch_inspector(_inspect, True)


def disable_check_numerics() -> None:
    """Undo `enable_check_numerics`."""
    switch_inspector(_inspect, False)
