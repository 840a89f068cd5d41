"""Calls an op's gradient rules, giving each what it asks for by parameter name.

For an op whose `impl` is `(xp, x, *values, axis)`, a rule may ask for:

- `g`: the output's cotangent; for several outputs, a list with None where one is unused
- `x`, `values`, `out`: inputs and outputs, which a tape then has to keep
- `x_shape`, `values_shape`, `out_shape`: a tuple if the shape is static, else a tensor
- `x_dtype`, `out_dtype`
- `axis`, or `attrs` for all the attributes
- `needed`: for each input, whether its gradient is wanted
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from eagerflow._src.core.dtypes import DType
from eagerflow._src.core.op import Op, Rule
from eagerflow._src.core.shapes import Dims
from eagerflow._src.core.source import signature_of
from eagerflow._src.ops.arrays.shaping import shape_of


class Ghost(NamedTuple):
    """What a tape keeps of a tensor whose elements no derivative needs."""

    uid: int
    dims: Dims
    dtype: DType


class Application(Protocol):
    """One use of an op: a graph's node or a tape's record."""

    @property
    def op(self) -> Op: ...

    @property
    def inputs(self) -> Sequence[Any]: ...

    @property
    def outputs(self) -> Sequence[Any]: ...

    @property
    def attrs(self) -> dict[str, Any]: ...

    @property
    def is_multiple(self) -> bool: ...


Kept = tuple[Sequence[int], bool]  # The positions of inputs to keep, and whether to keep outputs.
_Getter = Callable[[Application, Any, tuple[bool, ...]], Any]
_VIEWS: dict[str, Callable[[Any], Any]] = {
    "": lambda tensor: tensor,
    "_shape": shape_of,
    "_dtype": lambda tensor: tensor.dtype,
}


class BoundRule:
    """A rule, with the means to fetch its arguments."""

    def __init__(self, op: Op, rule: Rule) -> None:
        self.rule = rule
        self.kept_inputs: list[slice] = []
        self.keeps_outputs = False
        places: dict[str, int | slice] = {}
        for n, parameter in enumerate(list(signature_of(op.impl).parameters.values())[1:]):
            if parameter.kind is parameter.VAR_POSITIONAL:
                places[parameter.name] = slice(n, None)
            elif parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
                places[parameter.name] = n
        names = list(signature_of(rule).parameters)
        self.takes_cotangent = "g" in names
        self._getters = [self._getter(name, places) for name in names]

    def _getter(self, name: str, places: dict[str, int | slice]) -> _Getter:
        special: dict[str, _Getter] = {
            "g": lambda use, g, needed: g,
            "needed": lambda use, g, needed: needed,
            "attrs": lambda use, g, needed: use.attrs,
        }
        for suffix, view in _VIEWS.items():
            stem = name.removesuffix(suffix)
            if name.endswith(suffix) and stem in places:
                return self._input_getter(places[stem], view, keeps=not suffix)
            if name.endswith(suffix) and stem == "out":
                self.keeps_outputs |= not suffix
                return lambda use, g, needed: (
                    list(map(view, use.outputs)) if use.is_multiple else view(use.outputs[0])
                )
        return special.get(name) or (lambda use, g, needed: use.attrs[name])

    def _input_getter(self, place: int | slice, view: Callable[[Any], Any], keeps: bool) -> _Getter:
        if keeps:
            self.kept_inputs.append(place if isinstance(place, slice) else slice(place, place + 1))
        if isinstance(place, slice):
            return lambda use, g, needed: list(map(view, use.inputs[place]))
        return lambda use, g, needed: view(use.inputs[place])

    def __call__(self, use: Application, g: Any, needed: tuple[bool, ...]) -> Any:
        return self.rule(*[get(use, g, needed) for get in self._getters])


class Derivative:
    """An op's bound rules: one for all inputs, or one for each."""

    def __init__(self, op: Op) -> None:
        rules = op.gradient
        self.joint = BoundRule(op, rules) if callable(rules) else None
        self.each = [r and BoundRule(op, r) for r in rules] if isinstance(rules, tuple) else []
        self._keeps_all_inputs = op.plain is not None
        self.kept = functools.lru_cache(maxsize=256)(self._kept)

    def _kept(self, *needed: bool) -> Kept | None:
        """What the gradients of the needed inputs are made from. None if none can flow."""
        rules = [rule for rule, n in zip(self.each, needed, strict=False) if rule and n]
        rules += [self.joint] if self.joint else []
        places = [place for rule in rules for place in rule.kept_inputs]
        places += [slice(None)] * self._keeps_all_inputs
        positions = tuple(sorted({n for place in places for n in range(len(needed))[place]}))
        return (positions, any(rule.keeps_outputs for rule in rules)) if rules else None


def derivative_of(op: Op) -> Derivative:
    if op.derivative is None:
        object.__setattr__(op, "derivative", Derivative(op))
    return op.derivative  # type: ignore[no-any-return]
