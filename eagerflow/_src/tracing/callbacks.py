"""`py_function` and `numpy_function`: Python code that a graph runs on every call."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from eagerflow._src.autodiff.tape import GradientTape
from eagerflow._src.core import dtypes, nest
from eagerflow._src.core.context import overridden, state
from eagerflow._src.core.convert import convert
from eagerflow._src.core.dispatch import add_node, apply_multiple, graph_for, wrap
from eagerflow._src.core.dtypes import DType
from eagerflow._src.core.errors import DTypeError, InvalidArgumentError, locate
from eagerflow._src.core.op import Effect, Kind, Op, Spec
from eagerflow._src.core.tensor import Array, Tensor
from eagerflow._src.core.tensor_spec import TensorSpec
from eagerflow._src.ops.arrays.creation import zeros_like

_Flat = Callable[..., Any]


def _listed(result: Any, types: Sequence[DType]) -> list[Any]:
    """A callback's result, with one item for each dtype."""
    if not types:
        return []
    is_several = isinstance(result, list | tuple) and (len(types) > 1 or len(result) == 1)
    results = list(result) if is_several else [result]
    if len(results) != len(types):
        message = f"the function gave {len(results)} results, but Tout has {len(types)}."
        raise locate(InvalidArgumentError(message))
    return results


def _call_eagerly(func: _Flat, inputs: Sequence[Tensor], types: Sequence[DType]) -> list[Tensor]:
    return list(map(convert, _listed(func(*inputs), types), types))


def _gradients(
    tape: GradientTape, inputs: Sequence[Tensor], outputs: Sequence[Tensor], g: Sequence[Tensor]
) -> list[Tensor]:
    """One for each input that can have one."""
    pairs = zip([t for t in outputs if t.dtype.is_inexact], g, strict=True)
    targets, seeds = map(list, zip(*pairs, strict=True))
    sources = [tensor for tensor in inputs if tensor.dtype.is_inexact]
    return list(map(convert, tape.gradient(targets, sources, seeds, "zero")))


def _taped(func: _Flat, inputs: Sequence[Tensor], types: Sequence[DType]) -> tuple[Any, ...]:
    with GradientTape(persistent=True) as tape:
        tape.watch([tensor for tensor in inputs if tensor.dtype.is_inexact])
        return tape, inputs, _call_eagerly(func, inputs, types)


def _run_forward(xp: Any, *inputs: Array, func: _Flat, types: Sequence[DType]) -> list[Array]:
    """The last output holds the call's tape, so that the gradient need not call it again."""
    memo = np.empty((), object)
    with overridden(graph=None, recorders=()):
        memo[()] = taped = _taped(func, [wrap(array.copy()) for array in inputs], types)
    return [*[tensor.array for tensor in taped[2]], memo]


def _run_backward(
    xp: Any, memo: Array, *inputs: Array, func: _Flat, types: Sequence[DType]
) -> list[Array]:
    tape, sources, outputs = memo[()]
    with overridden(graph=None, recorders=()):
        seeds = [wrap(array) for array in inputs[len(sources) :]]
        return [tensor.array for tensor in _gradients(tape, sources, outputs, seeds)]


def _pullback(func: _Flat, count: int, types: Sequence[DType]) -> _Flat:
    """From `func`'s `count` inputs and its outputs' cotangents to its inputs' cotangents."""

    def pull_back(*tensors: Tensor) -> list[Tensor]:
        tape, inputs, outputs = _taped(func, tensors[:count], types)
        return _gradients(tape, inputs, outputs, tensors[count:])

    return pull_back


def _pulled_back(
    op: Op, memo: Sequence[Tensor], g: Any, inputs: Any, out: Any, func: _Flat, types: Any
) -> list[Tensor | None]:
    seeds = [
        zeros_like(output) if seed is None else seed
        for seed, output in zip(g, out, strict=True)
        if output.dtype.is_inexact
    ]
    attrs: dict[str, Any] = {
        "func": _pullback(func, len(inputs), types),
        "types": tuple(tensor.dtype for tensor in inputs if tensor.dtype.is_inexact),
    }
    found = iter(apply_multiple(op, *memo, *inputs, *seeds, **attrs))
    results = [next(found) if tensor.dtype.is_inexact else None for tensor in inputs]
    for result, tensor in zip(results, inputs, strict=True):
        if result is not None:
            result.set_shape(tensor.shape)
    return results


def _infer(*inputs: Any, func: _Flat, types: Sequence[DType]) -> list[Spec]:
    return [Spec(None, dtype) for dtype in types]


def _replay(*inputs: Tensor, func: _Flat, types: Sequence[DType]) -> list[Tensor]:
    """Outside graphs the function is simply called, and open tapes see into it."""
    if state.graph is not None or not state.recorders:
        return apply_multiple(PY_FUNCTION, *inputs, func=func, types=types)
    memo = np.empty((), object)
    memo[()] = taped = _taped(func, inputs, types)
    return [*taped[2], wrap(memo)]


PY_FUNCTION: Op = Op(
    "EagerPyFunc",
    impl=_run_forward,
    infer=lambda *inputs, **attrs: [*_infer(**attrs), Spec((), dtypes.string)],
    gradient=lambda g, inputs, out, func, types: _pulled_back(
        PY_FUNCTION_GRADIENT, out[-1:], g, inputs, out, func, types
    ),
    effect=Effect.CALLBACK,
    replay=_replay,
    attributes={"func": Kind.OTHER, "types": Kind.OTHER},
)
# Higher derivatives do call the function again.
PY_FUNCTION_GRADIENT: Op = Op(
    "EagerPyFuncGrad",
    impl=_run_backward,
    infer=_infer,
    gradient=lambda g, inputs, out, func, types: [
        None,
        *_pulled_back(PY_FUNCTION, (), g, inputs, out, func, types),
    ],
    effect=Effect.CALLBACK,
    attributes={"func": Kind.OTHER, "types": Kind.OTHER},
)


def _run_numpy(xp: Any, *inputs: Array, func: _Flat, types: Sequence[DType]) -> list[Array]:
    with overridden(graph=None, recorders=()):
        result = func(*[array.copy() if array.ndim else array[()] for array in inputs])
    arrays = []
    for value, dtype in zip(_listed(result, types), types, strict=True):
        if isinstance(value, np.ndarray | np.generic) and convert(value).dtype is not dtype:
            raise DTypeError(f"the function gave {value.dtype} where Tout has {dtype.name}.")
        arrays.append(convert(value, dtype).array)
    return arrays


NUMPY_FUNCTION = Op(
    "PyFunc",
    impl=_run_numpy,
    infer=_infer,
    effect=Effect.CALLBACK,
    attributes={"func": Kind.OTHER, "types": Kind.OTHER},
)


def _given_arrays(func: _Flat) -> _Flat:
    """As in TensorFlow, an eager call gets arrays even for scalars."""
    return lambda *xs: func(
        *[np.array(x, object) if type(x) is bytes else np.asarray(x) for x in xs]
    )


def _apply(op: Op, func: _Flat, inp: Sequence[Any], declared: Any, name: str | None) -> Any:
    is_list = isinstance(declared, list | tuple)
    wanted = list(declared) if is_list else [] if declared is None else [declared]
    specs = nest.flatten(wanted, expand_composites=True)
    types = tuple(s.dtype if isinstance(s, TensorSpec) else dtypes.as_dtype(s) for s in specs)
    arguments = [item if isinstance(item, nest.Composite) else convert(item) for item in inp]
    inputs = nest.flatten(arguments, expand_composites=True)
    flat = func
    if any(isinstance(item, nest.Composite) for item in (*arguments, *wanted)):

        def flat(*tensors: Any) -> Any:
            return nest.flatten(func(*nest.pack_sequence_as(arguments, tensors, True)), True)

    if (graph := graph_for(inputs)) is not None:
        node = add_node(op, inputs, {"func": flat, "types": types}, name)
        if not types and not graph.is_function:
            return node
        outputs: Sequence[Tensor] = node.outputs[: len(types)]
    elif op is PY_FUNCTION:
        outputs = _call_eagerly(flat, inputs, types)
    else:
        outputs = apply_multiple(op, *inputs, func=_given_arrays(flat), types=types)
    for output, spec in zip(outputs, specs, strict=True):
        if isinstance(spec, TensorSpec):
            output.set_shape(spec.shape)
    results = nest.pack_sequence_as(wanted, outputs, expand_composites=True)
    return results if is_list else results[0] if results else None


def _decorator(op: Op, func: _Flat | None, declared: Any, name: str | None) -> Any:
    if func is None:
        return lambda func: _decorator(op, func, declared, name)
    return functools.wraps(func)(lambda *inputs: _apply(op, func, inputs, declared, name))


def py_function(
    func: _Flat | None = None,
    inp: Sequence[Any] | None = None,
    Tout: Any = None,
    name: str | None = None,
) -> Any:
    """Call `func` on eager tensors whenever the graph runs. Without `inp`, this is a decorator.

    It is differentiable with respect to `inp`.
    """
    if func is None or inp is None:
        return _decorator(PY_FUNCTION, func, Tout, name)
    return _apply(PY_FUNCTION, func, inp, Tout, name)


def numpy_function(
    func: _Flat | None = None,
    inp: Sequence[Any] | None = None,
    Tout: Any = None,
    stateful: bool = True,
    name: str | None = None,
) -> Any:
    """Call `func` on NumPy values whenever the graph runs. Without `inp`, this is a decorator.

    It has no gradient. `stateful=False` is a performance hint, and is ignored.
    """
    if func is None or inp is None:
        return _decorator(NUMPY_FUNCTION, func, Tout, name)
    return _apply(NUMPY_FUNCTION, func, inp, Tout, name)
