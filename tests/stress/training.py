"""One small training step in each mode, and ways to run code in a process of its own."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np

import eagerflow as tf
from eagerflow.compat import v1

_generator = np.random.default_rng(0)
INPUTS = _generator.normal(size=(16, 8)).astype(np.float32)
TARGETS = _generator.normal(size=(16, 4)).astype(np.float32)


def _loss(inputs, weights):
    return tf.reduce_mean(tf.square(tf.nn.dropout(tf.tanh(inputs @ weights), 0.1) - TARGETS))


def eager_step():
    weights, optimizer = tf.Variable(tf.zeros([8, 4])), tf.optimizers.Adam()

    def step(inputs):
        with tf.GradientTape() as tape:
            loss = _loss(inputs, weights)
        optimizer.apply_gradients([(tape.gradient(loss, weights), weights)])
        return loss

    return step


def traced_step():
    return tf.function(eager_step())


def session_step():
    with v1.Graph().as_default():
        inputs = v1.placeholder(tf.float32, [None, 8])
        loss = _loss(inputs, v1.Variable(tf.zeros([8, 4])))
        train = v1.train.AdamOptimizer().minimize(loss)
        session = v1.Session()
        session.run(v1.global_variables_initializer())
    return lambda values: session.run([loss, train], {inputs: values})[0]


def started(script, *arguments, **environment):
    """A new interpreter that runs `script` with four threads for compiled steps."""
    return subprocess.Popen(
        [sys.executable, "-c", textwrap.dedent(script), *map(str, arguments)],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"EAGERFLOW_THREADS": "4"} | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def output_of(process, patience=120):
    """What the process prints from here on. It must end well, and print no error."""
    with process:
        try:
            printed, errors = process.communicate(timeout=patience)
        finally:
            process.kill()
    assert (process.returncode, errors) == (0, ""), errors
    return printed
