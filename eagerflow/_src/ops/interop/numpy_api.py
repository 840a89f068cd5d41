"""`experimental.numpy`: the functions of `numpy_functions.py`, with NumPy's promotion."""

from __future__ import annotations

import builtins
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from eagerflow._src.core import nest
from eagerflow._src.core.convert import as_shape, convert
from eagerflow._src.core.dtypes import DType, as_dtype
from eagerflow._src.core.errors import DTypeError
from eagerflow._src.core.tensor import Operand, Tensor
from eagerflow._src.ops.arrays import creation, grids
from eagerflow._src.ops.arrays.broadcasting import broadcast_to
from eagerflow._src.ops.arrays.conversion import cast, is_tensor
from eagerflow._src.ops.arrays.joining import stack, unstack
from eagerflow._src.ops.arrays.masking import where
from eagerflow._src.ops.arrays.shaping import ensure_shape, reshape, shape_of
from eagerflow._src.ops.composites.extension_types import is_same
from eagerflow._src.ops.interop.numpy_functions import IN_OPS
from eagerflow._src.ops.math import statistics
from eagerflow._src.ops.math.logic import equal
from eagerflow._src.ops.math.reductions import reduce_all

_NUMBERS = (int, float, complex)
# How many leading arguments are arrays that share a dtype, where that is not one.
_PRODUCTS = (np.dot, np.inner, np.outer, np.tensordot, np.kron, np.cross, np.vdot)
_OPERANDS = dict.fromkeys([*_PRODUCTS, np.isclose, np.append, np.polyval], 2) | {np.clip: 3}
_JOINING = (np.concatenate, np.stack, np.hstack, np.vstack, np.dstack)


def _dtype(dtype: Any) -> Any:
    """Python's `float` is 64 bits, as in NumPy."""
    return dtype if dtype is None or isinstance(dtype, DType) else as_dtype(np.dtype(dtype))


def asarray(a: Any, dtype: Any = None) -> Tensor:
    """A tensor, with the dtype that NumPy would choose."""
    if isinstance(a, list | tuple) and builtins.any(map(is_tensor, nest.flatten(a))):
        a = stack(_promoted(a))
    tensor = convert(a if is_tensor(a) else np.asarray(a))
    return tensor if dtype is None else cast(tensor, _dtype(dtype))


def array(val: Any, dtype: Any = None, copy: bool = True, ndmin: int = 0) -> Tensor:
    """As `asarray`. A tensor never changes, so it needs no copy."""
    tensor = asarray(val, dtype)
    return tensor[(None,) * (ndmin - len(tensor.shape))] if ndmin else tensor


def _weak(values: Iterable[Any]) -> list[Any]:
    """Tensors, but for Python's numbers, which take the dtype of the others."""
    return [x if x is None or type(x) in _NUMBERS else asarray(x) for x in values]


def result_type(*arrays_and_dtypes: Any) -> Any:
    kinds = [getattr(x, "dtype", x) if is_tensor(x) else x for x in arrays_and_dtypes]
    return np.result_type(*[x.numpy if isinstance(x, DType) else x for x in kinds])


def _promoted(values: Iterable[Any]) -> list[Any]:
    values = _weak(values)
    dtype = result_type(*[x for x in values if x is not None])
    return [x if x is None else asarray(x, dtype) for x in values]


def _for_ufunc(ufunc: np.ufunc, operands: Iterable[Any]) -> list[Tensor]:
    operands = _weak(operands)
    kinds = [type(x) if type(x) in _NUMBERS else x.dtype.numpy for x in operands]
    return list(map(asarray, operands, ufunc.resolve_dtypes((*kinds, *[None] * ufunc.nout))))


def _adapted(original: Any) -> Callable[..., Any]:
    in_ops, count = IN_OPS[original], _OPERANDS.get(original, 1)

    def function(*args: Any, **kwargs: Any) -> Any:
        dtype = kwargs.pop("dtype", None)
        given: list[Any]
        if isinstance(original, np.ufunc):
            given = _for_ufunc(original, args)
        elif original in _JOINING:
            given = [_promoted(args[0]), *args[1:]]
        elif original in (np.broadcast_arrays, np.compress):
            count_given = 2 if original is np.compress else len(args)
            given = [*map(asarray, args[:count_given]), *args[count_given:]]
        elif original is np.einsum:
            given = [args[0], *_promoted(args[1:])]
        elif original is np.where:
            given = [asarray(args[0]), *_promoted(args[1:])]
        else:
            given = [*_promoted(args[:count]), *args[count:]]
        if dtype is not None:
            given[0] = asarray(given[0], dtype)
        return in_ops(*given, **kwargs)

    function.__name__, function.__doc__ = (
        original.__name__,
        f"NumPy's `{original.__name__}`, on tensors.",
    )
    return function


def function_named(name: str) -> Callable[..., Any] | None:
    original = vars(np).get(name)
    return _adapted(original) if callable(original) and original in IN_OPS else None


def function_names() -> list[str]:
    return [name for name, value in vars(np).items() if callable(value) and value in IN_OPS]


def full(shape: Any, fill_value: Any, dtype: Any = None) -> Tensor:
    return broadcast_to(asarray(fill_value, dtype), as_shape(shape))


def zeros(shape: Any, dtype: Any = float) -> Tensor:
    return full(shape, 0, dtype)


def ones(shape: Any, dtype: Any = float) -> Tensor:
    return full(shape, 1, dtype)


def full_like(a: Any, fill_value: Any, dtype: Any = None) -> Tensor:
    return full(shape_of(a := asarray(a)), fill_value, dtype or a.dtype)


def zeros_like(a: Any, dtype: Any = None) -> Tensor:
    return full_like(a, 0, dtype)


def ones_like(a: Any, dtype: Any = None) -> Tensor:
    return full_like(a, 1, dtype)


def eye(N: int, M: int | None = None, k: int = 0, dtype: Any = float) -> Tensor:
    return asarray(np.eye(N, M, k), dtype)


def arange(start: Any, stop: Any = None, step: Any = 1, dtype: Any = None) -> Tensor:
    bounds = _promoted([0, start, step] if stop is None else [start, stop, step])
    return asarray(creation.range(*bounds), dtype)


def linspace(
    start: Any, stop: Any, num: int = 50, endpoint: bool = True, *, dtype: Any = None
) -> Tensor:
    first, last, _ = _promoted([start, stop, 0.0])
    return asarray(grids.linspace(first, last, num + (not endpoint))[:num], dtype)


def logspace(
    start: Any, stop: Any, num: int = 50, endpoint: bool = True, base: Any = 10.0, dtype: Any = None
) -> Tensor:
    base, powers = _promoted([base, linspace(start, stop, num, endpoint)])
    return asarray(base**powers, dtype)


def geomspace(
    start: Any, stop: Any, num: int = 50, endpoint: bool = True, dtype: Any = None
) -> Tensor:
    first, last, _ = _promoted([start, stop, 0.0])
    shares = asarray(linspace(0, 1, num, endpoint), first.dtype)
    shares = shares[:, *[None] * max(len(first.shape), len(last.shape))]
    return asarray(where(equal(shares, 1), last, first * (last / first) ** shares), dtype)


def identity(n: int, dtype: Any = float) -> Tensor:
    return eye(n, dtype=dtype)


def tri(N: int, M: int | None = None, k: int = 0, dtype: Any = float) -> Tensor:
    return asarray(np.tri(N, M, k), dtype)


def allclose(a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8) -> Tensor:
    return reduce_all(IN_OPS[np.isclose](*_promoted([a, b]), rtol, atol))


def array_equal(a1: Any, a2: Any) -> Tensor:
    return is_same(*_promoted([a1, a2]))


def select(condlist: Any, choicelist: Any, default: Any = 0) -> Tensor:
    result, *choices = _promoted([default, *choicelist])
    for condition, choice in reversed([*zip(condlist, choices, strict=True)]):
        result = where(asarray(condition), choice, result)
    return convert(result)


def flatten(a: Any) -> Tensor:
    return reshape(asarray(a), [-1])


def diag_indices(n: Any, ndim: int = 2) -> tuple[Tensor, ...]:
    return (arange(n),) * ndim


def ix_(*args: Any) -> tuple[Tensor, ...]:
    vectors = [nonzero(x)[0] if x.dtype.is_bool else x for x in map(asarray, args)]
    return tuple(
        ensure_shape(x, [None])[*[None] * n, :, *[None] * (len(args) - 1 - n)]
        for n, x in enumerate(vectors)
    )


def isscalar(num: Any) -> bool:
    """As in TensorFlow, and unlike in NumPy, an array without axes is one."""
    return asarray(num).ndim == 0


def issubdtype(arg1: Any, arg2: Any) -> bool:
    return bool(np.issubdtype(*[x.numpy if isinstance(x, DType) else x for x in (arg1, arg2)]))


def count_nonzero(a: Any, axis: Any = None) -> Tensor:
    return statistics.count_nonzero(asarray(a), axis)


def nonzero(a: Any) -> tuple[Tensor, ...]:
    return tuple(unstack(where(asarray(a, bool)), axis=1))


def meshgrid(*xi: Any, indexing: str = "xy") -> list[Tensor]:
    return list(grids.meshgrid(*_promoted(xi), indexing=indexing))


def experimental_enable_numpy_behavior() -> None:
    """From now on tensors have the commonest methods of arrays, and their operators promote."""
    if hasattr(Operand, "astype"):
        return
    arithmetic: dict[str, Any] = {
        "add": np.add,
        "sub": np.subtract,
        "mul": np.multiply,
        "truediv": np.divide,
    }
    arithmetic |= {
        "floordiv": np.floor_divide,
        "mod": np.remainder,
        "pow": np.power,
        "matmul": np.matmul,
    }
    comparisons = {"lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal}
    for name, ufunc in (arithmetic | comparisons).items():
        for method in [f"__{name}__", *[f"__r{name}__"] * (name in arithmetic)]:
            setattr(Operand, method, _promoting(getattr(Operand, method), ufunc))
    methods: dict[str, Any] = {
        name: function_named(name) for name in ("clip", "max", "mean", "min", "ravel", "sum")
    }
    methods |= {
        "T": property(IN_OPS[np.transpose]),
        "size": property(IN_OPS[np.size]),
        "astype": asarray,
        "flatten": methods["ravel"],
        "tolist": lambda x: x.numpy().tolist(),
        "reshape": lambda x, *sizes: reshape(x, sizes[0] if len(sizes) == 1 else sizes),
        "transpose": lambda x, *axes: IN_OPS[np.transpose](
            x, axes[0] if len(axes) == 1 else axes or None
        ),
    }
    for name, method in methods.items():
        setattr(Operand, name, method)


def _promoting(method: Any, ufunc: np.ufunc) -> Any:
    """Only what would otherwise be an error changes, since eagerflow's own code uses operators."""

    def promoting(x: Any, y: Any) -> Any:
        try:
            return method(x, y)
        except DTypeError:
            return method(*_for_ufunc(ufunc, (x, y)))

    return promoting
