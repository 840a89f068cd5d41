"""Keras's weights and random state go through checkpoints, weight files and forks."""

from pathlib import Path

import numpy as np
import pytest

import eagerflow as tf
from eagerflow import keras
from tests.mishaps import full_disk, in_forked_child, interrupted_runs

FIXTURES = Path(__file__).parents[1] / "fixtures" / "tensorflow"
X = tf.constant(np.random.default_rng(0).normal(size=(3, 4)), tf.float32)
layers, Sequential = keras.layers, keras.Sequential


def dense(count):
    return [layers.Dense(4) for _ in range(count)]


class Held(keras.Model):
    def __init__(self):
        super().__init__()
        self.listed = [Sequential([*dense(2), layers.Dropout(0.5)]), *dense(1)]
        self.keyed = {"b": Sequential(dense(2))}

    def call(self, x):
        return self.keyed["b"](self.listed[1](self.listed[0](x)))


class NeverBuilt(keras.Model):
    def build(self, shape):
        """Its layers are called one by one."""

    def __init__(self):
        super().__init__()
        self.stack = Sequential([layers.Flatten(), *dense(2)])

    def call(self, x):
        return self.stack.layers[2](self.stack.layers[1](x))


def functional():
    inputs = keras.Input([4])
    return keras.Model(inputs, Sequential(dense(2))(inputs))


MODELS = {
    "sequential": lambda: Sequential(dense(3)),
    "nested": lambda: Sequential([layers.Flatten(), Sequential(dense(2)), functional(), *dense(1)]),
    "held": Held,
    "never built": NeverBuilt,
}


def step(model, optimizer):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(model(X, training=True) ** 2 * keras.random.uniform([4]))
    optimizer.apply_gradients(
        zip(tape.gradient(loss, model.trainable_variables), model.trainable_variables, strict=True)
    )


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "traced"])
def test_a_model_restored_before_its_first_call_trains_on_alike(tmp_path, name, wrap):
    first, second = (
        tf.train.Checkpoint(model=MODELS[name](), optimizer=keras.optimizers.Adam(0.1))
        for _ in range(2)
    )
    step(first.model, first.optimizer)
    path = first.save(tmp_path / "state")
    step(first.model, first.optimizer)
    keras.utils.set_random_seed(0)
    status = second.restore(path)
    wrap(lambda: step(second.model, second.optimizer))()
    status.assert_consumed()
    np.testing.assert_allclose(second.model(X), first.model(X), atol=1e-5)


def test_tensorflows_checkpoint_loads_without_its_iterators_and_table():
    model = Sequential([layers.Dense(1), layers.Dropout(0.5), layers.Dense(1)])
    optimizer, rows = keras.optimizers.Adam(), iter(tf.data.Dataset.range(5))
    checkpoint = tf.train.Checkpoint(model=model, optimizer=optimizer)
    status = checkpoint.read(FIXTURES / "keras")
    assert float(model(tf.ones([1, 1]))[0, 0]) == (1 + 2) * 3 + 4
    assert int(optimizer.iterations) == 7
    status.assert_existing_objects_matched()
    with pytest.warns(UserWarning, match="rows was not restored"):
        tf.train.Checkpoint(model=model, rows=rows).restore(FIXTURES / "keras")
    assert int(next(rows)) == 0


def test_a_layer_does_not_get_the_weights_of_one_with_another_name(tmp_path):
    def made(name):
        model = keras.Layer()
        model.body, head = dense(2)
        setattr(model, name, head)
        head(model.body(X))
        return model

    old, new = made("old_head"), made("new_head")
    before = new.new_head.kernel.numpy()
    tf.train.Checkpoint(model=new).restore(tf.train.Checkpoint(model=old).save(tmp_path / "c"))
    np.testing.assert_array_equal(new.body.kernel, old.body.kernel)
    np.testing.assert_array_equal(new.new_head.kernel, before)


def test_the_order_of_an_optimizers_variables_does_not_move_weights(tmp_path):
    def made(order):
        model, optimizer = Sequential([keras.Input([4]), *dense(2)]), keras.optimizers.SGD()
        optimizer.build([model.layers[n].kernel for n in order])
        return tf.train.Checkpoint(model=model, optimizer=optimizer)

    first, second = made([0, 1]), made([1])
    second.restore(first.save(tmp_path / "c"))
    np.testing.assert_array_equal(second.model(X), first.model(X))


def filled(value, width=4):
    model = Sequential([keras.Input([4]), layers.Dense(4), layers.Dense(width)])
    model.set_weights([np.full(w.shape, value) for w in model.weights])
    return model


def values(model):
    return {x for weight in model.get_weights() for x in weight.ravel().tolist()}


def test_weights_load_whole_or_not_at_all(tmp_path):
    filled(1).save_weights(path := tmp_path / "m.weights.h5")
    with pytest.raises(ValueError, match="could not be loaded"):
        (wider := filled(0, 5)).load_weights(path)
    assert values(wider) == {0}

    def start():
        return lambda: model.load_weights(path), (model := filled(0))

    assert all(len(values(model)) == 1 for model in interrupted_runs(start, 301))


def test_a_failed_save_keeps_the_old_file(tmp_path):
    filled(1).save(path := tmp_path / "m.keras")
    with full_disk(1_000), pytest.raises(OSError, match="too large"):
        filled(2).save(path)
    assert values(keras.saving.load_model(path)) == {1}
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize(("seed", "count"), [(None, 2), (1, 1)])
def test_forked_workers_drop_alike_only_with_a_seed(seed, count):
    tf.random.set_seed(None)
    layer = layers.Dropout(0.5, seed=seed)

    def mask():
        return np.array(layer(tf.ones([64]), training=True)).tobytes()

    mask()
    assert len({in_forked_child(mask), in_forked_child(mask)}) == count
