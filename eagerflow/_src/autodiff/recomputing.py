"""`recompute_grad`: runs a block again for its gradient, in the state in which it first ran."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from eagerflow._src.autodiff.custom import with_gradient
from eagerflow._src.autodiff.tape import GradientTape
from eagerflow._src.core import nest
from eagerflow._src.core.context import Recorder, overridden, state
from eagerflow._src.core.convert import convert
from eagerflow._src.core.op import Op
from eagerflow._src.core.storage import WRITE_LOCK, Slot
from eagerflow._src.core.tensor import Array, Operand, Tensor, next_uid, with_origin
from eagerflow._src.core.variable import Variable


class Footprint(Recorder):
    """What a block takes from outside: tensors, and the state of variables and random streams."""

    def __init__(self) -> None:
        self.start = next_uid()  # Whatever has a smaller uid was there before the block.
        self.tensors: dict[int, Tensor] = {}
        self.variables: dict[int, Variable] = {}
        self.before: dict[Slot, Array] = {}
        self.written: set[Slot] = set()

    def use(self, tensors: Sequence[Tensor]) -> None:
        for x in tensors:
            if x.dtype.is_inexact and (x.uid < self.start or x.uid in self.variables):
                self.tensors.setdefault(x.uid, x)

    def record(
        self, op: Op, inputs: Sequence[Tensor], outputs: Sequence[Tensor], attrs: dict[str, Any]
    ) -> None:
        self.use(inputs)

    def accessed(self, variable: Variable) -> None:
        self.variables[variable.uid] = variable
        self.before.setdefault(variable.slot, variable.slot.cell.get())

    def writing(self, slot: Slot, inputs: Sequence[Tensor]) -> None:
        self.written.add(slot)
        self.before.setdefault(slot, slot.cell.get())

    def exported(self, operand: Operand) -> None:
        if isinstance(operand, Variable):
            self.before.setdefault(operand.slot, operand.slot.cell.get())

    def undo(self, random_streams: bool = True) -> None:
        """Take back the block's writes."""
        with WRITE_LOCK:
            for slot in self.written:
                if random_streams or slot.restart is None:
                    slot.cell.array = self.before[slot]

    @contextmanager
    def rewound(self) -> Iterator[None]:
        """Put the state back as the block found it, and afterwards as it is now."""
        with WRITE_LOCK:
            now = {
                slot: slot.cell.get()
                for slot, array in self.before.items()
                if slot in self.written or slot.cell.get() is not array
            }
            try:
                for slot in now:
                    slot.cell.array = self.before[slot]
                yield
            finally:
                for slot, array in now.items():
                    slot.cell.array = array


def _tensors_of(result: Any) -> list[Tensor]:
    """The result's tensors. Those that a probability was made from follow it."""
    leaves = [convert(x) for x in nest.flatten(result, True) if x is not None]
    return [t for x in leaves for t in (x, *(x.origin.sources if x.origin else ()))]


def _with_tensors(result: Any, tensors: Sequence[Tensor]) -> Any:
    remaining = iter(tensors)

    def replaced(leaf: Any) -> Tensor | None:
        tensor, origin = None if leaf is None else next(remaining), getattr(leaf, "origin", None)
        if tensor is None or origin is None:
            return tensor
        sources = tuple(next(remaining) for _ in origin.sources)
        return with_origin(tensor, origin._replace(sources=sources))

    return nest.map_structure(replaced, result, expand_composites=True)


def _followed(block: Callable[[], Any]) -> tuple[Any, list[Tensor], Footprint]:
    footprint = Footprint()
    outer = [recorder for recorder in state.recorders if isinstance(recorder, Footprint)]
    with overridden(recorders=(footprint, *outer)):
        result = block()
        outputs = _tensors_of(result)
    footprint.use(outputs)
    return result, outputs, footprint


def _require_same(first: Array, again: Array) -> None:
    """Within rounding, since an op may have been compiled meanwhile. A device is not waited for."""
    if not isinstance(first, np.ndarray) or first.dtype.kind not in "fcV":
        return
    if first.shape == again.shape:
        with np.errstate(all="ignore"):
            allowed = (1e-3 if first.itemsize > 2 else 5e-2) * abs(first).max(initial=0)
            if not (abs(first - again) > allowed).any():
                return
    raise ValueError(
        "recompute_grad: the function gave another result when it ran again, so its gradient "
        "would be wrong. Draw with tf.random, and keep state that changes in variables."
    )


def _recomputed(block: Callable[[], Any]) -> Any:
    result, outputs, footprint = _followed(block)
    if any(uid > footprint.start for uid in footprint.variables):
        # It made its variables, which a later run will not, so start again from a run like those.
        footprint.undo(random_streams=False)
        result, outputs, footprint = _followed(block)
    for variable in footprint.variables.values():
        for recorder in state.recorders:
            recorder.accessed(variable)
    sources, arrays = list(footprint.tensors.values()), [x.array for x in outputs]

    def backward(*seeds: Tensor) -> list[Tensor | None]:
        if state.graph is not None:
            raise LookupError("a block that ran eagerly cannot be recomputed inside a trace")
        with footprint.rewound(), GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(sources)
            again = _tensors_of(block())
        for first, x in zip(arrays, again, strict=True):
            _require_same(first, x.array)
        seeded = [pair for pair in zip(again, seeds, strict=True) if pair[0].dtype.is_inexact]
        return tape.pulled_back(seeded, sources)

    return _with_tensors(result, with_gradient(outputs, sources, backward)) if outputs else result


def recompute_grad(f: Callable[..., Any]) -> Callable[..., Any]:
    """`f`, of which an eager tape keeps no inner values: it runs again for the gradient.

    The second run draws the same random numbers and reads the same values of variables, and its
    assignments are undone. In a graph, where the compiler plans memory, this is just `f`.
    """

    @functools.wraps(f)
    def decorated(*args: Any, **kwargs: Any) -> Any:
        if state.graph is not None or all(isinstance(r, Footprint) for r in state.recorders):
            return f(*args, **kwargs)
        return _recomputed(lambda: f(*args, **kwargs))

    return decorated
