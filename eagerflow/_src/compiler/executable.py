"""Runs a body, moving each part of it from the interpreter to native code once it recurs."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from itertools import compress, count
from typing import TYPE_CHECKING, Any

import numpy as np

from eagerflow._src.compiler.interpreter import Interpreter, OverBudgetError, last_uses
from eagerflow._src.compiler.layouts import dense, is_plain_view
from eagerflow._src.compiler.lowering import FIRST_OVERFLOW, Lowered, RefusedError, lower_call
from eagerflow._src.compiler.partition import NATIVE_DTYPES, Part, partition, slots_of
from eagerflow._src.compiler.schedule import Launch, flattened
from eagerflow._src.compiler.steady_runs import cuts_around_steady_runs
from eagerflow._src.core import shapes
from eagerflow._src.core.caching import cached_property
from eagerflow._src.core.context import overridden
from eagerflow._src.core.dispatch import as_array, run_impl
from eagerflow._src.core.gpus import Gpu, placement
from eagerflow._src.core.graph import Body, Node
from eagerflow._src.core.op import Effect
from eagerflow._src.core.settings import native_holders, settings
from eagerflow._src.core.storage import COUNTS_HOLDERS, UNSET, WRITE_LOCK, Cell, Slot
from eagerflow._src.core.tensor import Array
from eagerflow._src.loops.fields import SHORTCUT_FAILED, CannotLowerError

if TYPE_CHECKING:
    from eagerflow._src.backends.cpu.program import Program
    from eagerflow._src.backends.cuda.program import CudaProgram

CellSource = Callable[[Slot], Cell]

_CACHE_BYTES = 256 << 20
_MOST_SHAPES = 1024
# The first few shapes of a part are compiled on their second call. After that a shape must first
# have cost the interpreter as much as compiling it would, in small ops per node.
_EARLY_SHAPES = 4
_MANY_SHAPES = 8  # With this many, the nodes that they do not affect are compiled apart.
_LOWERING_COST, _GENERATION_COST = 20, 280
_LARGE_GRAPH = 2000
_HEAVY_ELEMENTS = 1 << 22  # A step whose tensors hold this many is compiled on its first call.


def own_cell(slot: Slot) -> Cell:
    return slot.cell


def _decline(*arguments: Any) -> None:
    """Stands in for native code that does not exist yet."""


@dataclass(eq=False)
class Variant:
    """A segment at one set of shapes."""

    calls: int = 0
    work: float = 0.0
    program: Program | CudaProgram | None = None
    gpu: Gpu | None = None
    strided: Sequence[int] = ()  # The arguments that it reads where they lie, without a copy.
    instances: list[Callable[..., Any]] = field(default_factory=list)
    capacities: dict[Any, int] = field(default_factory=dict)  # Of lists that grow.
    takes_shortcuts: bool = True
    fallback: Executable | None = None  # The segment, cut around a node that would not lower.


class Segment:
    """A run of nodes that becomes one native call."""

    def __init__(
        self, part: Part, cell_of: CellSource, refused: Mapping[Node, str], follows_strides: bool
    ) -> None:
        self.body, self.cell_of, self.refused = part.body, cell_of, refused
        self.device, self.follows_strides = part.device, follows_strides
        self.fixed = [n for n, tensor in enumerate(self.body.inputs) if tensor in part.fixed]
        slots = slots_of(self.body)
        self.cells = {slot: cell_of(slot) for slot in slots}
        self.written = [self.cells[slot] for slot, is_written in slots.items() if is_written]
        self.reshapable = [c for slot, c in self.cells.items() if not shapes.is_static(slot.dims)]
        self.node_count = sum(1 for _ in self.body.all_nodes())
        self.variants: dict[tuple[Any, ...], Variant] = {}  # Least recently used first.
        self.compiled = 0
        self._fallbacks: dict[frozenset[Node], Executable] = {}
        # The share of kernel code that the latest shapes changed; for a loop's length, little.
        self.novelty = 1.0
        self._latest_kernels: dict[Hashable, int] = {}
        self.native: Callable[..., Any] = _decline  # The instance that ran last.
        native_holders.add(self)

    def forget_native(self) -> None:
        self.native = _decline

    def finish_writing(self) -> None:
        """Wait for the native calls that write variables. Later ones need `WRITE_LOCK` to start."""
        if self.written:
            self.forget_native()
            for cell in self.written:
                cell.get()

    def is_paused_writing(self, cell: Cell) -> bool:
        """Whether a native call that writes `cell` is waiting for this thread's signal handler."""
        variants: list[Any] = list(self.variants.values()) if cell in self.written else []
        return any(v.program.is_running_here(call) for v in variants for call in v.instances)

    def run(self, arrays: Sequence[Array]) -> Sequence[Array]:
        if not self.fixed and type(results := self.native(*arrays)) is tuple:
            return results
        if settings.inspector is not None:
            return self._interpret(arrays, Variant())
        variant = self._variant(arrays)
        if variant.program is None and variant.fallback is None:
            is_ready = not settings.never_compile and all(
                c.get() is not UNSET for c in self.cells.values()
            )
            if not is_ready:
                return self._interpret(arrays, variant)
            if not self._is_due(variant):
                if len(self.variants) >= _MANY_SHAPES and (pieces := self._pieces) is not None:
                    outputs = pieces.run(arrays)
                    variant.calls += 1
                    variant.work += len(pieces.steps)
                    return outputs
                try:
                    return self._interpret(arrays, variant, self._compile_cost() - variant.work)
                except OverBudgetError:
                    pass
            self._compile(variant, arrays)
        if variant.fallback is not None:
            return variant.fallback.run(arrays)
        outcome = self._run_native(variant, arrays)
        while type(outcome) is int and outcome >= SHORTCUT_FAILED:
            if outcome == SHORTCUT_FAILED:
                variant.takes_shortcuts = False
            else:
                variant.capacities[list(variant.capacities)[outcome - FIRST_OVERFLOW]] *= 4
            self._compile(variant, arrays)
            outcome = self._run_native(variant, arrays)
        # After a failed check the interpreter meets the same fault, and names it.
        return outcome if type(outcome) is tuple else self._interpret(arrays, variant)

    def run_natively(self, arrays: Sequence[Array]) -> Any:
        """Compile now if need be. Gives a tuple of results, or anything else if it cannot run."""
        variant = self._variant(arrays)
        if variant.program is None and variant.fallback is None:
            self._compile(variant, arrays)
        return self._run_native(variant, arrays)

    @property
    def size(self) -> int:
        """Roughly the bytes that its native code holds."""
        return sum(v.program.size for v in list(self.variants.values()) if v.program)

    def _variant(self, arrays: Sequence[Array]) -> Variant:
        held = [cell.get() for cell in self.cells.values()] if settings.uses_gpu else []
        gpu = placement([*arrays, *held], self.device) if settings.uses_gpu else None
        follows = self.follows_strides and not settings.uses_gpu
        views = [n for n, array in enumerate(arrays) if is_plain_view(array)] if follows else []
        strided = [position for position in views if position not in self.fixed]
        forms: list[Any] = [array.shape for array in arrays]
        for position in self.fixed:
            forms[position] = forms[position], arrays[position].tobytes()
        key = (
            *forms,
            gpu,
            *[(position, arrays[position].strides) for position in strided],
            *[np.shape(cell.get()) for cell in self.reshapable],
        )
        variant = self.variants.pop(key, None) or Variant(gpu=gpu, strided=strided)
        self.variants[key] = variant
        if len(self.variants) > _MOST_SHAPES:
            self.variants.pop(next(iter(self.variants)), None)
        return variant

    @cached_property
    def _pieces(self) -> Executable | None:
        """The body, cut around what the shapes so far have left unaffected."""
        forms = zip(self.body.inputs, zip(*list(self.variants), strict=False), strict=False)
        cuts = cuts_around_steady_runs(self.body, [x for x, seen in forms if len(set(seen)) > 1])
        return Executable(self.body, self.cell_of, self.refused, cuts=cuts) if cuts else None

    def _compile_cost(self) -> float:
        return (_LOWERING_COST + _GENERATION_COST * self.novelty) * (self.node_count + 10)

    def _is_due(self, variant: Variant) -> bool:
        is_early = self.compiled < _EARLY_SHAPES and variant.calls > self.node_count // _LARGE_GRAPH
        if settings.compile_at_once or is_early or variant.work >= self._compile_cost():
            return True
        is_first_call = len(self.variants) == 1 and not variant.calls
        return is_first_call and self.node_count < _LARGE_GRAPH and _is_heavy_step(self.body)

    def _interpret(
        self, arrays: Sequence[Array], variant: Variant, budget: float = math.inf
    ) -> list[Array]:
        # Without control flow, every shape on the way is as it was in the variant's first run.
        is_checked = variant.calls > 0 and self.node_count == len(self.body.nodes)
        interpreter = Interpreter(self.cell_of, budget, is_checked)
        placed = overridden(device=self.device) if self.device else nullcontext()
        with WRITE_LOCK if self.written else nullcontext(), placed:
            held = [cell.get() for cell in self.cells.values()]  # Keeps native writers away.
            results = interpreter.run(self.body, arrays)
            interpreter.commit()
            del held
        variant.calls += 1
        variant.work += interpreter.work
        return results

    def _compile(self, variant: Variant, arrays: Sequence[Array]) -> None:
        is_first_try = not variant.capacities
        self.compiled += is_first_try
        variant.program, variant.instances = None, []
        variables = {slot: cell.get() for slot, cell in self.cells.items()}
        try:
            lowered = lower_call(
                self.body,
                arrays,
                self.fixed,
                variables,
                variant.capacities,
                variant.strided,
                variant.takes_shortcuts and variant.gpu is None,
            )
            variant.program = _program(lowered, variant.gpu)
            if is_first_try:
                self._compare_kernels(lowered)
        except (RefusedError, CannotLowerError) as error:
            if isinstance(error, RefusedError) and error.is_fault:
                # Raise now, before a first part could change variables. It may be in a dead branch.
                Interpreter(self.cell_of).run(self.body, arrays)
            nodes = [error.node] if isinstance(error, RefusedError) else self.body.nodes
            refused = {**self.refused, **dict.fromkeys(nodes, str(error))}
            if (key := frozenset(refused)) not in self._fallbacks:
                self._fallbacks[key] = Executable(self.body, self.cell_of, refused)
            variant.fallback = self._fallbacks[key]
        total = 0
        for other in reversed(list(self.variants.values())):
            total += other.program.size if other.program else 0
            if total > _CACHE_BYTES and other is not variant and other.program:
                other.program, other.instances, other.work = None, [], 0.0

    def _compare_kernels(self, lowered: Lowered) -> None:
        kernels = [step.kernel for step in flattened(lowered.steps) if isinstance(step, Launch)]
        sizes: dict[Hashable, int] = {k.structure: len(k.nodes) for k in kernels}
        new = sum(size for key, size in sizes.items() if key not in self._latest_kernels)
        self.novelty, self._latest_kernels = new / (sum(sizes.values()) or 1), sizes

    def _raise_on_host(self, arrays: Sequence[Array]) -> None:
        with overridden(device="/device:CPU:0"):
            Interpreter(self.cell_of).run(self.body, arrays)

    def _run_native(self, variant: Variant, arrays: Sequence[Array]) -> Any:
        """The results; or the status of a check that failed, or None."""
        program: Any = variant.program
        instances = variant.instances
        if program is None:  # Another thread has just evicted it.
            return None
        if variant.gpu is not None:
            with WRITE_LOCK:
                return program.run(arrays, self.cells, lambda: self._raise_on_host(arrays))
        operands = [a if n in variant.strided else dense(a) for n, a in enumerate(arrays)]
        with WRITE_LOCK if self.written else nullcontext():
            for _ in range(3):  # Another thread's native call can get in between these steps.
                for slot, cell in self.cells.items():
                    if (array := cell.get()) is not (ready := dense(array)):
                        cell.array = ready
                    del array, ready  # `exclusive` counts references.
                    if COUNTS_HOLDERS and slot in program.lowered.written:
                        cell.exclusive()
                for instance in instances:
                    if (results := instance(*operands)) is not None:
                        self.native = _decline if settings.uses_gpu else instance
                        return results
                try:
                    instances.append(program.instantiate(self.cell_of))
                except MemoryError:  # The interpreter names the op that needs too much.
                    break
        return None


def _is_heavy_step(body: Body) -> bool:
    """Whether it moves variables on, and so will recur, and is costly to interpret even once."""
    first_use: dict[Slot | None, Effect] = {}
    for node in body.all_nodes():
        first_use.setdefault(node.attrs.get("slot"), node.effect)
    written = [slot for slot, is_written in slots_of(body).items() if is_written]
    if not any(slot.dtype.is_inexact and first_use[slot] is not Effect.WRITE for slot in written):
        return False
    outputs = (tensor for node in body.all_nodes() for tensor in node.outputs)
    return sum(math.prod(filter(None, t.dims or ())) for t in outputs) >= _HEAVY_ELEMENTS


def _program(lowered: Lowered, gpu: Gpu | None) -> Program | CudaProgram:
    """Each back end is loaded on first use."""
    if gpu is None:
        from eagerflow._src.backends.cpu.program import Program

        return Program(lowered)
    from eagerflow._src.backends.cuda.program import CudaProgram

    return CudaProgram(lowered, gpu)


def _are_same(first: Sequence[Any], second: Sequence[Any]) -> bool:
    """By identity, as `==` on tensors is an op."""
    return [*map(id, first)] == [*map(id, second)]


class HostStep:
    """A node that stays in the interpreter. Its bodies, if it has any, may still be compiled."""

    def __init__(self, part: Part, cell_of: CellSource) -> None:
        self.body, self.reason, self.cell_of = part.body, part.reason, cell_of
        (self.node,) = part.body.nodes
        self.is_pure = self.node.effect in (Effect.NONE, Effect.READ, Effect.CHECK)
        self.inner: dict[Body, Executable] = {}
        node = self.node
        # All that the interpreter would do for it is to check the shapes and call `impl`.
        self.is_simple = (
            node.effect is Effect.NONE
            and not (node.late or node.bodies or "cell_of" in node.attrs)
            and _are_same(node.inputs, self.body.inputs)
        )
        kept = set(self.body.outputs)
        self._is_kept = [output in kept for output in node.outputs]
        self._checked: set[Hashable] = set()  # The shapes of calls that succeeded.

    def _run_body(self, body: Body, arrays: Sequence[Array]) -> list[Array]:
        if body not in self.inner:
            self.inner[body] = Executable(body, self.cell_of)
        return list(self.inner[body].run(arrays))

    def run(self, arrays: Sequence[Array]) -> Sequence[Array]:
        node = self.node
        has_check = self.is_simple and not node.op.checks_itself
        given = tuple([array.shape for array in arrays]) if has_check else ()
        if self.is_simple and given in self._checked and settings.inspector is None:
            try:
                result = run_impl(node.op, arrays, node.attrs)
                results = compress(result if node.is_multiple else [result], self._is_kept)
                return [r if type(r) is np.ndarray else as_array(r) for r in results]
            except Exception:  # The interpreter meets the same fault, and names it.
                pass
        values = dict(zip(self.body.inputs, arrays, strict=True))
        interpreter = Interpreter(self.cell_of)
        slot = self.node.attrs.get("slot")
        with nullcontext() if slot is None else WRITE_LOCK:
            held = slot and self.cell_of(slot).get()  # Keeps native writers away.
            interpreter.execute(self.node, values, self._run_body)
            interpreter.commit()
            del held
        if len(self._checked) < _MOST_SHAPES:
            self._checked.add(given)
        return [values[output] for output in self.body.outputs]


class Executable:
    """A body bound to the cells of its variables. `function` and `Session` both run one.

    If it `follows_strides`, it is compiled for the layout of each view, instead of copying it.
    """

    def __init__(
        self,
        body: Body,
        cell_of: CellSource = own_cell,
        refused: Mapping[Node, str] | None = None,
        follows_strides: bool = False,
        cuts: Collection[Node] = (),
    ) -> None:
        self.body = body
        parts = partition(body, refused or {}, cuts)
        # With one native part, callers can go straight to its code: `whole.native(*arguments)`
        # takes arrays or eager tensors, and gives a tuple of new arrays if it could run.
        is_whole = len(parts) == 1 and not parts[0].reason and not parts[0].fixed
        if is_whole := is_whole and all(t.dtype in NATIVE_DTYPES for t in body.inputs):
            parts[0].body.inputs, parts[0].body.outputs = body.inputs, body.outputs
        self.steps = [
            HostStep(part, cell_of)
            if part.reason
            else Segment(part, cell_of, refused or {}, follows_strides)
            for part in parts
        ]
        self.is_whole = is_whole
        self.whole: Any = self.steps[0] if is_whole else _NotWhole
        dying = last_uses([step.body.inputs for step in self.steps], body.outputs)
        # A run keeps its values in a list, in the order in which they are made.
        places = count()
        place_of = {tensor: next(places) for tensor in body.inputs}
        self._plan: list[tuple[Any, ...]] = []
        for step, dead in zip(self.steps, dying, strict=True):
            reads = [[place_of[tensor] for tensor in some] for some in (step.body.inputs, dead)]
            self._plan.append((step.run, *reads))
            place_of.update(zip(step.body.outputs, places, strict=False))  # Constants are remade.
        self._outputs = [place_of[tensor] for tensor in body.outputs]

    def run(self, arrays: Sequence[Array]) -> Sequence[Array]:
        """The outputs, which may share memory with the inputs, constants and variables."""
        if self.is_whole:
            return self.steps[0].run(arrays)
        values: list[Any] = [*arrays]
        value_at = values.__getitem__
        for run, places, dying in self._plan:
            values += run([*map(value_at, places)])
            for place in dying:
                values[place] = None
        return [*map(value_at, self._outputs)]


class _NotWhole:
    native = run_natively = staticmethod(_decline)
