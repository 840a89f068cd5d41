"""Builds calls, branches and loops, and the lists that they carry."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Collection, Sequence
from typing import Any, Protocol

import eagerflow as tf
from eagerflow._src.core import shapes
from eagerflow._src.core.shapes import Dims
from eagerflow._src.core.tensor import SymbolicTensor, Tensor
from eagerflow._src.core.tensor_shape import TensorShape, as_dims
from eagerflow._src.formats.tensorflow_types.building_lists import Items
from eagerflow._src.formats.tensorflow_types.rows import UnsupportedNodeError

Wanted = Collection[int] | None


class Callee(Protocol):
    """A function attribute. Results that are not `wanted` may be None, as may unused arguments."""

    def __call__(self, arguments: Sequence[Any], wanted: Wanted = None) -> list[Any]: ...

    def uses(self, wanted: Wanted) -> set[int]:
        """The arguments that its effects and these results depend on."""

    def passes_on(self, position: int) -> bool:
        """Whether the result in this position is the argument in it."""


@dataclasses.dataclass
class Optional:
    """What a branch keeps for its gradient. Branches may keep different things in one place."""

    parts: dict[tuple[int, str, int], Tensor]  # By position, dtype and rank.

    @classmethod
    def of(cls, tensors: Sequence[Tensor]) -> Optional:
        ranks = [-1 if x.ndim is None else x.ndim for x in tensors]
        return cls({(n, x.dtype.name, ranks[n]): x for n, x in enumerate(tensors)})

    def values(self, *, output_types: list[Any], output_shapes: list[Any]) -> list[Tensor]:
        """Zeros for what was not kept, which only a branch that is not taken can ask for."""
        found = []
        for n, (dtype, shape) in enumerate(zip(output_types, output_shapes, strict=True)):
            own = [x for key, x in self.parts.items() if key[:2] == (n, dtype.name)]
            fitting = [x for x in own if x.shape.is_compatible_with(shape)]
            alike = [x for x in fitting if x.ndim == shape.rank] or fitting
            found.append(alike[0] if alike else _blank(as_dims(shape), dtype))
        return found


def _blank(dims: Dims, dtype: Any) -> Tensor:
    """It keeps unknown what `dims` does."""
    zeros = tf.zeros([size or 0 for size in dims or ()], dtype)
    if isinstance(zeros, SymbolicTensor):
        zeros.dims, zeros.known = dims, None
    return zeros


class _ChangedError(Exception):
    """What the bodies give does not fit what they were traced for, which is now put right."""


def _settled(trace: Callable[[], list[Any]]) -> list[Any]:
    """This ends, as each change only loosens what is known of a value."""
    while True:
        try:
            return trace()
        except _ChangedError:
            continue


def _parts(value: Any) -> list[Tensor]:
    """The tensors of a value. A variable or a table has none, and cannot depend on the path."""
    if isinstance(value, Items):
        return [value.buffer] if value.size is None else [value.buffer, value.size]
    if isinstance(value, Optional):
        return [value.parts[key] for key in sorted(value.parts)]
    return [value] if isinstance(value, Tensor) else []


def _with_parts(value: Any, parts: Sequence[Tensor]) -> Any:
    if isinstance(value, Items):
        return dataclasses.replace(value, buffer=parts[0], size=parts[1] if parts[1:] else None)
    if isinstance(value, Optional):
        return Optional(dict(zip(sorted(value.parts), parts, strict=True)))
    return parts[0] if parts else value


def _like(model: Any, value: Any) -> Any:
    """`value`, with the parts that only `model` has."""
    if isinstance(value, Optional) and isinstance(model, Optional):
        missing = model.parts.keys() - value.parts.keys()
        return Optional(value.parts | {k: _blank(model.parts[k].dims, k[1]) for k in missing})
    if len(_parts(value)) >= len(_parts(model)):
        return value
    if not isinstance(value, Items):
        raise UnsupportedNodeError("its functions give values of different kinds")
    return value.growing()


def _require_same(handle: Any, other: Any) -> None:
    if getattr(handle, "slot", handle) is not getattr(other, "slot", other):
        raise UnsupportedNodeError("which variable or table it gives depends on the path taken")


def case(selector: Tensor, inputs: list[Any], *, branches: list[Callee], wanted: Wanted) -> Any:
    is_fixed = tf.executing_eagerly() or tf.inside_function()  # A session may be fed another.
    if is_fixed and (number := tf.get_static_value(selector)) is not None:
        return branches[number if 0 <= number < len(branches) else -1](inputs, wanted)
    models: dict[int, Any] = {}

    def traced(branch: Callee) -> list[list[Tensor]]:
        results, is_changed = branch(inputs, wanted), False
        for position, value in enumerate(results):
            value = value if wanted is None or position in wanted else None
            results[position] = value = _like(model := models.setdefault(position, value), value)
            if len(_parts(value)) > len(_parts(model)):
                models[position], is_changed = value, True
            elif not _parts(value) and not isinstance(value, Optional):
                _require_same(value, model)
        if is_changed:
            raise _ChangedError
        return list(map(_parts, results))

    functions = [lambda branch=branch: traced(branch) for branch in branches]
    found = _settled(lambda: tf.switch_case(selector, functions))
    return list(map(_with_parts, models.values(), found))


def conditional(
    holds: Tensor, inputs: list[Any], *, then_branch: Callee, else_branch: Callee, wanted: Wanted
) -> Any:
    selector = tf.cast(~tf.cast(holds, tf.bool), tf.int32)
    return case(selector, inputs, branches=[then_branch, else_branch], wanted=wanted)


class _Carried:
    """A value that changes in a loop, and what is known of its parts in every round."""

    def __init__(self, initial: Any, declared: TensorShape | None) -> None:
        self.initial, stated = initial, as_dims(declared)
        self.dims = initial.loop_dims if isinstance(initial, Items) else [initial.dims]
        is_tensor = isinstance(initial, Tensor)
        self.is_declared = (
            is_tensor and stated is not None and shapes.compatible(stated, initial.dims)
        )
        if self.is_declared:
            self.dims = [stated]
            if not shapes.covers(stated, initial.dims):
                self.initial = tf.ensure_shape(initial, stated)

    def start(self) -> list[Tensor]:
        if len(_parts(self.initial)) < len(self.dims):
            self.initial = self.initial.growing()
        return _parts(self.initial)

    def admits(self, value: Any) -> bool:
        """If not, it is loosened so that it does."""
        if len(_parts(value)) > len(self.dims):  # A list grows.
            self.dims = [self.dims[0] and (None, *self.dims[0][1:]), ()]
            return False
        fits = shapes.compatible if self.is_declared else shapes.covers
        found = [part.dims for part in _parts(value)]
        if all(map(fits, self.dims, found)):
            return True
        self.dims, self.is_declared = list(map(shapes.generalise, self.dims, found)), False
        return False


def loop(
    inputs: list[Any], *, cond: Callee, body: Callee, output_shapes: list[Any], wanted: Wanted
) -> list[Any]:
    """Only values that are used and that change are carried. Often most are kept for gradients."""
    if tf.executing_eagerly():
        while cond(inputs)[0]:
            inputs = body(inputs)
        return inputs
    live = {*(range(len(inputs)) if wanted is None else wanted), *cond.uses(None)}
    while added := body.uses(live) - live:
        live |= added
    declared = dict(enumerate(output_shapes))
    moving = [n for n in sorted(live) if _parts(inputs[n]) and not body.passes_on(n)]
    carried = {n: _Carried(inputs[n], declared.get(n)) for n in moving}
    last: dict[int, Any] = {}

    def values(parts: Sequence[Any], models: dict[int, Any]) -> list[Any]:
        own = dict(zip(moving, parts, strict=True))
        return [
            _with_parts(models.get(n, carried[n].initial), own[n]) if n in own else value
            for n, value in enumerate(inputs)
        ]

    def step(*parts: Any) -> list[Any]:
        results = body(values(parts, {}), live)
        last.update({n: _like(carried[n].initial, results[n]) for n in moving})
        if not all([carried[n].admits(last[n]) for n in moving]):  # noqa: C419
            raise _ChangedError
        return [_parts(last[n]) for n in moving]

    def trace() -> Any:
        initial = [each.start() for each in carried.values()]
        invariants = [list(map(TensorShape.of, each.dims)) for each in carried.values()]
        return tf.while_loop(lambda *parts: cond(values(parts, {}))[0], step, initial, invariants)

    return values(_settled(trace), last)
