"""Writes a dataset's elements to a folder, and reads them back as a dataset."""

from __future__ import annotations

import glob
import json
import os
import secrets
from collections.abc import Mapping
from typing import Any

from eagerflow._src.core import dtypes
from eagerflow._src.core.context import state
from eagerflow._src.core.errors import DataLossError, InvalidArgumentError, NotFoundError, locate
from eagerflow._src.core.tensor import Tensor
from eagerflow._src.core.tensor_shape import as_dims
from eagerflow._src.core.tensor_spec import TensorSpec
from eagerflow._src.data.experimental import assert_cardinality
from eagerflow._src.data.files import TFRecordDataset
from eagerflow._src.data.structure import HandleSpec, Structure
from eagerflow._src.formats import files
from eagerflow._src.formats.records import RecordWriter
from eagerflow._src.io.decoding import parse_tensor, serialize_tensor
from eagerflow._src.ops.arrays.shaping import ensure_shape
from eagerflow._src.ops.ragged.tensor import RaggedTensorSpec
from eagerflow._src.ops.sparse.tensor import SparseTensorSpec

_INDEX = "dataset.json"
_SPECS: dict[str, Any] = {
    kind.__name__: kind for kind in (TensorSpec, SparseTensorSpec, RaggedTensorSpec)
}


def _described(spec: Any) -> Any:
    if spec is None:
        return None
    if isinstance(spec, Mapping):
        return {"dict": [[key, _described(item)] for key, item in spec.items()]}
    if isinstance(spec, tuple | list):
        return {"tuple": list(map(_described, spec))}
    for name, kind in _SPECS.items():
        if isinstance(spec, kind):
            rank = [spec.ragged_rank] if kind is RaggedTensorSpec else []
            return {name: [as_dims(spec.shape), spec.dtype.name, *rank]}
    if isinstance(spec, HandleSpec):
        raise TypeError(f"cannot save elements of {spec!r}")
    return {"other": repr(spec)}


def _spec_from(described: Any) -> Any:
    if described is None:
        return None
    ((kind, content),) = described.items()
    if kind == "dict":
        return {key: _spec_from(item) for key, item in content}
    if kind == "other":
        raise InvalidArgumentError(f"give element_spec to load elements of {content}.")
    return tuple(map(_spec_from, content)) if kind == "tuple" else _SPECS[kind](*content)


def save(dataset: Any, path: Any, compression: str | None = None) -> None:
    """Until it has finished, the folder still gives what was saved there before."""
    if state.graph is not None:
        raise RuntimeError("a dataset is saved in eager mode")
    index = {"spec": _described(dataset.element_spec), "compression": compression or "", "count": 0}
    os.makedirs(path := os.fspath(path), exist_ok=True)
    older = glob.glob(os.path.join(glob.escape(path), "elements-*.tfrecord"))
    index["file"] = f"elements-{secrets.token_hex(8)}.tfrecord"
    with (
        files.replacing(os.path.join(path, index["file"])) as draft,
        RecordWriter(draft, index["compression"]) as writer,
    ):
        for element in dataset:
            parts = [serialize_tensor(part) for part in Structure.flatten(element)]
            writer.write(serialize_tensor(parts).numpy())
            index["count"] += 1
    files.write_whole(os.path.join(path, _INDEX), json.dumps(index).encode())
    files.remove(*older)


def load(path: Any, element_spec: Any = None, compression: str | None = None) -> Any:
    """The elements that `save` wrote. The folder records its own compression."""
    index_path = os.path.join(path := os.fspath(path), _INDEX)
    try:
        with open(index_path, "rb") as file:
            index = json.load(file)
        structure = Structure(_spec_from(index["spec"]) if element_spec is None else element_spec)
        source, count = os.path.join(path, os.path.basename(index["file"])), int(index["count"])
        records = TFRecordDataset(source, index["compression"])
    except FileNotFoundError:
        raise locate(NotFoundError(f"{path} holds no dataset that eagerflow saved.")) from None
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        raise locate(DataLossError(f"{index_path} is damaged: {error!r}.")) from None

    def element(record: Tensor) -> Any:
        parts = ensure_shape(parse_tensor(record, dtypes.string), [len(structure.tensors)])
        specs = enumerate(structure.tensors)
        return structure.pack(
            [ensure_shape(parse_tensor(parts[n], s.dtype), s.dims) for n, s in specs]
        )

    return records.map(element).apply(assert_cardinality(count))
