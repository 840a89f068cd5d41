"""A GPU gives the CPU's values. Without one, a sample runs: one case in EAGERFLOW_CUDA_SAMPLE."""

import runpy
import sys
from contextlib import nullcontext
from pathlib import Path

import pytest

import eagerflow as tf
from benchmarks import workloads
from benchmarks.engines import tf_api
from eagerflow._src.compiler.executable import Executable, own_cell
from eagerflow._src.compiler.interpreter import Interpreter
from eagerflow._src.compiler.partition import slots_of
from eagerflow._src.core.subgraph import FunctionGraph
from tests.compiler.random_graphs import Program
from tests.modes import assert_agree, compiled, eager, in_tier
from tests.native import compiled_code_runs
from tests.ops.table import Draw, all_rows

SHARDS = 4
in_shards = pytest.mark.parametrize("shard", range(SHARDS))


@in_shards
def test_the_op_table(gpu, shard):
    for number, row in enumerate(all_rows()[shard::SHARDS]):
        inputs = row.inputs(Draw(number, row.dtypes[number // gpu % len(row.dtypes)]))
        results = []
        for device, mode in [("/CPU:0", eager), ("/GPU:0", eager), ("/GPU:0", compiled)]:
            if mode is eager or number % gpu == 0:
                tf.random.set_seed(number)
                check = compiled_code_runs("/device:GPU:0") if mode is compiled else nullcontext()
                with tf.device(device), check:
                    results.append(mode(row.function, *inputs))
                try:
                    assert_agree(results[-1], results[0])
                except AssertionError as error:
                    raise AssertionError(f"{row.name}, {mode.__name__}") from error


@in_shards
def test_random_graphs(gpu, shard):
    for seed in range(shard, 600 // gpu, SHARDS):
        graph = FunctionGraph()
        with graph.tracing():
            program = Program(seed, graph)
            graph.outputs = program.outputs
        body, interpreter = graph.body(), Interpreter(own_cell)
        expected = interpreter.run(body, program.arguments)
        expected += [interpreter.written.get(slot, slot.cell.array) for slot in slots_of(body)]
        with tf.device("/GPU:0"), in_tier(compiled=True):
            results = Executable(body).run(program.arguments)
        assert_agree([*results, *[slot.cell.array for slot in slots_of(body)]], expected)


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
