"""Cuts a body into runs of nodes that can be compiled, and the nodes between them that cannot."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field

from eagerflow._src.core import shapes
from eagerflow._src.core.dtypes import BOOLS, REALS
from eagerflow._src.core.graph import CONST, Body, Node
from eagerflow._src.core.op import Effect
from eagerflow._src.core.storage import Slot
from eagerflow._src.core.tensor import SymbolicTensor

NATIVE_DTYPES = REALS | BOOLS
_MOST_FIXED_ELEMENTS = 64
_MOST_COPIED_ELEMENTS = 1 << 15  # Sharing a variable's array costs as much as copying these.
_Sources = frozenset[SymbolicTensor]


@dataclass(eq=False)
class Part:
    """A run of native nodes; or one other node, with the reason."""

    body: Body
    reason: str = ""
    device: str = ""  # What its nodes ask for, if anything.
    # Inputs whose values decide shapes or axes, so that each value gets code of its own.
    fixed: set[SymbolicTensor] = field(default_factory=set)


def slots_of(body: Body) -> dict[Slot, bool]:
    """The variables that a body uses, and whether it writes to each."""
    slots: dict[Slot, bool] = {}
    for node in body.all_nodes():
        if node.effect in (Effect.READ, Effect.WRITE, Effect.UPDATE):
            slot = node.attrs["slot"]
            slots[slot] = slots.get(slot, False) or node.effect is not Effect.READ
    return slots


def _obstacle(node: Node) -> str:
    """Why a node can never be part of native code; empty if it might be."""
    if node.effect in (Effect.HOST, Effect.CALLBACK):
        return "it acts outside the graph"
    for inner in Body([node], [], []).all_nodes():
        for tensor in (*inner.inputs, *inner.outputs):
            if tensor.dtype not in NATIVE_DTYPES:
                return f"it works on {tensor.dtype.name} values"
    return ""


def may_be_fixed(tensor: SymbolicTensor) -> bool:
    count = shapes.element_count(tensor.dims)
    return not tensor.dtype.is_inexact and (count is None or count <= _MOST_FIXED_ELEMENTS)


class _Run:
    """A native part being collected."""

    def __init__(self) -> None:
        self.part = Part(Body([], [], []))
        # For each tensor made here: the inputs that fix its value, or None if only running does.
        self.sources: dict[SymbolicTensor, _Sources | None] = {}

    def sources_of(self, tensors: tuple[SymbolicTensor, ...]) -> _Sources | None:
        found: _Sources = frozenset()
        for tensor in tensors:
            if tensor in self.sources:
                sources = self.sources[tensor]
            else:
                sources = frozenset([tensor]) if may_be_fixed(tensor) else None
            if sources is None:
                return None
            found |= sources
        return found

    def add(self, node: Node) -> None:
        self.part.body.nodes.append(node)
        self.part.device = self.part.device or node.device
        sources = None
        if node.effect is Effect.NONE and not node.bodies:
            sources = frozenset() if node.op.reads_shape else self.sources_of(node.operands)
        self.sources.update(dict.fromkeys(node.outputs, sources))


def partition(body: Body, refused: Mapping[Node, str], cuts: Collection[Node] = ()) -> list[Part]:
    """The parts in order, each with its inputs and outputs. Each of `cuts` starts one."""
    parts = list(_parts(body, refused, cuts))
    wanted = set(body.outputs)
    given = set(body.inputs)
    for part in reversed(parts):
        made = [t for node in part.body.nodes for t in node.outputs if t not in given]
        read = dict.fromkeys(tensor for node in part.body.nodes for tensor in node.operands)
        own = set(made)
        part.body.inputs = [tensor for tensor in read if tensor not in own]
        part.body.outputs = [tensor for tensor in made if tensor in wanted]
        wanted = (wanted - own) | set(part.body.inputs)
    return parts


def _may_have_code(node: Node) -> bool:
    op = node.op
    if op.lower or node.bodies or op.reads_shape or not node.operands:
        return True
    return op.may_have_rule is not None and op.may_have_rule(*node.inputs)


def _is_large_read(node: Node) -> bool:
    count = shapes.element_count(node.outputs[0].dims)
    return node.effect is Effect.READ and (count is None or count > _MOST_COPIED_ELEMENTS)


def _parts(body: Body, refused: Mapping[Node, str], cuts: Collection[Node]) -> Iterator[Part]:
    run, given = _Run(), set(body.inputs)
    # Constants, and reads whose variable is unchanged, are repeated in each run that uses them.
    repeatable: dict[SymbolicTensor, Node] = {}
    stale: set[Slot] = set()

    def close() -> Iterator[Part]:
        nonlocal run
        if run.part.body.nodes:
            yield run.part
        for tensor, node in list(repeatable.items()):
            if node.attrs.get("slot") in stale:
                del repeatable[tensor]
        stale.clear()
        run = _Run()

    def take_repeatable(node: Node) -> None:
        for tensor in node.operands:
            if tensor in repeatable and tensor not in run.sources:
                run.part.body.nodes.insert(0, repeatable[tensor])
                run.sources[tensor] = frozenset() if repeatable[tensor].op is CONST else None

    for node in body.nodes:
        reason = refused.get(node) or _obstacle(node)
        late = node.operands[len(node.inputs) :]
        if node in cuts or (node.device and run.part.device not in ("", node.device)):
            yield from close()
        if not reason:
            take_repeatable(node)
            if not _may_have_code(node) and run.sources_of(node.operands) != frozenset():
                reason = "it has no native form"
            elif run.sources_of(late) is None:
                yield from close()
                take_repeatable(node)
                reason = "" if run.sources_of(late) is not None else "its shape depends on data"
        if reason:
            yield from close()
            for source in dict.fromkeys(map(repeatable.get, node.operands)):
                if source is not None and _is_large_read(source):
                    yield Part(Body([source], [], []), "native code would copy the variable")
            yield Part(Body([node], [], []), reason)
        else:
            run.part.fixed |= run.sources_of(late) or frozenset()
            run.add(node)
        stale |= {slot for slot, is_written in slots_of(Body([node], [], [])).items() if is_written}
        if node.effect is Effect.CALLBACK:
            stale |= {
                source.attrs["slot"] for source in repeatable.values() if source.op is not CONST
            }
        if reason:
            yield from close()
        elif (node.op is CONST or node.effect is Effect.READ) and node.outputs[0] not in given:
            repeatable[node.outputs[0]] = node
    yield from close()
