"""SparseTensor and IndexedSlices."""

from casekit import dims, f32, raises, rand, with_grads

INDICES, VALUES = [[0, 1], [0, 3], [2, 0]], f32([1, -2, 3])


def matrix(tf, values=VALUES):
    return tf.SparseTensor(INDICES, values, [3, 4])


def parts(sparse):
    return sparse.indices, sparse.values, sparse.dense_shape


def case_components(tf):
    m = matrix(tf)
    return (
        parts(m),
        dims(m),
        m.dtype.name,
        isinstance(m, tf.sparse.SparseTensor),
        parts(m.with_values([7, 8, 9])),
    )


def case_to_dense(tf):
    return (
        with_grads(tf, lambda v: tf.sparse.to_dense(matrix(tf, v)), VALUES),
        tf.sparse.to_dense(matrix(tf), default_value=9),
        tf.sparse.to_dense(tf.SparseTensor([[1]], ["x"], [3])),
    )


def case_to_dense_of_nothing_and_out_of_bounds(tf):
    empty = tf.SparseTensor(tf.zeros([0, 2], tf.int64), tf.zeros([0]), [2, 2])
    return tf.sparse.to_dense(empty), raises(
        tf, tf.sparse.to_dense, tf.SparseTensor([[5]], [1], [3])
    )


def case_from_dense(tf):
    return parts(tf.sparse.from_dense([[0, 4, 0], [5, 0, 6]]))


def case_reorder_transpose_reshape(tf):
    shuffled = tf.SparseTensor([[1, 0], [0, 2], [0, 1]], [1, 2, 3], [2, 3])
    return (
        parts(tf.sparse.reorder(shuffled)),
        parts(tf.sparse.transpose(matrix(tf))),
        parts(tf.sparse.reshape(matrix(tf), [2, -1])),
    )


def case_sparse_dense_matmul(tf):
    matmul = tf.sparse.sparse_dense_matmul
    return (
        with_grads(tf, lambda v, d: matmul(matrix(tf, v), d), VALUES, rand(1, 4, 2)),
        with_grads(
            tf,
            lambda v, d: matmul(matrix(tf, v), d, adjoint_a=True, adjoint_b=True),
            VALUES,
            rand(2, 2, 3),
        ),
    )


def case_add_and_scale(tf):
    other = tf.SparseTensor([[0, 1], [1, 1]], [10.0, 20.0], [3, 4])
    return (
        parts(tf.sparse.add(matrix(tf), other)),
        tf.sparse.add(matrix(tf), tf.ones([3, 4])),
        parts(matrix(tf) * 2.0),
    )


def case_reduce_sum_and_concat(tf):
    m = matrix(tf)
    return (
        tf.sparse.reduce_sum(m),
        tf.sparse.reduce_sum(m, 1),
        tf.sparse.reduce_sum(m, 0, keepdims=True),
        parts(tf.sparse.concat(1, [m, m])),
    )


def case_embedding_lookup_sparse(tf):
    ids = tf.SparseTensor([[0, 0], [0, 1], [1, 0]], tf.constant([2, 0, 2], tf.int64), [2, 2])
    weights = tf.SparseTensor(ids.indices, [1.0, 3.0, 2.0], [2, 2])
    return [
        with_grads(
            tf, lambda t: tf.nn.embedding_lookup_sparse(t, ids, w, combiner=how), rand(3, 3, 2)
        )
        for w, how in [(None, "sum"), (weights, "mean"), (weights, "sqrtn")]
    ]


def case_indexed_slices_to_tensor_sums_repeats(tf):
    slices = tf.IndexedSlices(
        tf.constant(rand(4, 3, 2)), tf.constant([2, 0, 2]), tf.constant([4, 2])
    )
    return (
        slices.values,
        slices.indices,
        slices.dense_shape,
        slices.dtype.name,
        tf.convert_to_tensor(slices),
    )


def case_gather_from_a_variable_has_a_sparse_gradient(tf):
    table = tf.Variable(rand(5, 5, 2))
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(tf.gather(table, [3, 1, 3]) ** 2)
    grad = tape.gradient(loss, table)
    table.scatter_sub(grad)
    return (
        isinstance(grad, tf.IndexedSlices),
        grad.indices,
        grad.values,
        tf.convert_to_tensor(grad),
        table,
    )


def case_sparse_and_dense_gradients_add_up(tf):
    table = tf.Variable(rand(6, 3, 2))
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(tf.nn.embedding_lookup(table, tf.constant([1, 1]))) + tf.nn.l2_loss(
            table
        )
    return tf.convert_to_tensor(tape.gradient(loss, table))
