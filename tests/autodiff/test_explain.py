import pytest

import eagerflow as tf


def assigned(v):
    store = tf.Variable(0.0)
    store.assign(v * 2)
    return store * 3


def through_numpy(v):
    value = (v * 2).numpy()
    return tf.constant(value) * 3


def directly_through_numpy(v):
    return tf.constant(v.numpy()) * 3


def rounded(v):
    return tf.cast(tf.cast(v * 2, tf.int32), tf.float32)


def stopped(v):
    return tf.stop_gradient(v * 2)


CUTS = [
    (assigned, "was assigned to variable", "store.assign(v * 2)"),
    (through_numpy, "left through NumPy", "value = (v * 2).numpy()"),
    (directly_through_numpy, "left through NumPy", "tf.constant(v.numpy())"),
    (rounded, "became integer (int32)", "tf.cast(v * 2, tf.int32)"),
    (stopped, "StopGradient", "tf.stop_gradient(v * 2)"),
]


@pytest.mark.parametrize(("model", "reason", "line"), CUTS)
def test_a_used_tape_and_an_optimizer_name_the_cut_and_its_line(tier, model, reason, line):
    v, other = tf.Variable(1.0), tf.Variable(2.0)
    with tf.GradientTape() as tape:
        float(other * 2)
        loss = model(v) + other
    gradient = tape.gradient(loss, v)
    explanation = tape.explain(loss, v)
    assert gradient is None and reason in explanation and line in explanation
    assert "other" not in explanation
    with pytest.raises(ValueError, match="no gradients") as caught:
        tf.optimizers.SGD().apply_gradients([(gradient, v)])
    assert explanation in str(caught.value)


def test_a_cut_inside_a_traced_function_is_found():
    v = tf.Variable(1.0)
    with tf.GradientTape() as tape:
        loss = tf.function(rounded)(v)
    assert "tf.cast(v * 2, tf.int32)" in tape.explain(loss, v)


def test_sources_and_targets_that_the_tape_did_not_follow():
    v, spare, frozen, steps = *map(tf.Variable, (1.0, 1.0)), tf.Variable(1.0, False), tf.Variable(1)
    x, early = tf.constant(1.0), spare * 2
    with tf.GradientTape(persistent=True) as tape:
        y = v * x * frozen * early * tf.cast(steps, tf.float32)
        apart = x * 2
    assert "not a variable, so it needs tape.watch()" in tape.explain(y, x)
    assert "not trainable" in tape.explain(y, frozen)
    assert "int32" in tape.explain(y, steps)
    assert "not read inside the tape's block" in tape.explain(y, spare)
    assert "outside the tape's block.\n  The tape starts in test_explain" in tape.explain(y * 2, v)
    assert "does not depend on" in tape.explain(apart, v)
    assert "recorded a path" in tape.explain(y, v)
