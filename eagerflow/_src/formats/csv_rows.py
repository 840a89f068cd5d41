"""Reads a CSV file a block of rows at a time."""

from __future__ import annotations

import csv
import itertools
import os
import re
import warnings
from typing import Any

from eagerflow._src.core.errors import InvalidArgumentError
from eagerflow._src.core.tensor import Array
from eagerflow._src.formats.fields import Table, as_bytes, cause, text_blocks

_ROWS_AT_ONCE = 512  # A saved iterator counts blocks of this many.


class RowReader:
    """A file's rows, a block at a time."""

    def __init__(self, table: Table, path: Any, compression: str) -> None:
        blocks = (block.splitlines(keepends=True) for block in text_blocks(path, compression))
        self.table, self.path = table, os.fsdecode(path)
        self._lines = itertools.chain.from_iterable(blocks)
        self._ahead: list[bytes] = []
        self._lines_read = 0
        # With a required column, a row of bare delimiters is an error instead.
        self._may_warn = min((default.size for default in table.defaults), default=0) > 0
        self._find_bare_row = re.compile(b"\n%b+\n" % re.escape(as_bytes(table.delimiter))).search

    def has_more(self) -> bool:
        self._ahead += itertools.islice(self._lines, _ROWS_AT_ONCE - len(self._ahead))
        return bool(self._ahead)

    def plain_columns(self, width: int | None) -> list[Array]:
        """The next block, if `Table.plain_columns` can read it."""
        text = b"".join(self._ahead)
        if b"\r" in text:
            text = text.replace(b"\r\n", b"\n")
        text = text.removesuffix(b"\n") + b"\n"
        if self._may_warn and self._find_bare_row(b"\n" + text):
            return []
        if columns := self.table.plain_columns(text, len(self._ahead), width):
            self._lines_read += len(self._ahead)
            self._ahead = []
        return columns

    def rows(self) -> tuple[list[list[str]], list[int], InvalidArgumentError | None]:
        """The next block, the line that each row starts on, and the error that cut it short."""
        table, first = self.table, self._lines_read + 1
        texts = itertools.chain(self._ahead, self._lines)
        reader = table.reader(map(bytes.decode, texts, itertools.repeat("latin-1")))
        keeps_blanks = len(table.defaults) == 1 and not table.selected  # They are missing values.
        rows, lines, line, failure = [], [], first, None
        try:
            for row in itertools.islice(reader, _ROWS_AT_ONCE):
                if len(row) > 1 or keeps_blanks or "".join(row).strip():
                    rows.append(row or [""])
                    lines.append(line)
                    if self._may_warn and len(row) > 1 and not any(row):
                        self._warn_of_bare_row(line)
                line = first + reader.line_num
        except csv.Error as error:
            failure = InvalidArgumentError(f"{self.path}, line {line}: {cause(error)}")
        self._lines_read += reader.line_num
        del self._ahead[: reader.line_num]
        return rows, lines, failure

    def _warn_of_bare_row(self, line: int) -> None:
        """It may be a row of missing values, or what a spreadsheet leaves of an empty one."""
        self._may_warn = False
        warnings.warn(
            f"{self.path}, line {line}: every field is empty, so the row is read as the defaults. "
            "Delete such rows if they are not data.",
            stacklevel=1,
        )
