"""No call leaves a checkpoint's file open or mapped, since Windows could then not delete it."""

import os
import shutil
import sys
import tracemalloc
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import eagerflow as tf
from eagerflow._src.formats import bundle
from eagerflow.compat import v1


def is_any_in_use(folder):
    if sys.platform != "linux":
        pytest.skip("needs /proc")
    used = [Path("/proc/self/maps").read_text()]
    for link in Path("/proc/self/fd").iterdir():
        with suppress(FileNotFoundError):
            used.append(os.readlink(link))
    return any(str(folder) in each for each in used)


def holder(**values):
    return tf.train.Checkpoint(**{name: tf.Variable(value) for name, value in values.items()})


def read_one(path):
    reader = tf.train.load_checkpoint(path)
    return reader, reader.get_tensor("a/.ATTRIBUTES/VARIABLE_VALUE")


CALLS = {
    "partial": lambda: (checkpoint := holder(a=0.0), checkpoint.restore("c")),
    "misfit": lambda: holder(a=[0.0]).restore("c"),
    "reader": lambda: read_one("c"),
    "missing tensor": lambda: tf.train.load_variable("c", "absent"),
    "saver": lambda: v1.train.Saver({"absent": tf.Variable(0)}).restore(None, "c"),
    "model": lambda: tf.saved_model.load("model"),
    "damaged model": lambda: tf.saved_model.load("damaged"),
    "safetensors": lambda: tf.train.load_safetensors("w"),
    "misfit safetensors": lambda: tf.train.load_safetensors("w", holder(a=[0.0])),
}


@pytest.mark.parametrize("name", CALLS)
def test_files_are_closed_while_the_result_or_the_error_lives(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    saved = holder(a=1.0, b=2.0)
    saved.write("c")
    tf.train.save_safetensors(saved, "w")
    tf.saved_model.save(saved, "model")
    Path(shutil.copytree("model", "damaged"), "eagerflow_model.json").write_text("{}")
    try:
        outcome = CALLS[name]()
    except tf.errors.OpError as error:
        outcome = error
    assert outcome is not None and not is_any_in_use(tmp_path)


def test_large_waiting_values_outlive_the_files_outside_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(bundle, "_MOST_COPIED_TO_MEMORY", 1 << 20)
    large = np.arange(2 << 20, dtype=np.float32)
    path, later = holder(a=large, b=["text"]).write(tmp_path / "c"), holder()
    tracemalloc.start()
    later.read(path)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    shutil.rmtree(tmp_path)
    later.b, later.a = tf.Variable([""]), tf.Variable(tf.zeros_like(large))
    assert held < 1 << 20
    assert np.array_equal(later.a, large) and later.b.numpy().tolist() == [b"text"]


def test_a_reader_does_not_mix_two_checkpoints(tmp_path):
    reader, _ = read_one(holder(a=1.0).write(tmp_path / "c"))
    holder(a=2.0).write(tmp_path / "c")
    with pytest.raises(tf.errors.FailedPreconditionError, match="replaced"):
        reader.get_tensor("a/.ATTRIBUTES/VARIABLE_VALUE")
