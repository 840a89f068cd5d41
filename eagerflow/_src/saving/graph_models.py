"""Loads a saved model from its outermost graph, which is all that one of TensorFlow 1 has."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable, Sequence
from typing import Any

from eagerflow._src.core import nest
from eagerflow._src.core.convert import convert
from eagerflow._src.core.storage import UNSET
from eagerflow._src.core.tensor_spec import TensorSpec
from eagerflow._src.core.variable import Variable
from eagerflow._src.formats import protos
from eagerflow._src.formats.attributes import attribute_of
from eagerflow._src.formats.graph_file import checked_dims, reading
from eagerflow._src.formats.plans.evaluating import Evaluator
from eagerflow._src.formats.plans.library import Library
from eagerflow._src.formats.plans.steps import VARIABLE_TYPES, Plan, Ref, ref_of, require_supported
from eagerflow._src.formats.tensor_protos import dtype_from_proto, shape_from_proto
from eagerflow._src.formats.tensorflow_types.definitions import definition_of
from eagerflow._src.ops.sparse.tensor import SparseTensorSpec
from eagerflow._src.saving.assets import Asset
from eagerflow._src.saving.loaded import ANY_ARGUMENTS, LoadedObject, LoadedTrace, Signature
from eagerflow._src.saving.model_files import (
    ASSETS_DIRECTORY,
    ASSETS_KEY,
    INIT_OP_SIGNATURE_KEY,
    LEGACY_INIT_OP_KEY,
    MAIN_OP_KEY,
    ModelFolder,
    path_inside,
)
from eagerflow._src.saving.structures import decoded, filled, flat_tensors


def assets_of(folder: ModelFolder, meta_graph: Any) -> list[tuple[str, Asset]]:
    """Each asset, with the name of the tensor that stands for its path."""
    packed = meta_graph.collection_def.get(ASSETS_KEY, protos.CollectionDef()).any_list.value
    listed = meta_graph.asset_file_def or [
        protos.parse(protos.AssetFileDef, each.value, "an asset") for each in packed
    ]
    inside = functools.partial(path_inside, folder.folder, ASSETS_DIRECTORY)
    return [(each.tensor_info.name, Asset(inside(each.filename))) for each in listed]


def _initializer_of(meta_graph: Any) -> list[str]:
    """The name of the node to run after restoring, if there is one."""
    if INIT_OP_SIGNATURE_KEY in meta_graph.signature_def:
        names = [x.name for x in meta_graph.signature_def[INIT_OP_SIGNATURE_KEY].outputs.values()]
    else:
        found = filter(None, map(meta_graph.collection_def.get, (MAIN_OP_KEY, LEGACY_INIT_OP_KEY)))
        names = next((each.node_list.value for each in found), [])
    return [ref_of(name)[0] for name in names]


def evaluator_for(folder: ModelFolder, meta_graph: Any) -> Evaluator:
    return Evaluator(Library(meta_graph.graph_def), functools.partial(path_inside, folder.folder))


def _spec_of(info: Any, name: str) -> tuple[Any, list[str]]:
    """The spec of a `TensorInfo`, and the names of its tensors."""
    if info.HasField("composite_tensor"):
        composite = info.composite_tensor
        spec = decoded(protos.StructuredValue(type_spec_value=composite.type_spec))
        return spec, [part.name for part in composite.components]
    dims, dtype = checked_dims(shape_from_proto(info.tensor_shape)), dtype_from_proto(info.dtype)
    if info.HasField("coo_sparse"):
        names = ("indices", "values", "dense_shape")
        return SparseTensorSpec(dims, dtype), [
            getattr(info.coo_sparse, f"{n}_tensor_name") for n in names
        ]
    return TensorSpec(dims, dtype, name), [info.name]


class GraphModel:
    """The graph's variables and tables are made once. Each function is a part of the graph."""

    def __init__(self, folder: ModelFolder, meta_graph: Any) -> None:
        self._folder, self._meta_graph = folder, meta_graph
        self._evaluator = evaluator_for(folder, meta_graph)
        self._library = self._evaluator.library
        self._assets = assets_of(folder, meta_graph)
        self.given: dict[Ref, Any] = {ref_of(name): x.asset_path for name, x in self._assets}
        for step in self._library.steps.values():
            is_holder = step.type in VARIABLE_TYPES or "HashTable" in step.type
            if is_holder and not (step.unknown or step.fault):
                self._evaluator.node_name = step.name
                (self.given[step.name, 0],) = self._evaluator.build(step, {}, None)
        listed = sorted(meta_graph.signature_def.items())
        self._served = {k: self._signature(k, v) for k, v in listed if not k.startswith("__")}

    def _part(self, feeds: Sequence[str], fetches: Sequence[str], targets: Sequence[str]) -> Plan:
        fed = [*map(ref_of, feeds), *self.given]
        return self._library.part(fed, list(map(ref_of, fetches)), targets)

    def start(self) -> None:
        """Check all that serving needs. Then run the graph's own restoring and initialiser."""
        saver, given = self._meta_graph.saver_def, list(self.given.values())
        targets = [ref_of(saver.restore_op_name)[0]] if saver.restore_op_name else []
        restoring = self._part([saver.filename_tensor_name], [], targets)
        initializing = self._part([], [], _initializer_of(self._meta_graph))
        require_supported([*[plan for _, plan in self._served.values()], restoring, initializing])
        self._folder.require_undamaged()
        self._evaluator.restored = functools.cache(self._folder.read)  # type: ignore[method-assign]
        self._evaluator.run_now(restoring, [convert(b""), *given])
        del self._evaluator.restored
        self._evaluator.run_now(initializing, given)

    def _runner(self, plan: Plan, results: Any) -> Callable[[Any], Any]:
        evaluator, given, path = self._evaluator, list(self.given.values()), self._folder.path

        def run(arguments: Any) -> Any:
            with reading(path):
                found = evaluator.run(plan, [*flat_tensors(arguments), *given])
                return filled(results, iter(found))

        return run

    def _signature(self, key: str, message: Any) -> tuple[Signature, Plan]:
        inputs = {name: _spec_of(message.inputs[name], name) for name in sorted(message.inputs)}
        tensors = {
            name: info
            for name, info in sorted(message.outputs.items())
            if info.dtype or not info.name
        }
        outputs = {name: _spec_of(info, name) for name, info in tensors.items()}
        targets = [info.name for name, info in message.outputs.items() if name not in tensors]
        feeds, fetches = ([n for _, own in x.values() for n in own] for x in (inputs, outputs))
        specs, results = ({name: spec for name, (spec, _) in x.items()} for x in (inputs, outputs))
        plan = self._part(feeds, fetches, targets)
        return Signature(key, self._runner(plan, results), specs), plan

    def prune(self, feeds: Any, fetches: Any) -> LoadedTrace:
        """A function from the tensors with these names to those. Either may be a structure."""
        specs = tuple(map(self._stated_spec, nest.flatten(feeds)))
        names = nest.flatten(fetches)
        tensors = [name for name in names if ":" in name]
        plan = self._part(nest.flatten(feeds), tensors, [n for n in names if ":" not in n])
        require_supported([plan])
        evaluator, given = self._evaluator, list(self.given.values())

        def run(arguments: Any) -> Any:
            found = iter(evaluator.run(plan, [*arguments[0], *given]))
            return nest.map_structure(lambda name: next(found) if ":" in name else None, fetches)

        return LoadedTrace("pruned", run, (specs, {}), ANY_ARGUMENTS)

    def _stated_spec(self, tensor_name: str) -> TensorSpec:
        name, position = ref_of(tensor_name)
        step = self._library.steps.get(name)
        if step is None or step.unknown:
            raise ValueError(f"the graph has no tensor {tensor_name!r} that can be fed")
        attrs, definition = (
            {k: attribute_of(v) for k, v in step.notes.items()},
            definition_of(step.type),
        )
        shape = (
            attrs["_output_shapes"][position] if "_output_shapes" in attrs else attrs.get("shape")
        )
        return TensorSpec(shape, definition.dtypes(definition.outputs, attrs)[position], name)

    def _listed(self, key: str) -> list[Variable]:
        packed = self._meta_graph.collection_def.get(key, protos.CollectionDef()).bytes_list.value
        names = [protos.parse(protos.VariableDef, each, key).variable_name for each in packed]
        return [x for name in names if isinstance(x := self.given.get(ref_of(name)), Variable)]

    def served_nodes(self) -> list[str]:
        return [name for _, plan in self._served.values() for name, _ in plan.results]

    def root(self) -> Any:
        self.start()
        for variable in self._listed("trainable_variables"):
            variable.trainable = True
        held = [x for value in self.given.values() for x in getattr(value, "parts", [value])]
        variables = [*self._listed("variables"), *[x for x in held if isinstance(x, Variable)]]
        distinct = {x.uid: x for x in variables if x.slot.cell.get() is not UNSET}
        root = LoadedObject()
        vars(root).update(
            signatures=types.MappingProxyType({key: own for key, (own, _) in self._served.items()}),
            variables=list(distinct.values()),
            asset_paths=[asset for _, asset in self._assets],
            prune=self.prune,
        )
        return root
