"""Ctrl-C at a chosen moment, a full disk, and a forked worker."""

import gc
import itertools
import multiprocessing
import os
import signal
import sys
from contextlib import contextmanager

import pytest


def is_interrupted(action, moment):
    """Runs `action` with Ctrl-C at that one of the places where Python looks for signals."""
    moments, fired = itertools.count(), []

    def watch(frame, event, argument):
        if event in ("call", "c_return") and next(moments) == moment:
            fired.append(True)
            signal.raise_signal(signal.SIGINT)

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    # Python reports an interrupt in a finalizer, and drops it.
    hook, sys.unraisablehook = sys.unraisablehook, lambda unraisable: None
    try:
        sys.setprofile(watch)
        action()
    except KeyboardInterrupt:
        pass
    finally:
        sys.setprofile(None)
        sys.unraisablehook = hook
        assert signal.signal(signal.SIGINT, handler) is signal.default_int_handler
    return bool(fired)


def interrupted_runs(start, step=1):
    """`start()` gives an action and its subject. Yields the subject after each interrupted run."""
    start()[0]()  # So that no import or compilation is interrupted.
    for moment in itertools.count(0, step):
        action, subject = start()
        if not is_interrupted(action, moment):
            assert moment > 3 * step
            return
        if sys.platform == "win32":  # It cannot replace a file that was left to the collector.
            gc.collect()
        yield subject


@contextmanager
def full_disk(most_bytes):
    """No file can grow past this size."""
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def in_forked_child(work):
    if not hasattr(os, "fork"):
        pytest.skip("needs fork")
    context = multiprocessing.get_context("fork")
    results = context.Queue()
    child = context.Process(target=lambda: results.put(work()), daemon=True)
    child.start()
    result = results.get(timeout=60)
    child.join()
    return result
