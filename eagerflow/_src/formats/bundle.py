"""TensorFlow's tensor bundles: `PREFIX.index` describes the arrays in `PREFIX.data-*`.

Two files cannot be replaced in one step, so a save first completes both under names that end in
".new", the index last, and then renames them. From the moment that the new index exists, readers
use the new pair, wherever its files are.
"""

from __future__ import annotations

import copy
import glob
import math
import os
import struct
import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any, BinaryIO, Self

import numpy as np

from eagerflow._src.core import dtypes, shapes
from eagerflow._src.core.dtypes import OF_NUMPY, DType
from eagerflow._src.core.errors import (
    DataLossError,
    FailedPreconditionError,
    NotFoundError,
    OpError,
    UnimplementedError,
    locate,
)
from eagerflow._src.core.replicas import on_first_worker
from eagerflow._src.core.storage import aligned_empty
from eagerflow._src.core.tensor import Array
from eagerflow._src.formats import files, protos
from eagerflow._src.formats.records import mask
from eagerflow._src.formats.sorted_table import decode_table, encode_table, read_varints, varint
from eagerflow._src.formats.streams import file_errors
from eagerflow._src.formats.tensor_protos import dtype_from_proto, shape_to_proto

_VERSION = 1
_NEW = ".new"
_CHUNK_BYTES = 1 << 19  # Stays in cache between its checksum and its copy.
_MOST_RANK = 64
_MOST_COPIED_TO_MEMORY = 32 << 20
_WRITING = threading.RLock()


def _data_path(prefix: str, shard: int = 0, shards: int = 1) -> str:
    return f"{prefix}.data-{shard:05}-of-{shards:05}"


def _crc32c(crc: int, data: Any) -> int:
    import google_crc32c

    return int(google_crc32c.extend(crc, data))


def bundle_exists(prefix: Any) -> bool:
    return any(os.path.isfile(f"{os.fsdecode(prefix)}.index{end}") for end in ("", _NEW))


def _data_files(prefix: str) -> list[str]:
    """Spelled as `prefix` is: `glob` would tidy its slashes."""
    found = glob.glob(f"{glob.escape(prefix)}.data-{'[0-9]' * 5}-of-{'[0-9]' * 5}")
    return [prefix + path[path.rindex(".data-") :] for path in found]


@on_first_worker
def remove_bundle(prefix: Any) -> None:
    """Delete a bundle's files, if there are any."""
    prefix = os.fsdecode(prefix)
    with _WRITING, file_errors(prefix):
        _move_into_place(prefix)
        files.remove(f"{prefix}.index", _data_path(prefix) + _NEW, *_data_files(prefix))


@on_first_worker
def sync_bundle(prefix: str) -> None:
    """Wait until a bundle is on the disk. Call it before deleting the ones that it replaces."""
    with file_errors(prefix):
        for path in [*_data_files(prefix), f"{prefix}.index"]:
            files.sync(path)


def _move_into_place(prefix: str) -> None:
    index, data = f"{prefix}.index", _data_path(prefix)
    if os.path.exists(index + _NEW):
        with suppress(FileNotFoundError):
            os.replace(data + _NEW, data)
        os.replace(index + _NEW, index)
        files.remove(*[path for path in _data_files(prefix) if path != data])


def _byte_chunks(array: Array) -> Iterator[Array]:
    """The elements in row-major order. Only an array that is not contiguous is copied, in parts."""
    flat = array.reshape(-1) if array.flags.c_contiguous else array.flat
    step = _CHUNK_BYTES // array.itemsize
    for start in range(0, array.size, step):
        yield flat[start : start + step].view(np.uint8)


def _checksum_of_lengths(lengths: list[int]) -> int:
    return _crc32c(0, b"".join([n.to_bytes(8 if n >> 32 else 4, "little") for n in lengths]))


def _write_array(file: BinaryIO, array: Array) -> Any:
    dtype, offset, crc = OF_NUMPY[array.dtype], file.tell(), 0
    chunks: Any
    if dtype is dtypes.string:  # The lengths, their checksum, then the strings.
        strings = [s.encode() if isinstance(s, str) else s for s in array.ravel().tolist()]
        crc = _checksum_of_lengths([len(string) for string in strings])
        file.write(b"".join([varint(len(string)) for string in strings]))
        chunks = [struct.pack("<I", mask(crc)), *strings]
    else:
        chunks = _byte_chunks(array.astype(dtype.numpy, copy=False))
    for chunk in chunks:
        crc = _crc32c(crc, chunk)
        file.write(chunk)
    return protos.BundleEntryProto(
        dtype=dtype.as_datatype_enum,
        shape=shape_to_proto(array.shape),
        offset=offset,
        size=file.tell() - offset,
        crc32c=mask(crc),
    )


@on_first_worker
def write_bundle(prefix: Any, arrays: Mapping[str, Array]) -> None:
    """Save arrays by name, making the folder if needed. Strings are object arrays of bytes.

    Whenever this stops, either the bundle that had the name before or the new one loads whole.
    """
    prefix = os.fsdecode(prefix)
    if "" in arrays:
        raise ValueError("a saved tensor needs a name")
    header = protos.BundleHeaderProto(num_shards=1, version={"producer": _VERSION})
    entries = {b"": header.SerializeToString()}
    data, index = _data_path(prefix) + _NEW, f"{prefix}.index{_NEW}"
    with _WRITING, file_errors(prefix):
        files.make_parent(prefix)
        _move_into_place(prefix)  # A killed save may have got that far.
        try:
            with open(data, "wb") as file:
                for key in sorted(arrays):
                    entry = _write_array(file, np.asarray(arrays[key]))
                    entries[key.encode()] = entry.SerializeToString()
            with files.replacing(index) as temporary:
                Path(temporary).write_bytes(encode_table(entries))
                for path in (data, temporary) if bundle_exists(prefix) else ():
                    files.sync(path)
        finally:
            if not os.path.exists(index):
                files.remove(data)
        _move_into_place(prefix)


def _ordered_number(number: int) -> bytes:
    """A signed number in the code that sorts as the numbers do."""
    size = (~number if number < 0 else number).bit_length() // 7 + 1
    return (number % (1 << 8 * size) ^ ((1 << size) - 1) << 7 * size).to_bytes(size)


def _slice_key(key: str, extents: list[tuple[int, int]]) -> bytes:
    rank = bytes([1, len(extents)]) if extents else b"\0"
    numbers = b"".join([_ordered_number(number) for extent in extents for number in extent])
    return b"\0" + key.encode().replace(b"\0", b"\0\xff") + b"\0\1" + rank + numbers


def _close_all(opened: list[BinaryIO]) -> None:
    while opened:
        opened.pop().close()


class BundleReader:
    """A bundle, whose files are open only inside a `with` block: Windows cannot delete open files.

    A block goes on reading the same arrays if the bundle is replaced or deleted meanwhile.
    """

    def __init__(self, prefix: Any) -> None:
        self.prefix: str = os.fsdecode(prefix)
        self._shards: list[BinaryIO] = []
        self._lock = threading.Lock()
        self._encoded: bytes | None = None
        # In a copy: where the bytes from each shard and offset are now.
        self._moved: dict[tuple[int, int, int], int] | None = None

    def __enter__(self) -> Self:
        """A later block must find the same bundle as the first."""
        try:
            with file_errors(self.prefix):
                index = self._index()
                while True:
                    self._open(*index)
                    opened, index = index, self._index()
                    if opened == index:  # Else a save has got in between.
                        break
            self._encoded = index[1]
            self._sizes = [os.fstat(shard.fileno()).st_size for shard in self._shards]
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        _close_all(self._shards)

    def _index(self) -> tuple[str, bytes]:
        for suffix in (_NEW, ""):
            with suppress(FileNotFoundError):
                return suffix, Path(f"{self.prefix}.index{suffix}").read_bytes()
        stem = self.prefix.removesuffix(".index").partition(".data-0")[0]
        advice = f" Pass its prefix, {stem}." if bundle_exists(stem) else ""
        raise locate(NotFoundError(f"there is no checkpoint {self.prefix}.index.{advice}"))

    def _open(self, suffix: str, table: bytes) -> None:
        if self._encoded is None:
            self._decode(table)
        elif table != self._encoded:
            message = f"checkpoint {self.prefix} has been replaced since it was loaded."
            raise locate(FailedPreconditionError(message))
        self.close()
        for shard in range(self._shard_count):
            data = _data_path(self.prefix, shard, self._shard_count)
            try:
                self._shards.append(open(data + suffix, "rb", buffering=0))  # noqa: SIM115
            except FileNotFoundError:
                self._shards.append(open(data, "rb", buffering=0))  # noqa: SIM115

    def _decode(self, table: bytes) -> None:
        path = f"{self.prefix}.index"
        try:
            self._table = decode_table(table)
            header = protos.parse(protos.BundleHeaderProto, self._table.pop(b"", b""), "its header")
            if header.num_shards < 1:
                raise DataLossError("it is not a checkpoint's index")
        except DataLossError as error:
            raise locate(DataLossError(f"{path}: {error.message.rstrip('.')}.")) from None
        if header.endianness or header.version.min_consumer > _VERSION:
            raise locate(UnimplementedError(f"{path} is big-endian, or has a later format."))
        self._shard_count: int = header.num_shards

    def copy_of(self, keys: Iterable[str]) -> BundleReader:
        """A reader of these arrays that needs no block. Large ones are in a temporary file."""
        twin = copy.copy(self)
        spool: Any = tempfile.SpooledTemporaryFile(_MOST_COPIED_TO_MEMORY)  # noqa: SIM115
        twin._shards, twin._moved = [spool] * len(self._shards), {}
        weakref.finalize(twin, _close_all, twin._shards)
        for key in keys:
            with suppress(UnimplementedError):
                for _, entry in self._parts(key):
                    if _span(entry) not in twin._moved:
                        twin._moved[_span(entry)] = spool.tell()
                        self._fill(key, entry, _scratch_chunks(entry.size, spool), False)
        return twin

    def keys(self) -> list[str]:
        """The arrays' names, sorted."""
        stored = sorted(key for key in self._table if not key.startswith(b"\0"))
        return [key.decode(errors="surrogateescape") for key in stored]

    def __contains__(self, key: str) -> bool:
        return key.encode(errors="surrogateescape") in self._table

    def _entry(self, key: str, stored_as: bytes | None = None) -> Any:
        encoded = self._table.get(stored_as or key.encode(errors="surrogateescape"))
        if encoded is None:
            raise locate(NotFoundError(f"checkpoint {self.prefix} has no tensor {key!r}."))
        entry = protos.parse(protos.BundleEntryProto, encoded, f"{self.prefix}.index: {key!r}")
        sizes = [dim.size for dim in entry.shape.dim]
        if len(sizes) > _MOST_RANK or math.prod(n or 1 for n in sizes) >> 56 or min([0, *sizes]):
            raise self._damaged(key, "has an impossible shape")
        return entry

    def _damaged(self, key: str, cause: str, shard: int | None = None) -> DataLossError:
        path = f"{self.prefix}.index"
        if shard is not None:
            path = _data_path(self.prefix, shard, len(self._sizes))
        return locate(DataLossError(f"{path}: tensor {key!r} {cause}."))

    def dims(self, key: str) -> tuple[int, ...]:
        return _dims_of(self._entry(key))

    def dtype(self, key: str) -> DType:
        try:
            return dtype_from_proto(self._entry(key).dtype)
        except UnimplementedError as error:
            raise locate(error, f"{self.prefix}: tensor {key!r}") from None

    def size(self, key: str) -> int:
        """The bytes that an array takes in the files."""
        return sum(entry.size for _, entry in self._parts(key))

    def _parts(self, key: str) -> list[tuple[Any, Any]]:
        """Each stored piece of an array with its place there, checked against the files' sizes."""
        whole = self._entry(key)
        dims, parts = _dims_of(whole), list[tuple[Any, Any]]()
        for piece in whole.slices:
            extents = [(e.start, e.length if e.HasField("length") else -1) for e in piece.extent]
            if len(extents) != len(dims):
                raise self._damaged(key, "has a slice of another rank")
            entry = self._entry(key, _slice_key(key, extents))
            place = [slice(start, None if n < 0 else start + n) for start, n in extents]
            fitting = tuple([len(range(size)[s]) for size, s in zip(dims, place, strict=True)])
            if fitting != _dims_of(entry) or entry.dtype != whole.dtype:
                raise self._damaged(key, "has a slice that does not fit it")
            parts.append(((*place, ...), entry))
        parts = parts or [(..., whole)]
        for _, entry in parts:
            if not 0 <= entry.shard_id < len(self._sizes) or min(entry.offset, entry.size) < 0:
                raise self._damaged(key, "has an impossible position")
            if entry.offset + entry.size > self._sizes[entry.shard_id]:
                raise self._damaged(key, "lies past the end: the file is cut short", entry.shard_id)
            count, dtype = math.prod(_dims_of(entry)), self.dtype(key)
            if entry.size < count if dtype is dtypes.string else entry.size != count * dtype.size:
                raise self._damaged(key, f"has {entry.size} bytes for shape {shapes.show(dims)}")
        is_covered = sum(math.prod(_dims_of(entry)) for _, entry in parts) == math.prod(dims)
        if not is_covered or sum(entry.size for _, entry in parts) > sum(self._sizes):
            raise self._damaged(key, "is not covered by its slices")
        return parts

    def _fill(self, key: str, entry: Any, chunks: Any, is_checked: bool = True) -> None:
        """Read an entry's bytes into one buffer after another."""
        crc = 0
        with self._lock, file_errors(self.prefix):
            file: Any = self._shards[entry.shard_id]
            file.seek(entry.offset if self._moved is None else self._moved[_span(entry)])
            for chunk in chunks:
                if file.readinto(chunk) != len(chunk):
                    raise self._damaged(key, "is cut short", entry.shard_id)
                crc = _crc32c(crc, chunk) if is_checked else 0
        if is_checked and mask(crc) != entry.crc32c:
            raise self._damaged(key, "does not match its checksum", entry.shard_id)

    def _strings(self, key: str, entry: Any) -> Array:
        raw = np.empty(entry.size, np.uint8)
        self._fill(key, entry, _byte_chunks(raw), is_checked=False)
        data, dims = raw.tobytes(), _dims_of(entry)
        with suppress(DataLossError):
            lengths, position = read_varints(data, 0, math.prod(dims))
            is_whole = position + 4 + sum(lengths) == len(data)
            crc = is_whole and _crc32c(_checksum_of_lengths(lengths), raw[position:])
            if is_whole and mask(crc) == entry.crc32c:
                ends = np.cumsum([position + 4, *lengths]).tolist()
                return np.array([data[a:b] for a, b in pairwise(ends)], object).reshape(dims)
        raise self._damaged(key, "does not match its checksum", entry.shard_id)

    def _read_part(self, key: str, entry: Any) -> Array:
        dtype = self.dtype(key)
        if dtype is dtypes.string:
            return self._strings(key, entry)
        array = aligned_empty(_dims_of(entry), dtype.numpy)
        self._fill(key, entry, _byte_chunks(array))
        if dtype.is_bool:  # Native code takes any other byte for impossible.
            np.minimum(array.view(np.uint8), 1, out=array.view(np.uint8))
        return array

    def read(self, key: str) -> Array:
        """A new array. Its checksum has been checked."""
        parts = self._parts(key)
        if parts[0][0] is ...:
            return self._read_part(key, parts[0][1])
        dtype = self.dtype(key)
        array = np.full(self.dims(key), b"" if dtype is dtypes.string else 0, dtype.numpy)
        for place, entry in parts:
            array[place] = self._read_part(key, entry)
        return array

    def verify(self, key: str) -> None:
        """Raise `DataLossError` if an array is damaged, without holding it in memory."""
        with suppress(UnimplementedError):  # Nothing can read it, so it cannot mislead.
            for _, entry in self._parts(key):
                if self.dtype(key) is dtypes.string:
                    self._strings(key, entry)
                else:
                    self._fill(key, entry, _scratch_chunks(entry.size))

    def read_into(self, key: str, array: Array) -> None:
        """Overwrite a contiguous array of the right shape and dtype. Call `verify` first."""
        place, entry = self._parts(key)[0]
        if place is ... and self.dtype(key).is_numeric:
            self._fill(key, entry, _byte_chunks(array), is_checked=False)
        else:
            array[...] = self.read(key)


def _scratch_chunks(size: int, copy_to: BinaryIO | None = None) -> Iterator[Array]:
    """One buffer over and over, to read `size` bytes into."""
    scratch = np.empty(min(size, _CHUNK_BYTES), np.uint8)
    for left in range(size, 0, -_CHUNK_BYTES):
        yield scratch[:left]
        if copy_to is not None:
            with file_errors("the temporary file for values that wait for their variables"):
                copy_to.write(scratch[:left].data)
                copy_to.flush()


def _span(entry: Any) -> tuple[int, int, int]:
    return entry.shard_id, entry.offset, entry.size


def _dims_of(entry: Any) -> tuple[int, ...]:
    return tuple([dim.size for dim in entry.shape.dim])


def is_intact(prefix: Any) -> bool:
    """Whether a bundle exists and all its arrays match their checksums."""
    with suppress(OpError), BundleReader(prefix) as reader:
        for key in reader.keys():  # noqa: SIM118
            reader.verify(key)
        return True
    return False
