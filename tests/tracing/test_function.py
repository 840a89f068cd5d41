import dataclasses
import re
import sys

import numpy as np
import pytest

import eagerflow as tf
from tests.modes import gradient_of


def test_one_trace_per_signature(tier):
    traces = []
    probe = tf.function(lambda x, scale=1: traces.append(scale) or x * 2)
    for x in (
        np.float32([1]),
        tf.constant([2.0]),
        np.float32([1, 2]),
        np.int32([1]),
        np.float32([3]),
    ):
        assert probe(x).numpy().tolist() == (np.asarray(x) * 2).tolist()
    for scale in (1, 1.0, True, 0.0, -0.0, 0.0):
        probe(np.float32([1]), scale=scale)
    assert list(map(repr, traces)) == ["1", "1", "1", "1.0", "True", "0.0", "-0.0"]


def test_variables_are_made_on_the_first_call(tier):
    class Centre(tf.Module):
        mean = None

        @tf.function
        def __call__(self, x):
            if self.mean is None:
                self.mean = tf.Variable(tf.reduce_mean(x))
            return x - self.mean

    first, second = Centre(), Centre()
    results = [
        layer(np.float32(x)) for layer, x in ((first, [1, 3]), (second, [0, 8]), (first, [5, 5]))
    ]
    assert [t.numpy().tolist() for t in results] == [[-1, 1], [-4, 4], [3, 3]]
    assert len(first.variables) == 1
    with pytest.raises(ValueError, match="new variable on every call"):
        tf.function(lambda: tf.Variable(1.0) * 2)()


def test_a_random_initial_value_takes_one_draw_as_in_eager_mode(tier):
    def draws(wrap):
        tf.random.set_seed(3)
        made = []

        def step():
            made[:] = made or [tf.Variable(tf.random.uniform([]))]
            return tf.stack([made[0], tf.random.uniform([])])

        step = wrap(step)
        return [step().numpy().tolist() for _ in range(3)]

    assert draws(tf.function) == draws(lambda step: step)


def test_effects_run_in_program_order(tier):
    v = tf.Variable(1.0)

    @tf.function
    def step():
        before = v * 1
        v.assign(v * 10)
        between = v * 1
        v.assign_add(1)
        return before, between

    assert [list(map(float, step())) for _ in range(3)] == [[1, 10], [11, 110], [111, 1110]]


def test_a_tape_outside_sees_into_the_function(tier):
    w = tf.Variable(3.0)
    inner = tf.function(lambda x: x * w)
    outer = tf.function(lambda x: (first := inner(x), first * first))
    with tf.GradientTape() as tape:
        first, second = outer(tf.constant(2.0))
    assert list(map(float, tape.gradient(second, [w, first]))) == [24, 12]


def test_keywords_reach_the_right_parameters_on_every_route(tier):
    traced = tf.function(lambda b, a, *, c=1.0, **rest: b - a * c + rest.get("d", 0.0))
    one, five = tf.constant(1.0), np.float32(5)
    for _ in range(4):
        assert traced(five, one) == traced(a=one, b=five) == traced(five, a=one) == 4
        assert traced(one, five, d=five, c=one * 2) == traced(one, five, c=one * 2, d=five) == -4
        assert traced(five, one, c=3.0) == 2


def test_an_input_signature_converts_on_every_call(tier):
    traced = tf.function(lambda x: x / 2, input_signature=[tf.TensorSpec([None])])
    for value in ([1, 2], np.float64([1, 2]), np.float32([1, 2]), tf.constant([1.0, 2.0])) * 3:
        result = traced(value)
        assert (result.dtype, result.numpy().tolist()) == (tf.float32, [0.5, 1])
    with pytest.raises(TypeError, match=r"x of <lambda> must be float32\[\?\], but is int32\[1\]"):
        traced(tf.constant([1]))
    assert traced.experimental_get_tracing_count() == 1


def test_keys_tell_equal_values_of_other_types_apart():
    @dataclasses.dataclass(frozen=True)
    class Options:
        scale: object

    for wrap in (Options, lambda x: {x: None}, lambda x: frozenset([x])):
        traced = tf.function(lambda value: repr(value))
        for value in map(wrap, (1, 1.0, True, 0.0, -0.0)):
            assert traced(value).numpy().decode() == repr(value)


def test_a_concrete_function_takes_structures_and_the_names_of_specs():
    specs = {"a": tf.TensorSpec([None]), "b": [tf.TensorSpec([])]}, tf.TensorSpec([], name="shift")
    traced = tf.function(lambda pair, z: {"sum": pair["a"] * pair["b"][0] + z})
    concrete = traced.get_concrete_function(*specs)
    assert concrete({"b": [2], "a": [1, 2]}, shift=1)["sum"].numpy().tolist() == [3, 5]
    assert {"shift", "mul"} <= {node.name for node in concrete.graph.as_graph_def().node}
    with pytest.raises(TypeError, match="needs the argument z"):
        concrete({"b": [2], "a": [1, 2]})


def test_py_function_runs_once_for_a_gradient_and_has_higher_ones(tier):
    calls = []

    def cube(x):
        calls.append(float(x))
        return x * x * x

    def through(x):
        return tf.py_function(cube, [x], tf.float32)

    first = gradient_of(through)
    assert [float(tf.function(first)(np.float32(2))[0]), calls] == [12, [2]]
    assert tf.function(gradient_of(lambda x: first(x)[0]))(np.float32(3))[0] == 18


def test_numpy_function_gets_copies_and_checks_dtypes(tier):
    def spoil(array):
        array += 1
        return array

    x = tf.constant([1.0])
    assert tf.function(tf.numpy_function(Tout=tf.float32)(spoil))(x) == 2
    assert x == 1
    with pytest.raises(tf.errors.InvalidArgumentError, match="float32 where Tout has int32"):
        tf.numpy_function(spoil, [x], tf.int32)


def test_print_shows_structures_on_every_call(capsys):
    traced = tf.function(lambda x: tf.print("{x}", {"x": x}, x[0], output_stream=sys.stdout))
    traced(np.int32([1, 2])), traced(np.int32([3, 4]))
    assert capsys.readouterr().out == "{x} {'x': [1 2]} 1\n{x} {'x': [3 4]} 3\n"


def test_explain_says_what_a_function_became_and_runs_no_effects(capsys):
    v, scale = tf.Variable([1.0]), 2.0

    @tf.function
    def step(x):
        v.assign_add(tf.tanh(x * scale))
        tf.print(v)

    step.get_concrete_function(np.float32([1]))
    scale = 3.0
    text = tf.explain(step, np.float32([1]))
    for part in ("`scale` was 2.0 and is now 3.0", "Tanh(", "acts outside the graph"):
        assert part in text
    assert (float(v[0]), capsys.readouterr().err) == (1, "")


def test_functional_loops(run):
    def all_of_them(x):
        return (
            tf.map_fn(lambda row: row * 2 if row[0] > 1 else row, x),
            tf.scan(tf.add, x, reverse=True),
            tf.foldl(lambda a, b: a * 10 + b, x),
            tf.foldr(lambda a, b: a * 10 + b, x, tf.ones([1])),
            tf.case([(x[0, 0] > 1, lambda: x), (x[0, 0] > 0, lambda: -x)]),
        )

    results = [r.ravel().tolist() for r in run(all_of_them, np.float32([[1], [2], [3]]))]
    assert results == [[1, 4, 6], [6, 5, 3], [123], [1321], [-1, -2, -3]]


def test_explain_starts_with_the_costliest_lines_and_what_is_not_native():
    def step(x):
        small = tf.math.digamma(x[0, :2])
        for _ in range(30):
            x = tf.tanh(x @ x)
        return x, small

    summary = tf.explain(step, tf.ones([200, 200])).split("\n\n")[1].splitlines()
    assert len(summary) < 12 and "Ops interpreted: 1." in summary[0]
    assert re.match(r" +\d+% +\d+%  test_function.py:\d+, step:  x = tf.tanh", summary[2])
    assert (
        summary[-2] == "  1 x Digamma, because it has no native form" and "small =" in summary[-1]
    )
