"""The one policy for leaving a slow way of running for a quick one that must first be prepared.

Work moves up once what it has cost so far has reached the price of preparing. Only counts decide
and no clock is read, so a seeded run repeats. `EAGERFLOW_COMPILE=always` and determinism waive
every price, so that a result depends on no earlier call.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Hashable, Mapping

from eagerflow._src.core.graph import Body
from eagerflow._src.core.op import LARGE, Effect
from eagerflow._src.core.settings import settings
from eagerflow._src.core.storage import Slot

_MOST_ACCOUNTS = 4096
# For an eager op, in nanoseconds that NumPy would roughly take.
_WORK_PER_CALL, _WORK_PER_ELEMENT = 5000, 3
_FIRST_OP_PRICE, _LAST_OP_PRICE = 1_000_000, 30_000_000
_SWEEP_PRICE = 3  # In sweeps.
_OWN_SHAPES = 3  # After this many, a trace or a program is made for all shapes at once.
_SPECIAL_PRICE = 256  # In calls of such a program, for one that suits a single shape.
_SCANNER_PRICE = 4097  # In rows, so that a program that parses little does not wait for LLVM.
# For a segment, in small ops for each node.
_SEGMENT_PRICE = 300
_EARLY_SHAPES = 4  # These are compiled on their second call.
_LARGE_GRAPH = 2000
_HEAVY_ELEMENTS = 1 << 22  # A step whose tensors hold this many is compiled on its first call.


def may_compile() -> bool:
    return settings.tier != "never" and settings.inspector is None


def _is_free() -> bool:
    return settings.tier == "always" or settings.is_deterministic


class Ledger:
    """What has been spent the slow way on each of many things."""

    def __init__(self) -> None:
        self._spent: dict[Hashable, float] = {}

    def is_due(self, key: Hashable, work: float, price: float) -> bool:
        """Counts one more use."""
        if len(self._spent) > _MOST_ACCOUNTS:
            self._spent.clear()
        spent = self._spent[key] = self._spent.get(key, 0) + work
        return _is_free() or spent >= price

    def close(self, key: Hashable) -> None:
        """Should what was prepared be dropped, it has to be earned again."""
        self._spent.pop(key, None)


ledger = Ledger()  # For what the whole process shares.


def is_op_due(key: Hashable, elements: int, compiled: int) -> bool:
    """For an eager op. The more have been `compiled`, the less likely it is that another pays."""
    if _is_free():
        return elements >= LARGE
    price = min(_FIRST_OP_PRICE * (1 + compiled // 16), _LAST_OP_PRICE)
    return ledger.is_due(key, min(_WORK_PER_CALL + _WORK_PER_ELEMENT * elements, price // 3), price)


def is_general_op_due(sizes: int) -> bool:
    """For an eager op whose calls have had so many values of one size, the others being equal."""
    return sizes > _OWN_SHAPES and not _is_free()


def is_sweep_due(key: Hashable, displaces_another: bool) -> bool:
    """For a tape's backward pass."""
    return ledger.is_due(key, 1, _SWEEP_PRICE * (100 if displaces_another else 1))


def is_general_sweep_due(shapes: int, attempts: int) -> bool:
    """For tapes that have had so many new shapes since the last of those attempts to serve all."""
    return shapes > _OWN_SHAPES << max(0, attempts - 1) and not _is_free()


def is_scanner_due(rows: int) -> bool:
    """For a parser of records or lines."""
    return may_compile() and ledger.is_due("scanners", rows, _SCANNER_PRICE)


def is_general_trace_due(shapes: int) -> bool:
    """For a function that has been traced for so many shapes of the same arguments."""
    return shapes >= _OWN_SHAPES and not settings.is_deterministic


def is_trace_rare(shapes: int) -> bool:
    """For a function that needs a trace for each shape, and has had so many."""
    return shapes >= 2 * _EARLY_SHAPES


class SegmentPrices:
    """What it costs to compile a run of nodes for one more shape, or for all."""

    def __init__(self, body: Body, slots: Mapping[Slot, bool]) -> None:
        self._body, self._slots = body, slots
        self.node_count = sum(1 for _ in body.all_nodes())
        self.compiled = 0
        self.price = _SEGMENT_PRICE * (self.node_count + 10)
        self._unserved = 0  # New shapes since the last program with symbols.
        self._patience = _OWN_SHAPES + 1 + self.node_count // _LARGE_GRAPH
        self._general_calls = 0
        self._calls_at: dict[Hashable, int] = {}

    def is_due(self, calls: int, spent: float, is_first_call: bool) -> bool:
        is_early = self.compiled < _EARLY_SHAPES and calls > self.node_count // _LARGE_GRAPH
        if _is_free() or is_early or spent >= self.price:
            return True
        return is_first_call and self.compiled < _EARLY_SHAPES and self._is_heavy_step()

    def expect_few_calls(self) -> None:
        """For one of the many traces of a function: it pays the whole price."""
        self.compiled = _EARLY_SHAPES

    def is_general_due(self) -> bool:
        """Counts one more shape that no program serves."""
        self._unserved += 1
        return self._unserved >= self._patience and not settings.is_deterministic

    def note_general(self, count: int) -> None:
        """Each program with symbols that proves too narrow makes the next less likely to pay."""
        self._unserved, self._patience = 0, 1 << max(0, count - 2)

    def is_special_due(self, sizes: Hashable) -> bool:
        """Counts a call of a program with symbols, unless these sizes have earned their own."""
        calls = self._calls_at.get(sizes, 0)
        if calls >= _SPECIAL_PRICE and 4 * calls >= self._general_calls:
            self._calls_at[sizes] = sys.maxsize
            return True
        if len(self._calls_at) > _MOST_ACCOUNTS:
            self._calls_at.clear()
        self._calls_at[sizes], self._general_calls = calls + 1, self._general_calls + 1
        return False

    def _is_heavy_step(self) -> bool:
        """Whether it moves variables on, and so will recur, and is costly to interpret once."""
        first_use: dict[Slot | None, Effect] = {}
        for node in self._body.all_nodes():
            first_use.setdefault(node.attrs.get("slot"), node.effect)
        written = [slot for slot, is_written in self._slots.items() if is_written]
        if not any(s.dtype.is_inexact and first_use[s] is not Effect.WRITE for s in written):
            return False
        outputs = (tensor for node in self._body.all_nodes() for tensor in node.outputs)
        elements = sum(math.prod(filter(None, t.dims or ())) for t in outputs)
        return elements >= _HEAVY_ELEMENTS * max(1, self.node_count / _LARGE_GRAPH)
