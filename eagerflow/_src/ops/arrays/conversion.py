"""Making tensors from values, and changing their dtype or their place in a gradient."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from eagerflow._src.core import dtypes, nest, shapes
from eagerflow._src.core.context import overridden, state
from eagerflow._src.core.convert import Hooks, convert
from eagerflow._src.core.dispatch import apply, wrap
from eagerflow._src.core.dtypes import DType, as_dtype
from eagerflow._src.core.errors import DTypeError, locate
from eagerflow._src.core.nest import Composite
from eagerflow._src.core.op import Kind, Op, Spec, Typed, require_dtype
from eagerflow._src.core.overrides import overridden_result
from eagerflow._src.core.partial_values import static_value
from eagerflow._src.core.placement import is_worth_moving, placement
from eagerflow._src.core.source import note_unknown_size
from eagerflow._src.core.tensor import (
    Array,
    EagerTensor,
    Operand,
    SymbolicTensor,
    Tensor,
    TensorLike,
)
from eagerflow._src.core.tensor_shape import as_dims
from eagerflow._src.core.tensor_spec import TensorSpec
from eagerflow._src.core.variable import Variable, unwrapped
from eagerflow._src.loops import fields


def _passthrough(name: str, gradient: Any) -> Op:
    return Op(
        name,
        impl=lambda xp, x: x,
        infer=lambda x: Spec(x.dims, x.dtype),
        gradient=gradient,
        lower=lambda out, x: x,
        elementwise=True,
        rearranges=True,
        checks_itself=True,
    )


IDENTITY = _passthrough("Identity", (lambda g: g,))
STOP_GRADIENT = _passthrough("StopGradient", None)


def identity(input: TensorLike, name: str | None = None) -> Tensor:
    """A new tensor with the same value."""
    if isinstance(input, nest.Composite) and not hasattr(input, "__tf_tensor__"):
        return nest.map_structure(identity, input, expand_composites=True)  # type: ignore[no-any-return]
    return apply(IDENTITY, convert(input), name=name)


def identity_n(input: Sequence[TensorLike], name: str | None = None) -> list[Tensor]:
    """`identity` of each tensor."""
    return [identity(tensor, name) for tensor in input]


def stop_gradient(input: TensorLike, name: str | None = None) -> Tensor:
    """The same value, which gradients treat as a constant."""
    if isinstance(input, nest.Composite) and not hasattr(input, "__tf_tensor__"):
        return nest.map_structure(stop_gradient, input, expand_composites=True)  # type: ignore[no-any-return]
    return apply(STOP_GRADIENT, convert(input), name=name)


def optional_dtype(dtype: Any) -> DType | None:
    return None if dtype is None else as_dtype(dtype)


def placed(tensor: Tensor, name: str | None = None) -> Tensor:
    """A value that was worked out at once: itself in eager mode, else a constant node."""
    if not isinstance(tensor, EagerTensor):
        return tensor
    if state.graph is None:
        if state.is_away and is_worth_moving(tensor.array):
            tensor.array = placement([]).holding(tensor.array)
        return tensor
    return state.graph.constant(tensor.array, name)


def constant(
    value: Any, dtype: Any = None, shape: Any = None, name: str | None = "Const"
) -> Tensor:
    """A tensor with the given value. With `shape`, the value is reshaped, or repeated if scalar.

    Gradients flow through it to a tensor, but not to a variable, whose present value it takes.
    """
    tensor = convert(value, optional_dtype(dtype))
    array = static_value(tensor)
    if array is None:
        raise locate(DTypeError("constant() needs a value, but got a symbolic tensor."))
    if isinstance(unwrapped(value), Variable):
        tensor = wrap(array)
    is_new = tensor is not value and isinstance(tensor, EagerTensor)
    if (dims := as_dims(shape)) is not None:
        if array.size != 1 and array.size != shapes.element_count(dims):
            raise TypeError(f"cannot arrange {array.size} elements in shape {shapes.show(dims)}")
        with overridden(graph=None if is_new else state.graph):
            tensor = Hooks.broadcast_to(
                Hooks.reshape(tensor, () if array.size == 1 else dims), dims
            )
    return placed(tensor, name) if is_new else tensor


def convert_to_tensor(
    value: TensorLike, dtype: Any = None, dtype_hint: Any = None, name: str | None = None
) -> Tensor:
    """`value` as a tensor: of `dtype`, or else of `dtype_hint` if it fits."""
    tensor = convert(value, optional_dtype(dtype), optional_dtype(dtype_hint))
    if isinstance(value, Variable):
        return value.value()
    return tensor if tensor is value else placed(tensor, name)


def is_tensor(x: Any) -> bool:
    """Whether `x` is a tensor, a variable or a composite of tensors."""
    return isinstance(x, Operand) or bool(getattr(x, "is_tensor_like", False))


def is_symbolic_tensor(tensor: Any) -> bool:
    """Whether `tensor` is the output of a graph's node, rather than a value."""
    return isinstance(tensor, SymbolicTensor)


def get_static_value(tensor: Any, partial: bool = False) -> Any:
    """The tensor's value if it is known without running a graph, else None."""
    if not isinstance(tensor, Tensor):
        return None if is_tensor(tensor) else tensor
    known = static_value(tensor)
    if known is None:
        note_unknown_size()
    if known is None and partial:
        known = getattr(tensor, "known", None)
    return None if known is None else known.copy()[()]


def _cast(xp: Any, x: Array, *, dtype: DType) -> Array:
    if dtype.is_integer and x.dtype.kind == "V":  # A bfloat16 would not wrap as other floats do.
        x = x.astype("float32")
    return (x.real if x.dtype.kind == "c" and dtype in dtypes.REALS else x).astype(dtype.numpy)


def _infer_cast(x: Typed, *, dtype: DType) -> Spec:
    require_dtype(dtypes.NUMBERS | dtypes.BOOLS, x)
    if dtype is dtypes.string:
        raise DTypeError("cannot cast to string; use as_string().")
    return Spec(x.dims, dtype)


def _lower_cast(out: Spec, x: fields.Field, *, dtype: DType) -> fields.Field:
    def converted(field: fields.Field) -> fields.Field:
        return fields.pointwise(lambda e: e.astype(dtype.numpy), field, dtype=dtype.numpy)

    return fields.in_stored_order(converted, x)


CAST = Op(
    "Cast",
    impl=_cast,
    infer=_infer_cast,
    gradient=(lambda g, x_dtype: cast(g, x_dtype),),
    lower=_lower_cast,
    elementwise=True,
    attributes={"dtype": Kind.DTYPE},
)


def cast(x: TensorLike, dtype: Any, name: str | None = None) -> Tensor:
    """`x` with another dtype. Floats truncate to integers, and integers wrap."""
    dtype = as_dtype(dtype)
    if (
        isinstance(x, nest.Composite)
        and (found := overridden_result(cast, x, dtype, name)) is not NotImplemented
    ):
        return found  # type: ignore[no-any-return]
    # A Python float goes straight to a wide type, without passing through float32.
    tensor = convert(x, None, dtype if dtype.is_inexact and not hasattr(x, "dtype") else None)
    if tensor.dtype is dtype:
        return tensor if tensor is x else convert_to_tensor(x if is_tensor(x) else tensor)
    return apply(CAST, tensor, dtype=dtype, name=name)


def in_float32_at_least(x: Tensor) -> Tensor:
    """Half types as float32, so that a formula of several ops rounds once."""
    return cast(x, dtypes.float32) if x.dtype in dtypes.HALVES else x


def type_spec_from_value(value: Any) -> Any:
    """The spec that describes a tensor, or a sparse, ragged or indexed value."""
    return (
        value.type_spec if isinstance(value, Composite) else TensorSpec.from_tensor(convert(value))
    )
