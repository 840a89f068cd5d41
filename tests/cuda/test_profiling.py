import gc

import numpy as np

import eagerflow as tf
from eagerflow.config.experimental import get_memory_info, reset_memory_stats
from tests.profiles import of, profiled

UP, DOWN = "host to /device:GPU:0", "/device:GPU:0 to host"


def transfers(events):
    return [(event["name"], event["args"]["bytes"]) for event in of(events, "transfer")]


def test_an_eager_ops_transfers_show_both_ways(gpu, tmp_path):
    x = tf.constant(np.ones(1000, np.float32))
    with tf.device("/GPU:0"):
        tf.exp(x)
        with profiled(tmp_path) as events:
            tf.exp(x).numpy()
        with profiled(tmp_path / "host", device_tracer_level=0) as without:
            tf.exp(x).numpy()
    assert (transfers(events), transfers(without)) == ([(UP, 4000), (DOWN, 4000)], [])


def test_a_replayed_step_shows_its_launch_and_its_transfers(gpu, tmp_path):
    x = np.eye(20, dtype=np.float32)
    with tf.device("/GPU:0"):
        w = tf.Variable(tf.eye(20))
        step = tf.function(lambda x: w.assign_add(x @ x)[0, 0])
        step(x), step(x), step(x)
        with profiled(tmp_path) as events:
            assert float(step(x)) == 5
    assert len(of(events, "launch")) == 1
    assert transfers(events) == [(UP, 1600), (DOWN, 4)]


def test_the_peak_outlasts_a_tensor_until_it_is_reset(gpu):
    gc.collect()
    reset_memory_stats("GPU:0")
    before = get_memory_info("GPU:0")["current"]
    with tf.device("/GPU:0"):
        x = tf.constant(np.ones(1 << 20, np.float32))
    assert get_memory_info("GPU:0")["current"] == before + (4 << 20)
    del x
    after = get_memory_info("GPU:0")
    assert after["current"] == before and after["peak"] >= before + (4 << 20)
    reset_memory_stats("GPU:0")
    assert get_memory_info("GPU:0")["peak"] < after["peak"]
