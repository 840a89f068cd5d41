"""Iterators over datasets, and the optional elements that they give."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from eagerflow._src.core import dtypes, nest
from eagerflow._src.core.context import ThreadState, state
from eagerflow._src.core.convert import convert
from eagerflow._src.core.dispatch import apply_multiple
from eagerflow._src.core.errors import InvalidArgumentError, OpError, locate
from eagerflow._src.core.op import Effect, Op, Spec
from eagerflow._src.core.tensor import Array, EagerTensor, Tensor
from eagerflow._src.core.tensor_spec import TensorSpec
from eagerflow._src.data.plans import boxed
from eagerflow._src.data.reader import GET_NEXT, GET_NEXT_IF_ANY
from eagerflow._src.data.structure import Handled, HandleSpec, Structure, normalised
from eagerflow._src.ops.arrays.conversion import constant
from eagerflow._src.ops.arrays.creation import zeros
from eagerflow._src.ops.math.logic import logical_and
from eagerflow._src.ops.sparse.tensor import SparseTensor, SparseTensorValue
from eagerflow._src.tracing.control_flow import cond, while_loop


def _if_present(xp: Any, is_present: Array, *arrays: Array) -> list[Array]:
    if not is_present:
        raise InvalidArgumentError("the optional has no value.")
    return list(arrays)


OPTIONAL_VALUE = Op(
    "OptionalGetValue",
    impl=_if_present,
    infer=lambda is_present, *inputs: [Spec(given.dims, given.dtype) for given in inputs],
    effect=Effect.CHECK,
)


class Optional(nest.Composite):
    """An element, or nothing."""

    def __init__(self, structure: Structure, tensors: Sequence[Tensor]) -> None:
        self.trace_key, self._tensors = structure, tuple(tensors)
        self.element_spec = structure.spec

    @staticmethod
    def from_value(value: Any) -> Optional:
        """An optional that holds this element."""
        element = normalised(value)
        return Optional(Structure.of(element), [constant(True), *Structure.flatten(element)])

    @staticmethod
    def empty(element_spec: Any) -> Optional:
        """An optional that holds nothing."""
        structure = Structure(element_spec)
        blanks = [zeros([n or 0 for n in dims or ()], dtype) for dims, dtype in structure.tensors]
        return Optional(structure, [constant(False), *blanks])

    @property
    def type_spec(self) -> OptionalSpec:
        return OptionalSpec(self.element_spec)

    def has_value(self, name: str | None = None) -> Tensor:
        """Whether there is an element."""
        return self._tensors[0]

    def get_value(self, name: str | None = None) -> Any:
        """The element. Raises InvalidArgumentError if there is none."""
        return self.trace_key.pack(apply_multiple(OPTIONAL_VALUE, *self._tensors, name=name))

    def components(self) -> tuple[Any, ...]:
        return self._tensors

    def with_components(self, components: Sequence[Any]) -> Optional:
        return Optional(self.trace_key, components)


class OptionalSpec(HandleSpec):
    """Describes optionals, for an input signature."""

    value_type = Optional

    @staticmethod
    def from_value(value: Optional) -> OptionalSpec:
        return value.type_spec

    def components(self) -> tuple[Any, ...]:
        return TensorSpec((), dtypes.bool_), *[TensorSpec(*spec) for spec in self.trace_key.tensors]

    def with_components(self, components: Sequence[Any]) -> Any:
        return (
            self if isinstance(components[0], TensorSpec) else Optional(self.trace_key, components)
        )


class IteratorSpec(HandleSpec):
    """Describes iterators, for an input signature."""


class Iterator(Handled):
    """A place in a dataset. A `train.Checkpoint` can save it, and resumes it exactly."""

    spec_type = IteratorSpec

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        if state.graph is not None:
            return self.get_next()
        reader = self._handle.array.item()
        try:
            if ThreadState.spans is None:
                with reader.lock:
                    return self._structure.wrap(next(reader.cursor))
            with reader.waiting(), reader.lock:
                return self._structure.wrap(next(reader.cursor))
        except OpError as error:
            raise locate(error).with_traceback(None) from None
        except BaseException:
            reader.let_go()
            raise

    def next(self) -> Any:
        """As `next(iterator)`."""
        return self.__next__()

    def get_next(self, name: str | None = None) -> Any:
        """The next element. Past the end, raises OutOfRangeError."""
        specs = self._structure.tensors
        return self._structure.pack(
            apply_multiple(GET_NEXT, self._reader(), name=name, specs=specs)
        )

    def get_next_as_optional(self) -> Optional:
        """The next element, if there is one."""
        tensors = apply_multiple(GET_NEXT_IF_ANY, self._reader(), specs=self._structure.tensors)
        return Optional(self._structure, tensors)

    def _reader(self) -> Tensor:
        return self._handle

    def __traced_loop__(
        self, keep_going: Callable[[Any], Any], body: Callable[[Any, Any], Any], values: Any
    ) -> Any:
        """`for element in self`, as a loop in a graph."""

        def step(_: Tensor, values: Any) -> Any:
            has_value, *tensors = self.get_next_as_optional().components()
            element = self._structure.pack(tensors)
            values = cond(has_value, lambda: body(element, values), lambda: values)
            return logical_and(has_value, keep_going(values)), values

        return while_loop(lambda goes, _: goes, step, (convert(keep_going(values)), values))[1]

    def _checkpoint_values(self) -> dict[str, Array]:
        return {"ITERATOR_STATE": boxed(self._handle.array.item().save())}

    def _restore_values(self, values: Mapping[str, Array]) -> None:
        self._handle.array.item().restore(np.asarray(values["ITERATOR_STATE"], object).item())


IteratorSpec.value_type = Iterator


def _as_numpy(leaf: Any) -> Any:
    if isinstance(leaf, SparseTensor):
        return SparseTensorValue(*map(_as_numpy, leaf.components()))
    if not isinstance(leaf, EagerTensor):
        return leaf.numpy()
    if not leaf.array.ndim:
        return leaf.array[()]
    view = leaf.array.view()
    view.flags.writeable = False
    return view


class NumpyIterator:
    """Gives elements with read-only NumPy arrays in place of tensors."""

    def __init__(self, iterator: Iterator) -> None:
        if any(isinstance(leaf, HandleSpec) for leaf in nest.flatten(iterator.element_spec)):
            raise TypeError("an element that is a dataset has no NumPy form")
        self._iterator = iterator
        self._checkpoint_values = iterator._checkpoint_values
        self._restore_values = iterator._restore_values

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        element = next(self._iterator)
        if type(element) is EagerTensor:
            return _as_numpy(element)
        return nest.map_structure(lambda leaf: leaf if leaf is None else _as_numpy(leaf), element)

    def next(self) -> Any:
        """As `next(iterator)`."""
        return self.__next__()
