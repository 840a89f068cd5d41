"""The queue-runner input functions, as adapters over datasets. No threads need starting.

A producer is a dataset with an iterator. `batch` finds the producers behind its tensors, and maps
the ops in between over them. `capacity` and `num_threads` are hints, except when shuffling.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import eagerflow as v2
from eagerflow._src.compat.v1 import data
from eagerflow._src.compat.v1.graphs import GraphKeys, get_collection_ref
from eagerflow._src.compat.v1.variables import GraphVariable
from eagerflow._src.core import nest
from eagerflow._src.core.graph import PLACEHOLDER, ancestors
from eagerflow._src.core.subgraph import replay
from eagerflow._src.core.tensor import Tensor, TensorLike

# A collection of datasets, each with the tensors that stand for its next element.
_PRODUCERS: Any = ("producers",)


def _dequeued(dataset: Any) -> Any:
    if v2.executing_eagerly():
        raise RuntimeError("input queues need a graph. In eager mode, iterate over a Dataset.")
    element = data.make_one_shot_iterator(dataset).get_next()
    get_collection_ref(_PRODUCERS).append((dataset, nest.flatten(element)))
    return element


def _dataset_of(structure: Any) -> Any:
    """The values that the tensors would take in one run after another, as tuples."""
    tensors: list[Any] = [v2.convert_to_tensor(x) for x in nest.flatten(structure)]
    producers = get_collection_ref(_PRODUCERS)
    produced = {tensor for _, outputs in producers for tensor in outputs}
    nodes = ancestors([x.op for x in tensors if x not in produced], produced)
    if fed := [node.name for node in nodes if node.op is PLACEHOLDER]:
        raise ValueError(f"queued tensors cannot depend on the placeholders {fed}")
    read = {*tensors, *[x for node in nodes for x in node.operands]}
    used = [(dataset, outputs) for dataset, outputs in producers if not read.isdisjoint(outputs)]

    def compute(*elements: Any) -> tuple[Tensor, ...]:
        sources = [tensor for _, outputs in used for tensor in outputs]
        values = dict(zip(sources, nest.flatten(elements), strict=False))
        replay(nodes, values, tensors[0].graph)
        return tuple([values[tensor] for tensor in tensors])

    datasets = tuple([dataset for dataset, _ in used]) or (data.Dataset.from_tensors(0).repeat(),)
    return data.Dataset.zip(datasets).map(compute)


class Queue:
    """What a producer gives."""

    def __init__(self, dataset: Any) -> None:
        self.dataset, self._next = dataset, None

    def dequeue(self, name: str | None = None) -> Any:
        """The next element. A queue has one place, however often this is called."""
        self._next = _dequeued(self.dataset) if self._next is None else self._next
        return self._next

    def dequeue_many(self, n: Any, name: str | None = None) -> Any:
        return batch([self.dequeue()], n)


def input_producer(
    input_tensor: Any,
    element_shape: Any = None,
    num_epochs: int | None = None,
    shuffle: bool = True,
    seed: int | None = None,
    capacity: int = 32,
    *,
    name: str | None = None,
) -> Queue:
    """A queue of the rows of a tensor, for `num_epochs` or for ever."""
    if num_epochs is not None and num_epochs <= 0:
        raise ValueError(f"num_epochs must be positive, got {num_epochs}")
    rows = data.Dataset.from_tensor_slices(input_tensor)
    if shuffle:
        rows = rows.shuffle(v2.shape(nest.flatten(input_tensor)[0], v2.int64)[0], seed)
    if element_shape is not None:
        rows = rows.map(lambda row: v2.ensure_shape(row, element_shape))
    return Queue(rows.repeat(num_epochs))


def _producer(prepare: Callable[[Any], Any], doc: str, is_dequeued: bool = False) -> Any:
    def producer(
        source: Any,
        num_epochs: int | None = None,
        shuffle: bool = True,
        seed: int | None = None,
        capacity: int = 32,
        *,
        name: str | None = None,
    ) -> Any:
        queue = input_producer(prepare(source), None, num_epochs, shuffle, seed)
        return list(queue.dequeue()) if is_dequeued else queue

    producer.__doc__ = doc
    return producer


def _strings(strings: Any) -> Tensor:
    if not v2.is_tensor(strings) and not len(strings):
        raise ValueError("string_input_producer needs at least one string")
    return v2.convert_to_tensor(strings, v2.string)


string_input_producer = _producer(_strings, "A queue of strings, such as file names.")
range_input_producer = _producer(v2.range, "A queue of the integers below a limit.")
slice_input_producer = _producer(
    lambda tensors: tuple(map(v2.convert_to_tensor, tensors)), "The next row of each tensor.", True
)


def match_filenames_once(pattern: TensorLike, name: str | None = None) -> Any:
    """A local variable that holds the names of the matching files."""
    local, found = [GraphKeys.LOCAL_VARIABLES], v2.io.matching_files(pattern)
    return GraphVariable(found, False, local, False, name=name or "matching_filenames")


def _examples(tensors: Any, enqueue_many: bool, shapes: Sequence[Any] | None) -> Any:
    examples = _dataset_of(tensors).unbatch() if enqueue_many else _dataset_of(tensors)
    if shapes is None:
        return examples
    return examples.map(lambda *xs: tuple(map(v2.ensure_shape, xs, shapes)))


def _as_given(tensors: Any, batches: Any) -> Any:
    results = list(_dequeued(batches))
    if isinstance(tensors, dict):
        return nest.pack_sequence_as(tensors, results)
    return results[0] if len(results) == 1 else results


def batch(
    tensors: Any,
    batch_size: Any,
    num_threads: int = 1,
    capacity: int = 32,
    enqueue_many: bool = False,
    shapes: Sequence[Any] | None = None,
    dynamic_pad: bool = False,
    allow_smaller_final_batch: bool = False,
    *,
    name: str | None = None,
) -> Any:
    """Batches of the tensors' successive values; with `enqueue_many`, of their rows."""
    examples = _examples(tensors, enqueue_many, shapes)
    batched = examples.padded_batch if dynamic_pad else examples.batch
    return _as_given(tensors, batched(batch_size, drop_remainder=not allow_smaller_final_batch))


def shuffle_batch(
    tensors: Any,
    batch_size: Any,
    capacity: int,
    min_after_dequeue: int,
    num_threads: int = 1,
    seed: int | None = None,
    enqueue_many: bool = False,
    shapes: Sequence[Any] | None = None,
    allow_smaller_final_batch: bool = False,
    *,
    name: str | None = None,
) -> Any:
    """As `batch`, drawing at random from the next `capacity` examples."""
    if capacity <= min_after_dequeue:
        raise ValueError(f"capacity must be more than min_after_dequeue, {min_after_dequeue}")
    examples = _examples(tensors, enqueue_many, shapes).shuffle(capacity, seed)
    return _as_given(tensors, examples.batch(batch_size, not allow_smaller_final_batch))


class _Reader:
    """Reads the records of each file that a queue names."""

    def __init__(self, records_of: Callable[[Tensor], Any]) -> None:
        self._records_of = records_of

    def _keyed(self, path: Tensor) -> Any:
        def keyed(number: Tensor, record: Tensor) -> tuple[Tensor, Tensor]:
            return v2.strings.join([path, v2.strings.as_string(number)], ":"), record

        return self._records_of(path).map(keyed)

    def read(self, queue: Queue, name: str | None = None) -> tuple[Tensor, Tensor]:
        """A key that names the next record, and the record."""
        return _dequeued(queue.dataset.flat_map(self._keyed))  # type: ignore[no-any-return]

    def read_up_to(self, queue: Queue, num_records: Any, name: str | None = None) -> Any:
        return _dequeued(queue.dataset.flat_map(self._keyed).batch(num_records))


class TextLineReader(_Reader):
    """Reads lines."""

    def __init__(self, skip_header_lines: int | None = None, name: str | None = None) -> None:
        super().__init__(
            lambda p: data.TextLineDataset(p).enumerate(1).skip(skip_header_lines or 0)
        )


class TFRecordReader(_Reader):
    """Reads the records of TFRecord files."""

    def __init__(self, name: str | None = None, options: Any = None) -> None:
        compression = getattr(options, "compression_type", options)
        super().__init__(lambda path: data.TFRecordDataset(path, compression).enumerate())


class FixedLengthRecordReader(_Reader):
    """Reads records of equal length."""

    def __init__(
        self,
        record_bytes: int,
        header_bytes: int | None = None,
        footer_bytes: int | None = None,
        *,
        name: str | None = None,
    ) -> None:
        sizes = record_bytes, header_bytes, footer_bytes
        super().__init__(lambda path: data.FixedLengthRecordDataset(path, *sizes).enumerate())


class WholeFileReader(_Reader):
    """Reads each file as one record, whose key is the file's name."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(lambda path: data.Dataset.from_tensors((path, v2.io.read_file(path))))

    def _keyed(self, path: Tensor) -> Any:
        return self._records_of(path)
