"""Joins the many short products in the gradient of an unrolled net's weights."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from eagerflow._src.autodiff.rules import Application
from eagerflow._src.core.settings import settings
from eagerflow._src.core.tensor import Tensor
from eagerflow._src.ops.arrays.joining import concat
from eagerflow._src.ops.linalg.matmul import MATMUL, matmul
from eagerflow._src.ops.math.arithmetic import conj

_LEAST_USES = 4
_FEW_ROWS = 64
_ENOUGH_ROWS = 1024


def _is_short_product(use: Application) -> bool:
    """Whether it is `inputs @ weights`, for a matrix of a few inputs."""
    dims = [operand.dims for operand in use.inputs]
    if any(use.attrs.values()) or any(each is None or len(each) != 2 for each in dims):
        return False
    return dims[0][0] is not None and dims[0][0] <= _FEW_ROWS


class SharedWeights:
    """Holds back the inputs and cotangents of the products by weights that many of them use."""

    def __init__(self, path: Iterable[tuple[Application, tuple[bool, ...]]]) -> None:
        products = (use for use, needed in path if use.op is MATMUL and needed[1])
        # While ops are inspected, each product's gradient is checked on its own.
        uses = Counter(use.inputs[1].uid for use in products if settings.inspector is None)
        self._shared = {uid for uid, count in uses.items() if count >= _LEAST_USES}
        self.held: dict[int, list[tuple[Any, Tensor]]] = {}

    def wants(self, use: Application) -> bool:
        return use.op is MATMUL and use.inputs[1].uid in self._shared and _is_short_product(use)

    def hold(self, use: Application, g: Tensor) -> Iterator[tuple[int, Tensor]]:
        """Gives the weights' uid and a cotangent, once enough is held."""
        inputs, weights = use.inputs
        pairs = self.held.setdefault(weights.uid, [])
        pairs.append((inputs, g))
        if sum(rows.dims[0] for rows, _ in pairs) >= _ENOUGH_ROWS:
            yield from self.release([weights.uid])

    def release(self, uids: Iterable[int]) -> Iterator[tuple[int, Tensor]]:
        for uid in uids:
            if pairs := self.held.pop(uid, None):
                inputs, g = (concat(parts, 0) for parts in zip(*pairs, strict=True))
                yield uid, matmul(conj(inputs), g, transpose_a=True)
