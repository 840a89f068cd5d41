"""Traces the body of a loop that depends on a tensor, carrying what it changes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from eagerflow._src.core import dtypes, nest, shapes
from eagerflow._src.core.convert import convert
from eagerflow._src.core.errors import DTypeError, ShapeError, locate
from eagerflow._src.core.tensor import Operand, SymbolicTensor
from eagerflow._src.core.tensor_shape import as_dims
from eagerflow._src.ops.arrays.conversion import cast
from eagerflow._src.ops.arrays.creation import RANGE, RANGE_LENGTH
from eagerflow._src.ops.arrays.shaping import shape
from eagerflow._src.ops.debugging.checks import literal, require
from eagerflow._src.ops.math.arithmetic import maximum, minimum
from eagerflow._src.tracing.autograph.changes import Block, note_twins, refuse_reading
from eagerflow._src.tracing.autograph.places import NO_RESULT, Place, Undefined, filler, loosened
from eagerflow._src.tracing.autograph.raising import raise_line, raise_unless
from eagerflow._src.tracing.control_flow import while_loop
from eagerflow._src.tracing.guards.scopes import entered
from eagerflow._src.tracing.signature import shown

_CARRIABLE = (Operand, nest.Composite, int, float, complex, str, bytes, np.ndarray, np.generic)


class Rows(NamedTuple):
    """What a counter loop goes through. Without a `length`, it has no end of its own."""

    length: Any
    at: Callable[[Any], Any]

    def __traced_loop__(self, keep_going: Any, body: Any, state: Any) -> Any:
        return while_loop(
            lambda _, state: keep_going(state),
            lambda index, state: (index + 1, body(self.at(index), state)),
            (0, state),
            maximum_iterations=self.length,
        )[1]


def rows_of(value: Any) -> Rows:
    """A tensor's rows. Those of a `range` are computed from the counter."""
    if isinstance(value, Rows):
        return value
    tensor = convert(value)
    if tensor.dims == ():
        raise TypeError("cannot iterate over a scalar tensor")
    length = tensor.dims and tensor.dims[0]
    if not isinstance(tensor, SymbolicTensor) or tensor.op.op is not RANGE:
        return Rows(shape(tensor)[0] if length is None else length, tensor.__getitem__)
    (start, delta), length = tensor.op.inputs, tensor.op.attrs["length"]
    if (
        isinstance(length, SymbolicTensor)
        and length.op.op is RANGE_LENGTH
        and start.dtype.is_integer
    ):
        length = maximum(-((start - length.op.inputs[1]) // delta), 0)  # This has native code.
    return Rows(length, lambda index: start + cast(index, start.dtype) * delta)


def zipped(parts: Sequence[Rows]) -> Rows:
    length = cast(parts[0].length, dtypes.int32)
    for part in parts[1:]:
        length = minimum(length, cast(part.length, dtypes.int32))
    return Rows(length, lambda index: tuple(part.at(index) for part in parts))


class _RetryError(Exception):
    """Tracing the body has shown what the loop must start from."""

    def __init__(self, starts: dict[int, Any]) -> None:
        self.starts = starts  # Functions, as the values belong in the graph outside the loop.


class Loop:
    """A place that the next round or later code reads is carried, leaf by leaf."""

    def __init__(self, listed: Sequence[Place], options: dict[str, Any], *blocks: Any) -> None:
        self.places, self.block = list[Place](), Block(blocks)
        self.ends: list[Any] = []
        self.invariants = options.get("shape_invariants") or ()
        self.limit = options.get("maximum_iterations")
        self.starts: dict[int, Any] = {}  # By the number of the place.
        self.late: set[int] = set()  # Those that get their first value in the loop.
        self.is_retyped = False
        self.add(listed)

    def add(self, places: Sequence[Place]) -> None:
        for number, place in enumerate(places, len(self.places)):
            self.places.append(place)
            value = place.before
            is_unset = isinstance(value, Undefined) or (value is None and place.use == "LIVE")
            if place.use != "DEAD" and not is_unset:
                self.starts[number] = value
                for target, loose in self.invariants:
                    if target is value:
                        dims = as_dims(getattr(loose, "shape", loose))
                        self.starts[number] = loosened(convert(value), dims)

    def run(self, source: Any, body: Callable[[Any], Any], stop: Callable[[], Any] | None) -> None:
        """`stop` gives a bool tensor from the places' values."""

        def keep_going(state: Any) -> Any:
            self.enter(state[1])
            goes = True if stop is None else ~convert(stop())
            return (
                goes if self.limit is None else (state[0] < cast(self.limit, dtypes.int32)) & goes
            )

        def step(element: Any, state: Any) -> Any:
            with entered(self.block):
                return state[0] + 1, self.round(state[0], state[1], lambda: body(element))

        while True:
            start = [
                convert(x) if not isinstance(x, nest.Composite) else x
                for x in self.carried(self.starts)
            ]
            try:
                rounds, state = source.__traced_loop__(keep_going, step, (convert(0), start))
                break
            except _RetryError as retry:
                self.starts |= {number: make() for number, make in retry.starts.items()}
        self.enter(state, is_final=True)
        late = [self.places[n].label for n in self.late if self.places[n].before is not NO_RESULT]

        def check(label: str) -> None:
            reason = "has no value, as the loop that sets it never ran."
            require(rounds > 0, f"`{literal(label)}` {reason}")

        for place, is_tested in self.block.set_ups.values():
            late += [] if is_tested else [place.label]
            refuse_reading(place.owner, partial(check, place.label), place.step, self.block.ran)
        for label in late:
            check(label)

    def carried(self, values: dict[int, Any]) -> list[Any]:
        return [leaf for leaf in nest.flatten(values) if isinstance(leaf, _CARRIABLE)]

    def enter(self, state: Sequence[Any], is_final: bool = False) -> None:
        remaining = iter(state)
        values = nest.map_structure(
            lambda leaf: next(remaining) if isinstance(leaf, _CARRIABLE) else leaf, self.starts
        )
        for number, place in enumerate(self.places):
            old = place.before
            if is_final and self.ends[number] is not old:
                old = Undefined(f"`{place.label}` must be a tensor before the loop that sets it.")
            is_carried = number in values and (is_final or number not in self.late)
            place.set(values[number] if is_carried else old)
            if is_carried:
                note_twins(place.label, [values[number], self.starts[number]])

    def round(self, count: Any, state: Sequence[Any], body: Callable[[], Any]) -> list[Any]:
        self.enter(state)
        numbers = [n for n, value in self.starts.items() if type(value) in (int, float)]
        settings = len(self.block.set_ups)
        try:
            body()
            more = self.block.places(self.places, is_loop=True)
            if more or len(self.block.set_ups) > settings:
                self.add(more)
                self.is_retyped = False
                raise _RetryError({})
            return self.leave(state)
        except Exception as error:
            if line := raise_line(error):
                raise_unless(count < 0, error, line)
                for place in self.block.places(self.places, is_loop=True):
                    place.set(place.before)
                self.ends = [place.before for place in self.places]
                return list(state)
            if not isinstance(error, DTypeError) or self.is_retyped or not numbers:
                raise
            for place in self.block.places(self.places, is_loop=True):
                place.set(place.before)
        # A Python number takes the dtype of the tensors that it meets, so let it meet them.
        self.is_retyped = True
        self.enter(state)
        for number in numbers:
            self.places[number].set(self.starts[number])
        body()
        self.add(self.block.places(self.places, is_loop=True))
        found = {n: convert(self.places[n].get()).dtype for n in numbers}
        raise _RetryError({n: partial(convert, self.starts[n], None, found[n]) for n in numbers})

    def leave(self, state: Sequence[Any]) -> list[Any]:
        self.ends = ends = [place.get() for place in self.places]
        given = iter(state)
        late = {
            number: partial(filler, end)
            for number, (place, end) in enumerate(zip(self.places, ends, strict=True))
            if number not in self.starts and place.use in ("LIVE", "CARRIED")
            and not isinstance(end, Undefined) and end is not None
        }  # fmt: skip
        if late:
            self.late.update(late)
            raise _RetryError(late)
        results = []
        for number in sorted(self.starts):
            label, start, end = self.places[number].label, self.starts[number], ends[number]
            if isinstance(end, Undefined):
                end.fail()
            change = f"`{label}` is {shown(start)} before the loop, but {shown(end)} after a round"
            try:
                nest.assert_same_structure(start, end, check_types=False)
            except ValueError:
                raise locate(DTypeError(f"{change}. It must keep its structure.")) from None
            for old, new in zip(nest.flatten(start), nest.flatten(end), strict=True):
                if isinstance(old, _CARRIABLE):
                    results.append(self.kept(next(given), new, number, change))
                elif old is not new:
                    advice = "A loop can replace only tensors, and lists or dictionaries of them."
                    raise locate(DTypeError(f"{change}. {advice}"))
        return results

    def kept(self, old: Any, new: Any, number: int, change: str) -> Any:
        if isinstance(old, nest.Composite):
            return new
        tensor = convert(new, None, old.dtype)
        if tensor.dtype is not old.dtype:
            raise locate(DTypeError(f"{change}. It must keep its dtype."))
        was_number = type(self.places[number].before) in (int, float)
        if was_number and not shapes.covers(old.dims, tensor.dims):
            raise _RetryError({number: partial(loosened, convert(self.starts[number]), None)})
        if not shapes.compatible(old.dims, tensor.dims):
            advice = "Allow that with autograph.experimental.set_loop_options(shape_invariants=…)."
            raise locate(ShapeError(f"{change}. {advice}"))
        return tensor
