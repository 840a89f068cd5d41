"""Loops, long unrolled graphs, varying shapes and the cost of guards."""

from __future__ import annotations

import importlib
import json
import sys
import time
import types
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.peers import measure, print_table
from benchmarks.timing import peak_megabytes, seconds_per_call

ROUNDS = 1_000_000
STEPS, BATCH, WIDTH = 50, 32, 128
LENGTHS, EPOCHS = 200, 3
LENGTH_FORMS = "eager", "eager tf.range", "function", "input_signature"


def scalar_loop(package: str) -> float:
    if package == "jax":
        jax = importlib.import_module("jax")

        def step(state: Any) -> Any:
            return state[0] + 1, state[1] * 0.999 + 1.0

        run = jax.jit(lambda n, x: jax.lax.while_loop(lambda s: s[0] < n, step, (0, x))[1])
    else:

        @importlib.import_module(package).function
        def run(n: Any, x: Any) -> Any:
            i = 0
            while i < n:
                i, x = i + 1, x * 0.999 + 1.0
            return x

    n, x = np.array(ROUNDS, np.int32), np.array(0, np.float32)
    return seconds_per_call(lambda: float(run(n, x)))


def lstm_step(tf: Any, steps_of: Callable[[Any], Any], batch: int, width: int) -> Any:
    """One step of training on a sequence, which goes through the times that `steps_of` gives."""
    random = np.random.default_rng(0)
    w = tf.Variable(random.normal(0, 0.05, (2 * width, 4 * width)).astype(np.float32))
    b = tf.Variable(tf.zeros([4 * width]))

    def step(inputs: Any) -> Any:
        with tf.GradientTape() as tape:
            h = c = tf.zeros([batch, width])
            for t in steps_of(inputs):
                i, f, g, o = tf.split(tf.concat([inputs[t], h], 1) @ w + b, 4, 1)
                c = tf.sigmoid(f) * c + tf.sigmoid(i) * tf.tanh(g)
                h = tf.sigmoid(o) * tf.tanh(c)
            loss = tf.reduce_mean(tf.square(h - 0.5))
        for variable, gradient in zip((w, b), tape.gradient(loss, [w, b]), strict=True):
            variable.assign_sub(0.1 * gradient)
        return loss

    return step


def sequence(*shape: int) -> Any:
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def lstm(package: str, form: str) -> float:
    tf = importlib.import_module(package)
    steps = tf.range if form == "tensor loop" else range
    step = tf.function(lstm_step(tf, lambda x: steps(STEPS), BATCH, WIDTH))
    inputs = sequence(STEPS, BATCH, WIDTH)
    return seconds_per_call(lambda: float(step(inputs)))


def first_gradient(package: str, steps: str) -> float:
    tf = importlib.import_module(package)
    w = tf.Variable(sequence(16, 16) * 0.1)

    @tf.function
    def gradient(h: Any) -> Any:
        with tf.GradientTape() as tape:
            for _ in range(int(steps)):
                h = tf.tanh(h @ w + 0.1)
        return tape.gradient(h, w)

    h = tf.ones([4, 16])
    start = time.perf_counter()
    gradient(h).numpy()
    return time.perf_counter() - start


def many_lengths(package: str, form: str) -> float:
    """All the time that training takes, tracing and compiling included."""
    tf = importlib.import_module(package)
    step = lstm_step(tf, lambda x: tf.range(tf.shape(x)[0]), 16, 32)
    if form == "eager":
        step = lstm_step(tf, lambda x: range(len(x)), 16, 32)
    elif form != "eager tf.range":
        signature = [tf.TensorSpec([None, 16, 32])] if form == "input_signature" else None
        step = tf.function(step, input_signature=signature)
    lengths = np.random.default_rng(0).permutation(LENGTHS) + 5
    batches = [tf.constant(sequence(int(length), 16, 32)) for length in lengths]
    warnings.filterwarnings("ignore", ".*keeps being traced")
    start = time.perf_counter()
    for inputs in batches * EPOCHS:
        float(step(inputs))
    return time.perf_counter() - start


def call(package: str, form: str) -> float:
    """The time of one call of a function that does next to nothing."""
    tf = importlib.import_module(package)
    x, y = tf.ones([2]), tf.ones([3])
    options = types.SimpleNamespace(a=1.0, b=2.0, c=3.0, d=4.0, e=5.0)
    plain = tf.function(lambda x, scale=2.0: x * scale)
    guarded = tf.function(lambda x: x * (options.a + options.b + options.c + options.d + options.e))
    calls = {
        "no guards": lambda: plain(x),
        "five guarded attributes": lambda: guarded(x),
        "a Python keyword": lambda: plain(x, scale=3.0),
        "alternating shapes": lambda: (plain(x), plain(y)),
    }
    return seconds_per_call(calls[form]) / (2 if form == "alternating shapes" else 1)


CASES: list[tuple[Callable[..., float], list[list[str]]]] = [
    (scalar_loop, [["eagerflow"], ["jax"]]),
    (lstm, [["eagerflow", "tensor loop"], ["eagerflow", "unrolled"]]),
    (first_gradient, [["eagerflow", "1000"], ["eagerflow", "10000"], ["tensorflow", "1000"]]),
    (many_lengths, [["eagerflow", form] for form in LENGTH_FORMS]),
    (
        call,
        [
            ["eagerflow", form]
            for form in (
                "no guards",
                "five guarded attributes",
                "a Python keyword",
                "alternating shapes",
            )
        ],
    ),
]


def main(names: list[str]) -> None:
    """Run the named cases, or all, each variant in a process of its own."""
    rows = []
    for case, variants in CASES:
        for variant in variants if case.__name__ in names or not names else ():
            arguments = "--worker", case.__name__, *variant
            is_peer = variant[0] != "eagerflow"
            seconds, megabytes = measure("benchmarks.control_flow", *arguments, is_peer=is_peer)
            rows.append(
                [case.__name__, ", ".join(variant), f"{seconds * 1e3:.5g}", f"{megabytes:.0f}"]
            )
    print_table(["case", "variant", "ms", "peak MB"], rows)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--worker"]:
        result = globals()[sys.argv[2]](*sys.argv[3:])
        print(json.dumps([result, peak_megabytes()]))
    else:
        main(sys.argv[1:])
