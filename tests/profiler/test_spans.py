"""What shows in a profile, and that looking changes nothing."""

import numpy as np
import pytest

import eagerflow as tf
from eagerflow._src.compiler.segment import Segment
from eagerflow._src.core.settings import settings
from eagerflow.compat import v1
from tests.profiles import is_inside, of, profiled, sources


def test_a_function_is_traced_interpreted_compiled_and_then_native(tmp_path):
    @tf.function
    def step(x):
        with tf.name_scope("block"):
            return x @ x

    x = tf.ones([8, 8])
    with profiled(tmp_path) as events:
        step(x), step(x), step(x)
    order = [event["cat"] for event in events if event["ph"] == "X"]
    assert list(dict.fromkeys(order)) == ["trace", "interpreted", "compile", "kernel"]
    products = [e["args"] for e in of(events, "kernel") if "multiply_adds" in e["args"]]
    found = [(args["source"], args["scope"], args["multiply_adds"]) for args in products]
    assert found == [("return x @ x", "block", 512)] * 2


def test_results_and_tiers_are_the_same_under_the_profiler(tmp_path, monkeypatch):
    interpreted, interpret = [], Segment._interpret
    monkeypatch.setattr(Segment, "_interpret", lambda *a: interpreted.append(1) or interpret(*a))

    def train():
        tf.random.set_seed(1)
        w, optimizer = tf.Variable(tf.random.normal([16, 16])), tf.optimizers.Adam()

        @tf.function
        def step():
            with tf.GradientTape() as tape:
                loss = tf.reduce_sum(tf.tanh(tf.random.normal([4, 16]) @ w))
            optimizer.apply([tape.gradient(loss, w)], [w])
            return loss

        interpreted.clear()
        return [(float(step()), len(interpreted)) for _ in range(5)], w.numpy().tolist()

    with profiled(tmp_path):
        watched = train()
    assert watched == train()


def test_a_warm_function_shows_only_while_the_profiler_is_on(tmp_path):
    step, x = tf.function(lambda x: x * 2), tf.ones(4)
    for number in range(2):
        assert [step(x).numpy()[0] for _ in range(3)] == [2] * 3
        with profiled(tmp_path / str(number)) as events:
            step(x), step(x)
        assert [event["cat"] for event in events if event["ph"] == "X"] == ["kernel"] * 2


@pytest.mark.parametrize(("tier", "category"), [("never", "eager"), ("always", "kernel")])
def test_an_eager_backward_pass_names_the_forward_line(tier, category, tmp_path):
    settings.tier, w = tier, tf.Variable(tf.ones([7, 13]))
    with profiled(tmp_path) as events:
        for _ in range(3):
            with tf.GradientTape() as tape:
                y = tf.sinh(w)
            tape.gradient(y, w)
    found = {(e["args"].get("gradient_of"), e["args"].get("source")) for e in of(events, category)}
    assert ("Sinh", "y = tf.sinh(w)") in found


def test_a_warm_backward_pass_stays_compiled(tmp_path):
    settings.tier, w = "always", tf.Variable(tf.ones([7, 17]))

    def gradient():
        with tf.GradientTape() as tape:
            y = tf.sinh(w)
        return tape.gradient(y, w)

    gradient(), gradient(), gradient()
    with profiled(tmp_path) as events:
        gradient()
    assert sources(events, "kernel") == {"return tape.gradient(y, w)"}
    assert not of(events, "compile")


def test_a_warm_eager_update_shows_at_its_line(tmp_path):
    w, optimizer, gradient = tf.Variable(tf.ones(5)), tf.optimizers.Adam(), tf.ones(5)

    def update():
        optimizer.apply_gradients([(gradient, w)])

    update(), update(), update()
    with profiled(tmp_path) as events:
        update()
    assert sources(events, "kernel") == {"optimizer.apply_gradients([(gradient, w)])"}


@pytest.mark.parametrize("is_traced", [False, True])
def test_each_wait_for_data_is_a_span(is_traced, tmp_path):
    def total(dataset):
        result = tf.constant(0, tf.int64)
        for x in dataset:
            result += x
        return result

    with profiled(tmp_path) as events:
        assert (tf.function(total) if is_traced else total)(tf.data.Dataset.range(3)) == 3
    assert len(of(events, "data")) == 4  # The last one finds the end.
    readers = [e for e in events if e.get("args", {}).get("source") == "for x in dataset:"]
    assert all(any(is_inside(wait, reader) for reader in readers) for wait in of(events, "data"))


def test_a_sessions_runs_hold_their_kernels(tmp_path):
    with v1.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [2])
        y = tf.exp(x, name="y")
        feeds = {x: np.zeros(2, np.float32)}
        session.run(y, feeds), session.run(y, feeds)
        with profiled(tmp_path) as events:
            assert session.run(y, feeds).tolist() == [1, 1]
    (run,), (kernel,) = of(events, "session"), of(events, "kernel")
    assert (run["name"], run["args"]["fetches"]) == ("Session.run", "y:0")
    assert kernel["args"]["source"] == 'y = tf.exp(x, name="y")'
    assert is_inside(kernel, run)
