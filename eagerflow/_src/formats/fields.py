"""Text as people save it: lines, CSV rows, and columns of fields turned into arrays."""

from __future__ import annotations

import codecs
import csv
import itertools
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from eagerflow._src.core import dtypes
from eagerflow._src.core.context import QUIET
from eagerflow._src.core.errors import InvalidArgumentError
from eagerflow._src.core.tensor import Array
from eagerflow._src.formats import streams
from eagerflow._src.formats.plain_lines import read_lines
from eagerflow._src.formats.scanning import is_worth_scanning

COLUMN_DTYPES = {dtypes.float32, dtypes.float64, dtypes.int32, dtypes.int64, dtypes.string}
_PARSERS = {"f": float, "i": int}
_NEEDS_CARE = re.compile(rb'["\r\n]').search
_IS_WHOLE = re.compile(r"\s*[-+]?\d+(\.0*)?\s*").fullmatch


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


class Table(NamedTuple):
    """How CSV rows become columns. A default with no element marks a required column."""

    defaults: Sequence[Array]
    delimiter: str = ","
    quoted: bool = True
    missing: str = ""
    selected: Sequence[int] | None = None
    is_inferred: bool = False  # Nobody asked for these dtypes, so they may not change a number.

    def reader(self, lines: Iterable[str]) -> Any:
        quoting: Any = csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE
        return csv.reader(lines, delimiter=self.delimiter, quoting=quoting, strict=True)

    @property
    def _chosen(self) -> Sequence[int]:
        return self.selected or range(len(self.defaults))

    def _fits(self, found: int, width: int | None) -> bool:
        if self.selected:
            return found > self.selected[-1] and width in (None, found)
        return found == len(self.defaults)

    def columns(self, rows: Sequence[list[str]], width: int | None = None) -> list[Array]:
        """`width` is the number of fields in a row, if a header gave it."""
        chosen = self._chosen
        for found in set(map(len, rows)):
            if not self._fits(found, width):
                wanted = width if self.selected else len(chosen)
                expected = f"at least {chosen[-1] + 1}" if wanted in (None, found) else wanted
                hint = self.delimiter_hint(rows[0], wanted)
                raise RowError(f"expected {expected} fields, got {found}.{hint}")
        fields = list(zip(*rows, strict=False)) or [()] * (chosen[-1] + 1)
        pairs = zip(chosen, self.defaults, strict=True)
        return [self._column(number, fields[number], default) for number, default in pairs]

    def plain_row(self, line: bytes) -> list[Array]:
        """The fields of one row, quickly, if it has no quotes and no fault; else nothing."""
        fields = line.split(as_bytes(self.delimiter))
        if self.selected or len(fields) != len(self.defaults) or _NEEDS_CARE(line):
            return []
        row, missing = [], (b"", as_bytes(self.missing))
        try:
            for field, default in zip(fields, self.defaults, strict=True):
                dtype = default.dtype
                if field in missing:
                    row.append(default.reshape(()))
                elif dtype.hasobject:
                    row.append(np.array(field, dtype))
                elif b"_" in field:
                    return []
                else:
                    row.append(np.array(_PARSERS[dtype.kind](field), dtype))
        except (ValueError, OverflowError):
            return []
        return row

    def plain_columns(self, text: bytes, rows: int, width: int | None = None) -> list[Array]:
        """As `columns` but quicker, for lines that end in LF. Nothing if one is unusual or bad."""
        chosen = self._chosen
        least = (width or chosen[-1] + 1) if self.selected else len(chosen)
        # With chosen columns, a blank line in a file is no row.
        if not (is_worth_scanning(rows) and self._fits(least, width)) or (
            self.selected and least < 2
        ):
            return []
        columns = {n: np.empty(rows, d.dtype) for n, d in zip(chosen, self.defaults, strict=True)}
        dialect = self.delimiter, self.quoted, self.missing
        is_open = bool(self.selected) and width is None
        others = read_lines(text, [*map(columns.get, range(least))], is_open, dialect)
        if others is None:
            return []
        for number in set(others[:, 0].tolist()):
            _, lines, starts, ends = others[others[:, 0] == number].T.tolist()
            fields = [as_text(text[start:end]) for start, end in zip(starts, ends, strict=True)]
            default = self.defaults[chosen.index(number)]
            try:
                columns[number][lines] = self._column(number, fields, default)
            except RowError:
                return []
        if self.is_inferred and any(
            has_gaps(x).any() for x in columns.values() if x.dtype.kind == "f"
        ):
            return []
        return list(columns.values())

    def delimiter_hint(self, row: list[str], width: int | None = None) -> str:
        """Names another delimiter that is in a row's only field, or gives it `width` fields."""
        counts = {c: "".join(row).count(c) for c in ",;\t|" if c != self.delimiter}
        others = [
            c for c, count in counts.items() if count and (len(row) == 1 or count + 1 == width)
        ]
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
            column = numbers(fields, default.dtype)
            if not (self.is_inferred and column.dtype.kind == "f" and changes_any(fields, column)):
                return column
            problem = "would change as"
        except (ValueError, OverflowError):
            problem = "is not a valid"
        shown = as_bytes(fields[0]).decode(errors="replace")
        raise RowError(
            f"field {number + 1} {problem} {default.dtype.name}: {shown!r:.60}."
            + " Give column_defaults, or a larger num_rows_for_inference." * self.is_inferred
        )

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
    parsed = map(_PARSERS[dtype.kind], fields)
    return QUIET.copy().run(np.fromiter, parsed, dtype, len(fields))


def has_gaps(floats: Array) -> Array:
    """Which are so large that their dtype does not have every whole number."""
    return np.abs(floats) >= 2 << np.finfo(floats.dtype).nmant


def is_exact(field: str, value: Any) -> bool:
    """Whether a NumPy float is the field's number. One like 1e30 need only print as it."""
    if np.isinf(value) or not value:
        return not any(digit in field.lower().partition("e")[0] for digit in "123456789")
    number = Decimal(field)
    return number == float(value) or (not _IS_WHOLE(field) and number == Decimal(str(value)))


def changes_any(fields: Sequence[str], floats: Array) -> bool:
    """Whether a whole number became another, or a finite number infinite."""
    return any(
        (np.isinf(floats[n]) or _IS_WHOLE(fields[n])) and not is_exact(fields[n], floats[n])
        for n in np.flatnonzero(has_gaps(floats)).tolist()
    )


def cause(error: csv.Error) -> str:
    return "a quote is never closed." if "end of data" in str(error) else f"{error}."
