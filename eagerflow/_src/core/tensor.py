"""Tensors: immutable values, either at hand or standing for a graph node's output."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, NoReturn, TypeAlias

import numpy as np

from eagerflow._src.core import shapes
from eagerflow._src.core.context import state
from eagerflow._src.core.dtypes import DType
from eagerflow._src.core.errors import OperatorNotAllowedInGraphError, locate, out_of_memory
from eagerflow._src.core.shapes import Dims
from eagerflow._src.core.source import is_read_by_user, note_unknown_size, user_line
from eagerflow._src.core.tensor_shape import TensorShape, as_dims

if TYPE_CHECKING:
    from eagerflow._src.core.graph import Graph, Node

Array: TypeAlias = Any  # A NumPy array, or whatever `xp` makes.
TensorLike: TypeAlias = Any  # Anything that `convert` takes.
_Unary: TypeAlias = "Callable[[Any], Tensor]"
_Binary: TypeAlias = "Callable[[Any, Any], Tensor]"

next_uid = itertools.count().__next__


class Origin(NamedTuple):
    """How a probability was made, so that its logarithm can be taken from the logits."""

    kind: str  # "softmax", "sigmoid" or "1-sigmoid".
    axis: int
    sources: tuple[Tensor, ...]  # Each is computed from the next; the last is the logits.


class Reference:
    """A hashable handle that compares tensors or variables by identity."""

    __slots__ = ("_target",)

    def __init__(self, target: Any) -> None:
        self._target = target

    def deref(self) -> Any:
        return self._target

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Reference) and other._target is self._target

    def __hash__(self) -> int:
        return id(self._target)

    def __lt__(self, other: Reference) -> bool:
        """An arbitrary order, so that a dictionary with such keys can be flattened."""
        return id(self._target) < id(other._target)


class Operand:
    """What tensors and variables share. `ops/operators.py` binds the operators."""

    __slots__ = ("__weakref__", "dtype", "uid")
    __array_priority__ = 100

    dtype: DType
    # Gradients are keyed by this. A variable shares it with its reads, and a captured tensor with
    # its stand-in inside a graph.
    uid: int

    __add__: ClassVar[_Binary]
    __radd__: ClassVar[_Binary]
    __sub__: ClassVar[_Binary]
    __rsub__: ClassVar[_Binary]
    __mul__: ClassVar[_Binary]
    __rmul__: ClassVar[_Binary]
    __truediv__: ClassVar[_Binary]
    __rtruediv__: ClassVar[_Binary]
    __floordiv__: ClassVar[_Binary]
    __rfloordiv__: ClassVar[_Binary]
    __mod__: ClassVar[_Binary]
    __rmod__: ClassVar[_Binary]
    __pow__: ClassVar[_Binary]
    __rpow__: ClassVar[_Binary]
    __matmul__: ClassVar[_Binary]
    __rmatmul__: ClassVar[_Binary]
    __and__: ClassVar[_Binary]
    __rand__: ClassVar[_Binary]
    __or__: ClassVar[_Binary]
    __ror__: ClassVar[_Binary]
    __xor__: ClassVar[_Binary]
    __rxor__: ClassVar[_Binary]
    __lt__: ClassVar[_Binary]
    __le__: ClassVar[_Binary]
    __gt__: ClassVar[_Binary]
    __ge__: ClassVar[_Binary]
    __getitem__: ClassVar[_Binary]
    __neg__: ClassVar[_Unary]
    __pos__: ClassVar[_Unary]
    __abs__: ClassVar[_Unary]
    __invert__: ClassVar[_Unary]

    if TYPE_CHECKING:

        @property
        def dims(self) -> Dims: ...

        @property
        def array(self) -> Array: ...

    @property
    def shape(self) -> TensorShape:
        return TensorShape.of(self.dims)

    @property
    def ndim(self) -> int | None:
        return None if self.dims is None else len(self.dims)

    @property
    def device(self) -> str:
        slot = getattr(self, "slot", None)  # Reading a variable would add a node to a graph.
        array = self.array if slot is None else slot.cell.array
        name = array.backend.name if hasattr(array, "backend") else "/device:CPU:0"
        return f"/job:localhost/replica:0/task:0{name}"

    def get_shape(self) -> TensorShape:
        return self.shape

    def set_shape(self, shape: Any) -> None:
        """Check the shape; on a symbolic tensor, also refine it."""
        shapes.merge(self.dims, as_dims(shape))

    def ref(self) -> Reference:
        """A handle for use in sets and as a dictionary key."""
        return Reference(self)

    def exported(self) -> Array:
        """The array, for use outside eagerflow, where gradients cannot follow."""
        array = self.array
        for recorder in state.recorders:
            recorder.exported(self)
        return array

    def numpy(self) -> Any:
        """A copy of the value: an array, or a scalar for rank 0."""
        array = self.exported()
        try:
            return array.copy() if array.ndim else array[()]
        except MemoryError as error:
            raise locate(out_of_memory(error)) from None

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a tensor is immutable, so an array made from it is a copy")
        try:
            return np.array(self.exported(), dtype)
        except MemoryError as error:
            raise locate(out_of_memory(error)) from None

    def __dlpack__(self, *, copy: bool | None = None, **options: Any) -> Any:
        if hasattr(self.array, "backend"):
            return self.exported().__dlpack__(copy=copy, **options)
        if copy is False:
            raise BufferError("a tensor is immutable, so what is exported is a copy")
        return self.exported().copy().__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self.array.__dlpack_device__()

    def __len__(self) -> int:
        return len(self.array)

    def __iter__(self) -> Iterator[Tensor]:
        dims = self.dims
        if dims == ():
            raise TypeError("cannot iterate over a scalar tensor")
        if dims is None or dims[0] is None:
            raise OperatorNotAllowedInGraphError(
                f"cannot iterate over a tensor of unknown length, with shape {shapes.show(dims)}"
            )
        return (self[row] for row in range(dims[0]))

    def __bool__(self) -> bool:
        return bool(self.array)

    def __int__(self) -> int:
        return int(self._item())

    def __float__(self) -> float:
        return float(self._item())

    def __complex__(self) -> complex:
        return complex(self._item())

    def __index__(self) -> int:
        return operator.index(self.array)

    def _item(self) -> Any:
        array = self.exported() if state.recorders else self.array
        if array.size != 1:
            raise TypeError(f"a tensor of shape {shapes.show(array.shape)} is not one number")
        return array.item()


class Tensor(Operand):
    """An immutable n-dimensional value."""

    __slots__ = ()

    origin: Origin | None = None


class EagerTensor(Tensor):
    """A tensor whose value is at hand. Nothing may write to `array` once it is wrapped."""

    __slots__ = ("array",)

    array: Array

    def __init__(self, array: Array, dtype: DType) -> None:
        self.array = array
        self.dtype = dtype
        self.uid = next_uid()

    @property
    def dims(self) -> tuple[int, ...]:
        return self.array.shape  # type: ignore[no-any-return]

    def __hash__(self) -> NoReturn:
        raise TypeError("a tensor is unhashable; use tensor.ref() as the key")

    def __reduce__(self) -> tuple[Any, ...]:
        return EagerTensor, (self.array, self.dtype)

    def __format__(self, spec: str) -> str:
        return format(self.array[()], spec)

    def __repr__(self) -> str:
        return f"<tf.Tensor: shape={self.shape}, dtype={self.dtype.name}, numpy={shown(self)}>"

    def __str__(self) -> str:
        text = str(self.array[()])
        gap = "\n" if "\n" in text else ""
        return f"tf.Tensor({gap}{text}, shape={self.shape}, dtype={self.dtype.name})"


def shown(value: Operand) -> str:
    """The value as `repr` prints it."""
    text = repr(value.array) if value.array.ndim else repr(value.array.item())
    return f"\n{text}" if "\n" in text else text


class Probabilities(EagerTensor):
    """An eager tensor with an `origin`. A class of its own, so other tensors don't pay for it."""

    __slots__ = ("origin",)


class VariableSlice(EagerTensor):
    """The value of `variable[index]`, whose `assign` writes to that part of the variable."""

    __slots__ = ("assign",)

    assign: Callable[..., Any]


class NoValueError(OperatorNotAllowedInGraphError, NotImplementedError):
    """A symbolic tensor was asked for its value."""


class SymbolicTensor(Tensor):
    """An output of a graph node."""

    __slots__ = ("assign", "dims", "known", "op", "origin", "value_index")

    dims: Dims
    assign: Callable[..., Any]  # Only a slice of a variable has this.

    def __init__(self, node: Node, index: int, dims: Dims, dtype: DType) -> None:
        self.op, self.value_index, self.dims, self.dtype = node, index, dims, dtype
        self.uid = next_uid()
        self.origin = None
        # The value where it is known while building; an object array with None for unknown
        # elements where part of it is.
        self.known: Array | None = None

    @property
    def shape(self) -> TensorShape:
        if state.sizes is not None and not shapes.is_static(self.dims) and is_read_by_user():
            return state.sizes.shape_of(self)  # type: ignore[no-any-return]
        return TensorShape.of(self.dims)

    @property
    def ndim(self) -> int | None:
        if self.dims is None:
            note_unknown_size()
        return super().ndim

    @property
    def graph(self) -> Graph:
        return self.op.graph

    @property
    def name(self) -> str:
        return f"{self.op.name}:{self.value_index}"

    @property
    def device(self) -> str:
        return self.op.device

    @property
    def array(self) -> NoReturn:
        raise NoValueError(
            f"{self!r} is symbolic: it has no value while its graph is being built.\n"
            f"  {user_line()}"
        )

    def set_shape(self, shape: Any) -> None:
        self.dims = shapes.merge(self.dims, as_dims(shape))

    def consumers(self) -> list[Node]:
        return [node for node in self.graph.nodes if any(t is self for t in node.operands)]

    def eval(self, feed_dict: Any = None, session: Any = None) -> Any:
        """The value in `session`, or in the default session."""
        return self.graph.run_in_session(self, feed_dict, session)

    def __len__(self) -> int:
        if not self.dims or self.dims[0] is None or not self.graph.is_function:
            if state.sizes is not None and self.dims:
                state.sizes.note_unknown()
            raise TypeError(f"len() of {self!r} is not defined; use shape(tensor)[0]")
        return int(self.dims[0])

    __hash__ = object.__hash__

    def __repr__(self) -> str:
        return f"<tf.Tensor '{self.name}' shape={self.shape} dtype={self.dtype.name}>"

    def __str__(self) -> str:
        shape = "" if self.dims is None else f", shape={self.shape}"
        return f'Tensor("{self.name}"{shape}, dtype={self.dtype.name})'


def _unmarked(tensor: Tensor) -> Tensor:
    if type(tensor) is not Probabilities:
        return tensor
    plain = EagerTensor(tensor.array, tensor.dtype)
    plain.uid = tensor.uid
    return plain


def with_origin(tensor: Tensor, origin: Origin) -> Tensor:
    """`tensor`, remembering how it was made."""
    if isinstance(tensor, EagerTensor):
        marked = object.__new__(Probabilities)
        marked.array, marked.dtype, marked.uid = tensor.array, tensor.dtype, tensor.uid
        # A source's own origin would keep alive every tensor of a long recurrence.
        if Probabilities in map(type, origin.sources):
            origin = origin._replace(sources=tuple(map(_unmarked, origin.sources)))
        tensor = marked
    tensor.origin = origin  # type: ignore[misc]
    return tensor
