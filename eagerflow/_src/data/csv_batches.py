"""`make_csv_dataset`: shuffled batches of named columns, whose dtypes can be worked out."""

from __future__ import annotations

import itertools
import os
import warnings
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from eagerflow._src.data.csv_dtypes import is_number, narrowest_dtype
from eagerflow._src.data.dataset import Dataset
from eagerflow._src.data.files import CsvDataset
from eagerflow._src.data.mapping import AUTOTUNE
from eagerflow._src.formats import fields, streams
from eagerflow._src.formats.csv_rows import RowReader
from eagerflow._src.io import gfile
from eagerflow._src.io.decoding import csv_dialect


class _InferredCsvDataset(CsvDataset):
    _is_inferred = True


def _rows(table: fields.Table, path: str, compression: str) -> Iterator[list[str]]:
    """The rows that can be split into fields. The dataset reports the others."""
    reader = RowReader(table, path, compression)
    while reader.has_more():
        yield from reader.rows()[0]


def _header(table: fields.Table, paths: Sequence[str], compression: str) -> list[str]:
    found = [next(_rows(table, path, compression), None) for path in paths]
    for path, names in zip(paths, found, strict=True):
        if names is None or names != found[0]:
            raise ValueError(f"{path} is empty, or has other column names than {paths[0]}")
    if len(found[0] or ()) == 1 and (hint := table.delimiter_hint(found[0] or [])):
        raise ValueError(f"{paths[0]}, line 1: found only one column.{hint}")
    try:
        return [fields.as_bytes(name).decode() for name in found[0] or ()]
    except UnicodeDecodeError:
        raise ValueError(f"{paths[0]}, line 1: the column names are not UTF-8") from None


def _default_for(name: str, values: Sequence[str]) -> Any:
    """Zero of the narrowest dtype that holds all the values, or else an empty string."""
    if (dtype := narrowest_dtype(values)) is not None:
        return np.zeros(1, dtype)
    odd = [value for value in values if not is_number(value)]
    if 0 < len(odd) <= len(values) / 2:
        shown = fields.as_bytes(odd[0]).decode(errors="replace")
        warnings.warn(
            f"column {name!r} is read as strings because {shown!r:.60} is not a number. "
            "Set na_value, or give column_defaults to have bad rows named by line.",
            stacklevel=4,
        )
    return [""]


def _chosen(names: list[str], select_columns: Sequence[int | str] | None) -> list[int]:
    wanted = range(len(names)) if select_columns is None else select_columns
    for column in wanted:
        if column not in (names if isinstance(column, str) else range(len(names))):
            raise ValueError(f"column {column!r} is not among {names}")
    chosen = sorted(names.index(c) if isinstance(c, str) else c for c in wanted)
    if len({names[number] for number in chosen}) < len(chosen):
        raise ValueError(f"a column's name comes twice in {names}. Is the header the first line?")
    return chosen


def make_csv_dataset(
    file_pattern: Any,
    batch_size: int,
    column_names: Sequence[str] | None = None,
    column_defaults: Sequence[Any] | None = None,
    label_name: str | None = None,
    select_columns: Sequence[int | str] | None = None,
    field_delim: str = ",",
    use_quote_delim: bool = True,
    na_value: str = "",
    header: bool = True,
    num_epochs: int | None = None,
    shuffle: bool = True,
    shuffle_buffer_size: int = 10000,
    shuffle_seed: int | None = None,
    prefetch_buffer_size: int | None = None,
    num_parallel_reads: int | None = None,
    sloppy: bool = False,
    num_rows_for_inference: int | None = 100,
    compression_type: str | None = None,
    ignore_errors: bool = False,
    encoding: str = "utf-8",
) -> Dataset:
    """Batches of `{name: column}`, or with `label_name` pairs of that and the labels.

    Without `column_defaults`, the first `num_rows_for_inference` rows decide each column's dtype.
    """
    if encoding.lower().replace("_", "-") not in ("utf-8", "utf8", "utf-8-sig", "ascii"):
        raise NotImplementedError(f"CSV files must be UTF-8, not {encoding}")
    paths, compression = gfile.glob(file_pattern), streams.compression_name(compression_type)
    if not paths:
        raise ValueError(f"no files match {file_pattern}")
    if column_names is None and not header:
        raise ValueError("files without a header need column_names")
    table = fields.Table((), *csv_dialect(0, field_delim, use_quote_delim, na_value, None))
    names = _header(table, paths, compression) if column_names is None else list(column_names)
    chosen = _chosen(names, select_columns)
    kept = [names[number] for number in chosen]
    if label_name is not None and label_name not in kept:
        raise ValueError(f"the label {label_name!r} is not among the columns {kept}")
    reader = _InferredCsvDataset if column_defaults is None else CsvDataset
    if column_defaults is None:
        rows = (
            r for p in paths for r in itertools.islice(_rows(table, p, compression), header, None)
        )
        first = list(itertools.islice(rows, num_rows_for_inference))
        sample = [row for row in first if len(row) == len(names)]
        if 2 * len(sample) < len(first) and not (ignore_errors and sample):
            hint = table.delimiter_hint(first[-1], len(names)) or " Is the header the first line?"
            raise ValueError(
                f"most rows of {paths[0]} do not fit the columns {names!r:.200}.{hint}"
            )
        column_defaults = [
            _default_for(names[n], [row[n] for row in sample if row[n] not in ("", table.missing)])
            for n in chosen
        ]
    if len(column_defaults) != len(kept):
        raise ValueError(f"there are {len(kept)} columns, but {len(column_defaults)} defaults")

    def rows_of(path: Any) -> Dataset:
        dialect = field_delim, use_quote_delim, na_value, None if select_columns is None else chosen
        rows = reader(path, column_defaults, compression, None, header, *dialect)
        return rows.ignore_errors() if ignore_errors else rows

    def named(*columns: Any) -> Any:
        features = OrderedDict(zip(kept, columns, strict=True))
        return features if label_name is None else (features, features.pop(label_name))

    files = Dataset.from_tensor_slices(list(map(os.fsencode, paths)))
    files = files.shuffle(len(paths), shuffle_seed) if shuffle else files
    dataset = files.interleave(rows_of, num_parallel_reads or 1)
    dataset = dataset.shuffle(shuffle_buffer_size, shuffle_seed) if shuffle else dataset
    batches = dataset.repeat(num_epochs).batch(batch_size, num_epochs is None).map(named)
    return batches.prefetch(AUTOTUNE if prefetch_buffer_size is None else prefetch_buffer_size)
