"""What a trace does with Python state that it logs, caches, changes, or hands to libraries."""

import array
import collections
import concurrent.futures
import configparser
import copy
import cProfile
import dataclasses
import functools
import gc
import importlib
import io
import json
import logging
import operator
import pdb
import pickle
import subprocess
import sys
import threading
import types
import unittest.mock
import warnings
import weakref

import numpy as np
import pytest

import eagerflow as tf

ONE = np.float32(1)
RATE = 1.0


@dataclasses.dataclass
class Config:
    rate: float = 1.0
    epoch: int = 0


def count_traces(step, between=lambda: None):
    traced = tf.function(step)
    for value in (1.0, 2.0, 3.0, 4.0):
        between()
        result = traced(tf.constant(value))
        assert result == 2 * value
    return traced.experimental_get_tracing_count()


def by_match(box):
    match box:
        case Config(rate=rate) | types.SimpleNamespace(rate=rate):
            return rate


def on_a_thread(box):
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        return pool.submit(lambda: box.rate).result()


@pytest.mark.parametrize("kind", [Config, types.SimpleNamespace])
@pytest.mark.parametrize(
    "read",
    [
        by_match,
        on_a_thread,
        lambda box: pickle.loads(pickle.dumps(box)).rate,
        lambda box: copy.deepcopy([box])[0].rate,
        lambda box: json.loads(json.dumps(vars(box)))["rate"],
        lambda box: float("{0.rate}".format(box)),  # noqa: UP030, UP032
        lambda box: float(repr(box).partition("=")[2][:3]),
        lambda box: max(map(operator.attrgetter("rate"), [box])),
        lambda box: functools.reduce(getattr, ["rate"], box),
        lambda box: sorted([box], key=lambda item: item.rate)[0].rate,
        lambda box: object.__getattribute__(box, "rate"),
    ],
)
def test_an_attribute_that_other_code_reads(kind, read):
    box = kind(rate=1.0)
    traced = tf.function(lambda x: x * read(box))
    for box.rate in (1.0, 1.0, 2.0, 2.0):
        assert traced(ONE) == box.rate
    assert traced.experimental_get_tracing_count() == 2


def parser():
    made = configparser.ConfigParser()
    made["a"] = {"rate": "1"}
    return made


@pytest.mark.parametrize(
    ("make", "read", "change"),
    [
        (parser, lambda p: p.getfloat("a", "rate"), lambda p: p.set("a", "rate", "2")),
        (lambda: {1.0}, max, lambda s: s.add(2.0)),
        (lambda: array.array("f", [1]), lambda a: a[0], lambda a: a.insert(0, 2)),
        (threading.Event, lambda e: 1 + e.is_set(), lambda e: e.set()),
        (lambda: (d := {"a": 1}, d.values()), lambda p: sum(p[1]), lambda p: p[0].update(a=2)),
        (lambda: np.array([Config()]), lambda a: a[0].rate, lambda a: setattr(a[0], "rate", 2)),
        (lambda: lambda *, r=1: r, lambda f: f(), lambda f: f.__kwdefaults__.update(r=2)),
        (lambda: lambda: 1, lambda f: f(), lambda f: setattr(f, "__code__", (lambda: 2).__code__)),
        (lambda: [[1.0]] * 99, lambda r: np.max(r), lambda rows: rows[0].append(2.0)),
        (
            lambda: collections.OrderedDict(a=1, b=2),
            lambda d: next(iter(d.values())),
            lambda d: d.move_to_end("a"),
        ),
    ],
)
def test_state_inside_a_librarys_object(make, read, change):
    holder = make()
    traced = tf.function(lambda x: x * read(holder))
    assert [traced(ONE), traced(ONE)] == [1, 1]
    change(holder)
    assert [traced(ONE), traced(ONE), traced.experimental_get_tracing_count()] == [2, 2, 2]


def test_an_attribute_that_is_added_to_an_object_used_whole():
    box = types.SimpleNamespace(a=1.0)
    traced = tf.function(lambda: sum(vars(box).values()))
    assert [traced(), setattr(box, "b", 2.0), traced()] == [1, None, 3]


def test_closures_of_one_function_that_a_library_calls():
    def make(rate):
        def scale(x):
            return x * rate

        return scale

    first, second = make(1.0), make(1.0)
    traced = tf.function(lambda x: tf.nest.map_structure(second, tf.nest.map_structure(first, x)))
    for second.__closure__[0].cell_contents in (1.0, 2.0):
        assert traced(ONE) == second(1)


def test_an_import_inside_the_function(monkeypatch):
    monkeypatch.setitem(sys.modules, "settings", settings := types.ModuleType("settings"))

    @tf.function
    def scaled(x):
        from settings import rate

        return x * rate

    for settings.rate in (1.0, 2.0):
        assert scaled(ONE) == settings.rate


def test_defaults_of_the_function_itself():
    rates = [1.0]
    traced = tf.function(plain := lambda x, rates=rates: x * rates[0])
    for rates[0] in (1.0, 1.0, 1.0, 2.0):
        assert traced(ONE) == rates[0]
    plain.__defaults__ = ([3.0],)
    assert traced(ONE) == 3


@pytest.mark.parametrize(
    "use",
    [
        lambda d: d,
        lambda d: [{"inner": d}],
        lambda d: tf.stack(list(d.values())),
        lambda d: tf.stack([*tf.nest.map_structure(tf.square, d).values()]),
        lambda d: tf.nest.map_structure(tf.square, [d]),
        lambda d: (lambda **named: tf.stack([*named.values()]))(**d),
        lambda d: tf.cond(d["x"] > 0, lambda: d, lambda: d),
        lambda d: tf.function(lambda inner: tf.stack([*inner.values()]))(d),
        lambda d: tf.constant(repr(d.keys())),
        lambda d: d | {},
        lambda d: d.copy().popitem()[1],
    ],
)
def test_each_way_to_tell_the_order_of_an_argument(use):
    traced, x, y = tf.function(use), tf.constant(1.0), tf.constant(2.0)
    for d in ({"x": x, "y": y}, {"y": y, "x": x}) * 2:
        assert repr(traced(d)) == repr(use(d))


def test_an_order_that_nothing_can_tell_causes_no_trace():
    traced, x, y = tf.function(lambda d: d["x"] - d["y"]), tf.constant(1.0), tf.constant(2.0)
    assert traced({"x": x, "y": y}) == traced({"y": y, "x": x}) == -1
    assert traced.experimental_get_tracing_count() == 1


def test_the_order_of_a_dictionary_and_of_keywords():
    a, b = tf.constant(1), tf.constant(2)
    listed = tf.function(lambda given: list(given.values()))
    named = tf.function(lambda **given: list(given.values()))
    for _ in range(3):
        for given in ({"a": a, "b": b}, {"b": b, "a": a}):
            assert listed(given) == named(**given) == list(given.values())


def test_mentioning_hasattr_and_zipping_lists():
    config, w = Config(), tf.Variable(1.0)

    @tf.function
    def step(x):
        gradients = [x * config.clip] if hasattr(config, "clip") else [x]
        for gradient, variable in zip(gradients, [w], strict=True):
            variable.assign_sub(gradient)

    step(ONE)
    config.clip = 0.5
    step(ONE)
    assert w == -0.5


def test_logs_cause_no_trace(capsys):
    config, log, file, mock = Config(), [], io.StringIO(), unittest.mock.Mock()
    logger, counts = logging.getLogger("step"), collections.Counter()

    def step(x):
        print("epoch", config.epoch, config, log)
        logger.warning("epoch %d", config.epoch)
        log.append(f"{len(log)}: {config.epoch}")
        file.write(str(config.epoch))
        mock.record(config.epoch)
        counts["traces"] = counts.get("traces", 0) + 1
        return x * 2 * config.rate

    def between():
        config.epoch += 1
        log.append("between")

    assert count_traces(step, between) == counts["traces"] == 1


def test_logs_in_code_that_a_library_calls(capsys):
    config, log, calls = Config(), [], 0

    def double(x):
        nonlocal calls
        calls += 1
        print(config.epoch)
        log.append(x)
        return x * 2 * config.rate

    def between():
        config.epoch += 1

    assert count_traces(lambda x: tf.nest.map_structure(double, x), between) == calls == 1
    counted = tf.function(lambda x: tf.nest.map_structure(double, x) * calls * len(log))
    assert [counted(ONE), counted(ONE)] == [8, 18]


@pytest.mark.parametrize("key", [lambda x: x.ref(), id, lambda x: (x.ref(), 1)])
def test_a_cache_keyed_by_a_traced_tensor_causes_no_trace(key):
    cache = {}

    def same(x):
        if key(x) not in cache:
            cache[key(x)] = x + 0
        return cache[key(x)]

    assert count_traces(lambda x: same(x) + same(x)) == 1


@pytest.mark.parametrize("is_emptied_inside", [False, True])
def test_a_cache_that_is_emptied_for_each_call_causes_no_trace(is_emptied_inside):
    cache = {}

    def step(x):
        if is_emptied_inside:
            cache.clear()
        return cache.setdefault("x", x + 0) + cache["x"]

    assert count_traces(step, (lambda: None) if is_emptied_inside else cache.clear) == 1


def test_caches_of_python_values_settle():
    cached, memo = functools.cache(lambda n: np.float32(n)), types.SimpleNamespace(two=None)

    def by_hand(x):
        if memo.two is None:
            memo.two = tf.ones([]) * 2
        return x * memo.two

    assert count_traces(lambda x: x * cached(2)) == 1
    assert count_traces(by_hand) == 2


def test_a_condition_for_an_effect_counts_even_in_a_log(capsys):
    config, v = Config(rate=0.0), tf.Variable(0)
    traced = tf.function(lambda: [print(config.rate and v.assign_add(1))])
    for config.rate in (0.0, 1.0):
        traced()
    assert v == 1


def carry(state, x):
    state["h"] = state["h"] * 0.5 + x
    return state["h"]


def count(state, x):
    state["n"] += 1
    return x * state["n"]


def alternate(state, x):
    state["rates"].reverse()
    return x * state["rates"][0]


def remember(state, x):
    if state["n"] % 2:
        result = state["kept"]
    else:
        result = state["kept"] = x * 3
    state["n"] = (state["n"] + 1) % 2
    return result


@pytest.mark.parametrize("is_argument", [False, True])
@pytest.mark.parametrize(("step", "most"), [(carry, 1), (count, 6), (alternate, 2), (remember, 2)])
def test_state_that_is_used_and_changed_changes_on_every_call(step, most, is_argument):
    def run(decorate):
        state = {"h": tf.zeros([]), "n": 0, "rates": [1.0, 2.0], "kept": tf.zeros([])}
        function = decorate(step if is_argument else lambda x: step(state, x))
        given = [state] * is_argument
        results = [float(function(*given, tf.constant(float(x)))) for x in range(6)]
        return function, [results, float(state["h"]), state["n"], state["rates"]]

    traced, results = run(tf.function)
    assert results == run(lambda function: function)[1]
    assert traced.experimental_get_tracing_count() <= most


def test_a_concrete_function_leaves_no_traced_tensor_in_state():
    state = {"h": tf.constant(2.0)}
    traced = tf.function(lambda x: carry(state, x))
    assert traced.get_concrete_function(ONE)(ONE) == state["h"] == 2
    assert [traced(ONE * 2), traced(ONE)] == [3, 2.5]


def chosen_dictionary(n):
    train, test = {"count": n * 0}, {"count": n * 0}
    totals = train if n > 2 else test
    totals["count"] += 1
    return train["count"]


def swapped_lists(n):
    a, b = first, _ = [n * 0], [n * 0]
    for _ in tf.range(n):
        a[0] += 1
        a, b = b, a
    return first[0]


def shared_iterator(n):
    rates = iter([1, 2, 3])
    for _ in enumerate(rates):
        if n > 2:
            break
    return next(rates, 9)


def filled_in_a_branch(n):
    box = Config(None)
    if n < 2 and box.rate is None:
        box.rate = 3
    if n < 2:  # noqa: SIM102
        if box.rate is None:
            box.rate = 3
    return box.rate is None


@pytest.mark.parametrize(
    "function", [chosen_dictionary, swapped_lists, shared_iterator, filled_in_a_branch]
)
def test_a_write_that_a_tensor_decides_is_refused_where_it_would_be_lost(function):
    with pytest.raises((TypeError, ValueError), match=r"test_python_state\.py"):
        tf.function(function)(tf.constant(5))


def test_writes_through_libraries_and_long_containers_are_carried():
    def program(n):
        def tick():
            tick.count += 1

        totals, tick.count = collections.UserDict(count=0), 0
        rows = [types.SimpleNamespace(count=0) for _ in range(1001)]
        for _ in tf.range(n):
            totals["count"] += 2
            tick()
            if n > 100:
                rows[3].count += 1
        return totals["count"], tick.count, rows[3].count

    assert tf.function(program)(tf.constant(5)) == (10, 5, 0)


def test_which_variables_a_module_holds():
    model = tf.Module()
    model.head, model.parts, model.extra, model.losses = tf.Module(), [], None, []
    model.head.w = tf.Variable(1.0)
    total = tf.function(lambda: tf.add_n(model.trainable_variables))
    changes = [
        lambda: setattr(model.head, "w", tf.Variable(2.0)),
        lambda: model.parts.append({"w": tf.Variable(4.0)}),
        lambda: setattr(model, "extra", tf.Variable(8.0)),
        lambda: setattr(model.head, "more", tf.Variable(16.0)),
        lambda: setattr(model.extra, "trainable", False),
        lambda: model.losses.append(0.5),
    ]
    for change in changes:
        total(), change()
        assert total() == tf.add_n(model.trainable_variables)
    assert total.experimental_get_tracing_count() == len(changes)


def test_flags(monkeypatch):
    monkeypatch.setattr(sys, "argv", ["program"])
    flags = tf.compat.v1.flags.FlagValues()
    tf.compat.v1.flags.DEFINE_float("rate", 1.0, "", flag_values=flags)
    traced = tf.function(lambda x: x * flags.rate)
    assert traced(ONE) == 1
    flags.rate = 2.0
    assert traced(ONE) == 2


def test_an_eager_update_follows_constraints_and_subclasses():
    class Scaled(tf.optimizers.SGD):
        def step(self, gradient, state, rate):
            return gradient * config.rate

    config, w = Config(), tf.Variable(0.0)
    optimizer, values = Scaled(), []
    for config.rate, config.epoch in (1.0, 9.0), (1.0, 9.0), (2.0, 9.0), (2.0, 5.0), (2.0, 3.0):
        w.constraint = w.constraint or (lambda x: tf.minimum(x, config.epoch)) if values else None
        optimizer.apply_gradients([(tf.constant(-1.0), w)])
        values.append(float(w))
    assert values == [1, 2, 4, 5, 3]


def test_an_eager_update_draws_afresh():
    w, optimizer = (
        tf.Variable(0.0, constraint=lambda x: x * 0 + np.random.rand()),
        tf.optimizers.SGD(),
    )
    values = {(optimizer.apply_gradients([(tf.ones([]), w)]), float(w))[1] for _ in range(4)}
    assert len(values) == 4


def noisy(x):
    return x + np.random.rand()


def in_a_session_graph():
    with tf.Graph().as_default():
        tf.map_fn(noisy, tf.zeros([3]))


@pytest.mark.parametrize(
    "run",
    [
        lambda: tf.data.Dataset.from_tensor_slices(tf.zeros([3])).map(noisy),
        lambda: tf.vectorized_map(noisy, tf.zeros([3])),
        in_a_session_graph,
        lambda: tf.function(lambda: np.random.default_rng().random())(),
        lambda: tf.function(lambda x: tf.nest.map_structure(noisy, x))(ONE),
    ],
)
def test_a_frozen_draw_warns_wherever_code_is_traced(run):
    with pytest.warns(UserWarning, match="reuse this random draw"):
        run()


def test_a_generator_that_is_seeded_in_the_function_does_not_warn():
    traced = tf.function(lambda: np.random.default_rng(3).random())
    assert traced() == np.float32(np.random.default_rng(3).random())


@pytest.mark.parametrize("route", ["argument", "variables", "attribute"])
def test_a_deleted_model_is_freed(route):
    holder = types.SimpleNamespace(model=tf.Module())
    holder.model.w = tf.Variable(tf.ones([4]))
    traced, given = {
        "argument": (tf.function(lambda model: model.w * 2), lambda: [holder.model]),
        "variables": (tf.function(lambda weights: weights[0] * 2), lambda: [[holder.model.w]]),
        "attribute": (tf.function(lambda: holder.model.w * 2), list),
    }[route]
    for _ in range(3):
        traced(*given())
    memory = weakref.ref(holder.model.w.slot.cell.array)
    del holder.model
    gc.collect()
    assert memory() is None


def test_a_model_with_control_flow_is_freed(tier):
    class Model(tf.Module):
        @tf.function
        def __call__(self, x):
            for _ in tf.range(2):
                x = x * self.w if x > 0 else x
            return x

    model = Model()
    model.w = tf.Variable(2.0)
    assert model(tf.constant(1.0)) == 4
    memory = weakref.ref(model.w.slot.cell.array)
    del model
    gc.collect(), gc.collect()  # The first drops the instance's traces.
    assert memory() is None


def test_a_probability_does_not_keep_all_that_led_to_it():
    p = tf.sigmoid(tf.zeros([4]))
    first = weakref.ref(p.array)
    for _ in range(4):
        p = tf.sigmoid(1 - p)
    assert first() is None


MODEL = """
import eagerflow as tf
SCALE = 2.0
def magnitude(x):
    return x * SCALE if x > 0 else -x
"""


@pytest.mark.parametrize("name", ["installed_model", "sched"])  # The second is a standard name.
def test_an_installed_model_is_converted_and_guarded(name, tmp_path, monkeypatch):
    (folder := tmp_path / "lib" / "site-packages").mkdir(parents=True)
    (folder / f"{name}.py").write_text(MODEL)
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setitem(sys.modules, name, None)
    del sys.modules[name]
    model = importlib.import_module(name)
    traced = tf.function(lambda x: model.magnitude(x))
    for model.SCALE in (2.0, 3.0):
        assert [traced(ONE), traced(-ONE)] == [model.SCALE, 1]


def test_a_command_line_program_under_a_linked_prefix(tmp_path):
    (link := tmp_path / "opt").symlink_to(sys.base_prefix)
    text = f"import sys; sys.base_prefix = {str(link)!r}\n{MODEL}"
    text += "assert tf.function(magnitude)(tf.constant(-3.0)) == 3"
    subprocess.run([sys.executable, "-c", text], check=True)


@pytest.mark.parametrize(("old", "new"), [("x * 2", "x * 30"), ("x - 1", "1 - x")])
def test_text_that_was_edited_after_loading_is_not_run(old, new, tmp_path):
    path, names = tmp_path / "edited.py", {}
    exec(compile(f"def f(x):\n    return {old}\n", str(path), "exec"), names)
    path.write_text(f"def f(x):\n    return {new}\n")
    assert tf.function(names["f"])(np.int32(5)) == names["f"](5)


def halved(x):
    half = x * RATE / 2
    return half + 0


def test_a_debugger_stops_in_traced_code_and_sees_its_variables(monkeypatch):
    output, line = io.StringIO(), halved.__code__.co_firstlineno + 2
    commands = f"tbreak {__file__}:{line}\ncontinue\np sorted(locals())\ncontinue\n"
    debugger = pdb.Pdb(stdin=io.StringIO(commands), stdout=output, nosigint=True, readrc=False)
    traced, previous = (
        tf.function(lambda x: tf.nest.map_structure(halved, halved(x))),
        sys.gettrace(),
    )
    try:
        debugger.runcall(traced, ONE)
    finally:
        sys.settrace(previous)
    assert "['half', 'x']" in output.getvalue()
    monkeypatch.setitem(globals(), "RATE", 2.0)
    assert traced(ONE) == 1


def test_a_profiler_and_a_tracer_together():
    config, seen, previous = Config(), [], sys.gettrace()

    def read(x):
        return x * config.rate

    traced = tf.function(lambda x: tf.nest.map_structure(read, x))
    with cProfile.Profile() as profile:
        sys.settrace(lambda frame, *_: seen.append(frame.f_code.co_name))
        try:
            traced(ONE), traced(ONE)
        finally:
            sys.settrace(previous)
    config.rate = 2.0
    assert [traced(ONE), traced.experimental_get_tracing_count()] == [2, 2]
    assert "read" in seen
    assert read.__code__ in [entry.code for entry in profile.getstats()]


def test_frames_look_as_they_would():
    def program(x):
        class Inner:
            pass

        warnings.warn("here", stacklevel=1)
        return x, sorted(locals()), Inner.__qualname__

    with pytest.warns(UserWarning, match="here") as caught:
        _, names, name = tf.function(program)(ONE)
    assert [caught[0].filename, names] == [__file__, [b"Inner", b"x"]]
    assert name.numpy().decode().endswith("program.<locals>.Inner")


def test_finalizers_of_earlier_garbage_are_not_part_of_a_trace(request):
    freed = 0

    class Cycle:
        def __init__(self):
            self.itself = self

        def __del__(self):
            nonlocal freed
            freed = freed * 2 + 1

    @tf.function
    def count(x):
        for _ in tf.range(3):
            x += len([[] for _ in range(30_000)])
        return x

    tf.function(count.python_function)(tf.constant(0))  # Rewriting it would collect too early.
    gc.collect()
    before = gc.get_threshold()
    gc.set_threshold(20_000)
    request.addfinalizer(lambda: gc.set_threshold(*before))
    Cycle()
    assert int(count(tf.constant(0))) == 90_000
    assert gc.isenabled()
    gc.collect()
    assert (type(freed), freed) == (int, 1)


def test_a_trace_leaves_the_garbage_collector_as_it_was():
    with pytest.raises(ZeroDivisionError):
        tf.function(lambda: 1 / 0)()
    assert gc.isenabled()
    gc.disable()
    try:
        tf.function(lambda: 1)()
        assert not gc.isenabled()
    finally:
        gc.enable()
