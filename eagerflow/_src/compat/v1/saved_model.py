"""Saves a session's graph and variables as a SavedModel, and loads one into a session."""

from __future__ import annotations

import functools
import os
from collections.abc import Collection, Mapping
from typing import Any

from eagerflow._src.compat.v1.graph_util.importing import Importer
from eagerflow._src.compat.v1.graph_util.portable import PortableGraph
from eagerflow._src.compat.v1.graphs import GraphKeys, get_default_graph, group
from eagerflow._src.compat.v1.session import Session
from eagerflow._src.compat.v1.train.meta_graph import add_collections
from eagerflow._src.compat.v1.variables import local_variables_initializer, tables_initializer
from eagerflow._src.core.context import overridden
from eagerflow._src.core.convert import convert
from eagerflow._src.core.errors import UnimplementedError, locate
from eagerflow._src.core.graph import Node
from eagerflow._src.core.interrupts import uninterrupted
from eagerflow._src.core.storage import UNSET, WRITE_LOCK, Slot
from eagerflow._src.core.tensor import Array
from eagerflow._src.core.variable import Variable
from eagerflow._src.formats import protos
from eagerflow._src.formats.graph_file import reading
from eagerflow._src.ops.arrays.conversion import constant, get_static_value
from eagerflow._src.ops.sparse.tensor import SparseTensor
from eagerflow._src.saving import model_files as names
from eagerflow._src.saving.assets import asset_name
from eagerflow._src.saving.graph_models import GraphModel, assets_of
from eagerflow._src.saving.model_files import open_model, path_inside, write_model
from eagerflow._src.saving.serving import tensor_info, warn_of_lacking

_SPARSE_PARTS = "indices", "values", "dense_shape"


def build_tensor_info(tensor: Any) -> Any:
    """The `TensorInfo` that names a tensor or a sparse tensor in a signature."""
    if not isinstance(tensor, SparseTensor):
        return tensor_info(convert(tensor).name, tensor)  # type: ignore[attr-defined]
    info = tensor_info("", tensor)
    for part in _SPARSE_PARTS:
        setattr(info.coo_sparse, f"{part}_tensor_name", getattr(tensor, part).name)
    return info


def get_tensor_from_tensor_info(
    tensor_info: Any, graph: Any = None, import_scope: Any = None
) -> Any:
    """The inverse of `build_tensor_info`."""

    def named(name: str) -> Any:
        own = graph or get_default_graph()
        return own.get_tensor_by_name(f"{import_scope}/{name}" if import_scope else name)

    if not tensor_info.HasField("coo_sparse"):
        return named(tensor_info.name)
    parts = [getattr(tensor_info.coo_sparse, f"{part}_tensor_name") for part in _SPARSE_PARTS]
    return SparseTensor(*map(named, parts))


def build_signature_def(inputs: Any = None, outputs: Any = None, method_name: Any = None) -> Any:
    """A `SignatureDef`, from dictionaries of `TensorInfo`s."""
    return protos.SignatureDef(inputs=inputs, outputs=outputs, method_name=method_name)


def _signature(inputs: Mapping[str, Any], outputs: Mapping[str, Any], method: str) -> Any:
    given = [
        {k: build_tensor_info(t) for k, t in x.items() if t is not None} for x in (inputs, outputs)
    ]
    if not all(given):
        raise ValueError("a signature needs inputs and outputs")
    return build_signature_def(given[0], given[1], method)


def predict_signature_def(inputs: Mapping[str, Any], outputs: Mapping[str, Any]) -> Any:
    """A signature from dictionaries of tensors."""
    return _signature(inputs or {}, outputs or {}, names.PREDICT_METHOD_NAME)


def classification_signature_def(examples: Any, classes: Any, scores: Any) -> Any:
    """A signature from serialized `Example`s to classes, scores or both."""
    outputs = {names.CLASSIFY_OUTPUT_CLASSES: classes, names.CLASSIFY_OUTPUT_SCORES: scores}
    return _signature({names.CLASSIFY_INPUTS: examples}, outputs, names.CLASSIFY_METHOD_NAME)


def regression_signature_def(examples: Any, predictions: Any) -> Any:
    """A signature from serialized `Example`s to numbers."""
    inputs, outputs = {names.REGRESS_INPUTS: examples}, {names.REGRESS_OUTPUTS: predictions}
    return _signature(inputs, outputs, names.REGRESS_METHOD_NAME)


def main_op() -> Any:
    """Initialises local variables and tables."""
    return group(local_variables_initializer(), tables_initializer())


class SavedModelBuilder:
    """Collects graphs, each under its tags, and one set of variables. `save` writes them."""

    def __init__(self, export_dir: Any) -> None:
        self._folder = os.fsdecode(export_dir)
        if os.path.isdir(self._folder) and os.listdir(self._folder):
            raise AssertionError(f"{self._folder} exists and is not empty; choose another folder")
        self._meta_graphs: list[Any] = []
        self._arrays: dict[str, Array] | None = None
        self._assets: dict[str, str] = {}

    def add_meta_graph_and_variables(
        self,
        sess: Session,
        tags: Collection[str],
        signature_def_map: Mapping[str, Any] | None = None,
        assets_collection: Any = None,
        legacy_init_op: Node | None = None,
        clear_devices: bool = False,
        main_op: Node | None = None,
        strip_default_attrs: bool = False,
        saver: Any = None,
    ) -> None:
        """Add the session's graph, and the values of its variables now. Devices are never kept."""
        if self._arrays is not None:
            raise AssertionError("the variables have been added already; use add_meta_graph")
        written = PortableGraph(sess.graph, sess, saver)
        arrays = written.arrays()
        self._add(written, tags, signature_def_map, assets_collection, main_op or legacy_init_op)
        self._arrays = arrays

    def add_meta_graph(
        self,
        tags: Collection[str],
        signature_def_map: Mapping[str, Any] | None = None,
        assets_collection: Any = None,
        legacy_init_op: Node | None = None,
        clear_devices: bool = False,
        main_op: Node | None = None,
        strip_default_attrs: bool = False,
        saver: Any = None,
    ) -> None:
        """Add the default graph, whose variables have the names of those added before."""
        if self._arrays is None:
            raise AssertionError("call add_meta_graph_and_variables first")
        written = PortableGraph(get_default_graph(), None, saver)
        self._add(written, tags, signature_def_map, assets_collection, main_op or legacy_init_op)

    def _add(
        self, written: PortableGraph, tags: Any, signatures: Any, assets: Any, main: Any
    ) -> None:
        meta_graph = written.meta_graph(tags, signatures or {}, main)
        for tensor in assets or ():
            if (path := get_static_value(tensor)) is None:
                raise TypeError(f"an asset must be a constant path, got {tensor!r}")
            name = asset_name(os.fsdecode(path), self._assets)
            meta_graph.asset_file_def.add(filename=name, tensor_info={"name": tensor.name})
        self._meta_graphs.append(meta_graph)
        warn_of_lacking(written.lacking)

    def save(self, as_text: bool = False) -> bytes:
        """Write the model. Gives the path of its graph file."""
        contents = self._meta_graphs, self._arrays or {}, self._assets
        write_model(self._folder, *contents, as_text)
        name = names.SAVED_MODEL_FILENAME_PBTXT if as_text else names.SAVED_MODEL_FILENAME_PB
        return os.fsencode(os.path.join(self._folder, name))


def simple_save(
    session: Session,
    export_dir: Any,
    inputs: Mapping[str, Any],
    outputs: Mapping[str, Any],
    legacy_init_op: Node | None = None,
) -> None:
    """Save a session for serving, with one signature from these tensors to those."""
    signatures = {names.DEFAULT_SERVING_SIGNATURE_DEF_KEY: predict_signature_def(inputs, outputs)}
    assets = session.graph.get_collection(GraphKeys.ASSET_FILEPATHS)
    builder = SavedModelBuilder(export_dir)
    builder.add_meta_graph_and_variables(
        session, [names.SERVING], signatures, assets, legacy_init_op
    )
    builder.save()


def load(sess: Session, tags: Any, export_dir: Any, import_scope: str | None = None) -> Any:
    """Add a saved graph to the session's, restore its variables, and give its `MetaGraphDef`."""
    with open_model(export_dir) as folder:
        if folder.is_first_format:
            raise locate(UnimplementedError("a model of format 1 has no graph; use load_v2."))
        meta_graph = folder.meta_graph(tags)
        with reading(folder.path), overridden(graph=None, recorders=()):
            model = GraphModel(folder, meta_graph)
            model.start()
        with reading(folder.path), sess.graph.as_default():
            inside = functools.partial(path_inside, folder.folder)
            importer = Importer(meta_graph.graph_def, import_scope or "", True, inside)
            paths = {
                name: constant(asset.asset_path.numpy(), name="loaded_asset")
                for name, asset in assets_of(folder, meta_graph)
            }
            importer.run_all(paths, keeps_devices=False)
            add_collections(importer, meta_graph)
            # The graph's own constants say where the files were before they were saved.
            moved = {id(importer.element(name)): path for name, path in paths.items()}
            listed = sess.graph.get_collection_ref(GraphKeys.ASSET_FILEPATHS)
            listed[:] = [moved.get(id(path), path) for path in listed]
            for name in model.served_nodes():
                importer.require_built(name)
    with uninterrupted(), WRITE_LOCK:
        for ref, started in model.given.items():
            pairs = zip(_parts(started), _parts(importer.values.get(ref)), strict=False)
            for source, target in pairs:
                array = source.slot.cell.get() if isinstance(source, Variable) else source.array
                if isinstance(target, Variable | Slot) and array is not UNSET:
                    sess.cell_of(target if isinstance(target, Slot) else target.slot).replace(array)
    return meta_graph


def _parts(value: Any) -> list[Any]:
    """A table's keys and values, or else just `value`."""
    return getattr(value, "parts", [value])
