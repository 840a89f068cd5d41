"""Loops and branches over fields.

The fields made between a region's `first_serial` and its results belong to it, and are computed
each time that it runs. Older fields are computed once, outside.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from eagerflow.loops.fields import CannotLowerError, Field, next_serial


class Region(NamedTuple):
    """Fields that are computed together, conditionally or repeatedly."""

    first_serial: int
    outputs: list[Field]


def _region(build: Callable[[], Sequence[Field]]) -> Region:
    return Region(next_serial(), list(build()))


def _results(control: Loop | Branch, examples: Sequence[Field]) -> list[Field]:
    results = [Field(example.shape, example.dtype) for example in examples]
    for result in results:
        result.control = control
    return results


def _require_same_shapes(first: Sequence[Field], second: Sequence[Field]) -> None:
    if [field.shape for field in first] != [field.shape for field in second]:
        raise CannotLowerError("a shape depends on the path taken")


class Loop:
    """Replaces `initial` by `step` of it for as long as `test` gives an int32 1."""

    def __init__(
        self,
        initial: Sequence[Field],
        test: Callable[[list[Field]], Field],
        step: Callable[[list[Field]], Sequence[Field]],
    ) -> None:
        self.carried = [Field(field.shape, field.dtype) for field in initial]
        self.test = _region(lambda: [test(self.carried)])
        self.step = _region(lambda: step(self.carried))
        _require_same_shapes(initial, self.step.outputs)
        self.bases: list[Field | None] = list(initial)  # What each result starts as.
        self.results = _results(self, initial)


class Branch:
    """Runs the arm that an int32 `selector` names, or the last if it is out of range."""

    def __init__(self, selector: Field, arms: Sequence[Callable[[], Sequence[Field]]]) -> None:
        self.selector = selector
        self.arms = [_region(arm) for arm in arms]
        for arm in self.arms[1:]:
            _require_same_shapes(self.arms[0].outputs, arm.outputs)
        self.bases: list[Field | None] = []
        for outputs in zip(*[arm.outputs for arm in self.arms], strict=True):
            # Where every arm patches or passes on one outer field, none needs to copy it.
            roots = {self._outer_base(output) for output in outputs}
            root = roots.pop() if len(roots) == 1 else None
            self.bases.append(None if root in self.bases else root)
        self.results = _results(self, self.arms[0].outputs)

    def _outer_base(self, field: Field | None) -> Field | None:
        while field is not None and field.serial > self.arms[0].first_serial:
            field = base_of(field)
        return field


def base_of(field: Field) -> Field | None:
    """The field whose contents this one starts from, and whose memory it may take over."""
    if field.control is not None:
        base: Field | None = field.control.bases[field.control.results.index(field)]
        return base
    return field.patch.base if field.patch else None
