"""Writing files so that a kill or a full disk leaves the old content, and naming what failed."""

from __future__ import annotations

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from eagerflow.core import errors

_ERRORS = {
    errno.ENOENT: errors.NotFoundError,
    errno.EACCES: errors.PermissionDeniedError,
    errno.EROFS: errors.PermissionDeniedError,
    errno.ENOSPC: errors.ResourceExhaustedError,
    errno.EFBIG: errors.ResourceExhaustedError,
    errno.EISDIR: errors.FailedPreconditionError,
    errno.ENOTDIR: errors.FailedPreconditionError,
    errno.EEXIST: errors.FailedPreconditionError,
}


@contextmanager
def naming(path: str) -> Iterator[None]:
    """Turn the system's errors into TensorFlow's, naming the file."""
    try:
        yield
    except OSError as error:
        kind = _ERRORS.get(error.errno or 0, errors.UnknownError)
        raise errors.locate(kind(f"{error.filename or path}: {error.strerror}.")) from None


def make_parent(path: str) -> None:
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)


def remove(*paths: str) -> None:
    for path in paths:
        with suppress(FileNotFoundError):
            os.remove(path)


def sync(path: str) -> None:
    """Wait until the file is on the disk."""
    with open(path, "rb+") as file:
        os.fsync(file.fileno())


@contextmanager
def replacing(path: str) -> Iterator[str]:
    """Gives a name to write to. If the block succeeds, that file becomes `path` in one step."""
    temporary = f"{path}.tmp"
    with naming(path):
        make_parent(path)
        try:
            yield temporary
            if os.path.exists(path):
                sync(temporary)
            os.replace(temporary, path)
        finally:
            remove(temporary)


def write_whole(path: str, content: bytes) -> None:
    """Make or replace a file in one step."""
    with replacing(path) as temporary:
        Path(temporary).write_bytes(content)
