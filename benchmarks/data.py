"""Input pipelines against TensorFlow's: `python -m benchmarks.data`."""

from __future__ import annotations

import importlib
import json
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.peers import against_tensorflow, print_table
from benchmarks.timing import peak_megabytes, seconds_per_call

ROWS, PICTURES, SENTENCES = 60_000, 200, 4_000
WORDS = [f"word{n}" for n in range(5_000)]
CSV_DEFAULTS = [[0]] * 3 + [[0.0]] * 6 + [[""]]
STREAMED_BYTES = 1 << 30
ROUNDS = 3


def write_files(folder: Path) -> None:
    import eagerflow as tf

    random = np.random.default_rng(0)
    with tf.io.TFRecordWriter(folder / "examples.tfrecord") as writer:
        for _ in range(ROWS):
            example = tf.train.Example()
            features = example.features.feature
            features["image"].bytes_list.value.append(random.bytes(784))
            features["label"].int64_list.value.append(random.integers(10))
            features["box"].float_list.value.extend(random.random(4))
            writer.write(example.SerializeToString())
    with open(folder / "table.csv", "w") as file:
        for row in range(ROWS):
            numbers = [*random.integers(1000, size=3), *random.random(6).round(5)]
            print(*numbers, f"name{row}", sep=",", file=file)
    with tf.io.TFRecordWriter(folder / "pictures.tfrecord") as writer:
        for size in random.integers(200, 400, (PICTURES, 2)):
            picture = tf.image.resize(random.integers(256, size=(24, 24, 3)), size)
            writer.write(tf.io.encode_jpeg(tf.cast(picture, tf.uint8)).numpy())
    with open(folder / "sentences.txt", "w") as file:
        for length in random.integers(5, 30, SENTENCES):
            print(*random.choice(WORDS, length), file=file)
    with tf.io.TFRecordWriter(folder / "large.tfrecord") as writer:
        record = random.bytes(1 << 17)
        for _ in range(STREAMED_BYTES // len(record)):
            writer.write(record)


def pipelines(tf: Any, folder: str) -> dict[str, Any]:
    images = np.random.default_rng(0).random((ROWS, 784), np.float32)
    mnist = tf.data.Dataset.from_tensor_slices((images, np.arange(ROWS) % 10))
    numbers = tf.data.Dataset.from_tensor_slices(np.arange(ROWS))
    records = tf.data.TFRecordDataset(f"{folder}/examples.tfrecord")
    lines = tf.data.TextLineDataset(f"{folder}/table.csv")
    features = {
        "image": tf.io.FixedLenFeature([], tf.string),
        "label": tf.io.FixedLenFeature([], tf.int64),
        "box": tf.io.FixedLenFeature([4], tf.float32),
    }
    return {
        "plain elements": numbers,
        "mapped elements": numbers.map(lambda x: x * 2),
        "MNIST epoch, shuffled": mnist.shuffle(ROWS).batch(100),
        "TFRecord, read": records.batch(256),
        "TFRecord, parsed by batch": records.batch(256).map(
            lambda batch: tf.io.parse_example(batch, features)
        ),
        "TFRecord, parsed singly": records.map(
            lambda record: tf.io.parse_single_example(record, features)
        ).batch(256),
        "CSV, decode_csv by batch": lines.batch(256).map(
            lambda batch: tf.io.decode_csv(batch, CSV_DEFAULTS)
        ),
        "CSV, CsvDataset": tf.data.experimental.CsvDataset(
            f"{folder}/table.csv", CSV_DEFAULTS
        ).batch(256),
    }


def picture_pipeline(tf: Any, folder: str) -> Any:
    def augmented(data: Any) -> Any:
        image = tf.io.decode_jpeg(data, 3)
        begin, size, _ = tf.image.sample_distorted_bounding_box(tf.shape(image), [[[0, 0, 1, 1]]])
        image = tf.image.resize(tf.slice(image, begin, size), [128, 128]) / 255
        return tf.image.random_hue(tf.ensure_shape(image, [128, 128, 3]), 0.1)

    records = tf.data.TFRecordDataset(f"{folder}/pictures.tfrecord")
    return records.map(augmented, tf.data.AUTOTUNE).batch(20)


def text_pipelines(tf: Any, folder: str) -> dict[str, Any]:
    known = tf.lookup.KeyValueTensorInitializer(WORDS[:4000], np.arange(4000))
    table = tf.lookup.StaticVocabularyTable(known, 100)
    lines = tf.data.TextLineDataset(f"{folder}/sentences.txt")

    def ids(text: Any) -> Any:
        return table.lookup(tf.strings.split(tf.strings.lower(text)))

    return {
        "text, to ids singly": lines.map(ids).padded_batch(64),
        "text, to ids by batch": lines.batch(64).map(lambda batch: ids(batch).to_tensor()),
    }


def drain(dataset: Any) -> None:
    for _ in dataset:
        pass


def work(package: str, folder: str) -> dict[str, float]:
    """Microseconds per row; and the seconds and memory that streaming a large file takes."""
    tf = importlib.import_module(package)
    large = tf.data.TFRecordDataset(f"{folder}/large.tfrecord")
    drain(large.take(1))
    before, start = peak_megabytes(), time.perf_counter()
    drain(large)
    streaming = {
        "1 GB of records: seconds": time.perf_counter() - start,
        "1 GB of records: MB more at peak": peak_megabytes() - before,
    }
    by_length = {
        ROWS: pipelines(tf, folder),
        SENTENCES: text_pipelines(tf, folder),
        PICTURES: {"JPEG, cropped and resized": picture_pipeline(tf, folder)},
    }
    return {
        f"{name}: µs a row": seconds_per_call(lambda d=dataset: drain(d), 1.0, 3) / rows * 1e6
        for rows, datasets in by_length.items()
        for name, dataset in datasets.items()
    } | streaming


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        write_files(Path(folder))
        own, peer = against_tensorflow("benchmarks.data", folder, turns=ROUNDS)
    rows = [
        [name, f"{own[name]:.2f}", f"{peer[name]:.2f}"]
        + ["" if "MB" in name else f"{peer[name] / own[name]:.1f}"]
        for name in own
    ]
    print_table(["pipeline", "eagerflow", "TensorFlow", "times as fast"], rows)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        print(json.dumps(work(*sys.argv[1:])))
    else:
        main()
