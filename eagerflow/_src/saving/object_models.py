"""Loads a saved model from its object graph, as TensorFlow 2 and eagerflow write it."""

from __future__ import annotations

import re
import types
from typing import Any

from eagerflow._src.core import nest
from eagerflow._src.core.dispatch import wrap
from eagerflow._src.core.errors import UnimplementedError
from eagerflow._src.core.tensor import Array
from eagerflow._src.core.tensor_spec import TensorSpec
from eagerflow._src.core.variable import Variable
from eagerflow._src.formats import protos
from eagerflow._src.formats.graph_def_exact import filled_slot
from eagerflow._src.formats.graph_file import reading
from eagerflow._src.formats.plain_data import item_at, require
from eagerflow._src.formats.plans.evaluating import Rule, variable_around
from eagerflow._src.formats.plans.steps import require_supported
from eagerflow._src.formats.tensor_protos import (
    array_from_proto,
    dtype_from_proto,
    shape_from_proto,
)
from eagerflow._src.formats.tensorflow_types.building_state import MutableTable
from eagerflow._src.ops.arrays.conversion import cast
from eagerflow._src.saving.assets import Asset
from eagerflow._src.saving.graph_models import assets_of, evaluator_for
from eagerflow._src.saving.loaded import (
    ANY_ARGUMENTS,
    LoadedCallable,
    LoadedFunction,
    LoadedObject,
    LoadedTrace,
    Signature,
)
from eagerflow._src.saving.model_files import OWN_STATE, ModelFolder
from eagerflow._src.saving.structures import decoded, filled, flat_tensors, signature_from
from eagerflow._src.saving.trackables import OBJECT_GRAPH_KEY, VARIABLE_VALUE

MOST_LIST_ITEMS = 10_000_000  # In all of a model's lists, counting the places that hold nothing.
_FUNCTIONS = ("function", "bare_concrete_function")
_OF_RESOURCES = ("_create_resource", "_initialize", "_destroy_resource")
_CONTAINERS = {
    "trackable_list_wrapper": list,
    "trackable_tuple_wrapper": list,
    "trackable_dict_wrapper": dict,
    "signature_map": dict,
}


def _children(node: Any) -> dict[str, int]:
    return {child.local_name: child.node_id for child in node.children}


class ObjectModel:
    """`values` has what functions are given for each object; `objects`, what users see."""

    def __init__(self, folder: ModelFolder, meta_graph: Any) -> None:
        self._folder, self._graph = folder, meta_graph.object_graph_def
        self._nodes = list(self._graph.nodes)
        self._evaluator = evaluator_for(folder, meta_graph)
        self._evaluator.rule_of = self._rule
        self._library = self._evaluator.library
        self._assets = [asset for _, asset in assets_of(folder, meta_graph)]
        self._constants = {n.name: n for n in meta_graph.graph_def.node if n.op == "Const"}
        self._values: dict[int, Any] = {}
        self._objects: dict[int, Any] = {}
        self._read_keys: set[str] = set()
        self._list_items = 0

    def _saved(self, function: str) -> Any:
        require(function in self._graph.concrete_functions, "a function is not described")
        return self._graph.concrete_functions[function]

    def _traces_of(self, node: Any) -> list[str]:
        if node.HasField("bare_concrete_function"):
            return [node.bare_concrete_function.concrete_function_name]
        return list(filter(self._can_be_called, node.function.concrete_functions))

    def _can_be_called(self, function: str) -> bool:
        """Keras 2 also saves traces that take iterators and variables, for its own use."""
        try:
            decoded(self._saved(function).canonicalized_input_signature)
        except UnimplementedError:
            return False
        return True

    def _reached(self) -> list[int]:
        """The objects that the root leads to. The rest serve only TensorFlow's checkpoints."""
        order, seen = [0], {0}
        for number in order:
            node = item_at(self._nodes, number)
            found = [n for name in self._traces_of(node) for n in self._saved(name).bound_inputs]
            if node.WhichOneof("kind") not in _FUNCTIONS:
                found += [n for name, n in _children(node).items() if name != _OF_RESOURCES[2]]
                found += [slot.slot_variable_node_id for slot in node.slot_variables]
            order += [n for n in dict.fromkeys(found) if n not in seen]
            seen.update(found)
        return order

    def _checkpoint_keys(self) -> dict[int, dict[str, str]]:
        """For each object, where its values are. The checkpoint numbers its objects apart."""
        if self._folder.reader is None:
            return {}
        content = self._folder.read(OBJECT_GRAPH_KEY).item()
        saved = protos.parse(protos.TrackableObjectGraph, content, "its checkpoint").nodes
        matches, order = {0: 0}, [0]
        for number in order:
            theirs = _children(item_at(saved, matches[number]))
            for name, child in _children(item_at(self._nodes, number)).items():
                if name in theirs and child not in matches:
                    matches[child] = theirs[name]
                    order.append(child)
        for number in order:
            listed = saved[matches[number]].slot_variables
            slots = {(s.original_variable_node_id, s.slot_name): s for s in listed}
            for own in self._nodes[number].slot_variables:
                if found := slots.get((matches.get(own.original_variable_node_id), own.slot_name)):
                    matches[own.slot_variable_node_id] = found.slot_variable_node_id
        return {
            number: {each.name: each.checkpoint_key for each in item_at(saved, theirs).attributes}
            for number, theirs in matches.items()
        }

    def _read(self, key: str) -> Array:
        require(key not in self._read_keys, "it uses one array twice")  # It could fill the memory.
        self._read_keys.add(key)
        return self._folder.read(key)

    def _variable(self, saved: Any, keys: dict[str, str]) -> Any:
        require(VARIABLE_VALUE in keys, f"the variable {saved.name!r:.80} has no saved value")
        array, name = self._read(keys[VARIABLE_VALUE]), f"{saved.name or 'Variable'}:0"
        slot = filled_slot(name, shape_from_proto(saved.shape), array)
        require(slot.dtype is dtype_from_proto(saved.dtype), f"{name:.80} has another dtype")
        return wrap(array) if saved.is_constant else variable_around(slot, saved.trainable)

    def _value(self, number: int) -> Any:
        """What a function is given for an object that it captured."""
        if number not in self._values:
            node = item_at(self._nodes, number)
            if node.HasField("captured_tensor"):
                return node.captured_tensor.name
            if node.HasField("constant"):
                value = self._constants[node.constant.operation].attr["value"]
                self._values[number] = wrap(array_from_proto(value.tensor))
            elif node.HasField("resource"):
                self._values[number] = None  # Its own functions may capture it.
                self._values[number] = next(iter(self._run_child(node, _OF_RESOURCES[0])), None)
            else:
                self._values[number] = self._asset(node).asset_path
        return self._values[number]

    def _asset(self, node: Any) -> Asset:
        require(node.HasField("asset"), "a function captures what is not a value")
        return item_at(self._assets, node.asset.asset_file_def_index)  # type: ignore[no-any-return]

    def _captures(self, function: str) -> list[Any]:
        return list(map(self._value, self._saved(function).bound_inputs))

    def _run_child(self, node: Any, name: str) -> list[Any]:
        child = _children(node).get(name)
        for function in [] if child is None else self._traces_of(self._nodes[child]):
            return self._evaluator.run_now(
                self._library.function(function), self._captures(function)
            )
        return []

    def _fill_resource(self, number: int, keys: dict[str, str]) -> None:
        table = self._value(number)
        self._run_child(self._nodes[number], _OF_RESOURCES[1])
        if isinstance(table, MutableTable) and keys:
            stem = re.sub("-(keys|values)$", "", min(keys.values()))
            table.fill(*[wrap(self._read(f"{stem}-{part}")) for part in ("keys", "values")])
            vars(self._objects[number])["contents"] = table.parts

    def _rule(self, function: str) -> Rule | None:
        if function not in self._graph.concrete_functions:
            return None
        results = nest.flatten(decoded(self._saved(function).output_signature))
        return Rule(function, self._captures(function), [each is not None for each in results])

    def _trace(self, name: str, function: str, spec: Any, is_bare: bool) -> LoadedTrace:
        saved, plan = self._saved(function), self._library.function(function)
        args, kwargs = decoded(saved.canonicalized_input_signature) or ((), {})
        results, captures = decoded(saved.output_signature), self._captures(function)
        dtypes = self._library.parameter_dtypes(function)
        count = len(flat_tensors((args, kwargs)))
        fits = (count + len(captures), len(flat_tensors(results))) == (
            len(dtypes),
            len(plan.results),
        )
        require(fits, f"the function {function:.80} does not fit its description")
        evaluator, path = self._evaluator, self._folder.path

        def run(arguments: Any) -> Any:
            with reading(path):
                tensors = list(
                    map(cast, flat_tensors(arguments), map(dtype_from_proto, dtypes[:count]))
                )
                return filled(results, iter(evaluator.run(plan, [*tensors, *captures])))

        signature = signature_from(spec) if spec.HasField("fullargspec") else ANY_ARGUMENTS
        if is_bare and not args and all(isinstance(each, TensorSpec) for each in kwargs.values()):
            parameters = signature.parameters.items()
            defaults = {
                n: p.default for n, p in parameters if n in kwargs and p.default is not p.empty
            }
            return Signature(name, run, kwargs, defaults)
        return LoadedTrace(name, run, (tuple(args), kwargs), signature)

    def _function(self, node: Any) -> Any:
        names = self._traces_of(node)
        name = node.function.name or re.sub(r"^__inference_|_\d+$", "", "".join(names[:1]))
        if node.HasField("bare_concrete_function"):
            return self._trace(name, names[0], node.bare_concrete_function.function_spec, True)
        spec = node.function.function_spec
        traces = [self._trace(name, function, spec, False) for function in names]
        input_signature = decoded(spec.input_signature) if traces else None
        return LoadedFunction(name, signature_from(spec), traces, input_signature)

    def _empty(self, number: int, keys: dict[str, str]) -> Any:
        """The object without its children; None for a function, which needs the others."""
        node = self._nodes[number]
        match node.WhichOneof("kind"):
            case "variable":
                return self._values.setdefault(number, self._variable(node.variable, keys))
            case "asset":
                return self._asset(node)
            case "constant":
                return self._value(number)
            case "user_object" if node.user_object.identifier in _CONTAINERS:
                return _CONTAINERS[node.user_object.identifier]()
            case "user_object" | "resource" | None:
                return LoadedCallable() if "__call__" in _children(node) else LoadedObject()
        return None

    def _link(self, value: Any, node: Any) -> None:
        children = {name: self._objects.get(number) for name, number in _children(node).items()}
        if isinstance(value, list):
            places = {int(name): child for name, child in children.items() if name.isdecimal()}
            length = max(node.user_object.length, max(places, default=-1) + 1)
            self._list_items += length
            require(self._list_items <= MOST_LIST_ITEMS, "its lists are too long")
            value += map(places.get, range(length))
        elif isinstance(value, dict | LoadedObject):
            if slots := [self._objects[each.slot_variable_node_id] for each in node.slot_variables]:
                children["_slot_variables"] = slots
            own = {name: x for name, x in children.items() if x is not None}
            (value if isinstance(value, dict) else vars(value)).update(own)

    def root(self) -> Any:
        reached = self._reached()
        traces = [name for number in reached for name in self._traces_of(self._nodes[number])]
        require_supported(map(self._library.function, traces))
        self._folder.require_undamaged()
        keys, nodes = self._checkpoint_keys(), {number: self._nodes[number] for number in reached}
        self._objects.update(
            {number: self._empty(number, keys.get(number, {})) for number in nodes}
        )
        internal = set[Any]()
        for number, node in nodes.items():
            if node.HasField("resource"):
                self._fill_resource(number, keys.get(number, {}))
                internal.update(map(_children(node).get, _OF_RESOURCES))
        for number, node in nodes.items():
            if node.WhichOneof("kind") in _FUNCTIONS and number not in internal:
                self._objects[number] = self._function(node)
        for number, node in nodes.items():
            self._link(self._objects[number], node)
        root, signatures = (
            self._objects[0],
            self._objects.get(_children(nodes[0]).get("signatures", -1)),
        )
        for name in [name for name in vars(root) if name.startswith(OWN_STATE)]:
            if not any(isinstance(each, Variable) for each in vars(root)[name].values()):
                del vars(root)[name]
        root.signatures = types.MappingProxyType(signatures or {})
        return root
