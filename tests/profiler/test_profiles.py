"""Starting, stopping, options and the file."""

import cProfile
import sys
import threading

import pytest

import eagerflow as tf
from eagerflow._src.backends.cpu.binding import Binding
from eagerflow._src.profiler import recording
from eagerflow.profiler.experimental import Profile, ProfilerOptions, Trace, start, stop
from tests.modes import in_tier
from tests.profiles import events_in, is_inside, of, profiled


def test_a_trace_holds_its_values_and_the_ops_inside_it(tmp_path):
    x = tf.ones(3)
    with profiled(tmp_path) as events, Trace("step", step_num=3, loss=float("nan")) as trace:
        trace.set_metadata(rate=0.5, words="é" * 10_000)
        with tf.name_scope("inner"):
            tf.tanh(x)
    (step,), (op,) = of(events, "user"), of(events, "eager")
    assert (step["name"], step["ph"], op["name"]) == ("step", "X", "Tanh")
    assert [step["args"][key] for key in ("step_num", "loss", "rate")] == [3, "nan", 0.5]
    assert step["args"]["words"] == "é" * 256
    assert (op["args"]["source"], op["args"]["scope"]) == ("tf.tanh(x)", "inner")
    assert op["args"]["line"].startswith(f"{__file__}:")
    assert is_inside(op, step)


def test_only_one_profile_runs_and_only_a_running_one_stops(tmp_path):
    with pytest.raises(tf.errors.UnavailableError, match="No profiler is running"):
        stop()
    start(tmp_path)
    with pytest.raises(tf.errors.AlreadyExistsError, match="Another profiler"):
        start(tmp_path)
    stop(save=False)
    assert not list(tmp_path.iterdir())


def test_each_profile_has_its_own_file_even_after_an_error(tmp_path):
    for _ in range(2):
        with pytest.raises(ZeroDivisionError), Profile(str(tmp_path)):
            print(1 / 0)
    assert len(list(tmp_path.rglob("*.trace.json"))) == 2


@pytest.mark.parametrize(
    ("logdir", "options", "error", "message"),
    [
        ("file/logs", None, tf.errors.OpError, "file"),
        ("gs://bucket", None, tf.errors.UnimplementedError, "only local files"),
        ("logs", {"host_tracer_level": 1}, TypeError, "must be a ProfilerOptions"),
        ("logs", ProfilerOptions(host_tracer_level=4), ValueError, "host_tracer_level"),
        ("logs", ProfilerOptions(delay_ms=-1), ValueError, "delay_ms"),
    ],
)
def test_a_bad_start_starts_nothing(logdir, options, error, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").touch()
    with pytest.raises(error, match=message):
        start(logdir, options)
    with pytest.raises(tf.errors.UnavailableError):
        stop()


@pytest.mark.parametrize(
    ("options", "categories"),
    [
        ({}, {"user", "eager"}),
        ({"host_tracer_level": 1}, {"user"}),
        ({"host_tracer_level": 0}, set()),
        ({"delay_ms": 10**9}, set()),
    ],
)
def test_options_choose_the_spans(options, categories, tmp_path):
    with profiled(tmp_path, **options) as events, Trace("step"):
        tf.tanh(1.0)
    assert {event["cat"] for event in events if event["ph"] == "X"} == categories


def test_the_python_tracer_follows_only_the_users_functions_and_then_leaves(tmp_path):
    def inner(x):
        return x + 1

    def outer(x):
        return inner(x)

    x, traced = tf.ones(2), tf.function(outer)
    with profiled(tmp_path, python_tracer_level=1) as events:
        outer(x)
    calls = [event for event in of(events, "python") if event["name"] != "profiled"]
    assert [call["args"]["function"] for call in calls] == ["outer", "inner"]
    assert is_inside(calls[1], calls[0])
    with profiled(tmp_path / "traced", python_tracer_level=1):
        assert traced(x).numpy().tolist() == [2, 2]
    assert sys.getprofile() is None


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="cProfile no longer takes the hook")
def test_the_python_tracer_displaces_no_other_profiler(tmp_path):
    with cProfile.Profile(), pytest.raises(tf.errors.AlreadyExistsError, match="hook"):
        start(tmp_path, ProfilerOptions(python_tracer_level=1))


def test_a_long_profile_keeps_its_end_and_says_what_it_dropped(tmp_path, monkeypatch):
    monkeypatch.setattr(recording, "MOST_SPANS", 10)
    with profiled(tmp_path) as events:
        for number in range(25):
            with Trace("step", number=number):
                pass
    assert [event["args"]["number"] for event in of(events, "user")] == list(range(15, 25))
    assert [event["name"] for event in of(events, "profiler")] == ["15 earlier spans were dropped"]


def test_a_thread_that_has_ended_keeps_its_name(tmp_path):
    with profiled(tmp_path) as events:
        (thread := threading.Thread(target=lambda: tf.tanh(1.0), name="loader")).start()
        thread.join()
    names = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    assert {names[event["tid"]] for event in of(events, "eager")} == {"loader"}


@pytest.mark.parametrize("graph", [False, True])
def test_trace_on_writes_a_profile_when_it_is_exported(graph, tmp_path):
    tf.summary.trace_on(graph, profiler=True, profiler_outdir=tmp_path)
    tf.tanh(1.0)
    tf.summary.trace_off()
    tf.summary.trace_on(graph, profiler=True, profiler_outdir=tmp_path)
    tf.exp(1.0)
    tf.summary.trace_export("run", step=0)
    assert [event["name"] for event in of(events_in(tmp_path), "eager")] == ["Exp"]


def test_trace_on_warns_of_a_profile_with_no_folder():
    with pytest.warns(UserWarning, match="profiler_outdir"):
        tf.summary.trace_on(graph=False, profiler=True)


def test_a_step_outlives_the_profile_that_it_began_under(tmp_path, monkeypatch):
    run = Binding.run_sized

    def run_and_stop(*arguments):
        outcome = run(*arguments)
        stop(save=False)
        return outcome

    with in_tier(compiled=True):
        double = tf.function(lambda x: 2 * x)
        double(tf.ones(3))
        monkeypatch.setattr(Binding, "run_sized", run_and_stop)
        start(tmp_path)
        assert double(tf.ones(3)).numpy().tolist() == [2, 2, 2]
