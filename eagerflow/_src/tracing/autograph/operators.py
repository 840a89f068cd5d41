"""What rewritten code calls. Each does as Python would, unless it meets a tensor in a graph."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence, Sized
from types import CellType
from typing import Any

from eagerflow._src.core import dtypes, shapes
from eagerflow._src.core.context import state
from eagerflow._src.core.convert import convert
from eagerflow._src.core.errors import ShapeError, locate
from eagerflow._src.core.source import user_line
from eagerflow._src.core.tensor import Operand, SymbolicTensor
from eagerflow._src.ops.arrays import creation
from eagerflow._src.ops.arrays.conversion import cast
from eagerflow._src.ops.arrays.shaping import reshape, shape
from eagerflow._src.ops.math import arithmetic
from eagerflow._src.ops.math.logic import not_equal
from eagerflow._src.tracing.autograph.accesses import Access, pinned, sized
from eagerflow._src.tracing.autograph.branches import branch
from eagerflow._src.tracing.autograph.changes import Block, refusal, refuse_reading
from eagerflow._src.tracing.autograph.loops import Loop, Rows, rows_of, zipped
from eagerflow._src.tracing.autograph.places import NO_RESULT, Place, Undefined, places_of
from eagerflow._src.tracing.autograph.raising import handling, raise_unless
from eagerflow._src.tracing.guards.exposure import use
from eagerflow._src.tracing.guards.scopes import entered
from eagerflow._src.tracing.guards.steps import MISSING

__all__ = ["NO_RESULT", "handling"]

_Thunk = Callable[[], Any]
_MOST_UNROLLED = 3000


def _is_staged(value: Any) -> bool:
    return isinstance(value, Operand) and state.graph is not None


def truth(value: Any) -> Any:
    """`bool(value)`, which for a tensor is a scalar tensor."""
    if not _is_staged(value):
        return bool(sized(value))
    tensor = convert(value)
    if shapes.element_count(tensor.dims) not in (None, 1):
        message = f"a condition must be a scalar, but has shape {shapes.show(tensor.dims)}."
        raise locate(ShapeError(f"{message} Use reduce_any or reduce_all."))
    tensor = tensor if tensor.dims == () else reshape(tensor, ())
    if tensor.dtype is dtypes.string:
        return not_equal(tensor, "")
    return cast(tensor, dtypes.bool_)


def not_(value: Any) -> Any:
    return ~truth(value) if _is_staged(value) else not sized(value)


def if_(test: Any, then: _Thunk, otherwise: _Thunk, shown: Any = ({},)) -> Any:
    """A statement or an expression. `shown` is what `places_of` needs from the text."""
    if not _is_staged(test):
        return then() if sized(test) else otherwise()
    return result(branch(truth(test), [then, otherwise], places_of([then, otherwise], *shown)))


def and_(first: Any, second: _Thunk) -> Any:
    return if_(first, second, lambda: first)


def or_(first: Any, second: _Thunk) -> Any:
    return if_(first, lambda: first, second)


def chain(left: Any, *links: tuple[Callable[[Any, Any], Any], _Thunk]) -> Any:
    """`left < a < b`, from each comparison with its right operand."""
    compare, operand = links[0]
    holds = compare(left, right := operand())
    return and_(holds, lambda: chain(right, *links[1:])) if links[1:] else holds


def is_(left: Any, right: Any) -> Any:
    """A flag that a branch or loop has set is a tensor by now."""
    for value, other in ((left, right), (right, left)):
        result(value if other is None else pinned(value))
    is_flag = isinstance(left, SymbolicTensor) and left.dtype is dtypes.bool_
    return left == right if is_flag and type(right) is bool else left is right


def in_(item: Any, container: Any) -> Any:
    if _is_staged(item) and type(container) in (list, tuple):
        # Variables are looked up in lists by identity, which Python tries first.
        return any(x is item for x in use(container)) or BUILTINS[any](item == x for x in container)
    return use(item) in Access(container)


def result(value: Any) -> Any:
    if isinstance(value, Undefined) and value is not NO_RESULT:
        value.fail()
    return None if value is NO_RESULT else value


def assertion(test: Any, message: _Thunk) -> Any:
    if not _is_staged(test):
        return sized(test)
    raise_unless(truth(test), AssertionError(message()), user_line())
    return True


def loop_options(
    parallel_iterations: int = 10,
    swap_memory: bool = False,
    maximum_iterations: Any = None,
    shape_invariants: Any = None,
) -> dict[str, Any]:
    """Sets options of the loop whose first statement this is, if it depends on a tensor.

    `shape_invariants` lists pairs of a variable and the shape that it keeps. `parallel_iterations`
    and `swap_memory` are performance hints, and are ignored.
    """
    return {"maximum_iterations": maximum_iterations, "shape_invariants": shape_invariants}


def while_(test: _Thunk, body: _Thunk, stop: _Thunk | None, shown: Any, options: _Thunk) -> None:
    def goes() -> Any:
        return truth(test()) if stop is None else and_(not_(stop()), lambda: truth(test()))

    while not _is_staged(going := goes()):
        if not going:
            return
        body()

    # The test's value is carried, so that its effects happen as often as they do in Python.
    condition = Place("the condition", CellType(going), use="CARRIED")

    def step(_: Any) -> None:
        body()
        condition.set(goes())

    loop = Loop([*places_of([test, body], *shown), condition], options(), test, body)
    loop.run(Rows(loop.limit, lambda index: None), step, lambda: ~condition.get())


def for_(
    source: Any, body: Callable[[Any], Any], stop: _Thunk | None, shown: Any, options: _Thunk
) -> None:
    source = rows_of(source) if _is_staged(source) else use(source)
    if state.graph is not None and hasattr(type(source), "__traced_loop__"):
        return Loop(places_of([body], *shown), options(), body).run(source, body, stop)
    unsure, items, changed = 0, iter(source), list[Any]()
    while True:
        is_sure = stop is None or not _is_staged(stop())
        if (item := next(items, MISSING) if is_sure else _next_item(items, changed)) is MISSING:
            break
        if is_sure or stop is None:
            body(item)
        elif (unsure := unsure + 1) < _MOST_UNROLLED or isinstance(source, Sized):
            sides: list[_Thunk] = [functools.partial(body, item), lambda: None]
            branch(~stop(), sides, places_of([body], *shown))
        else:
            raise ValueError("a tensor ends this loop over a Python iterator. Loop over tf.range.")
        if stop is not None and stop() is True:
            break
    for record, label, _ in changed:
        reason = f"a tensor ends this loop, so `{label or 'its iterator'}` cannot be used after it."
        refuse_reading(record.value, refusal(reason))
    return None


def _next_item(items: Any, changed: list[tuple[Any, str, Any]]) -> Any:
    """Adds what taking it has changed, which may not have happened if the loop ended sooner."""
    with entered(block := Block([items])):
        item = next(use(items), MISSING)
        changed += block.changed()
    return item


def _length(x: Any) -> Any:
    if not _has_open_length(x):
        return len(convert(x))
    return shape(x)[0] if state.sizes is None else x.shape[0]


def _has_open_length(value: Any) -> bool:
    """Whether only a loop in the graph can go through it."""
    if _is_staged(value):
        return value.dims is None or value.dims[:1] == (None,)
    return hasattr(type(value), "__traced_loop__")


def _enumerate(iterable: Any, start: Any = 0) -> Any:
    if not _has_open_length(iterable):
        return enumerate(iterable, start)
    if hasattr(iterable, "enumerate"):
        return iterable.enumerate(start)
    if not isinstance(iterable, Operand | Rows):
        return _Numbered(iterable, start)
    rows = rows_of(iterable)
    return Rows(rows.length, lambda index: (index + start, rows.at(index)))


class _Numbered:
    """`enumerate` of an iterator."""

    def __init__(self, source: Any, start: Any) -> None:
        self.source, self.start = source, cast(start, dtypes.int64)

    def __traced_loop__(self, keep_going: Any, body: Any, state: Any) -> Any:
        return self.source.__traced_loop__(
            lambda pair: keep_going(pair[1]),
            lambda item, pair: (pair[0] + 1, body((pair[0], item), pair[1])),
            (self.start, state),
        )[1]


def _zip(*iterables: Any, strict: bool = False) -> Any:
    if strict or not any(map(_has_open_length, iterables)):
        return zip(*iterables, strict=strict)
    if hasattr(iterables[0], "zip"):
        return type(iterables[0]).zip(iterables)
    return zipped(list(map(rows_of, iterables)))


def _on_tensors(builtin: Any, staged: Callable[..., Any]) -> Callable[..., Any]:
    """`staged` in place of a builtin, where an argument has no value yet."""

    def either(*args: Any, **kwargs: Any) -> Any:
        is_symbolic = any(
            isinstance(x, SymbolicTensor) or (hasattr(x, "slot") and _is_staged(x)) for x in args
        )
        return staged(*args) if is_symbolic and not kwargs else builtin(*args, **kwargs)

    return either


def _extreme(pairwise: Any) -> Callable[..., Any]:
    def extreme(*values: Sequence[Any]) -> Any:
        return functools.reduce(pairwise, values[0] if len(values) == 1 else values)

    return extreme


def _settled_by(decisive: bool) -> Callable[[Any], Any]:
    """`any` or `all`."""

    def settle(items: Any) -> Any:
        found: Any = not decisive
        for item in map(truth, items):
            if item is decisive:
                return decisive
            if _is_staged(item):
                found = item | found if decisive else item & found
        return found

    return settle


BUILTINS: dict[Any, Callable[..., Any]] = {
    enumerate: _enumerate,
    zip: _zip,
    any: _settled_by(True),
    all: _settled_by(False),
    len: _on_tensors(len, _length),
    range: _on_tensors(range, creation.range),
    bool: _on_tensors(bool, truth),
    int: _on_tensors(int, lambda x: x if x.dtype.is_integer else cast(x, dtypes.int32)),
    float: _on_tensors(float, lambda x: x if x.dtype.is_floating else cast(x, dtypes.float32)),
    min: _on_tensors(min, _extreme(arithmetic.minimum)),
    max: _on_tensors(max, _extreme(arithmetic.maximum)),
}
