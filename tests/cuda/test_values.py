"""A GPU gives the CPU's values. Without one, a sample runs: one case in EAGERFLOW_CUDA_SAMPLE."""

import runpy
import sys
from contextlib import contextmanager, nullcontext
from pathlib import Path

import numpy as np
import pytest

import eagerflow as tf
from benchmarks import workloads
from benchmarks.engines import tf_api
from eagerflow import keras
from eagerflow._src.compiler.executable import Executable, own_cell
from eagerflow._src.compiler.interpreter import Interpreter
from eagerflow._src.compiler.partition import slots_of
from eagerflow._src.core.devices import backend_named
from eagerflow._src.core.subgraph import FunctionGraph
from eagerflow.testing import check_gradients
from tests.compiler.random_graphs import Program
from tests.cuda.sizes import taken
from tests.modes import assert_agree, compiled, eager, in_tier
from tests.native import compiled_code_runs
from tests.ops.table import Draw, all_rows

SHARDS = 8
in_shards = pytest.mark.parametrize("shard", range(SHARDS))


@contextmanager
def noted(failures, *case):
    """So that one run lists every failure."""
    try:
        yield
    except Exception as error:
        failures.append(f"{case}: {type(error).__name__}: {' '.join(str(error).split()):.300}")


@in_shards
def test_the_op_table(gpu, shard):
    failures = []
    for number, row in list(enumerate(all_rows()))[::gpu][shard::SHARDS]:
        inputs = row.inputs(Draw(number, row.dtypes[number // gpu % len(row.dtypes)]))
        tf.random.set_seed(number)
        with tf.device("/CPU:0"):
            expected = eager(row.function, *inputs)
        for mode in (eager, compiled):
            tf.random.set_seed(number)
            check = compiled_code_runs("/device:GPU:0") if mode is compiled else nullcontext()
            with (
                noted(failures, row.name, mode.__name__),
                tf.device("/GPU:0"),
                taken(number // gpu),
                check,
            ):
                assert_agree(mode(row.function, *inputs), expected)
    assert not failures, "\n".join(failures)


@in_shards
def test_random_graphs(gpu, shard):
    failures = []
    for seed in range(shard, 600 // gpu, SHARDS):
        with noted(failures, seed):
            compare_random_graph(seed)
    assert not failures, "\n".join(failures)


def compare_random_graph(seed):
    """Three times, as the first call launches each kernel and later ones replay a graph."""
    graph = FunctionGraph()
    with tf.device("/CPU:0"), graph.tracing():
        program = Program(seed, graph)
        graph.outputs = program.outputs
    body = graph.body()
    executable, slots = Executable(body), slots_of(body)
    first = {slot: np.array(slot.cell.array) for slot in slots}
    with tf.device("/CPU:0"):
        interpreter = Interpreter(own_cell)
        expected = interpreter.run(body, program.arguments)
    expected += [interpreter.written.get(slot, first[slot]) for slot in slots]
    gpu = backend_named("/device:GPU:0")
    for _ in range(3):
        for slot, value in first.items():
            if type(slot.cell.array) is np.ndarray:
                slot.cell.array = value.copy()
            else:  # In place, since a graph is for one set of addresses.
                with gpu.hardware.in_use():
                    gpu.hardware.upload(slot.cell.array.address, value)
        with tf.device("/GPU:0"), in_tier(compiled=True), taken(seed // SHARDS):
            results = executable.run(program.arguments)
        assert_agree([*results, *[slot.cell.array for slot in slots]], expected)


@pytest.mark.parametrize(
    "workload",
    [
        workloads.linreg(300),
        workloads.dense([20, 30, 10], 17, "rmsprop", 1e-2, activation="relu", dropout=0.5),
        workloads.cnn(8, 3, [4, 6], 12, 3),
        workloads.lstm(3, 5, 6, 4),
        workloads.transformer(4, 8, 2, 3),
    ],
    ids=lambda workload: workload.model,
)
def test_training_steps(gpu, workload):
    losses = []
    for device in ("/CPU:0", "/GPU:0"):
        tf.random.set_seed(0)
        with tf.device(device):
            step = tf_api.build(workload, "function", "eagerflow")
            losses.append([step(workload.x, workload.y) for _ in range(6)])
    assert losses[1] == pytest.approx(losses[0], rel=1e-3)


@pytest.mark.gpu
@pytest.mark.parametrize("mode", ["eager", "function", "session"])
def test_mnist_trains_on_a_real_card(mode, monkeypatch, capsys):
    if not tf.config.list_physical_devices("GPU"):
        pytest.skip("needs an NVIDIA GPU and the gpu extra")
    script = Path(__file__).parents[2] / "examples" / "mnist.py"
    monkeypatch.syspath_prepend(script.parent)
    monkeypatch.setattr(sys, "argv", ["mnist.py", "--mode", mode, "--epochs", "4"])
    with tf.device("/GPU:0"):
        runpy.run_path(script, run_name="__main__")
    assert float(capsys.readouterr().out.split()[-1].rstrip("%")) > 85


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("rows", [2, 5000])
def test_scattered_sums_do_not_drift(gpu, dtype, rows):
    def sums(ids):
        return tf.scatter_nd(ids, tf.random.uniform([3000, 2], 1, 1, dtype), [rows, 2])[:2]

    with tf.device("/GPU:0"):
        for mode in (eager, compiled):
            assert mode(sums, [[1]] * 3000).tolist() == [[0, 0], [3000, 3000]]


@pytest.mark.parametrize("policy", ["float32", "mixed_bfloat16"])
def test_keras_fits_as_on_the_host(gpu, policy):
    random = np.random.default_rng(0)
    images, labels = random.random((24, 8, 8, 2), np.float32), random.integers(0, 4, 24)
    losses = []
    for device in ("/CPU:0", "/GPU:0"):
        keras.utils.set_random_seed(0)
        with tf.device(device), taken("by libraries" if "mixed" in policy else "as they are"):
            model = keras.Sequential([
                keras.Input((8, 8, 2)),
                keras.layers.Conv2D(8, 3, activation="elu", dtype=policy),
                keras.layers.BatchNormalization(dtype=policy),
                keras.layers.MaxPool2D(dtype=policy),
                keras.layers.Flatten(dtype=policy),
                keras.layers.Dropout(0.2, dtype=policy),
                keras.layers.Dense(4, dtype=policy),
            ])  # fmt: skip
            model.compile(
                "adam", keras.losses.SparseCategoricalCrossentropy(True), metrics=["accuracy"]
            )
            history = model.fit(images, labels, 8, epochs=3, verbose=0).history["loss"]
            losses.append([*history, model.evaluate(images, labels, 8, verbose=0)[0]])
    assert model.weights[0].value.device.endswith("GPU:0")
    assert losses[1] == pytest.approx(losses[0], rel=3e-2 if "mixed" in policy else 1e-3)


@pytest.mark.parametrize("compiled_too", [False, True])
def test_the_gradient_checker_passes_what_is_right_and_finds_what_is_wrong(gpu, compiled_too):
    @tf.custom_gradient
    def wrong_square(x):
        return x * x, lambda g: g * x

    x = np.random.default_rng(0).normal(size=(4, 4))
    with tf.device("/GPU:0"):
        check_gradients(lambda x: tf.nn.softmax(x @ x), x, compiled=compiled_too)
        with pytest.raises(AssertionError):
            check_gradients(wrong_square, x, compiled=compiled_too)
