"""Writing files so that a kill or a full disk leaves the old content."""

from __future__ import annotations

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from eagerflow._src.formats.streams import file_errors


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
    with file_errors(path):
        make_parent(path)
        try:
            yield temporary
            if os.path.exists(path):
                sync(temporary)
            os.replace(temporary, path)
        finally:
            remove(temporary)


@contextmanager
def rewriting(path: str) -> Iterator[str]:
    """As `replacing`, for any path of a user's. Links and devices are written in place."""
    folder, name = os.path.split(path)
    is_plain = os.path.isfile(path) and not os.path.islink(path) and os.access(path, os.W_OK)
    if not os.access(folder or ".", os.W_OK) or (os.path.lexists(path) and not is_plain):
        yield path
        return
    temporary = os.path.join(folder, f".{uuid.uuid4().hex}.{name[-20:]}")  # Keeps the extension.
    try:
        yield temporary
        if is_plain:
            shutil.copymode(path, temporary)
        os.replace(temporary, path)
    finally:
        remove(temporary)


def write_whole(path: str, content: bytes) -> None:
    """Make or replace a file in one step."""
    with replacing(path) as temporary:
        Path(temporary).write_bytes(content)
