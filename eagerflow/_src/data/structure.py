"""The structure of a dataset's elements, and values that stand for an object at run time."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

from eagerflow._src.core import dtypes, nest, shapes
from eagerflow._src.core.caching import cached_property
from eagerflow._src.core.convert import convert
from eagerflow._src.core.errors import DTypeError, ShapeError
from eagerflow._src.core.op import Spec
from eagerflow._src.core.tensor import EagerTensor, Tensor
from eagerflow._src.core.tensor_spec import TensorSpec, TypeSpec
from eagerflow._src.data.layouts import Dense, dims_of, layout_of, stack_arrays
from eagerflow._src.data.plans import Element, Stack
from eagerflow._src.ops.composites.specs import BatchableTypeSpec
from eagerflow._src.ops.sparse.tensor import SparseTensor, SparseTensorValue

HANDLE = Spec((), dtypes.string)


class HandleSpec(TypeSpec, nest.Composite):
    """Describes datasets or iterators with elements of one structure."""

    value_type: ClassVar[Any]

    def __init__(self, element_spec: Any) -> None:
        self.element_spec = element_spec
        self.trace_key = Structure(element_spec)

    def components(self) -> tuple[Any, ...]:
        return (TensorSpec(*HANDLE),)

    def with_components(self, components: Sequence[Any]) -> Any:
        if isinstance(components[0], TensorSpec):
            return self
        return self.value_type.around(components[0], self.trace_key)

    def is_compatible_with(self, other: Any) -> bool:
        return isinstance(other, type(self) | self.value_type) and self.trace_key.accepts(
            other.trace_key
        )

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and other.trace_key == self.trace_key

    def __hash__(self) -> int:
        return hash(self.trace_key)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.element_spec!r})"


class Handled(nest.Composite):
    """A dataset or an iterator: a scalar tensor whose array holds a Python object."""

    spec_type: ClassVar[type[HandleSpec]]
    _handle: Tensor
    _structure: Structure

    @classmethod
    def around(cls, handle: Tensor, structure: Structure) -> Any:
        value = object.__new__(cls)
        value._handle, value._structure = handle, structure
        return value

    @property
    def element_spec(self) -> Any:
        """The structure of an element, with a spec in place of each value."""
        return self._structure.spec

    @property
    def trace_key(self) -> Structure:
        return self._structure

    @property
    def type_spec(self) -> Any:
        return self.spec_type(self.element_spec)

    def components(self) -> tuple[Any, ...]:
        return (self._handle,)

    def with_components(self, components: Sequence[Any]) -> Any:
        value = object.__new__(type(self))
        vars(value).update(vars(self), _handle=components[0])
        return value


def normalised(value: Any, spec: Any = None) -> Any:
    """`value` with tensors for its Python values, of `spec`'s dtypes. A list is one tensor."""
    if isinstance(value, SparseTensorValue):
        return SparseTensor.from_value(value)
    if spec is not None and not nest.is_nested(spec):
        is_dense = isinstance(spec, TensorSpec) and not isinstance(value, nest.Composite)
        return convert(value, spec.dtype) if is_dense else value
    if spec is not None:
        items, specs = nest.children(value), nest.children(spec) or ()
        is_mapping = isinstance(spec, Mapping)
        fits = items is not None and len(items) == len(specs)
        if (
            not fits
            or isinstance(value, Mapping) != is_mapping
            or (is_mapping and {*value} != {*spec})
        ):
            raise DTypeError(f"expected the structure {spec!r:.200}, got {value!r:.200}.")
        return nest.rebuild(spec, list(map(normalised, items or (), specs)))
    if isinstance(value, tuple | Mapping):
        return nest.rebuild(value, list(map(normalised, nest.children(value) or ())))
    return value if value is None or isinstance(value, nest.Composite) else convert(value)


def _spec_of(leaf: Any) -> Any:
    if leaf is None:
        return None
    if isinstance(leaf, nest.Composite):
        return leaf.type_spec
    if not isinstance(leaf, Tensor):
        raise TypeError(f"a dataset's element cannot hold a {type(leaf).__name__}")
    return TensorSpec(leaf.dims, leaf.dtype)


def _parts(leaf: Any) -> list[Any]:
    return [] if leaf is None else nest.flatten(leaf, expand_composites=True)


def _general(first: Any, second: Any) -> Any:
    if first is None and second is None:
        return None
    if isinstance(first, HandleSpec) and type(first) is type(second):
        return type(first)(first.trace_key.general(second.trace_key).spec)
    if hasattr(first, "_serialize") and (found := first.most_specific_common_supertype([second])):
        return found
    kinds = [
        (getattr(spec, "value_type", Tensor), [part.dtype for part in _parts(spec)])
        for spec in (first, second)
    ]
    if kinds[0] != kinds[1] or hasattr(first, "_serialize"):
        raise TypeError(f"elements of types {first!r} and {second!r} do not go together")
    return layout_of(first).with_dims(first, shapes.generalise(dims_of(first), dims_of(second)), 0)


def _packed(leaf: Any, tensors: Sequence[Any]) -> Any:
    return leaf and nest.pack_sequence_as(leaf, tensors, expand_composites=True)


class Structure:
    """Nested specs. At run time an element is the flat list of its tensors' arrays."""

    def __init__(self, spec: Any) -> None:
        self.spec, self.leaves = spec, nest.flatten(spec)
        for leaf in self.leaves:
            if leaf is not None and not isinstance(leaf, TypeSpec | nest.Composite):
                raise TypeError(f"expected a TensorSpec or another spec, got {leaf!r:.80}")
        self.tensors: list[Spec] = []
        self.parts: list[slice] = []  # Where each leaf's arrays are.
        for leaf in self.leaves:
            start = len(self.tensors)
            self.tensors += [Spec(part.dims, part.dtype) for part in _parts(leaf)]
            self.parts.append(slice(start, len(self.tensors)))
        self.is_dense = all(leaf is None or isinstance(leaf, TensorSpec) for leaf in self.leaves)

    @staticmethod
    def of(value: Any) -> Structure:
        """The structure of a normalised value."""
        return Structure(nest.map_structure(_spec_of, value))

    @staticmethod
    def flatten(value: Any) -> list[Tensor]:
        return [convert(part) for leaf in nest.flatten(value) for part in _parts(leaf)]

    def pack(self, tensors: Sequence[Any]) -> Any:
        pairs = zip(self.leaves, self.parts, strict=True)
        leaves = [_packed(leaf, tensors[part]) for leaf, part in pairs]
        return nest.pack_sequence_as(self.spec, leaves)

    @cached_property
    def wrap(self) -> Callable[[Element], Any]:
        """Makes an eager element of arrays."""
        parts, types = iter(self.parts), [tensor.dtype for tensor in self.tensors]

        def for_leaf(leaf: Any) -> Callable[[Element], Any]:
            part = next(parts)
            if isinstance(leaf, TensorSpec):
                place, dtype = part.start, leaf.dtype
                return lambda arrays: EagerTensor(arrays[place], dtype)
            return lambda arrays: _packed(leaf, [*map(EagerTensor, arrays[part], types[part])])

        return nest.builder(self.spec, for_leaf)

    def arrays_of(self, value: Any) -> Element:
        """The arrays of a Python value, which must fit."""
        tensors = self.flatten(normalised(value, self.spec))
        found = [Spec(tensor.dims, tensor.dtype) for tensor in tensors]
        if not _fit(self.tensors, found):
            shown = ", ".join(f"{spec.dtype.name}{shapes.show(spec.dims)}" for spec in found)
            raise ShapeError(f"the generator gave {shown}, but its signature is {self.spec!r}.")
        return [tensor.array for tensor in tensors]

    def accepts(self, other: Structure) -> bool:
        """Whether an element could have both structures."""
        try:
            self.general(other)
        except TypeError:
            return False
        return _fit(self.tensors, other.tensors)

    def general(self, other: Structure) -> Structure:
        """The most specific structure that covers both. Raises TypeError if there is none."""
        try:
            return Structure(nest.map_structure(_general, self.spec, other.spec))
        except ValueError:
            raise TypeError(f"structures differ: {self.spec!r} and {other.spec!r}") from None

    def _resized(self, resize: Callable[[Any], Any], extra_axes: int, layouts: Any) -> Structure:
        def change(leaf: Any) -> Any:
            if isinstance(leaf, BatchableTypeSpec):
                return leaf._batch(resize(())[0]) if extra_axes > 0 else leaf._unbatch()
            layout, dims = layouts(leaf), dims_of(leaf) if hasattr(leaf, "shape") else None
            return layout.with_dims(leaf, dims if dims is None else resize(dims), extra_axes)

        return Structure(nest.map_structure(lambda leaf: leaf and change(leaf), self.spec))

    def batched(self, size: int | None, layouts: Callable[[Any], Dense] = layout_of) -> Structure:
        return self._resized(lambda dims: (size, *dims), 1, layouts)

    def unbatched(self) -> Structure:
        if not self.tensors or any(getattr(leaf, "dims", None) == () for leaf in self.leaves):
            raise ShapeError(f"cannot slice a scalar, in an element of {self.spec!r}.")
        return self._resized(lambda dims: dims[1:], -1, layout_of)

    def _laid_out(self, layouts: Callable[[Any], Dense]) -> list[tuple[Dense, slice]]:
        pairs = zip(self.leaves, self.parts, strict=True)
        return [(layouts(leaf), part) for leaf, part in pairs if leaf is not None]

    def stacker(self, layouts: Callable[[Any], Dense] = layout_of) -> Stack:
        leaves = self._laid_out(layouts)
        if all(type(layout) is Dense for layout, _ in leaves):
            return lambda elements: list(map(stack_arrays, zip(*elements, strict=True)))
        return lambda elements: [
            array for layout, part in leaves for array in layout.stack([e[part] for e in elements])
        ]

    def split(self, element: Element) -> list[Element]:
        columns = [layout.split(element[part]) for layout, part in self._laid_out(layout_of)]
        if len(counts := set(map(len, columns))) > 1:
            raise ShapeError(f"slices need the same first size, got {sorted(counts)}.")
        return [[array for value in row for array in value] for row in zip(*columns, strict=True)]

    def __eq__(self, other: object) -> bool:
        return other is self or (
            isinstance(other, Structure)
            and type(other.spec) is type(self.spec)
            and other.spec == self.spec
        )

    def __hash__(self) -> int:
        return hash(tuple(self.tensors))


def _fit(wanted: Sequence[Spec], found: Sequence[Spec]) -> bool:
    return len(wanted) == len(found) and all(
        a.dtype is b.dtype and shapes.compatible(a.dims, b.dims)
        for a, b in zip(wanted, found, strict=True)
    )
