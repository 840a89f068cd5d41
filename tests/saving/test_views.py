"""Looking at the objects in a checkpoint, and keeping a raw resource in one."""

import gc

import numpy as np
import pytest

import eagerflow as tf


def module(**attributes):
    vars(made := tf.Module()).update(attributes)
    return made


def test_a_checkpoint_is_compared_with_living_objects(tmp_path):
    saved = module(a=tf.Variable(1.0), gone=tf.Variable(2.0), rows=[tf.Variable(3.0)], rate=0.1)
    assert list(tf.train.TrackableView.children(saved)) == ["a", "gone", "rows"]
    view = tf.train.CheckpointView(tf.train.Checkpoint(saved).write(tmp_path / "c"))
    assert view.children(0) == {"a": 1, "gone": 2, "rows": 3, "root": 0}
    living = module(rows=[tf.Variable(0.0)], new=tf.Variable(0.0), a=tf.Variable(0.0))
    matched, only_saved, only_living = view.diff(living)
    wanted = {0: living, 1: living.a, 3: living.rows, 4: living.rows[0]}
    assert {n: id(x) for n, x in matched.items()} == {n: id(x) for n, x in wanted.items()}
    assert (only_saved, list(map(id, only_living))) == ([2], [id(living.new)])


class Ones(tf.saved_model.experimental.TrackableResource):
    def _create_resource(self):
        handle = tf.raw_ops.VarHandleOp(dtype=tf.float32, shape=[2])
        tf.raw_ops.AssignVariableOp(resource=handle, value=tf.ones([2]))
        return handle

    def _destroy_resource(self):
        tf.raw_ops.DestroyResourceOp(resource=self.resource_handle)


def test_a_resource_is_saved_and_destroyed_with_its_owner(tmp_path):
    root = module(ones=Ones())
    handle = root.ones.resource_handle
    root.f = tf.function(lambda: tf.raw_ops.ReadVariableOp(resource=handle, dtype=tf.float32), [])
    tf.saved_model.save(root, tmp_path, {})
    np.testing.assert_array_equal(tf.saved_model.load(tmp_path).f(), [1, 1])
    del root.ones
    gc.collect()
    with pytest.raises(tf.errors.FailedPreconditionError):
        root.f()
