"""A traced function gives what the undecorated one would, whatever Python state has changed."""

import argparse
import collections
import dataclasses
import gc
import random
import sys
import types
import weakref

import numpy as np
import pytest

import eagerflow as tf

ONE = np.float32(1)
SCALE = 2.0


def follows(function, *changes, traces=None, args=(ONE,), **options):
    """After each change, in the interpreter and then in native code, both forms agree."""
    traced = tf.function(function, **options)
    for change in (lambda: None, *changes):
        change()
        expected = np.asarray(function(*map(tf.constant, args)))
        for _ in range(4):
            np.testing.assert_allclose(traced(*map(tf.constant, args)), expected, rtol=1e-6)
    assert traced.experimental_get_tracing_count() == (traces or len(changes) + 1)


def scaled(x):
    return x * SCALE


@pytest.mark.parametrize("autograph", [True, False])
def test_a_global_of_a_called_function(monkeypatch, autograph):
    changes = [lambda v=v: monkeypatch.setitem(globals(), "SCALE", v) for v in (3.0, 2.0)]
    follows(lambda x: scaled(x) + 1, *changes, traces=2, autograph=autograph)


def test_a_redefined_function_and_method(monkeypatch):
    class Model:
        def run(self, x):
            return scaled(x)

    model = Model()
    follows(
        lambda x: model.run(x),
        lambda: monkeypatch.setitem(globals(), "scaled", lambda x: x * 7),
        lambda: setattr(Model, "run", lambda self, x: -x),
    )


def test_closure_cells_of_the_function_and_of_one_that_it_calls():
    def counter():
        count = 1.0

        def bump():
            nonlocal count
            count += 1

        return lambda x: x * count, bump

    (inner, bump), shift = counter(), 0.0

    def move():
        nonlocal shift
        shift = 5.0

    def function(x):
        if x > 0:
            x = x + shift
        return inner(x)

    follows(function, bump, move)


@dataclasses.dataclass(slots=True)
class Slotted:
    rate: float = 1.0


@pytest.mark.parametrize(
    "kind", [types.SimpleNamespace, argparse.Namespace, Slotted, type("Plain", (), {})]
)
def test_chains_of_attributes_and_keys(kind):
    inner = kind()
    inner.rate = 1.0
    config = {"parts": [inner], "other": 0}
    follows(
        lambda x: x * config["parts"][0].rate,
        lambda: setattr(inner, "rate", 2.0),
        lambda: config.update(other=1),
        lambda: config.update(parts=[Slotted(5.0)]),
        traces=3,
    )


def test_objects_reached_through_loops_properties_and_getattr():
    class Layer:
        gain = 1.0

    class Model:
        def __init__(self):
            self.layers, self._options, self.bias = [Layer(), Layer()], Slotted(), 0.0

        @property
        def options(self):
            return self._options

        def __call__(self, x):
            for layer in self.layers:
                x = x * layer.gain
            total = sum([layer.gain for layer in self.layers])
            return x * self.options.rate + total + getattr(self, "bias", 0.0)

    model = Model()
    follows(
        model,
        lambda: setattr(model.layers[1], "gain", 3.0),
        lambda: setattr(Layer, "gain", 2.0),
        lambda: model.layers.append(Layer()),
        lambda: setattr(model._options, "rate", 0.5),
        lambda: setattr(model, "bias", 4.0),
    )


@pytest.mark.parametrize("size", [3, 300])
def test_containers_that_are_used_whole(size):
    rows, table = [[1.0]] * size, collections.defaultdict(float, a=1.0)
    follows(
        lambda x: x * tf.reduce_sum(rows) + sum(table.values()),
        lambda: rows[0].__setitem__(0, 2.0),
        lambda: rows.append([4.0]),
        lambda: table.update(b=2.0),
    )


def test_an_attribute_of_an_argument():
    options, traced = Slotted(), tf.function(lambda x, options: x * options.rate)
    for options.rate in (1.0, 2.0, 2.0, 3.0):
        assert traced(ONE, options) == options.rate


def test_a_nested_function_passes_its_guards_on():
    box = Slotted()
    inner = tf.function(lambda x: x * box.rate)
    inner(ONE)
    follows(lambda x: inner(x) + 1, lambda: setattr(box, "rate", 3.0))


def test_a_replaced_tensor_is_a_hidden_input():
    box = Slotted(tf.constant([1.0, 2.0]))
    values = [3.0, 4.0], [5.0, 6.0], [1.0, 2.0, 3.0]
    changes = [lambda v=v: setattr(box, "rate", tf.constant(v)) for v in values]
    follows(lambda x: x * box.rate, *changes, traces=2)
    assert type(box.rate) is type(tf.constant(1))


def test_a_gradient_reaches_the_tensor_that_is_captured_now():
    box = Slotted()
    traced = tf.function(lambda: box.rate * box.rate)
    for value in (2.0, 3.0):
        box.rate = tf.constant(value)
        with tf.GradientTape() as tape:
            tape.watch(box.rate)
            result = traced()
        assert tape.gradient(result, box.rate) == 2 * value
        assert traced.get_concrete_function()() == value * value


@pytest.mark.parametrize(
    "use",
    [
        lambda x, n: x * int(n) + tf.cast(n, tf.float32),
        lambda x, n: tf.ones([n * 2]) * x,
        lambda x, n: tf.ones([n + 1, tf.cast(x, tf.int32)]),
        lambda x, n: tf.cond(x > 0, lambda: n + 1, lambda: n) + n,
        lambda x, n: tf.function(lambda: tf.ones([n]))() * tf.cast(n, tf.float32),
    ],
)
def test_a_tensor_whose_value_shaped_the_graph_is_not_just_fed(use):
    box, traced = Slotted(), tf.function(lambda x: use(x, box.rate))
    for size in (2, 3, 4):
        box.rate = tf.constant(size)
        np.testing.assert_array_equal(traced(ONE), use(tf.constant(ONE), box.rate))


def test_one_tensor_under_two_names():
    box = types.SimpleNamespace()
    box.a = box.b = tf.constant(1.0)
    follows(lambda x: box.a * 10 + box.b, lambda: setattr(box, "b", tf.constant(2.0)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_an_array_that_is_only_an_operand_is_a_hidden_input(dtype):
    box = Slotted(np.ones(3, dtype))
    changes = lambda: box.rate.fill(2), lambda: setattr(box, "rate", np.arange(3, dtype=dtype))
    follows(lambda x: x * box.rate + box.rate.shape[0], *changes, traces=1)


@pytest.mark.parametrize(
    "use", [lambda x, a: x * a + a.sum(), lambda x, a: x * (a * 2), lambda x, a: x * a[0]]
)
def test_other_arrays_are_compared_by_content(use):
    array = np.ones(3, np.float32)
    follows(lambda x: use(x, array), lambda: array.fill(2))


def test_results_do_not_share_memory_with_a_captured_array(tier):
    array = np.ones(3, np.float32)
    traced = tf.function(lambda: tf.reshape(array, [3, 1]))
    results = [traced() for _ in range(3)]
    array.fill(0)
    assert [float(tf.reduce_sum(t)) for t in (*results, traced())] == [3, 3, 3, 0]


def test_optimizer_settings():
    def train(wrap):
        w, optimizer = tf.Variable(1.0), tf.optimizers.SGD(0.1, momentum=0.5)
        step = wrap(lambda: optimizer.apply_gradients([(w * 2, w)]))
        for name, value in [("momentum", 0.5), ("momentum", 0.9), ("clipvalue", 0.01)]:
            setattr(optimizer, name, value)
            for _ in range(3):
                step()
        return float(w)

    assert train(tf.function) == pytest.approx(train(lambda step: step), rel=1e-5)


def test_what_the_trace_changes_or_never_reads_is_not_guarded():
    log, box, count, step = [], types.SimpleNamespace(traces=0), 0, 0

    def function(x, mode):
        nonlocal count
        count += 1
        box.traces += 1
        box.mode = mode
        log.append(box.mode)
        if mode == "debug":
            print(step)
        return x

    traced = tf.function(function)
    for step in range(6):
        traced(ONE, "train" if step % 2 else "test")
        log.clear()
    assert count == box.traces == 2


def test_a_variable_that_is_both_captured_and_passed():
    v, other = tf.Variable(1.0), tf.Variable(10.0)
    traced = tf.function(lambda target: target.assign_add(1.0) + v)
    assert [float(traced(target)) for target in (v, other, v)] == [4, 13, 6]


def test_code_without_source_is_guarded():
    names = {"scale": 2.0}
    exec("def function(x): return x * scale", names)
    follows(names["function"], lambda: names.update(scale=3.0))


def test_the_cache_is_bounded_and_one_warning_names_the_argument():
    traced = tf.function(lambda x, rate: x * rate)
    with pytest.warns(UserWarning, match=r"`rate` was 11\.0 and is now 12\.0") as caught:
        for number in range(300):
            assert traced(ONE, float(number)) == number
    assert len(caught) == 1
    assert len(traced.concrete_functions()) <= 256


def test_one_warning_names_the_state_that_keeps_changing():
    box = Slotted()
    traced = tf.function(lambda: tf.constant(box.rate))
    with pytest.warns(UserWarning, match=r"`box.rate` was 11 and is now 12") as caught:
        for box.rate in range(40):
            assert traced() == box.rate
    assert len(caught) == 1
    assert len(traced.concrete_functions()) <= 8


def test_deleting_a_function_or_an_instance_frees_it():
    class Model(tf.Module):
        def __init__(self):
            self.w, self.parts = tf.Variable(1.0), [self]
            self.act = lambda x: x * self.w

        @tf.function
        def run(self, x):
            return self.act(x) + len(self.parts)

    model, traced = Model(), tf.function(lambda x: x + 1)
    for _ in range(3):
        model.run(ONE), traced(ONE)
    alive = list(map(weakref.ref, (model, model.w, traced.get_concrete_function(ONE).graph)))
    del model, traced
    gc.collect(), gc.collect()
    assert [reference() for reference in alive] == [None] * 3


GENERATOR = np.random.default_rng(0)


@pytest.mark.parametrize(
    "draw", [lambda: np.random.rand(), lambda: random.random(), lambda: GENERATOR.normal()]
)
def test_a_python_random_draw_warns(draw):
    with pytest.warns(UserWarning, match="reuse this random draw") as caught:
        tf.function(lambda: draw())()
    assert (caught[0].filename, caught[0].lineno) == (__file__, draw.__code__.co_firstlineno)


def test_a_random_initial_value_does_not_warn():
    made = []

    @tf.function
    def read():
        if not made:
            made.append(tf.Variable(np.random.rand()))
        return made[0] + 0

    assert read() == read()


def test_another_tracer_still_sees_the_lines():
    lines, previous = [], sys.gettrace()

    def tracer(frame, event, _):
        lines.append((frame.f_code.co_name, event))
        return tracer if frame.f_code.co_name == "scaled" else None

    sys.settrace(tracer)
    try:
        tf.function(scaled)(ONE)
        assert sys.gettrace() is tracer
    finally:
        sys.settrace(previous)
    assert ("scaled", "line") in lines


def test_an_object_that_is_also_reached_through_a_temporary_one():
    class Box:
        rate = 1.0

    def function(x):
        wrapper = Box()
        wrapper.__dict__.update(inner=box)
        return x * wrapper.inner.rate

    box = Box()
    follows(function, lambda: setattr(box, "rate", 2.0))


def test_a_comprehension_that_reuses_the_name_of_a_loop_variable():
    first, second, third = Slotted(1.0), Slotted(2.0), Slotted(3.0)

    def model(x):
        for part in (1.0, 2.0):
            x = x * part
        rates = [part.rate for part in (first,)], {part.rate for part in (second,)}
        named = {"third": part.rate for part in (third,)}  # noqa: B035
        return x * part + sum(rates[0]) * sum(rates[1]) + named["third"]

    follows(
        model, *[lambda part=part: setattr(part, "rate", 7.0) for part in (first, second, third)]
    )
