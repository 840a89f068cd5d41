"""Programs that keep a setting in Python give the same results with and without `function`."""

import linecache
import os

import hypothesis
import numpy as np

import eagerflow as tf
from tests.modes import in_tier
from tests.tracing.stateful_programs import PRELUDE, programs

COUNT = int(os.environ.get("EAGERFLOW_STATEFUL_PROGRAMS", "300"))
SEED = int(os.environ.get("EAGERFLOW_STATEFUL_SEED", "0"))


def loaded(program, decorate):
    path = "<program>" if program.has_source else "<nowhere>"
    linecache.cache["<program>"] = 0, None, program.text.splitlines(keepends=True), "<program>"
    names = {"__name__": "program", "DECORATE": decorate}
    exec(compile(program.text, path, "exec"), names)
    return decorate(names["step"]), names["changes"]


@hypothesis.seed(SEED)
@hypothesis.settings(
    max_examples=COUNT,
    deadline=None,
    database=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)
@hypothesis.given(programs().map(lambda program: [program]).map(iter))
def test_tracing_changes_no_result(drawn):
    check(next(drawn))


def check(program):
    hypothesis.note(f"{program.text.removeprefix(PRELUDE)}\n{program[1:]}")
    plain, traced = loaded(program, lambda f: f), loaded(program, tf.function)
    for kind, number, x in program.calls:
        for _, change in (plain, traced):
            change(kind, number)
        expected = plain[0](tf.constant(x))
        try:
            with in_tier(compiled=False):
                result = traced[0](tf.constant(x))
        except (TypeError, ValueError, tf.errors.InvalidArgumentError) as error:
            if not program.may_be_refused:
                raise
            assert "<program>" in str(error), "a refusal names the user's line"
            hypothesis.event("refused")
            return
        np.testing.assert_allclose(result, expected, rtol=1e-5)
    if not program.may_retrace:
        changes = sum(bool(kind) for kind, _, _ in program.calls)
        assert traced[0].experimental_get_tracing_count() <= 1 + changes
