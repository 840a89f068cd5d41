"""Every op survives being saved, under an identifier that stays the same."""

import json
from pathlib import Path

import pytest

import eagerflow as tf
from eagerflow._src.core.subgraph import replay_body
from eagerflow._src.formats.graph_file import GraphDecoder, GraphEncoder
from eagerflow._src.formats.op_identifiers import op_table
from eagerflow._src.saving.model_files import OP_PACKAGES
from tests.modes import assert_agree, eager, gradient_of
from tests.ops.table import Draw, all_rows

OPS = op_table(*OP_PACKAGES)
RELEASED = Path(__file__).parents[1] / "fixtures" / "eagerflow" / "op_identifiers.txt"


def test_released_identifiers_still_name_their_ops():
    """Saved models hold these. Add new ones to the file, and never remove one."""
    identifiers = RELEASED.read_text().split()
    assert len({OPS.op(identifier) for identifier in identifiers}) == len(identifiers)


def test_each_op_has_an_identifier_of_its_own():
    assert [OPS.op(OPS.identifier(op)) for op in OPS] == list(OPS)


@pytest.mark.parametrize("row", all_rows(), ids=lambda row: row.name)
def test_a_row_and_its_gradient_give_the_same_after_saving(row):
    function = gradient_of(row.function) if row.differentiable else row.function
    inputs = row.inputs(Draw(0, row.dtypes[0], largest=4))

    def through_json(*tensors):
        traced = tf.function(function, autograph=False).get_concrete_function(*tensors)
        encoder = GraphEncoder(OPS)
        text = json.dumps(encoder.body(traced.body))
        decoder = GraphDecoder(OPS, encoder.arrays.__getitem__, list(encoder.slots).__getitem__)
        return traced._packed(replay_body(decoder.body(json.loads(text)), tensors))

    assert_agree(eager(through_json, *inputs), eager(function, *inputs))
