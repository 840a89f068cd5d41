"""Times libraries that are built on TensorFlow, here and on TensorFlow with and without XLA.

python -m benchmarks.libraries [WORKLOAD ...]

Both environments need the libraries of docs/libraries.md, and TensorFlow's also tf-keras.
"""

from __future__ import annotations

import contextlib
import json
import os
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.peers import measure, print_table
from benchmarks.timing import seconds_per_call

Step = Callable[[], Any]
ENGINES = ("eagerflow", "tensorflow", "xla")


def nuts(tf: Any, xla: bool) -> Step:
    """100 draws for the eight schools."""
    import tensorflow_probability as tfp

    normal = tfp.distributions.Normal
    effects = tf.constant([28.0, 8, -3, 7, -1, 1, 18, 12])
    errors = tf.constant([15.0, 10, 16, 11, 9, 11, 10, 18])

    def log_prob(mean: Any, log_scale: Any, offsets: Any) -> Any:
        fit = normal(mean + tf.exp(log_scale) * offsets, errors).log_prob(effects)
        prior = normal(0.0, 10.0).log_prob(mean) + normal(5.0, 1.0).log_prob(log_scale)
        return prior + tf.reduce_sum(fit + normal(0.0, 1.0).log_prob(offsets))

    def chain() -> Any:
        kernel, start = tfp.mcmc.NoUTurnSampler(log_prob, 0.3), [0.0, 1.0, tf.zeros(8)]
        return tfp.mcmc.sample_chain(100, start, kernel=kernel, trace_fn=None, seed=[0, 1])[0]

    return tf.function(chain, autograph=False, jit_compile=xla)  # type: ignore[no-any-return]


def _training(tf: Any, xla: bool, loss_of: Step, variables: Any, apply: Any) -> Step:
    def step() -> Any:
        with tf.GradientTape() as tape:
            loss = loss_of()
        apply(tape.gradient(loss, variables), variables)
        return loss

    return tf.function(step, jit_compile=xla)  # type: ignore[no-any-return]


def svgp(tf: Any, xla: bool) -> Step:
    """A step on 100 points, with 50 inducing points."""
    import gpflow

    x = np.random.default_rng(0).uniform(-1, 1, (100, 2))
    model = gpflow.models.SVGP(gpflow.kernels.RBF(), gpflow.likelihoods.Gaussian(), x[:50].copy())
    loss = model.training_loss_closure((x, np.sin(3 * x[:, :1])), compile=False)
    return _training(tf, xla, loss, model.trainable_variables, tf.keras.optimizers.Adam().apply)


def burgers(tf: Any, xla: bool) -> Step:
    """A step of DeepXDE's example for Burgers' equation."""
    os.environ["DDE_BACKEND"] = "tensorflow"
    import deepxde as dde

    def residual(x: Any, y: Any) -> Any:
        by_x, by_t = (dde.grad.jacobian(y, x, i=0, j=j) for j in (0, 1))
        return by_t + y * by_x - 0.01 / np.pi * dde.grad.hessian(y, x, i=0, j=0)

    dde.config.enable_xla_jit(xla)
    domain = dde.geometry.GeometryXTime(dde.geometry.Interval(-1, 1), dde.geometry.TimeDomain(0, 1))
    conditions = [
        dde.icbc.DirichletBC(domain, lambda x: 0, lambda _, is_on: is_on),
        dde.icbc.IC(domain, lambda x: -np.sin(np.pi * x[:, :1]), lambda _, is_on: is_on),
    ]
    data = dde.data.TimePDE(domain, residual, conditions, 2540, 80, 160)
    model = dde.Model(data, dde.nn.FNN([2, 20, 20, 20, 1], "tanh", "Glorot normal"))
    model.compile("adam", lr=1e-3)
    model.train(1)
    return lambda: model._train_step(data.train_x, data.train_y, data.train_aux_vars)


def lstm(tf: Any, xla: bool) -> Step:
    """A step of Sonnet's LSTM, with 64 units, on 32 sequences of 50."""
    import sonnet as snt

    core, x = snt.LSTM(64), tf.random.normal([50, 32, 16])

    def loss() -> Any:
        return tf.reduce_mean(snt.dynamic_unroll(core, x, core.initial_state(32))[0] ** 2)

    loss()
    return _training(tf, xla, loss, core.trainable_variables, snt.optimizers.Adam().apply)


def generation(tf: Any, xla: bool) -> Step:
    """32 tokens from distilgpt2."""
    from keras.src import backend
    from keras.src.backend.common import masking

    # KerasHub 0.32 imports these from where Keras 3.15 had them.
    backend.get_keras_mask, backend.set_keras_mask = masking.get_keras_mask, masking.set_keras_mask
    import keras_hub

    model = keras_hub.models.GPT2CausalLM.from_preset(
        "hf://distilbert/distilgpt2", preprocessor=None
    )
    model.compile(sampler="greedy", jit_compile=xla)
    ids = np.pad([[464, 3616, 286, 1204, 318]], [(0, 0), (0, 27)]).astype("int32")
    return lambda: model.generate({"token_ids": ids, "padding_mask": ids > 0}, stop_token_ids=None)


WORKLOADS = {f.__name__: f for f in (nuts, svgp, burgers, lstm, generation)}


def work(engine: str, name: str) -> None:
    if engine == "eagerflow":
        from eagerflow.compat import install_as_tensorflow

        install_as_tensorflow()
    import tensorflow as tf

    with contextlib.redirect_stdout(sys.stderr):
        step = WORKLOADS[name](tf, engine == "xla")
        for _ in range(4):  # Tracing and compiling.
            step()
        seconds = seconds_per_call(step, blocks=5)
    print(json.dumps(1000 * seconds))


def compare(names: list[str]) -> None:
    rows = []
    for name in names:
        times = [
            measure("benchmarks.libraries", "--work", engine, name, is_peer=engine != "eagerflow")
            for engine in ENGINES
        ]
        rows.append([name, *[f"{x:.3g}" for x in times], f"{min(times[1:]) / times[0]:.1f}"])
        print(*rows[-1], file=sys.stderr)
    print_table(["workload", "eagerflow, ms", "TensorFlow, ms", "with XLA, ms", "ratio"], rows)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--work"]:
        work(*sys.argv[2:])
    else:
        compare(sys.argv[1:] or list(WORKLOADS))
