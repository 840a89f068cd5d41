"""Keeps compiled steps on disk for later processes. Any failure only costs a compilation."""

from __future__ import annotations

import functools
import hashlib
import os
import stat
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import platformdirs

from eagerflow._src.core.settings import settings

_CHECKSUM_BYTES = 32
_SHARE_BETWEEN_SWEEPS = 16  # The folder is swept each time this part of its room has been written.


def _stamps(folder: str) -> Iterator[tuple[str, int, int]]:
    for entry in os.scandir(folder):
        if entry.is_file():
            yield entry.path, entry.stat().st_size, entry.stat().st_mtime_ns
        elif entry.name != "__pycache__":
            yield from _stamps(entry.path)


@functools.cache
def _version() -> bytes:
    """Changes with any file of eagerflow, so an upgrade or an edit finds no stale code."""
    stamps = sorted(_stamps(str(Path(__file__).parents[1])))
    return hashlib.sha256(repr((stamps, sys.version, np.__version__)).encode()).digest()


def _path(key: bytes) -> Path:
    """Entries are native code, so nobody else may be able to write to the folder, or to read it."""
    folder = platformdirs.user_cache_path("eagerflow", appauthor=False)
    folder.mkdir(mode=stat.S_IRWXU, parents=True, exist_ok=True)
    status = folder.stat()
    is_shared = status.st_mode & (stat.S_IRWXG | stat.S_IRWXO)
    if sys.platform != "win32" and (is_shared or status.st_uid != os.getuid()):
        raise PermissionError(folder)
    return folder / f"{hashlib.sha256(_version() + key).hexdigest()}.step"


def _checksum(key: bytes, contents: bytes) -> bytes:
    return hashlib.sha256(_version() + key + contents).digest()


def load(key: bytes) -> bytes | None:
    with suppress(OSError):
        entry = (path := _path(key)).read_bytes()
        contents = entry[_CHECKSUM_BYTES:]
        if entry[:_CHECKSUM_BYTES] == _checksum(key, contents):
            with suppress(OSError):
                os.utime(path)
            return contents
    return None


class _Sweeper:
    def __init__(self) -> None:
        self._written: dict[Path, int] = {}  # Bytes, since this process last swept each folder.

    def make_room(self, folder: Path, size: int) -> None:
        """Remove the entries that were used longest ago."""
        margin = settings.cache_bytes // _SHARE_BETWEEN_SWEEPS
        self._written[folder] = self._written.get(folder, margin) + size
        if self._written[folder] < margin:
            return
        self._written[folder], entries = 0, []
        for path in folder.glob("*.step"):
            with suppress(OSError):  # Another process is sweeping too.
                entries.append((path.stat(), path))
        room = settings.cache_bytes - margin - size
        for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
            if (room := room - status.st_size) < 0:
                path.unlink(missing_ok=True)


_sweeper = _Sweeper()


def store(key: bytes, contents: bytes) -> None:
    """Other processes see all of the entry or none."""
    if len(contents) > settings.cache_bytes // 2:
        return
    with suppress(OSError):
        path = _path(key)
        _sweeper.make_room(path.parent, _CHECKSUM_BYTES + len(contents))
        descriptor, draft = tempfile.mkstemp(".step", dir=path.parent)  # Swept, if left behind.
        with open(descriptor, "wb") as file:
            file.write(_checksum(key, contents) + contents)
        os.replace(draft, path)
