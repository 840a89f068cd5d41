"""`LinearOperator`: what every operator can do, by default through its dense matrix."""

from __future__ import annotations

import functools
import importlib
import operator
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import numpy as np

from eagerflow._src.core import dtypes, nest, shapes
from eagerflow._src.core.convert import convert
from eagerflow._src.core.dtypes import as_dtype
from eagerflow._src.core.module import Module
from eagerflow._src.core.overrides import overrides
from eagerflow._src.core.tensor import Tensor
from eagerflow._src.core.tensor_shape import TensorShape, as_dims
from eagerflow._src.ops.arrays.broadcasting import broadcast_to
from eagerflow._src.ops.arrays.conversion import cast, constant, convert_to_tensor, get_static_value
from eagerflow._src.ops.arrays.creation import eye
from eagerflow._src.ops.arrays.grids import broadcast_dynamic_shape
from eagerflow._src.ops.arrays.joining import concat, stack
from eagerflow._src.ops.arrays.shaping import shape, size
from eagerflow._src.ops.composites.specs import CompositeTensor
from eagerflow._src.ops.debugging.checks import require
from eagerflow._src.ops.linalg import decompositions, diagonals, products, solving
from eagerflow._src.ops.linalg.matmul import matmul
from eagerflow._src.ops.linalg.operators.hints import HINTS, implied
from eagerflow._src.ops.linalg.operators.sizes import in_one_batch, size_at, sizes_in
from eagerflow._src.ops.linalg.operators.spec import LinearOperatorSpec, arguments_of
from eagerflow._src.ops.math.arithmetic import maximum
from eagerflow._src.ops.math.complex_numbers import real
from eagerflow._src.ops.math.exponentials import log
from eagerflow._src.ops.math.logic import equal
from eagerflow._src.ops.math.reductions import reduce_max, reduce_min, reduce_sum


def _algebra() -> Any:
    return importlib.import_module(f"{__package__}.algebra")  # It is made of the subclasses.


def flipped(x: Any, is_adjoint: bool) -> Any:
    return products.adjoint(x) if is_adjoint else x


class LinearOperator(Module, CompositeTensor):
    """A batch of matrices. The `is_` arguments are promises, which are not checked.

    A subclass defines `_shape` and `_matmul`, and `_shape_tensor` if its shape may be unknown.
    """

    _TF_MODULE_IGNORED_PROPERTIES = frozenset({"_parameters"})
    __array_ufunc__ = None  # So that an array on the left leaves `@` to this class.
    # For each argument with batch axes, how many axes follow them.
    _experimental_parameter_ndims_to_matrix_ndims: ClassVar[Any] = {}

    def __init__(
        self,
        dtype: Any,
        graph_parents: Any = None,
        is_non_singular: bool | None = None,
        is_self_adjoint: bool | None = None,
        is_positive_definite: bool | None = None,
        is_square: bool | None = None,
        name: str | None = None,
        parameters: Mapping[str, Any] | None = None,
    ) -> None:
        if is_positive_definite:
            is_non_singular = implied(
                is_non_singular, True, "A positive definite matrix is always non-singular."
            )
        if is_non_singular or is_self_adjoint:
            is_square = implied(
                is_square, True, "A non-singular or self-adjoint matrix is always square."
            )
        self._dtype = None if dtype is None else as_dtype(dtype)
        self._is_non_singular, self._is_self_adjoint = is_non_singular, is_self_adjoint
        self._is_positive_definite, self._is_square = is_positive_definite, is_square
        self._parameters = dict(parameters or {})
        self._name = name or type(self).__name__
        self._scope = f"{self._name}/"

    def _start(self, dtype: Any, options: dict[str, Any], **arguments: Any) -> None:
        """For the built-in operators, whose `options` are the hints and the name."""
        vars(self).update({f"_{name}": value for name, value in arguments.items()})
        given: dict[str, Any] = dict.fromkeys(HINTS) | {"name": type(self).__name__} | options
        LinearOperator.__init__(self, dtype, **given, parameters=arguments | given)

    dtype = property(operator.attrgetter("_dtype"))
    is_non_singular = property(operator.attrgetter("_is_non_singular"))
    is_self_adjoint = property(operator.attrgetter("_is_self_adjoint"))
    is_positive_definite = property(operator.attrgetter("_is_positive_definite"))

    @property
    def is_square(self) -> bool | None:
        rows, columns = self.shape.with_rank_at_least(2)[-2:].with_rank(2).as_list()
        return self._is_square if None in (rows, columns) else rows == columns

    @property
    def parameters(self) -> dict[str, Any]:
        """The constructor's arguments."""
        return dict(self._parameters)

    @property
    def _type_spec(self) -> LinearOperatorSpec:
        return LinearOperatorSpec.from_operator(self)

    def _convert_variables_to_tensors(self) -> Any:
        return nest.map_structure(convert_to_tensor, self, expand_composites=True)

    def _sides(self) -> tuple[Any, Any]:
        """The numbers of rows and columns."""
        raise NotImplementedError(f"{type(self).__name__} must define _shape and _shape_tensor")

    def _batched(self) -> list[tuple[Any, int]]:
        """What has batch axes, each with the number of axes that follow them."""
        ranks = self._experimental_parameter_ndims_to_matrix_ndims
        pairs = [
            (x, rank) for name, rank in ranks.items() for x in nest.flatten(self._parameters[name])
        ]
        return [(x, 2 if isinstance(x, LinearOperator) else n) for x, n in pairs if x is not None]

    def _shape(self) -> TensorShape:
        batches: list[Any] = [as_dims(x.shape[: -rank or None]) for x, rank in self._batched()]
        batch = TensorShape(functools.reduce(shapes.broadcast, [(), *batches]))
        return batch.concatenate([get_static_value(size) for size in self._sides()])

    def _shape_tensor(self) -> Any:
        batches = [sizes_in(x)[: -rank or None] for x, rank in self._batched()]
        sides = stack([cast(size, dtypes.int32) for size in self._sides()])
        return concat([functools.reduce(broadcast_dynamic_shape, batches, sides[:0]), sides], 0)

    @property
    def shape(self) -> TensorShape:
        return self._shape()

    @property
    def batch_shape(self) -> Any:
        return self.shape[:-2]

    @property
    def tensor_rank(self) -> int | None:
        return self.shape.rank

    @property
    def range_dimension(self) -> Any:
        return self.shape[-2]

    @property
    def domain_dimension(self) -> Any:
        return self.shape[-1]

    def shape_tensor(self, name: str | None = None) -> Any:
        if (static := self.shape).is_fully_defined():
            return constant(static.as_list(), dtypes.int32)
        return self._shape_tensor()

    def batch_shape_tensor(self, name: str | None = None) -> Any:
        static = self.batch_shape
        return (
            constant(static.as_list(), dtypes.int32)
            if static.is_fully_defined()
            else self.shape_tensor()[:-2]
        )

    def tensor_rank_tensor(self, name: str | None = None) -> Tensor:
        return size(self.shape_tensor())

    def range_dimension_tensor(self, name: str | None = None) -> Tensor:
        return convert_to_tensor(size_at(self, -2))

    def domain_dimension_tensor(self, name: str | None = None) -> Tensor:
        return convert_to_tensor(size_at(self, -1))

    def _operand(self, x: Any, own_axis: int, axis: int) -> Any:
        """`x` as a tensor, whose size on `axis` must be this operator's on `own_axis`."""
        x = x if isinstance(x, LinearOperator) else convert(x, None, self.dtype)
        if x.dtype != self.dtype:
            raise TypeError(f"expected an argument of dtype {self.dtype.name}, got {x.dtype.name}")
        mine, theirs = self.shape[own_axis:][:1], x.shape[axis:][:1]
        if not mine.is_compatible_with(theirs):
            raise ValueError(
                f"the operator's shape, {self.shape}, is not compatible with {x.shape}"
            )
        return x

    def _require_square(self, action: str) -> None:
        if self.is_square is False:
            raise NotImplementedError(f"an operator that is not square has no {action}")

    def matmul(
        self, x: Any, adjoint: bool = False, adjoint_arg: bool = False, name: str | None = None
    ) -> Any:
        """`self @ x`, with either replaced by its adjoint. An operator gives an operator."""
        x = self._operand(x, -2 if adjoint else -1, -1 if adjoint_arg else -2)
        if isinstance(x, LinearOperator):
            return _algebra().product(self.H if adjoint else self, x.H if adjoint_arg else x)
        return self._matmul(x, adjoint=adjoint, adjoint_arg=adjoint_arg)

    def matvec(self, x: Any, adjoint: bool = False, name: str | None = None) -> Any:
        """`matmul` of a batch of vectors."""
        return self._matvec(self._operand(x, -2 if adjoint else -1, -1), adjoint=adjoint)

    def solve(
        self, rhs: Any, adjoint: bool = False, adjoint_arg: bool = False, name: str | None = None
    ) -> Any:
        """The `x` with `self @ x == rhs`, with either operand replaced by its adjoint."""
        self._require_square("exact solution")
        if self.is_non_singular is False:
            raise NotImplementedError("an operator that is singular has no exact solution")
        rhs = self._operand(rhs, -1 if adjoint else -2, -1 if adjoint_arg else -2)
        if isinstance(rhs, LinearOperator):
            return self.inverse().matmul(rhs, adjoint, adjoint_arg)
        return self._solve(rhs, adjoint=adjoint, adjoint_arg=adjoint_arg)

    def solvevec(self, rhs: Any, adjoint: bool = False, name: str | None = None) -> Any:
        """`solve` for a batch of vectors."""
        return self._solvevec(self._operand(rhs, -1 if adjoint else -2, -1), adjoint=adjoint)

    def determinant(self, name: str | None = None) -> Any:
        self._require_square("determinant")
        return self._determinant()

    def log_abs_determinant(self, name: str | None = None) -> Any:
        self._require_square("determinant")
        return self._log_abs_determinant()

    def to_dense(self, name: str | None = None) -> Any:
        dense = convert(self._to_dense())
        dense.set_shape(self.shape)
        return dense

    def diag_part(self, name: str | None = None) -> Any:
        return self._diag_part()

    def trace(self, name: str | None = None) -> Any:
        return self._trace()

    def add_to_tensor(self, x: Any, name: str | None = None) -> Any:
        return self._add_to_tensor(convert(x, self.dtype))

    def eigvals(self, name: str | None = None) -> Any:
        """The eigenvalues of a self-adjoint operator, in any order."""
        if not self.is_self_adjoint:
            raise NotImplementedError("eigvals needs an operator with is_self_adjoint=True")
        return self._eigvals()

    def cond(self, name: str | None = None) -> Any:
        """The condition number."""
        return self._cond()

    def adjoint(self, name: str | None = None) -> Any:
        return self if self.is_self_adjoint else _algebra().adjoint_of(self)

    @property
    def H(self) -> Any:
        return self.adjoint()

    def inverse(self, name: str | None = None) -> Any:
        if self.is_square is False or self.is_non_singular is False:
            raise ValueError("cannot invert an operator that is singular or not square")
        return _algebra().inverse_of(self)

    def cholesky(self, name: str | None = None) -> Any:
        """The lower triangular `L` with `L @ L.H == self`."""
        if not self._can_use_cholesky():
            raise ValueError("cholesky needs is_self_adjoint=True and is_positive_definite=True")
        return _algebra().cholesky_of(self)

    def assert_non_singular(self, name: str | None = None) -> Any:
        return self._assert_non_singular()

    def assert_positive_definite(self, name: str | None = None) -> Any:
        return self._assert_positive_definite()

    def assert_self_adjoint(self, name: str | None = None) -> Any:
        return self._assert_self_adjoint()

    def __matmul__(self, other: Any) -> Any:
        return self.matmul(other)

    def __rmatmul__(self, other: Any) -> Any:
        return products.adjoint(self.matmul(other, adjoint=True, adjoint_arg=True))

    def __getitem__(self, key: Any) -> Any:
        """Indexes the batch axes."""
        if not self._experimental_parameter_ndims_to_matrix_ndims:
            raise NotImplementedError(f"a {type(self).__name__} cannot be sliced")
        key, batch = key if isinstance(key, tuple) else (key,), self.batch_shape_tensor()

        def sliced(x: Any, rank: int) -> Any:
            if isinstance(x, LinearOperator):
                return x._broadcast(batch)[key]
            return _spread(x, batch, rank)[*key, *[slice(None)] * rank]

        return self._with_batched(sliced)

    __iter__ = None

    def _broadcast(self, batch: Any) -> Any:
        return self._with_batched(
            lambda x, rank: (
                x._broadcast(batch) if isinstance(x, LinearOperator) else _spread(x, batch, rank)
            )
        )

    def _with_batched(self, change: Callable[..., Any]) -> Any:
        arguments = arguments_of(self)
        for name, rank in self._experimental_parameter_ndims_to_matrix_ndims.items():
            if arguments[name] is not None:
                arguments[name] = nest.map_structure(
                    functools.partial(change, rank=rank), arguments[name]
                )
        return type(self)(**arguments)

    # A subclass overrides those of the following that its structure makes cheaper.

    def _can_use_cholesky(self) -> bool:
        return bool(self.is_self_adjoint and self.is_positive_definite)

    def _matmul(self, x: Any, adjoint: bool = False, adjoint_arg: bool = False) -> Any:
        return self._times(flipped(x, adjoint_arg), adjoint)

    def _times(self, x: Any, adjoint: bool) -> Any:
        if type(self)._to_dense is LinearOperator._to_dense:
            raise NotImplementedError(f"{type(self).__name__} must define _matmul")
        return matmul(self.to_dense(), x, adjoint_a=adjoint)

    def _matvec(self, x: Any, adjoint: bool = False) -> Any:
        return self.matmul(x[..., None], adjoint)[..., 0]

    def _solve(self, rhs: Any, adjoint: bool = False, adjoint_arg: bool = False) -> Any:
        return self._over(flipped(rhs, adjoint_arg), adjoint)

    def _over(self, rhs: Any, adjoint: bool) -> Any:
        dense, rhs = in_one_batch([self.to_dense(), rhs])
        if self._can_use_cholesky():
            return solving.cholesky_solve(solving.cholesky(dense), rhs)
        return solving.solve(dense, rhs, adjoint)

    def _solvevec(self, rhs: Any, adjoint: bool = False) -> Any:
        return self.solve(rhs[..., None], adjoint)[..., 0]

    def _to_dense(self) -> Any:
        return self.matmul(eye(size_at(self, -1), None, self.batch_shape_tensor(), self.dtype))

    def _determinant(self) -> Any:
        return solving.det(self.to_dense())

    def _log_abs_determinant(self) -> Any:
        if self._can_use_cholesky():
            return 2 * reduce_sum(log(diagonals.diag_part(solving.cholesky(self.to_dense()))), -1)
        return solving.slogdet(self.to_dense())[1]

    def _diag_part(self) -> Any:
        return diagonals.diag_part(self.to_dense())

    def _trace(self) -> Any:
        return reduce_sum(self.diag_part(), -1)

    def _add_to_tensor(self, x: Any) -> Any:
        return self.to_dense() + x

    def _eigvals(self) -> Any:
        return decompositions.eigvalsh(self.to_dense())

    def _singular_values(self) -> Any:
        return decompositions.svd(self.to_dense(), compute_uv=False)

    def _cond(self) -> Any:
        values = self._singular_values()
        return reduce_max(values, -1) / reduce_min(values, -1)

    def _assert_non_singular(self) -> Any:
        precision = np.finfo(self.dtype.real_dtype.numpy).eps
        count = cast(maximum(size_at(self, -1), 100), self.dtype.real_dtype)
        return require(self.cond() * count * precision < 1, "Singular operator, up to precision.")

    def _assert_positive_definite(self) -> Any:
        dense = self.to_dense()
        values = real(decompositions.eigvalsh(dense + products.adjoint(dense)))
        return require(values > 0, "The operator is not positive definite.")

    def _assert_self_adjoint(self) -> Any:
        dense = self.to_dense()
        return require(equal(dense, products.adjoint(dense)), "The operator is not self-adjoint.")


def _spread(x: Any, batch: Any, rank: int) -> Any:
    return broadcast_to(x, concat([batch, shape(x)[len(x.shape) - rank :]], 0))


@overrides(LinearOperator, matmul)
def _matmul(
    a: Any, b: Any, transpose_a: bool, transpose_b: bool, adjoint_a: bool, adjoint_b: bool
) -> Any:
    if (transpose_a or transpose_b) and a.dtype.is_complex:
        raise ValueError("a complex operator has an adjoint, but no transpose")
    if not isinstance(a, LinearOperator):
        return flipped(a, transpose_a or adjoint_a) @ (b.H if transpose_b or adjoint_b else b)
    return a.matmul(b, transpose_a or adjoint_a, transpose_b or adjoint_b)


_for_operators = functools.partial(overrides, LinearOperator)
_for_operators(products.adjoint)(lambda x, name: x.H)
_for_operators(solving.cholesky)(lambda x, name: x.cholesky())
_for_operators(solving.inv)(lambda x, adjoint, name: (x.H if adjoint else x).inverse())
_for_operators(solving.det)(lambda x, name: x.determinant())
_for_operators(diagonals.trace)(lambda x, name: x.trace())
_for_operators(solving.solve)(lambda matrix, rhs, adjoint, name: matrix.solve(rhs, adjoint))
