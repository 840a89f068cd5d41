"""Loads and runs SavedModels, in eagerflow and in TensorFlow.

    python -m benchmarks.saved_models [MODEL ...] [--turns N] [--check]

TensorFlow saves each model, with random weights. "First answer" runs from the start of a process
to the result of a batch of 1. `--check` times nothing: each of the two saves the models that it
can, and both run them all.
"""

from __future__ import annotations

import argparse
import importlib
import json
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.peers import measure, print_table
from benchmarks.timing import seconds_per_call

MODULE, PACKAGES = "benchmarks.saved_models", ("eagerflow", "tensorflow")
WORDS, WIDTH, STEPS = 5000, 128, 16
FIGURES = ("first answer", "load", "batch 1", "batch 32")


def image_model(tf: Any, name: str, folder: str) -> None:
    """Untrained statistics would make every image give the same answer."""
    model = getattr(tf.keras.applications, name)(weights=None, classifier_activation=None)
    for layer in model.layers:
        if hasattr(layer, "moving_mean"):
            layer.momentum = 0.0
    model(np.random.default_rng(0).random((4, 224, 224, 3), "float32") * 255, training=True)
    model.export(folder, verbose=False)


def bidirectional_lstm(tf: Any, folder: str) -> None:
    layers = tf.keras.layers
    start = [tf.keras.Input([80], dtype="int32"), layers.Embedding(WORDS, WIDTH)]
    model = tf.keras.Sequential([*start, layers.Bidirectional(layers.LSTM(WIDTH)), layers.Dense(2)])
    model.export(folder, verbose=False)


def transformer(tf: Any, folder: str) -> None:
    """Two blocks that extend a prompt greedily, reading all of it again for each token."""
    layers, tokens = tf.keras.layers, tf.keras.Input([2 * STEPS], dtype="int32")
    x = layers.Embedding(WORDS, WIDTH)(tokens)
    for _ in range(2):
        attended = layers.MultiHeadAttention(4, WIDTH // 4)(x, x, use_causal_mask=True)
        x = layers.LayerNormalization()(x + attended)
        x = layers.LayerNormalization()(x + layers.Dense(WIDTH)(layers.Dense(4 * WIDTH, "gelu")(x)))
    body, head = tf.keras.Model(tokens, x), layers.Dense(WORDS)
    head.build([None, WIDTH])

    def generate(prompt: Any) -> Any:
        def step(n: Any, tokens: Any, scores: Any) -> Any:
            logits = head(body(tokens)[:, STEPS + n - 1])
            best = tf.argmax(logits, -1, tf.int32)[:, None]
            tokens = tf.where(tf.range(2 * STEPS) == STEPS + n, best, tokens)
            return n + 1, tokens, scores.write(n, tf.reduce_max(logits, -1))

        start = 0, tf.pad(prompt, [[0, 0], [0, STEPS]]), tf.TensorArray(tf.float32, STEPS)
        _, tokens, scores = tf.while_loop(lambda n, *rest: n < STEPS, step, start)
        return {"tokens": tokens, "scores": scores.stack()}

    archive = tf.keras.export.ExportArchive()
    archive.add_endpoint("serve", generate, [tf.TensorSpec([None, STEPS], tf.int32)])
    archive.write_out(folder, verbose=False)


def text_model(tf: Any, folder: str) -> None:
    Path(path := f"{folder}.txt").write_text("".join(f"word{n}\n" for n in range(WORDS)))
    model, lookup = tf.Module(), tf.lookup
    lines = lookup.TextFileInitializer(path, tf.string, -2, tf.int64, -1)
    model.table = lookup.StaticVocabularyTable(lines, 10)
    model.rows = tf.Variable(tf.random.normal([WORDS + 10, WIDTH]))
    model.weights = tf.Variable(tf.random.normal([WIDTH, 2]))

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)])
    def classify(texts: Any) -> Any:
        words = tf.strings.split(tf.strings.regex_replace(tf.strings.lower(texts), "[.,]", ""))
        embedded = tf.gather(model.rows, model.table.lookup(words.values))
        means = tf.math.unsorted_segment_mean(embedded, words.value_rowids(), words.nrows())
        return means @ model.weights

    tf.saved_model.save(model, folder, classify)


def dynamic_rnn(tf: Any, folder: str) -> None:
    """Only TensorFlow saves this one, as its version 1 did."""
    cells = importlib.import_module("tensorflow.python.keras.layers.legacy_rnn.rnn_cell_impl")
    v1 = tf.compat.v1
    v1.disable_control_flow_v2()
    v1.disable_resource_variables()
    with v1.Graph().as_default(), v1.Session() as sess:
        x = v1.placeholder(tf.float32, [None, 28, 28])
        _, state = v1.nn.dynamic_rnn(cells.LSTMCell(WIDTH), x / 255, dtype=tf.float32)
        y = state.h @ v1.get_variable("w", [WIDTH, 10])
        sess.run(v1.global_variables_initializer())
        v1.saved_model.simple_save(sess, folder, {"x": x}, {"y": y})


MODELS = {
    "resnet50": lambda tf, folder: image_model(tf, "ResNet50", folder),
    "efficientnet": lambda tf, folder: image_model(tf, "EfficientNetB0", folder),
    "bidirectional_lstm": bidirectional_lstm,
    "transformer": transformer,
    "text": text_model,
    "dynamic_rnn": dynamic_rnn,
}


def batch_for(tf: Any, signature: Any, size: int) -> Any:
    (spec,), random = signature.structured_input_signature[1].values(), np.random.default_rng(size)
    if spec.dtype == tf.string:
        rows = random.integers(0, WORDS + 500, (size, 40))
        return tf.constant([" ".join(f"Word{n}," for n in row) for row in rows])
    return tf.constant((random.random([size, *spec.shape[1:]]) * 255).astype(spec.dtype.name))


def work(package: str, task: str, folder: str) -> Any:
    tf = importlib.import_module(package)
    if task == "save":
        warnings.simplefilter("ignore")
        return MODELS[Path(folder).name](tf, folder)
    start = time.perf_counter()
    model = tf.saved_model.load(folder)
    loaded, serve = time.perf_counter(), model.signatures["serving_default"]
    if task == "answer":  # The later calls are compiled.
        calls = [serve(batch_for(tf, serve, 2)) for _ in range(3)]
        return [[x.numpy().tolist() for _, x in sorted(call.items())] for call in calls[::2]]
    serve(batch_for(tf, serve, 1))
    figures = {"answered": time.time(), "load": loaded - start}
    for size in (1, 32):
        batch = batch_for(tf, serve, size)
        figures[f"batch {size}"] = seconds_per_call(lambda x=batch: serve(x), blocks=5)
    return figures


def run(package: str, *arguments: str) -> Any:
    return measure(MODULE, f"--worker={package}", *arguments, is_peer=package == "tensorflow")


def timed(folder: str, turns: int) -> list[dict[str, float]]:
    """The median of each figure, here and in TensorFlow. The two take turns."""
    runs = []
    for package in PACKAGES * turns:
        start = time.time()
        runs.append(figures := run(package, "time", folder))
        figures["first answer"] = figures["answered"] - start
    return [
        {n: float(np.median([x[n] for x in runs[side::2]])) for n in FIGURES} for side in (0, 1)
    ]


def difference(folder: str) -> float:
    """The largest between the two packages' answers, as a share of the largest answer."""
    own, peer = ([x for call in run(p, "answer", folder) for x in call] for p in PACKAGES)
    return max(
        abs(np.subtract(a, b)).max() / np.abs(b).max() for a, b in zip(own, peer, strict=True)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(MODELS))
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--check", action="store_true")
    parser.add_argument("--worker", help=argparse.SUPPRESS)
    options, rows = parser.parse_args(), []
    if options.worker:
        print(json.dumps(work(options.worker, *options.models)))
        return
    for name in options.models:
        for saver in PACKAGES[not options.check or name == "dynamic_rnn" :]:
            with tempfile.TemporaryDirectory() as scratch:
                run(saver, "save", folder := f"{scratch}/{name}")
                if options.check:
                    rows.append([name, saver, f"{difference(folder):.0e}"])
                    continue
                own, peer = timed(folder, options.turns)
            times = [(n, own[n] * 1e3, peer[n] * 1e3) for n in FIGURES]
            rows += [[name, n, f"{a:.2f}", f"{b:.2f}", f"{b / a:.1f}"] for n, a, b in times]
    timing = ["model", "", "eagerflow, ms", "TensorFlow, ms", "times as fast"]
    print_table(["model", "saved by", "difference"] if options.check else timing, rows)


if __name__ == "__main__":
    main()
