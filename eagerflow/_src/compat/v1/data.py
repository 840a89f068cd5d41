"""TensorFlow 1's `tf.data`: iterators whose place each session keeps for itself."""

from __future__ import annotations

import uuid
import weakref
from typing import Any

from eagerflow import data
from eagerflow._src.compiler.executable import Executable, own_cell
from eagerflow._src.core import dtypes, nest
from eagerflow._src.core.context import state
from eagerflow._src.core.convert import convert
from eagerflow._src.core.dispatch import add_node, apply
from eagerflow._src.core.errors import InvalidArgumentError, NotFoundError
from eagerflow._src.core.graph import PLACEHOLDER, Body, Node, ancestors
from eagerflow._src.core.op import Effect, Kind, Op
from eagerflow._src.core.storage import Slot
from eagerflow._src.core.tensor import Array, SymbolicTensor, Tensor
from eagerflow._src.data.draws import CellSource
from eagerflow._src.data.making import signature_of
from eagerflow._src.data.plans import boxed
from eagerflow._src.data.reader import Reader
from eagerflow._src.data.structure import HANDLE, Structure
from eagerflow._src.ops.sparse.tensor import SparseTensor, SparseTensorSpec

_NAMED: weakref.WeakValueDictionary[bytes, _SessionReader] = weakref.WeakValueDictionary()


class _SessionReader(Reader):
    def __init__(self, structure: Structure) -> None:
        super().__init__()
        self.structure, self.name = structure, b"iterator " + uuid.uuid4().hex.encode()
        _NAMED[self.name] = self


def _own_reader(xp: Any, *, home: Slot, dataset: Body | None, cell_of: CellSource) -> Array:
    """The session's reader. A one-shot iterator's starts on first use."""
    handle = cell_of(home).array
    if dataset is not None and (reader := handle.item()).plan is None:
        with reader.lock:
            if reader.plan is None:
                reader.start(Executable(dataset, cell_of).run([])[0].item(), cell_of)
    return handle


def _start(xp: Any, reader: Array, dataset: Array, *, cell_of: CellSource) -> list[Array]:
    reader.item().start(dataset.item(), cell_of)
    return []


def _named_reader(xp: Any, name: Array, *, structure: Structure) -> Array:
    reader = _NAMED.get(name.item())
    if reader is None:
        raise NotFoundError(f"{name.item()!r:.80} is not the handle of a live iterator.")
    if not structure.accepts(reader.structure):
        raise InvalidArgumentError(f"expected {structure.spec!r}, got {reader.structure.spec!r}.")
    return boxed(reader)


def _handle_op(name: str, impl: Any, **attributes: Kind) -> Op:
    return Op(
        name,
        impl=impl,
        infer=lambda *inputs, **attrs: HANDLE,
        effect=Effect.CALLBACK,
        attributes=attributes,
    )


OWN_READER = _handle_op(
    "IteratorV2", _own_reader, home=Kind.SLOT, dataset=Kind.OTHER, cell_of=Kind.OTHER
)
READER_NAME = _handle_op("IteratorToStringHandle", lambda xp, reader: reader.item().name)
NAMED_READER = _handle_op("IteratorFromStringHandleV2", _named_reader, structure=Kind.OTHER)
START = Op(
    "MakeIterator",
    impl=_start,
    infer=lambda *inputs, **attrs: [],
    effect=Effect.CALLBACK,
    attributes={"cell_of": Kind.OTHER},
)


def get_output_types(dataset_or_iterator: Any) -> Any:
    """The dtypes of an element, in its structure."""
    return nest.map_structure(lambda spec: spec.dtype, dataset_or_iterator.element_spec)


def get_output_shapes(dataset_or_iterator: Any) -> Any:
    """The shapes of an element, in its structure."""
    return nest.map_structure(lambda spec: spec.shape, dataset_or_iterator.element_spec)


def get_output_classes(dataset_or_iterator: Any) -> Any:
    """The classes of an element's values, in its structure."""
    specs = dataset_or_iterator.element_spec
    return nest.map_structure(lambda spec: getattr(spec, "value_type", Tensor), specs)


class _Described:
    output_types = property(get_output_types)
    output_shapes = property(get_output_shapes)
    output_classes = property(get_output_classes)


def _structure_of(types: Any, shapes: Any, classes: Any) -> Structure:
    specs = signature_of(types, shapes)

    def of_class(spec: Any, kind: Any) -> Any:
        return SparseTensorSpec(spec.shape, spec.dtype) if kind is SparseTensor else spec

    return Structure(specs if classes is None else nest.map_structure(of_class, specs, classes))


class Iterator(data.Iterator, _Described):
    """Gives tensors that take a new element on each `Session.run`."""

    _initializer: Node | None = None

    @classmethod
    def _new(cls, structure: Structure, dataset: Body | None = None) -> Iterator:
        if state.graph is None:
            raise RuntimeError("this kind of iterator needs a graph. Use `for x in dataset`.")
        home = Slot("iterator", (), dtypes.string)
        home.restart = lambda: boxed(_SessionReader(structure))
        home.cell.array = home.restart()
        with state.graph.control_dependencies(None):
            handle = apply(OWN_READER, home=home, dataset=dataset, cell_of=own_cell)
        return cls.around(handle, structure)  # type: ignore[no-any-return]

    @classmethod
    def from_structure(
        cls,
        output_types: Any,
        output_shapes: Any = None,
        shared_name: str | None = None,
        output_classes: Any = None,
    ) -> Iterator:
        """An iterator that `make_initializer` can start on any dataset of this structure."""
        _refuse_sharing(shared_name)
        return cls._new(_structure_of(output_types, output_shapes, output_classes))

    @classmethod
    def from_string_handle(
        cls,
        string_handle: Any,
        output_types: Any,
        output_shapes: Any = None,
        output_classes: Any = None,
    ) -> Iterator:
        """The iterator whose `string_handle()` is fed on each run."""
        structure = _structure_of(output_types, output_shapes, output_classes)
        handle = apply(NAMED_READER, convert(string_handle, dtypes.string), structure=structure)
        return cls.around(handle, structure)  # type: ignore[no-any-return]

    @property
    def initializer(self) -> Node:
        """The operation that starts the iterator, or starts it again."""
        if self._initializer is None:
            raise ValueError("this iterator has no initializer; use make_initializer(dataset)")
        return self._initializer

    def make_initializer(self, dataset: data.Dataset, name: str | None = None) -> Node:
        """An operation that starts the iterator on `dataset`."""
        if not self._structure.accepts(dataset.trace_key):
            raise TypeError(f"expected {self.element_spec!r}, got {dataset.element_spec!r}")
        return add_node(START, (self._handle, *dataset.components()), {"cell_of": own_cell}, name)

    def string_handle(self, name: str | None = None) -> Tensor:
        """A string that stands for this iterator in the session that computes it."""
        return apply(READER_NAME, self._handle, name=name)


def _refuse_sharing(shared_name: str | None) -> None:
    if shared_name:
        raise NotImplementedError("sessions cannot share an iterator, so shared_name must be None")


def make_initializable_iterator(dataset: data.Dataset, shared_name: str | None = None) -> Iterator:
    """An iterator that starts when its `initializer` runs, which may need feeds."""
    _refuse_sharing(shared_name)
    iterator = Iterator._new(dataset.trace_key)
    iterator._initializer = iterator.make_initializer(dataset)
    return iterator


def make_one_shot_iterator(dataset: data.Dataset) -> data.Iterator:
    """An iterator that needs no initializer, and makes one pass in each session."""
    if state.graph is None or state.graph.is_function:
        return iter(dataset)
    (handle,) = dataset.components()
    graph = handle.graph if isinstance(handle, SymbolicTensor) else state.graph
    plan = graph.own(handle)
    nodes = ancestors([plan.op])
    for node in nodes:
        if node.op is PLACEHOLDER:
            raise ValueError(
                f"the dataset depends on placeholder {node.name!r}. Use "
                "make_initializable_iterator(), and feed its initializer."
            )
    with graph.as_default():
        return Iterator._new(dataset.trace_key, Body(nodes, [], [plan]))


class Dataset(data.Dataset, _Described):
    """A dataset that also has TensorFlow 1's methods."""

    make_one_shot_iterator = make_one_shot_iterator
    make_initializable_iterator = make_initializable_iterator


Dataset.family = Dataset


class TextLineDataset(data.TextLineDataset, Dataset):
    """The lines of text files."""


class TFRecordDataset(data.TFRecordDataset, Dataset):
    """The records of TFRecord files."""


class FixedLengthRecordDataset(data.FixedLengthRecordDataset, Dataset):
    """The equally long records of binary files."""
