"""Assertions. Each gives None in eager mode, and in a graph the operation that checks."""

from __future__ import annotations

import math
from collections.abc import Iterable
from functools import partial
from typing import Any, NoReturn

import numpy as np

from eagerflow._src.core import dtypes
from eagerflow._src.core.context import overridden, state
from eagerflow._src.core.convert import as_attribute, convert, convert_pair, integer_tensor
from eagerflow._src.core.dispatch import apply, wrap
from eagerflow._src.core.dtypes import FLOATS, DType, as_dtype
from eagerflow._src.core.errors import DTypeError, InvalidArgumentError, OpError, ShapeError, locate
from eagerflow._src.core.graph import Node
from eagerflow._src.core.op import Effect, Kind, Op, Rule, Spec, require_dtype
from eagerflow._src.core.overrides import valuewise
from eagerflow._src.core.partial_values import static_value
from eagerflow._src.core.shapes import show
from eagerflow._src.core.tensor import Array, SymbolicTensor, Tensor, TensorLike
from eagerflow._src.loops import expressions as ex
from eagerflow._src.loops import fields
from eagerflow._src.ops.arrays import shaping
from eagerflow._src.ops.arrays.broadcasting import broadcast_to
from eagerflow._src.ops.arrays.conversion import cast, get_static_value, is_tensor
from eagerflow._src.ops.arrays.creation import ones
from eagerflow._src.ops.arrays.joining import concat, stack
from eagerflow._src.ops.arrays.shaping import ensure_shape, shape, shape_of
from eagerflow._src.ops.batch_rules import same_op
from eagerflow._src.ops.debugging.checks import SHOWN_ELEMENTS, literal, require
from eagerflow._src.ops.linalg.lapack import epsilon_of
from eagerflow._src.ops.math.arithmetic import maximum
from eagerflow._src.ops.math.logic import equal, greater, greater_equal, less, less_equal, not_equal
from eagerflow._src.ops.math.reductions import reduce_all, reduce_any
from eagerflow._src.ops.math.rounding import is_finite


def _assertion(
    condition: Tensor,
    message: Any,
    text: str,
    *data: Tensor,
    summarize: int | None = None,
    name: str | None = None,
) -> Node | None:
    """`text` has a "{}" for each tensor of `data`. The user's `message` goes before it."""
    text = text if message is None else f"{literal(message)}: {text}"
    count = SHOWN_ELEMENTS if summarize is None else summarize
    checked = require(condition, text, *data, summarize=count, name=name)
    return checked.op if isinstance(checked, SymbolicTensor) else None


def Assert(
    condition: TensorLike,
    data: Iterable[Any],
    summarize: int | None = None,
    name: str | None = None,
) -> Node | None:
    """Raise InvalidArgumentError, showing `data`, unless the condition holds."""
    items = [data] if isinstance(data, str) or is_tensor(data) else list(data)
    text = " ".join("{}" if is_tensor(item) else literal(item) for item in items)
    tensors = [convert(item) for item in items if is_tensor(item)]
    return _assertion(
        convert(condition), None, text or "failed.", *tensors, summarize=summarize, name=name
    )


def _broadcast_one(which: int, x: TensorLike, y: TensorLike) -> Tensor:
    pair = convert_pair(x, y)
    return broadcast_to(pair[which], shape_of(equal(*pair)))


def _compare(
    test: Rule,
    relation: str,
    x: TensorLike,
    y: TensorLike,
    message: Any,
    summarize: int | None,
    name: str | None,
) -> Node | None:
    other = "0" if type(y) is int and y == 0 else "y"
    if (ragged := next((v for v in (x, y) if hasattr(v, "flat_values")), None)) is not None:
        x, y = (ragged.elementwise(partial(_broadcast_one, n), x, y).flat_values for n in (0, 1))
    x, y = convert_pair(x, y)
    text = f"Condition x {relation} {other} does not hold for x = {{}} and y = {{}}."
    if state.graph is not None and not state.graph.is_function:
        # A session might never run the check, so that of constants is made now, as in TensorFlow.
        known = [static_value(x), static_value(y)]
        if all(array is not None for array in known):
            with overridden(graph=None, recorders=()):
                pair = [wrap(array) for array in known]
                _assertion(test(*pair), message, text, *pair, summarize=summarize)
    return _assertion(test(x, y), message, text, x, y, summarize=summarize, name=name)


def assert_equal(
    x: TensorLike,
    y: TensorLike,
    message: Any = None,
    summarize: int | None = None,
    name: str | None = None,
) -> Node | None:
    """Check that `x == y` for every element."""
    return _compare(equal, "==", x, y, message, summarize, name)


def assert_none_equal(
    x: TensorLike,
    y: TensorLike,
    summarize: int | None = None,
    message: Any = None,
    name: str | None = None,
) -> Node | None:
    """Check that `x != y` for every element."""
    return _compare(not_equal, "!=", x, y, message, summarize, name)


def assert_less(
    x: TensorLike,
    y: TensorLike,
    message: Any = None,
    summarize: int | None = None,
    name: str | None = None,
) -> Node | None:
    """Check that `x < y` for every element."""
    return _compare(less, "<", x, y, message, summarize, name)


def assert_less_equal(
    x: TensorLike,
    y: TensorLike,
    message: Any = None,
    summarize: int | None = None,
    name: str | None = None,
) -> Node | None:
    """Check that `x <= y` for every element."""
    return _compare(less_equal, "<=", x, y, message, summarize, name)


def assert_greater(
    x: TensorLike,
    y: TensorLike,
    message: Any = None,
    summarize: int | None = None,
    name: str | None = None,
) -> Node | None:
    """Check that `x > y` for every element."""
    return _compare(greater, ">", x, y, message, summarize, name)


def assert_greater_equal(
    x: TensorLike,
    y: TensorLike,
    message: Any = None,
    summarize: int | None = None,
    name: str | None = None,
) -> Node | None:
    """Check that `x >= y` for every element."""
    return _compare(greater_equal, ">=", x, y, message, summarize, name)


def assert_positive(
    x: TensorLike, message: Any = None, summarize: int | None = None, name: str | None = None
) -> Node | None:
    """Check that every element is above 0."""
    return assert_greater(convert(x), 0, message, summarize, name)


def assert_negative(
    x: TensorLike, message: Any = None, summarize: int | None = None, name: str | None = None
) -> Node | None:
    """Check that every element is below 0."""
    return assert_less(convert(x), 0, message, summarize, name)


def assert_non_positive(
    x: TensorLike, message: Any = None, summarize: int | None = None, name: str | None = None
) -> Node | None:
    """Check that every element is at most 0."""
    return assert_less_equal(convert(x), 0, message, summarize, name)


def assert_non_negative(
    x: TensorLike, message: Any = None, summarize: int | None = None, name: str | None = None
) -> Node | None:
    """Check that every element is at least 0."""
    return assert_greater_equal(convert(x), 0, message, summarize, name)


def assert_near(
    x: TensorLike,
    y: TensorLike,
    rtol: TensorLike = None,
    atol: TensorLike = None,
    message: Any = None,
    summarize: int | None = None,
    name: str | None = None,
) -> Node | None:
    """Check that `|x - y| <= atol + rtol * |y|`. Both default to ten times the dtype's epsilon."""

    def is_near(x: Tensor, y: Tensor) -> Tensor:
        relative, absolute = [10 * epsilon_of(x.dtype) if t is None else t for t in (rtol, atol)]
        return equal(x, y) | (is_finite(abs(y)) & (abs(x - y) <= abs(y) * relative + absolute))

    return _compare(is_near, "near", x, y, message, summarize, name)


@valuewise
def check_numerics(tensor: TensorLike, message: str, name: str | None = None) -> Tensor:
    """The tensor, checked to hold no NaN or infinity. Its gradient is checked too."""
    return apply(CHECK_NUMERICS, convert(tensor), message=str(message), name=name)


def assert_all_finite(x: TensorLike, message: str, name: str | None = None) -> Tensor:
    """The tensor, checked to hold no NaN or infinity."""
    return check_numerics(x, message, name)


def _check_numerics(xp: Any, x: Array, *, message: str) -> Array:
    if not xp.isfinite(x).all():
        kinds = [kind for kind, test in (("Inf", xp.isinf), ("NaN", xp.isnan)) if test(x).any()]
        raise InvalidArgumentError(f"{message} : Tensor had {' and '.join(kinds)} values")
    return x


CHECK_NUMERICS = Op(
    "CheckNumerics",
    impl=_check_numerics,
    infer=lambda x, *, message: Spec(x.dims, require_dtype(FLOATS, x)),
    gradient=lambda g, message: check_numerics(g, f"in the gradient of: {message}"),
    lower=lambda out, x, message: fields.pointwise(
        lambda e: ex.checked(e, abs(e) < math.inf), x, dtype=x.dtype
    ),
    batch=same_op(),
    effect=Effect.CHECK,
    attributes={"message": Kind.TEXT},
)


def _refuse(error: type[OpError], message: Any, text: str) -> NoReturn:
    raise locate(error(text if message is None else f"{message}: {text}"))


def _assert_rank(
    x: TensorLike, test: Rule, wanted: TensorLike, relation: str, message: Any, name: str | None
) -> Node | None:
    """A rank that is known to be wrong is refused at once, even while a graph is being built."""
    tensor, ranks = convert(x), cast(integer_tensor(wanted), dtypes.int32)
    holds = reduce_any(test(shaping.rank(tensor), ranks))
    known = static_value(holds)
    if known is not None and not known:
        relation += str(get_static_value(ranks))
        text = f"the rank must be {relation}, but the shape is {show(tensor.dims)}."
        _refuse(ShapeError, message, text)
    text = f"the rank must be {relation}{{}}, but the shape is {{}}."
    return _assertion(holds, message, text, ranks, shape(tensor), name=name)


def assert_rank(
    x: TensorLike, rank: TensorLike, message: Any = None, name: str | None = None
) -> Node | None:
    """Check that `x` has this many axes."""
    return _assert_rank(x, equal, ensure_shape(rank, ()), "", message, name)


def assert_rank_at_least(
    x: TensorLike, rank: TensorLike, message: Any = None, name: str | None = None
) -> Node | None:
    """Check that `x` has at least this many axes."""
    return _assert_rank(x, greater_equal, ensure_shape(rank, ()), "at least ", message, name)


def assert_rank_in(
    x: TensorLike, ranks: Iterable[Any], message: Any = None, name: str | None = None
) -> Node | None:
    """Check that the number of axes of `x` is one of these."""
    return _assert_rank(x, equal, list(ranks), "one of ", message, name)


def assert_scalar(tensor: TensorLike, message: Any = None, name: str | None = None) -> None:
    """Check that the tensor has no axes."""
    assert_rank(tensor, 0, message, name)


def _entry(value: Any) -> Any:
    """A size, a symbol, None for any size, or ... for any leading axes."""
    if isinstance(value, str):
        return {".": None, "*": ...}.get(value, int(value) if value.isdigit() else value)
    return value if value is None or value is ... else as_attribute(value)


def assert_shapes(
    shapes: Any,
    data: Any = None,
    summarize: int | None = None,
    message: Any = None,
    name: str | None = None,
) -> Node | None:
    """Check pairs of a tensor and a shape, such as `(x, ("N", 3))`. A name is one size throughout.

    None or "." stands for any size, and a first entry of ... or "*" for any leading axes.
    """
    symbols: dict[str, Any] = {}
    holds: list[Tensor] = []
    seen: list[Tensor] = []
    for value, specified in shapes.items() if isinstance(shapes, dict) else shapes:
        if specified is None:
            continue
        x, entries = convert(value), [_entry(entry) for entry in specified]
        if is_open := bool(entries and entries[0] is ...):
            del entries[0]
        if any(entry is ... for entry in entries):
            raise ValueError(f"only the first entry of a shape may be ..., got {specified!r}")
        # As in TensorFlow, a scalar and a vector of one element can stand for each other.
        rank, count = maximum(shaping.rank(x), 1), max(len(entries), 1)
        tests = [rank >= len(entries) if is_open else equal(rank, count)]
        padded = concat([ones([count], dtypes.int32), shape(x)], 0)
        for axis, entry in enumerate(entries or [1] * (not is_open), -len(entries) or -1):
            wanted = symbols.setdefault(entry, padded[axis]) if isinstance(entry, str) else entry
            tests += [] if wanted is None else [equal(padded[axis], cast(wanted, dtypes.int32))]
        if any(known is not None and not known for known in map(static_value, tests)):
            sizes = {symbol: get_static_value(size) for symbol, size in symbols.items()}
            where = "".join(f", {symbol} is {n}" for symbol, n in sizes.items() if n is not None)
            _refuse(
                ShapeError, message, f"shape {show(x.dims)} does not match {specified!r}{where}."
            )
        holds += tests
        seen.append(shape(x))
    condition = reduce_all(stack(holds)) if holds else convert(True)
    if data is not None:
        return Assert(condition, data, summarize, name)
    text = f"the shapes {', '.join(['{}'] * len(seen))} do not match those asserted."
    return _assertion(condition, message, text, *seen, summarize=summarize, name=name)


def _dtype_of(x: Any) -> DType:
    return as_dtype(x.dtype) if is_tensor(x) else convert(x).dtype


def assert_type(
    tensor: TensorLike, tf_type: Any, message: Any = None, name: str | None = None
) -> None:
    """Raise TypeError unless the tensor has this dtype."""
    if (found := _dtype_of(tensor)) is not as_dtype(tf_type):
        _refuse(DTypeError, message, f"expected {as_dtype(tf_type).name}, got {found.name}.")


def assert_integer(x: TensorLike, message: Any = None, name: str | None = None) -> None:
    """Raise TypeError unless the tensor has an integer dtype."""
    if not (found := _dtype_of(x)).is_integer:
        _refuse(DTypeError, message, f"expected integers, got {found.name}.")


def assert_same_float_dtype(tensors: Iterable[Any] | None = None, dtype: Any = None) -> DType:
    """The one float dtype of the tensors and `dtype`; float32 if there are none."""
    found = {_dtype_of(t) for t in tensors or () if t is not None}
    found = found if dtype is None else found | {as_dtype(dtype)}
    if len(found) > 1 or not found <= FLOATS:
        _refuse(DTypeError, None, f"expected one float dtype, got {sorted(d.name for d in found)}.")
    return found.pop() if found else dtypes.float32


def assert_proper_iterable(values: Any) -> None:
    """Raise TypeError unless `values` is a collection, and not a tensor, an array or text."""
    if (
        is_tensor(values)
        or isinstance(values, str | bytes | np.ndarray)
        or not isinstance(values, Iterable)
    ):
        raise TypeError(f"expected a collection of values, got {type(values).__name__}")


def is_numeric_tensor(tensor: Any) -> bool:
    """Whether this is a tensor of numbers."""
    return isinstance(tensor, Tensor) and tensor.dtype.is_numeric
