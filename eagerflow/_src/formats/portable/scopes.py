"""Collects TensorFlow's nodes for one graph or one function, and names their outputs."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from eagerflow._src.core import dtypes
from eagerflow._src.core.dtypes import OF_NUMPY
from eagerflow._src.core.shapes import Dims
from eagerflow._src.core.storage import Slot
from eagerflow._src.core.tensor import Array
from eagerflow._src.core.tensor_shape import TensorShape
from eagerflow._src.formats import protos
from eagerflow._src.formats.attributes import HandleType, attr_value, type_number
from eagerflow._src.formats.tensor_protos import shape_to_proto
from eagerflow._src.formats.tensorflow_types.definitions import Definition, definition_of

PRODUCER = 1882  # The GraphDef version of TensorFlow 2.17.
LARGE_CONSTANT = 16 << 20  # Bytes. Larger ones are kept with the variables, as a file holds 2 GB.
_READS = frozenset({"ReadVariableOp", "LookupTableFindV2", "VarHandleOp", "HashTableV2"})
_WIDER = dtypes.int32, dtypes.int64, dtypes.float32, dtypes.float64, dtypes.complex128


class Output(NamedTuple):
    """A tensor of the graph that is being written."""

    name: str
    dtype: Any
    dims: Dims = None


@dataclass(eq=False)
class TableContents:
    keys: Array
    values: Array


Resource = Slot | TableContents


class NoFormError(Exception):
    """TensorFlow has nothing that computes this."""


class Library:
    """What the functions of one model share."""

    def __init__(self, keeps_large_constants: bool = False) -> None:
        self.graph_def = protos.GraphDef(versions={"producer": PRODUCER, "min_consumer": 12})
        self.tables: dict[tuple[int, int], TableContents] = {}
        self.constants: dict[int, Slot] = {}  # The large ones, by the identity of their arrays.
        self.lacking: set[str] = set()  # Our ops that were written as a failure.
        self.keeps_large_constants = keeps_large_constants
        self._numbers = itertools.count()

    def function_name(self, stem: str) -> str:
        return f"__inference_{re.sub('[^A-Za-z0-9_]', '_', stem)}_{next(self._numbers)}"

    def table(self, keys: Array, values: Array) -> TableContents:
        return self.tables.setdefault((id(keys), id(values)), TableContents(keys, values))

    def constant(self, array: Array) -> Slot:
        if id(array) not in self.constants:
            slot = self.constants[id(array)] = Slot("constant", array.shape, OF_NUMPY[array.dtype])
            slot.cell.array = array
        return self.constants[id(array)]


def lacks_kernel(type: str, attrs: Mapping[str, Any]) -> list[str]:
    """The attributes whose dtypes TensorFlow does not run this type on."""
    definition = definition_of(type)
    return [n for n in definition.kernels if n in attrs and not definition.has_kernel(n, attrs[n])]


class Scope:
    """The outermost graph. An input is an `Output`, an array, a variable's slot or a table."""

    def __init__(self, library: Library, taken: Iterable[str] = ()) -> None:
        self.library, self.nodes = library, library.graph_def.node
        self.resources: dict[Resource, Output] = {}
        self._taken, self._numbers = set(taken), itertools.count(1)
        self._constants: dict[int, tuple[Array, Output]] = {}

    def unique(self, name: str) -> str:
        unique = name
        while unique in self._taken:
            unique = f"{name}_{next(self._numbers)}"
        self._taken.add(unique)
        return unique

    def handle(self, resource: Resource, name: str = "") -> Output:
        if resource not in self.resources:
            self.resources[resource] = self._new_handle(resource, name)
        return self.resources[resource]

    def _new_handle(self, resource: Resource, name: str) -> Output:
        if isinstance(resource, TableContents):
            return new_table(self, resource, self.unique("hash_table"))
        name = name or self.unique(node_name(resource.name.partition(":")[0]))
        attrs = {"dtype": resource.dtype, "shape": TensorShape.of(resource.dims)}
        return self.emit("VarHandleOp", [], attrs | {"shared_name": name}, name)[0]

    def output(self, value: Any, after: Sequence[str] = ()) -> Output:
        """Any input as a tensor."""
        if isinstance(value, Output):
            return value
        if isinstance(value, Slot):
            return self.emit(
                "ReadVariableOp", [self.handle(value)], {"dtype": value.dtype}, after=after
            )[0]
        if id(value) not in self._constants:
            if value.nbytes >= LARGE_CONSTANT and not self.library.keeps_large_constants:
                found = self.output(self.library.constant(value))
            else:
                found = self.constant(value)
            self._constants[id(value)] = value, found
        return self._constants[id(value)][1]

    def constant(self, array: Array, name: str = "", after: Sequence[str] = ()) -> Output:
        attrs = {"dtype": OF_NUMPY[array.dtype], "value": array}
        return self.emit("Const", [], attrs, name, after)[0]

    def emit(
        self,
        type: str,
        inputs: Sequence[Any],
        attrs: Mapping[str, Any],
        name: str = "",
        after: Sequence[str] = (),
    ) -> list[Output]:
        """Add a node. The attributes that follow from the inputs may be left out."""
        definition, given = definition_of(type), [self.output(x, after) for x in inputs]
        attrs = definition.completed([each.dtype for each in given], attrs)
        if lacking := lacks_kernel(type, attrs):
            return self._emit_wider(definition, given, attrs, lacking[0])
        name = name or self.unique(type)
        waited = dict.fromkeys([*after, *self._ordered(definition, name)])
        node = self.nodes.add(name=name, op=type)
        node.input.extend([each.name for each in given] + [f"^{other}" for other in waited])
        for key, value in attrs.items():
            node.attr[key].CopyFrom(attr_value(value))
        kinds = definition.dtypes(definition.outputs, attrs)
        return list(map(Output, self._output_names(name, definition, attrs), kinds))

    def _emit_wider(
        self, definition: Definition, inputs: list[Output], attrs: dict[str, Any], attribute: str
    ) -> list[Output]:
        """In the narrowest dtype that holds the values and that TensorFlow can compute in."""
        own = attrs[attribute]
        options = [w for w in _WIDER if _holds(w, own) and definition.has_kernel(attribute, w)]
        if not options:
            raise NoFormError

        def converted(arguments: Any, tensors: list[Output], dtype: Any) -> list[Output]:
            marks = definition.dtypes(arguments, attrs | {attribute: None})
            return [
                self.emit("Cast", [tensor], {"DstT": dtype})[0] if mark is None else tensor
                for tensor, mark in zip(tensors, marks, strict=True)
            ]

        wide = converted(definition.inputs, inputs, options[0])
        outputs = self.emit(definition.name, wide, attrs | {attribute: options[0]})
        return converted(definition.outputs, outputs, own)

    def _ordered(self, definition: Definition, name: str) -> list[str]:
        return []

    def _output_names(self, name: str, definition: Definition, attrs: Any) -> list[str]:
        count = sum(argument.length(attrs) or 0 for argument in definition.outputs)
        return [f"{name}:{position}" if position else name for position in range(count)]

    def call(
        self, function: FunctionScope, inputs: Sequence[Any], name: str = "", after: Any = ()
    ) -> list[Output]:
        attrs = {"f": function.reference, "Tout": [each.dtype for each in function.results]}
        attrs["_output_shapes"] = shapes_of(function.results)
        handles = map(self.handle, function.resources)
        type = "StatefulPartitionedCall" if function.is_stateful else "PartitionedCall"
        outputs = self.emit(type, [*inputs, *handles], attrs, name, after)
        return [x._replace(dims=own.dims) for x, own in zip(outputs, function.results, strict=True)]


class FunctionScope(Scope):
    """A function, whose effects keep their order. Its variables and tables are its last inputs."""

    def __init__(self, library: Library, stem: str, specs: Iterable[Any]) -> None:
        super().__init__(library)
        self.name = library.function_name(stem)
        self.reference = protos.NameAttrList(name=self.name)
        self.message = library.graph_def.library.function.add(signature={"name": self.name})
        self.nodes = self.message.node_def
        self.sources = list(specs)  # What each parameter stands for.
        self.parameters = [
            Output(f"input_{n}", x.dtype, x.dims) for n, x in enumerate(self.sources)
        ]
        self.results: list[Output] = []
        self.is_stateful = False
        self._last_effect: list[str] = []
        self._reads: list[str] = []

    def _new_handle(self, resource: Resource, name: str) -> Output:
        self.is_stateful = True
        return Output(f"resource_{len(self.resources)}", HandleType.resource, ())

    def _ordered(self, definition: Definition, name: str) -> list[str]:
        if not definition.is_stateful:
            return []
        self.is_stateful, waited = True, self._last_effect
        if definition.name in _READS:
            self._reads.append(name)
            return waited
        waited, self._last_effect, self._reads = waited + self._reads, [name], []
        return waited

    def _output_names(self, name: str, definition: Definition, attrs: Any) -> list[str]:
        lengths = [(argument.name, argument.length(attrs) or 0) for argument in definition.outputs]
        return [f"{name}:{own}:{n}" for own, length in lengths for n in range(length)]

    def finish(
        self, results: Sequence[Any], dims: Sequence[Dims], resources: Iterable[Resource] = ()
    ) -> None:
        """With `resources`, it takes just those, in that order."""
        signature, tensors = self.message.signature, list(map(self.output, results))
        for number, (tensor, own) in enumerate(zip(tensors, dims, strict=True)):
            (passed,) = self.emit("Identity", [tensor], {}, after=self._last_effect)
            self.results.append(passed._replace(dims=own))
            signature.output_arg.add(name=f"output_{number}", type=type_number(passed.dtype))
            self.message.ret[f"output_{number}"] = passed.name
        self.resources = {each: self.handle(each) for each in resources or self.resources}
        for resource, each in [*[(None, p) for p in self.parameters], *self.resources.items()]:
            argument = signature.input_arg.add(name=each.name, type=type_number(each.dtype))
            if isinstance(resource, Slot):
                dtype, shape = type_number(resource.dtype), shape_to_proto(resource.dims)
                argument.handle_data.add(dtype=dtype, shape=shape)
        stated = shapes_of([*self.parameters, *self.resources.values()])
        self.message.attr["_input_shapes"].CopyFrom(attr_value(stated))
        signature.is_stateful = self.is_stateful
        for name in self._last_effect:
            signature.control_output.append(name)
            self.message.control_ret[name] = name


def new_table(scope: Scope, contents: TableContents, name: str) -> Output:
    dtypes = {"key_dtype": contents.keys.dtype, "value_dtype": contents.values.dtype}
    attrs = {key: OF_NUMPY[dtype] for key, dtype in dtypes.items()} | {"shared_name": name}
    return scope.emit("HashTableV2", [], attrs, name)[0]


def shapes_of(tensors: Iterable[Any]) -> list[TensorShape]:
    return [TensorShape.of(tensor.dims) for tensor in tensors]


def node_name(text: str) -> str:
    return re.sub(r"^[^A-Za-z0-9]+|[^A-Za-z0-9_./-]", "", text) or "unnamed"


def _holds(wide: Any, narrow: Any) -> bool:
    if narrow is dtypes.string or wide is narrow:
        return False
    return bool(np.can_cast(narrow.numpy, wide.numpy)) and not (
        narrow.is_inexact and wide.is_integer
    )
