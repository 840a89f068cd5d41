"""Control flow, gradients and calls into Python, with TensorFlow 1's arguments."""

from __future__ import annotations

import builtins
import itertools
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

import eagerflow as v2
from eagerflow._src.compat.v1.graphs import control_dependencies, group
from eagerflow._src.compat.v1.spellings import either
from eagerflow._src.core import errors
from eagerflow._src.core.tensor import Tensor, TensorLike

_OP_ERRORS: dict[type[Exception], type[errors.OpError]] = {
    ValueError: errors.InvalidArgumentError,
    TypeError: errors.InvalidArgumentError,
    StopIteration: errors.OutOfRangeError,
    MemoryError: errors.ResourceExhaustedError,
    NotImplementedError: errors.UnimplementedError,
    Exception: errors.UnknownError,
}


def _single(value: Any) -> Any:
    return value[0] if type(value) in (list, builtins.tuple) and len(value) == 1 else value


def cond(
    pred: TensorLike,
    true_fn: Callable[[], Any] | None = None,
    false_fn: Callable[[], Any] | None = None,
    strict: bool = False,
    name: str | None = None,
    fn1: Callable[[], Any] | None = None,
    fn2: Callable[[], Any] | None = None,
) -> Any:
    """The result of one of two functions. Unless `strict`, a list of one result is unpacked."""
    branches = either("true_fn", true_fn, "fn1", fn1), either("false_fn", false_fn, "fn2", fn2)
    if not all(map(callable, branches)):
        raise TypeError("cond needs two functions")
    if not strict:
        branches = (lambda f=branches[0]: _single(f())), (lambda f=branches[1]: _single(f()))
    return v2.cond(pred, *branches, name=name)


def while_loop(
    cond: Callable[..., Any],
    body: Callable[..., Any],
    loop_vars: Any,
    shape_invariants: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    name: str | None = None,
    maximum_iterations: Any = None,
    return_same_structure: bool = False,
) -> Any:
    """Repeat `body` while `cond` holds. By default a list of one loop variable is unpacked."""
    results = v2.while_loop(
        cond,
        body,
        loop_vars,
        shape_invariants,
        back_prop=back_prop,
        maximum_iterations=maximum_iterations,
        name=name,
    )
    return results if return_same_structure else _single(results)


def tuple(
    tensors: Sequence[Any], name: str | None = None, control_inputs: Iterable[Any] | None = None
) -> list[Any]:
    """The tensors, each available only once all of them and `control_inputs` have run."""
    with v2.name_scope(name or "tuple"):
        gate = group(tensors, list(control_inputs or ()))
        with control_dependencies([gate]):
            return [
                x if x is None else gate if isinstance(x, v2.Operation) else v2.identity(x)
                for x in tensors
            ]


def tuple_v2(
    tensors: Sequence[Any], control_inputs: Iterable[Any] | None = None, name: str | None = None
) -> list[Any]:
    """The tensors, each available only once all of them and `control_inputs` have run."""
    return tuple(tensors, name, control_inputs)


class AggregationMethod:
    """Ways to sum the parts of a gradient. They are performance hints, and are ignored."""

    ADD_N = DEFAULT = 0
    EXPERIMENTAL_TREE, EXPERIMENTAL_ACCUMULATE_N = 1, 2


def gradients(
    ys: Any,
    xs: Any,
    grad_ys: Any = None,
    name: str = "gradients",
    colocate_gradients_with_ops: bool = False,
    gate_gradients: bool = False,
    aggregation_method: Any = None,
    stop_gradients: Any = None,
    unconnected_gradients: Any = "none",
) -> list[Any]:
    """The gradient of the sum of `ys` for each of `xs`.

    The colocation, gating and aggregation options are performance hints, and are ignored.
    """
    return v2.gradients(ys, xs, grad_ys, name, False, None, stop_gradients, unconnected_gradients)


def hessians(
    ys: Any,
    xs: Any,
    name: str = "hessians",
    colocate_gradients_with_ops: bool = False,
    gate_gradients: bool = False,
    aggregation_method: Any = None,
) -> Any:
    """The second derivatives of the sum of `ys` for each of `xs`. Hints are as in `gradients`."""
    return v2.hessians(ys, xs, name=name)


def py_func(
    func: Callable[..., Any],
    inp: Sequence[Any],
    Tout: Any,
    stateful: bool = True,
    name: str | None = None,
) -> Any:
    """An op that calls `func` on NumPy values. Its exceptions become `OpError`s."""

    def call(*arrays: Any) -> Any:
        try:
            return func(*arrays)
        except errors.OpError:
            raise
        except Exception as error:
            kind = next(new for old, new in _OP_ERRORS.items() if isinstance(error, old))
            raise kind(f"{type(error).__name__}: {error}") from error

    return v2.numpy_function(call, inp, Tout, stateful=stateful, name=name or "PyFunc")


def Print(
    input_: TensorLike,
    data: Sequence[Any],
    message: str | None = None,
    first_n: int | None = None,
    summarize: int | None = None,
    name: str | None = None,
) -> Tensor:
    """`input_`, printing the first `summarize` elements of each of `data` when it is computed."""
    calls, most = itertools.count(), 3 if summarize is None else summarize

    def shown(value: Any) -> str:
        items = np.ravel(np.array(value, object if isinstance(value, bytes) else None))
        kept = items if most < 0 else items[:most]
        words = [x.decode(errors="replace") if isinstance(x, bytes) else str(x) for x in kept]
        return f"[{' '.join(words)}{'...' * (len(kept) < len(items))}]"

    def show(*values: Any) -> bool:
        if first_n is None or first_n < 0 or next(calls) < first_n:
            print((message or "") + "".join(map(shown, values)), file=sys.stderr)
        return True

    with control_dependencies([v2.numpy_function(show, list(data), v2.bool)]):
        return v2.identity(input_, name or "Print")


def control_flow_v2_enabled() -> bool:
    """Always true: branches and loops are nodes with bodies, in sessions too."""
    return True


def enable_control_flow_v2() -> None:
    """There is no other kind, so this changes nothing."""
