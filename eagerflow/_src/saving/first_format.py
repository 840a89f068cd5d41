"""Loads the saved models of format 1: a JSON file of exact graphs, and a bundle with its digest."""

from __future__ import annotations

import functools
import hashlib
import inspect
import json
import os
import types
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from eagerflow._src.core import nest
from eagerflow._src.core.dtypes import as_dtype
from eagerflow._src.core.errors import DataLossError, UnimplementedError, locate
from eagerflow._src.core.storage import Slot
from eagerflow._src.core.subgraph import replay_body
from eagerflow._src.core.tensor import Array, Origin, SymbolicTensor, Tensor, with_origin
from eagerflow._src.core.tensor_shape import TensorShape
from eagerflow._src.core.tensor_spec import TensorSpec
from eagerflow._src.core.variable import Variable
from eagerflow._src.formats.bundle import BundleReader
from eagerflow._src.formats.graph_def_exact import described_slot, filled_slot
from eagerflow._src.formats.graph_file import GraphDecoder, checked_dims, reading
from eagerflow._src.formats.plain_data import item_at, require
from eagerflow._src.formats.plans.evaluating import variable_around
from eagerflow._src.formats.streams import file_errors
from eagerflow._src.ops.arrays.gathering import IndexedSlices
from eagerflow._src.ops.ragged.tensor import RaggedTensor
from eagerflow._src.ops.sparse.tensor import SparseTensor
from eagerflow._src.saving.loaded import (
    LoadedCallable,
    LoadedFunction,
    LoadedObject,
    LoadedTrace,
    Signature,
)
from eagerflow._src.saving.model_files import FIRST_FORMAT_DIGEST, FIRST_FORMAT_FILE, NEW
from eagerflow._src.tracing.concrete import ArgumentSpec, ConcreteFunction

_ARRAY_KEY = "_EAGERFLOW_ARRAYS/{}"
_COMPOSITES: dict[str, Any] = {
    "IndexedSlices": IndexedSlices,
    "RaggedTensor": RaggedTensor,
    "SparseTensor": SparseTensor,
}
_Parameter = inspect.Parameter
_KINDS = [
    _Parameter.POSITIONAL_ONLY,
    _Parameter.POSITIONAL_OR_KEYWORD,
    _Parameter.VAR_POSITIONAL,
    _Parameter.KEYWORD_ONLY,
    _Parameter.VAR_KEYWORD,
]


class _FunctionDecoder(GraphDecoder):
    """Adds the structures that functions take and give, and traces the replay of each body."""

    _outputs: Sequence[Tensor] = ()

    def tagged(self, tag: str, content: Any) -> Any:
        match tag:
            case "spec":
                require(isinstance(content[2], str | None), "a tensor's name is not text")
                return TensorSpec(checked_dims(content[0]), as_dtype(content[1]), content[2])
            case "shape":
                return TensorShape(checked_dims(content))
            case "output":
                tensor, *sources = [item_at(self._outputs, number) for number in content[0]]
                if not sources:
                    return tensor
                return with_origin(tensor, Origin(*content[1], tuple(sources)))  # type: ignore[call-arg]
            case "composite":
                example, parts = object.__new__(_COMPOSITES[content[0]]), self.value(content[1])
                is_value = bool(self._outputs)
                return example.with_components(parts) if is_value else ArgumentSpec(example, parts)
        return super().tagged(tag, content)

    def parameters(self, encoded: Any) -> inspect.Signature:
        return inspect.Signature(
            [
                _Parameter(
                    name,
                    item_at(_KINDS, kind),
                    default=self.value(default[0]) if default else _Parameter.empty,
                )
                for name, kind, default in encoded
            ],
            __validate_parameters__=False,  # A default may have been left out.
        )

    def trace(
        self, name: str, encoded: Mapping[str, Any], signature: inspect.Signature | None
    ) -> ConcreteFunction:
        """A function's trace; or without a `signature`, a `Signature`."""
        body, arguments = self.body(encoded["body"]), self.value(encoded["arguments"])

        def run(symbolic: Any) -> Any:
            leaves = nest.flatten(symbolic, expand_composites=True)
            tensors = [leaf for leaf in leaves if isinstance(leaf, SymbolicTensor)]
            given, wanted = ([t.dtype for t in each] for each in (tensors, body.inputs))
            require(given == wanted, "a function's arguments do not fit its body")
            self._outputs = replay_body(body, tensors)
            try:
                return self.value(encoded["results"])
            finally:
                self._outputs = ()

        if signature is None:
            return Signature(name, run, arguments[1]).traced()
        return LoadedTrace(name, run, arguments, signature).traced()


class _Loader:
    def __init__(self, description: Mapping[str, Any], reader: BundleReader) -> None:
        self._description, self._reader = description, reader
        self._objects: list[Any] = []
        self._keys: set[str] = set()
        self._decoder = _FunctionDecoder(
            lambda number: self._read(_ARRAY_KEY.format(number)),
            functools.cache(self._state),
        )

    def _read(self, key: str) -> Array:
        require(key not in self._keys, "it uses one array twice")  # Which could fill the memory.
        self._keys.add(key)
        return self._reader.read(key)

    def _state(self, number: int) -> Variable | Slot:
        entry = item_at(self._description["slots"], number)
        if "variable" in entry:
            variable: Variable = item_at(self._objects, entry["variable"])
            require(isinstance(variable, Variable), "a function's variable is missing")
            return variable
        return described_slot(entry, self._decoder)

    def _empty(self, entry: Mapping[str, Any]) -> Any:
        """The object without its children; None for a function, which needs the variables."""
        kind = entry["kind"]
        if kind == "variable":
            slot = filled_slot(str(entry["name"]), entry["shape"], self._read(entry["key"]))
            return variable_around(slot, bool(entry["trainable"]))
        if kind == "object":
            return LoadedCallable() if "__call__" in entry["children"] else LoadedObject()
        return {"list": [], "dict": {}, "function": None, "trace": None, "signature": None}[kind]

    def _function(self, entry: Mapping[str, Any]) -> Any:
        kind, name = entry["kind"], str(entry["name"])
        signature = self._decoder.parameters(entry["parameters"])
        traces = [
            self._decoder.trace(name, trace, None if kind == "signature" else signature)
            for trace in entry["traces"]
        ]
        return LoadedFunction(name, signature, traces) if kind == "function" else traces[0]

    def root(self) -> Any:
        entries = self._description["objects"]
        objects = self._objects = [self._empty(entry) for entry in entries]
        for number, entry in enumerate(entries):
            if objects[number] is None:
                objects[number] = self._function(entry)
        for value, entry in zip(objects, entries, strict=True):
            if isinstance(value, list):
                value += [None if n is None else item_at(objects, n) for n in entry["items"]]
            elif isinstance(value, dict | LoadedObject):
                children = {name: item_at(objects, n) for name, n in entry["children"].items()}
                (value if isinstance(value, dict) else vars(value)).update(children)
        saved = self._description["signatures"]
        signatures = {key: self._decoder.trace(key, saved[key], None) for key in saved}
        objects[0].signatures = types.MappingProxyType(signatures)
        return objects[0]


def load_first_format(folder: str, reader: BundleReader) -> Any:
    path = os.path.join(folder, FIRST_FORMAT_FILE)
    for name in (path + NEW, path):  # After an interrupted save, either may go with the bundle.
        with file_errors(name), suppress(FileNotFoundError):
            content = Path(name).read_bytes()
            if reader.read(FIRST_FORMAT_DIGEST).tolist() == hashlib.sha256(content).digest():
                with reading(name):
                    return _Loader(_parsed(content), reader).root()
    raise locate(DataLossError(f"{path} is damaged, or belongs with other variables."))


def _parsed(content: bytes) -> dict[str, Any]:
    description: dict[str, Any] = json.loads(content)
    require(description["format"] == "eagerflow saved model", "it is not a saved model")
    if description["version"] != 1:
        found = f"{description['version']!r:.20}"
        raise UnimplementedError(f"its format is version {found}; this eagerflow reads 1.")
    return description
