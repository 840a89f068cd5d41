"""Files as streams of bytes, plain or compressed, that fail with TensorFlow's error classes."""

from __future__ import annotations

import errno
import io
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

from eagerflow.core import errors
from eagerflow.core.errors import DataLossError, InvalidArgumentError

BLOCK_BYTES = 256 << 10
WINDOW_BITS = {"GZIP": 16 + zlib.MAX_WBITS, "ZLIB": zlib.MAX_WBITS}
_ERROR_CLASSES: dict[int | None, type[errors.OpError]] = {
    errno.ENOENT: errors.NotFoundError,
    errno.EEXIST: errors.AlreadyExistsError,
    **dict.fromkeys([errno.EACCES, errno.EPERM, errno.EROFS], errors.PermissionDeniedError),
    **dict.fromkeys([errno.ENOSPC, errno.EMFILE, errno.EFBIG], errors.ResourceExhaustedError),
    **dict.fromkeys([errno.EISDIR, errno.ENOTDIR, errno.ENOTEMPTY], errors.FailedPreconditionError),
    **dict.fromkeys([errno.EINVAL, errno.ENAMETOOLONG], errors.InvalidArgumentError),
}


@contextmanager
def file_errors(path: Any) -> Iterator[None]:
    """Raise the operating system's errors as TensorFlow's, naming `path`."""
    try:
        yield
    except OSError as error:
        kind = _ERROR_CLASSES.get(error.errno, errors.UnknownError)
        raise kind(f"{os.fsdecode(path)}: {error.strerror or error}.") from None


def local_path(path: Any) -> str:
    """A path as text. One on another file system, such as gs://, is refused."""
    name: str = os.fsdecode(path.numpy() if hasattr(path, "numpy") else path)
    name = name.removeprefix("file://")
    if re.match(r"\w\w+://", name):
        raise errors.UnimplementedError(f"{name}: only local files are supported.")
    if "\0" in name:
        raise InvalidArgumentError(f"{name!r:.80} is not a path.")
    return name


def compression_name(compression: str | bytes | None) -> str:
    """One of "", "GZIP" and "ZLIB"."""
    name = os.fsdecode(compression or "")
    if name and name not in WINDOW_BITS:
        message = f'the compression type must be "", "GZIP" or "ZLIB", got {name!r}.'
        raise errors.ShapeError(message)
    return name


class _Inflating(io.RawIOBase):
    """The content of a compressed file, which may be several streams end to end."""

    def __init__(self, file: BinaryIO, compression: str) -> None:
        self._file, self._compression = file, compression
        self._inflater: Any = None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while True:
            inflater = self._inflater
            is_between_streams = inflater is None or inflater.eof
            left = inflater and (inflater.unused_data if inflater.eof else inflater.unconsumed_tail)
            packed = left or self._file.read(BLOCK_BYTES)
            if is_between_streams:
                if not packed:
                    return 0
                inflater = self._inflater = zlib.decompressobj(WINDOW_BITS[self._compression])
            try:
                content = inflater.decompress(packed, len(buffer))
            except zlib.error as error:
                raise self._damaged(f"is damaged or is not {self._compression} ({error})") from None
            if content:
                buffer[: len(content)] = content
                return len(content)
            if not packed and not inflater.eof:
                raise self._damaged(f"ends in the middle of its {self._compression} data")

    def _damaged(self, cause: str) -> DataLossError:
        return DataLossError(f"{os.fsdecode(self._file.name)} {cause}.")


@contextmanager
def reading(path: Any, compression: str = "") -> Iterator[io.BufferedReader]:
    """The file's content."""
    with file_errors(path), open(local_path(path), "rb") as file:
        yield io.BufferedReader(_Inflating(file, compression), BLOCK_BYTES) if compression else file


def read_up_to(file: BinaryIO, size: int) -> bytes:
    """As `file.read(size)`, but a size that the file cannot fill allocates nothing large."""
    blocks: list[bytes] = []
    while size > 0 and (block := file.read(min(size, 64 * BLOCK_BYTES))):
        blocks.append(block)
        size -= len(block)
    return b"".join(blocks)


class Writer:
    """A new file, compressed as it is written."""

    def __init__(self, path: Any, compression: str = "", level: int | None = None) -> None:
        if level is not None and not -1 <= level <= 9:
            raise InvalidArgumentError(f"the compression level is 0 to 9, got {level}.")
        self.path = path
        self._deflater = None
        if compression:
            level = zlib.Z_DEFAULT_COMPRESSION if level is None else level
            self._deflater = zlib.compressobj(level, wbits=WINDOW_BITS[compression])
        with file_errors(path):
            self._file = open(local_path(path), "wb")  # noqa: SIM115

    def write(self, data: bytes) -> None:
        self._require_open()
        try:
            self._file.write(self._deflater.compress(data) if self._deflater else data)
        except OSError:
            with file_errors(self.path):
                raise

    def flush(self) -> None:
        """Make all that was written visible to readers."""
        self._require_open()
        with file_errors(self.path):
            if self._deflater:
                self._file.write(self._deflater.flush(zlib.Z_SYNC_FLUSH))
            self._file.flush()

    def close(self) -> None:
        if not self._file.closed:
            with file_errors(self.path), self._file:
                if self._deflater:
                    self._file.write(self._deflater.flush())

    def _require_open(self) -> None:
        if self._file.closed:
            message = f"the writer of {os.fsdecode(self.path)} is closed."
            raise errors.FailedPreconditionError(message)

    def __del__(self) -> None:
        if hasattr(self, "_file"):
            self.close()
