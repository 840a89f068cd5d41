"""The cache on disk saves compiling, and never changes a result."""

import os
import subprocess
import sys

import numpy as np
import pytest

import eagerflow as tf
from eagerflow._src.backends.cpu import binding
from eagerflow._src.compiler import cache
from eagerflow._src.core.settings import settings

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it moves the folder by XDG")

TRAINING = """
import hashlib
import numpy as np
import eagerflow as tf
from eagerflow._src.backends.cpu import binding

compiled, assemble = [], binding.assemble
binding.assemble = lambda *arguments: compiled.append(1) or assemble(*arguments)
tf.random.set_seed(1)
w, optimizer = tf.Variable(tf.random.normal([40, 40]) / 6), tf.optimizers.Adam()

@tf.function
def step(x, rounds):
    with tf.GradientTape() as tape:
        for _ in tf.range(rounds):
            x = tf.nn.dropout(tf.tanh(x @ w), 0.1)
        loss = tf.reduce_mean(tf.square(x - np.linspace(0, 1, 40, dtype=np.float32)))
    optimizer.apply_gradients([(tape.gradient(loss, w), w)])

for n in range(30):
    step(tf.random.normal([20 if n < 5 else 20 + n, 40]), tf.constant(2 * n))
    w.assign(tf.nn.softmax(w) + w)
print(hashlib.sha256(w.numpy().tobytes()).hexdigest(), len(compiled))
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("EAGERFLOW_CACHE_MB", "8")
    settings.cache_bytes, settings.tier = 8 << 20, "always"
    return tmp_path / "eagerflow"


@pytest.fixture
def compiled(monkeypatch):
    calls, assemble = [], binding.assemble
    monkeypatch.setattr(binding, "assemble", lambda *a: calls.append(1) or assemble(*a))
    return calls


def scaled(factor=2.0, dtype=np.float32):
    return tf.function(lambda x: x * factor + 1)(np.ones(3, dtype)).numpy().tolist()


def test_a_seeded_run_has_the_same_bits_cold_warm_and_side_by_side(folder, tmp_path):
    (script := tmp_path / "train.py").write_text(TRAINING)

    def start(**more):
        command, env = [sys.executable, script], os.environ | more
        return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=env)

    early = [start(EAGERFLOW_CACHE_MB="0"), start(), start()]
    (off, count), *others = [process.communicate()[0].split() for process in early]
    assert int(count) >= 3 and [bits for bits, _ in others] == [off, off]
    assert start().communicate()[0].split() == [off, "0"]


def test_only_the_same_step_is_found(folder, compiled):
    assert [scaled(), scaled(), scaled(3.0), scaled(dtype=np.float64)] == [
        [n] * 3 for n in (3, 3, 4, 3)
    ]
    assert len(compiled) == 3


def test_variables_are_told_apart_by_their_use(folder):
    a, b = tf.Variable(1.0), tf.Variable(5.0)
    assert [
        float(tf.function(lambda x=x, y=y: x - y - x)()) for x, y in [(a, b), (b, a), (a, a)]
    ] == [-5, -1, -1]


@pytest.mark.parametrize("damage", [lambda old: b"", lambda old: old[:-9], lambda old: old[::-1]])
def test_a_damaged_entry_is_compiled_again(folder, compiled, damage):
    scaled()
    (entry,) = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert scaled() == scaled() == [3] * 3 and len(compiled) == 2


def test_the_folder_is_private_and_a_shared_one_is_left_alone(folder, compiled):
    scaled()
    assert all(not path.stat().st_mode & 0o077 for path in (folder, *folder.iterdir()))
    folder.chmod(0o777)
    assert scaled() == [3] * 3 and scaled(4.0) == [5] * 3
    assert len(compiled) == 3 and len([*folder.iterdir()]) == 1


def test_a_folder_that_cannot_be_written_costs_only_compiling(folder, compiled):
    folder.write_text("a file is in the way")
    assert scaled() == scaled() == [3] * 3 and len(compiled) == 2


def test_it_can_be_switched_off(folder):
    settings.cache_bytes = 0
    assert scaled() == [3] * 3 and not folder.exists()


def test_the_entries_used_longest_ago_make_room(folder):
    settings.cache_bytes = 100_000
    for number in range(100):
        cache.store(bytes([number]), bytes(3000))
        for path in folder.iterdir():  # File systems keep coarse times.
            os.utime(path, (0, path.stat().st_mtime - 10))
        assert cache.load(bytes([0])) == bytes(3000)
        assert sum(path.stat().st_size for path in folder.iterdir()) <= settings.cache_bytes
    assert cache.load(bytes([1])) is None and cache.load(bytes([99]))
