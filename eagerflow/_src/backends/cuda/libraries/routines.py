"""What a library call must tell of itself, so that it can be planned, tried and run."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from eagerflow._src.loops import fields
from eagerflow._src.loops import indices as ix
from eagerflow._src.loops.control import Call
from eagerflow._src.loops.expressions import FLOAT32, Expr, Type
from eagerflow._src.loops.fields import Field, Indices

# Of the relative error, in the root mean square. TF32 in place of exact float32 would fail.
TOLERANCES = {"float16": 1e-2, "bfloat16": 3e-2, "float32": 5e-5, "float64": 1e-10, "TF32": 5e-3}
Noise = Callable[[Sequence[int], Type], Field]  # Gives new values from -1 to 1.


class Strided(NamedTuple):
    """An array within a buffer. All is in elements."""

    dtype: Type
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    start: int = 0

    @classmethod
    def dense(cls, dtype: Type, shape: Sequence[int], order: Sequence[int] = ()) -> Strided:
        """With its axes stored in this order, outermost first."""
        strides, stride = [0] * len(shape), 1
        for axis in reversed(order or range(len(shape))):
            strides[axis], stride = stride, stride * shape[axis]
        return cls(dtype, tuple(shape), tuple(strides))

    @classmethod
    def of_view(cls, field: Field) -> tuple[Strided, Field] | None:
        """With the field that holds it; None unless it is a view with plain strides."""
        if not field.is_free or field.body is None or field.body.kind != "read":
            return None
        source, at = field.body.detail
        place = ix.flatten(at, source.shape)
        strides = tuple(map(place.stride, ix.axes_for(field.shape)))
        is_plain = place.is_affine and source.dtype == field.dtype
        return (
            (cls(field.dtype, field.shape, strides, place.constant), source) if is_plain else None
        )

    @property
    def span(self) -> int:
        return (
            self.start + sum(s * (n - 1) for s, n in zip(self.strides, self.shape, strict=True)) + 1
        )

    @property
    def first_byte(self) -> int:
        return self.start * self.dtype.itemsize

    def within(self, buffer: Field) -> Field:
        def place(at: Indices) -> Any:
            return sum((i * s for i, s in zip(at, self.strides, strict=True)), self.start)

        return fields.view(
            buffer, self.shape, lambda at: ix.unflatten(ix.of(place(at)), buffer.shape)
        )


class Prepared(NamedTuple):
    workspace: int  # In bytes.
    call: Callable[[Sequence[int], int], None]  # Of the buffers' addresses, and a stream.


class Routine(Protocol):
    """A hashable description. Its buffers are its operands, its results and a workspace."""

    @property
    def label(self) -> str: ...

    @property
    def operands(self) -> Sequence[Strided]: ...

    @property
    def tolerance(self) -> float: ...

    def prepared(self, card: Any) -> Prepared:
        """Raises if the library refuses."""

    def samples(self, noise: Noise) -> list[tuple[Field, Field]]:
        """Some of its results, each with what plain kernels make of the same operands."""


def called(routine: Routine, buffers: Sequence[Field], results: Sequence[Strided]) -> list[Field]:
    """The buffers of its results."""
    return Call(routine, buffers, [Field([x.span], x.dtype) for x in results]).results


def corners(field: Field, width: int) -> Field:
    """The first and last few elements along every axis, which is where layouts go wrong."""
    sizes = [(2, width) if n >= 2 * width else (1, n) for n in field.shape]

    def place(at: Indices) -> list[Any]:
        return [at[2 * d] * (n - sizes[d][1]) + at[2 * d + 1] for d, n in enumerate(field.shape)]

    return fields.view(field, [n for pair in sizes for n in pair], place)


def plain_product(a: Field, b: Field) -> Field:
    """Of stacks of matrices, as a reduction that no library and no tensor core takes."""

    def term(at: Indices, k: Indices) -> Expr:
        return a[(*at[:-1], k[0])] * b[(*at[:-2], k[0], at[-1])]

    return fields.fold("add", (*a.shape[:-1], b.shape[-1]), a.shape[-1:], term, a.dtype)


@dataclass(frozen=True)
class _TensorCores:
    """No call, but the instruction that generated products rest on. It is tried likewise."""

    label = "the tensor-core kernel"
    operands = ()
    tolerance = TOLERANCES["float32"]

    def prepared(self, card: Any) -> Prepared:
        return Prepared(0, lambda addresses, stream: None)

    def samples(self, noise: Noise) -> list[tuple[Field, Field]]:
        a, b = noise((44, 76), FLOAT32), noise((76, 36), FLOAT32)
        made = fields.contract(
            (44, 36), [76], lambda at, k: (a[at[0], k[0]], b[k[0], at[1]]), FLOAT32
        )
        return [(made, plain_product(a, b))]


TENSOR_CORES = _TensorCores()
