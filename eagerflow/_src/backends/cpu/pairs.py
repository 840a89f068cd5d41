"""Products of bfloat16, two terms at a time, for CPUs with instructions that do that.

Neighbouring terms share a 32-bit word, which is moved and packed as if it were a float32.
"""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from eagerflow._src.backends.cpu import jit
from eagerflow._src.backends.cpu.builder import Value, vector_of
from eagerflow._src.compiler.kernels import Kernel
from eagerflow._src.core.dtypes import OF_NUMPY, bfloat16
from eagerflow._src.loops import indices as ix
from eagerflow._src.loops.expressions import FLOAT32, Expr, rewrite
from eagerflow._src.loops.extents import exact_quotient, same
from eagerflow._src.loops.indices import Index

_WORD = np.dtype(np.uint32)


def add_products(total: Value, a: Value, b: Value) -> Value:
    """`total` plus, in each lane, the two products of its halves. Subnormals count as 0."""
    code, halves = total.code, vector_of("bfloat", 2 * total.width)
    a, b = (code.pure(halves, f"bitcast {x} to {halves}") for x in (a, b))
    name = f"x86.avx512bf16.dpbf16ps.{32 * total.width}"
    return code.call(
        f"llvm.{name if jit.is_x86() else 'aarch64.neon.bfdot.v4f32.v8bf16'}",
        total.type,
        total,
        a,
        b,
    )


def in_pairs(kernel: Kernel) -> Kernel | None:
    """The contraction over words, if it is one of bfloat16 with an even number of terms."""
    anchor, types = kernel.anchor, list(kernel.buffer_types)
    assert anchor is not None
    is_narrow = all(
        x.kind == "load" and OF_NUMPY[types[x.detail[0]]] is bfloat16 for x in anchor.args
    )
    if not is_narrow or any(x.args for x in anchor.args):
        return None
    for cut in reversed(kernel.inner_axes):
        if (half := exact_quotient(cut.extent, 2)) is not None and not same(half, 1):
            break
    else:
        return None
    pair = cut._replace(extent=half)
    inner = tuple(pair if axis is cut else axis for axis in kernel.inner_axes)

    def term(load: Expr, second: int) -> Index:
        return load.detail[1].substitute({cut: ix.of(pair) * 2 + second})  # type: ignore[no-any-return]

    def in_words(load: Expr) -> Index | None:
        """Its index from the buffer's origin, if each pair is a word there."""
        if load not in anchor.args or not same(load.detail[1].stride(cut), 1):
            return None
        index = term(load, 0) - kernel.origins[load.detail[0]]
        halved: list[Any] = [exact_quotient(n, 2) for n in (index.constant, *index.terms.values())]
        if any(n is None for n in halved):
            return None
        return Index(dict(zip(index.terms, halved[1:], strict=True)), halved[0])

    def word(load: Expr) -> Expr:
        number = load.detail[0]
        siblings = [n for n in kernel.nodes if n.kind == "load" and n.detail[0] == number]
        if all(in_words(each) is not None for each in siblings):
            types[number] = FLOAT32
            return Expr("load", FLOAT32, (), (number, in_words(load)))
        low, high = (Expr("load", FLOAT32, (), (number, term(load, n))).view(_WORD) for n in (0, 1))
        return ((low >> 16) | high).view(FLOAT32)

    paired = Expr("contract", FLOAT32, tuple(map(word, anchor.args)), inner)
    new = rewrite(kernel.nodes, lambda node: paired if node.kind == "contract" else node)
    stores = tuple(s._replace(target=new[s.target], value=new[s.value]) for s in kernel.stores)
    changes = {"inner_axes": inner, "buffer_types": tuple(types), "densities": (1.0, 1.0)}
    result = dataclasses.replace(kernel, stores=stores, **changes)  # type: ignore[arg-type]
    # Launches give the same addresses as before.
    olds = zip(kernel.origins, kernel.buffer_types, types, strict=True)
    vars(result)["origins"] = tuple(origin if old == new else 0 for origin, old, new in olds)
    return result
