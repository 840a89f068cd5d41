"""`eagerflow run`, and the scripts in examples/v1."""

import multiprocessing
import re
import subprocess
import sys
from pathlib import Path

import pytest

from eagerflow.compat import v1 as tf

ROOT = Path(__file__).parents[2]
DATA = f"--data_dir={ROOT / 'examples' / 'mnist_sample'}"


@pytest.fixture
def command(tmp_path):
    def run(*arguments, status=0):
        done = subprocess.run(
            [sys.executable, "-m", "eagerflow", "run", *map(str, arguments)],
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        assert done.returncode == status, done.stderr
        return done.stderr if status else done.stdout

    return run


@pytest.fixture
def example(command):
    """Runs one, and gives the number that ends each line."""

    def run(name, *arguments):
        output = command("--v1", ROOT / "examples" / "v1" / f"{name}.py", DATA, *arguments)
        return [
            float(number)
            for number in re.findall(r" ([\d.]+|nan)$", output, re.MULTILINE)
            if number.strip(".")
        ]

    return run


def test_a_script_gets_its_arguments_its_folder_and_tensorflow_2(command, tmp_path):
    (tmp_path / "code").mkdir()
    (tmp_path / "code" / "helper.py").write_text("from tensorflow.math import log")
    (tmp_path / "code" / "main.py").write_text(
        "import sys, helper, tensorflow as tf, tensorflow.compat.v1 as v1\n"
        "print(__name__, sys.argv[1:], helper.log(1.0).numpy(), v1.div(7, 2).numpy(), flush=True)\n"
        "assert sys.argv[1:] or tf.placeholder\n"
    )
    assert command("code/main.py", "--v1", "-h") == "__main__ ['--v1', '-h'] 0.0 3\n"
    assert "Use tf.compat.v1.placeholder, or run" in command("code/main.py", status=1)
    assert "there is no file absent.py" in command("absent.py", status=2)


@pytest.mark.parametrize("method", sorted({*multiprocessing.get_all_start_methods()} - {"fork"}))
@pytest.mark.parametrize(
    ("options", "imports", "answer", "expected"),
    [
        (["--v1"], "import tensorflow as tf", "tf.constant(1).name", "Const:0"),
        ([], "import keras, tensorflow as tf", "keras.config.backend()", "eagerflow"),
    ],
)
def test_workers_get_the_alias(command, tmp_path, method, options, imports, answer, expected):
    (tmp_path / "main.py").write_text(
        "import multiprocessing, os\n"
        "os.environ['KERAS_BACKEND'] = 'tensorflow'\n"
        f"{imports}\n"
        f"def work(): print({answer})\n"
        "if __name__ == '__main__':\n"
        f"    multiprocessing.get_context({method!r}).Process(target=work).start()\n"
    )
    assert command(*options, "main.py") == f"{expected}\n"


def test_a_v1_script_gets_flags_contrib_and_eager_mode(command, tmp_path):
    (tmp_path / "main.py").write_text(
        "import tensorflow as tf, tensorflow.contrib.eager as tfe\n"
        "from tensorflow.contrib import rnn\n"
        "from tensorflow.python.framework import ops\n"
        "tf.flags.DEFINE_float('x', 1, '')\n"
        "tf.flags.DEFINE_boolean('loud', True, '')\n"
        "def main(argv):\n"
        "    ops.reset_default_graph()\n"
        "    tf.enable_eager_execution()\n"
        "    (slope,) = tfe.gradients_function(tf.square)(tf.flags.FLAGS.x)\n"
        "    print(slope.numpy(), tf.flags.FLAGS.loud, argv[1:], rnn.GRUCell(2).state_size)\n"
        "tf.app.run()\n"
    )
    assert command("--v1", "main.py", "--x=3", "--noloud", "--other") == "6.0 False ['--other'] 2\n"


@pytest.mark.parametrize(
    ("lookup", "advice"),
    [
        (lambda: tf.train.ClusterSpec, "use tf.distribute"),
        (lambda: tf.train.Server, "use tf.distribute"),
        (lambda: tf.estimator.DNNClassifier, "with your own model_fn"),
        (lambda: tf.train.AdamOptimiser, "nearest is tf.train.AdamOptimizer"),
        (lambda: tf.layers.conv_2d, "nearest is tf.layers.conv2d"),
        (lambda: tf.mul, "Use tf.multiply"),
    ],
)
def test_a_missing_name_comes_with_advice(lookup, advice):
    with pytest.raises(AttributeError, match=f"eagerflow has no tf.*{advice}"):
        lookup()


# The sample leaves 50 images to train on, and guessing scores 0.1.
@pytest.mark.parametrize(
    ("name", "length"),
    [
        ("softmax_regression", "--steps=30"),
        ("perceptron", "--epochs=100"),
        ("convolutional", "--steps=15"),
        ("lstm", "--steps=40"),
    ],
)
def test_classifiers_learn(example, name, length):
    assert example(name, length)[-1] > 0.25


def test_the_autoencoder_learns(example):
    first, last = example("autoencoder", "--steps=40")
    assert last < first / 2


def test_the_generator_learns_that_digits_are_mostly_blank(example):
    assert example("gan", "--steps=200")[-1] < 0.35  # It starts at 0.5.


def test_word2vec_finds_the_topics(example):
    assert example("word2vec", "--steps=1500", "--topics=5")[-1] > 0.7  # Guessing scores 0.2.


def test_a_restored_and_a_frozen_model_predict_alike(example):
    trained, restored, frozen = example("save_and_restore", "--steps=30")
    assert trained == restored == frozen > 0.25


def test_tensorboard_reads_the_graph_and_the_summaries(example, tmp_path):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    example("summaries", "--steps=51")
    found = events.EventAccumulator(str(tmp_path / "logs")).Reload()
    nodes = {node.name: node for node in found.Graph().node}
    assert nodes["hidden/MatMul"].input == ["input/x", "hidden/weights/read"]
    assert all(name.lstrip("^").split(":")[0] in nodes for x in nodes.values() for name in x.input)
    assert [event.step for event in found.Scalars("loss/cross_entropy")] == [0, 50]
    assert (len(found.Tags()["histograms"]), len(found.Tags()["images"])) == (2, 3)
