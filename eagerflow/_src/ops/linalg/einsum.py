"""Einstein summation and `tensordot`, as transposes and matrix products."""

from __future__ import annotations

import functools
import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from eagerflow._src.core import shapes
from eagerflow._src.core.convert import as_attribute, convert_all, convert_pair
from eagerflow._src.core.errors import ShapeError, locate
from eagerflow._src.core.shapes import Dims, positive_axis, show
from eagerflow._src.core.tensor import Tensor, TensorLike
from eagerflow._src.ops.arrays.conversion import identity, is_tensor
from eagerflow._src.ops.arrays.shaping import ensure_shape, reshape
from eagerflow._src.ops.arrays.transposing import permute
from eagerflow._src.ops.batch_rules import sizes_of
from eagerflow._src.ops.linalg.diagonals import diag_part
from eagerflow._src.ops.linalg.matmul import matmul
from eagerflow._src.ops.math.reductions import reduce_sum

_TERM = r"[^\s,.>-]*(?:\.\.\.)?[^\s,.>-]*"
_EQUATION = re.compile(rf"({_TERM}(?:,{_TERM})*)(?:->({_TERM}))?")
_FIRST_ELLIPSIS_LABEL = 0xE000  # Private-use characters name the axes that "..." stands for.
_GUESSED_SIZE = 32  # Stands for an unknown size when the order of products is chosen.


class _Term(NamedTuple):
    """A tensor, with a character for each axis."""

    tensor: Tensor
    labels: str


def _ellipsis(count: int) -> str:
    return "".join(chr(_FIRST_ELLIPSIS_LABEL + n) for n in reversed(range(count)))


def _spelled_out(term: str, dims: Dims) -> str:
    named = len(term.replace("...", ""))
    if dims is None and "..." in term:
        raise ShapeError(f"an operand with '...' needs a known rank, in {term!r}.")
    if dims is not None and (len(dims) < named if "..." in term else len(dims) != named):
        raise ShapeError(f"{term!r} does not label the axes of shape {show(dims)}.")
    return term.replace("...", _ellipsis(len(dims or ()) - named))


def _label_sizes(terms: Sequence[str], all_dims: Sequence[Dims]) -> dict[str, int]:
    sizes: dict[str, int] = {}
    for term, dims in zip(terms, all_dims, strict=True):
        for label, size in zip(term, dims or (), strict=False):
            broadcasts = size == 1 and ord(label) >= _FIRST_ELLIPSIS_LABEL
            if size is not None and not broadcasts and sizes.setdefault(label, size) != size:
                shown = label if ord(label) < _FIRST_ELLIPSIS_LABEL else "..."
                raise ShapeError(f"axis {shown!r} has sizes {sizes[label]} and {size}.")
    return sizes


@functools.lru_cache(maxsize=1024)
def _plan(
    equation: str, all_dims: tuple[Dims, ...], optimize: str
) -> tuple[list[str], str, list[tuple[int, ...]]]:
    """The labels of each operand and of the result, and which operands to multiply in turn."""
    parsed = _EQUATION.fullmatch("".join(equation.split()))
    if parsed is None or parsed[1].count(",") + 1 != len(all_dims):
        raise ShapeError(f"{equation!r} is not an equation for {len(all_dims)} operands.")
    terms = list(map(_spelled_out, parsed[1].split(","), all_dims))
    uses = Counter("".join(terms))
    batch = _ellipsis(sum(ord(label) >= _FIRST_ELLIPSIS_LABEL for label in uses))
    lone = sorted(label for label, count in uses.items() if count == 1 and label not in batch)
    result = batch + "".join(lone) if parsed[2] is None else parsed[2].replace("...", batch)
    if len(set(result)) < len(result) or not set(batch) <= set(result) <= set(uses):
        raise ShapeError(
            f"the result of {equation!r} must keep '...', and name only operands' axes, once each."
        )
    sizes = _label_sizes(terms, all_dims)
    if len(terms) <= 2:
        return terms, result, [(0, 1)] * (len(terms) - 1)
    import opt_einsum

    guesses = [tuple(sizes.get(label, _GUESSED_SIZE) for label in term) for term in terms]
    path, _ = opt_einsum.contract_path(
        f"{','.join(terms)}->{result}", *guesses, shapes=True, optimize=optimize
    )
    return terms, result, list(path)


def _arranged(term: _Term, labels: str) -> Tensor:
    if labels == term.labels:
        return term.tensor
    return permute(term.tensor, [term.labels.index(label) for label in labels])


def _simplified(term: _Term, wanted: str) -> _Term:
    """With diagonals taken where a label repeats, and summed over the labels not wanted."""
    tensor, labels = term
    while len(set(labels)) < len(labels):
        label = next(label for label in labels if labels.count(label) > 1)
        pair = [axis for axis, each in enumerate(labels) if each == label][:2]
        rest = [axis for axis in range(len(labels)) if axis not in pair]
        tensor = diag_part(permute(tensor, rest + pair))
        labels = labels.replace(label, "", 2) + label
    if unwanted := [axis for axis, label in enumerate(labels) if label not in wanted]:
        tensor = reduce_sum(tensor, unwanted)
    return _Term(tensor, "".join(label for label in labels if label in wanted))


def _as_matrices(term: _Term, batch: str, rows: str, columns: str) -> Tensor:
    tensor = _arranged(term, batch + rows + columns)
    if len(rows) == len(columns) == 1:
        return tensor
    sizes, start = sizes_of(tensor), len(batch)
    groups = sizes[start : start + len(rows)], sizes[start + len(rows) :]
    return reshape(tensor, [*sizes[:start], *map(math.prod, groups)])


def _product(a: _Term, b: _Term, wanted: str) -> _Term:
    a, b = _simplified(a, wanted + b.labels), _simplified(b, wanted + a.labels)
    batch = "".join(label for label in a.labels if label in b.labels and label in wanted)
    inner = "".join(label for label in a.labels if label not in wanted)
    rows = "".join(label for label in a.labels if label not in b.labels)
    columns = "".join(label for label in b.labels if label not in a.labels)
    product = matmul(_as_matrices(a, batch, rows, inner), _as_matrices(b, batch, inner, columns))
    if not len(rows) == len(columns) == 1:
        sizes = dict(zip(a.labels + b.labels, sizes_of(a.tensor) + sizes_of(b.tensor), strict=True))
        product = reshape(
            product, [*sizes_of(product)[:-2], *[sizes[label] for label in rows + columns]]
        )
    return _Term(product, batch + rows + columns)


def einsum(
    equation: str, *inputs: TensorLike, optimize: str = "greedy", name: str | None = None
) -> Tensor:
    """The sum of products that an equation such as "ij,jk->ik" describes.

    `optimize` names the method of opt-einsum that orders the products of three or more operands.
    """
    tensors = convert_all(inputs)
    try:
        labels, result, path = _plan(equation, tuple(t.dims for t in tensors), optimize)
    except ShapeError as error:
        raise locate(error, "einsum") from None
    terms = [
        _Term(ensure_shape(t, [None] * len(each)) if t.dims is None else t, each)
        for t, each in zip(tensors, labels, strict=True)
    ]
    for step in path:
        total, *others = [terms[place] for place in step]
        terms = [term for place, term in enumerate(terms) if place not in step]
        while others:
            factor = others.pop()
            total = _product(total, factor, result + "".join(t.labels for t in terms + others))
        terms.append(total)
    return identity(_arranged(_simplified(terms[0], result), result), name or "einsum")


def tensordot(a: TensorLike, b: TensorLike, axes: Any, name: str | None = None) -> Tensor:
    """Sums of products over the last `axes` of `a` and the first of `b`, or over listed pairs."""
    a, b = convert_pair(a, b)
    axes = (
        [as_attribute(part) for part in axes]
        if isinstance(axes, list | tuple)
        else as_attribute(axes)
    )
    if type(axes) is int and axes >= 0:
        axes = tuple(range(-axes, 0)), tuple(range(axes))
    if (
        a.dims is None
        or b.dims is None
        or not isinstance(axes, list | tuple)
        or any(map(is_tensor, axes))
    ):
        raise locate(
            ShapeError(f"needs known ranks, and a count or known axes; got {axes}."), "tensordot"
        )
    paired = [np.atleast_1d(part).tolist() for part in axes]
    if len(paired) != 2 or len(paired[0]) != len(paired[1]):
        raise locate(ShapeError(f"axes must be two lists of one length, got {axes}."), "tensordot")
    labels = [chr(0x100 + n) for n in range(len(a.dims) + len(b.dims))]
    left, right = labels[: len(a.dims)], labels[len(a.dims) :]
    for first, second in zip(*paired, strict=True):
        first, second = positive_axis(first, len(left)), positive_axis(second, len(right))
        if not shapes.compatible((a.dims[first],), (b.dims[second],)):
            raise locate(
                ShapeError(f"axes {axes} of {show(a.dims)} and {show(b.dims)} differ."), "tensordot"
            )
        right[second] = left[first]
    # The result's axes are those with a label of their own, in the order of the labels.
    return einsum(f"{''.join(left)},{''.join(right)}", a, b, name=name or "Tensordot")
