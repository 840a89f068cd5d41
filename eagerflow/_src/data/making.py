"""The methods of `Dataset` that start a pipeline or combine several."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Sequence
from typing import Any, Self

from eagerflow._src.core import dtypes, nest
from eagerflow._src.core.convert import convert
from eagerflow._src.core.errors import InvalidArgumentError
from eagerflow._src.core.tensor import TensorLike
from eagerflow._src.core.tensor_spec import TensorSpec
from eagerflow._src.data import merging, selecting, sources
from eagerflow._src.data.base import BaseDataset
from eagerflow._src.data.draws import Order
from eagerflow._src.data.plans import UNKNOWN, Element, Plan
from eagerflow._src.data.stages import Tensors, scalar
from eagerflow._src.data.structure import Structure, normalised
from eagerflow._src.formats.fields import strings
from eagerflow._src.io import gfile
from eagerflow._src.io.files import path_tensor
from eagerflow._src.ops.arrays.conversion import cast


def order_for(seed: TensorLike, changes: bool | None = True, *sizes: Any) -> Order:
    seed = None if seed is None else scalar(seed, "seed")
    if not isinstance(seed, int | None):
        raise ValueError("a dataset's seed must be known when the dataset is made")
    return Order(seed, changes is None or bool(changes), [n for n in sizes if isinstance(n, int)])


def _scalars(dtype: Any) -> Structure:
    return Structure(TensorSpec((), dtype))


def _matching(patterns: Element) -> Plan:
    listed = patterns[0].ravel().tolist()
    paths = sorted(set(map(os.fsencode, gfile.glob(listed))))
    if not paths:
        raise InvalidArgumentError(f"no files match {', '.join(map(os.fsdecode, listed))}.")
    return Plan(sources.Slices, [strings(paths)])


def _common_structure(datasets: Sequence[Any]) -> Structure:
    if not datasets:
        raise ValueError("expected at least one dataset")
    for dataset in datasets:
        if not isinstance(dataset, BaseDataset):
            raise TypeError(f"expected a dataset, got {dataset!r:.80}")
    structures: list[Structure] = [dataset._structure for dataset in datasets]
    return functools.reduce(Structure.general, structures)


def signature_of(types: Any, shapes: Any = None) -> Any:
    """Specs from TensorFlow 1's nested dtypes and shapes, where a shape may be a list."""
    if not nest.is_nested(types):
        return TensorSpec(shapes, types)
    inner = nest.children(types) or ()
    given = [None] * len(inner) if shapes is None else nest.children(shapes) or ()
    specs = [signature_of(*pair) for pair in zip(inner, given, strict=True)]
    return tuple(specs) if isinstance(types, list) else nest.rebuild(types, specs)


class Making(BaseDataset):
    """The part of `Dataset` that makes one from values, or from several others."""

    @classmethod
    def from_tensors(cls, tensors: Any, name: str | None = None) -> Self:
        """One element. Tuples and dictionaries are its structure; a list is a tensor."""
        return cls._from_elements([tensors])

    @classmethod
    def _from_elements(cls, elements: Sequence[Any]) -> Self:
        if not elements:
            raise ValueError("expected at least one element")
        values = [normalised(element) for element in elements]
        structure = functools.reduce(Structure.general, map(Structure.of, values))
        flat = [Tensors(Structure.flatten(value)) for value in values]
        return cls._make(structure, sources.Listed, *flat, origins=nest.flatten(values))

    @classmethod
    def from_tensor_slices(cls, tensors: Any, name: str | None = None) -> Self:
        """An element for each row of some tensors, or for each dataset of a list."""
        if isinstance(tensors, list) and tensors and isinstance(tensors[0], BaseDataset):
            return cls._from_elements(tensors)
        value = normalised(tensors)
        whole, flat = Structure.of(value), Tensors(Structure.flatten(value))

        def listed(arrays: Element) -> Plan:
            return Plan(sources.Listed, *whole.split(arrays))

        return cls._make(whole.unbatched(), sources.Slices if whole.is_dense else listed, flat)

    @classmethod
    def from_generator(
        cls,
        generator: Callable[..., Any],
        output_types: Any = None,
        output_shapes: Any = None,
        args: Sequence[TensorLike] | None = None,
        output_signature: Any = None,
        name: str | None = None,
    ) -> Self:
        """What `generator(*args)` yields. Each pass calls it again, with `args` as NumPy values."""
        if not callable(generator):
            raise TypeError("from_generator needs a function that returns the generator")
        if (output_signature is None) == (output_types is None):
            raise TypeError("from_generator needs either output_signature or output_types")
        if output_signature is None:
            output_signature = signature_of(output_types, output_shapes)
        structure = Structure(output_signature)
        arguments = Tensors([convert(value) for value in (() if args is None else args)])
        return cls._make(structure, sources.Generated, generator, structure.arrays_of, arguments)

    @classmethod
    def range(
        cls, *args: TensorLike, output_type: Any = dtypes.int64, name: str | None = None
    ) -> Self:
        """The numbers of Python's `range(*args)`."""
        if not 1 <= len(args) <= 3:
            raise ValueError(f"range takes 1 to 3 numbers, got {len(args)}")
        bounds = (0, *args, 1) if len(args) == 1 else (*args, 1)[:3]
        dtype, numbers = dtypes.as_dtype(output_type), [scalar(n, "a bound") for n in bounds]
        return cls._make(_scalars(dtype), sources.Range, *numbers, dtype)

    @classmethod
    def counter(
        cls,
        start: TensorLike = 0,
        step: TensorLike = 1,
        dtype: Any = dtypes.int64,
        name: str | None = None,
    ) -> Self:
        """`start`, `start + step` and so on, without end."""
        dtype = dtypes.as_dtype(dtype)
        first, gap = scalar(start, "start", dtype), scalar(step, "step", dtype)
        return cls._make(_scalars(dtype), sources.Range, first, None, gap, dtype)

    @classmethod
    def random(
        cls,
        seed: int | None = None,
        rerandomize_each_iteration: bool | None = None,
        name: str | None = None,
    ) -> Self:
        """Endless random int64 values below 2**32."""
        changes = rerandomize_each_iteration
        order = order_for(seed, seed is None if changes is None else changes)
        return cls._make(_scalars(dtypes.int64), sources.RandomIntegers, order)

    @classmethod
    def list_files(
        cls,
        file_pattern: Any,
        shuffle: bool | None = None,
        seed: int | None = None,
        name: str | None = None,
    ) -> Self:
        """The paths that match any of the patterns: shuffled, or with `shuffle=False` sorted."""
        paths = cls._make(_scalars(dtypes.string), _matching, Tensors([path_tensor(file_pattern)]))
        if shuffle is None or shuffle:
            return paths._then(
                selecting.Shuffle, UNKNOWN, order_for(seed, True, paths._known_size())
            )
        return paths

    @classmethod
    def zip(cls, *args: Any, datasets: Any = None, name: str | None = None) -> Self:
        """The elements of some datasets, in the datasets' structure, until the shortest ends."""
        if bool(args) == (datasets is not None):
            raise TypeError("zip takes datasets either by position or as `datasets`")
        given = datasets if not args else args[0] if len(args) == 1 else args
        given = tuple(given) if isinstance(given, list) else given
        for dataset in (inputs := nest.flatten(given)) or [None]:
            _common_structure([dataset])
        structure = Structure(nest.map_structure(lambda dataset: dataset.element_spec, given))
        return cls._make(structure, merging.Zip, *inputs)

    def concatenate(self, dataset: Any, name: str | None = None) -> Self:
        """This dataset's elements, then the other's."""
        return self._make(_common_structure([self, dataset]), merging.concatenation, self, dataset)

    def enumerate(self, start: TensorLike = 0, name: str | None = None) -> Self:
        """Pairs of a number and an element."""
        return self.zip(self.counter(start), self)

    @classmethod
    def choose_from_datasets(
        cls, datasets: Sequence[Any], choice_dataset: Any, stop_on_empty_dataset: bool = True
    ) -> Self:
        """For each number in `choice_dataset`, the next element of that dataset."""
        if not _scalars(dtypes.int64).accepts(_common_structure([choice_dataset])):
            raise TypeError(f"the choices must be int64 scalars, got {choice_dataset.element_spec}")
        structure, stops = _common_structure(datasets), stop_on_empty_dataset
        return cls._make(structure, merging.Choose, stops, *datasets, choice_dataset)

    @classmethod
    def sample_from_datasets(
        cls,
        datasets: Sequence[Any],
        weights: Any = None,
        seed: int | None = None,
        stop_on_empty_dataset: bool = False,
        rerandomize_each_iteration: bool | None = None,
    ) -> Self:
        """Elements of randomly chosen datasets. `weights` may be a dataset of weights too."""
        structure, changes = _common_structure(datasets), rerandomize_each_iteration
        if not isinstance(weights, BaseDataset):
            chances = convert([1.0] * len(datasets) if weights is None else weights)
            chances.set_shape([len(datasets)])
            weights = cls.from_tensors(cast(chances, dtypes.float64))._then(selecting.Repeat, -1)
        order = order_for(seed, seed is None if changes is None else changes)
        return cls._make(
            structure, merging.Sample, order, stop_on_empty_dataset, *datasets, weights
        )
