"""Times an epoch of Keras's `fit`, here and on its TensorFlow, JAX and PyTorch back ends.

python -m benchmarks.keras_fit [MODEL ...] [--back-ends NAME ...] [--epochs N]
"""

from __future__ import annotations

import argparse
import json
import os
import statistics
import sys
import time
from typing import Any

import numpy as np

from benchmarks.peers import measure, print_table

MODELS = {"mlp": (784,), "cnn": (28, 28, 1), "lstm": (28, 28)}  # The shape of an example.
BACK_ENDS = ["eagerflow", "tensorflow", "tensorflow+xla", "jax", "torch"]
BATCH_SIZE, BATCHES, WARM_EPOCHS = 64, 100, 2


def hidden_layers(name: str, layers: Any) -> list[Any]:
    if name == "mlp":
        return [layers.Dense(256, "relu"), layers.Dropout(0.2), layers.Dense(128, "relu")]
    if name == "lstm":
        return [layers.LSTM(64)]
    return [
        layers.Conv2D(32, 3, activation="relu"),
        layers.MaxPooling2D(),
        layers.Conv2D(64, 3, activation="relu"),
        layers.MaxPooling2D(),
        layers.Flatten(),
        layers.Dropout(0.5),
    ]


def seconds_per_epoch(back_end: str, name: str, epochs: int) -> float:
    """The median, after the epochs that trace and compile."""
    if back_end == "eagerflow":
        from eagerflow import keras
    else:
        os.environ["KERAS_BACKEND"] = back_end.removesuffix("+xla")
        import keras

    keras.utils.set_random_seed(0)
    rng = np.random.default_rng(0)
    x = rng.random((BATCH_SIZE * BATCHES, *MODELS[name]), np.float32)
    y = rng.integers(0, 10, len(x), np.int32)
    last = keras.layers.Dense(10, "softmax")
    model = keras.Sequential([keras.Input(MODELS[name]), *hidden_layers(name, keras.layers), last])
    jit = back_end.endswith("+xla") or "auto"
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"], jit_compile=jit)
    ends: list[float] = []

    class Clock(keras.callbacks.Callback):
        def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
            ends.append(time.perf_counter())

    model.fit(x, y, BATCH_SIZE, WARM_EPOCHS + epochs, verbose=0, callbacks=[Clock()])
    return statistics.median(np.diff(ends)[-epochs:].tolist())


def compare() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(MODELS))
    parser.add_argument("--back-ends", nargs="*", choices=BACK_ENDS[1:], default=BACK_ENDS[1:])
    parser.add_argument("--epochs", default="3")
    options, rows = parser.parse_args(), []
    back_ends = ["eagerflow", *options.back_ends]
    for name in options.models:
        ours, *theirs = times = [
            measure(
                "benchmarks.keras_fit",
                "--work",
                on,
                name,
                options.epochs,
                is_peer=on != "eagerflow",
            )
            for on in back_ends
        ]
        ratio = f"{min(theirs) / ours:.1f}" if theirs else ""
        rows.append([name, *[f"{1000 * seconds:.0f}" for seconds in times], ratio])
    print_table(["model", *[f"{on}, ms" for on in back_ends], "fastest other / eagerflow"], rows)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--work"]:
        print(json.dumps(seconds_per_epoch(sys.argv[2], sys.argv[3], int(sys.argv[4]))))
    else:
        compare()
