"""A large attention is computed a block at a time, with the values of the plain ops."""

import numpy as np
import pytest

import eagerflow as tf
from eagerflow._src.backends.cpu import attention, binding, rules
from eagerflow._src.backends.cpu.jit import host_target
from eagerflow._src.compiler.attention import FEWEST_SCORES
from eagerflow._src.core.dispatch import spec_of
from eagerflow._src.core.subgraph import FunctionGraph
from tests.backends.test_whole_ops import LOOKALIKES, SPELLINGS, with_gradients
from tests.compiler.fenced import run_fenced
from tests.modes import assert_agree, compiled, eager, in_tier


def use_blocks(monkeypatch, scores):
    monkeypatch.setitem(rules.ALL_RULES, FEWEST_SCORES, 0)
    monkeypatch.setattr(attention, "_BLOCK_SCORES", scores)


def operands(shape, dtype=np.float32):
    return list(np.random.default_rng(0).normal(size=(3, *shape)).astype(dtype))


@pytest.mark.parametrize("scores", [5, 80])
@pytest.mark.parametrize("name", SPELLINGS | LOOKALIKES)
def test_each_spelling_keeps_its_values_and_gradients(name, scores, monkeypatch):
    use_blocks(monkeypatch, scores)
    results = []
    for mode in (eager, compiled):
        tf.random.set_seed(1)
        results.append(
            mode(with_gradients((SPELLINGS | LOOKALIKES)[name]), *operands((2, 3, 5, 4)))
        )
    assert_agree(*results)


def causal(q, k, v):
    places = tf.range(tf.shape(q)[-2])
    scores = tf.cast(tf.matmul(q, k, transpose_b=True), tf.float32) / 4
    return tf.cast(tf.nn.softmax(tf.where(places[:, None] >= places, scores, -1e9)), v.dtype) @ v


@pytest.mark.parametrize("fence_after", [False, True])
def test_it_stays_inside_its_buffers(fence_after, monkeypatch):
    use_blocks(monkeypatch, 500)
    arrays, graph = operands((2, 3, 36, 10)), FunctionGraph()
    with graph.tracing():
        inputs = [graph.parameter(spec_of(array)) for array in arrays]
        graph.outputs = tf.nest.flatten(with_gradients(causal)(*inputs))
    got = run_fenced(graph.body(), arrays, host_target(), fence_after)
    assert_agree(got, tf.nest.flatten(eager(with_gradients(causal), *arrays)))


def test_lengths_that_change_and_bfloat16(monkeypatch):
    use_blocks(monkeypatch, 2000)
    for dtype, tolerance in [(tf.float32, 1e-5), (tf.bfloat16, 0.06)]:
        traced = tf.function(with_gradients(causal), [tf.TensorSpec([2, 3, None, 8], dtype)] * 3)
        for length in range(20, 29):
            arrays = operands((2, 3, length, 8), dtype.numpy)
            with in_tier(compiled=True):
                got = tf.nest.flatten(traced(*arrays))
            wanted = tf.nest.flatten(eager(with_gradients(causal), *arrays))
            np.testing.assert_allclose(np.float32(got), np.float32(wanted), atol=tolerance)


def test_no_matrix_of_scores_is_stored(monkeypatch):
    programs, bound = [], binding.bound
    monkeypatch.setattr(binding, "bound", lambda *a: programs.append(bound(*a)) or programs[-1])
    compiled(with_gradients(causal), *operands((2, 8, 1024, 4)))
    assert programs[0].program.layout.size < 2 * 8 * 1024**2 * 4 / 3
