import numpy as np

from eagerflow import keras
from tests.profiles import events_in, is_inside, of


def test_the_chosen_batches_are_profiled_as_compiled_steps(tmp_path):
    model = keras.Sequential([keras.Input([8]), keras.layers.Dense(4, name="hidden")])
    model.compile("sgd", "mse")
    callback = keras.callbacks.TensorBoard(tmp_path, profile_batch=(4, 6))
    model.fit(np.ones([32, 8]), np.ones([32, 4]), batch_size=4, callbacks=[callback], verbose=0)
    events = events_in(tmp_path / "train")
    batches, kernels = of(events, "user"), of(events, "kernel")
    assert [batch["args"]["step_num"] for batch in batches] == [3, 4, 5]
    assert all(any(is_inside(kernel, batch) for kernel in kernels) for batch in batches)
    assert any("hidden" in kernel["args"].get("layer", "") for kernel in kernels)
    assert [wait["name"] for wait in of(events, "data")] == ["wait for a batch"] * 2
    assert not of(events, "interpreted")
