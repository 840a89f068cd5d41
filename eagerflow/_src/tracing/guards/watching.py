"""Finds out whether a trace used a captured tensor only as an operand, so that it can be fed."""

from __future__ import annotations

import ctypes
import sys
import threading
from collections.abc import Callable, Collection
from typing import Any, TypeVar, cast

from eagerflow._src.core.graph import Graph
from eagerflow._src.core.subgraph import FunctionGraph
from eagerflow._src.core.tensor import Array, EagerTensor, SymbolicTensor

_Function = TypeVar("_Function", bound=Callable[..., Any])
_own_array = vars(EagerTensor)["array"].__get__
_LOCK = threading.Lock()
_READERS: dict[int, list[set[Any]]] = {}  # By tensor: a set for each watch on it.


class _Watched(EagerTensor):
    """The class of a tensor while it is watched. Other tensors pay nothing for this."""

    __slots__ = ()

    @property
    def dims(self) -> tuple[int, ...]:
        return _own_array(self).shape  # type: ignore[no-any-return]

    @property
    def array(self) -> Array:
        caller = sys._getframe(1)
        is_capture = caller.f_code is Graph._stand_in_for.__code__
        for readers in _READERS.get(id(self), ()):
            readers.add(caller.f_locals["self"] if is_capture else None)
        return _own_array(self)


class Watch:
    """Who reads a tensor's elements: the graphs that capture it, and None for anything else."""

    def __init__(self, tensor: EagerTensor) -> None:
        self.tensor = tensor
        self.readers: set[Any] = set()
        with _LOCK:
            _READERS[id(tensor)] = [*_READERS.get(id(tensor), ()), self.readers]
            tensor.__class__ = _Watched

    def close(self) -> None:
        with _LOCK:
            if others := [r for r in _READERS.pop(id(self.tensor)) if r is not self.readers]:
                _READERS[id(self.tensor)] = others
            else:
                self.tensor.__class__ = EagerTensor


def is_plain_tensor(value: Any) -> bool:
    return type(value) is EagerTensor or type(value) is _Watched


def feedable_constants(graph: FunctionGraph, wanted: Collection[int]) -> dict[int, SymbolicTensor]:
    """By id, the stand-ins of those captured tensors on whose values no shape depends."""
    found = {id(outer): inner for outer, inner in graph.captures if id(outer) in wanted}
    sources = {inner: {key} for key, inner in found.items()}  # Of each value that is known.
    fixed: set[int] = set()
    for node in graph.nodes if found else ():
        for tensor in node.operands if node.bodies else node.operands[len(node.inputs) :]:
            if not tensor.dtype.is_inexact:
                fixed |= sources.get(tensor, set())
        if not node.op.reads_shape and (keys := [sources[t] for t in node.inputs if t in sources]):
            sources |= {t: set().union(*keys) for t in node.outputs if t.known is not None}
    fixed = fixed.union(*[keys for tensor, keys in sources.items() if tensor in graph.unfeedable])
    return {key: inner for key, inner in found.items() if key not in fixed}


# Unlike `sys.settrace`, these do not make Python instrument running code again.
_thread_state = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThreadState_Get", ctypes.pythonapi))
_pause, _resume = (
    ctypes.PYFUNCTYPE(None, ctypes.c_void_p)((f"PyThreadState_{verb}Tracing", ctypes.pythonapi))
    for verb in ("Enter", "Leave")
)


def unobserved(function: _Function) -> _Function:
    """For a function that runs none of the user's code, so that noticing its calls is a waste."""

    def run(*args: Any, **kwargs: Any) -> Any:
        _pause(thread := _thread_state())
        try:
            return function(*args, **kwargs)
        finally:
            _resume(thread)

    return cast(_Function, run)
