"""A training run that is killed during saves, again and again, and must end as an unbroken one.

`python -m tests.saving.killed_run FOLDER KILLS` runs it. Each life is a forked process.
"""

import os
import random
import signal
import sys
import time

import numpy as np

import eagerflow as tf


def train(folder, steps, announce):
    """Resume and train, saving after each step. Gives all the state's bytes."""
    tf.config.experimental.enable_op_determinism()
    tf.random.set_seed(1)
    weights, ballast = tf.Variable(tf.random.normal([8, 4])), tf.Variable(tf.zeros([1 << 18]))
    optimizer, noise = tf.optimizers.Adam(0.01), tf.random.Generator.from_seed(2)
    rows = np.linspace(-1, 1, 80, dtype=np.float32).reshape(10, 8)
    batches = iter(tf.data.Dataset.from_tensor_slices(rows).shuffle(10, seed=3).repeat().batch(4))
    state = tf.train.Checkpoint(w=weights, b=ballast, o=optimizer, noise=noise, batches=batches)
    manager, same_name = tf.train.CheckpointManager(state, folder, 1), os.path.join(folder, "same")
    if os.path.exists(f"{same_name}.index"):
        other = tf.train.Checkpoint(b=tf.Variable(ballast), step=tf.Variable(0, dtype=tf.int64))
        other.read(same_name).assert_consumed()
        assert np.all(other.b.numpy() == int(other.step))
    manager.restore_or_initialize()
    announce(int(optimizer.iterations))

    @tf.function
    def step(x):
        with tf.GradientTape() as tape:
            outputs = tf.nn.dropout(x, 0.3) @ weights
            loss = tf.reduce_mean((outputs - noise.normal([4, 4])) ** 2)
        optimizer.apply_gradients([(tape.gradient(loss, weights), weights)])
        ballast.assign(ballast + 1)

    while int(optimizer.iterations) < steps:
        step(next(batches))
        manager.save()
        announce(int(optimizer.iterations))
        tf.train.Checkpoint(b=ballast, step=optimizer.iterations).write(same_name)
    return b"".join(variable.numpy().tobytes() for variable in [weights, *optimizer.variables])


def killed_life(folder, delay):
    """Kill a run soon after its first save. Gives the steps that it resumed from and had saved."""
    reading, writing = os.pipe()
    child = os.fork()
    if not child:
        try:
            train(folder, 10**9, lambda step: os.write(writing, b"%d\n" % step))
        except BaseException:
            sys.excepthook(*sys.exc_info())
        os._exit(1)
    os.close(writing)
    with open(reading) as announced:
        steps = [int(announced.readline()), int(announced.readline())]
        time.sleep(delay)
        os.kill(child, signal.SIGKILL)
        assert os.waitpid(child, 0)[1] == signal.SIGKILL
        return steps[0], max([steps[1], *map(int, announced)])


def main(folder, kills):
    draws, saved, mid_save = random.Random(0), 0, 0
    train(os.path.join(folder, "warm"), 1, int)  # The children inherit the compiled kernels.
    for _ in range(kills):
        resumed, now_saved = killed_life(os.path.join(folder, "broken"), draws.uniform(0, 0.02))
        assert resumed >= saved, f"step {saved} was saved, but the run resumed from {resumed}"
        saved = now_saved
        names = os.listdir(os.path.join(folder, "broken"))
        mid_save += any(name.endswith((".new", ".tmp")) for name in names)
    runs = [train(os.path.join(folder, name), saved + 3, int) for name in ("broken", "whole")]
    assert runs[0] == runs[1], "the resumed run ended with other bits"
    print(f"{kills} kills, {mid_save} with a file half written; same bits at step {saved + 3}")


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
