"""The table's rows for a graph's structure, its control flow, lists, variables and tables."""

from __future__ import annotations

from typing import Any

import eagerflow as tf
from eagerflow._src.core.variable import Variable
from eagerflow._src.formats.attributes import HandleType
from eagerflow._src.formats.tensorflow_types import building_control as control
from eagerflow._src.formats.tensorflow_types import building_lists as lists
from eagerflow._src.formats.tensorflow_types import building_state as state
from eagerflow._src.formats.tensorflow_types import writing
from eagerflow._src.formats.tensorflow_types.building_lists import Items, by_flow
from eagerflow._src.formats.tensorflow_types.rows import (
    Builder,
    Form,
    Row,
    UnsupportedNodeError,
    calls,
)
from eagerflow._src.ops.arrays import variable_updates as updates

# TensorFlow 1's control flow. `formats/plans/frames.py` turns it into branches and loops.
FRAME_TYPES = {
    f"{kind}{type}": type
    for type in ("Switch", "Merge", "Enter", "Exit", "NextIteration")
    for kind in ("", "Ref")
} | {"LoopCond": "LoopCond"}
_COMBINES = {"Update": None, "Add": "add", "Sub": "sub", "Max": "max", "Min": "min"}
_CALL = Row(
    lambda inputs, *, f, wanted: f(inputs, wanted), hints="Tout config config_proto executor_type"
)
_BRANCHES = "Tout output_shapes"
_TABLE = "use_node_name_sharing"
_ARRAY = "clear_after_read identical_element_shapes tensor_array_name"


def _passed_on(target: Any, *, T: Any = None) -> Any:
    """A handle stays one. A variable of the first kind is read."""
    is_read = isinstance(target, Variable) and T is not HandleType.resource
    return target.read() if is_read else target


def _printed(x: Any, message: str, data: list[Any], summarize: int) -> Any:
    tf.print(message, *data, summarize=summarize)
    return x


def _refusing(reason: str) -> Builder:
    def build(*inputs: Any, **attrs: Any) -> None:
        raise UnsupportedNodeError(reason)

    return build


def _updates() -> dict[str, Row]:
    rows = {}
    for op in (updates.ASSIGN_ADD, updates.ASSIGN_SUB):
        rows[op.name] = Row(state.update(op), writing.assignment, hints="use_locking")
        rows[f"{op.name}VariableOp"] = Row(state.update(op))
    for name, combine in (_COMBINES | {"Mul": "mul", "Div": "div"}).items():
        by_rows = state.update(updates.SCATTER_UPDATE, combine=combine, axis=0, batch_dims=0)
        by_coordinates = state.update(updates.SCATTER_ND_UPDATE, combine=combine, batch_dims=0)
        for kind in ("", "Resource"):
            rows[f"{kind}Scatter{name}"] = Row(by_rows, hints="use_locking")
            if name in _COMBINES:
                rows[f"{kind}ScatterNd{name}"] = Row(by_coordinates, hints="use_locking")
    return rows


STATE_TYPES: dict[str, Row] = {
    # The graph's structure.
    "Assert": Row(lambda condition, data, *, summarize: tf.Assert(condition, data, summarize)),
    "Const": Row(lambda graph, *, value: graph.constant(value), writing.constant, hints="dtype"),
    "Identity": Row(_passed_on, writing.identity, "Identity ReadVariableOp"),
    "IdentityN": Row(lambda variables: variables),
    "NoOp": Row(lambda: None, lambda n: Form({}, {})),
    "Placeholder": Row(
        lambda graph, *, dtype, shape: graph.placeholder(dtype, shape), writing.shaped
    ),
    "PlaceholderWithDefault": Row(
        lambda graph, x, *, shape: graph.placeholder_with_default(x, shape), writing.shaped
    ),
    "Print": Row(lambda x, data, *, message, summarize: _printed(x, message, data, summarize)),
    "RefIdentity": Row(lambda target: target),
    # Control flow.
    **dict.fromkeys(
        FRAME_TYPES,
        Row(
            _refusing("it works only in an imported graph; use cond or while_loop"),
            hints="parallel_iterations",
            takes=("frame_name", "is_constant"),
        ),
    ),
    **dict.fromkeys(["PartitionedCall", "StatefulPartitionedCall"], _CALL),
    **dict.fromkeys(["If", "StatelessIf"], Row(control.conditional, hints=_BRANCHES)),
    **dict.fromkeys(["Case", "StatelessCase"], Row(control.case, hints=_BRANCHES)),
    **dict.fromkeys(["While", "StatelessWhile"], Row(control.loop, hints="parallel_iterations")),
    "OptionalFromValue": Row(control.Optional.of),
    "OptionalGetValue": Row(control.Optional.values),
    "OptionalNone": Row(lambda: control.Optional({})),
    # Lists.
    "AddN": Row(lists.total),
    "ZerosLike": Row(lists.zeros_like),
    "EmptyTensorList": Row(lists.empty),
    "TensorListConcatV2": Row(lambda x, shape, leading: x.concat(), hints="element_dtype"),
    "TensorListElementShape": Row(Items.item_shape),
    "TensorListFromTensor": Row(lists.from_tensor),
    "TensorListGather": Row(Items.gather, hints="element_dtype"),
    "TensorListGetItem": Row(Items.read, hints="element_dtype"),
    "TensorListLength": Row(Items.length),
    "TensorListPopBack": Row(Items.pop, hints="element_dtype"),
    "TensorListPushBack": Row(Items.push),
    "TensorListReserve": Row(lists.reserved),
    "TensorListResize": Row(Items.resized),
    "TensorListScatter": Row(lists.scattered),
    "TensorListScatterIntoExistingList": Row(lambda x, rows, at: x.scatter(rows, at, grows=True)),
    "TensorListScatterV2": Row(lists.scattered),
    "TensorListSetItem": Row(
        lambda x, at, item, *, resize_if_index_out_of_bounds: x.write(
            at, item, resize_if_index_out_of_bounds
        )
    ),
    "TensorListStack": Row(Items.stack, hints="element_dtype"),
    "TensorArrayCloseV3": Row(lambda handle: None),
    "TensorArrayConcatV3": Row(by_flow(Items.concat), hints="dtype element_shape_except0"),
    "TensorArrayGatherV3": Row(by_flow(Items.gather), hints="dtype", takes=("element_shape",)),
    "TensorArrayReadV3": Row(by_flow(Items.read), hints="dtype"),
    "TensorArrayScatterV3": Row(lambda handle, at, rows, flow: flow.scatter(rows, at)),
    "TensorArraySizeV3": Row(by_flow(Items.length)),
    "TensorArrayV3": Row(lists.array, hints=_ARRAY),
    "TensorArrayWriteV3": Row(by_flow(Items.write)),
    # Variables.
    **_updates(),
    "Assign": Row(state.assign, writing.assignment, hints="use_locking"),
    "AssignVariableOp": Row(state.assign_resource),
    "DisableCopyOnRead": Row(lambda target: None),
    "DestroyResourceOp": Row(state.destroy),
    "IsVariableInitialized": Row(lambda graph, target: graph.is_initialized(target)),
    "ReadVariableOp": Row(lambda x: x, writing.read, hints="dtype"),
    "ResourceGather": Row(
        lambda x, at, *, batch_dims: tf.gather(x, at, batch_dims=batch_dims),
        hints="dtype validate_indices",
    ),
    "ResourceGatherNd": calls("gather_nd", hints="dtype"),
    "ResourceStridedSliceAssign": Row(state.assign_slice, takes=writing.SLICE_MASKS),
    "RngReadAndSkip": Row(state.read_and_skip),
    "StridedSliceAssign": Row(state.assign_slice, takes=writing.SLICE_MASKS),
    "VarHandleOp": Row(state.variable(knows_scalars=True), hints="allowed_devices debug_name"),
    "VarIsInitializedOp": Row(lambda graph, target: graph.is_initialized(target)),
    "Variable": Row(state.variable(knows_scalars=False)),
    "VariableShape": calls("shape", "out_type"),
    "VariableV2": Row(state.variable(knows_scalars=True), writing.variable),
    # Tables, and a saved model's files.
    **dict.fromkeys(
        ["HashTable", "HashTableV2", "AnonymousHashTable"],
        Row(state.table(state.Table), hints=_TABLE),
    ),
    **dict.fromkeys(
        ["MutableHashTableV2", "AnonymousMutableHashTable"],
        Row(state.table(state.MutableTable), hints=_TABLE),
    ),
    **dict.fromkeys(
        ["InitializeTable", "InitializeTableV2", "LookupTableImportV2"],
        Row(lambda table, keys, values: table.fill(keys, values)),
    ),
    **{f"InitializeTableFromTextFile{v}": Row(state.fill_from_file) for v in ("", "V2")},
    **{f"LookupTableFind{version}": Row(state.Table.find) for version in ("", "V2")},
    **{
        f"LookupTableSize{version}": Row(lambda table: tf.size(table.export()[0], tf.int64))
        for version in ("", "V2")
    },
    "LookupTableExportV2": Row(state.Table.export, hints="Tkeys Tvalues"),
    "LookupTableInsertV2": Row(state.MutableTable.insert),
    "LookupTableRemoveV2": Row(state.MutableTable.remove),
    "ReadFile": Row(state.read_file),
    "SaveV2": Row(_refusing("a graph cannot write files; use Saver or Checkpoint")),
    "RestoreV2": Row(state.restore, hints="dtypes"),
}
