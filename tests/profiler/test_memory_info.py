import sys

import pytest

import eagerflow as tf
from eagerflow._src.core import memory
from eagerflow.config.experimental import get_memory_info, reset_memory_stats

SIZE = 64 << 20


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_cpus_peak_outlasts_a_tensor_until_it_is_reset():
    before = get_memory_info("CPU:0")["current"]
    x = tf.fill([SIZE // 4], 1.0) + 1
    held = get_memory_info("/device:CPU:0")["current"]
    del x
    after = get_memory_info("CPU:0")
    assert held - before > SIZE * 0.9
    assert after["peak"] - after["current"] > SIZE * 0.9
    reset_memory_stats("CPU:0")
    assert get_memory_info("CPU:0")["peak"] < after["peak"] - SIZE / 2


@pytest.mark.parametrize("function", [get_memory_info, reset_memory_stats])
def test_what_cannot_be_measured_is_an_error(function, monkeypatch, tmp_path):
    for name in ("CPU:1", "nothing"):
        with pytest.raises(ValueError, match=name):
            function(name)
    monkeypatch.setattr(memory, "_PROCESS", tmp_path / "absent")
    with pytest.raises(tf.errors.UnimplementedError, match="Linux"):
        function("CPU:0")
