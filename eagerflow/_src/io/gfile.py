"""Local files and folders, with TensorFlow's names and error classes."""

from __future__ import annotations

import contextlib
import glob as globbing
import os
import shutil
from collections.abc import Callable, Iterator
from typing import IO, Any, NamedTuple, Self

from eagerflow._src.core import errors
from eagerflow._src.core.errors import locate
from eagerflow._src.formats import files
from eagerflow._src.formats.streams import file_errors, local_path


class _located(contextlib.AbstractContextManager[str]):
    """Gives the path as text, and points errors in the block at the user's line."""

    def __init__(self, path: Any) -> None:
        self.path = path

    def __enter__(self) -> str:
        try:
            return local_path(self.path)
        except errors.OpError as error:
            raise locate(error) from None

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        if isinstance(error, OSError):
            try:
                with file_errors(self.path):
                    raise error
            except errors.OpError as translated:
                raise locate(translated) from None


class FileStatistics(NamedTuple):
    """What `stat` gives."""

    length: int
    mtime_nsec: int
    is_directory: bool


class GFile:
    """A file that opens on first use. Text is UTF-8 by default."""

    def __init__(self, name: Any, mode: str = "r", encoding: str = "utf-8") -> None:
        if mode.replace("b", "") not in ("r", "w", "a", "r+", "w+", "a+"):
            message = f"the mode must be r, w or a, with + or b if wanted; got {mode!r}."
            raise locate(errors.InvalidArgumentError(message))
        self.name, self.mode, self._encoding = name, mode, encoding
        self._file: IO[bytes] | None = None
        self._is_torn = False

    def _use(self, action: Callable[[IO[bytes]], Any], allowed: str = "rwa") -> Any:
        if not set(self.mode) & set(allowed):
            message = f"{os.fsdecode(self.name)} is open with mode {self.mode!r}."
            raise locate(errors.PermissionDeniedError(message))
        with _located(self.name) as path:
            if self._file is None:
                self._file = open(path, self.mode.replace("b", "") + "b")  # noqa: SIM115
            return action(self._file)

    def _decoded(self, data: bytes) -> Any:
        return data if "b" in self.mode else data.decode(self._encoding)

    def read(self, n: int = -1) -> Any:
        """The next `n` bytes, or all that are left."""
        return self._decoded(self._use(lambda file: file.read(n), "r+"))

    def readline(self) -> Any:
        """The next line with its ending, which in text is "\\n"; empty at the end of the file."""
        line = self._decoded(self._use(lambda file: file.readline(), "r+"))
        return line if "b" in self.mode else line.replace("\r\n", "\n")

    def readlines(self) -> list[Any]:
        """The remaining lines."""
        return list(self)

    def write(self, file_content: Any) -> None:
        """Write text or bytes. Once a write has failed, later ones are refused."""
        if self._is_torn:
            message = f"{os.fsdecode(self.name)} may end in part of a write that failed."
            raise locate(errors.FailedPreconditionError(f"{message} Open it again."))
        is_text = isinstance(file_content, str)
        data = file_content.encode(self._encoding) if is_text else file_content

        def write(file: IO[bytes]) -> None:
            try:
                file.write(data)
            except OSError:
                self._is_torn = True
                raise

        self._use(write, "wa+")

    def seek(self, offset: int = 0, whence: int = 0) -> None:
        """Move to a byte, counted from the start (0), from here (1) or from the end (2)."""
        self._use(lambda file: file.seek(offset, whence))

    def tell(self) -> int:
        """The position in bytes."""
        return int(self._use(lambda file: file.tell()))

    def seekable(self) -> bool:
        return True

    def size(self) -> int:
        """The file's length in bytes."""
        self.flush()
        return stat(self.name).length

    def flush(self) -> None:
        """Hand what was written to the operating system."""
        if self._file is not None:
            self._use(lambda file: file.flush())

    def close(self) -> None:
        """Flush and release the file."""
        if self._file is not None:
            self._use(lambda file: file.close())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __del__(self) -> None:
        if hasattr(self, "_file"):
            self.close()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        if line := self.readline():
            return line
        raise StopIteration


def exists(path: Any) -> bool:
    """Whether a file or folder is there."""
    return os.path.exists(local_path(path))


def isdir(path: Any) -> bool:
    """Whether a folder is there."""
    return os.path.isdir(local_path(path))


def join(path: Any, *paths: Any) -> str:
    """The parts as one path."""
    return os.path.join(*map(os.fsdecode, (path, *paths)))


def glob(pattern: Any) -> list[str]:
    """The paths that match a pattern, or each of several, in order."""
    patterns = pattern if isinstance(pattern, list | tuple | set | Iterator) else [pattern]
    found = [globbing.glob(local_path(each), include_hidden=True) for each in patterns]
    return [path for paths in found for path in sorted(paths)]


def listdir(path: Any) -> list[str]:
    """The names in a folder, in order."""
    with _located(path) as folder:
        return sorted(os.listdir(folder))


def walk(
    top: Any, topdown: bool = True, onerror: Callable[[Exception], Any] | None = None
) -> Iterator[tuple[str, list[str], list[str]]]:
    """Each folder under `top`, with the names of its folders and of its files."""

    def report(error: OSError) -> None:
        if onerror is not None:
            onerror(errors.NotFoundError(f"{error.filename}: {error.strerror}."))

    return os.walk(local_path(top), topdown, report)


def stat(path: Any) -> FileStatistics:
    """A file's length, time of change and kind."""
    with _located(path) as name:
        found = os.stat(name)
    return FileStatistics(found.st_size, found.st_mtime_ns, os.path.isdir(name))


def mkdir(path: Any) -> None:
    """Make a folder in one that exists, unless it is there already."""
    with _located(path) as folder:
        if not os.path.isdir(folder):
            os.mkdir(folder)


def makedirs(path: Any) -> None:
    """Make a folder and its parents, unless it is there already."""
    with _located(path) as folder:
        os.makedirs(folder or os.curdir, exist_ok=True)


def remove(path: Any) -> None:
    """Delete a file."""
    with _located(path) as name:
        os.remove(name)


def rmtree(path: Any) -> None:
    """Delete a folder and all that is in it, or a file."""
    with _located(path) as name:
        (shutil.rmtree if os.path.isdir(name) and not os.path.islink(name) else os.remove)(name)


def _transfer(action: Callable[[str, str], Any], src: Any, dst: Any, overwrite: bool) -> None:
    target = local_path(dst)
    if not overwrite and os.path.lexists(target):
        raise locate(errors.AlreadyExistsError(f"{target} exists. Pass overwrite=True."))
    with _located(dst if exists(src) else src):
        action(local_path(src), target)


def copy(src: Any, dst: Any, overwrite: bool = False) -> None:
    """Copy a file's content."""

    def copy_whole(source: str, target: str) -> None:
        with files.rewriting(target) as draft:
            shutil.copyfile(source, draft)

    _transfer(copy_whole, src, dst, overwrite)


def rename(src: Any, dst: Any, overwrite: bool = False) -> None:
    """Move a file or folder."""
    _transfer(os.replace, src, dst, overwrite)


def get_registered_schemes() -> list[str]:
    """The schemes of the paths that these functions take: only local ones."""
    return [""]
