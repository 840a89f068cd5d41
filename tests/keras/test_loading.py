"""How Keras is found, in fresh processes."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

SCRIPT = """
import keras
import numpy as np
import tensorflow as tf
from tensorflow.keras.layers import Dense

assert keras.config.backend() == "eagerflow" and tf.keras.Model is keras.Model
model = tf.keras.Sequential([keras.layers.Rescaling(0.5), Dense(1, kernel_initializer="ones")])
model.compile(tf.keras.optimizers.SGD(0.0), tf.losses.MeanSquaredError())
data = tf.data.Dataset.from_tensors((np.ones((2, 6), "f"), np.zeros((2, 1), "f")))
model.fit(data.map(lambda x, y: (keras.layers.Rescaling(2.0)(x), y)), verbose=0,
          callbacks=[keras.callbacks.TensorBoard("logs")])
model.save("model.keras")
print(keras.models.load_model("model.keras").evaluate(data, verbose=0))
"""


def python(*arguments, cwd=None, **environment):
    environment = os.environ | environment
    command = [sys.executable, *arguments]
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd, env=environment)


def test_a_tensorflow_script_trains_under_eagerflow_run(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    done = python("-m", "eagerflow", "run", "script.py", cwd=tmp_path)
    assert done.stdout == "9.0\n", done.stderr


def test_missing_keras_says_how_to_install_it():
    done = python(
        "-c", "import sys; sys.modules['keras'] = None; import eagerflow; eagerflow.keras"
    )
    assert "pip install 'eagerflow[keras]'" in done.stderr


def test_another_back_end_says_what_to_do(monkeypatch):
    import keras_eagerflow

    monkeypatch.setattr(keras_eagerflow.load().config, "backend", lambda: "jax")
    with pytest.raises(ImportError, match=r"already loaded on its jax back end\. Restart"):
        keras_eagerflow.load()


@pytest.mark.parametrize("name", ["fit", "tape"])
def test_the_example_learns(name):
    done = python(ROOT / "examples" / "keras" / f"{name}.py")
    assert done.returncode == 0, done.stderr
    assert float(done.stdout.split()[-1]) > 0.9
