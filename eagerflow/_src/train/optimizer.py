"""What the Keras-style optimizers share: state, clipping, decay and the compiled update."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

from eagerflow._src.autodiff.explaining import explain_latest
from eagerflow._src.core import dtypes
from eagerflow._src.core.context import overridden
from eagerflow._src.core.convert import convert
from eagerflow._src.core.errors import ShapeError, locate
from eagerflow._src.core.module import Module
from eagerflow._src.core.replicas import Workers
from eagerflow._src.core.scopes import init_scope
from eagerflow._src.core.source import signature_of
from eagerflow._src.core.tensor import Tensor
from eagerflow._src.core.variable import Variable, unwrapped
from eagerflow._src.ops.arrays.broadcasting import broadcast_to
from eagerflow._src.ops.arrays.conversion import cast, in_float32_at_least
from eagerflow._src.ops.arrays.creation import zero_of, zeros
from eagerflow._src.ops.arrays.gathering import IndexedSlices
from eagerflow._src.ops.math.arithmetic import add_n, maximum, minimum, sqrt, square
from eagerflow._src.ops.math.logic import equal, select
from eagerflow._src.ops.math.reductions import reduce_sum
from eagerflow._src.ops.math.rounding import is_finite
from eagerflow._src.tracing.autograph.accesses import load
from eagerflow._src.tracing.autograph.calls import converted
from eagerflow._src.train.compiled_updates import CompiledUpdates, is_compiling_updates
from eagerflow._src.train.update_rules import State, as_slot_of, flushed, slot_dtype


class Optimizer(Module):
    """Base of the optimizers, with Keras's options. An eager update is one compiled step."""

    _guarded_attributes = ("_undecayed",)  # Besides the constructor's arguments.

    def __init__(
        self,
        learning_rate: Any,
        weight_decay: float | None = None,
        clipnorm: float | None = None,
        clipvalue: float | None = None,
        global_clipnorm: float | None = None,
        use_ema: bool = False,
        ema_momentum: float = 0.99,
        ema_overwrite_frequency: int | None = None,
        loss_scale_factor: float | None = None,
        gradient_accumulation_steps: int | None = None,
        name: str | None = None,
    ) -> None:
        self._updates = CompiledUpdates()
        super().__init__(name)
        if sum(limit is not None for limit in (clipnorm, clipvalue, global_clipnorm)) > 1:
            raise ValueError("set only one of clipnorm, clipvalue and global_clipnorm")
        if gradient_accumulation_steps is not None and gradient_accumulation_steps < 2:
            raise ValueError("gradient_accumulation_steps must be at least 2")
        self.weight_decay, self.clipnorm, self.clipvalue = weight_decay, clipnorm, clipvalue
        self.global_clipnorm, self.loss_scale_factor = global_clipnorm, loss_scale_factor
        self.use_ema, self.ema_momentum = use_ema, ema_momentum
        self.ema_overwrite_frequency = ema_overwrite_frequency
        self.gradient_accumulation_steps = gradient_accumulation_steps
        self._slots: dict[int, dict[str, Variable]] = {}
        self._built_for: list[Variable] = []
        self._undecayed: tuple[tuple[int, ...], tuple[str, ...]] = ((), ())
        with init_scope():
            self._iterations = Variable(0, False, name="iteration", dtype=dtypes.int64)
            self._learning_rate = learning_rate
            if not callable(learning_rate) and not isinstance(learning_rate, Variable):
                self._learning_rate = Variable(float(learning_rate), False, name="learning_rate")

    def __getstate__(self) -> dict[str, Any]:
        slots = [self._slots[variable.uid] for variable in self._built_for]
        undecayed = [v for v in self._built_for if v.uid in self._undecayed[0]]
        return vars(self) | {
            "_slots": slots,
            "_undecayed": (undecayed, self._undecayed[1]),
        }

    def __setstate__(self, saved: dict[str, Any]) -> None:
        vars(self).update(saved, _updates=CompiledUpdates())  # Copied variables have new uids.
        self._slots = {v.uid: s for v, s in zip(self._built_for, saved["_slots"], strict=True)}
        self._undecayed = (
            tuple(v.uid for v in saved["_undecayed"][0]),
            tuple(saved["_undecayed"][1]),
        )

    def slot_names(self) -> list[str]:
        """The state that the rule keeps for each variable."""
        raise NotImplementedError

    def step(self, gradient: Tensor, state: State, rate: Tensor) -> Tensor:
        """Update `state`, and give what to subtract from the variable."""
        raise NotImplementedError

    @property
    def iterations(self) -> Any:
        """How many updates have been made."""
        steps = self.gradient_accumulation_steps
        return self._iterations // steps if steps else self._iterations

    @property
    def learning_rate(self) -> Any:
        rate = self._learning_rate
        if not callable(rate):
            return rate
        return rate(self.iterations) if signature_of(rate).parameters else rate()

    @learning_rate.setter
    def learning_rate(self, value: Any) -> None:
        if callable(value) or callable(self._learning_rate):
            self._learning_rate = value if callable(value) else Variable(float(value), False)
        else:
            self._learning_rate.assign(value)

    @property
    def built(self) -> bool:
        return bool(self._built_for)

    @property
    def variables(self) -> list[Variable]:  # type: ignore[override]
        own = [v for v in (self._iterations, self._learning_rate) if isinstance(v, Variable)]
        return own + [slot for slots in self._slots.values() for slot in slots.values()]

    def build(self, variables: Iterable[Variable]) -> None:
        """Make the state for these variables, if it does not exist yet."""
        names = self.slot_names() + ["average"] * self.use_ema
        names += ["accumulator"] * bool(self.gradient_accumulation_steps)
        for variable in map(unwrapped, variables):
            if not isinstance(variable, Variable):
                raise TypeError(f"an optimizer updates variables, got {type(variable).__name__}")
            if variable.uid not in self._slots:
                stem = variable.name.removesuffix(":0")
                slots = self._slots[variable.uid] = {}
                with init_scope():
                    for name in names:  # A broadcast zero takes no room.
                        blank = broadcast_to(zero_of(slot_dtype(variable)), variable.shape)
                        slots[name] = as_slot_of(
                            variable, Variable(blank, False, name=f"{stem}/{name}")
                        )
                    if names and variable.dtype in dtypes.HALVES:
                        blank = broadcast_to(zero_of(variable.dtype), variable.shape)
                        slots["remainder"] = Variable(blank, False, name=f"{stem}/remainder")
                        vars(slots["remainder"])["_is_optional"] = True  # In a checkpoint.
                self._built_for.append(variable)

    def exclude_from_weight_decay(
        self, var_list: Iterable[Variable] | None = None, var_names: Iterable[str] | None = None
    ) -> None:
        """Leave these variables, and those whose names match these patterns, undecayed."""
        self._undecayed = (tuple(v.uid for v in var_list or ()), tuple(var_names or ()))

    def scale_loss(self, loss: Any) -> Any:
        return loss if self.loss_scale_factor is None else loss * self.loss_scale_factor

    def apply_gradients(self, grads_and_vars: Iterable[tuple[Any, Variable]]) -> Variable:
        """Update each variable by its gradient, skipping those that are None."""
        pairs = list(grads_and_vars)
        self.apply([g for g, _ in pairs], [variable for _, variable in pairs])
        return self._iterations

    def apply(
        self, grads: Sequence[Any], trainable_variables: Sequence[Variable] | None = None
    ) -> None:
        """As `apply_gradients`, with separate lists."""
        variables = self._built_for if trainable_variables is None else trainable_variables
        if len(grads) != len(variables):
            raise ValueError(f"got {len(grads)} gradients for {len(variables)} variables")
        if is_compiling_updates() and not callable(self._learning_rate):
            self._updates.run(self._update, grads, variables)
        else:
            with overridden(recorders=()):
                self._update(grads, variables)

    def _update(self, grads: Sequence[Any], variables: Sequence[Variable]) -> None:
        variables = list(map(unwrapped, variables))
        self.build(variables)
        grads = Workers.sum_gradients(grads, variables)
        pairs = [
            (self._prepared(g, v), v)
            for g, v in zip(grads, variables, strict=True)
            if g is not None
        ]
        if not pairs:
            names = [variable.name for variable in variables]
            reason = next(filter(None, map(explain_latest, variables)), "")
            raise ValueError(
                f"no gradients were provided for any variable: {names}\n{reason}".strip()
            )
        is_due = None
        if steps := self.gradient_accumulation_steps:
            is_due = equal((self._iterations + 1) % steps, 0)
            pairs = [(self._accumulated(g, v, is_due) / steps, v) for g, v in pairs]
        rate = self.learning_rate
        for g, (_, variable) in zip(self._clipped([g for g, _ in pairs]), pairs, strict=True):
            self._update_one(g, variable, cast(rate, slot_dtype(variable)), is_due)
        self._iterations.assign_add(1)

    def _prepared(self, g: Any, variable: Variable) -> Any:
        is_limited = (self.clipnorm, self.clipvalue, self.global_clipnorm) != (None, None, None)
        if isinstance(g, IndexedSlices):
            if not (is_limited or self._slots[variable.uid] or self.loss_scale_factor):
                return g
            g = g.added_to(zeros(variable.shape, variable.dtype))
        g = convert(g, variable.dtype)
        try:
            variable.slot.check_fits(g.dims)
        except ShapeError as error:
            raise locate(error, "apply_gradients") from None
        g = in_float32_at_least(g)
        return g / self.loss_scale_factor if self.loss_scale_factor else g

    def _accumulated(self, g: Tensor, variable: Variable, is_due: Tensor) -> Tensor:
        accumulator = self._slots[variable.uid]["accumulator"]
        total = accumulator + g
        accumulator.assign(select(is_due, 0, total))
        return total

    def _clipped(self, grads: list[Any]) -> list[Any]:
        if self.clipvalue:
            return [minimum(maximum(g, -self.clipvalue), self.clipvalue) for g in grads]
        limit = self.clipnorm or self.global_clipnorm
        if not limit:
            return grads
        squares = [reduce_sum(square(cast(g, dtypes.float64))) for g in grads]
        if self.global_clipnorm:
            squares = [add_n(squares)] * len(grads)
        return [
            g * cast(limit / maximum(sqrt(s), limit), g.dtype)
            for g, s in zip(grads, squares, strict=True)
        ]

    def _update_one(self, g: Any, variable: Variable, rate: Tensor, is_due: Tensor | None) -> None:
        def assign(target: Variable, value: Tensor) -> None:
            target.assign(value if is_due is None else select(is_due, value, target))

        uids, patterns = self._undecayed
        is_spared = variable.uid in uids or any(re.search(p, variable.name) for p in patterns)
        decay = 0 if is_spared else self.weight_decay
        slots, step = self._slots[variable.uid], converted(self.step)
        values: State = {name: flushed(slots[name].read()) for name in self.slot_names()}

        def weight() -> Tensor:
            """With what earlier steps lost when it was rounded to a half type."""
            wide = in_float32_at_least(variable.read())
            return wide + cast(slots["remainder"], wide.dtype) if "remainder" in slots else wide

        def set_weight(value: Tensor) -> None:
            assign(variable, rounded := cast(value, variable.dtype))
            if "remainder" in slots:
                lost = select(is_finite(rounded), value - cast(rounded, value.dtype), 0)
                assign(slots["remainder"], cast(lost, variable.dtype))

        if decay:
            set_weight(weight() - weight() * decay * rate)
        if isinstance(g, IndexedSlices):  # Only a rule without state, so rows are independent.
            rows = step(in_float32_at_least(convert(g.values)), values, rate)
            variable.scatter_sub(g.with_values(cast(rows, variable.dtype)))
        else:
            set_weight(weight() - step(g, values, rate))
        for name, value in values.items():
            assign(slots[name], value)
        if (constraint := load(variable, "constraint")) is not None:
            variable.assign(converted(constraint)(variable.read()))
        if self.use_ema:
            share = cast(self.iterations > 0, rate.dtype) * self.ema_momentum
            assign(slots["average"], share * slots["average"] + (1 - share) * weight())
            if every := self.ema_overwrite_frequency:
                is_time = equal((self.iterations + 1) % every, 0)
                set_weight(select(is_time, slots["average"], weight()))

    def finalize_variable_values(self, var_list: Iterable[Variable]) -> None:
        """With `use_ema`, replace the variables by their moving averages."""
        for variable in var_list if self.use_ema else ():
            variable.assign(cast(self._slots[variable.uid]["average"], variable.dtype))

    def get_config(self) -> dict[str, Any]:
        """The arguments that make a new optimizer like this one."""
        classes = [cls for cls in type(self).__mro__ if issubclass(cls, Optimizer)]
        names = {name for cls in classes for name in signature_of(cls).parameters}
        config = {
            name: getattr(self, name) for name in sorted(names - {"options", "learning_rate"})
        }
        rate: Callable[..., Any] | Variable = self._learning_rate
        return config | {"learning_rate": rate if callable(rate) else float(rate)}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**config)
