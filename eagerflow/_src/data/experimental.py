"""`tf.data.experimental`: CSV readers, and transformations for `Dataset.apply`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from eagerflow._src.core import dtypes
from eagerflow._src.core.devices import canonical_name, require_device
from eagerflow._src.core.settings import settings
from eagerflow._src.core.tensor import TensorLike
from eagerflow._src.data import selecting
from eagerflow._src.data.buffering import Deliver
from eagerflow._src.data.dataset import Dataset
from eagerflow._src.data.iterator import Iterator
from eagerflow._src.data.stages import scalar
from eagerflow._src.io.features import parse_example
from eagerflow._src.ops.arrays.creation import zero_of
from eagerflow._src.ops.text.tables import (
    KeyValueTensorInitializer,
    StaticHashTable,
    StaticVocabularyTable,
)

_Transformation = Callable[[Dataset], Dataset]

Counter = Dataset.counter
RandomDataset = Dataset.random
cardinality = Dataset.cardinality
get_single_element = Dataset.get_single_element
get_next_as_optional = Iterator.get_next_as_optional
sample_from_datasets = Dataset.sample_from_datasets


def _applying(method: Callable[..., Dataset]) -> Callable[..., _Transformation]:
    def transformation(*args: Any, **kwargs: Any) -> _Transformation:
        return lambda dataset: method(dataset, *args, **kwargs)

    transformation.__doc__ = f"`Dataset.{method.__name__}`, for `Dataset.apply`."
    return transformation


bucket_by_sequence_length = _applying(Dataset.bucket_by_sequence_length)
dense_to_ragged_batch = _applying(Dataset.ragged_batch)
enumerate_dataset = _applying(Dataset.enumerate)
group_by_window = _applying(Dataset.group_by_window)
ignore_errors = _applying(Dataset.ignore_errors)
rejection_resample = _applying(Dataset.rejection_resample)
scan = _applying(Dataset.scan)
take_while = _applying(Dataset.take_while)
unbatch = _applying(Dataset.unbatch)


def prefetch_to_device(device: str, buffer_size: Any = None) -> _Transformation:
    """As `Dataset.prefetch`, whose thread also sends each element to a device. Apply it last."""
    require_device(name := canonical_name(device), settings.soft_placement)
    return lambda dataset: dataset._then(Deliver, name).prefetch(buffer_size)


unique = _applying(Dataset.unique)


def choose_from_datasets(
    datasets: Sequence[Dataset], choice_dataset: Dataset, stop_on_empty_dataset: bool = False
) -> Dataset:
    """`Dataset.choose_from_datasets`, which by default goes on past a dataset's end."""
    return Dataset.choose_from_datasets(datasets, choice_dataset, stop_on_empty_dataset)


def from_list(elements: Sequence[Any], name: str | None = None) -> Dataset:
    """An element for each item. Their shapes may differ."""
    return Dataset._from_elements(elements)


def assert_cardinality(expected_cardinality: TensorLike) -> _Transformation:
    """Makes a dataset's length known. Reading it fails if that turns out to be wrong."""
    expected = scalar(expected_cardinality, "expected_cardinality")
    return lambda dataset: dataset._then(selecting.AssertCardinality, expected)


def shuffle_and_repeat(
    buffer_size: TensorLike, count: TensorLike = None, seed: int | None = None
) -> _Transformation:
    """`shuffle`, then `repeat`."""
    return lambda dataset: dataset.shuffle(buffer_size, seed).repeat(count)


def map_and_batch(
    map_func: Callable[..., Any],
    batch_size: TensorLike,
    num_parallel_batches: TensorLike = None,
    drop_remainder: TensorLike = False,
    num_parallel_calls: TensorLike = None,
) -> _Transformation:
    """`map`, then `batch`. `num_parallel_batches` is a hint."""
    return lambda dataset: dataset.map(map_func, num_parallel_calls).batch(
        batch_size, drop_remainder
    )


def parallel_interleave(
    map_func: Callable[..., Any],
    cycle_length: TensorLike,
    block_length: TensorLike = 1,
    sloppy: bool = False,
    buffer_output_elements: TensorLike = None,
    prefetch_input_elements: TensorLike = None,
) -> _Transformation:
    """`interleave`. The last three arguments are hints."""
    return lambda dataset: dataset.interleave(map_func, cycle_length, block_length)


def parse_example_dataset(
    features: Mapping[str, Any], num_parallel_calls: int = 1, deterministic: bool | None = None
) -> _Transformation:
    """`io.parse_example` of each batch of records. The last two arguments are hints."""
    return lambda dataset: dataset.map(lambda records: parse_example(records, features))


def save(dataset: Any, path: Any, compression: str | None = None, shard_func: Any = None) -> None:
    """As `Dataset.save`."""
    dataset.save(path, compression, shard_func)


def get_structure(dataset_or_iterator: Any) -> Any:
    """Its `element_spec`."""
    return dataset_or_iterator.element_spec


class DatasetInitializer(KeyValueTensorInitializer):
    """Fills a table from a dataset of `(key, value)` scalars."""

    def __init__(self, dataset: Any) -> None:
        super().__init__(*dataset.batch(dtypes.int32.max).get_single_element())


def table_from_dataset(
    dataset: Any,
    num_oov_buckets: int = 0,
    vocab_size: int | None = None,
    default_value: Any = None,
    *,
    key_dtype: Any = dtypes.string,
    name: str | None = None,
) -> Any:
    """A lookup table of the first `vocab_size` pairs of a dataset."""
    pairs = DatasetInitializer(dataset if vocab_size is None else dataset.take(vocab_size))
    if num_oov_buckets:
        return StaticVocabularyTable(pairs, num_oov_buckets, key_dtype, name)
    return StaticHashTable(
        pairs, zero_of(pairs.value_dtype) if default_value is None else default_value, name
    )


load = Dataset.load
