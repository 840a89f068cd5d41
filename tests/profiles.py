"""Reads what the profiler wrote."""

import json
from contextlib import contextmanager

import eagerflow as tf


def events_in(logdir):
    """Those of the only profile there."""
    (path,) = logdir.glob("plugins/profile/*/*.trace.json")
    return json.loads(path.read_text(), parse_constant=int)["traceEvents"]  # NaN is not JSON.


def of(events, category):
    return [event for event in events if event.get("cat") == category]


def sources(events, category):
    return {event["args"].get("source") for event in of(events, category)}


def is_inside(inner, outer):
    starts_later = inner["tid"] == outer["tid"] and inner["ts"] >= outer["ts"]
    return starts_later and inner["ts"] + inner["dur"] <= outer["ts"] + outer["dur"] + 1e-4


@contextmanager
def profiled(logdir, **options):
    """Gives a list, which has the events after the block."""
    events = []
    with tf.profiler.experimental.Profile(
        logdir, tf.profiler.experimental.ProfilerOptions(**options)
    ):
        yield events
    events += events_in(logdir)
