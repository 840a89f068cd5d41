"""Random Python programs give the same values, updates and gradients eagerly and traced."""

import os
import runpy

import numpy as np
import pytest

import eagerflow as tf
from tests.modes import in_tier
from tests.tracing.random_programs import Program

COUNT = int(os.environ.get("EAGERFLOW_RANDOM_PROGRAMS", "8"))


def with_gradients(program):
    def run(x, y, n, w, total):
        with tf.GradientTape() as tape:
            tape.watch([x, y])
            result = program(x, y, n, w, total)
        return [result, *tape.gradient(result, [x, y, w], unconnected_gradients="zero")]

    return run


@pytest.mark.parametrize("seed", range(COUNT))
def test_tracing_changes_nothing(seed, tmp_path):
    path = tmp_path / "program.py"
    path.write_text(text := Program(seed).text)
    program = runpy.run_path(str(path), {"tf": tf})["program"]
    w = tf.Variable(0.7, dtype=tf.float64)
    total = tf.Variable(0.0, False, dtype=tf.float64)
    forms = [
        with_gradients(program),
        tf.function(with_gradients(program)),
        with_gradients(tf.function(program)),
    ]
    random = np.random.default_rng(seed)
    for n in (0, 3, 1, 2):
        arguments = [*map(tf.constant, random.uniform(-1, 1, 2)), tf.constant(n), w, total]
        results = []
        for form in forms:
            total.assign(0.25)
            with in_tier(compiled=n < 3 and seed % 5 == 0):
                results.append([*map(float, form(*arguments)), float(total)])
        np.testing.assert_allclose(results[1:], [results[0]] * 2, 1e-7, 1e-9, err_msg=text)
