"""A saved model's folder: the graph file, and the bundle of its variables and constants.

The bundle holds the graph file's digest. That shows damage, and after an interrupted save it tells
whether the old graph file or the new one goes with the bundle.
"""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from eagerflow._src.core.errors import (
    DataLossError,
    NotFoundError,
    OpError,
    UnimplementedError,
    locate,
)
from eagerflow._src.core.replicas import on_first_worker
from eagerflow._src.core.tensor import Array
from eagerflow._src.formats import files
from eagerflow._src.formats.bundle import BundleReader, write_bundle
from eagerflow._src.formats.graph_file import reading
from eagerflow._src.formats.plain_data import require
from eagerflow._src.formats.streams import file_errors
from eagerflow._src.saving.checkpoint import SAVED_MODEL_VARIABLES

FORMAT, VERSION = "eagerflow saved model", 1
GRAPH_FILE = "eagerflow_model.json"
ARRAY_KEY = "_EAGERFLOW_ARRAYS/{}"
_DIGEST_KEY = "_EAGERFLOW_GRAPH_SHA256"
_NEW = ".new"


class MissingModelError(NotFoundError, OSError):
    """There is no saved model. TensorFlow raises OSError for this, and NotFoundError elsewhere."""


def contains_saved_model(export_dir: Any) -> bool:
    """Whether a folder has a model that eagerflow saved."""
    return os.path.isfile(os.path.join(os.fsdecode(export_dir), GRAPH_FILE))


def _goes_with(content: bytes, reader: BundleReader) -> bool:
    return bool(reader.read(_DIGEST_KEY).tolist() == hashlib.sha256(content).digest())


@on_first_worker
def write_model(folder: str, description: Mapping[str, Any], arrays: Mapping[str, Array]) -> None:
    path, prefix = os.path.join(folder, GRAPH_FILE), os.path.join(folder, SAVED_MODEL_VARIABLES)
    content = json.dumps({"format": FORMAT, "version": VERSION, **description}).encode()
    with suppress(OpError, FileNotFoundError), BundleReader(prefix) as reader:
        if _goes_with(Path(path + _NEW).read_bytes(), reader):  # The last save was interrupted.
            os.replace(path + _NEW, path)
    files.write_whole(path + _NEW, content)
    with file_errors(path):
        files.sync(path + _NEW)
        digest = np.array(hashlib.sha256(content).digest(), object)
        write_bundle(prefix, {**arrays, _DIGEST_KEY: digest})
        os.replace(path + _NEW, path)


@contextmanager
def open_model(folder: str) -> Iterator[tuple[dict[str, Any], BundleReader]]:
    """The content of the graph file, and the open bundle."""
    path = os.path.join(folder, GRAPH_FILE)
    if not contains_saved_model(folder):
        if os.path.exists(os.path.join(folder, "saved_model.pb")):
            advice = "eagerflow cannot run its graph. Checkpoint.restore reads its variables"
            raise locate(UnimplementedError(f"TensorFlow saved {folder}, and {advice}."))
        raise locate(MissingModelError(f"there is no saved model: {path} does not exist."))
    with BundleReader(os.path.join(folder, SAVED_MODEL_VARIABLES)) as reader:
        yield _description(path, reader), reader


def _description(path: str, reader: BundleReader) -> dict[str, Any]:
    for name in (path + _NEW, path):
        with file_errors(name), suppress(FileNotFoundError):
            content = Path(name).read_bytes()
            if _goes_with(content, reader):
                with reading(name):
                    return _parsed(content)
    raise locate(DataLossError(f"{path} is damaged, or belongs with other variables."))


def _parsed(content: bytes) -> dict[str, Any]:
    description: dict[str, Any] = json.loads(content)
    require(description["format"] == FORMAT, "it is not a saved model")
    if description["version"] != VERSION:
        found = f"{description['version']!r:.20}"
        raise UnimplementedError(f"its format is version {found}; this eagerflow reads {VERSION}.")
    return description
