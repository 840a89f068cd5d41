"""Measures `check_gradients`, with its default settings, on the rows of the op table.

`python -m tests.testing.mutation faults` plants faults in the ops' rules and counts those found.
`python -m tests.testing.mutation alarms FIRST END` counts alarms on the true rules, by seed.
"""

import argparse
import zlib
from collections import Counter, defaultdict

import numpy as np

import eagerflow as tf
from eagerflow._src.core.context import Recorder, overridden
from eagerflow.testing import check_gradients
from tests.ops.table import INEXACT, Draw, all_rows
from tests.testing.faults import KINDS, faults_in

ROWS = [row for row in all_rows() if row.differentiable]
DRAWS_PER_FAULT = 12
CHANGE = 1e-6  # Of the largest derivative, in float64.


class Tied(Draw):
    """Only nine values, which include 0 if the range is symmetric."""

    def array(self, shape=None, low=-2.0, high=2.0):
        drawn, unit = super().array(shape, low, high), (high - low) / 8
        tied = low + np.round((drawn.real.astype(np.float64) - low) / unit) * unit
        return np.asarray(tied).astype(drawn.dtype)


class Scaled(Draw):
    """Values that have no range of their own are scaled."""

    factor = 1

    def array(self, shape=None, low=None, high=None):
        if low is None:
            return np.asarray(super().array(shape) * self.factor).astype(self.dtype.numpy)
        return super().array(shape, low, high)


class Large(Scaled):
    factor = 16


class Tiny(Scaled):
    factor = 2.0**-12


class OpsUsed(Recorder):
    def __init__(self):
        self.ops = {}

    def record(self, op, inputs, outputs, attrs):
        if op.gradient is not None and any(y.dtype.is_inexact for y in outputs):
            self.ops[op] = None


def derivatives(function, arrays):
    """The first and second derivatives in float64, of random sums that the checker does not use."""
    random = np.random.default_rng(12345)

    def total(results):
        parts = [tf.convert_to_tensor(y) for y in tf.nest.flatten(results) if y is not None]
        parts = [y for y in parts if y.dtype.is_inexact]
        return sum(tf.reduce_sum(tf.math.real(y * random.normal(size=y.shape))) for y in parts)

    inputs = [tf.constant(x.astype(np.float64) if x.dtype.kind == "f" else x) for x in arrays]
    sources = [x for x in inputs if x.dtype.is_inexact]
    with tf.GradientTape() as outer:
        outer.watch(sources)
        with tf.GradientTape() as inner:
            inner.watch(sources)
            value = total(function(*inputs))
        # With a cotangent, no sweep that was compiled from other rules is reused.
        first = inner.gradient(value, sources, tf.ones_like(value), "zero")
        value = total(first)
    second = outer.gradient(value, sources, tf.ones_like(value), "zero")
    return np.concatenate([np.ravel(tf.convert_to_tensor(g)) for g in first + second])


def rows_by_op(rows):
    """For each op with a gradient, the rows that use it, those with the fewest ops first."""
    found = defaultdict(list)
    for row in rows:
        direct, indirect = OpsUsed(), OpsUsed()
        arrays = row.inputs(Draw(0, "float64", smallest=2, largest=3))
        with overridden(recorders=(direct,)):
            row.function(*map(tf.constant, arrays))
        with overridden(recorders=(indirect,)):
            derivatives(row.function, arrays)
        for op in direct.ops | indirect.ops:
            found[op].append((op not in direct.ops, len(direct.ops), len(found[op]), row))
    return {op: [each[-1] for each in sorted(uses)] for op, uses in found.items()}


def changing_draw(fault, rows):
    """The first row and inputs for which the fault changes a derivative, and raises no error."""
    seed = zlib.crc32(str(fault).encode())
    for number in range(DRAWS_PER_FAULT):
        row, style = rows[number // 3 % len(rows)], Tied if fault.kind == "ties" else Draw
        arrays = row.inputs(style([seed, number], ("float32", "float64")[seed % 2], largest=4))
        try:
            true = derivatives(row.function, arrays)
            with fault.planted():
                faulty = derivatives(row.function, arrays)
        except Exception:  # A rule that fails outright needs no checker.
            continue
        is_comparable = true.shape == faulty.shape and np.isfinite(true).all()
        if is_comparable and not np.abs(faulty - true).max() <= CHANGE * max(np.abs(true).max(), 1):
            return row, arrays
    return None


def alarm(row, arrays):
    try:
        check_gradients(row.function, *arrays)
    except AssertionError as error:
        return str(error)
    return None


def outcomes(rows=ROWS, is_chosen=lambda fault: True):
    """Each fault, with "harmless", "missed", "found" or "named". The checker has one try."""
    uses = rows_by_op(rows)
    for fault in [fault for op in uses for fault in faults_in(op) if is_chosen(fault)]:
        drawn = changing_draw(fault, uses[fault.op])
        if drawn is None or alarm(*drawn):  # An alarm without the fault would prove nothing.
            yield fault, "harmless" if drawn is None else "missed"
            continue
        with fault.planted():
            report = alarm(*drawn)
        is_named = report and any(f"of {fault.op.label}{end}" in report for end in ", ")
        yield fault, "named" if is_named else "found" if report else "missed"


def true_draw(seed):
    random, row = np.random.default_rng(seed), ROWS[seed % len(ROWS)]
    style = random.choice([Draw, Tied, Large, Tiny])
    others = [dtype for dtype in row.dtypes if dtype in INEXACT]
    dtype = random.choice(["float32", "float64", random.choice(others)])
    return row, row.inputs(style(seed, str(dtype), largest=3)), f"{style.__name__} {dtype}"


def alarms(seeds):
    """For each draw that the true rules do not pass: its row, the kind of error, and its text."""
    for seed in seeds:
        row, arrays, style = true_draw(seed)
        try:
            check_gradients(row.function, *arrays)
        except Exception as error:  # Some ops refuse a gradient that is not defined.
            yield row.name, type(error).__name__, f"seed {seed}, {style}: {error}"


def print_faults():
    counts = Counter()
    for fault, outcome in outcomes():
        counts.update([(fault.kind, outcome), ("all", outcome)])
        if outcome in ("missed", "found"):
            print(f"{'missed' if outcome == 'missed' else 'not named'}: {fault}", flush=True)
    print("| fault | planted | change a value | found | named |")
    for kind in [*KINDS, "all"]:
        sums = np.cumsum([counts[kind, each] for each in ("named", "found", "missed", "harmless")])
        print(f"| {kind} | {' | '.join(map(str, sums[::-1]))} |")


def print_alarms(first, end):
    counts = Counter()
    for name, error, text in alarms(range(first, end)):
        print(f"{name}, {error}, {text}", flush=True)
        counts[error, name] += 1
    print(f"Of {end - first} draws, {counts.total()} did not pass.")
    for (error, name), count in sorted(counts.items()):
        print(f"{count} {error} in {name}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    commands.add_parser("faults").set_defaults(run=print_faults)
    ranged = commands.add_parser("alarms")
    ranged.set_defaults(run=print_alarms)
    ranged.add_argument("first", type=int)
    ranged.add_argument("end", type=int)
    arguments = vars(parser.parse_args())
    arguments.pop("run")(**arguments)
