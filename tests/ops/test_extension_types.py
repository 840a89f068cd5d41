import pickle
from collections.abc import Mapping

import pytest

import eagerflow as tf
from eagerflow import experimental


class Masked(experimental.BatchableExtensionType):
    values: tf.Tensor
    mask: tf.Tensor
    label: str = "x"

    def __validate__(self):
        self.values.shape.assert_is_compatible_with(self.mask.shape)


class Record(experimental.ExtensionType):
    parts: Mapping[str, tf.Tensor | tf.RaggedTensor]
    sizes: tuple[int, ...]


def example(label="x"):
    return Masked([1.0, 2.0, 3.0], [True, False, True], label)


def test_fields_are_converted_checked_and_fixed():
    assert isinstance(example().values, tf.Tensor)
    record = Record({"a": [1], "b": tf.ragged.constant([[1], []])}, [1, 2])
    assert record.sizes == (1, 2)
    assert pickle.loads(pickle.dumps(record)) == record
    assert example() != example("y")
    with pytest.raises(AttributeError, match="immutable"):
        example().label = "y"
    with pytest.raises(TypeError, match=r"Masked\.label"):
        example(3)
    with pytest.raises(ValueError, match="differ"):
        Masked([1.0], [True, False])


def test_a_trace_depends_on_the_plain_fields_only():
    scaled = tf.function(lambda x: Masked(x.values * len(x.label), x.mask, x.label))
    assert scaled(example("ab")).values.numpy().tolist() == [2, 4, 6]
    assert scaled(Masked([0.0] * 3, [True] * 3, "ab")).mask.numpy().all()
    assert scaled.experimental_get_tracing_count() == 1
    assert scaled(example("abc")).values.numpy().tolist() == [3, 6, 9]


def test_it_goes_through_signatures_loops_and_tapes():
    spec = Masked.Spec(tf.TensorSpec([None]), tf.TensorSpec([None], tf.bool))

    @tf.function(input_signature=[spec])
    def doubled(x):
        for _ in tf.range(3):
            x = Masked(x.values * 2, x.mask)
        return x

    with tf.GradientTape() as tape:
        tape.watch(x := example())
        y = doubled(x).values
    assert tape.gradient(y, x) == Masked([8.0] * 3, x.mask)


def test_datasets_and_map_fn_take_it_by_rows():
    (batch,) = tf.data.Dataset.from_tensor_slices(example()).batch(3)
    assert batch == example()
    flipped = tf.map_fn(lambda row: Masked(row.values, ~row.mask), example())
    assert flipped.mask.numpy().tolist() == [False, True, False]


def test_dispatch_gives_functions_a_meaning_until_it_is_undone():
    @experimental.dispatch_for_api(tf.stack)
    def stacked(values: list[Masked], axis=0):
        return Masked(*[tf.stack(part, axis) for part in zip(*map(parts, values), strict=True)])

    @experimental.dispatch_for_unary_elementwise_apis(Masked)
    def of_one(function, x):
        return Masked(function(x.values), x.mask)

    @experimental.dispatch_for_binary_elementwise_apis(Masked, Masked)
    def of_two(function, x, y):
        return Masked(function(x.values, y.values), x.mask & y.mask)

    def parts(x):
        return x.values, x.mask

    try:
        result = tf.stack([tf.add(tf.negative(example()), tf.square(example()))] * 2, axis=1)
        assert result.values.numpy().tolist() == [[0, 0], [2, 2], [6, 6]]
        assert tf.stack([1, 2]).numpy().tolist() == [1, 2]
    finally:
        for handler in stacked, of_one, of_two:
            experimental.unregister_dispatch_for(handler)
    with pytest.raises(TypeError, match="takes no Masked"):
        tf.negative(example())


def test_an_optional_is_an_argument_whether_or_not_it_has_a_value():
    spec = tf.TensorSpec([], tf.int32)

    @tf.function(input_signature=[tf.OptionalSpec(spec)])
    def value_or_zero(optional):
        return optional.get_value() if optional.has_value() else 0

    assert value_or_zero(experimental.Optional.from_value(4)) == 4
    assert value_or_zero(experimental.Optional.empty(spec)) == 0


@pytest.mark.parametrize("api", [len, tf.function(tf.abs), tf.Variable])
def test_only_python_functions_take_dispatch(api):
    with pytest.raises(ValueError, match="not a Python function"):
        experimental.dispatch_for_api(api, {0: Masked})
