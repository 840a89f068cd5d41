"""What libraries need of variables, modules and traces."""

import itertools

import numpy as np

import eagerflow as tf


def test_creators_run_from_the_innermost_and_may_give_anything():
    def renamed(suffix):
        return lambda make, **arguments: make(**arguments | {"name": arguments["name"] + suffix})

    with tf.variable_creator_scope(renamed("_outer")), tf.variable_creator_scope(renamed("_inner")):
        variable = tf.Variable(1.0, name="v")
        with tf.variable_creator_scope(lambda make, **arguments: variable):
            assert tf.Variable(2.0) is variable
    assert (variable.name, variable.numpy()) == ("v_inner_outer:0", 1.0)


def test_a_module_lists_each_path_to_a_leaf_but_no_cycle():
    outer, inner = tf.Module(), tf.Module()
    inner.w, inner.parent, outer.parts = tf.Variable(1.0), outer, {"a": inner, "b": [inner]}
    found = outer._flatten(predicate=lambda x: isinstance(x, tf.Variable), with_path=True)
    assert [path for path, _ in found] == [("parts", "a", "w"), ("parts", "b", 0, "w")]
    assert len(outer.variables) == 1


def test_a_variable_is_frozen_by_tensorflows_private_name():
    module = tf.Module()
    module.w = tf.Variable(1.0)
    module.w._trainable = False
    assert not module.trainable_variables


def test_a_trace_survives_zip_longest():
    @tf.function
    def total(xs, ys):
        result = 0
        for x, y in itertools.zip_longest(xs, ys, fillvalue=1):
            result += x * y
        return result

    assert total([tf.constant(2), tf.constant(3)], []) == 5


def test_a_constant_that_a_trace_stores_outlives_get_concrete_function():
    class Lazy(tf.Module):
        def __call__(self, x):
            if not hasattr(self, "scale"):
                with tf.init_scope():
                    self.scale = tf.constant(2.0)
            return x * self.scale

    concrete = tf.function(module := Lazy()).get_concrete_function(tf.TensorSpec([]))
    assert module.scale == 2
    assert isinstance(concrete.graph, tf.Graph)
    assert concrete.graph.get_tensor_by_name("x:0") is concrete.inputs[0]


def test_an_eager_numpy_function_gets_arrays_even_for_scalars():
    kinds = []
    tf.numpy_function(lambda *xs: kinds.extend(map(type, xs)), [1.0, "a"], None)
    assert kinds == [np.ndarray] * 2
