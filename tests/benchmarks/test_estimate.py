"""The dry card keeps up with what the GPU back end asks of a card."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

from benchmarks.gpu.estimate import predicted


def test_a_step_with_large_temporaries_is_predicted():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        prediction = process.submit(predicted, "gpt2", "function").result()
    assert prediction.launches > 100
    assert 1 < prediction.gigabytes < 10
