"""Makes the `MetaGraphDef` of a saved object: its object graph, functions and signatures."""

from __future__ import annotations

import inspect
import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from eagerflow._src.core import dtypes, nest
from eagerflow._src.core.errors import UnimplementedError, locate
from eagerflow._src.core.source import signature_of
from eagerflow._src.core.storage import Slot
from eagerflow._src.core.tensor import Tensor
from eagerflow._src.core.tensor_shape import TensorShape
from eagerflow._src.core.tensor_spec import TensorSpec
from eagerflow._src.core.variable import Variable
from eagerflow._src.formats.attributes import HandleType
from eagerflow._src.formats.plans.evaluating import variable_around
from eagerflow._src.formats.portable.scopes import (
    FunctionScope,
    Library,
    Scope,
    TableContents,
    new_table,
    node_name,
)
from eagerflow._src.formats.portable.translating import Translator
from eagerflow._src.formats.tensor_protos import shape_to_proto
from eagerflow._src.saving.assets import Asset, asset_name
from eagerflow._src.saving.model_files import OWN_STATE, PREDICT_METHOD_NAME, SERVING
from eagerflow._src.saving.object_graph import arrays_to_save, value_key
from eagerflow._src.saving.random_state import seeded_streams
from eagerflow._src.saving.serving import (
    add_initializer,
    add_saver,
    new_meta_graph,
    tensor_info,
    tensor_name,
)
from eagerflow._src.saving.structures import encoded, flat_tensors, function_spec
from eagerflow._src.saving.trackables import VARIABLE_VALUE, Tracked, is_container
from eagerflow._src.tracing.concrete import ConcreteFunction

_VERSION = {"producer": 1, "min_consumer": 1}


class Served(NamedTuple):
    """A signature: a trace, with a name for each of its inputs and results."""

    trace: ConcreteFunction
    specs: dict[str, TensorSpec]
    results: dict[str, Tensor]


class ModelWriter:
    """Its results are `meta_graph`, the `arrays` of the bundle, and the files of the `assets`."""

    def __init__(
        self,
        objects: list[Tracked],
        traces: Mapping[Any, list[ConcreteFunction]],
        served: Mapping[str, Served],
    ) -> None:
        self.library, self.meta_graph = Library(), new_meta_graph([SERVING])
        self.assets: dict[str, str] = {}
        self._graph, self._scope = self.meta_graph.object_graph_def, Scope(self.library)
        streams = {slot: {"stream": seed} for slot, seed in seeded_streams().items()}
        self._translator = Translator(self.library, streams.get)
        every = [t for each in traces.values() for t in each] + [s.trace for s in served.values()]
        self._functions = {trace: self._translated(trace) for trace in dict.fromkeys(every)}
        objects, own_state = self._with_own_state(objects)
        self.arrays = arrays_to_save(objects, all_for_tensorflow=True)
        variables = [(n, x) for n, x in enumerate(objects) if isinstance(x.value, Variable)]
        self._numbers: dict[Any, int] = {each.value.slot: number for number, each in variables}
        nodes = [self._graph.nodes.add() for _ in objects]
        filling = [
            self._add_table(table, nodes[own_state]) for table in self.library.tables.values()
        ]
        for node, each in zip(nodes, objects, strict=True):
            self._describe(node, each, traces)
        signatures = self._add_child(nodes[0], "signatures")
        _make_object(signatures, "signature_map")
        for key, signature in served.items():
            self._add_signature(key, signature, self._add_child(signatures, key))
        keyed = {value_key(x.path, VARIABLE_VALUE): x.value.slot for _, x in variables}
        self.meta_graph.saver_def.CopyFrom(add_saver(self._scope, keyed))
        add_initializer(self._scope, self.meta_graph, filling)
        self.meta_graph.graph_def.CopyFrom(self.library.graph_def)

    def _translated(self, trace: ConcreteFunction) -> FunctionScope:
        inputs = iter(trace.body.inputs)
        arguments = nest.map_structure(
            lambda leaf: next(inputs) if isinstance(leaf, TensorSpec) else leaf,
            trace.structured_input_signature,
            expand_composites=True,
        )
        if trace.graph.symbolic_captures or next(inputs, None) is not None:
            raise locate(UnimplementedError(f"{trace.name} uses tensors of another graph."))
        outputs = list(map(trace.graph.own, flat_tensors(trace.structured_outputs)))
        return self._translator.function(trace.name, trace.body, flat_tensors(arguments), outputs)

    def _with_own_state(self, objects: list[Tracked]) -> tuple[list[Tracked], int]:
        """Large constants and unlisted state become variables. Also gives their list's number."""
        listed = {each.value.slot for each in objects if isinstance(each.value, Variable)}
        used = {r: None for function in self._functions.values() for r in function.resources}
        slots = [each for each in used if isinstance(each, Slot) and each not in listed]
        if not slots and not self.library.tables:
            return objects, 0
        name, number = OWN_STATE, len(objects)
        while name in objects[0].children:
            name += "_"
        objects[0].children[name] = number
        children = {str(n): number + 1 + n for n in range(len(slots))}
        own = [Tracked(variable_around(s, False), f"{name}/{n}", {}) for n, s in enumerate(slots)]
        return [*objects, Tracked({}, name, children), *own], number

    def _add_child(self, parent: Any, name: str) -> Any:
        parent.children.add(local_name=name, node_id=len(self._graph.nodes))
        return self._graph.nodes.add()

    def _describe(self, node: Any, tracked: Tracked, traces: Mapping[Any, Any]) -> None:
        value = tracked.value
        for name, number in tracked.children.items():
            node.children.add(local_name=name, node_id=number)
        if isinstance(value, Variable):
            saved = node.variable
            saved.dtype, saved.trainable = value.dtype.as_datatype_enum, value.trainable
            saved.name = value.name.removesuffix(":0")
            saved.is_constant = value.slot in self.library.constants.values()
            saved.shape.CopyFrom(shape_to_proto(value.dims))
        elif isinstance(value, Asset):
            self._describe_asset(node, os.fspath(value))
        elif isinstance(value, ConcreteFunction):
            specs = flat_tensors(value.structured_input_signature)
            names = [spec.name or f"input_{n}" for n, spec in enumerate(specs)]
            _make_bare(node, self._registered(value), names, len(specs))
            node.bare_concrete_function.function_spec.CopyFrom(function_spec(value.signature, None))
        elif callable(value) and value in traces:
            signature = signature_of(getattr(value, "python_function", value))
            node.function.function_spec.CopyFrom(function_spec(signature, value.input_signature))
            node.function.concrete_functions.extend(map(self._registered, traces[value]))
            node.function.name = getattr(value, "name", None) or value.__name__
        elif is_container(value) and isinstance(value, Mapping):
            _make_object(node, "trackable_dict_wrapper")
        elif is_container(value) and not hasattr(value, "_fields"):
            _make_object(node, "trackable_list_wrapper")
            node.user_object.length = len(value)
        else:
            _make_object(node, "_generic_user_object")

    def _describe_asset(self, node: Any, path: str) -> None:
        name, listed = asset_name(path, self.assets), self.meta_graph.asset_file_def
        held = self._scope.output(np.array(os.fsencode(name), object))
        node.asset.asset_file_def_index = len(listed)
        listed.add(filename=name, tensor_info={"name": tensor_name(held)})

    def _registered(self, trace: ConcreteFunction) -> str:
        arguments, results = trace.structured_input_signature, trace.structured_outputs
        return self._register(self._functions[trace], arguments, results)

    def _register(self, function: FunctionScope, arguments: Any, results: Any) -> str:
        if function.name not in self._graph.concrete_functions:
            saved = self._graph.concrete_functions[function.name]
            saved.bound_inputs.extend(self._numbers[each] for each in function.resources)
            saved.canonicalized_input_signature.CopyFrom(encoded(arguments))
            saved.output_signature.CopyFrom(encoded(results))
        return function.name

    def _add_signature(self, key: str, served: Served, node: Any) -> None:
        """A function that takes and gives tensors in the order of their names; and a call of it."""
        trace, specs = served.trace, dict(sorted(served.specs.items()))
        wrapper = FunctionScope(self.library, f"signature_wrapper_{trace.name}", specs.values())
        by_name = dict(zip(specs, wrapper.parameters, strict=True))
        own = dict(zip(map(id, trace.body.inputs), map(by_name.get, served.specs), strict=True))
        function = self._functions[trace]
        outputs = wrapper.call(function, [own[id(tensor)] for tensor in function.sources])
        found = dict(zip(map(id, flat_tensors(trace.structured_outputs)), outputs, strict=True))
        results = dict(sorted(served.results.items(), key=lambda item: item[0]))
        wrapper.finish([found[id(t)] for t in results.values()], [t.dims for t in results.values()])
        described = {name: TensorSpec(t.dims, t.dtype, name) for name, t in served.results.items()}
        name = self._register(wrapper, ((), served.specs), described)
        _make_bare(node, name, list(specs), int(len(specs) == 1))

        signature, inputs = self.meta_graph.signature_def[key], []
        for name, spec in specs.items():
            attrs = {"dtype": spec.dtype, "shape": TensorShape.of(spec.dims)}
            label = self._scope.unique(node_name(f"{key}_{name}"))
            inputs += self._scope.emit("Placeholder", [], attrs, label)
            signature.inputs[name].CopyFrom(tensor_info(tensor_name(inputs[-1]), spec))
        for name, output in zip(results, self._scope.call(wrapper, inputs), strict=True):
            signature.outputs[name].CopyFrom(tensor_info(tensor_name(output), output))
        signature.method_name = PREDICT_METHOD_NAME

    def _add_table(self, table: TableContents, parent: Any) -> str:
        """Gives the name of the node that fills it in the outermost graph."""
        self._numbers[table] = len(self._graph.nodes)
        node = self._add_child(parent, f"table_{len(self._graph.nodes)}")
        node.resource.SetInParent()
        names = "_create_resource", "_initialize", "_destroy_resource"
        create, fill, destroy = functions = [FunctionScope(self.library, n, []) for n in names]
        create.finish([new_table(create, table, f"table_{self._numbers[table]}")], [()])
        contents = [fill.constant(array) for array in (table.keys, table.values)]
        fill.emit("LookupTableImportV2", [fill.handle(table), *contents], {})
        for function in (fill, destroy):
            function.finish([np.array(1, np.int32)], [()])
        for name, function in zip(names, functions, strict=True):
            child = self._add_child(node, name)
            registered = self._register(function, ((), {}), TensorSpec((), dtypes.int32))
            child.function.concrete_functions.append(registered)
            child.function.function_spec.CopyFrom(function_spec(inspect.Signature(), ()))
        self._graph.concrete_functions[
            create.name
        ].output_signature.tensor_spec_value.dtype = HandleType.resource.value
        self._scope.call(fill, [], (name := self._scope.unique("fill_table")))
        return name


def _make_object(node: Any, identifier: str) -> None:
    node.user_object.MergeFrom(type(node.user_object)(identifier=identifier, version=_VERSION))


def _make_bare(node: Any, function: str, keywords: Sequence[str], positional: int) -> None:
    saved = node.bare_concrete_function
    saved.concrete_function_name, saved.allowed_positional_arguments = function, positional
    saved.argument_keywords.extend(keywords)
