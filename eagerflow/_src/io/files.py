"""Ops on whole files, and the writer of TFRecord files."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from eagerflow._src.core import dtypes, shapes
from eagerflow._src.core.context import state
from eagerflow._src.core.convert import convert
from eagerflow._src.core.dispatch import add_node, apply, apply_multiple
from eagerflow._src.core.errors import ShapeError
from eagerflow._src.core.op import Effect, Op, Spec, Typed
from eagerflow._src.core.tensor import Array, Tensor, TensorLike
from eagerflow._src.formats import files, streams
from eagerflow._src.formats.fields import strings
from eagerflow._src.formats.records import RecordWriter
from eagerflow._src.io import gfile


def path_tensor(paths: Any) -> Tensor:
    """A string tensor from paths, which may be `pathlib` objects."""

    def spelled(path: Any) -> Any:
        if isinstance(path, list | tuple):
            return list(map(spelled, path))
        return os.fsencode(path) if isinstance(path, os.PathLike | str) else path

    return convert(spelled(paths), dtypes.string)


def _require_scalars(*inputs: Typed) -> None:
    for given in inputs:
        if given.dims:
            raise ShapeError(f"expected one string, got shape {shapes.show(given.dims)}.")


def _read(xp: Any, path: Array) -> bytes:
    with streams.reading(path.item()) as file:
        return file.read()


def _write(xp: Any, path: Array, contents: Array) -> list[Array]:
    name = streams.local_path(path.item())
    with streams.file_errors(name):
        files.make_parent(name)
        with files.rewriting(name) as draft, open(draft, "wb") as file:
            file.write(contents.item())
    return []


def _match(xp: Any, patterns: Array) -> Array:
    return strings(sorted(map(os.fsencode, gfile.glob(np.ravel(patterns).tolist()))))


def _infer_read(path: Typed) -> Spec:
    _require_scalars(path)
    return Spec((), dtypes.string)


def _infer_write(path: Typed, contents: Typed) -> list[Spec]:
    _require_scalars(path, contents)
    return []


READ_FILE = Op("ReadFile", impl=_read, infer=_infer_read, effect=Effect.HOST)
WRITE_FILE = Op("WriteFile", impl=_write, infer=_infer_write, effect=Effect.HOST)
MATCHING_FILES = Op(
    "MatchingFiles",
    impl=_match,
    infer=lambda patterns: Spec((None,), dtypes.string),
    effect=Effect.HOST,
)


def read_file(filename: TensorLike, name: str | None = None) -> Tensor:
    """A file's bytes."""
    return apply(READ_FILE, path_tensor(filename), name=name)


def write_file(filename: TensorLike, contents: TensorLike, name: str | None = None) -> Any:
    """Replace a file's bytes, making its folder if need be. In a graph, gives the operation."""
    inputs = path_tensor(filename), convert(contents, dtypes.string)
    if state.graph is not None:
        return add_node(WRITE_FILE, inputs, {}, name)
    apply_multiple(WRITE_FILE, *inputs)
    return None


def matching_files(pattern: TensorLike, name: str | None = None) -> Tensor:
    """The paths that match any of the patterns, in order."""
    return apply(MATCHING_FILES, path_tensor(pattern), name=name)


@dataclass
class TFRecordOptions:
    """How a `TFRecordWriter` compresses. Only the type and the level are used; others are hints."""

    compression_type: str | None = None
    flush_mode: int | None = None
    input_buffer_size: int | None = None
    output_buffer_size: int | None = None
    window_bits: int | None = None
    compression_level: int | None = None
    compression_method: int | None = None
    mem_level: int | None = None
    compression_strategy: int | None = None

    def __post_init__(self) -> None:
        streams.compression_name(self.compression_type)


class TFRecordWriter(RecordWriter):
    """Writes records to a new file. `options` may be just "GZIP" or "ZLIB"."""

    def __init__(self, path: Any, options: TFRecordOptions | str | None = None) -> None:
        if not isinstance(options, TFRecordOptions):
            options = TFRecordOptions(options)
        super().__init__(path, options.compression_type or "", options.compression_level)
