"""The parts of a saved model's outermost graph that servers run: restoring and initialising."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

import eagerflow
from eagerflow._src.core import dtypes
from eagerflow._src.core.storage import Slot
from eagerflow._src.core.tensor_shape import TensorShape
from eagerflow._src.formats import protos
from eagerflow._src.formats.portable.scopes import Output, Scope
from eagerflow._src.formats.tensor_protos import shape_to_proto
from eagerflow._src.saving.model_files import INIT_OP_SIGNATURE_KEY


def tensor_name(output: Output) -> str:
    return output.name if ":" in output.name else f"{output.name}:0"


def tensor_info(name: str, described: Any) -> Any:
    dtype, shape = described.dtype.as_datatype_enum, shape_to_proto(described.dims)
    return protos.TensorInfo(name=name, dtype=dtype, tensor_shape=shape)


def add_saver(scope: Scope, variables: Mapping[str, Slot]) -> Any:
    """Adds nodes that save and restore these, by their keys. Gives the `SaverDef`."""
    attrs = {"dtype": dtypes.string, "shape": TensorShape([])}
    (path,) = scope.emit("Placeholder", [], attrs, scope.unique("saver_filename"))
    keys = np.array([key.encode() for key in variables], object)
    inputs, slots = [path, keys, np.full(len(keys), b"", object)], list(variables.values())
    assignments, saving = [], []
    if slots:
        values = scope.emit("RestoreV2", inputs, {"dtypes": [slot.dtype for slot in slots]})
        for slot, value in zip(slots, values, strict=True):
            assignments.append(name := scope.unique("restore/AssignVariableOp"))
            scope.emit("AssignVariableOp", [scope.handle(slot), value], {}, name)
        saving.append(scope.unique("save/SaveV2"))
        scope.emit("SaveV2", [*inputs, *slots], {}, saving[0])
    (saved,) = scope.emit("Identity", [path], {}, scope.unique("save/path"), saving)
    scope.emit("NoOp", [], {}, (restore := scope.unique("restore/all")), assignments)
    names = {"filename_tensor_name": tensor_name(path), "save_tensor_name": tensor_name(saved)}
    return protos.SaverDef(**names, restore_op_name=restore, version="V2")


def add_initializer(scope: Scope, meta_graph: Any, steps: Sequence[str]) -> None:
    """Adds the node that a loader runs once, after the nodes with these names."""
    scope.emit("NoOp", [], {}, (name := scope.unique("initialize")), steps)
    info = meta_graph.signature_def[INIT_OP_SIGNATURE_KEY].outputs[INIT_OP_SIGNATURE_KEY]
    info.name, info.tensor_shape.unknown_rank = name, True


def new_meta_graph(tags: Collection[str]) -> Any:
    version = f"eagerflow {eagerflow.__version__}"
    info = {"tags": tags, "tensorflow_git_version": version, "stripped_default_attrs": True}
    return protos.MetaGraphDef(meta_info_def=info)


def warn_of_lacking(types: Collection[str]) -> None:
    if types:
        warnings.warn(
            f"TensorFlow has nothing like {', '.join(sorted(types))}. It can load this model, but "
            "what uses these ops runs only in eagerflow.",
            stacklevel=3,
        )
