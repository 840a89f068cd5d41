"""Files as streams of bytes, plain or compressed, that fail with TensorFlow's error classes."""

from __future__ import annotations

import errno
import io
import os
import re
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO

from eagerflow._src.core import errors
from eagerflow._src.core.errors import DataLossError, InvalidArgumentError
from eagerflow._src.core.interrupts import uninterrupted

BLOCK_BYTES = 256 << 10
WINDOW_BITS = {"GZIP": 16 + zlib.MAX_WBITS, "ZLIB": zlib.MAX_WBITS}
_HEADER_BYTES = {"GZIP": 10, "ZLIB": 2}
_NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | getattr(os, "O_BINARY", 0)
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

    def __init__(self, file: BinaryIO, compression: str, may_grow: bool) -> None:
        self._file, self._compression, self._may_grow = file, compression, may_grow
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
                if self._may_grow and self._was_flushed():
                    return 0
                raise self._damaged(f"ends in the middle of its {self._compression} data")

    def _was_flushed(self) -> bool:
        """Whether the data ends where another block can follow, as a cut hardly ever does."""
        # A stored block of one byte. TensorFlow's flush holds back some zero bits before it.
        for zeros in (b"\0", b"\0\0"):
            with suppress(zlib.error):
                if self._inflater.copy().decompress(zeros + b"\1\0\xfe\xff!") == b"!":
                    return os.fstat(self._file.fileno()).st_size > _HEADER_BYTES[self._compression]
        return False

    def _damaged(self, cause: str) -> DataLossError:
        return DataLossError(f"{os.fsdecode(self._file.name)} {cause}.")


@contextmanager
def reading(
    path: Any, compression: str = "", may_grow: bool = False
) -> Iterator[io.BufferedReader]:
    """The file's content. With `may_grow`, it can be flushed by a writer that is still open."""
    with file_errors(path), open(local_path(path), "rb") as file:
        if compression:
            yield io.BufferedReader(_Inflating(file, compression, may_grow), BLOCK_BYTES)
        else:
            yield file


def read_up_to(file: BinaryIO, size: int) -> bytes:
    """As `file.read(size)`, but a size that the file cannot fill allocates nothing large."""
    blocks: list[bytes] = []
    while size > 0 and (block := file.read(min(size, 64 * BLOCK_BYTES))):
        blocks.append(block)
        size -= len(block)
    return b"".join(blocks)


class Writer:
    """A new file, compressed as it is written.

    A `write` is accepted whole or not at all. What a full disk refuses is kept for the next call.
    """

    _descriptor: int | None = None  # A file object could be collected before `__del__` uses it.

    def __init__(self, path: Any, compression: str = "", level: int | None = None) -> None:
        if level is not None and not -1 <= level <= 9:
            raise InvalidArgumentError(f"the compression level is 0 to 9, got {level}.")
        self.path = path
        self._deflater = None
        if compression:
            level = zlib.Z_DEFAULT_COMPRESSION if level is None else level
            self._deflater = zlib.compressobj(level, wbits=WINDOW_BITS[compression])
        self._accepted = bytearray()
        self._unwritten = bytearray() if compression else self._accepted  # As the file holds it.
        self._is_ended = False
        self._lock = threading.RLock()
        with file_errors(path):
            self._descriptor = os.open(local_path(path), _NEW_FILE, 0o666)

    def write(self, data: bytes) -> None:
        with self._lock:
            self._require_open()
            if len(self._accepted) >= BLOCK_BYTES or len(self._unwritten) >= BLOCK_BYTES:
                self._drain(zlib.Z_NO_FLUSH)
            self._accepted += data

    def flush(self) -> None:
        """Make all that was written visible to readers."""
        with self._lock:
            self._require_open()
            self._drain(zlib.Z_SYNC_FLUSH)

    def close(self) -> None:
        """Finish the file. If that fails, it can be tried again."""
        with self._lock:
            if self._descriptor is not None:
                self._drain(zlib.Z_FINISH)
                self.abandon()

    def abandon(self) -> None:
        """Let go of the file without finishing it."""
        with self._lock, file_errors(self.path):
            descriptor, self._descriptor, self._is_ended = self._descriptor, None, True
            if descriptor is not None:
                os.close(descriptor)

    def _drain(self, mode: int) -> None:
        assert self._descriptor is not None
        with uninterrupted(), file_errors(self.path):
            if self._deflater and not self._is_ended:
                self._unwritten += self._deflater.compress(self._accepted)
                self._unwritten += self._deflater.flush(mode)
                self._accepted.clear()
            self._is_ended = mode == zlib.Z_FINISH
            while self._unwritten:
                del self._unwritten[: os.write(self._descriptor, self._unwritten)]

    def _require_open(self) -> None:
        if self._is_ended:
            message = f"the writer of {os.fsdecode(self.path)} is closed."
            raise errors.FailedPreconditionError(message)

    def __del__(self) -> None:
        if self._descriptor is not None:
            try:
                if not self._is_ended:  # Else `close` has raised its error already.
                    self.close()
            finally:
                self.abandon()
