"""Fields: arrays defined by a formula. An op's lowering maps fields to fields."""

from __future__ import annotations

import itertools
import math
import operator
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from eagerflow._src.loops import indices as ix
from eagerflow._src.loops.expressions import (
    FLOAT32,
    INT64,
    Expr,
    Type,
    checked,
    const,
    position,
    rewrite,
    select,
)
from eagerflow._src.loops.extents import CannotLowerError as CannotLowerError
from eagerflow._src.loops.extents import (
    Size,
    all_same,
    are_fixed,
    broadcast_shapes,
    exact_quotient,
    same,
    typical,
)
from eagerflow._src.loops.indices import Index

Shape: TypeAlias = tuple[Size, ...]
Indices: TypeAlias = tuple[Index, ...]

FIRST_REDUCED_AXIS = 1000  # Keeps reduced axes apart from those of any field or kernel.
SPECULATION_FAILED = 2  # The status of a step whose data did not suit a back end's rule.
next_serial = itertools.count().__next__


def compute_type(dtype: Type) -> Type:
    """Half types are stored as such, and computed with in float32."""
    return FLOAT32 if dtype.itemsize == 2 and dtype.kind not in "iu" else dtype


def density(value: Expr) -> float:
    """A guess at the share of a value's elements that are not zero. It only guides tiling."""
    if value.kind == "read":
        return float(value.detail[0].density)
    if value.kind == "const":
        return float(value.detail != 0)
    if value.kind == "select" and (value.args[0].kind, value.args[1].kind) == ("eq", "const"):
        return max(0.125, density(value.args[2]))  # The constant is for a rare case.
    if value.kind == "select" and any(x.kind == "const" for x in value.args[1:]):
        return max(0.125, (density(value.args[1]) + density(value.args[2])) / 2)
    if value.kind in ("mul", "div", "neg"):
        return min(map(density, value.args[: 2 if value.kind == "mul" else 1]))
    return 1.0


class Patch(NamedTuple):
    """For each point of `shape`, `value` is combined into the element at `target`."""

    base: Field
    shape: Shape
    target: Indices
    value: Expr
    combine: str | None  # "add", "sub", "mul", "max" or "min"; None replaces.


class Field:
    """An array: given, defined by `body` at each index, or a patched `base`."""

    __slots__ = (
        "body",
        "control",
        "density",
        "dtype",
        "is_free",
        "known",
        "patch",
        "serial",
        "shape",
        "sizes",
    )

    def __init__(self, shape: Sequence[int], dtype: Type, body: Expr | None = None) -> None:
        self.shape, self.dtype, self.body = tuple(shape), dtype, body
        self.patch: Patch | None = None
        self.control: Any = None  # The `Loop`, `Branch` or `Call` that gives this field.
        self.density = 1.0 if body is None else density(body)
        self.known: Any = None  # The array, for a constant.
        self.sizes: Any = None  # An array of objects, for a few integers of which some are extents.
        # Costs no more to recompute than to load, so readers use the formula instead.
        self.is_free = body is not None and body.kind in ("const", "read", "position")
        self.serial = next_serial()  # Every field is younger than those it reads.

    @property
    def size(self) -> Size:
        return math.prod(self.shape)

    @property
    def value(self) -> Any:
        """Its constants or its sizes, or None."""
        return self.sizes if self.known is None else self.known

    @property
    def rank(self) -> int:
        return len(self.shape)

    def __getitem__(self, where: Any) -> Expr:
        """The element at a tuple of indices or numbers, which must be in range."""
        at = tuple(map(ix.of, where if isinstance(where, tuple | list) else (where,)))
        if not self.size:
            return const(0, compute_type(self.dtype))
        require_inside(at, self.shape)
        if self.is_free:
            assert self.body is not None
            value = instantiate(self.body, self.shape, at)
            # A formula that ignores an index from data would lose the check on that index.
            if not _tables(at) or _tables(at) <= _tables(_indices_in(value)):
                return value
        return Expr("read", compute_type(self.dtype), (), (self, at))

    def broadcast_at(self, at: Indices) -> Expr:
        """The element that broadcasting puts at `at`."""
        trailing = at[len(at) - self.rank :]
        return self[[ix.ZERO if n == 1 else i for i, n in zip(trailing, self.shape, strict=True)]]


def _tables(at: Iterable[Index]) -> set[Field]:
    atoms = (atom for index in at if not index.is_affine for atom in index.atoms())
    return {atom.field for atom in atoms if isinstance(atom, ix.Lookup)}


def _indices_in(value: Expr) -> Indices:
    """Those of a free field's formula."""
    if value.kind == "const":
        return ()
    return (value.detail,) if value.kind == "position" else tuple(value.detail[1])


def require_inside(at: Indices, shape: Shape) -> None:
    """Every access is proved to be in range here, so no lowering can make native code stray."""
    if at != ix.counters(shape):
        bounds = [index.bounds() for index in at]
        pairs = zip(bounds, shape, strict=False)
        if len(at) != len(shape) or any(low < 0 or high >= n for (low, high), n in pairs):
            raise CannotLowerError("an index may be out of range")


def instantiate(body: Expr, shape: Shape, at: Indices) -> Expr:
    """A field's formula at the indices `at`."""
    if at == ix.counters(shape):
        return body
    values = dict(zip(ix.axes_for(shape), at, strict=True))

    def moved(node: Expr) -> Expr:
        if node.kind == "read":
            field, where = node.detail
            return Expr("read", node.dtype, (), (field, tuple(i.substitute(values) for i in where)))
        if node.kind == "position":
            return Expr("position", node.dtype, (), node.detail.substitute(values))
        return node

    return rewrite([body], moved)[body]


def constant(array: Any) -> Field:
    is_uniform = array.size == 1 or (array.size and not any(array.strides))
    value = const(array.flat[0], compute_type(array.dtype)) if is_uniform else None
    field = Field(array.shape, array.dtype, value)
    field.known = array
    return field


def of_sizes(sizes: Any, dtype: Type) -> Field:
    """The field with the integers and extents in an array of objects."""
    if are_fixed(sizes.flat):
        return constant(sizes.astype(dtype))

    def element(at: Indices) -> Expr:
        place, value = position(ix.flatten(at, sizes.shape)), const(sizes.flat[0], dtype)
        for number, size in enumerate(sizes.flat[1:], 1):
            value = select(place.eq(number), const(size, dtype), value)
        return value

    field = tabulate(sizes.shape, element, dtype)
    field.sizes = sizes
    return field


def full(shape: Sequence[int], dtype: Type, value: Any) -> Field:
    if not are_fixed(shape):
        return Field(shape, dtype, const(np.array(value, dtype)[()], compute_type(dtype)))
    return constant(np.broadcast_to(np.array(value, dtype), shape))


def tabulate(shape: Sequence[int], formula: Callable[[Indices], Expr], dtype: Any = None) -> Field:
    """The field whose element at `at` is `formula(at)`, stored as `dtype`."""
    shape = tuple(shape)
    if 0 in shape:
        return full(shape, np.dtype(FLOAT32 if dtype is None else dtype), 0)
    body = formula(ix.counters(shape))
    dtype = body.dtype if dtype is None else np.dtype(dtype)
    if compute_type(dtype) != dtype and (body.kind != "read" or body.detail[0].dtype != dtype):
        body = body.astype(dtype)  # Rounds as storing would.
    return Field(shape, dtype, body.astype(compute_type(dtype)))


def pointwise(formula: Callable[..., Expr], *fields: Field, dtype: Any = None) -> Field:
    """`formula` of the matching elements of broadcast fields."""
    shape = broadcast_shapes(*[field.shape for field in fields])
    return tabulate(shape, lambda at: formula(*[f.broadcast_at(at) for f in fields]), dtype)


def view(field: Field, shape: Sequence[int], source: Callable[[Indices], Sequence[Any]]) -> Field:
    """The field whose element at `at` is `field[source(at)]`. Nothing is copied."""
    return tabulate(shape, lambda at: field[list(source(at))], field.dtype)


def in_stored_order(change: Callable[[Field], Field], field: Field) -> Field:
    """An elementwise `change`. That of a transposed view is a view too, so nothing is shuffled."""
    if field.is_free and field.body is not None and field.body.kind == "read":
        (source, at), own = field.body.detail, ix.counters(field.shape)
        if source.dtype == field.dtype and at != own and Counter(at) == Counter(own):
            order = [*map(own.index, at)]
            if all_same(source.shape, [field.shape[axis] for axis in order]):
                return view(change(source), field.shape, lambda to: [to[axis] for axis in order])
    return change(field)


def reshape(field: Field, shape: Sequence[int]) -> Field:
    if all_same(shape, field.shape):
        return field
    result = view(field, shape, lambda at: ix.unflatten(ix.flatten(at, shape), field.shape))
    if result.body is not None and result.body.kind == "read":
        source, at = result.body.detail
        place = ix.flatten(at, source.shape)
        # Without plain strides, it is better to have the source written in this layout.
        if not place.is_affine and ix.is_one_to_one(place, ix.axes_for(result.shape)):
            result.is_free = False
    return result


def broadcast(field: Field, shape: Sequence[int]) -> Field:
    return (
        field if all_same(shape, field.shape) else tabulate(shape, field.broadcast_at, field.dtype)
    )


def identity_of(combine: str, dtype: Type) -> Any:
    """The result of reducing nothing."""
    if combine in ("add", "mul"):
        return int(combine == "mul")
    if dtype.kind in "iu":
        return np.iinfo(dtype).min if combine == "max" else np.iinfo(dtype).max
    if dtype.kind == "b":
        return combine == "min"
    return -math.inf if combine == "max" else math.inf


def fold(
    combine: str,
    shape: Sequence[int],
    extents: Sequence[int],
    term: Callable[[Indices, Indices], Expr],
    dtype: Type,
) -> Field:
    """At each `at`, `term(at, k)` combined over all `k` in `extents`. Halves widen to float32."""
    shape, extents, dtype = tuple(shape), tuple(extents), compute_type(dtype)
    if 0 in shape or 0 in extents:
        return full(shape, dtype, identity_of(combine, dtype))
    inner = term(ix.counters(shape), ix.counters(extents, FIRST_REDUCED_AXIS))
    axes = tuple(axis for axis in ix.axes_for(extents, FIRST_REDUCED_AXIS) if axis.extent > 1)
    return Field(shape, dtype, Expr("reduce", dtype, (inner,), (combine, axes)) if axes else inner)


_LONG_REDUCTION, _LONG_COLUMNS = 1 << 15, 1 << 18
_PARTIAL_RESULTS = 32
_ROWS_PER_PART = 32
_LARGE_FIELD = 1 << 20


def _partial_results(field: Field, axes: Sequence[int], results: int) -> list[Size]:
    """Into how many parts to cut the first axes, to reduce each on its own and then their results.

    That lets threads share a few long reductions, and keeps sums of columns to nearby rows. Only
    the last of those axes is not cut into single steps.
    """
    size, results = typical(field.size), typical(results)
    if size < _LONG_REDUCTION or not axes:
        return []
    if results > 64 and (field.rank - 1 in axes or size < _LONG_COLUMNS):
        return []
    most = min(_PARTIAL_RESULTS if results <= 64 else size // results // _ROWS_PER_PART, 256)
    parts: list[Size] = []
    for axis in axes:
        length = field.shape[axis]
        if axis == axes[-1] or typical(length) > most:
            counts = range(1, max(1, min(most, typical(length) - 1)) + 1)
            parts.append(max(n for n in counts if exact_quotient(length, n) is not None))
            break
        parts.append(length)
        most //= typical(length)
    return [] if all(same(count, 1) for count in parts) else parts


def reduce(
    combine: str, field: Field, axes: Sequence[int], keepdims: bool = False, in_parts: bool = True
) -> Field:
    """`field` combined along sorted, non-negative `axes`. A back end may want to cut it itself."""
    kept = [axis for axis in range(field.rank) if axis not in axes]
    extents = [field.shape[axis] for axis in axes]
    shape = [field.shape[axis] for axis in kept]
    order = np.argsort([*kept, *axes])
    result_shape = [1 if axis in axes else n for axis, n in enumerate(field.shape)]
    if parts := _partial_results(field, axes, math.prod(shape)) if in_parts else []:
        cut, whole = len(parts), _term_of(field, order)
        length = extents[cut - 1] // parts[-1]

        def term(at: Indices, k: Indices) -> Expr:
            return whole(at[cut:], (*at[: cut - 1], at[cut - 1] * length + k[0], *k[1:]))

        partial = fold(combine, [*parts, *shape], [length, *extents[cut:]], term, field.dtype)
        result = fold(combine, shape, parts, lambda at, k: partial[k + at], partial.dtype)
    else:
        result = fold(combine, shape, extents, _term_of(field, order), field.dtype)
    return reshape(result, result_shape) if keepdims else result


def _term_of(field: Field, order: Any) -> Callable[[Indices, Indices], Expr]:
    return lambda at, k: field[[(at + k)[place] for place in order]]


def contract(
    shape: Sequence[int],
    extents: Sequence[int],
    factors: Callable[[Indices, Indices], tuple[Expr, Expr]],
    dtype: Type,
) -> Field:
    """At each `at`, the product of `factors(at, k)` summed over `k`: a matmul or convolution."""
    pair: list[Expr] = []

    def product(at: Indices, k: Indices) -> Expr:
        pair.extend(factors(at, k))
        return pair[0] * pair[1]

    field = fold("add", shape, extents, product, dtype)
    if field.body is not None and field.body.kind == "reduce" and field.dtype.kind == "f":
        field.body = Expr("contract", field.dtype, tuple(pair), field.body.reduced_axes)
    return stored_as(field, dtype)


def stored_as(field: Field, dtype: Type) -> Field:
    return field if field.dtype == dtype else pointwise(lambda x: x, field, dtype=dtype)


def blank(shape: Sequence[int], dtype: Type) -> Field:
    """A field with no values yet, for patches that will cover all of it."""
    return Field(shape, dtype, Expr("blank", dtype))


def patched(
    base: Field,
    shape: Sequence[int],
    target: Callable[[Indices], Sequence[Any]],
    value: Callable[[Indices], Expr],
    combine: str | None = None,
) -> Field:
    """`base`, with `value(at)` combined into `target(at)` for each `at` in `shape`, in order.

    This happens in place where nothing reads `base` afterwards.
    """
    if 0 in shape:
        return base
    at = ix.counters(tuple(shape))
    patch = Patch(base, tuple(shape), tuple(map(ix.of, target(at))), value(at), combine)
    require_inside(patch.target, base.shape)
    field = Field(base.shape, base.dtype)
    field.patch, field.density = patch, max(base.density, density(patch.value))
    return field


def padded(field: Field, margins: Sequence[Sequence[int]], filler: Expr) -> Field:
    """`field`, with `filler` in a margin before and after it along each axis."""
    shape = tuple(n + sum(pair) for n, pair in zip(field.shape, margins, strict=True))
    if all_same(shape, field.shape):
        return field
    starts = [before for before, _ in margins]

    def with_box(base: Field, corner: Sequence[int], sizes: Sequence[int], value: Any) -> Field:
        return patched(base, sizes, lambda at: list(map(operator.add, at, corner)), value)

    if typical(field.size) < _LARGE_FIELD:
        result = tabulate(shape, lambda at: filler, field.dtype)
    else:  # More kernels, but each element is written only once.
        result = blank(shape, field.dtype)
        result.density = 0.0
        for axis, (before, after) in enumerate(margins):
            for start, width in ((0, before), (shape[axis] - after, after)):
                corner = [*starts[:axis], start, *[0] * (field.rank - axis - 1)]
                sizes = [*field.shape[:axis], width, *shape[axis + 1 :]]
                result = with_box(result, corner, sizes, lambda at: filler)
    return with_box(result, starts, field.shape, field.__getitem__)


def index_table(
    indices: Field, extent: int, failure: int = 1
) -> Callable[[Sequence[Index]], Index]:
    """Use integer data as indices. The step fails unless each is from 0 to `extent` - 1."""
    if not extent and indices.size:
        raise CannotLowerError("indices into an empty axis")

    def in_range(index: Expr) -> Expr:
        wide = index.astype(INT64)
        return checked(wide, (wide >= 0) & (wide < extent), failure)

    table = pointwise(in_range, indices, dtype=INT64)
    # Even an axis of length 1 gets a real lookup, or the check would be dropped.
    return lambda at: Index({ix.Lookup(table, ix.flatten(at, table.shape), extent): 1})
