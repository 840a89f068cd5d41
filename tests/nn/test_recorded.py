"""`nn` and `image` give TensorFlow's values, in every mode."""

import json

import numpy as np
import pytest

import eagerflow as tf
from tests.modes import MODES, assert_agree
from tests.nn.recorded_cases import RECORD, all_cases

CASES, RECORDED = all_cases(tf), json.loads(RECORD.read_text())


@pytest.mark.parametrize("case", CASES, ids=[case[0] for case in CASES])
def test_the_result_is_tensorflows(case):
    name, function, *arguments = case
    expected = [np.array(text.split(), dtype).reshape(dims) for dtype, dims, text in RECORDED[name]]
    for mode in ("eager", "compiled", "session"):
        assert_agree(MODES[mode](function, *arguments), expected)
