"""Small functions shared by the case files."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from records import Raised

BUILTIN_ERRORS = (
    ValueError,
    TypeError,
    RuntimeError,
    KeyError,
    IndexError,
    AssertionError,
    StopIteration,
)
OP_ERRORS = (
    "OpError",
    "InvalidArgumentError",
    "FailedPreconditionError",
    "OutOfRangeError",
    "NotFoundError",
)


def raises(tf: Any, fn: Callable[..., Any], *args: Any, **kwargs: Any) -> Raised:
    """Call `fn`, which must fail, and name the public classes its error is an instance of."""
    try:
        fn(*args, **kwargs)
    except Exception as error:
        classes = [cls.__name__ for cls in BUILTIN_ERRORS if isinstance(error, cls)]
        classes += [name for name in OP_ERRORS if isinstance(error, getattr(tf.errors, name, ()))]
        if not classes:
            raise
        return Raised(classes)
    raise AssertionError("expected an error, but the call succeeded")


def rand(seed: int, *shape: int, dtype: Any = np.float32) -> np.ndarray:
    """Values in [-2, 2)."""
    return np.random.default_rng(seed).uniform(-2, 2, shape).astype(dtype)


def positive(seed: int, *shape: int, dtype: Any = np.float32) -> np.ndarray:
    """Values in [0.25, 2.25)."""
    return rand(seed, *shape, dtype=dtype) / 2 + 1.25


def count(*shape: int, dtype: Any = np.int32) -> np.ndarray:
    """0, 1, 2, ... in the given shape."""
    return np.arange(np.prod(shape, dtype=int)).reshape(shape).astype(dtype)


def f32(values: Any) -> np.ndarray:
    return np.array(values, np.float32)


def dims(tensor: Any) -> list[int | None] | None:
    """The static shape as a list; None for an unknown rank."""
    return None if tensor.shape.rank is None else tensor.shape.as_list()


def dense(tf: Any, gradient: Any) -> Any:
    """A gradient as a plain tensor, even if it came as IndexedSlices."""
    return tf.convert_to_tensor(gradient) if isinstance(gradient, tf.IndexedSlices) else gradient


def with_grads(tf: Any, fn: Callable[..., Any], *arrays: Any) -> dict[str, Any]:
    """`fn`'s value, and the gradient of an unevenly weighted sum of it for each input."""
    inputs = [tf.constant(array) for array in arrays]
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        value = fn(*inputs)
        weights = np.cos(count(*value.numpy().shape, dtype=float) + 0.5)
        total = tf.reduce_sum(value * tf.constant(weights.astype(value.numpy().dtype)))
    return {"value": value, "grads": [dense(tf, g) for g in tape.gradient(total, inputs)]}


def evaluate(tf: Any, fetches: Any, feeds: Any = None) -> Any:
    """Graph mode: initialise every variable in a new tf.Session and run `fetches` once."""
    with tf.Session() as sess:
        sess.run([tf.global_variables_initializer(), tf.local_variables_initializer()])
        return sess.run(fetches, feeds)


def names(items: Any) -> list[str]:
    return [item.name for item in items]
