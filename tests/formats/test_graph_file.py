"""Every op survives being saved, under an identifier that stays the same."""

import inspect
import json
from pathlib import Path

import pytest

import eagerflow as tf
from eagerflow._src.core.op import REGISTRY, Op
from eagerflow._src.core.registry import op_named
from eagerflow._src.core.subgraph import replay_body
from eagerflow._src.formats.graph_file import GraphDecoder, GraphEncoder, saved_op
from tests.modes import assert_agree, eager, gradient_of
from tests.ops.table import Draw, all_rows

RELEASED = Path(__file__).parents[1] / "fixtures" / "eagerflow" / "op_identifiers.txt"


def test_released_identifiers_still_name_their_ops():
    """Saved models hold these. Add new ones to the file, and never remove one."""
    identifiers = RELEASED.read_text().split()
    assert len({saved_op(identifier) for identifier in identifiers}) == len(identifiers)


def test_an_identifier_cannot_be_taken_twice():
    with pytest.raises(ValueError, match="give this one a variant"):
        Op("AddV2", None, None)


def test_each_op_declares_the_attributes_that_it_takes():
    assert op_named("no such op") is None  # All are loaded now.
    for op in REGISTRY.values():
        parameters = inspect.signature(op.impl).parameters.values()
        assert {p.name for p in parameters if p.kind is p.KEYWORD_ONLY} <= set(op.attributes), op


@pytest.mark.parametrize(
    ("attrs", "cause"),
    [({"axis": "0"}, "'axis' of Cumsum cannot be '0'"), ({"reverse": [1]}, "'reverse' of Cumsum")],
)
def test_an_attribute_of_the_wrong_kind_is_refused(attrs, cause):
    encoded = GraphEncoder().body(tf.function(tf.cumsum).get_concrete_function(tf.ones(2)).body)
    encoded["nodes"][0]["attrs"] |= attrs
    with pytest.raises(ValueError, match=cause):
        GraphDecoder(int, int).body(encoded)


@pytest.mark.parametrize("row", all_rows(), ids=lambda row: row.name)
def test_a_row_and_its_gradient_give_the_same_after_saving(row):
    function = gradient_of(row.function) if row.differentiable else row.function
    inputs = row.inputs(Draw(0, row.dtypes[0], largest=4))

    def through_json(*tensors):
        traced = tf.function(function, autograph=False).get_concrete_function(*tensors)
        encoder = GraphEncoder()
        text = json.dumps(encoder.body(traced.body))
        decoder = GraphDecoder(encoder.arrays.__getitem__, list(encoder.slots).__getitem__)
        return traced._packed(replay_body(decoder.body(json.loads(text)), tensors))

    assert_agree(eager(through_json, *inputs), eager(function, *inputs))
