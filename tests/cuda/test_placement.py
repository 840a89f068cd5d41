"""Where values live, when they move, and how errors on a GPU come back."""

import re

import numpy as np
import pytest

import eagerflow as tf
from eagerflow._src.core.context import ThreadState
from eagerflow._src.core.settings import settings
from eagerflow.compat import v1
from eagerflow.testing import check_gradients
from tests.stress.training import started

offline = pytest.mark.cuda_offline


def place(tensor):
    return tensor.device.rpartition("device:")[2]


def test_a_missing_gpu_is_an_error_only_if_placement_is_strict():
    with tf.device("/GPU:9"):
        assert place(tf.ones([2]) * 2) == "CPU:0"
    tf.config.set_soft_device_placement(False)
    with (
        pytest.raises(tf.errors.InvalidArgumentError, match=r"GPU:9.*CuPy.*\n.*test_placement"),
        tf.device("/GPU:9"),
    ):
        pass


@offline
@pytest.mark.parametrize(
    ("before", "expected"),
    [("", "GPU:0 GPU:0"), ("tf.config.set_visible_devices([], 'GPU')", "CPU:0 CPU:0")],
)
def test_a_card_that_is_present_is_the_default(emulated, before, expected):
    script = f"""if True:
        import eagerflow as tf
        from eagerflow._src import startup
        from eagerflow._src.backends.cuda import backend
        from tests.cuda.emulation import stand_ins

        backend.library, startup.may_have_a_card = stand_ins().__getitem__, lambda: True
        startup.start()
        {before}
        with tf.compat.v1.Graph().as_default(), tf.compat.v1.Session() as session:
            v = tf.compat.v1.Variable([1.0])
            session.run(v.initializer), session.run(v.assign_add([1.0]))
            held = getattr(session.cell_of(v.slot).array, "backend", None)
        print((tf.ones(2) * 2).device[-5:], held.name[-5:] if held else "CPU:0")
    """
    with started(script, EAGERFLOW_DEVICE="") as process:
        assert process.communicate() == (f"{expected}\n", "")


def test_the_default_device_is_checked_at_import():
    script = "import eagerflow as tf; print(tf.constant(1) + 1)"
    with started(script, EAGERFLOW_DEVICE="gpu:99") as process:
        printed, errors = process.communicate()
    assert printed == ""
    assert "no device /device:GPU:99" in errors


def test_every_way_to_ask_for_a_gpu_agrees():
    count = len(tf.config.list_physical_devices("GPU"))
    assert tf.test.is_gpu_available() == v1.test.is_gpu_available() == (count > 0)
    assert tf.test.gpu_device_name() == "/device:GPU:0" * (count > 0)


@offline
def test_ops_follow_the_scope_and_else_their_inputs(emulated):
    assert [d.name for d in tf.config.list_logical_devices("GPU")] == [
        "/device:GPU:0",
        "/device:GPU:1",
    ]
    assert place(tf.ones([3])) == "CPU:0"
    with tf.device("/GPU:1"):
        x, v = tf.ones([3]), tf.Variable([1.0, 2.0, 3.0])
        assert [place(t) for t in (tf.shape(x), tf.shape(x)[0] + 1, tf.as_string(x))] == [
            "CPU:0"
        ] * 3
    with tf.device("/GPU:0"):
        moved = x + v
    with tf.device("/CPU:0"):
        back = tf.identity(moved)
    assert list(map(place, [x, v, x * v, moved, back])) == ["GPU:1"] * 3 + ["GPU:0", "CPU:0"]
    assert moved.numpy().tolist() == [2, 3, 4]
    assert "numpy=array([2., 3., 4.]" in repr(moved)


def test_values_that_users_hold_never_change(gpu):
    settings.tier = "always"
    with tf.device("/GPU:0"):
        v = tf.Variable([1.0, 2.0])
        bump = tf.function(lambda: v.assign_add([1.0, 1.0]) * 1)
        held = []
        for read in (v.read_value, lambda: v[:1], bump, lambda: tf.reshape(v, [2, 1])):
            held.append(read())
            bump()
    assert [t.numpy().tolist() for t in held] == [[1, 2], [2], [4, 5], [[5], [6]]]


@offline
def test_running_out_of_memory_leaves_variables_intact(emulated):
    settings.tier = "always"
    with tf.device("/GPU:0"):
        v = tf.Variable(1.0)
        emulated.state.memory = 10_000
        for grow in (
            lambda: tf.ones([5000]),
            tf.function(lambda: tf.ones([5000]) * v.assign_add(1)),
        ):
            with pytest.raises(tf.errors.ResourceExhaustedError):
                grow()
        assert float(v) == 1


def test_a_session_places_nodes_where_they_were_made(gpu):
    v1.disable_v2_behavior()
    x = v1.placeholder(tf.float32, [None])
    with v1.device("/GPU:0"):
        v = v1.Variable([1.0, 1.0])
        doubled = v.assign_add(x) * 2
    with v1.device("/CPU:0"):
        total = v1.reduce_sum(doubled)
    with v1.Session() as sess:
        sess.run(v.initializer)
        assert [sess.run(total, {x: [1, 2]}) for _ in range(4)] == [10, 16, 22, 28]
        assert type(sess.run(v)) is np.ndarray
        assert sess.cell_of(v.slot).array.backend.name == "/device:GPU:0"


@offline
def test_dlpack_makes_no_copy(emulated):
    with tf.device("/GPU:0"):
        x = tf.ones([3])
    before = emulated.counts["downloads"]
    assert x.__dlpack_device__() == (2, 0)
    assert tf.experimental.dlpack.from_dlpack(x.array.data).array.address == x.array.address
    assert emulated.counts["downloads"] == before


@offline
def test_visible_gpus_are_numbered_from_zero(emulated):
    first, second = tf.config.list_physical_devices("GPU")
    tf.config.set_visible_devices([], "GPU")
    assert tf.config.list_logical_devices() == [("/device:CPU:0", "CPU")]
    tf.config.set_soft_device_placement(False)
    with pytest.raises(tf.errors.InvalidArgumentError, match="hidden"), tf.device("/GPU:0"):
        pass
    tf.config.set_visible_devices(second, "GPU")
    assert tf.config.get_visible_devices("GPU") == [second]
    with tf.device("/GPU:0"):
        x = tf.ones([2]) * 2
    assert (place(x), x.array.backend.card) == ("GPU:0", 1)
    with pytest.raises(RuntimeError, match="cannot change"):
        tf.config.set_visible_devices(first, "GPU")


def test_bfloat16_stays_bfloat16(gpu):
    with tf.device("/GPU:0"):
        x = tf.cast([-1.0, 2.0], tf.bfloat16)
        assert {tf.where(x > 0, x, -x).dtype, tf.nn.elu(x).dtype} == {tf.bfloat16}


def test_forward_mode_and_the_gradient_checker_run_there(gpu):
    with tf.device("/GPU:0"):
        x = tf.constant([1.0, 2.0]) * 1
        with tf.autodiff.ForwardAccumulator(x, tf.ones(2)) as accumulator:
            y = x * x
        assert accumulator.jvp(y).numpy().tolist() == [2, 4]
        check_gradients(tf.tanh, x, compiled=False)


def test_an_array_of_cupy_converts_to_a_copy_on_its_card(gpu):
    with tf.device("/GPU:0"):
        foreign = (tf.ones([2]) * 2).array.data
    tensors = tf.convert_to_tensor(foreign), tf.constant(foreign, tf.float64), tf.ones(2) * foreign
    foreign[0] = 7
    assert [(place(t), t.numpy().tolist()) for t in tensors] == [("GPU:0", [2, 2])] * 3


def test_a_variable_stays_on_its_card_when_it_is_assigned_or_restored(gpu, tmp_path):
    with tf.device("/GPU:0"):
        v = tf.Variable([1.0, 2.0])
    path = tf.train.Checkpoint(v=v).save(tmp_path / "saved")
    v.assign([0.0, 0.0])
    assert place(v) == "GPU:0"
    tf.train.Checkpoint(v=v).restore(path)
    assert (place(v), v.numpy().tolist()) == ("GPU:0", [1, 2])


@offline
def test_pipelines_stay_on_the_host(emulated):
    with tf.device("/GPU:0"):
        rows = tf.data.Dataset.range(6).interleave(
            lambda n: tf.data.Dataset.from_tensors(tf.cast(n, tf.float32) * 2).repeat(2)
        )
        before = emulated.counts["downloads"]
        batches = list(rows.map(lambda x: x + tf.random.uniform([])).batch(4))
    assert {place(batch) for batch in batches} == {"CPU:0"}
    assert emulated.counts["downloads"] == before


@offline
def test_the_default_device_is_not_written_into_a_graph(emulated, monkeypatch):
    monkeypatch.setattr(ThreadState, "device", "/device:GPU:0")
    with v1.Graph().as_default() as graph:
        v1.constant(1.0, name="anywhere")
        with v1.device("/GPU:1"):
            v1.constant(1.0, name="placed")
    assert [node.device for node in graph.as_graph_def().node] == ["", "/device:GPU:1"]


def test_a_large_constant_goes_to_the_card_once(gpu):
    with tf.device("/GPU:0"):
        assert [place(tf.constant(np.ones(n))) for n in (3, 300)] == ["CPU:0", "GPU:0"]


def test_prefetching_can_deliver_to_the_card(gpu):
    rows = tf.data.Dataset.from_tensor_slices((np.arange(600.0).reshape(6, 100), [*"abcdef"]))
    batches = list(rows.batch(4).apply(tf.data.experimental.prefetch_to_device("/GPU:0")))
    assert [(place(x), place(names)) for x, names in batches] == [("GPU:0", "CPU:0")] * 2
    assert np.concatenate([x for x, _ in batches]).ravel().tolist() == list(range(600))


def test_explain_says_where_each_op_runs(gpu):
    @tf.function
    def step(x):
        return tf.math.digamma(tf.linalg.inv(tf.nn.softmax(x) + tf.eye(3)))

    with tf.device("/GPU:0"):
        text = step.explain(tf.ones([3, 3]))
    assert "1 launches on /device:GPU:0" in text
    assert re.search(r"by CuPy on /device:GPU:0: .*MatrixInverse", text)
    assert re.search(r"on the host: .*Digamma", text)


@offline
@pytest.mark.parametrize("count", [0, 1])
def test_a_session_can_keep_off_the_default_gpu(emulated, monkeypatch, count):
    monkeypatch.setattr(ThreadState, "device", "/device:GPU:0")
    monkeypatch.setattr(ThreadState, "is_away", True)
    config = v1.ConfigProto(device_count={"GPU": count})
    with v1.Graph().as_default(), v1.Session(config=config) as sess:
        x = v1.placeholder(tf.float32)
        assert [sess.run(x * x, {x: n}) for n in (2, 3)] == [4, 9]
    assert bool(emulated.counts["kernels"]) == bool(count)
