"""`ForwardAccumulator`: forward mode, derived from the ops' gradient rules.

A gradient rule is linear in its cotangent, and its transpose carries tangents forward. For a real
elementwise op the rule is its own transpose. For any other, the reverse sweep transposes it.
"""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any, Self

from eagerflow._src.autodiff.results import UnconnectedGradients, in_order_of
from eagerflow._src.autodiff.rules import derivative_of
from eagerflow._src.autodiff.sweep import Masked, Record, add_gradients, dense, pull_back, scaled
from eagerflow._src.autodiff.tape import GradientTape, operands_in
from eagerflow._src.core import nest, shapes
from eagerflow._src.core.context import Recorder, overridden, state
from eagerflow._src.core.convert import convert
from eagerflow._src.core.errors import ShapeError, locate
from eagerflow._src.core.op import Op
from eagerflow._src.core.tensor import EagerTensor, SymbolicTensor, Tensor
from eagerflow._src.ops.arrays import lists
from eagerflow._src.ops.arrays.broadcasting import broadcast_to
from eagerflow._src.ops.arrays.creation import zeros_like
from eagerflow._src.ops.arrays.shaping import shape_of


def _as_long_as(cotangent: Any, tangent: Tensor) -> Tensor:
    """A list's cotangent may have rows that the list, and so its tangent, lacks."""
    if type(cotangent) is not lists.Cotangent:
        return tangent
    return lists.add_lists(zeros_like(cotangent.value), tangent)


def _transposed(
    rule: Callable[[list[Any]], Sequence[Any]], outputs: Sequence[Tensor], tangents: Sequence[Any]
) -> list[Any]:
    """The outputs' tangents, given a rule from their cotangents to those of the inputs."""
    seeds = [zeros_like(y) if y.dtype.is_inexact else None for y in outputs]
    sources = [seed for seed in seeds if seed is not None]
    with GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(sources)
        pairs = [
            (dense(cotangent), _as_long_as(cotangent, dense(tangent)))
            for cotangent, tangent in zip(rule(seeds), tangents, strict=False)
            if cotangent is not None and tangent is not None
        ]
    found = iter(tape.pulled_back(pairs, sources))
    return [None if seed is None else next(found) for seed in seeds]


def _elementwise(use: Record, tangents: Sequence[Any]) -> Any:
    (output,), terms = use.outputs, []
    rules = derivative_of(use.op).each
    for position, (rule, tangent) in enumerate(zip(rules, tangents, strict=False)):
        if rule is not None and tangent is not None:
            value = dense(tangent)
            if len(use.inputs) > 1 and not (
                value.dims == output.dims and shapes.is_static(value.dims)
            ):
                value = broadcast_to(value, shape_of(output))
            mask = tangent.mask if isinstance(tangent, Masked) else None
            value, mask = scaled(use, rule, value, mask, position)
            terms.append(value if mask is None else Masked(value, mask))
    return functools.reduce(add_gradients, terms) if terms else None


def push_forward(use: Record, tangents: Sequence[Any]) -> list[Any]:
    """The tangents of one use's outputs, from those of its inputs."""
    needed = tuple([tangent is not None for tangent in tangents])
    dtype = use.outputs[0].dtype
    if (
        use.op.elementwise
        and dtype.is_floating
        and all(x.dtype is dtype for x, moves in zip(use.inputs, needed, strict=True) if moves)
    ):
        return [_elementwise(use, tangents)]
    return _transposed(lambda seeds: pull_back(use, seeds, needed), use.outputs, tangents)


class ForwardAccumulator(Recorder):
    """Computes Jacobian-vector products as ops run, from a tangent for each of `primals`.

    In eager mode a tangent is freed with its tensor, so memory does not grow with depth.
    """

    def __init__(self, primals: Any, tangents: Any) -> None:
        self._tangents: dict[int, Any] = {}
        self._mixed: dict[int, bool] = {}  # Whose tangents came from several inputs.
        self._lifetimes: dict[int, Any] = {}
        nest.assert_same_structure(primals, tangents, check_types=False)
        pairs = zip(operands_in(primals, "ForwardAccumulator"), nest.flatten(tangents), strict=True)
        for primal, given in pairs:
            if primal.uid in self._tangents:
                raise ValueError("a tensor is among the primals twice; add its tangents instead")
            tangent = convert(given, primal.dtype)
            if not shapes.compatible(primal.dims, tangent.dims):
                wanted, got = shapes.show(primal.dims), shapes.show(tangent.dims)
                message = f"a primal is {wanted}, but its tangent is {got}."
                raise locate(ShapeError(message), "ForwardAccumulator")
            self._tangents[primal.uid] = tangent if primal.dtype.is_inexact else None
        self._primals = set(self._tangents)

    def __enter__(self) -> Self:
        if self in state.recorders:
            raise ValueError("this accumulator is recording already")
        # Last, so that all tapes and outer accumulators know an op before its tangent is taken.
        state.recorders += (self,)
        return self

    def __exit__(self, *exception: object) -> None:
        state.recorders = tuple(recorder for recorder in state.recorders if recorder is not self)

    def tracks(self, tensor: Any) -> bool:
        return self._tangents.get(tensor.uid) is not None

    def record(
        self, op: Op, inputs: Sequence[Tensor], outputs: Sequence[Tensor], attrs: dict[str, Any]
    ) -> None:
        tangents = [self._tangents.get(x.uid) for x in inputs]
        if op.gradient is None or all(tangent is None for tangent in tangents):
            return
        if not any(y.dtype.is_inexact for y in outputs):
            return
        first = outputs[0]
        is_multiple = (
            first.op.is_multiple if type(first) is SymbolicTensor else type(outputs) is list
        )
        use = Record(op, inputs, outputs, attrs, is_multiple)
        with overridden(recorders=state.recorders[: state.recorders.index(self)]):
            found = push_forward(use, tangents) if op.plain is None else self._stable(use, tangents)
        for output, tangent in zip(outputs, found, strict=True):
            if tangent is not None:
                self._keep(output, tangent)
                if op.elementwise and sum(t is not None for t in tangents) > 1:
                    self._mixed[output.uid] = True

    def _stable(self, use: Record, tangents: list[Any]) -> list[Any]:
        """The tangent of the logarithm of a probability: from the logits, if all of it came so."""
        assert use.op.plain is not None
        steps = zip(use.inputs[:-1], tangents, strict=False)
        is_apart = (t is None or x.uid in self._primals or x.uid in self._mixed for x, t in steps)
        if tangents[-1] is None or any(is_apart):
            plain = Record(use.op.plain, use.inputs[:1], use.outputs, {}, False)
            return push_forward(plain, tangents[:1])
        rule = derivative_of(use.op).joint
        assert rule is not None
        return _transposed(lambda seeds: [rule(use, seeds[0], ())], use.outputs, tangents[-1:])

    def _keep(self, output: Tensor, tangent: Any) -> None:
        uid, tangents, lifetimes, mixed = output.uid, self._tangents, self._lifetimes, self._mixed
        tangents[uid] = tangent
        if isinstance(output, EagerTensor):  # Tensors that share a uid share the array too.
            lifetimes[uid] = weakref.ref(
                output.array,
                lambda _: (tangents.pop(uid), lifetimes.pop(uid), mixed.pop(uid, None)),
            )

    def jvp(
        self,
        primals: Any,
        unconnected_gradients: UnconnectedGradients | str = UnconnectedGradients.NONE,
    ) -> Any:
        """The tangent of each tensor in `primals`, which were computed in this block."""
        flat = operands_in(primals, "jvp")
        found = {x.uid: dense(self._tangents[x.uid]) for x in flat if self.tracks(x)}
        return nest.pack_sequence_as(primals, in_order_of(flat, found, unconnected_gradients))
