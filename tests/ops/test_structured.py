"""`StructuredTensor` and `RowPartition`, against the Python lists that they stand for."""

import pytest

import eagerflow as tf
from eagerflow.experimental import RowPartition, StructuredTensor

PEOPLE = [
    {"age": 12, "pets": [{"name": b"a", "meals": [1, 2]}, {"name": b"b", "meals": []}]},
    {"age": 82, "pets": []},
    {"age": 42, "pets": [{"name": b"c", "meals": [7]}]},
]
people = StructuredTensor.from_pyval(PEOPLE)


@pytest.mark.parametrize("value", [PEOPLE, PEOPLE[0], [PEOPLE, [], PEOPLE[:1]], [{}, {}]])
def test_python_values_come_back(value):
    assert StructuredTensor.from_pyval(value).to_pyval() == value


def test_indices_pick_records_and_names_pick_fields():
    assert people[::-2].to_pyval() == PEOPLE[::-2]
    assert people[2, "pets", 0].to_pyval() == PEOPLE[2]["pets"][0]
    assert people[:, "pets", :1, "name"].to_list() == [[b"a"], [], [b"c"]]
    with pytest.raises(KeyError, match="tail"):
        people.field_value(["pets", "tail"])
    with pytest.raises(ValueError, match="cannot index"):
        people[0, 0]


def test_dense_fields_give_uniform_axes():
    grid = StructuredTensor.from_fields({"x": tf.reshape(tf.range(12), [2, 3, 2])}, [2, None])
    assert grid.shape == [2, 3]
    assert grid[:, 1].to_pyval() == [{"x": [2, 3]}, {"x": [8, 9]}]
    assert grid.merge_dims(0, 1)["x"].shape == [6, 2]


def test_axes_are_divided_and_merged():
    rows = people.partition_outer_dimension(RowPartition.from_row_lengths([1, 0, 2]))
    assert rows.to_pyval() == [PEOPLE[:1], [], PEOPLE[1:]]
    assert rows.row_partitions[0].value_rowids().numpy().tolist() == [0, 2, 2]
    assert rows.merge_dims(0, -1).to_pyval() == PEOPLE


def test_fields_are_updated_dropped_and_promoted():
    changes = {"age": None, ("pets", "meals"): lambda x: x * 2, ("pets", "name"): None}
    changed = people.with_updates(changes).promote(["pets", "meals"], "all")
    assert changed[0].to_pyval() == {"pets": [{"meals": [2, 4]}, {"meals": []}], "all": [2, 4]}


def test_fields_must_share_their_rows():
    with pytest.raises(ValueError, match="'y' of shape"):
        StructuredTensor.from_fields_and_rank({"x": [1, 2], "y": [3]}, 1)
    fields = {"x": tf.ragged.constant([[1], []]), "y": tf.ragged.constant([[], [1]])}
    with pytest.raises(tf.errors.InvalidArgumentError, match="rows differ"):
        StructuredTensor.from_fields_and_rank(fields, 2, validate=True)
    with pytest.raises(ValueError, match="same fields"):
        StructuredTensor.from_pyval([{"a": 1}, {"b": 1}])


def test_records_pass_through_functions_and_datasets():
    older = tf.function(lambda x: x.with_updates({"age": x["age"] + 1})[1:])
    for _ in range(3):
        assert older(people).to_pyval() == [x | {"age": x["age"] + 1} for x in PEOPLE[1:]]
    flat = people.with_updates({"pets": None})
    batches = tf.data.Dataset.from_tensor_slices(flat).batch(2)
    assert [x.to_pyval() for x in batches] == [flat[:2].to_pyval(), flat[2:].to_pyval()]


@pytest.mark.parametrize(
    "rows",
    [
        RowPartition.from_row_splits([0, 2, 4]),
        RowPartition.from_row_starts([0, 2], 4),
        RowPartition.from_row_limits([2, 4]),
        RowPartition.from_value_rowids([0, 0, 1, 1]),
        RowPartition.from_uniform_row_length(2, nrows=2),
    ],
)
def test_each_spelling_gives_the_same_rows(rows):
    assert (rows.row_lengths().numpy().tolist(), rows.nvals(), rows.nrows()) == ([2, 2], 4, 2)
