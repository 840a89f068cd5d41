"""Libraries that are built on TensorFlow, each under `eagerflow run` if it is installed."""

import os
import subprocess
import sys
import textwrap
from importlib.util import find_spec
from pathlib import Path

import pytest

import eagerflow as tf

SCRIPTS = {
    "eagerflow": """
        assert tf.__version__ == tf.version.VERSION == tf.compat.v1.__version__ == "2.22.1"
        from tensorflow.python.util import nest
        assert nest.map_structure_up_to({"a": 0}, len, {"a": [1, 2]}) == {"a": 2}
        assert nest.flatten_with_joined_string_paths({"a": [1]}) == [("a/0", 1)]
    """,
    "einops": """
        import einops
        x = tf.reshape(tf.range(6.0), [2, 3])
        sums = tf.function(lambda x: einops.reduce(x, "a b -> b", "sum"))(x)
        assert sums.numpy().tolist() == [3, 5, 7]
    """,
    "sonnet": """
        import sonnet as snt
        layer, optimizer = snt.Linear(1, with_bias=False), snt.optimizers.RMSProp(0.05)
        @tf.function
        def step():
            with tf.GradientTape() as tape:
                loss = (layer(tf.ones([1, 1])) - 3) ** 2
            optimizer.apply(tape.gradient(loss, layer.variables), layer.variables)
        for _ in range(200):
            step()
        assert abs(layer.w - 3) < 0.1
        with snt.functional.variables():
            pure = snt.Linear(1, w_init=snt.initializers.Ones())
        loss = snt.functional.transform(lambda x: tf.reduce_sum(pure(x) ** 2))
        parameters = loss.init(x := tf.ones([1, 2]))
        grads = tf.function(snt.functional.grad(loss.apply))(parameters, x)
        assert grads[pure.w.ref()].numpy().tolist() == [[4], [4]]
    """,
    "tensorflow_probability": """
        import tensorflow_probability as tfp
        target = tfp.distributions.MultivariateNormalTriL([1.0, -1.0], [[1.0, 0.0], [0.5, 1.0]])
        kernel = tfp.mcmc.HamiltonianMonteCarlo(target.log_prob, 0.5, 3)
        chain = tf.function(lambda: tfp.mcmc.sample_chain(
            2000, tf.zeros(2), kernel=kernel, trace_fn=None, seed=[0, 1]))
        np.testing.assert_allclose(np.mean(chain(), 0), [1, -1], atol=0.2)
    """,
    "gpflow": """
        import gpflow
        x = np.linspace(0, 3, 20)[:, None]
        model = gpflow.models.GPR((x, np.sin(x)), gpflow.kernels.SquaredExponential())
        gpflow.optimizers.Scipy().minimize(
            model.training_loss, model.trainable_variables, options={"maxiter": 20})
        np.testing.assert_allclose(model.predict_f(x + 0.05)[0], np.sin(x + 0.05), atol=0.02)
    """,
    "deepxde": """
        import deepxde as dde
        line = dde.geometry.Interval(0, 1)
        ends = dde.icbc.DirichletBC(line, lambda x: x**2, lambda _, is_end: is_end)
        data = dde.data.PDE(line, lambda x, y: dde.grad.hessian(y, x) - 2, ends, 16, 2)
        dde.config.set_random_seed(0)
        model = dde.Model(data, dde.nn.FNN([1, 16, 1], "tanh", "Glorot normal"))
        model.compile("adam", lr=0.01)
        model.train(500)
        assert abs(model.predict(np.array([[0.5]])) - 0.25) < 0.05
    """,
    "keras_hub": """
        import keras_hub
        tf.keras.utils.set_random_seed(0)
        model = keras_hub.models.GPT2CausalLM(keras_hub.models.GPT2Backbone(8, 1, 2, 16, 16))
        model.compile(tf.keras.optimizers.Adam(0.05), sampler="greedy")
        ids = np.arange(7)[None]
        model.fit({"token_ids": ids, "padding_mask": ids >= 0}, ids + 1, epochs=60, verbose=0)
        prompt = {"token_ids": ids * 0, "padding_mask": ids < 1}
        assert (model.generate(prompt, stop_token_ids=None)["token_ids"] == ids).all()
    """,
}
RUNS = [(name, "tensorflow") for name in SCRIPTS] + [("deepxde", "tensorflow.compat.v1")]


@pytest.mark.parametrize(("library", "deepxde_backend"), RUNS)
def test_a_library_runs_unchanged(library, deepxde_backend, tmp_path):
    if find_spec(library) is None:
        pytest.skip(f"{library} is not installed")
    start = "import numpy as np\nimport tensorflow as tf\ntf.random.set_seed(0)\n"
    (script := tmp_path / "main.py").write_text(start + textwrap.dedent(SCRIPTS[library]))
    paths = [str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH", "")]
    done = subprocess.run(
        [sys.executable, "-m", "eagerflow", "run", script],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(paths), "DDE_BACKEND": deepxde_backend},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr


def test_einops_takes_tensors_without_the_alias():
    einops = pytest.importorskip("einops")
    tf.experimental.register_with_einops()
    assert einops.repeat(tf.range(2), "a -> (b a)", b=2).numpy().tolist() == [0, 1, 0, 1]
