"""What the current thread is doing: which graph it builds and who records its ops."""

from __future__ import annotations

import contextvars
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from eagerflow._src.core.graph import Graph
    from eagerflow._src.core.op import Op
    from eagerflow._src.core.source import SourceLine
    from eagerflow._src.core.storage import Slot
    from eagerflow._src.core.tensor import Operand, Tensor
    from eagerflow._src.core.variable import Variable


class Recorder:
    """Something that follows ops as they are applied, such as a tape."""

    def record(
        self, op: Op, inputs: Sequence[Tensor], outputs: Sequence[Tensor], attrs: dict[str, Any]
    ) -> None:
        """`op` has just been applied."""

    def accessed(self, variable: Variable) -> None:
        """`variable` is about to be read."""

    def writing(self, slot: Slot, inputs: Sequence[Tensor]) -> None:
        """A variable is about to be given a value made from `inputs`."""

    def exported(self, operand: Operand) -> None:
        """A value is leaving for NumPy or Python."""


class SizeSource:
    """Knows the sizes that a trace leaves open, so that the user's code can see true ones."""

    def shape_of(self, tensor: Any) -> Any:
        """The `TensorShape` to show for a tensor with unknown sizes."""

    def note_unknown(self) -> None:
        """The user's code is about to see that a size is unknown."""


class ThreadState(threading.local):
    """Class attributes are the defaults that every thread starts from."""

    graph: Graph | None = None  # Where ops go. None runs them at once.
    recorders: tuple[Recorder, ...] = ()
    name_scope: str = ""  # Eager mode's; a graph has its own.
    device: str = ""
    creators: tuple[Callable[..., Any], ...] = ()  # Of `variable_creator_scope`, outermost first.
    line: SourceLine | None = None  # Set while ops are replayed or differentiated.
    sizes: SizeSource | None = None
    part: str = ""  # The part of a Keras model that is running, such as a layer.
    spans: Any = None  # Where the profiler collects; see `profiling.py`.
    # These follow from the graph and the device, and spare the quick paths a lookup.
    is_away: bool = False  # A device other than the host is asked for.
    may_detour: bool = False  # True at least while there is a graph or `spans`, or `is_away`.


state = ThreadState()

# Overflow and NaN are results, not warnings. Running in a copy of this context is ten times
# cheaper than entering `np.errstate`, and leaves the user's own setting alone.
QUIET = contextvars.Context()
QUIET.run(np.seterr, all="ignore")


def _is_away(device: str) -> bool:
    return bool(device) and ":CPU:" not in device


def set_defaults(**changes: Any) -> None:
    """Change the graph, device or spans of every thread that has none of its own."""
    for name, value in changes.items():
        setattr(ThreadState, name, value)
    ThreadState.is_away = _is_away(ThreadState.device)
    is_plain = ThreadState.graph is None and ThreadState.spans is None
    ThreadState.may_detour = ThreadState.is_away or not is_plain


@contextmanager
def overridden(**changes: Any) -> Iterator[None]:
    """Change fields of this thread's state for the length of a block."""
    if "device" in changes:
        changes["is_away"] = _is_away(changes["device"])
    if "graph" in changes or changes.get("is_away"):
        is_away = changes.get("is_away", state.is_away)
        changes["may_detour"] = is_away or changes["graph"] is not None or state.spans is not None
    own = vars(state)
    before = {name: own[name] for name in changes if name in own}
    try:
        own.update(changes)
        yield
    finally:
        for name in changes:
            own.pop(name, None)
        own.update(before)


def executing_eagerly() -> bool:
    """Whether ops run at once, rather than being added to a graph."""
    return state.graph is None
