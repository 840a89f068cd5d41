"""Strategies with one replica, and the NCCL path as far as it goes without a GPU."""

import inspect
from types import SimpleNamespace

import numpy as np
import pytest

import eagerflow as tf
from eagerflow._src.distribute.job import Job

distribute = tf.distribute


def test_contexts_follow_scope_and_run():
    strategy, default = distribute.MirroredStrategy(), distribute.get_strategy()
    assert not distribute.has_strategy()
    assert distribute.get_replica_context().num_replicas_in_sync == 1
    with strategy.scope():
        assert distribute.get_strategy() is strategy
        assert distribute.in_cross_replica_context()
        context = strategy.run(distribute.get_replica_context)
        assert (context.strategy, context.replica_id_in_sync_group) == (strategy, 0)
        with pytest.raises(RuntimeError, match="scope of another"):
            distribute.MirroredStrategy().run(print)
    assert distribute.get_strategy() is default


def test_reduce_and_gather_with_one_replica(run):
    strategy, x = distribute.OneDeviceStrategy("/cpu:0"), np.arange(6.0).reshape(3, 2)

    def combined(x):
        y = strategy.run(tf.square, [x])
        return strategy.reduce("mean", y, 0), strategy.reduce("SUM", y, None), strategy.gather(y, 0)

    np.testing.assert_equal(run(combined, x), ((x * x).mean(0), x * x, x * x))


def test_run_converts_control_flow_in_a_trace():
    def step(x):
        return x if x > 0 else -x

    strategy = distribute.MirroredStrategy()
    assert tf.function(lambda x: strategy.run(step, [x]))(tf.constant(-2)) == 2


def test_several_devices_in_one_process_are_refused():
    with pytest.raises(tf.errors.UnimplementedError, match="mpiexec"):
        distribute.MirroredStrategy(["GPU:0", "GPU:1"])


def test_a_batch_must_divide_between_replicas():
    assert distribute.InputContext(4, 1, 4).get_per_replica_batch_size(12) == 3
    with pytest.raises(ValueError, match="does not divide"):
        distribute.InputContext(4, 1, 4).get_per_replica_batch_size(10)


@pytest.mark.cuda_offline
@pytest.mark.parametrize(("others_card", "total"), [("b", 2), ("a", None)])
def test_nccl_is_for_cards_of_their_own_and_its_calls_fit(monkeypatch, others_card, total):
    backends = pytest.importorskip("cupyx.distributed")
    starting = inspect.signature(backends.init_process_group)
    reducing = inspect.signature(backends.NCCLBackend.all_reduce)

    def all_reduce(*args, **kwargs):
        given = reducing.bind(None, *args, **kwargs).arguments
        given["out_array"][...] = 2 * given["in_array"]

    def start(*args, **kwargs):
        given = starting.bind(*args, **kwargs).arguments
        assert given == {"n_devices": 2, "rank": 1, "use_mpi": True}
        return SimpleNamespace(all_reduce=all_reduce)

    monkeypatch.setattr(backends, "init_process_group", start)
    job = object.__new__(Job)
    job.count, job.number, job.meet = 2, 1, lambda activity: None
    monkeypatch.setattr("cupy.cuda.nccl.available", True)
    monkeypatch.setattr("cupy.cuda.Device", lambda: SimpleNamespace(pci_bus_id="a"))
    job._mpi = SimpleNamespace(Get_processor_name=lambda: "here")
    job._objects = SimpleNamespace(allgather=lambda own: [("here", others_card), own])
    sums = job.sum_on_gpus(np, [np.ones(3)], "values")
    np.testing.assert_equal(sums, total and [np.full(3, total)])


def test_a_strategy_knows_the_variables_of_its_scope():
    strategy, outside = tf.distribute.MirroredStrategy(), tf.Variable(0.0)
    with strategy.scope():
        inside = tf.Variable(0.0)
    for each, wanted in ((strategy, [True, False]), (tf.distribute.get_strategy(), [False, True])):
        assert list(map(each.extended.variable_created_in_scope, (inside, outside))) == wanted
