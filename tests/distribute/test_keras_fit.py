import numpy as np

import eagerflow as tf
from tests.distribute.jobs import results_of
from tests.modes import assert_agree


def test_fit_on_two_workers_is_fit_on_one(tmp_path):
    (alone,) = results_of(0, "fitted", tmp_path, module="keras_programs")
    first, second = results_of(2, "fitted", tmp_path, module="keras_programs")
    np.testing.assert_equal([first["same"], first["noisy"]], [second["same"], second["noisy"]])
    assert_agree(*[in_float32(results["same"]) for results in (first, alone)])
    assert all(np.isfinite(weight).all() for weight in first["noisy"])
    assert (first["mask"] != second["mask"]).any()
    assert [path.name for path in tmp_path.glob("*.keras")] == ["0.keras"]


def in_float32(results):
    return tf.nest.map_structure(np.float32, results)
