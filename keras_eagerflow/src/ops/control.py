"""Branches, loops and maps."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from keras.src import tree
from keras.src.backend.common.backend_utils import slice_along_axis

import eagerflow as tf
from eagerflow._src.core.op import Spec
from eagerflow._src.core.subgraph import FunctionGraph
from keras_eagerflow.src.tensors import cast, convert_to_tensor, shape

Function = Callable[..., Any]


def _each(function: Function, *structures: Any) -> Any:
    """Maps over the leaves that are not None."""
    return tree.map_structure(lambda x, *rest: x if x is None else function(x, *rest), *structures)


def cond(pred: Any, true_fn: Function, false_fn: Function) -> Any:
    pred = cast(pred, "bool") if tf.is_tensor(pred) else pred
    known = tf.get_static_value(pred)
    return tf.cond(pred if known is None else bool(known), true_fn, false_fn)


def switch(index: Any, branches: Sequence[Function], *operands: Any) -> Any:
    index = tf.clip_by_value(cast(index, "int32"), 0, len(branches) - 1)
    return tf.switch_case(index, [functools.partial(branch, *operands) for branch in branches])


def while_loop(
    cond: Function, body: Function, loop_vars: Any, maximum_iterations: Any = None
) -> Any:
    is_many = isinstance(loop_vars, tuple | list)
    values = _each(convert_to_tensor, tuple(loop_vars) if is_many else (loop_vars,))

    def step(*values: Any) -> Any:
        return _each(convert_to_tensor, tuple(body(*values)) if is_many else (body(*values),))

    results = tf.while_loop(cond, step, values, maximum_iterations=maximum_iterations)
    return tuple(results) if is_many else results[0]


def fori_loop(lower: Any, upper: Any, body_fun: Function, init_val: Any) -> Any:
    def step(i: Any, value: Any) -> Any:
        return i + 1, body_fun(i, value)

    return while_loop(lambda i, _: i < upper, step, (lower, init_val))[1]


def scan(
    f: Function,
    init: Any,
    xs: Any = None,
    length: Any = None,
    reverse: bool = False,
    unroll: Any = 1,
) -> tuple[Any, Any]:
    """A number for `unroll` is a performance hint, and is ignored."""
    if not callable(f):
        raise TypeError(f"`f` should be a callable. Received: f={f}")
    if not isinstance(unroll, bool) and (not isinstance(unroll, int) or unroll < 1):
        raise ValueError(f"`unroll` must be an positive integer or boolean. Received: {unroll}")
    if xs is None and length is None:
        raise ValueError("Got no `xs` to scan over and `length` not provided.")
    init, xs = _each(convert_to_tensor, (init, xs))
    count = shape(tree.flatten(xs)[0])[0] if length is None else length

    def flipped(structure: Any) -> Any:
        return _each(lambda x: tf.reverse(x, [0]), structure) if reverse else structure

    is_unrolled = isinstance(count, int) and count and (unroll is True or tf.executing_eagerly())
    carry, ys = (_scan_unrolled if is_unrolled else _scan_in_loop)(f, init, flipped(xs), count)
    return carry, flipped(ys)


def _scan_unrolled(f: Function, carry: Any, xs: Any, count: int) -> tuple[Any, Any]:
    columns = [[None] * count if x is None else tf.unstack(x, count) for x in tree.flatten(xs)]
    ys = []
    for row in zip(*columns, strict=True):
        carry, y = f(carry, tree.pack_sequence_as(xs, row))
        ys.append(y)
    return carry, _each(lambda *rows: convert_to_tensor(rows), *ys)


def _scan_in_loop(f: Function, init: Any, xs: Any, count: Any) -> tuple[Any, Any]:
    def present(structure: Any) -> list[Any]:
        return [convert_to_tensor(x) for x in tree.flatten(structure) if x is not None]

    def packed(template: Any, leaves: Sequence[Any]) -> Any:
        remaining = iter(leaves)
        return _each(lambda _: next(remaining), template)

    with (probe := FunctionGraph()).tracing():
        row = _each(lambda x: probe.parameter(Spec(x.dims[1:], x.dtype)), xs)
        example = _each(convert_to_tensor, f(init, row)[1])
    inputs = [
        tf.TensorArray(x.dtype, count, element_shape=x.shape[1:]).unstack(x) for x in present(xs)
    ]
    outputs = [tf.TensorArray(y.dtype, count, element_shape=y.shape) for y in present(example)]

    def step(i: Any, carry: Any, outputs: Any) -> Any:
        carry, y = f(packed(init, carry), packed(xs, [rows.read(i) for rows in inputs]))
        written = [rows.write(i, x) for rows, x in zip(outputs, present(y), strict=True)]
        return i + 1, present(carry), written

    _, carry, outputs = tf.while_loop(lambda i, *_: i < count, step, (0, present(init), outputs))
    return packed(init, carry), packed(example, [rows.stack() for rows in outputs])


def map(f: Function, xs: Any) -> Any:
    return scan(lambda _, x: (None, f(x)), None, xs)[1]


def vectorized_map(function: Function, elements: Any) -> Any:
    return tf.vectorized_map(function, _each(convert_to_tensor, elements))


def associative_scan(f: Function, elems: Any, reverse: bool = False, axis: int = 0) -> Any:
    """Each round combines every element with the one twice as far back as in the last round."""
    if not callable(f):
        raise TypeError(f"`f` should be a callable. Received: f={f}")
    elems = _each(convert_to_tensor, elems)
    lengths = {x.dims[axis] for x in tree.flatten(elems)}
    if len(lengths) != 1 or None in lengths:
        raise ValueError(
            "Array inputs to associative_scan must have the same first dimension, "
            f"and it must be known. Received: {lengths}"
        )

    def flipped(structure: Any) -> Any:
        return _each(lambda x: tf.reverse(x, [axis]), structure) if reverse else structure

    def part(start: int, stop: int | None) -> Any:
        return _each(lambda x: slice_along_axis(x, start, stop, axis=axis), elems)

    elems, reach, length = flipped(elems), 1, lengths.pop()
    while reach < length:
        combined = tree.pack_sequence_as(elems, tree.flatten(f(part(0, -reach), part(reach, None))))
        elems = _each(lambda a, b: tf.concat([a, b], axis), part(0, reach), combined)
        reach *= 2
    return flipped(elems)
