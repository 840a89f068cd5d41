"""Text as people save it: lines, CSV rows, and columns of fields turned into arrays."""

from __future__ import annotations

import codecs
import csv
import io
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from eagerflow.core import dtypes
from eagerflow.core.context import QUIET
from eagerflow.core.errors import InvalidArgumentError
from eagerflow.core.tensor import Array
from eagerflow.formats import streams

COLUMN_DTYPES = {dtypes.float32, dtypes.float64, dtypes.int32, dtypes.int64, dtypes.string}
_ROWS_AT_ONCE = 512  # Few enough that their lists do not wake the garbage collector.


def strings(items: Sequence[Any]) -> Array:
    """A vector of the objects themselves."""
    return np.fromiter(items, object, len(items))


def text_blocks(path: Any, compression: str) -> Iterator[bytes]:
    """A file's text in blocks of whole lines, without a byte order mark."""
    with streams.reading(path, compression) as file:
        block = file.read(streams.BLOCK_BYTES).removeprefix(codecs.BOM_UTF8)
        if block.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)):
            raise InvalidArgumentError(f"{os.fsdecode(path)} is UTF-16 or 32. Save it as UTF-8.")
        if block.startswith(b"\x1f\x8b"):
            raise InvalidArgumentError(f'{os.fsdecode(path)} needs compression_type="GZIP".')
        while block:
            yield block + file.readline()
            block = file.read(streams.BLOCK_BYTES)


def as_text(data: bytes | str) -> str:
    """One character per byte, so that fields keep their bytes whatever the encoding."""
    return (data.encode() if isinstance(data, str) else data).decode("latin-1")


def as_bytes(text: str) -> bytes:
    return text.encode("latin-1")


class RowError(Exception):
    """A row does not fit the table."""


@dataclass(frozen=True)
class Table:
    """How CSV rows become columns. A default with no element marks a required column."""

    defaults: Sequence[Array]
    delimiter: str = ","
    quoted: bool = True
    missing: str = ""
    selected: Sequence[int] | None = None

    def reader(self, lines: Iterable[str]) -> Any:
        quoting: Any = csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE
        return csv.reader(lines, delimiter=self.delimiter, quoting=quoting, strict=True)

    def columns(self, rows: Sequence[list[str]], width: int | None = None) -> list[Array]:
        """`width` is the number of fields in a row, if a header gave it."""
        chosen = self.selected or range(len(self.defaults))
        wanted = width if self.selected else len(chosen)
        for found in set(map(len, rows)):
            if found <= chosen[-1] or wanted not in (None, found):
                expected = f"at least {chosen[-1] + 1}" if wanted in (None, found) else wanted
                raise RowError(
                    f"expected {expected} fields, got {found}.{self.delimiter_hint(rows[0])}"
                )
        fields = list(zip(*rows, strict=False)) or [()] * (chosen[-1] + 1)
        pairs = zip(chosen, self.defaults, strict=True)
        return [self._column(number, fields[number], default) for number, default in pairs]

    def plain_columns(self, lines: Sequence[str]) -> list[Array]:
        """As `columns` but quicker, if the lines have no quotes and no fault; else nothing."""
        text, width = self.delimiter.join(lines), len(self.defaults)
        gaps = set(map(str.count, lines, itertools.repeat(self.delimiter)))
        if self.selected or gaps != {width - 1} or any(mark in text for mark in '"\r\n'):
            return []
        fields = text.split(self.delimiter)
        try:
            return [self._column(n, fields[n::width], d) for n, d in enumerate(self.defaults)]
        except RowError:
            return []

    def delimiter_hint(self, row: list[str]) -> str:
        others = [c for c in ",;\t|" if c != self.delimiter and len(row) == 1 and c in row[0]]
        return f" Is field_delim {others[0]!r}?" if others else ""

    def _column(self, number: int, fields: Sequence[str], default: Array) -> Array:
        if "" in fields or (self.missing and self.missing in fields):
            if not default.size:
                raise RowError(f"field {number + 1} is required, but is missing.")
            is_given = [field not in ("", self.missing) for field in fields]
            column = np.empty(len(fields), default.dtype)
            column[...] = default
            column[is_given] = self._column(
                number, [*itertools.compress(fields, is_given)], default
            )
            return column
        if default.dtype == object:
            return strings(list(map(str.encode, fields, itertools.repeat("latin-1"))))
        try:
            return numbers(fields, default.dtype)
        except (ValueError, OverflowError):
            shown = as_bytes(fields[0]).decode(errors="replace")
            message = f"field {number + 1} is not a valid {default.dtype.name}: {shown!r:.60}."
            raise RowError(message) from None

    def blocks(
        self, rows: Sequence[list[str]], place: Callable[[int], str], width: int | None = None
    ) -> Iterator[list[Array] | InvalidArgumentError]:
        """The rows' columns, with an error in place of each bad row. `place` names a row."""
        pending = [range(len(rows))]
        while pending:
            span = pending.pop()
            try:
                yield self.columns(rows[span.start : span.stop], width)
            except RowError as error:
                if len(span) == 1:
                    yield InvalidArgumentError(f"{place(span.start)}: {error}")
                else:
                    pending += [span[len(span) // 2 :], span[: len(span) // 2]]


def numbers(fields: Sequence[str], dtype: np.dtype[Any]) -> Array:
    """Raises ValueError or OverflowError unless every field is a number of this dtype."""
    joined = "".join(fields)
    if "_" in joined or not joined.isascii():  # Python's own spellings.
        raise ValueError
    parsed = map(float if dtype.kind == "f" else int, fields)
    return QUIET.copy().run(np.fromiter, parsed, dtype, len(fields))


def row_blocks(
    table: Table, path: Any, compression: str
) -> Iterator[tuple[list[list[str]], list[int]] | InvalidArgumentError]:
    """A file's rows, many at a time, with the line that each starts on; or a row's error."""
    blocks = (io.StringIO(as_text(block), newline="") for block in text_blocks(path, compression))
    reader = table.reader(itertools.chain.from_iterable(blocks))
    keeps_blanks = len(table.defaults) == 1 and table.selected is None  # They are missing values.
    while True:
        rows, lines, failure = [], [], None
        first = line = reader.line_num + 1
        try:
            for row in itertools.islice(reader, _ROWS_AT_ONCE):
                if len(row) > 1 or keeps_blanks or "".join(row).strip():
                    rows.append(row or [""])
                    lines.append(line)
                line = reader.line_num + 1
        except csv.Error as error:
            failure = InvalidArgumentError(f"{os.fsdecode(path)}, line {line}: {cause(error)}")
        if rows:
            yield rows, lines
        if failure is not None:
            yield failure
        elif line == first:
            return


def cause(error: csv.Error) -> str:
    return "a quote is never closed." if "end of data" in str(error) else f"{error}."
