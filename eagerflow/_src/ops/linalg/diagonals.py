"""Diagonals and bands of the matrices in the last two axes."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from eagerflow._src.core import dtypes, shapes
from eagerflow._src.core.convert import as_attribute, convert, convert_pair
from eagerflow._src.core.dispatch import apply
from eagerflow._src.core.dtypes import ANY, DType
from eagerflow._src.core.errors import InvalidArgumentError, ShapeError, locate
from eagerflow._src.core.op import Kind, Op, Rule, Spec, Typed, require_dtype
from eagerflow._src.core.overrides import overridable
from eagerflow._src.core.shapes import Dims, show
from eagerflow._src.core.tensor import Array, Tensor, TensorLike
from eagerflow._src.loops import fields
from eagerflow._src.loops.fields import Field
from eagerflow._src.ops.arrays import creation
from eagerflow._src.ops.arrays.conversion import cast
from eagerflow._src.ops.arrays.creation import fill, require_scalar, zero_of, zeros
from eagerflow._src.ops.arrays.joining import concat
from eagerflow._src.ops.arrays.repeating import length_of
from eagerflow._src.ops.arrays.shaping import ensure_shape, reshape, shape, single_axis
from eagerflow._src.ops.batch_rules import same_op, sizes_of
from eagerflow._src.ops.math.logic import select
from eagerflow._src.ops.math.reductions import reduce_sum

_ALIGNMENTS = ("LEFT_LEFT", "LEFT_RIGHT", "RIGHT_LEFT", "RIGHT_RIGHT")
_Band = tuple[int, int]


class _Diagonal(NamedTuple):
    """Where a diagonal lies in a matrix, and where it lies when diagonals are packed as rows."""

    row: int
    column: int
    length: int
    slot: tuple[int, ...]  # Empty if only one diagonal is packed.
    offset: int

    def in_matrix(self, steps: Any) -> tuple[Any, ...]:
        return steps + self.row, steps + self.column

    def in_packed(self, steps: Any) -> tuple[Any, ...]:
        return (*self.slot, steps + self.offset)


def require_matrices(dims: Dims) -> None:
    if dims is not None and len(dims) < 2:
        raise ShapeError(f"needs matrices, but got shape {show(dims)}.")


def _packed_dims(dims: Dims, k: _Band) -> Dims:
    require_matrices(dims)
    if dims is None:
        return None
    (rows, columns), (low, high), longest = dims[-2:], k, None
    if None not in (rows, columns):
        if (low and low <= -rows) or (high and high >= columns):
            raise ShapeError(f"diagonals {low} to {high} do not lie within shape {show(dims)}.")
        longest = min(rows + min(high, 0), columns - max(low, 0))
    return (*dims[:-2], *[high - low + 1] * (low < high), longest)


def _diagonals(shape: tuple[int, ...], k: _Band, align: str) -> Iterator[_Diagonal]:
    (low, high), longest = k, (_packed_dims(shape, k) or ())[-1]
    for number in range(low, high + 1):
        row, column = max(-number, 0), max(number, 0)
        length = min(shape[-2] - row, shape[-1] - column)
        offset = longest - length if align.split("_")[number < 0] == "RIGHT" else 0
        yield _Diagonal(row, column, length, (high - number,) * (low < high), offset)


def _diag_part(xp: Any, x: Array, padding: Array, *, k: _Band, align: str) -> Array:
    packed = xp.full(_packed_dims(x.shape, k), padding, x.dtype)
    for each in _diagonals(x.shape, k, align):
        steps = xp.arange(each.length)
        packed[..., *each.in_packed(steps)] = x[..., *each.in_matrix(steps)]
    return packed


def _set_diag(xp: Any, x: Array, packed: Array, *, k: _Band, align: str) -> Array:
    result = x.copy()
    for each in _diagonals(x.shape, k, align):
        steps = xp.arange(each.length)
        result[..., *each.in_matrix(steps)] = packed[..., *each.in_packed(steps)]
    return result


def _copied(target: Field, into: Rule, source: Field, out_of: Rule, shape: Sequence[int]) -> Field:
    return fields.patched(
        target,
        shape,
        lambda at: (*at[:-1], *into(at[-1])),
        lambda at: source[(*at[:-1], *out_of(at[-1]))],
    )


def _lower_diag_part(out: Any, x: Field, padding: Field, *, k: _Band, align: str) -> Field:
    packed = fields.broadcast(padding, out.dims)
    for each in _diagonals(x.shape, k, align):
        packed = _copied(packed, each.in_packed, x, each.in_matrix, (*x.shape[:-2], each.length))
    return packed


def _lower_set_diag(out: Spec, x: Field, packed: Field, *, k: _Band, align: str) -> Field:
    for each in _diagonals(x.shape, k, align):
        x = _copied(x, each.in_matrix, packed, each.in_packed, (*x.shape[:-2], each.length))
    return x


def _infer_diag_part(x: Typed, padding: Typed, *, k: _Band, align: str) -> Spec:
    require_scalar(padding_value=padding)
    return Spec(_packed_dims(x.dims, k), require_dtype(ANY, x, padding))


def _infer_set_diag(x: Typed, packed: Typed, *, k: _Band, align: str) -> Spec:
    shapes.merge(_packed_dims(x.dims, k), packed.dims)
    return Spec(x.dims, require_dtype(ANY, x, packed))


def _batch_diag_part(op: Op, inputs: Any, batched: Any, size: Any, **attrs: Any) -> Any:
    return NotImplemented if batched[1] else apply(op, *inputs, **attrs)


DIAG_PART: Op = Op(
    "MatrixDiagPartV3",
    impl=_diag_part,
    infer=_infer_diag_part,
    gradient=(lambda g, x_shape, attrs: set_diag(zeros(x_shape, g.dtype), g, **attrs), None),
    lower=_lower_diag_part,
    batch=_batch_diag_part,
    attributes={"k": Kind.INTS, "align": Kind.TEXT},
)
SET_DIAG: Op = Op(
    "MatrixSetDiagV3",
    impl=_set_diag,
    infer=_infer_set_diag,
    gradient=(
        lambda g, packed_shape, attrs: set_diag(g, zeros(packed_shape, g.dtype), **attrs),
        lambda g, attrs: diag_part(g, **attrs),
    ),
    lower=_lower_set_diag,
    batch=same_op(),
    attributes={"k": Kind.INTS, "align": Kind.TEXT},
)


def _band(k: Any, align: str) -> dict[str, Any]:
    band = single_axis(k)
    band = (band, band) if type(band) is int else band
    if not isinstance(band, tuple) or len(band) != 2 or band[0] > band[1]:
        raise locate(ShapeError(f"k must be a known integer or a rising pair, got {k}."))
    if align not in _ALIGNMENTS:
        raise locate(InvalidArgumentError(f"align must be one of {_ALIGNMENTS}, got {align!r}."))
    return {"k": band, "align": align}


def _padding(value: TensorLike, dtype: DType) -> Tensor:
    return zero_of(dtype) if type(value) is int and not value else convert(value, dtype)


def diag_part(
    input: TensorLike,
    name: str | None = "diag_part",
    k: Any = 0,
    padding_value: TensorLike = 0,
    align: str = "RIGHT_LEFT",
) -> Tensor:
    """Diagonal `k` of each matrix; for a pair, those from the highest to the lowest, as rows."""
    x = convert(input)
    return apply(DIAG_PART, x, _padding(padding_value, x.dtype), name=name, **_band(k, align))


def set_diag(
    input: TensorLike,
    diagonal: TensorLike,
    name: str | None = "set_diag",
    k: Any = 0,
    align: str = "RIGHT_LEFT",
) -> Tensor:
    """The matrices, with what `diag_part` would pick replaced."""
    return apply(SET_DIAG, *convert_pair(input, diagonal), name=name, **_band(k, align))


def diag(
    diagonal: TensorLike,
    name: str | None = "diag",
    k: Any = 0,
    num_rows: Any = -1,
    num_cols: Any = -1,
    padding_value: TensorLike = 0,
    align: str = "RIGHT_LEFT",
) -> Tensor:
    """Matrices with these diagonals. They are square unless a size is given."""
    packed, (low, high) = convert(diagonal), _band(k, align)["k"]
    if packed.dims is not None and len(packed.dims) < 1 + (low < high):
        raise locate(ShapeError(f"shape {show(packed.dims)} has too few axes."), "diag")
    sizes: Any = shape(packed) if packed.dims is None else sizes_of(packed)
    given = [as_attribute(num_rows), as_attribute(num_cols)]
    is_open = [type(n) is int and n == -1 for n in given]
    margins = [max(-high, low, 0)] * 2 if all(is_open) else [max(-high, 0), max(low, 0)]
    matrix = [sizes[-1] + margins[a] if is_open[a] else given[a] for a in range(2)]
    batch = sizes[: -1 - (low < high)]
    full = concat([batch, matrix], 0) if packed.dims is None else batch + matrix
    return set_diag(fill(full, _padding(padding_value, packed.dtype)), packed, name, k, align)


def tensor_diag(diagonal: TensorLike, name: str | None = None) -> Tensor:
    """The tensor of twice the rank with `out[i, j, ..., i, j, ...] = diagonal[i, j, ...]`."""
    x = convert(diagonal)
    return reshape(diag(reshape(x, [-1])), sizes_of(x) * 2, name)


def tensor_diag_part(input: TensorLike, name: str | None = None) -> Tensor:
    """The inverse of `tensor_diag`."""
    x = convert(input)
    half = sizes_of(x)[: len(x.shape) // 2]
    x = ensure_shape(x, x.shape.as_list()[: len(half)] * 2)
    return reshape(diag_part(reshape(x, [math.prod(half)] * 2)), half, name)


@overridable
def trace(x: TensorLike, name: str | None = None) -> Tensor:
    """The sum of each matrix's main diagonal."""
    return reduce_sum(diag_part(x), -1, name=name or "Trace")


def _diagonal_numbers(rows: Any, columns: Any) -> Tensor:
    down, across = [creation.range(cast(n, dtypes.int32)) for n in (rows, columns)]
    return across - down[:, None]


def band_part(input: TensorLike, num_lower: Any, num_upper: Any, name: str | None = None) -> Tensor:
    """Each matrix, zero beyond so many diagonals below and above the main one. -1 keeps all."""
    x = convert(input)
    require_matrices(x.dims)
    numbers = _diagonal_numbers(length_of(x, -2), length_of(x, -1))
    lower, upper = cast(num_lower, dtypes.int32), cast(num_upper, dtypes.int32)
    is_kept = ((lower < 0) | (numbers >= -lower)) & ((upper < 0) | (numbers <= upper))
    return select(is_kept, x, zero_of(x.dtype), name or "MatrixBandPart")
