"""`Variable`: the one mutable thing, and the ops that read and write it."""

from __future__ import annotations

import dataclasses
import enum
import functools
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, ClassVar, NoReturn

import numpy as np

from eagerflow._src.core import dtypes
from eagerflow._src.core.context import QUIET, overridden, state
from eagerflow._src.core.convert import convert, plain_dtype
from eagerflow._src.core.dispatch import add_node, as_array, raise_explained, run_impl
from eagerflow._src.core.op import Effect, Kind, Op, Spec, Typed, require_dtype
from eagerflow._src.core.placement import is_host_work, placement
from eagerflow._src.core.scopes import current_name_scope
from eagerflow._src.core.settings import settings
from eagerflow._src.core.shapes import Dims, merge
from eagerflow._src.core.source import signature_of, user_line
from eagerflow._src.core.storage import COUNTS_HOLDERS, WRITE_LOCK, Slot, aligned_copy
from eagerflow._src.core.tensor import Array, EagerTensor, Operand, Tensor, TensorLike, shown
from eagerflow._src.core.tensor_shape import as_dims

CREATION_LISTENERS: list[Callable[[Variable], None]] = []  # Told of each new eager variable.


class VariableSynchronization(enum.Enum):
    """When a distributed variable is combined across replicas."""

    AUTO = 0
    NONE = 1
    ON_WRITE = 2
    ON_READ = 3


class VariableAggregation(enum.Enum):
    """How a distributed variable is combined across replicas."""

    NONE = 0
    SUM = 1
    MEAN = 2
    ONLY_FIRST_REPLICA = 3


def _infer_assign(value: Typed, *, slot: Slot) -> Spec:
    slot.check_fits(value.dims)
    return Spec(merge(slot.dims, value.dims), require_dtype(dtypes.ANY, slot, value))


READ = Op(
    "ReadVariableOp",
    impl=lambda xp, *, slot: slot.value_in(slot.cell),
    infer=lambda *, slot: Spec(slot.dims, slot.dtype),
    effect=Effect.READ,
    attributes={"slot": Kind.SLOT},
)
ASSIGN = Op(
    "Assign",
    impl=lambda xp, value, *, slot: value,
    infer=_infer_assign,
    lower=lambda out, value, *, slot: value,
    effect=Effect.WRITE,
    attributes={"slot": Kind.SLOT},
)


def updating(name: str, op: Op, infer: Callable[..., Spec] | None = None) -> Op:
    """The op that replaces a variable by `op(variable, *inputs)`, in one indivisible step."""

    def without_slot(rule: Any) -> Any:
        return rule and (lambda *args, slot, **attrs: rule(*args, **attrs))

    return dataclasses.replace(
        op,
        name=name,
        node_name="",
        impl=without_slot(op.impl),
        in_place=without_slot(op.in_place),
        infer=infer or without_slot(op.infer),
        lower=without_slot(op.lower),
        pure=op,
        attributes={**op.attributes, "slot": Kind.SLOT},
        gradient=None,
        batch=None,
        effect=Effect.UPDATE,
        elementwise=False,
        rearranges=False,
        checks_itself=False,
    )


def read_slot(slot: Slot) -> Tensor:
    """The slot's value now, or a node that reads it."""
    if state.graph is not None:
        read = state.graph.add(READ, (), {"slot": slot}).outputs[0]
        read.uid = slot.uid
        return read
    tensor = object.__new__(EagerTensor)
    tensor.array, tensor.dtype, tensor.uid = slot.value_in(slot.cell), slot.dtype, slot.uid
    return tensor


def write_slot(
    op: Op, slot: Slot, *inputs: Tensor, name: str | None = None, **attrs: Any
) -> Tensor:
    """Apply a WRITE or UPDATE op, and give the slot's new value."""
    attrs["slot"] = slot
    for recorder in state.recorders:
        recorder.writing(slot, inputs)
    if state.graph is not None:
        return add_node(op, inputs, attrs, name).outputs[0]
    with WRITE_LOCK:
        in_place = op.in_place if COUNTS_HOLDERS else None
        if in_place and not is_host_work([slot.cell.array, *[x.array for x in inputs]]):
            in_place = None
        # Holding the array keeps native calls from writing to it meanwhile.
        current = slot.cell.exclusive() if in_place else slot.cell.get()
        needs_check = bool(inputs)
        if op.effect is Effect.UPDATE:
            inputs = (EagerTensor(current, slot.dtype), *inputs)
        try:
            if needs_check:
                op.infer(*inputs, **attrs)
            arrays = [tensor.array for tensor in inputs]
            array = as_array(
                QUIET.copy().run(in_place, np, *arrays, **attrs)
                if in_place
                else run_impl(op, arrays, attrs)
            )
        except Exception as error:
            raise_explained(error, op, inputs, attrs)
        if settings.inspector is not None:
            settings.inspector(op, arrays, [array], user_line())
        if type(slot.cell.array) is np.ndarray or state.device:
            slot.cell.array = array
        else:
            slot.cell.replace(array)
    return EagerTensor(array, slot.dtype)


def variable_creator_scope(variable_creator: Callable[..., Any]) -> AbstractContextManager[None]:
    """In the block, `Variable(...)` gives `variable_creator(next_creator, **arguments)`."""
    return overridden(creators=(*state.creators, variable_creator))


def through_creators(make: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    """What the open creator scopes give, of which the outermost calls `make`."""
    for creator in state.creators:
        make = functools.partial(creator, make)
    return make(**arguments)


class _Creatable(type):
    """A creator may give any object, whose `__init__` must not run again."""

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        if not state.creators or cls is not Variable:
            return super().__call__(*args, **kwargs)
        bound = signature_of(Variable.__init__).bind(None, *args, **kwargs)
        bound.apply_defaults()
        del bound.arguments["self"]
        return through_creators(super().__call__, bound.arguments)


class Variable(Operand, metaclass=_Creatable):
    """A tensor that can be replaced. Values read earlier never change.

    `caching_device` is a performance hint, and is ignored.
    """

    __slots__ = ("__dict__", "slot", "trainable")

    # `ops/arrays/variable_updates.py` binds these.
    assign_add: ClassVar[Callable[..., Any]]
    assign_sub: ClassVar[Callable[..., Any]]
    scatter_update: ClassVar[Callable[..., Any]]
    scatter_add: ClassVar[Callable[..., Any]]
    scatter_sub: ClassVar[Callable[..., Any]]
    read_value: ClassVar[Callable[..., Tensor]]
    value: ClassVar[Callable[..., Tensor]]

    def __new__(cls, *args: Any, **kwargs: Any) -> Variable:
        return object.__new__(cls if state.graph is None else state.graph.variable_class(cls))

    def __init__(
        self,
        initial_value: Any = None,
        trainable: bool | None = None,
        validate_shape: bool = True,
        caching_device: Any = None,
        name: str | None = None,
        *,
        dtype: Any = None,
        constraint: Callable[[Tensor], Tensor] | None = None,
        synchronization: VariableSynchronization = VariableSynchronization.AUTO,
        aggregation: VariableAggregation = VariableAggregation.NONE,
        shape: Any = None,
    ) -> None:
        value = self._converted(initial_value, dtype, is_kept=state.graph is not None)
        if state.graph is not None:
            value = state.graph.initial_value(self, value)
        slot = Slot(f"{current_name_scope()}{name or 'Variable'}:0", value.dims, value.dtype)
        if shape is not None or not validate_shape:
            slot.dims = as_dims(shape)
            slot.check_fits(value.dims)
        device = "/device:CPU:0" if value.dtype is dtypes.string else ""
        slot.cell.array = placement([value.array], device).holding(value.array)
        self._adopt(slot, trainable, constraint, synchronization, aggregation)
        for listener in CREATION_LISTENERS:
            listener(self)

    @staticmethod
    def _converted(initial_value: Any, dtype: Any, is_kept: bool = True) -> Tensor:
        if initial_value is None:
            raise ValueError("a variable needs an initial_value")
        value = initial_value() if callable(initial_value) else initial_value
        wanted = None if dtype is None else dtypes.as_dtype(dtype)
        if not is_kept and type(value) is np.ndarray and (own := plain_dtype(value, wanted)):
            return EagerTensor(value, own)  # Spares a copy of what is about to be copied.
        return convert(value, wanted)

    def _adopt(
        self,
        slot: Slot,
        trainable: bool | None,
        constraint: Callable[[Tensor], Tensor] | None,
        synchronization: VariableSynchronization,
        aggregation: VariableAggregation,
    ) -> None:
        self.slot, self.dtype, self.uid = slot, slot.dtype, slot.uid
        by_default = synchronization is not VariableSynchronization.ON_READ
        self.trainable = by_default if trainable is None else trainable
        self.constraint = constraint
        self.synchronization, self.aggregation = synchronization, aggregation

    @property
    def name(self) -> str:
        return self.slot.name

    @property
    def dims(self) -> Dims:
        return self.slot.dims

    @property
    def array(self) -> Array:
        return self.slot.value_in(self.slot.cell) if state.graph is None else self.read().array

    def read(self) -> Tensor:
        """The current value, as ops use it: gradients for it add up in the variable."""
        for recorder in state.recorders:
            recorder.accessed(self)
        if state.graph is not None:
            state.graph.variables_used[self.uid] = self
        return read_slot(self.slot)

    def __tf_tensor__(self, dtype: Any = None, name: str | None = None) -> Tensor:
        return self.read()

    def write(self, op: Op, *inputs: Tensor, name: str | None = None, **attrs: Any) -> Any:
        """Apply a WRITE or UPDATE op, and give what TensorFlow's assignments give."""
        write_slot(op, self.slot, *inputs, name=name, **attrs)
        return self

    def assign(
        self,
        value: TensorLike,
        use_locking: bool | None = None,
        name: str | None = None,
        read_value: bool = True,
    ) -> Any:
        """Replace the value. Assignments are always atomic, whatever `use_locking` says."""
        result = self.write(ASSIGN, convert(value, self.dtype), name=name)
        return result if read_value or result is not self else None

    def __hash__(self) -> int:
        raise TypeError("a variable is unhashable; use variable.ref() as the key")

    def __iadd__(self, other: Any) -> NoReturn:
        raise RuntimeError("`variable += value` is ambiguous; use variable.assign_add(value)")

    def __isub__(self, other: Any) -> NoReturn:
        raise RuntimeError("`variable -= value` is ambiguous; use variable.assign_sub(value)")

    def __reduce__(self) -> tuple[Any, ...]:
        value = self.slot.value_in(self.slot.cell)
        return _rebuilt, (type(self), value, self.name, self.dims, self.trainable), vars(self)

    def __format__(self, spec: str) -> str:
        return format(self.numpy(), spec) if spec else repr(self)

    def __repr__(self) -> str:
        value = "" if state.graph is not None else f", numpy={shown(self)}"
        return f"<tf.Variable '{self.name}' shape={self.shape} dtype={self.dtype.name}{value}>"


def unwrapped(value: Any) -> Any:
    """The variable that `value` stands for, or else `value`."""
    return value._checkpoint_variable() if hasattr(type(value), "_checkpoint_variable") else value


def _rebuilt(cls: type[Variable], value: Array, name: str, dims: Dims, trainable: bool) -> Variable:
    variable = object.__new__(cls)
    slot = Slot(name, dims, dtypes.OF_NUMPY[value.dtype])
    slot.cell.array = aligned_copy(value)
    variable._adopt(slot, trainable, None, VariableSynchronization.AUTO, VariableAggregation.NONE)
    return variable
