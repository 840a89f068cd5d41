"""Each attribute of an imported node is honoured, or has no effect, or is refused."""

import numpy as np
import pytest

from eagerflow._src.formats.attributes import attr_value
from eagerflow.compat import v1 as tf

f32 = np.float32


def node(name, type, *inputs, **attrs):
    attrs = {key: attr_value(value) for key, value in attrs.items()}
    return tf.NodeDef(name=name, op=type, input=inputs, attr=attrs)


def constant(name, value):
    return node(name, "Const", value=np.asarray(value))


def load(*nodes, producer=134):
    tf.import_graph_def(tf.GraphDef(node=nodes, versions={"producer": producer}), name="")


def result(sess, type, *values, **attrs):
    inputs = [constant(f"x{n}", value) for n, value in enumerate(values)]
    load(*inputs, node("y", type, *[x.name for x in inputs], **attrs))
    return sess.run(sess.graph.get_operation_by_name("y").outputs)


@pytest.mark.parametrize(
    ("type", "values", "attrs", "expected"),
    [
        ("Div", [f32([7, -7]), f32(2)], {}, f32([3.5, -3.5])),
        ("Div", [np.int32([7, -7]), np.int32(2)], {}, np.int32([3, -3])),
        ("TopKV2", [f32([1, 3]), np.int32(1)], {"index_type": tf.int64}, np.int64([1])),
        ("Equal", [f32([1, 2]), f32([1, 2, 3])], {"incompatible_shape_error": False}, np.False_),
        ("NotEqual", [f32([1, 2]), f32([1, 2, 3])], {"incompatible_shape_error": False}, np.True_),
        ("Equal", [f32([1, 2]), f32([1])], {"incompatible_shape_error": False}, [True, False]),
        ("MatMul", [f32([[2]]), f32([[3]])], {"grad_a": True, "_note": 1}, f32([[6]])),
        ("Cast", [f32([2051])], {"DstT": tf.float16}, np.float16([2052])),
        (
            "Cast",
            [f32([2051, -2051, 65530, np.inf, np.nan])],
            {"DstT": tf.float16, "Truncate": True},
            np.float16([2050, -2050, 65504, np.inf, np.nan]),
        ),
    ],
)
def test_a_node_means_what_it_does_in_tensorflow(sess, type, values, attrs, expected):
    np.testing.assert_array_equal(result(sess, type, *values, **attrs)[-1], expected, strict=True)


@pytest.mark.parametrize("format", ["NHWC", "NCHW", "NDHWC", "NCDHW"])
def test_batch_norm_moves_its_averages_by_the_factor(sess, format):
    x = np.random.default_rng(0).normal(size=[3] * len(format)).astype("float16")
    axes, ones = tuple(n for n, axis in enumerate(format) if axis != "C"), np.ones(3, f32)
    attrs = {"data_format": format, "exponential_avg_factor": 0.25, "epsilon": 0.5}
    y, mean, variance, *_ = result(sess, "FusedBatchNormV3", x, ones, ones, ones, ones, **attrs)
    assert (y.dtype, mean.dtype, variance.dtype) == ("float16", "float32", "float32")
    x = x.astype(float)
    centred = x - x.mean(axes, keepdims=True)
    np.testing.assert_allclose(y, centred / np.sqrt(x.var(axes, keepdims=True) + 0.5) + 1, 0, 2e-3)
    np.testing.assert_allclose(mean, 0.75 + 0.25 * x.mean(axes), 1e-5)
    np.testing.assert_allclose(variance, 0.75 + 0.25 * x.var(axes, ddof=1), 1e-5)


IMAGES, WINDOW = np.ones((1, 1, 1, 1), f32), {"strides": [1] * 4, "padding": "SAME"}


@pytest.mark.parametrize(
    ("type", "values", "attrs", "cause"),
    [
        ("Relu", [f32(1)], {"alpha": 0.5}, "'alpha' is not supported"),
        ("Sum", [f32([1]), 0], {"index_type": tf.int64}, "'index_type' is not supported"),
        ("VariableV2", [], {"dtype": tf.float32, "new": 1}, "'new' is not supported"),
        ("GatherNd", [f32([1]), [0]], {"bad_indices_policy": "IGNORE"}, "policy='IGNORE'"),
        ("Conv2D", [IMAGES, IMAGES], {**WINDOW, "dilations": [2, 1, 1, 1]}, "dilations must be 1"),
        ("MaxPool", [IMAGES], {**WINDOW, "ksize": [1] * 4, "data_format": "NCHW_VECT_C"}, "VECT"),
        ("Cast", [f32(1)], {}, "lacks the attribute 'DstT'"),
    ],
)
def test_an_attribute_that_cannot_be_honoured_is_refused(sess, type, values, attrs, cause):
    with pytest.raises(ValueError, match=rf"'y' \({type}\).*{cause}"):
        result(sess, type, *values, **attrs)


@pytest.mark.parametrize(("producer", "rank"), [(0, None), (21, None), (22, 0)])
def test_an_old_placeholder_without_axes_takes_any_shape(graph, producer, rank):
    load(node("x", "Placeholder", dtype=tf.float32, shape=tf.TensorShape([])), producer=producer)
    assert graph.get_tensor_by_name("x:0").shape.rank == rank


def test_a_vector_selects_rows_though_its_rank_is_unknown(sess):
    values = constant("a", np.ones((2, 2))), constant("b", np.zeros((2, 2)))
    load(node("c", "Placeholder", dtype=tf.bool), *values, node("y", "Select", "c", "a", "b"))
    assert sess.run("y:0", {"c:0": [True, False]}).tolist() == [[1, 1], [0, 0]]
    assert sess.run("y:0", {"c:0": np.eye(2, dtype=bool)}).tolist() == [[1, 0], [0, 1]]


def variable(name, type="VarHandleOp", shape=(2,), **attrs):
    return node(name, type, dtype=tf.float32, shape=tf.TensorShape(shape), **attrs)


def test_handles_with_one_shared_name_are_one_variable(sess):
    load(
        *[variable(name, shared_name="v", container=box) for name, box in ["a1", "b1", "c2"]],
        constant("x", f32([1, 2])),
        node("set", "AssignVariableOp", "a", "x"),
        node("y", "ReadVariableOp", "b"),
        node("other", "VarIsInitializedOp", "c"),
    )
    sess.run("set")
    assert sess.run("y:0").tolist() == [1, 2]
    assert not sess.run("other:0")


@pytest.mark.parametrize(
    ("holder", "write", "attrs"),
    [
        (variable("v", "VariableV2"), "Assign", {"validate_shape": False}),
        (variable("v"), "AssignVariableOp", {}),
        (variable("v", "Variable", ()), "Assign", {}),
    ],
    ids=["unvalidated", "resource", "first form"],
)
def test_a_variable_takes_another_shape_where_tensorflow_lets_it(sess, holder, write, attrs):
    load(holder, constant("x", f32([1, 2, 3])), node("set", write, "v", "x", **attrs))
    sess.run("set")
    assert sess.run("v:0").tolist() == [1, 2, 3]


def test_a_gather_that_waits_for_a_write_sees_it(sess):
    load(
        *[variable("v"), constant("x", f32([1, 2])), constant("at", 1)],
        node("set", "AssignVariableOp", "v", "x"),
        node("add", "AssignAddVariableOp", "v", "x"),
        node("y", "ResourceGather", "v", "at", "^add"),
    )
    sess.run("set")
    assert sess.run("y:0") == 4
