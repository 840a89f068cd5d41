"""Operators that are laid out in blocks, each of which is an operator."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from eagerflow._src.core.convert import convert
from eagerflow._src.ops.arrays.conversion import is_tensor
from eagerflow._src.ops.arrays.joining import concat, split
from eagerflow._src.ops.linalg.operators.base import flipped
from eagerflow._src.ops.linalg.operators.compound import Several, members_of, shared_hints
from eagerflow._src.ops.linalg.operators.hints import knowing
from eagerflow._src.ops.linalg.operators.sizes import in_one_batch, size_at, with_batch


class _Blocks(Several):
    """Its methods also take a list, with a part for each block, and then give such a list."""

    def _diagonal(self) -> list[Any]:
        raise NotImplementedError

    def _product(self, parts: list[Any], adjoint: bool) -> list[Any]:
        raise NotImplementedError

    def _solution(self, parts: list[Any], adjoint: bool) -> list[Any]:
        raise NotImplementedError

    def _factors(self) -> list[Any] | None:
        return self._diagonal() if all(x.is_square for x in self._diagonal()) else None

    def _sides(self) -> tuple[Any, Any]:
        rows, columns = (sum(size_at(x, axis) for x in self._diagonal()) for axis in (-2, -1))
        return rows, columns

    def _is_split(self, x: Any, rank: int) -> bool:
        if not isinstance(x, list | tuple) or len(x) != len(self._diagonal()):
            return False
        return all(is_tensor(part) or np.ndim(part) >= rank for part in x)

    def _blockwise(self, method: Any, x: Any, adjoint: bool, axis: int) -> Any:
        parts = split(x, [size_at(block, axis) for block in self._diagonal()], -2)
        return concat(in_one_batch(method(parts, adjoint)), -2)

    def _times(self, x: Any, adjoint: bool) -> Any:
        return self._blockwise(self._product, x, adjoint, -2 if adjoint else -1)

    def _over(self, rhs: Any, adjoint: bool) -> Any:
        return self._blockwise(self._solution, rhs, adjoint, -1)

    def _matrices(self, parts: Any, adjoint_arg: bool) -> list[Any]:
        return [flipped(convert(part, None, self.dtype), adjoint_arg) for part in parts]

    def _of_vectors(self, method: Any, parts: Any, adjoint: bool) -> list[Any]:
        columns = [x[..., None] for x in self._matrices(parts, False)]
        return [x[..., 0] for x in method(columns, adjoint)]

    def matmul(
        self, x: Any, adjoint: bool = False, adjoint_arg: bool = False, name: str | None = None
    ) -> Any:
        if self._is_split(x, 2):
            return self._product(self._matrices(x, adjoint_arg), adjoint)
        return super().matmul(x, adjoint, adjoint_arg)

    def solve(
        self, rhs: Any, adjoint: bool = False, adjoint_arg: bool = False, name: str | None = None
    ) -> Any:
        if self._is_split(rhs, 2):
            return self._solution(self._matrices(rhs, adjoint_arg), adjoint)
        return super().solve(rhs, adjoint, adjoint_arg)

    def matvec(self, x: Any, adjoint: bool = False, name: str | None = None) -> Any:
        if self._is_split(x, 1):
            return self._of_vectors(self._product, x, adjoint)
        return super().matvec(x, adjoint)

    def solvevec(self, rhs: Any, adjoint: bool = False, name: str | None = None) -> Any:
        if self._is_split(rhs, 1):
            return self._of_vectors(self._solution, rhs, adjoint)
        return super().solvevec(rhs, adjoint)

    def _diag_part(self) -> Any:
        if self._factors() is None:
            return super()._diag_part()
        whole = concat(in_one_batch([x.diag_part() for x in self._diagonal()], 1), -1)
        return with_batch(whole, self.batch_shape_tensor(), 1)


class LinearOperatorBlockDiag(_Blocks):
    """`operators` along the diagonal, and zero elsewhere."""

    def _diagonal(self) -> list[Any]:
        return list(self.operators)

    def _product(self, parts: list[Any], adjoint: bool) -> list[Any]:
        return [block.matmul(x, adjoint) for block, x in zip(self.operators, parts, strict=True)]

    def _solution(self, parts: list[Any], adjoint: bool) -> list[Any]:
        return [block.solve(x, adjoint) for block, x in zip(self.operators, parts, strict=True)]


class LinearOperatorBlockLowerTriangular(_Blocks):
    """Row `i` of `operators` has that row's first `i + 1` blocks, of which the last is square."""

    def __init__(self, operators: Any, **options: Any) -> None:
        rows = [list(row) for row in operators]
        blocks = members_of(itertools.chain(*rows), type(self).__name__)
        if [*map(len, rows)] != [*range(1, len(rows) + 1)]:
            raise ValueError(f"row i needs i + 1 operators, but the rows have {[*map(len, rows)]}")
        for row in rows:
            row[-1]._operand(row[-1], -1, -2)
            for column, block in enumerate(row):
                row[-1]._operand(block, -1, -2)
                block._operand(rows[column][-1], -1, -2)
        facts = shared_hints([row[-1] for row in rows], "is_non_singular")
        self._start(blocks[0].dtype, knowing(options, is_square=True, **facts), operators=rows)

    def _diagonal(self) -> list[Any]:
        return [row[-1] for row in self.operators]

    def _others(self, i: int, parts: Any, adjoint: bool) -> Any:
        """What the blocks off the diagonal add to part `i`."""
        rows = self.operators
        if adjoint:
            return sum(rows[j][i].matmul(parts[j], True) for j in range(i + 1, len(rows)))
        return sum(rows[i][j].matmul(parts[j]) for j in range(i))

    def _product(self, parts: list[Any], adjoint: bool) -> list[Any]:
        blocks = enumerate(self._diagonal())
        return [x.matmul(parts[i], adjoint) + self._others(i, parts, adjoint) for i, x in blocks]

    def _solution(self, parts: list[Any], adjoint: bool) -> list[Any]:
        found = list(parts)
        for i, block in list(enumerate(self._diagonal()))[:: -1 if adjoint else 1]:
            found[i] = block.solve(parts[i] - self._others(i, found, adjoint), adjoint)
        return found
