"""`apply`: the one road from a public function to an op, eagerly or in a graph."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from eagerflow._src.core import shapes
from eagerflow._src.core.backend import DeviceArray, on_host
from eagerflow._src.core.context import QUIET, overridden, state
from eagerflow._src.core.devices import Devices
from eagerflow._src.core.dtypes import OF_NUMPY
from eagerflow._src.core.errors import InvalidArgumentError, OpError, locate, out_of_memory
from eagerflow._src.core.graph import Graph, Node
from eagerflow._src.core.op import LARGE, SMALL, Effect, Op, Spec
from eagerflow._src.core.placement import is_host_work, run_if_known, run_placed
from eagerflow._src.core.profiling import timing
from eagerflow._src.core.settings import settings
from eagerflow._src.core.source import SourceLine, user_line
from eagerflow._src.core.tensor import (
    Array,
    EagerTensor,
    NoValueError,
    SymbolicTensor,
    Tensor,
    next_uid,
)

_ndarray = np.ndarray
_quiet = QUIET.copy
_new = object.__new__
_MOST_INPUTS_SHOWN = 4


def apply(op: Op, *inputs: Tensor, name: str | None = None, **attrs: Any) -> Tensor:
    """Apply an op that has one output. The inputs are tensors already.

    Every line here costs each eager op, which is why it avoids even calling a constructor.
    """
    if is_placed := state.may_detour:
        if state.graph is not None:
            return add_node(op, inputs, attrs, name).outputs[0]
        if state.spans is not None:
            with timing("eager", op.label), overridden(spans=None):
                return apply(op, *inputs, name=name, **attrs)
    try:
        arrays = []
        for tensor in inputs:
            if type(array := tensor.array) is not _ndarray:
                is_placed = True
            arrays.append(array)
        array = None
        if is_placed and not is_host_work(arrays):
            if (array := run_if_known(op, arrays, attrs)) is None:
                op.infer(*inputs, **attrs)
                array = run_impl(op, arrays, attrs)
        elif op.is_view:
            array = op.impl(np, *arrays, **attrs)
        elif arrays and (arrays[0].size >= op.compiled_from or arrays[-1].size >= op.compiled_from):
            array = Devices.host.run_recurring(op, arrays, attrs)
        if array is None:
            if not op.checks_itself:
                op.infer(*inputs, **attrs)
            if op.rearranges:  # It does no arithmetic to warn about.
                array = op.impl(np, *arrays, **attrs)
            else:
                array = _quiet().run(op.impl, np, *arrays, **attrs)
    except NoValueError:
        return add_node(op, inputs, attrs, name).outputs[0]
    except Exception as error:
        raise_explained(error, op, inputs, attrs)
    if type(array) is not _ndarray and type(array) is not DeviceArray:
        array = as_array(array)
    if settings.inspector is not None:
        settings.inspector(op, arrays, [array], user_line())
    output = _new(EagerTensor)
    output.array, output.dtype, output.uid = array, OF_NUMPY[array.dtype], next_uid()
    for recorder in state.recorders:
        recorder.record(op, inputs, (output,), attrs)
    return output


def apply_pair(op: Op, x: EagerTensor, y: EagerTensor, name: str | None) -> Tensor:
    """`apply` for an elementwise op on two eager tensors, which is most of an eager program."""
    if state.may_detour or settings.inspector is not None:
        return apply(op, x, y, name=name)
    a, b = x.array, y.array
    if type(a) is not _ndarray or type(b) is not _ndarray:
        return apply(op, x, y, name=name)
    m, n, array = a.size, b.size, None
    try:
        # NumPy is quick on operands of one size and with scalars, and slow to broadcast others.
        if (m >= SMALL or n >= SMALL) and (1 != m != n != 1 or m >= LARGE or n >= LARGE):
            array = Devices.host.run_recurring(op, [a, b], {})
        if array is None:
            array = _quiet().run(op.impl, np, a, b)
    except Exception as error:
        raise_explained(error, op, (x, y), {})
    if type(array) is not _ndarray:
        array = as_array(array)
    output = _new(EagerTensor)
    output.array, output.dtype, output.uid = array, OF_NUMPY[array.dtype], next_uid()
    for recorder in state.recorders:
        recorder.record(op, (x, y), (output,), {})
    return output


def apply_multiple(op: Op, *inputs: Tensor, name: str | None = None, **attrs: Any) -> list[Tensor]:
    """Apply an op that has a list of outputs."""
    if state.graph is not None or SymbolicTensor in map(type, inputs):
        return list(add_node(op, inputs, attrs, name).outputs)
    try:
        if not op.checks_itself:
            op.infer(*inputs, **attrs)
        with timing("eager", op.label):
            arrays = run_impl(op, [tensor.array for tensor in inputs], attrs)
    except Exception as error:
        raise_explained(error, op, inputs, attrs)
    outputs: list[Tensor] = [*map(wrap, arrays)]
    if settings.inspector is not None:
        settings.inspector(op, *[[t.array for t in ts] for ts in (inputs, outputs)], user_line())
    for recorder in state.recorders:
        recorder.record(op, inputs, outputs, attrs)
    return outputs


def run_impl(op: Op, arrays: Sequence[Array], attrs: dict[str, Any]) -> Any:
    """Call `op.impl`. Only users' own code, in a callback, sees their NumPy error settings."""
    if op.effect is Effect.CALLBACK:
        return op.impl(np, *map(on_host, arrays), **attrs)
    if is_host_work(arrays):
        return _quiet().run(op.impl, np, *arrays, **attrs)
    return _quiet().run(run_placed, op, arrays, attrs)


def as_array(result: Any) -> Array:
    """An impl's result as an array: NumPy gives scalars where the rank is 0."""
    if type(result) is DeviceArray:
        return result
    return np.array(result, object) if isinstance(result, bytes) else np.asarray(result)


def wrap(result: Any) -> EagerTensor:
    """A tensor around an array that nothing will write to again."""
    array = result if type(result) is _ndarray else as_array(result)
    tensor = _new(EagerTensor)
    tensor.array, tensor.dtype, tensor.uid = array, OF_NUMPY[array.dtype], next_uid()
    return tensor


def graph_for(inputs: Sequence[Any]) -> Graph | None:
    """Where an op goes: into the function being traced, else into its inputs' graph."""
    graph = state.graph
    if graph is not None and graph.is_function:
        return graph
    for tensor in inputs:
        if type(tensor) is SymbolicTensor:
            if tensor.graph.is_function:
                raise out_of_scope(tensor)
            return tensor.graph
    return graph


def out_of_scope(tensor: SymbolicTensor) -> TypeError:
    return TypeError(
        f"{tensor!r} was made inside a traced function and cannot be used outside it. "
        f"Return it instead. It was made\n  {tensor.op.line}"
    )


def add_node(
    op: Op, inputs: Sequence[Tensor], attrs: dict[str, Any], name: str | None = None
) -> Node:
    """The graph half of `apply`."""
    graph = graph_for(inputs)
    assert graph is not None
    node = graph.add(op, inputs, attrs, name)
    for recorder in state.recorders:
        recorder.record(op, node.inputs, node.outputs, node.attrs)
    return node


def raise_explained(
    error: Exception,
    op: Op,
    inputs: Sequence[Any],
    attrs: dict[str, Any],
    line: SourceLine | None = None,
) -> NoReturn:
    """Raise an impl's failure as the error that users should see."""
    if op.effect is Effect.CALLBACK and not isinstance(error, OpError):
        raise error
    explained = error
    if isinstance(error, MemoryError):
        explained = out_of_memory(error)
    elif not isinstance(error, OpError):
        explained = _inference_error(op.infer, inputs, attrs) or error
    if isinstance(explained, ValueError | IndexError) and not isinstance(explained, OpError):
        explained = InvalidArgumentError(str(error))
    if not isinstance(explained, OpError):
        raise error
    # Errors of shape and dtype name them already.
    is_about_values = type(explained) is InvalidArgumentError and op.effect is Effect.NONE
    if is_about_values and not explained.located and 0 < len(inputs) <= _MOST_INPUTS_SHOWN:
        described = ", ".join(f"{t.dtype.name} {shapes.show(t.dims)}" for t in inputs)
        explained.args = (f"{explained.message}\n  inputs: {described}",)
    raise locate(explained, op.label, line).with_traceback(None) from None


def _inference_error(
    infer: Callable[..., Any], inputs: Sequence[Any], attrs: dict[str, Any]
) -> OpError | None:
    try:
        infer(*inputs, **attrs)
    except OpError as error:
        return error
    return None


def spec_of(array: Array) -> Spec:
    return Spec(array.shape, OF_NUMPY[array.dtype])
