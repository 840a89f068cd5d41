"""eagerflow's engines compute the same losses, on small versions of each workload."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks import changing_shapes, worker, workloads


def language_model(dtype="float32", tokens=6):
    return workloads.gpt2(2, tokens, dtype, blocks=1, words=11, width=8, heads=2)


def losses_of(engine, workload):
    step = worker.step_of(engine, workload)
    return [step() for _ in range(3)]


def test_batches_differ_and_keep_each_label_with_its_input():
    batches = workloads.linreg(20).batches(3)
    assert len({x.tobytes() for x, _ in batches}) == 3
    for x, y in batches:
        np.testing.assert_array_equal(y, 2 * x + 1)


@pytest.mark.parametrize("engine", ["function", "Session", "eager v1"])
@pytest.mark.parametrize("optimizer", ["sgd", "adam", "rmsprop"])
def test_each_interface_has_the_same_optimizer(engine, optimizer):
    workload = workloads.dense([5, 7, 10], 6, optimizer, 0.05, activation="tanh")
    expected = losses_of("eager", workload)
    assert losses_of(engine, workload) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("workload", "tolerance"),
    [
        (replace(language_model(), rate=0.01), 1e-4),
        (replace(language_model("bfloat16"), rate=0.01), 1e-2),
        (workloads.resnet50(4, "float32", side=16, depths=(1, 1)), 1e-4),
    ],
    ids=["gpt2", "gpt2-bfloat16", "resnet50"],
)
def test_keras_layers_make_the_same_model(workload, tolerance):
    expected = losses_of("eager", workload)
    assert losses_of("Keras", workload) == pytest.approx(expected, rel=tolerance)


@pytest.mark.parametrize("engine", ["signature", "function", "Session"])
@pytest.mark.parametrize("case", ["lengths", "masked", "decode"])
def test_changing_shapes_give_what_eager_steps_give(case, engine):
    model, steps_of = language_model(tokens=60), getattr(changing_shapes, case)
    expected = [step() for step in steps_of("eager", model)[:3]]
    assert [step() for step in steps_of(engine, model)[:3]] == pytest.approx(expected, rel=1e-4)
