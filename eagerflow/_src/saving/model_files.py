"""A saved model's folder: `saved_model.pb`, the bundle of its variables, and its assets.

The bundle holds a seal: the length and digest of the graph file. That shows damage, and after an
interrupted save it tells whether the old graph file or the new one goes with the bundle.
"""

from __future__ import annotations

import hashlib
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from eagerflow._src.core.errors import (
    DataLossError,
    NotFoundError,
    OpError,
    ResourceExhaustedError,
    locate,
)
from eagerflow._src.core.replicas import on_first_worker
from eagerflow._src.core.tensor import Array
from eagerflow._src.formats import files, protos
from eagerflow._src.formats.bundle import BundleReader, bundle_exists, write_bundle
from eagerflow._src.formats.streams import file_errors
from eagerflow._src.saving.checkpoint import SAVED_MODEL_VARIABLES

SAVED_MODEL_FILENAME_PB, SAVED_MODEL_FILENAME_PBTXT = "saved_model.pb", "saved_model.pbtxt"
SAVED_MODEL_SCHEMA_VERSION = 1
ASSETS_DIRECTORY, ASSETS_KEY = "assets", "saved_model_assets"
VARIABLES_DIRECTORY = VARIABLES_FILENAME = "variables"
SERVING, TRAINING, GPU, TPU = "serve", "train", "gpu", "tpu"
DEFAULT_SERVING_SIGNATURE_DEF_KEY = "serving_default"
MAIN_OP_KEY, LEGACY_INIT_OP_KEY = "saved_model_main_op", "legacy_init_op"
INIT_OP_SIGNATURE_KEY = "__saved_model_init_op"
PREDICT_METHOD_NAME = "tensorflow/serving/predict"
PREDICT_INPUTS, PREDICT_OUTPUTS = "inputs", "outputs"
CLASSIFY_METHOD_NAME = "tensorflow/serving/classify"
CLASSIFY_INPUTS, CLASSIFY_OUTPUT_CLASSES, CLASSIFY_OUTPUT_SCORES = "inputs", "classes", "scores"
REGRESS_METHOD_NAME = "tensorflow/serving/regress"
REGRESS_INPUTS, REGRESS_OUTPUTS = "inputs", "outputs"

FIRST_FORMAT_FILE, FIRST_FORMAT_DIGEST = "eagerflow_model.json", "_EAGERFLOW_GRAPH_SHA256"
OWN_STATE = "_eagerflow_state"  # The root's list of what functions use and no attribute leads to.
NEW = ".new"
_SEAL = "_EAGERFLOW_GRAPH_SEAL"
_MOST_BYTES = 2**31 - 1  # In one protobuf message.


class MissingModelError(NotFoundError, OSError):
    """There is no saved model. TensorFlow raises OSError for this, and NotFoundError elsewhere."""


def contains_saved_model(export_dir: Any) -> bool:
    """Whether a folder has a saved model."""
    names = SAVED_MODEL_FILENAME_PB, SAVED_MODEL_FILENAME_PBTXT, FIRST_FORMAT_FILE
    return any(os.path.isfile(os.path.join(os.fsdecode(export_dir), name)) for name in names)


def path_inside(folder: str, *parts: str) -> str:
    """A path in a model's folder. It must not lead out, even through a link."""
    path, inside = os.path.join(folder, *parts), os.path.join(os.path.realpath(folder), "")
    if "\0" in path or not os.path.realpath(path).startswith(inside):
        raise locate(DataLossError(f"the path {path!r:.200} leads outside the model's folder."))
    return path


def _seal_of(content: bytes) -> bytes:
    return len(content).to_bytes(8) + hashlib.sha256(content).digest()


def _seal_in(reader: BundleReader | None) -> bytes:
    seal = reader.read(_SEAL).tolist() if reader is not None and _SEAL in reader else b""
    return seal if isinstance(seal, bytes) else b""


@on_first_worker
def write_model(
    folder: str,
    meta_graphs: Sequence[Any],
    arrays: Mapping[str, Array],
    assets: Mapping[str, str],
    as_text: bool = False,
) -> None:
    """`assets` gives the file to copy for each name."""
    from google.protobuf.message import EncodeError
    from google.protobuf.text_format import MessageToBytes

    names = SAVED_MODEL_FILENAME_PB, SAVED_MODEL_FILENAME_PBTXT
    path, prefix = (os.path.join(folder, n) for n in (names[as_text], SAVED_MODEL_VARIABLES))
    try:
        model = protos.SavedModel(saved_model_schema_version=1, meta_graphs=meta_graphs)
        content = MessageToBytes(model) if as_text else model.SerializeToString(deterministic=True)
    except EncodeError:
        message = "the graph takes more than 2 GB. Keep its large constants in variables."
        raise locate(ResourceExhaustedError(message)) from None
    with suppress(OpError, FileNotFoundError), BundleReader(prefix) as reader:
        if _seal_of(Path(path + NEW).read_bytes()) == _seal_in(reader):  # A save was interrupted.
            os.replace(path + NEW, path)
    for name, source in assets.items():
        with files.replacing(os.path.join(folder, ASSETS_DIRECTORY, name)) as temporary:
            shutil.copyfile(source, temporary)
    files.write_whole(path + NEW, content)
    with file_errors(path):
        files.sync(path + NEW)
        write_bundle(prefix, {**arrays, _SEAL: np.array(_seal_of(content), object)})
        os.replace(path + NEW, path)
        stale = names[not as_text], FIRST_FORMAT_FILE, FIRST_FORMAT_FILE + NEW, "fingerprint.pb"
        files.remove(*[os.path.join(folder, name) for name in stale])


class ModelFolder:
    """A saved model that is open for loading."""

    def __init__(self, folder: str, reader: BundleReader | None) -> None:
        self.folder, self.reader = folder, reader
        self.path = os.path.join(folder, SAVED_MODEL_FILENAME_PB)
        self.is_first_format = reader is not None and FIRST_FORMAT_DIGEST in reader
        self._is_damaged = False

    def _content(self, seal: bytes) -> bytes:
        if not os.path.exists(self.path) and not os.path.exists(self.path + NEW):
            self.path = os.path.join(self.folder, SAVED_MODEL_FILENAME_PBTXT)
        for path in filter(os.path.isfile, (self.path + NEW, self.path)):
            if os.path.getsize(path) > _MOST_BYTES:
                raise locate(DataLossError(f"{path} is larger than 2 GB."))
            with file_errors(path):
                content = Path(path_inside(self.folder, os.path.basename(path))).read_bytes()
            if path == self.path or _seal_of(content) == seal:
                return content
        missing = os.path.join(self.folder, SAVED_MODEL_FILENAME_PB)
        raise locate(MissingModelError(f"there is no saved model: {missing} does not exist."))

    def meta_graph(self, tags: Any) -> Any:
        """The one with just these tags. If there is only one, they may be None."""
        content = self._content(seal := _seal_in(self.reader))
        parse = protos.parse_text if self.path.endswith("txt") else protos.parse
        try:
            model = parse(protos.SavedModel, content, self.path)
        except DataLossError as error:
            raise locate(error) from None
        # A file of another length has been edited, as tools may do. They may also reorder it.
        if len(content).to_bytes(8) == seal[:8] and _seal_of(content) != seal:
            self._is_damaged = _seal_of(model.SerializeToString(deterministic=True)) != seal
        if not (graphs := list(model.meta_graphs)):
            raise locate(DataLossError(f"{self.path} holds no graph."))
        return select_by_tags(graphs, [list(each.meta_info_def.tags) for each in graphs], tags)

    def require_undamaged(self) -> None:
        """Call it after the checks that can say what is wrong with a graph."""
        if self._is_damaged:
            raise locate(DataLossError(f"{self.path} is damaged, or belongs with other variables."))

    def read(self, key: str) -> Array:
        if self.reader is None or key not in self.reader:
            raise DataLossError(f"its variables lack {key!r:.200}.")
        return self.reader.read(key)


class TagsError(ValueError, RuntimeError):
    """No graph has these tags. TensorFlow raises either, by the route."""


def select_by_tags(options: Sequence[Any], tag_lists: list[list[str]], tags: Any) -> Any:
    wanted = {tags} if isinstance(tags, str) else None if tags is None else set(tags)
    for option, own in zip(options, tag_lists, strict=True):
        if wanted == set(own) or (wanted is None and len(options) == 1):
            return option
    raise TagsError(f"the saved model has graphs with the tags {tag_lists}, but got {tags!r}")


@contextmanager
def open_model(export_dir: Any) -> Iterator[ModelFolder]:
    folder = os.path.abspath(os.fsdecode(export_dir))
    prefix = os.path.join(folder, SAVED_MODEL_VARIABLES)
    with ExitStack() as stack:
        has_bundle = bundle_exists(prefix)
        if has_bundle and not os.path.exists(os.path.join(folder, FIRST_FORMAT_FILE)):
            for name in os.listdir(os.path.dirname(prefix)):
                path_inside(folder, VARIABLES_DIRECTORY, name)
        yield ModelFolder(folder, stack.enter_context(BundleReader(prefix)) if has_bundle else None)
