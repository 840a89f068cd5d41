"""Converted code does what Python does, and its errors point at the user's lines."""

import functools
import linecache
import runpy
import subprocess
import sys
import traceback
import types

import numpy as np
import pytest

import eagerflow as tf
from tests.modes import assert_agree, to_numpy

LAST = 0


def early_return_from_nested_loops(n):
    for i in tf.range(n):
        for j in tf.range(i):
            if i * j == 6:
                return i, j
    return -1, -1


def endless_loop_that_returns(n):
    while True:
        if n % 5 == 0:
            return n
        n += 1


def loop_else(n):
    kind = -1
    for i in range(2, n):
        if n % i == 0:
            kind = 0
            break
    else:
        kind = 1
    return kind


def python_zero_takes_the_dtype_and_shape_that_it_meets(n):
    total, rows = 0, 0.0
    for i in tf.range(n):
        total += tf.cast(i, tf.float64) / 3
        rows += tf.ones([2])
    return total, rows


def first_set_in_the_loop(n):
    last = None
    for i in tf.range(n):
        square, last = i * i, i
    return square, last, i


def temporaries_may_differ(n):
    spare = "text"
    if n > 3:
        spare = tf.ones([2])
        n += tf.size(spare)
    for _ in tf.range(n):
        spare = tf.ones([3])
        n += tf.size(spare)
    return n


def tensor_breaks_a_python_loop(n):
    for factor in (2, 3, 5, 7):
        if n > 20:
            break
        n *= factor
    return n


def effects_of_a_test_happen_once_a_round(n):
    COUNTER.assign(0)
    while (seen := COUNTER.assign_add(1) + 0) < n:
        pass
    return seen, COUNTER + 0


def chained_comparisons_and_builtins(n):
    return 2 < n <= 6, min(n, 4), max([4, 5][0], n, 5), bool(n - 1), n % 2 and n


def handlers_and_context_managers(n):
    try:
        with tf.name_scope("inner"):
            if n > 3:
                return n * 2
        found: int = {}["missing"]
    except KeyError:
        found = n + 1
    finally:
        n = None
    return found


def enumerate_and_zip_of_unknown_length(n):
    total = 0
    for index, (a, b) in enumerate(zip(tf.range(n), tf.range(1, 9) * 2, strict=False), 1):
        total += index * a + b
    return total


def dropped_writes_take_effect(n):
    array = tf.TensorArray(tf.int32, 8, element_shape=[])
    array.write(7, n)
    for i in tf.range(n):
        if i % 2 == 0:
            array.write(i, i + 1)
    return array.stack()


def a_global_as_state(n):
    global LAST
    LAST = n
    for i in tf.range(n):
        LAST += i
    result, LAST = LAST, 0
    return result


def generators_and_match_run_as_python(n):
    def evens():
        yield from (0, 2)

    for step in evens():
        match step:
            case 0:
                continue
            case other:
                if n > other:
                    n -= other
    return n


def state_that_the_text_of_a_block_does_not_show(n):
    box, layers, total = types.SimpleNamespace(count=n), [n, n], 0

    def advance():
        box.count += 2
        return box.count

    for i in tf.range(n):
        for depth in range(2):
            layers[depth] = layers[depth] + depth + i
        total += layers[1] + (advance() if i % 2 == 0 else box.count)
    return total, layers, box.count


class Private:
    def __call__(self, n):
        self.__total = n
        for i in tf.range(n):
            self.__total += self.__halved(i)
        return self.__total

    def __halved(self, n):
        return n // 2 if n % 2 == 0 else n


class Scoped(tf.Module):
    @tf.Module.with_name_scope
    def __call__(self, n):
        return n if n > 3 else -n


COUNTER = tf.Variable(0)
FUNCTIONS = [value for value in globals().values() if isinstance(value, types.FunctionType)]
PROGRAMS = [
    *[function for function in FUNCTIONS if function.__module__ == __name__],
    Private(),
    Scoped(),
    functools.partial(lambda m, n: m if m > n else n, 4),
]


@pytest.mark.parametrize(
    "program", PROGRAMS, ids=lambda p: getattr(p, "__name__", type(p).__name__)
)
def test_traced_code_does_as_python_does(program):
    traced = tf.function(program)
    for n in map(tf.constant, (1, 3, 6, 7)):
        expected = tf.nest.map_structure(tf.convert_to_tensor, program(n))
        assert_agree(to_numpy(traced(n)), to_numpy(expected))
    assert traced.experimental_get_tracing_count() == 1


def test_a_value_from_a_loop_that_never_ran_is_an_error(tier):
    with pytest.raises(tf.errors.InvalidArgumentError, match="loop that sets it never ran"):
        tf.function(first_set_in_the_loop)(tf.constant(0))


def test_a_loop_over_a_range_makes_no_range():
    graph = tf.function(loop_else).get_concrete_function(tf.constant(5)).body
    assert not {"Range", "RangeLength"} & {node.type for node in graph.all_nodes()}


def test_maximum_iterations():
    @tf.function
    def count(n):
        rounds = 0
        while n > 0:
            tf.autograph.experimental.set_loop_options(maximum_iterations=3)
            n, rounds = n - 1, rounds + 1
        return rounds

    assert [int(count(tf.constant(n))) for n in (2, 9)] == [2, 3]


def test_an_assert_on_a_tensor_is_checked_on_every_call(tier):
    @tf.function
    def checked(x):
        assert x > 0
        return x

    assert checked(tf.constant(1)) == 1
    with pytest.raises(tf.errors.InvalidArgumentError, match="assert x > 0 failed"):
        checked(tf.constant(0))


def test_a_traceback_shows_the_users_lines():
    def faulty(x):
        for _ in tf.range(3):
            if x > 0:
                x = x.missing
        return x

    with pytest.raises(AttributeError) as caught:
        tf.function(faulty)(tf.constant(1))
    frames = [f for f in traceback.extract_tb(caught.tb) if f.filename == __file__][1:]
    lines = ["for _ in tf.range(3):", "if x > 0:", "x = x.missing"]
    assert [(f.name, f.line) for f in frames] == [("faulty", line) for line in lines]


def test_appending_in_a_tensor_loop_names_the_line():
    def collect(n):
        items = []
        for i in tf.range(n):
            items.append(i * 2)
        return tf.stack(items)

    with pytest.raises(ValueError, match=r"(?s)TensorArray.*items\.append\(i \* 2\)"):
        tf.function(collect)(tf.constant(3))


def test_ill_defined_values_are_named():
    def mixed(x):
        y = x
        if x > 0:
            y = tf.cast(x, tf.float32)
        return y

    def starts_as_none(x):
        best = None
        for i in tf.range(x):
            best = i if best is None else best + i
        return best

    for program, message in [(mixed, "`y` is float32"), (starts_as_none, "`best` is None")]:
        with pytest.raises(TypeError, match=message):
            tf.function(program)(tf.constant(1))


def test_a_value_that_only_some_rounds_set_must_be_set_before_the_loop():
    def before_a_break(n):
        for i in tf.range(n):
            if i > 1:
                break
            last = i
        return last

    def from_none(n):
        last = None
        for i in tf.range(n):
            if i < 2:
                last = i
        return last

    for program in (before_a_break, from_none):
        with pytest.raises(ValueError, match=r"`last` must .* before .* loop"):
            tf.function(program)(tf.constant(5))


def test_do_not_convert_and_autograph_false():
    def absolute(x):
        return x if x > 0 else -x

    plain = tf.autograph.experimental.do_not_convert(absolute)
    for traced in (tf.function(lambda x: plain(x)), tf.function(absolute, autograph=False)):
        with pytest.raises(tf.errors.OperatorNotAllowedInGraphError):
            traced(tf.constant(1))


SOURCE = "def absolute(x):\n    return x if x > 0 else -x"


def defined(text, filename):
    exec(compile(text, filename, "exec"), names := {})
    return names["absolute"]


def test_missing_source_matters_only_where_something_needs_converting():
    traced = tf.function(defined(SOURCE, "<string>"))
    assert traced(-2) == 2
    with pytest.raises(TypeError, match=r"source is missing.*cond"):
        traced(tf.constant(-2))


def test_a_notebook_cell(monkeypatch):
    entry = len(SOURCE), None, SOURCE.splitlines(keepends=True), "<cell-1>"
    monkeypatch.setitem(linecache.cache, "<cell-1>", entry)
    assert tf.function(defined(SOURCE, "<cell-1>"))(tf.constant(-2)) == 2


def test_the_interactive_prompt(monkeypatch):
    history = ["import eagerflow", *SOURCE.splitlines(), "absolute(1)"]
    readline = types.SimpleNamespace(
        get_current_history_length=lambda: len(history), get_history_item=lambda n: history[n - 1]
    )
    monkeypatch.setitem(sys.modules, "readline", readline)
    assert tf.function(defined(SOURCE, "<stdin>"))(tf.constant(-2)) == 2


def test_a_file_that_was_edited_after_loading_is_not_trusted(tmp_path):
    path = tmp_path / "edited.py"
    path.write_text("def double(x):\n    return x * 2")
    double = runpy.run_path(str(path))["double"]
    path.write_text("def double(x):\n    return x + 2")
    assert tf.function(double)(np.int32(5)) == 10


def test_lambdas_that_share_a_line():
    up, down, nested = lambda x: x + 1, lambda x: x - 1, lambda x: (lambda y: y * 3)(x) + 3
    assert [int(tf.function(f)(np.int32(5))) for f in (up, down, nested)] == [6, 4, 18]


def test_a_dataset_converts_control_flow_in_a_program_that_never_uses_function(tmp_path):
    script = tmp_path / "filtered.py"
    script.write_text(
        "import eagerflow as tf\n"
        "assert list(tf.data.Dataset.range(4).filter(lambda n: n > 1 and n < 3)) == [2]"
    )
    subprocess.run([sys.executable, script], check=True)
