"""Checkpoints restore whole or not at all, now or when variables appear."""

import os
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import eagerflow as tf
from eagerflow._src.saving import restoring

FIXTURES = Path(__file__).parents[1] / "fixtures"


def module(**attributes):
    made = tf.Module()
    for name, value in attributes.items():
        setattr(made, name, value)
    return made


def saved(tmp_path, **objects):
    return tf.train.Checkpoint(**objects).save(tmp_path / "ckpt")


def trainer():
    """The objects of `fixtures/write_with_tensorflow.py`, and a step."""
    variables = [tf.Variable(tf.zeros([2, 2])), tf.Variable(tf.zeros([2]))]
    optimizers = {
        "adam": tf.optimizers.Adam(0.5, amsgrad=True),
        "sgd": tf.optimizers.SGD(0.5, momentum=0.9),
        "rmsprop": tf.optimizers.RMSprop(0.5, momentum=0.5, centered=True),
    }

    def step():
        for optimizer in optimizers.values():
            optimizer.apply_gradients([(2 * v, v) for v in reversed(variables)])

    model = module(layers=[variables[0], {"a/b.c": variables[1]}])
    return tf.train.Checkpoint(model=model, **optimizers), variables, step


@pytest.mark.parametrize("writer", ["tensorflow", "eagerflow"])
def test_training_goes_on_from_a_kept_checkpoint_as_it_did_in_tensorflow(writer):
    checkpoint, variables, step = trainer()
    checkpoint.restore(FIXTURES / writer / "training" / "ckpt-1").assert_consumed()
    step()
    for position, variable in enumerate(variables):
        key = f"adam/_trainable_variables/{position}/.ATTRIBUTES/VARIABLE_VALUE"
        expected = tf.train.load_variable(FIXTURES / "tensorflow" / "training", key)
        np.testing.assert_allclose(variable, expected, rtol=1e-4)


def test_tensorflows_dtypes_slices_and_names_load():
    path = FIXTURES / "tensorflow" / "dtypes"
    names = [key.split("/")[0] for key, _ in tf.train.list_variables(path)[1:]]
    values = {n: tf.Variable(tf.zeros([3] if n == "string" else [1, 3], n)) for n in names}
    tf.train.Checkpoint(**values).read(path).assert_consumed()
    assert values.pop("string").numpy().tolist() == [b"", b"\x00\xff", b"x" * 200]
    assert len(values) == 15
    for value in values.values():
        assert np.array_equal(value.numpy(), np.array([[0, 1, 2]]).astype(value.dtype.numpy))
    table, bias = tf.Variable(tf.zeros([150, 2])), tf.Variable([0.0, 0.0], name="dense/bias")
    tf.train.Checkpoint(table=table).read(path.with_name("sliced")).assert_consumed()
    tf.train.Checkpoint(any=bias).restore(path.with_name("named")).assert_consumed()
    assert table.numpy().ravel().tolist() == list(range(300))
    assert bias.numpy().tolist() == [1, 2]


class Position:
    def __init__(self, at):
        self.at = at

    def _checkpoint_values(self):
        return {"at": np.array(self.at)}

    def _restore_values(self, values):
        if values["at"] < 0:
            raise ValueError("before the start")
        self.at = int(values["at"])


@pytest.mark.parametrize("last", [lambda: tf.Variable([0.0]), lambda: tf.Variable(0), Position])
def test_a_failed_restore_changes_nothing(tmp_path, last):
    theirs, ours = (Position(-1), Position(0)) if last is Position else (tf.Variable(1.0), last())
    path = saved(tmp_path, a=tf.Variable(1.0), p=Position(5), z=theirs)
    a, p = tf.Variable(0.0), Position(2)
    with pytest.raises(ValueError, match=r"z/\.ATTRIBUTES|before the start"):
        tf.train.Checkpoint(a=a, p=p, z=ours).restore(path)
    assert (a.numpy(), p.at) == (0, 2)


def test_no_match_warns_at_the_call_with_near_names(tmp_path):
    path = saved(tmp_path, encoder=module(w=tf.Variable(1.0)), step=tf.Variable(1))
    with pytest.warns(UserWarning, match=r"encodr/w \(nearest saved: encoder/w\)") as caught:
        tf.train.Checkpoint(encodr=module(w=tf.Variable(0.0))).restore(path)
    assert caught[0].filename == __file__


def test_later_variables_are_restored_before_their_first_use(tmp_path):
    path = saved(tmp_path, m=module(a=tf.Variable(1.0), items=[tf.Variable(2.0), Position(3)]))
    model = module(items=[])
    tf.train.Checkpoint(m=model).restore(path)  # Neither the checkpoint nor the status is kept.
    for name in os.listdir(tmp_path) if os.name == "posix" else ():
        os.remove(tmp_path / name)
    model.items.append(tf.Variable(0.0))
    assert tf.function(lambda: model.items[0] * 2)().numpy() == 4
    model.a = tf.Variable(0.0)
    assert model.a.numpy() == 1
    model.a = tf.Variable(7.0)
    assert model.a.numpy() == 7


def test_a_waiting_restore_never_overwrites_a_variable_in_use(tmp_path):
    model, used = module(items=[]), tf.Variable(5.0)
    status = tf.train.Checkpoint(m=model).restore(
        saved(tmp_path, m=module(items=[tf.Variable(1.0)]))
    )
    model.items.append(used.assign_add(1.0))
    with pytest.raises(AssertionError, match="m/items/0"):
        status.assert_consumed()
    assert used.numpy() == 6


def test_repeated_partial_restores_do_not_pile_up_and_the_newest_wins(tmp_path):
    model, before = module(), len(restoring._WAITING)
    for value in range(5):
        tf.train.Checkpoint(m=model).restore(saved(tmp_path, m=module(w=tf.Variable(value))))
    assert len(restoring._WAITING) <= before + 1
    model.w = tf.Variable(-1)
    assert model.w.numpy() == 4


def test_optimizer_state_waits_for_a_model_that_is_built_later(tmp_path):
    def train(model, optimizer):
        if not hasattr(model, "w"):
            model.w = [tf.Variable([1.0, 2.0])]
        optimizer.apply_gradients([(model.w[0] ** 2, model.w[0])])

    first, second = [tf.train.Checkpoint(m=module(), o=tf.optimizers.Adam(0.1)) for _ in range(2)]
    train(first.m, first.o)
    status = second.restore(first.save(tmp_path / "ckpt"))
    train(first.m, first.o)
    tf.function(train)(second.m, second.o)
    status.assert_consumed()
    np.testing.assert_allclose(second.m.w[0], first.m.w[0], rtol=1e-6)


def test_global_random_streams_only_move_forward_under_the_same_seed(tmp_path):
    def draw_after_restore(seed):
        tf.random.set_seed(seed)
        tf.train.Checkpoint().restore(path)
        return tf.random.normal([]).numpy()

    tf.random.set_seed(2)
    first_of_two = tf.random.normal([]).numpy()
    tf.random.set_seed(1)
    tf.random.normal([])
    path = saved(tmp_path)
    second, third = tf.random.normal([]).numpy(), tf.random.normal([]).numpy()
    assert draw_after_restore(1) == second
    tf.train.Checkpoint().restore(path)
    assert tf.random.normal([]).numpy() == third
    assert draw_after_restore(2) == first_of_two
    tf.random.set_seed(None)


def test_large_variables_are_not_copied_and_earlier_reads_keep_their_values(tmp_path):
    variable = tf.Variable(np.ones(10 << 20, np.float32))
    checkpoint = tf.train.Checkpoint(v=variable)
    checkpoint.read(checkpoint.write(tmp_path / "warm"))
    tracemalloc.start()
    checkpoint.read(path := checkpoint.write(tmp_path / "big"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 << 20
    earlier = variable.assign_add(variable).read_value()
    checkpoint.read(path)
    assert (earlier.numpy()[-1], variable.numpy()[-1]) == (2, 1)


def test_foreign_classes_join_in(tmp_path):
    class Weight:
        def __init__(self, value):
            self.inner = tf.Variable(value)

        def _checkpoint_variable(self):
            return self.inner

    class Layer:
        def __init__(self, value):
            self.weight = Weight(value)

        def _checkpoint_children(self):
            return {"kernel": self.weight}

    path, layer = saved(tmp_path, layer=Layer(3.0)), Layer(0.0)
    tf.train.Checkpoint(layer=layer).restore(path).assert_consumed()
    assert layer.weight.inner.numpy() == 3
    assert tf.train.load_variable(path, "layer/kernel/.ATTRIBUTES/VARIABLE_VALUE") == 3


def test_state_under_a_key_that_is_not_a_string_is_refused(tmp_path):
    with pytest.raises(ValueError, match="key 1"):
        saved(tmp_path, m=module(table={1: tf.Variable(0)}, plain={2: "fine"}))


def test_a_manager_preserves_one_checkpoint_every_so_often(tmp_path, monkeypatch):
    clock = [1000.0]
    monkeypatch.setattr("time.time", lambda: clock[0])
    manager = tf.train.CheckpointManager(tf.train.Checkpoint(), tmp_path, 1, 1)
    for _ in range(6):
        clock[0] += 1800
        manager.save()
    assert sorted(path.stem for path in tmp_path.glob("*.index")) == ["ckpt-2", "ckpt-4", "ckpt-6"]
    assert list(tf.train.checkpoints_iterator(tmp_path, timeout=0)) == manager.checkpoints


def test_safetensors_go_both_ways(tmp_path):
    from safetensors.numpy import load_file

    def model(fill, size=2):
        weights = tf.Variable(tf.cast(tf.fill([size], fill), tf.bfloat16))
        return module(a=tf.Variable(fill), layers=[module(w=weights)])

    path, other, wrong = tmp_path / "w.safetensors", model(0.0), model(0.0, 3)
    tf.train.save_safetensors(model(2.0), path)
    for arrays in (load_file(path), tf.train.load_safetensors(path)):
        assert {k: v.tolist() for k, v in arrays.items()} == {"a": 2, "layers.0.w": [2, 2]}
    tf.train.load_safetensors(path, other)
    assert other.layers[0].w.numpy().tolist() == [2, 2]
    with pytest.raises(ValueError, match=r"layers\.0\.w is bfloat16 \[2\]"):
        tf.train.load_safetensors(path, wrong)
    assert wrong.a.numpy() == 0
    with pytest.raises(tf.errors.NotFoundError, match="aa"):
        tf.train.load_safetensors(path, {"aa": tf.Variable(0.0)})
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(tf.errors.DataLossError, match=r"w\.safetensors"):
        tf.train.load_safetensors(path)


def test_a_variable_appended_after_a_restore_has_its_value_at_the_first_read(tmp_path):
    saved, later = tf.Module(), tf.Module()
    saved.weights, later.weights = [tf.Variable(3.0)], []
    tf.train.Checkpoint(model=later).restore(tf.train.Checkpoint(model=saved).save(tmp_path / "c"))
    later.weights.append(tf.Variable(0.0))
    assert later.weights[0] * 2 == 6
