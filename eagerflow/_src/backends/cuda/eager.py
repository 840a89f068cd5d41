"""Single ops on a card: generated kernels, views, CuPy's libraries, or else the host."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any

import numpy as np

from eagerflow._src.backends.cuda.card import Card
from eagerflow._src.backends.cuda.launcher import Launcher
from eagerflow._src.backends.cuda.libraries import cupy_ops
from eagerflow._src.backends.cuda.planning.plans import plan
from eagerflow._src.backends.cuda.planning.tasks import Generated
from eagerflow._src.backends.cuda.rules import rules_for
from eagerflow._src.backends.cuda.target import Target
from eagerflow._src.compiler.lowering import Lowering, lower_fields
from eagerflow._src.compiler.partition import NATIVE_DTYPES
from eagerflow._src.core import shapes
from eagerflow._src.core.backend import DeviceArray
from eagerflow._src.core.devices import Devices
from eagerflow._src.core.dispatch import as_array, spec_of
from eagerflow._src.core.dtypes import OF_NUMPY
from eagerflow._src.core.op import Effect, Op, Spec, frozen
from eagerflow._src.core.settings import settings
from eagerflow._src.loops import fields
from eagerflow._src.loops.fields import CannotLowerError, Field

_MOST_KNOWN = 4096
_RESHAPES = frozenset({"Identity", "StopGradient", "Reshape", "ExpandDims", "Squeeze"})
_PACK_BYTES = 16  # Every array that kernels read starts at a multiple of this.


class _Kernels:
    """One op at one set of shapes. Other shapes mostly share its compiled code."""

    def __init__(
        self,
        card: Card,
        target: Target,
        arguments: Sequence[Field],
        results: Sequence[Field],
        scalars: Collection[int] = (),
    ) -> None:
        lowered = lower_fields(arguments, results, recomputes=True)
        with card.lock, card.in_use():
            planned = plan(lowered, target)
            if not all(isinstance(task, Generated) for task in planned.tasks):
                scalars = ()  # A library takes addresses.
            self.launcher = Launcher(card, planned, True, scalars)
        self._card, self._scalars = card, scalars
        self._results = [(field.shape, field.dtype) for field in results]

    def __call__(self, arrays: Sequence[Any]) -> list[DeviceArray] | None:
        """None if a check failed."""
        card, operands, held = self._card, [], []
        before = card.enter()
        try:
            for array in arrays:
                if type(array) is DeviceArray and array.backend is card.owner:
                    operands.append(array.address)
                elif len(operands) in self._scalars:
                    operands.append(int.from_bytes(array.tobytes(), "little"))
                else:
                    held.append(card.holding(array))
                    operands.append(held[-1].address)
            results = []
            for shape, dtype in self._results:
                results.append(result := card.empty(shape, dtype))
                operands.append(result.address)
            with card.lock:
                return None if self.launcher.run(operands) else results
        finally:
            if before:
                card.leave(before)


def _sharing(view: DeviceArray, base: DeviceArray) -> DeviceArray:
    view.base = base if base.base is None else base.base
    return view


def _key(op: Op, arrays: Sequence[Any], attrs: dict[str, Any]) -> Hashable:
    parts = [op, frozen(attrs) if attrs else None, settings.allows_tf32, settings.is_deterministic]
    for array in arrays:
        parts += type(array), array.shape, array.dtype
    return tuple(parts)


class EagerOps:
    def __init__(self, card: Card, target: Callable[[], Target]) -> None:
        self._card, self._target = card, target
        self._known: dict[Hashable, _Kernels | None] = {}  # None where there is no native form.

    def run_if_known(self, op: Op, arrays: list[Any], attrs: dict[str, Any]) -> Any:
        if op.lower is None:
            return None
        if op.is_view:
            if op.name in _RESHAPES and type(arrays[0]) is DeviceArray:
                return self._view(op, arrays[0], attrs)
            if op.name == "StridedSlice":
                return None
        kernels = self._known.get(_key(op, arrays, attrs))
        return results[0] if kernels and (results := kernels(arrays)) else None

    def run(self, op: Op, arrays: Sequence[Any], attrs: dict[str, Any]) -> Any:
        if op.effect is Effect.WRITE:
            return self._card.owner.holding(arrays[0])
        if op.pure is not None:
            op, attrs = op.pure, {name: value for name, value in attrs.items() if name != "slot"}
        # A slice takes its start from a view, or every step of a loop over rows would be lowered.
        is_shared = op.name in _RESHAPES or op.name == "StridedSlice"
        if op.is_view and (is_shared or spec_of(arrays[0]).dtype not in NATIVE_DTYPES):
            return self._view(op, arrays[0], attrs)
        out = op.infer(*map(spec_of, arrays), **attrs)
        outputs = out if isinstance(out, list) else [out]
        specs, results = [*map(spec_of, arrays), *outputs], None
        if all(shapes.element_count(spec.dims) != 0 for spec in specs):
            if kernels := self._kernels(op, arrays, attrs, specs):
                results = kernels(arrays)
            elif routine := cupy_ops.routine_for(op, specs):
                results = self._by_cupy(routine, arrays, attrs, outputs)
        if results is None:  # After a failed check, the host meets the fault and names it.
            return Devices.host.run_op(op, arrays, attrs)
        return results if isinstance(out, list) else results[0]

    def _remember(self, key: Hashable, kernels: _Kernels | None) -> _Kernels | None:
        if len(self._known) >= _MOST_KNOWN:
            self._known.pop(next(iter(self._known)), None)
        return self._known.setdefault(key, kernels)

    def _kernels(
        self, op: Op, arrays: Sequence[Any], attrs: dict[str, Any], specs: Sequence[Spec]
    ) -> _Kernels | None:
        if op.lower is None or any(spec.dtype not in NATIVE_DTYPES for spec in specs):
            return None
        if (key := _key(op, arrays, attrs)) in self._known:
            return self._known.get(key)
        target = self._target()
        arguments = [Field(array.shape, OF_NUMPY[array.dtype].numpy) for array in arrays]
        try:
            results = Lowering({}, {}, rules_for(target, False)).apply(op, arguments, attrs)
        except CannotLowerError:
            return self._remember(key, None)
        scalars = [
            n
            for n, array in enumerate(arrays)
            if type(array) is not DeviceArray and array.size == 1
        ]
        return self._remember(key, _Kernels(self._card, target, arguments, results, scalars))

    def _by_cupy(
        self, routine: Any, arrays: Sequence[Any], attrs: dict[str, Any], outputs: Sequence[Spec]
    ) -> list[DeviceArray] | None:
        with self._card.in_use():
            data = [self._card.holding(array).data for array in arrays]
            if (results := routine(self._card.cupy, *data, **attrs)) is None:
                return None
            listed = results if isinstance(results, list | tuple) else [results]
            pairs = zip(listed, outputs, strict=True)
            made = [self.adopted(x.astype(spec.dtype.numpy, copy=False)) for x, spec in pairs]
        for array in arrays:  # A result may be a view, as a real part is.
            if type(array) is DeviceArray and any(x.memory.mem is array.memory.mem for x in made):
                array.is_sole_owner = False
        return made

    def _view(self, op: Op, array: Any, attrs: dict[str, Any]) -> Any:
        card = self._card
        if type(array) is not DeviceArray or array.backend is not card.owner:
            views = Devices.host.run_op(op, [array], attrs)  # Only what is used need be sent.
            if isinstance(views, list):
                return list(map(card.owner.holding, views))
            return card.owner.holding(as_array(views))
        if op.name in _RESHAPES:
            dims = op.infer(spec_of(array), **attrs).dims
            return _sharing(
                DeviceArray(card.owner, array.memory, dims, array.dtype, array.address), array
            )
        views = op.impl(card.cupy, array.data, **attrs)
        if isinstance(views, list):
            return [self.adopted(view, array) for view in views]
        return self.adopted(views, array)

    def adopted(self, data: Any, base: DeviceArray | None = None) -> DeviceArray:
        """An array of CuPy's as one of ours, which are dense and aligned; or a copy of it."""
        card, address, size = self._card, data.data.ptr, data.dtype.itemsize
        if not data.size or (data.flags.c_contiguous and not address % _PACK_BYTES):
            result = DeviceArray(card.owner, data.data, data.shape, data.dtype, address)
            return result if base is None else _sharing(result, base)
        with card.in_use():
            if size > 8 or address % size or any(stride % size for stride in data.strides):
                return self.adopted(data.copy(order="C"))
            reach = [stride * (n - 1) for stride, n in zip(data.strides, data.shape, strict=True)]
            start = (address + sum(min(each, 0) for each in reach)) // _PACK_BYTES * _PACK_BYTES
            key = data.shape, data.strides, size, address - start
            kernels = self._known.get(key) or self._remember(key, self._gathering(*key))
            assert kernels is not None
            result = card.empty(data.shape, data.dtype)
            with card.lock:
                kernels.launcher.run([start, result.address])
        return result

    def _gathering(
        self, shape: tuple[int, ...], strides: tuple[int, ...], size: int, first: int
    ) -> _Kernels:
        steps = [stride // size for stride in strides]
        last = first // size + sum(
            max(step * (n - 1), 0) for step, n in zip(steps, shape, strict=True)
        )
        span = Field([last + 1], np.dtype(f"u{size}"))

        def place(at: Sequence[Any]) -> list[Any]:
            return [sum((i * step for i, step in zip(at, steps, strict=True)), first // size)]

        return _Kernels(self._card, self._target(), [span], [fields.view(span, shape, place)])
