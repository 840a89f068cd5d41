"""What every dataset can do: be made from a stage, be read, and be reduced to a value."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

from eagerflow._src.core import nest
from eagerflow._src.core.context import state
from eagerflow._src.core.dispatch import apply, apply_multiple
from eagerflow._src.core.errors import OpError, locate
from eagerflow._src.core.tensor import EagerTensor, Tensor
from eagerflow._src.core.tensor_shape import TensorShape
from eagerflow._src.data import mapping
from eagerflow._src.data.draws import Lineage
from eagerflow._src.data.functions import Traced
from eagerflow._src.data.iterator import Iterator, NumpyIterator
from eagerflow._src.data.options import Options
from eagerflow._src.data.plans import INFINITE, UNKNOWN, Cursor, Plan
from eagerflow._src.data.reader import GET_ONLY, new_reader
from eagerflow._src.data.stages import CARDINALITY, Tensors, plan_tensor
from eagerflow._src.data.structure import Handled, HandleSpec, Structure, normalised

Stage = type[Cursor] | Callable[..., Plan]
_MOST_STATE_TRACES = 16


class DatasetSpec(HandleSpec):
    """Describes datasets, for an input signature or as the elements of another dataset."""

    def __init__(self, element_spec: Any, dataset_shape: Any = ()) -> None:
        if TensorShape(dataset_shape).rank != 0:
            raise NotImplementedError("datasets cannot be batched, so dataset_shape must be ()")
        super().__init__(element_spec)

    def __repr__(self) -> str:
        return f"DatasetSpec({self.element_spec!r}, TensorShape([]))"

    @classmethod
    def from_value(cls, value: BaseDataset) -> DatasetSpec:
        return cls(value.element_spec)


class BaseDataset(Handled):
    """The part of `Dataset` that makes no new dataset."""

    spec_type = DatasetSpec
    family: ClassVar[Any]  # The class of the datasets that are made from this one.
    # The plan knows this too, but in a graph it only exists once the graph runs.
    lineage = Lineage()
    _options = Options()

    @classmethod
    def _make(
        cls, structure: Structure, stage: Stage, *arguments: Any, origins: Sequence[Any] = ()
    ) -> Self:
        """A new dataset. `origins` may say what its lineage is made from, if not `arguments`."""
        dataset: Self = cls.family.around(plan_tensor(stage, *arguments), structure)
        if isinstance(dataset._handle, EagerTensor):
            dataset.lineage = dataset._handle.array.item().lineage
        else:
            kind: Any = stage if isinstance(stage, type) else Cursor
            try:
                origins = origins or kind.origins(*arguments)
                dataset.lineage = Lineage.of(origins, kind.keeps_shuffles(*arguments))
            except OpError as error:
                raise locate(error) from None
        for source in arguments:
            if isinstance(source, BaseDataset) and source._options is not BaseDataset._options:
                dataset._options = dataset._options.merge(source._options)
        return dataset

    def _then(self, stage: Stage, *arguments: Any, origins: Sequence[Any] = ()) -> Self:
        """This dataset through a stage that keeps the structure of its elements."""
        return self._make(self._structure, stage, self, *arguments, origins=origins)

    def _known_size(self) -> int:
        return self._handle.array.item().size if isinstance(self._handle, EagerTensor) else UNKNOWN

    def _become(self, dataset: BaseDataset) -> None:
        vars(self).update(vars(dataset))

    def __iter__(self) -> Iterator:
        if state.graph is not None and not state.graph.is_function:
            raise RuntimeError(
                "a session's graph cannot iterate over a dataset. Use "
                "compat.v1.data.make_one_shot_iterator(dataset).get_next()."
            )
        return self._iterator()

    def _iterator(self) -> Iterator:
        return Iterator.around(new_reader(self._handle), self._structure)  # type: ignore[no-any-return]

    def __traced_loop__(self, keep_going: Any, body: Any, values: Any) -> Any:
        return self._iterator().__traced_loop__(keep_going, body, values)

    def as_numpy_iterator(self) -> NumpyIterator:
        """An iterator that gives read-only NumPy arrays in place of tensors."""
        if state.graph is not None:
            raise RuntimeError("as_numpy_iterator() only works in eager mode")
        return NumpyIterator(iter(self))

    def cardinality(self) -> Tensor:
        """The number of elements, `INFINITE_CARDINALITY` or `UNKNOWN_CARDINALITY`."""
        return apply(CARDINALITY, self._handle)

    def __len__(self) -> int:
        if state.graph is not None:
            raise TypeError("len() of a dataset only works in eager mode; use cardinality()")
        size: int = self._handle.array.item().size
        if size < 0:
            raise TypeError(
                f"the dataset's length is {'infinite' if size == INFINITE else 'unknown'}"
            )
        return size

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        return f"<{type(self).__name__} element_spec={self.element_spec!r}>"

    def options(self) -> Options:
        """The options that `with_options` has set."""
        return Options().merge(self._options)

    def with_options(self, options: Options, name: str | None = None) -> Self:
        """The same dataset with more options, which are hints, apart from `auto_shard_policy`."""
        dataset: Self = self.with_components(self.components())
        dataset._options = self._options.merge(options)
        return dataset

    def apply(self, transformation_func: Callable[[Any], Any]) -> Any:
        """`transformation_func(self)`, which must give a dataset."""
        dataset = transformation_func(self)
        if not isinstance(dataset, BaseDataset):
            raise TypeError(f"the transformation must return a dataset, got {dataset!r:.80}")
        return dataset

    def get_single_element(self, name: str | None = None) -> Any:
        """The element of a dataset that has exactly one."""
        reader, specs = new_reader(self._handle), self._structure.tensors
        return self._structure.pack(apply_multiple(GET_ONLY, reader, name=name, specs=specs))

    def reduce(
        self, initial_state: Any, reduce_func: Callable[[Any, Any], Any], name: str | None = None
    ) -> Any:
        """The state after `state = reduce_func(state, element)` for every element."""
        traced, initial, carried = self._carrying(initial_state, reduce_func, lambda r: (r, ()))
        return self._make(carried, mapping.Reduce, self, traced, initial).get_single_element(name)

    def scan(
        self, initial_state: Any, scan_func: Callable[[Any, Any], Any], name: str | None = None
    ) -> Self:
        """The outputs of `state, output = scan_func(state, element)`."""
        traced, initial, _ = self._carrying(initial_state, scan_func, _as_pair)
        return self._make(Structure(traced.structure.spec[1]), mapping.Scan, self, traced, initial)

    def _carrying(
        self, initial_state: Any, function: Any, as_pair: Callable[[Any], Any]
    ) -> tuple[Traced, Tensors, Structure]:
        """Trace a function that passes a state on, with shapes as general as the state needs."""
        initial = normalised(initial_state)
        carried = Structure.of(initial)

        def finish(result: Any) -> Any:
            new_state, output = as_pair(result)
            return normalised(new_state, carried.spec), output

        for _ in range(_MOST_STATE_TRACES):
            traced = Traced(function, Structure((carried.spec, self.element_spec)), finish)
            general = carried.general(Structure(traced.structure.spec[0]))
            if general == carried:
                return traced, Tensors(carried.flatten(initial)), carried
            carried = general
        raise ValueError(f"the state's shape does not settle: {nest.flatten(carried.spec)}")


def _as_pair(result: Any) -> Any:
    if not isinstance(result, tuple) or len(result) != 2:
        raise TypeError(f"scan_func must return a state and an output, got {result!r:.80}")
    return result
