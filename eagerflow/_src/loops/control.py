"""Loops and branches over fields, and calls of routines that are not made of loops.

The fields made between a region's `first_serial` and its results belong to it, and are computed
each time that it runs. Older fields are computed once, outside.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from eagerflow._src.loops.fields import CannotLowerError, Field, next_serial


class Region(NamedTuple):
    """Fields that are computed together, conditionally or repeatedly."""

    first_serial: int
    outputs: list[Field]


def _results(control: Loop | Branch | Call, examples: Sequence[Field]) -> list[Field]:
    results = [Field(example.shape, example.dtype) for example in examples]
    for result in results:
        result.control = control
    return results


class Loop:
    """Replaces `initial` by `step` of it for as long as `test` gives an int32 1.

    The values from `first_optional` on feed no other, and are dropped if nothing reads them.
    One that `is_sure` to end is never interrupted, so variables may change before it.
    """

    def __init__(
        self,
        initial: Sequence[Field],
        test: Callable[[list[Field]], Field],
        step: Callable[[list[Field]], list[Field]],
        first_optional: int,
        is_sure: bool = False,
    ) -> None:
        self.is_sure = is_sure
        self.carried = [Field(field.shape, field.dtype) for field in initial]
        self.test = Region(next_serial(), [test(self.carried)])
        self.step = Region(next_serial(), step(self.carried))
        if [field.shape for field in initial] != [field.shape for field in self.step.outputs]:
            raise CannotLowerError("a shape changes from round to round")
        self.bases: list[Field | None] = list(initial)  # What each result starts as.
        self.results = _results(self, initial)
        self._first_optional = first_optional

    def drop_unread(self, is_read: Callable[[Field], bool]) -> None:
        for number in reversed(range(self._first_optional, len(self.results))):
            if not is_read(self.results[number]):
                del self.carried[number], self.step.outputs[number]
                del self.bases[number], self.results[number]


class Branch:
    """Runs the arm that an int32 `selector` names, or the last if it is out of range.

    `reconcile` maps what the arms give in one place to fields of one shape.
    """

    def __init__(
        self,
        selector: Field,
        arms: Sequence[Callable[[], list[Any]]],
        reconcile: Callable[[Sequence[Any]], list[Field]],
    ) -> None:
        self.selector = selector
        self.arms = [Region(next_serial(), arm()) for arm in arms]
        self.bases: list[Field | None] = []
        for place, options in enumerate(zip(*[arm.outputs for arm in self.arms], strict=True)):
            outputs = reconcile(options)
            for arm, output in zip(self.arms, outputs, strict=True):
                arm.outputs[place] = output
            # Where every arm patches or passes on one outer field, none needs to copy it.
            roots = {self._outer_base(output) for output in outputs}
            root = roots.pop() if len(roots) == 1 else None
            self.bases.append(None if root in self.bases else root)
        self.results = _results(self, self.arms[0].outputs)

    def _outer_base(self, field: Field | None) -> Field | None:
        while field is not None and field.serial > self.arms[0].first_serial:
            field = base_of(field)
        return field


class Call:
    """A back end's own `routine`, which reads dense operands and fills results like `examples`."""

    def __init__(self, routine: Any, operands: Sequence[Field], examples: Sequence[Field]) -> None:
        self.routine, self.operands = routine, list(operands)
        self.bases: list[Field | None] = [None] * len(examples)
        self.results = _results(self, examples)


def base_of(field: Field) -> Field | None:
    """The field whose contents this one starts from, and whose memory it may take over."""
    if field.control is not None:
        base: Field | None = field.control.bases[field.control.results.index(field)]
        return base
    return field.patch.base if field.patch else None
