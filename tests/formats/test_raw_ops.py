"""`raw_ops` has each type of the table. Expected values are TensorFlow's."""

import inspect

import numpy as np
import pytest

import eagerflow as tf
from eagerflow._src.formats.tensorflow_types.definitions import definition_of
from eagerflow._src.formats.tensorflow_types.rows import function_named
from eagerflow._src.formats.tensorflow_types.table import TYPES
from tests.formats.raw_cases import CASES, RECORD, results
from tests.modes import MODES, assert_agree

raw = tf.raw_ops


@pytest.mark.parametrize("type", TYPES)
def test_a_row_fits_its_definition(type):
    row, definition = TYPES[type], definition_of(type)
    assert getattr(raw, type).__name__ in dir(raw)
    attrs = dict.fromkeys(definition.kinds.keys() & {*row.honoured, "wanted"})
    attrs |= {"wanted": None} if "wanted" in row.parameters else {}
    inspect.signature(row.build).bind(
        *[None] * (len(definition.inputs) + ("graph" in row.parameters)), **attrs
    )
    if inspect.isfunction(row.build) and row.build.__qualname__.startswith("calls."):
        function = function_named(inspect.getclosurevars(row.build).nonlocals["function"])
        inspect.signature(function).bind(*[None] * (len(definition.inputs) + len(row.honoured)))
        assert set(row.honoured) <= definition.kinds.keys()


@pytest.mark.parametrize("mode", MODES.values())
def test_inputs_and_attributes_go_by_name(mode):
    def function(x):
        top = raw.TopKV2(input=x, k=1)
        halves = raw.Split(axis=1, value=x, num_split=2)
        return [top.values, top.indices, raw.Mul(x=2, y=raw.ConcatV2(values=halves[::-1], axis=1))]

    expected = [np.float32([[3]]), np.int32([[1]]), np.float32([[6, 2]])]
    assert_agree(mode(function, np.float32([[1, 3]])), expected)


def test_gradients_variables_tables_and_lists():
    v = tf.Variable([1.0, 2.0])
    assert raw.AssignAddVariableOp(resource=v, value=[1.0, 1.0]) is None
    with tf.GradientTape() as tape:
        y = raw.Square(x=raw.ReadVariableOp(resource=v, dtype=tf.float32))
    assert tape.gradient(y, v).numpy().tolist() == [4, 6]
    table = raw.HashTableV2(key_dtype=tf.string, value_dtype=tf.int32)
    raw.LookupTableImportV2(table_handle=table, keys=["a"], values=[7])
    found = raw.LookupTableFindV2(table_handle=table, keys=["b", "a"], default_value=-1)
    assert found.numpy().tolist() == [-1, 7]
    items = raw.TensorListFromTensor(tensor=[1, 2], element_shape=[])
    items = raw.TensorListPushBack(input_handle=items, tensor=3)
    stacked = raw.TensorListStack(input_handle=items, element_shape=[], element_dtype=tf.int32)
    assert stacked.numpy().tolist() == [1, 2, 3]


@pytest.mark.parametrize("mode", MODES.values())
def test_control_flow_takes_functions(mode):
    def function(x):
        (y,) = raw.While(input=[x], cond=lambda x: x < 10, body=lambda x: x * 2)
        branches = {"then_branch": lambda x: -x, "else_branch": lambda x: x}
        return raw.If(cond=y > 0, input=[y], Tout=[tf.int32], **branches)

    assert mode(function, np.int32(3)) == [-12]


def test_mistakes_are_named():
    with pytest.raises(TypeError, match="only keyword"):
        raw.Neg(1)
    with pytest.raises(TypeError, match="'y'"):
        raw.AddV2(x=1)
    with pytest.raises(ValueError, match=r"GatherNd.*'IGNORE'"):
        raw.GatherNd(params=[1], indices=[0], bad_indices_policy="IGNORE")
    with pytest.raises(AttributeError, match=r"nearest is tf\.raw_ops\.MatMul"):
        raw.MatMull  # noqa: B018


@pytest.mark.parametrize("number", range(len(CASES)), ids=[case[0] for case in CASES])
def test_a_type_gives_what_tensorflow_recorded(number):
    with np.load(RECORD) as recorded:
        expected = [recorded[key] for key in recorded if key.startswith(f"{number}_")]
    assert_agree(results(tf, *CASES[number]), expected)
