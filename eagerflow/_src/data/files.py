"""Datasets of the lines, rows and records of files, which are read a block at a time."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any

from eagerflow._src.core import dtypes
from eagerflow._src.core.errors import DataLossError, InvalidArgumentError, OpError, ShapeError
from eagerflow._src.core.tensor import TensorLike
from eagerflow._src.core.tensor_spec import TensorSpec
from eagerflow._src.data.dataset import Dataset
from eagerflow._src.data.draws import Pass
from eagerflow._src.data.plans import UNKNOWN, Blocks, Element
from eagerflow._src.data.stages import Tensors, scalar
from eagerflow._src.data.structure import Structure
from eagerflow._src.formats import fields, records, streams
from eagerflow._src.formats.csv_rows import RowReader
from eagerflow._src.formats.fields import strings
from eagerflow._src.io.decoding import csv_defaults, csv_dialect
from eagerflow._src.io.files import path_tensor
from eagerflow._src.ops.arrays.shaping import reshape

_STRINGS = Structure(TensorSpec((), dtypes.string))
# From a path, a compression and more settings: blocks, and an error for each bad element.
_Read = Callable[..., Iterator[Element | OpError]]


class Files(Blocks):
    """Each file in turn. To resume, it reads the current file again up to the same place."""

    saved = ("number", "blocks_read", "at")

    def __init__(
        self, run: Pass, paths: Element, compression: bytes, read: _Read, *settings: Any
    ) -> None:
        name = streams.compression_name(compression)
        self.read: _Read = lambda path: read(path, name, *settings)
        self.paths = paths[0].ravel().tolist()
        self.number = self.blocks_read = 0
        self.blocks: Iterator[Element | OpError] | None = None

    @staticmethod
    def size(paths: Element, compression: bytes, *rest: Any) -> int:
        streams.compression_name(compression)
        return UNKNOWN

    def _next_in_file(self) -> Element | None:
        # Ctrl-C ends a generator, so the file is then read again up to the same place.
        blocks, self.blocks = self.blocks, None
        blocks = blocks or islice(self.read(self.paths[self.number]), self.blocks_read, None)
        try:
            item = next(blocks, None)  # If this raises, the rest of the file is lost.
            if isinstance(item, OpError):
                raise item
        except Exception:
            self.blocks, self.blocks_read, self.at, self.length = blocks, self.blocks_read + 1, 0, 0
            raise
        self.blocks, self.blocks_read, self.at, self.length = blocks, self.blocks_read + 1, 0, 0
        return item

    def next_block(self) -> Element:
        while self.number < len(self.paths):
            if (block := self._next_in_file()) is not None:
                return block
            self.number, self.blocks_read, self.blocks = self.number + 1, 0, None
        raise StopIteration

    def restore(self, state: Any) -> None:
        self.number, count, at = state
        item: Any = ()
        for _ in range(count):
            try:
                item = self._next_in_file()
            except OpError:
                item = ()
        if item:
            self.block, self.at, self.length = item, at, len(item[0])
        if item is None or self.length < at:
            path = os.fsdecode(self.paths[self.number])
            raise DataLossError(f"{path} is missing or shorter than when the iterator was saved.")


class _FileDataset(Dataset):
    def _read(
        self, structure: Structure, filenames: Any, compression: Any, parallel: Any, *how: Any
    ) -> None:
        compression = scalar(
            b"" if compression is None else compression, "compression_type", dtypes.string
        )

        def dataset_of(paths: TensorLike) -> Dataset:
            return self._make(structure, Files, Tensors([path_tensor(paths)]), compression, *how)

        if not isinstance(filenames, Dataset) and parallel is None:
            self._become(dataset_of(filenames))
            return
        if not isinstance(filenames, Dataset):
            filenames = self.from_tensor_slices(reshape(path_tensor(filenames), [-1]))
        if not _STRINGS.accepts(filenames.trace_key):
            raise TypeError(f"expected a dataset of paths, got {filenames.element_spec!r}")
        self._become(filenames.interleave(dataset_of, 1 if parallel is None else parallel))


def _lines(path: bytes, compression: str) -> Iterator[Element]:
    """A stray CR is dropped, as in TensorFlow: splitting there would misalign parallel files."""
    ending = b"\r"  # Only in a file that has no LF.
    for block in fields.text_blocks(path, compression):
        if b"\n" in block or ending == b"\n":
            block, ending = block.replace(b"\r", b""), b"\n"
        yield [strings(block.removesuffix(ending).split(ending))]


class TextLineDataset(_FileDataset):
    """The lines of text files, without their endings. `buffer_size` is a hint.

    With `num_parallel_reads`, that many files take turns. The other readers do the same.
    """

    def __init__(
        self,
        filenames: Any,
        compression_type: TensorLike = None,
        buffer_size: TensorLike = None,
        num_parallel_reads: TensorLike = None,
        name: str | None = None,
    ) -> None:
        self._read(_STRINGS, filenames, compression_type, num_parallel_reads, _lines)


def _records(path: bytes, compression: str) -> Iterator[Element]:
    return ([strings(block)] for block in records.read_blocks(path, compression))


class TFRecordDataset(_FileDataset):
    """The records of TFRecord files, each checked against its checksum."""

    def __init__(
        self,
        filenames: Any,
        compression_type: TensorLike = None,
        buffer_size: TensorLike = None,
        num_parallel_reads: TensorLike = None,
        name: str | None = None,
    ) -> None:
        self._read(_STRINGS, filenames, compression_type, num_parallel_reads, _records)


def _fixed_records(
    path: bytes, compression: str, size: int, header: int, footer: int
) -> Iterator[Element]:
    if size <= 0 or header < 0 or footer < 0:
        raise ShapeError(f"bad sizes: record {size}, header {header}, footer {footer}.")
    with streams.reading(path, compression) as file:
        is_whole, block = len(streams.read_up_to(file, header)) == header, b""
        while more := streams.read_up_to(file, max(size + footer, streams.BLOCK_BYTES)):
            block += more
            end = max(0, len(block) - footer) // size * size
            yield [strings([block[start : start + size] for start in range(0, end, size)])]
            block = block[end:]
    if not is_whole or len(block) != footer:
        raise InvalidArgumentError(
            f"{os.fsdecode(path)} is not {header} bytes of header, whole records of {size} bytes "
            f"and {footer} bytes of footer."
        )


class FixedLengthRecordDataset(_FileDataset):
    """The records of binary files, `record_bytes` each, between a header and a footer."""

    def __init__(
        self,
        filenames: Any,
        record_bytes: TensorLike,
        header_bytes: TensorLike = None,
        footer_bytes: TensorLike = None,
        buffer_size: TensorLike = None,
        compression_type: TensorLike = None,
        num_parallel_reads: TensorLike = None,
        name: str | None = None,
    ) -> None:
        given = record_bytes, header_bytes, footer_bytes
        sizes = [0 if size is None else scalar(size, "a number of bytes") for size in given]
        self._read(
            _STRINGS, filenames, compression_type, num_parallel_reads, _fixed_records, *sizes
        )


def _place(path: bytes, lines: list[int], number: int) -> str:
    return f"{os.fsdecode(path)}, line {lines[number]}"


def _csv_rows(
    path: bytes, compression: str, defaults: Element, dialect: Any, has_header: bool
) -> Iterator[Element | OpError]:
    table, width = fields.Table(defaults, *dialect), None
    reader = RowReader(table, path, compression)
    while reader.has_more():
        awaits_header = has_header and width is None
        if not awaits_header and (columns := reader.plain_columns(width)):
            yield columns
            continue
        rows, lines, failure = reader.rows()
        if rows:
            if awaits_header:
                width, rows, lines = len(rows[0]), rows[1:], lines[1:]
            yield from table.blocks(rows, partial(_place, path, lines), width)
        if failure is not None:
            yield failure


class CsvDataset(_FileDataset):
    """The rows of CSV files, as tuples of scalars. An error names the file and the line.

    `record_defaults` has a default value for each column, or its dtype if it is required.
    """

    _is_inferred = False

    def __init__(
        self,
        filenames: Any,
        record_defaults: Sequence[Any],
        compression_type: TensorLike = None,
        buffer_size: TensorLike = None,
        header: bool = False,
        field_delim: str = ",",
        use_quote_delim: bool = True,
        na_value: str = "",
        select_cols: Sequence[int] | None = None,
        exclude_cols: Sequence[int] | None = None,
    ) -> None:
        defaults = csv_defaults(record_defaults)
        if exclude_cols is not None:
            if select_cols is not None:
                raise ShapeError("give select_cols or exclude_cols, not both.")
            count = len(defaults) + len(exclude_cols)
            select_cols = [number for number in range(count) if number not in exclude_cols]
        dialect = csv_dialect(len(defaults), field_delim, use_quote_delim, na_value, select_cols)
        structure = Structure(tuple(TensorSpec((), default.dtype) for default in defaults))
        how = _csv_rows, Tensors(defaults), (*dialect, self._is_inferred), header
        self._read(structure, filenames, compression_type, None, *how)
