"""`saved_model.load`: makes objects from a saved model's description, running none of its code."""

from __future__ import annotations

import functools
import os
import types
from collections.abc import Mapping
from typing import Any

from eagerflow._src.core.context import overridden
from eagerflow._src.core.dtypes import OF_NUMPY
from eagerflow._src.core.module import Module
from eagerflow._src.core.storage import Slot
from eagerflow._src.core.tensor import Array
from eagerflow._src.core.variable import Variable, VariableAggregation, VariableSynchronization
from eagerflow._src.formats.bundle import BundleReader
from eagerflow._src.formats.graph_file import checked_dims, reading
from eagerflow._src.formats.plain_data import item_at, require
from eagerflow._src.saving.exporting import SERVING
from eagerflow._src.saving.functions import FunctionDecoder, LoadedFunction
from eagerflow._src.saving.model_files import ARRAY_KEY, GRAPH_FILE, open_model
from eagerflow._src.saving.random_state import stream_for


class LoadOptions:
    """Options for loading. The device is a performance hint, and is ignored."""

    def __init__(self, *, experimental_io_device: str | None = None) -> None:
        self.experimental_io_device = experimental_io_device


class LoadedObject(Module):
    """An object of a loaded model. It has the variables, functions and objects that were saved."""


class LoadedCallable(LoadedObject):
    """One whose `__call__` was saved."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return vars(self)["__call__"](*args, **kwargs)


def _filled_slot(name: str, dims: Any, array: Array) -> Slot:
    slot = Slot(name, checked_dims(dims), OF_NUMPY[array.dtype])
    slot.check_fits(array.shape)
    slot.cell.array = array
    return slot


class _Loader:
    def __init__(self, description: Mapping[str, Any], reader: BundleReader) -> None:
        self._description, self._reader = description, reader
        self._objects: list[Any] = []
        self._keys: set[str] = set()
        self._decoder = FunctionDecoder(
            lambda number: self._read(ARRAY_KEY.format(number)),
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
        if "stream" in entry:
            require(entry["stream"] is None or type(entry["stream"]) is int, "a seed is wrong")
            return stream_for(entry["stream"])
        return _filled_slot("state", entry["shape"], self._decoder.value(entry["value"]))

    def _empty(self, entry: Mapping[str, Any]) -> Any:
        """The object without its children; None for a function, which needs the variables."""
        kind = entry["kind"]
        if kind == "variable":
            variable = object.__new__(Variable)  # It takes the array as it is, without a copy.
            slot = _filled_slot(str(entry["name"]), entry["shape"], self._read(entry["key"]))
            defaults = VariableSynchronization.AUTO, VariableAggregation.NONE
            variable._adopt(slot, bool(entry["trainable"]), None, *defaults)
            return variable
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


def load(export_dir: Any, tags: Any = None, options: Any = None) -> Any:
    """The object that `save` wrote, with variables of its own and the traces of its functions."""
    if tags is not None and set([tags] if isinstance(tags, str) else tags) != {SERVING}:
        raise ValueError(f"a saved model has only the tag {SERVING!r}, got {tags!r}")
    folder = os.fsdecode(export_dir)
    with (
        open_model(folder) as (description, reader),
        reading(os.path.join(folder, GRAPH_FILE)),
        overridden(graph=None, recorders=()),
    ):
        return _Loader(description, reader).root()
