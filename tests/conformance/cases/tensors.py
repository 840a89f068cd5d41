"""Eager tensors, dtypes, shapes, indexing and variables."""

import numpy as np
from casekit import count, dims, f32, raises, rand


def case_python_values_pick_default_dtypes(tf):
    return [
        tf.constant(v) for v in (3, 2.5, True, "ab", b"cd", 1 + 2j, [1, 2.5], [[1], [2]], (4, 5))
    ]


def case_large_python_int_becomes_int64(tf):
    return tf.constant(2**31 - 1), tf.constant(2**31), tf.constant([1, -(2**40)])


def case_numpy_values_keep_their_dtype(tf):
    kinds = (
        "float16",
        "float32",
        "float64",
        "int8",
        "int16",
        "int32",
        "int64",
        "uint8",
        "bool",
        "complex64",
    )
    return (
        [tf.constant(np.array([0, 1], kind)) for kind in kinds],
        tf.constant(np.float64(2)),
        tf.constant(np.int64(2)),
    )


def case_constant_with_dtype_and_shape(tf):
    return (
        tf.constant(7, tf.float64, [2, 2]),
        tf.constant([1, 2, 3, 4, 5, 6], shape=(3, 2)),
        tf.constant(np.array([1.5, 2.5]), dtype=tf.float32),
        tf.constant(0.1, tf.float64) * 1e6,
    )


def case_constant_rejects_bad_input(tf):
    return (
        raises(tf, tf.constant, [[1, 2], [3]]),
        raises(tf, tf.constant, 1.5, tf.int32),
        raises(tf, tf.constant, [1, 2, 3], shape=[2, 2]),
        raises(tf, tf.constant, None),
    )


def case_convert_to_tensor(tf):
    t = tf.constant([1.0, 2.0])
    return (
        tf.convert_to_tensor(t) is t,
        tf.convert_to_tensor([t, t * 2]),
        tf.convert_to_tensor([t[0], 5]),
        tf.convert_to_tensor(tf.Variable([1, 2])),
        tf.convert_to_tensor(range(3)),
        tf.convert_to_tensor(1, dtype_hint=tf.float32),
        tf.convert_to_tensor(1.5, dtype_hint=tf.int32),
    )


def case_other_operand_takes_the_tensor_dtype(tf):
    half, wide, small = (
        tf.constant([1, 2], tf.float16),
        tf.constant([1, 2], tf.float64),
        tf.constant([1, 2], tf.uint8),
    )
    return (
        half * 3,
        0.1 + wide,
        small + 1,
        tf.constant([1.0, 2.0]) * np.array([0.5, 0.25]),
        tf.constant([1, 2]) + np.int64(4),
    )


def case_mixed_tensor_dtypes_are_refused(tf):
    return (
        raises(tf, lambda: tf.constant(1.0) + tf.constant(1)),
        raises(tf, lambda: tf.constant([1, 2]) * 0.5),
        raises(tf, tf.convert_to_tensor, tf.constant(1), tf.float32),
    )


def case_numpy_array_on_the_left_gives_a_tensor(tf):
    t = tf.constant([[1.0, 2.0], [3.0, 4.0]])
    return np.ones(2) - t, np.eye(2, dtype=np.float32) @ t, np.float32(2) * t, np.full(2, 2.5) < t


def case_numpy_functions_accept_tensors(tf):
    t = tf.constant([[1.0, 4.0], [9.0, 16.0]])
    return (
        np.asarray(t),
        np.sqrt(t),
        np.mean(t),
        np.array([t[0], t[1]]),
        np.argmax(t, axis=1),
        np.array(t, np.int64),
    )


def case_numpy_method_returns_scalars_and_bytes(tf):
    scalar = tf.constant(1.5).numpy()
    return (
        scalar,
        isinstance(scalar, np.float32),
        tf.constant("hi").numpy(),
        tf.constant(["a", "b"]).numpy(),
    )


def case_tensors_do_not_share_memory_with_arrays(tf):
    source = f32([1, 2, 3])
    t, v = tf.constant(source), tf.Variable(source)
    source[0] = 50
    t.numpy()[1] = 60
    v.numpy()[2] = 70
    return t, v


def case_python_conversions(tf):
    return (
        int(tf.constant(3.9)),
        float(tf.constant(2)),
        bool(tf.constant(0)),
        bool(tf.constant([2.0])),
        len(tf.zeros([4, 2])),
        "abc"[tf.constant(1)],
        list(range(tf.constant(3))),
        f"{tf.constant(3.14159):.2f}",
    )


def case_python_conversion_errors(tf):
    return (
        raises(tf, bool, tf.constant([1, 2])),
        raises(tf, len, tf.constant(1)),
        raises(tf, lambda: list(tf.constant(1))),
    )


def case_iteration_and_unpacking(tf):
    first, second = tf.constant(count(2, 3))
    return first, second, list(tf.constant([1.5, 2.5])), sum(tf.constant(count(3, 2)))


def case_arithmetic_operators(tf):
    a, b = tf.constant([7.0, -7.0, 2.5]), tf.constant([2.0, 2.0, -4.0])
    return (
        a + b,
        a - b,
        a * b,
        a / b,
        a // b,
        a % b,
        a**2,
        -a,
        abs(a),
        1 - a,
        3 / b,
        2**b,
        9 // b,
        9 % b,
    )


def case_true_division_of_integers(tf):
    return [
        tf.constant([7, 1], d) / tf.constant([2, 3], d)
        for d in (tf.uint8, tf.int16, tf.int32, tf.int64)
    ], tf.constant(3) / 2


def case_comparison_and_logical_operators(tf):
    a = tf.constant([1, 2, 3])
    p, q = a > 1, a < 3
    return a == 2, a != [1, 0, 3], a >= 2, 2 >= a, p & q, p | q, p ^ q, ~p, a == None  # noqa: E711


def case_augmented_assignment_rebinds(tf):
    t = alias = tf.constant([1, 2])
    t += 5
    t *= 2
    return t, alias


def case_ref_makes_dictionary_keys(tf):
    a, b, v = tf.constant(1), tf.constant(1), tf.Variable(1)
    table = {a.ref(): "a", b.ref(): "b", v.ref(): "v"}
    return len(table), table[b.ref()], table[v.ref()], a.ref().deref() is a


def case_cast(tf):
    x = tf.constant([-2.7, -0.5, 0.0, 0.5, 2.7])
    return (
        tf.cast(x, tf.int32),
        tf.cast(x, tf.bool),
        tf.cast([True, False], "float64"),
        tf.cast(tf.constant([300, -1]), tf.uint8),
        tf.cast(x, np.float16),
        tf.saturate_cast([300.0, -4.0], tf.uint8),
    )


def case_dtype_objects(tf):
    return (
        tf.float32 == np.float32,
        tf.float32 == "float32",
        tf.int32 != tf.int64,
        tf.as_dtype(np.int64).name,
        tf.float16.size,
        int(tf.int8.min),
        int(tf.uint8.max),
        tf.float64.is_floating,
        tf.bool.is_integer,
        tf.float32.as_numpy_dtype is np.float32,
        repr(tf.float32),
        str(tf.int64),
        tf.complex64.real_dtype.name,
    )


def case_basic_indexing(tf):
    t = tf.constant(count(2, 3, 4))
    return t[1], t[-1, -2], t[0, 1, 2], t[:, 1:], t[:, :, ::2], t[0][2][1:3]


def case_ellipsis_and_newaxis(tf):
    t = tf.constant(count(2, 3, 2))
    return (
        t[..., 1],
        t[None, 0],
        t[:, tf.newaxis, ..., None, 0],
        t[1, ..., 0],
        t[...],
        tf.constant(4)[None],
    )


def case_negative_steps_and_clamped_bounds(tf):
    t = tf.range(7)
    return t[::-1], t[5:1:-2], t[-2::-3], t[:-9:-1], t[3:100], t[-100:2], t[4:2], t[2:4:-1]


def case_indexing_with_tensors(tf):
    t, i = tf.constant(count(4, 3)), tf.constant(1)
    return t[i], t[i : i + 2, i], t[:, -i], t[np.int64(2)], t[tf.constant(3, tf.int64)]


def case_indexing_with_masks(tf):
    t = tf.constant(count(3, 2))
    return (
        t[t % 2 == 1],
        t[tf.constant([True, False, True])],
        t[np.array([False, True, False])],
        t[t > 99],
    )


def case_index_out_of_range(tf):
    t = tf.constant(count(2, 2))
    return raises(tf, lambda: t[2]), raises(tf, lambda: t[0, -3]), raises(tf, lambda: t[0, 0, 0])


def case_repr_of_tensors(tf):
    return [
        repr(tf.constant(v))
        for v in (3, 1.5, True, "hi", [1.0, 2.5], [[1, 2], [3, 4]], ["a", "b"], [])
    ]


def case_str_of_tensors(tf):
    return [
        str(tf.constant(v))
        for v in (3, 1.5, True, "hi", [1.0, 2.5], [[1, 2], [3, 4]], ["a", "b"], [])
    ]


def case_repr_of_variables(tf):
    return (
        repr(tf.Variable(2.0)),
        str(tf.Variable([1, 2], name="steps")),
        repr(tf.Variable([[1.0], [2.0]], name="w")),
    )


def case_tensor_shape_as_a_sequence(tf):
    s = tf.zeros([2, 3, 4]).shape
    return (
        s.as_list(),
        s.rank,
        len(s),
        s[-1],
        s[1:].as_list(),
        tuple(s),
        s == (2, 3, 4),
        s == [2, 3],
        s.num_elements(),
        (s + [5]).as_list(),
        ([1] + s).as_list(),
        str(s),
        repr(s),
        str(s[:1]),
        str(s[:0]),
        tf.ones(s[:1]),
    )


def case_tensor_shape_with_unknowns(tf):
    part, unknown = tf.TensorShape([None, 3]), tf.TensorShape(None)
    return (
        part[0],
        part.is_fully_defined(),
        part.num_elements(),
        part.is_compatible_with([8, 3]),
        part.is_compatible_with([3]),
        part.merge_with([2, None]).as_list(),
        unknown.rank,
        str(part),
        str(unknown),
        raises(tf, unknown.as_list),
        raises(tf, part.merge_with, [2, 4]),
    )


def case_shape_size_rank(tf):
    t = tf.zeros([2, 0, 3])
    return (
        tf.shape(t),
        tf.size(t),
        tf.rank(t),
        t.ndim,
        tf.shape(5),
        tf.size(5),
        tf.shape(t, out_type=tf.int64),
    )


def case_filled_tensors(tf):
    return (
        tf.zeros([2, 1]),
        tf.ones(3, tf.int64),
        tf.ones([]),
        tf.zeros([2], tf.bool),
        tf.zeros([2], tf.string),
        tf.fill([2], 9),
        tf.fill([1, 2], "x"),
        tf.zeros_like([1, 2]),
        tf.ones_like([1, 2], tf.float64),
        tf.eye(2, 3),
    )


def case_range_and_linspace(tf):
    return (
        tf.range(4),
        tf.range(5, 0, -2),
        tf.range(0, 1, 0.25),
        tf.range(3.0),
        tf.range(2, 2),
        tf.range(3, dtype=tf.float64),
        tf.range(tf.constant(2, tf.int64)),
        tf.linspace(1.0, 2.0, 5),
        tf.linspace(3.0, 9.0, 1),
        tf.linspace(0, 4, 3),
    )


def case_empty_tensors(tf):
    e = tf.zeros([0, 3])
    return (
        tf.constant([]),
        e + 1,
        tf.transpose(e),
        tf.concat([e, tf.ones([1, 3])], 0),
        tf.transpose(e) @ e,
        list(e),
    )


def case_variable_attributes(tf):
    v = tf.Variable([[1, 2]], dtype=tf.float64, name="w", trainable=False)
    with tf.name_scope("block"):
        scoped = tf.Variable(1, name="b")
    return (
        v,
        v.name,
        scoped.name,
        tf.Variable(0.0).name,
        v.trainable,
        scoped.trainable,
        dims(v),
        tf.is_tensor(v),
        isinstance(v, tf.Variable),
        isinstance(v + 1, tf.Tensor),
        tf.is_tensor(np.ones(1)),
        tf.Variable(lambda: tf.ones(2)),
    )


def case_variable_assign_leaves_earlier_reads_alone(tf):
    v = tf.Variable([1.0, 2.0])
    reads = [
        v.read_value(),
        tf.identity(v),
        tf.convert_to_tensor(v),
        tf.reshape(v, [2, 1]),
        v[:1],
        v.numpy(),
        tf.Variable(v),
    ]
    v.assign_add([10, 10])
    v.assign_sub([1, 2])
    return reads, v, v.assign([0, 5]).numpy()


def case_variable_assign_checks_shape(tf):
    fixed, free = tf.Variable([1.0, 2.0]), tf.Variable([1.0], shape=tf.TensorShape(None))
    free.assign([[1.0, 2.0]])
    return raises(tf, fixed.assign, [1.0, 2.0, 3.0]), fixed, free


def case_variable_slice_assign(tf):
    v = tf.Variable(count(3, 3, dtype=np.float32))
    v[0, 1].assign(-1.0)
    v[1:, ::-2].assign([[10, 20], [30, 40]])
    return v


def case_variable_scatter(tf):
    v = tf.Variable(tf.ones([4, 2]))
    v.scatter_add(tf.IndexedSlices(tf.constant(rand(0, 3, 2)), tf.constant([1, 1, 3])))
    v.scatter_sub(tf.IndexedSlices(tf.ones([1, 2]), tf.constant([0])))
    v.scatter_update(tf.IndexedSlices(tf.constant([[7.0, 8.0]]), tf.constant([2])))
    v.scatter_nd_add([[0, 0], [0, 0]], [2.0, 3.0])
    v.scatter_nd_update([[3, 1]], [-9.0])
    return v


def case_nest_utilities(tf):
    nest = {"b": (1, [2, 3]), "a": 4, "c": None}
    return (
        tf.nest.flatten(nest),
        tf.nest.pack_sequence_as(nest, list("vwxyz")),
        tf.nest.map_structure(lambda x, y: x + y, [1, {"k": 2}], [10, {"k": 20}]),
        raises(tf, tf.nest.assert_same_structure, [1, 2], [1, [2]]),
    )


def case_random_moments_and_bounds(tf):
    tf.random.set_seed(3)
    n = [40000]
    normal, cut = (
        tf.random.normal(n, 2.0, 3.0).numpy(),
        tf.random.truncated_normal(n, stddev=2.0).numpy(),
    )
    flat, whole = tf.random.uniform(n, -1, 3).numpy(), tf.random.uniform(n, 2, 5, tf.int32).numpy()
    return (
        abs(normal.mean() - 2) < 0.1,
        abs(normal.std() - 3) < 0.1,
        abs(cut).max() <= 4,
        abs(cut.std() - 1.76) < 0.05,
        flat.min() >= -1,
        flat.max() < 3,
        abs(flat.mean() - 1) < 0.05,
        flat.dtype.name,
        np.unique(whole),
    )


def case_random_seed_repeats_the_sequence(tf):
    def draws(seed):
        tf.random.set_seed(seed)
        return [tf.random.normal([4]).numpy().tolist() for _ in range(2)]

    def stateless(seed):
        return tf.random.stateless_uniform([4], seed).numpy().tolist()

    first = draws(1)
    return (
        first == draws(1),
        first == draws(2),
        first[0] == first[1],
        stateless([1, 2]) == stateless([1, 2]),
        stateless([1, 2]) == stateless([1, 3]),
    )
