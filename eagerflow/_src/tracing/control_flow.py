"""`cond`, `switch_case` and `while_loop`: plain Python in eager mode, and nodes in a graph."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from eagerflow._src.core import dtypes, nest, shapes
from eagerflow._src.core.context import state
from eagerflow._src.core.convert import convert, convert_all
from eagerflow._src.core.errors import DTypeError, ShapeError, locate
from eagerflow._src.core.graph import Node
from eagerflow._src.core.op import Spec
from eagerflow._src.core.subgraph import FunctionGraph
from eagerflow._src.core.tensor import Operand, Tensor, TensorLike
from eagerflow._src.core.tensor_shape import TensorShape, as_dims
from eagerflow._src.core.tensor_spec import TensorSpec
from eagerflow._src.ops.arrays.conversion import cast, stop_gradient
from eagerflow._src.ops.arrays.shaping import ensure_shape, reshape
from eagerflow._src.tracing.control_flow_nodes import add_case, add_while, traced


class Hooks:
    """AutoGraph replaces `convert`, to rewrite the functions that are traced here."""

    convert: Callable[[Callable[..., Any]], Callable[..., Any]] = staticmethod(
        lambda function: function
    )


def _scalar(value: TensorLike, dtype: dtypes.DType, role: str) -> Tensor:
    tensor = convert(value)
    if shapes.element_count(tensor.dims) not in (None, 1):
        message = f"{role} must be a scalar, but has shape {shapes.show(tensor.dims)}."
        raise locate(ShapeError(message))
    return cast(tensor if tensor.dims == () else reshape(tensor, ()), dtype)


def _leaves(structure: Any) -> list[Any]:
    return nest.flatten(structure, expand_composites=True)


def _merged(structures: Sequence[Any]) -> Any:
    """The first structure, with each composite value knowing what any of the others does."""

    def merged(first: Any, *others: Any) -> Any:
        return first.merged_with(others) if hasattr(first, "merged_with") else first

    return nest.map_structure(merged, *structures, check_types=False)


def _choose(selector: Tensor, branches: Sequence[Callable[[], Any]], name: str | None) -> Any:
    graphs, results, leaves = [FunctionGraph() for _ in branches], [], []
    for graph, branch in zip(graphs, branches, strict=True):
        with graph.tracing():
            results.append(Hooks.convert(branch)())
            leaves.append(
                [convert(x) if isinstance(x, Operand) else x for x in _leaves(results[-1])]
            )
    try:
        for result in results[1:]:
            nest.assert_same_structure(results[0], result, False, expand_composites=True)
    except ValueError as error:
        raise locate(DTypeError(f"the branches must give one structure, but {error}.")) from None
    is_present = []
    for options in zip(*leaves, strict=True):
        tensors = _in_one_dtype(options)
        is_present.append(bool(tensors))
        for graph, tensor in zip(graphs, tensors, strict=False):
            graph.outputs.append(graph.own(tensor))
    outputs = iter(add_case(selector, graphs, name))
    flat = [next(outputs) if present else None for present in is_present]
    return nest.pack_sequence_as(_merged(results), flat, expand_composites=True)


def _in_one_dtype(options: Sequence[Any]) -> list[Tensor]:
    """What each branch gives in one place, as tensors; or nothing, if there is no value."""
    if any(option is None for option in options):
        if not all(option is None or isinstance(option, Node | Operand) for option in options):
            raise locate(DTypeError("one branch gives None where another gives a value."))
        return []
    options = [True if isinstance(option, Node) else option for option in options]
    tensors = convert_all(options)
    if len({tensor.dtype for tensor in tensors}) > 1:
        names = " and ".join(tensor.dtype.name for tensor in tensors)
        raise locate(DTypeError(f"the branches must give one dtype, but give {names}."))
    return tensors


def cond(
    pred: TensorLike,
    true_fn: Callable[[], Any] | None = None,
    false_fn: Callable[[], Any] | None = None,
    name: str | None = None,
) -> Any:
    """`true_fn()` if `pred` holds, else `false_fn()`. Only the chosen one's effects happen."""
    if not callable(true_fn) or not callable(false_fn):
        raise TypeError("cond needs two functions that take no arguments")
    if state.graph is None or not isinstance(pred, Operand):
        return true_fn() if pred else false_fn()
    is_false = ~_scalar(pred, dtypes.bool_, "the condition")
    return _choose(cast(is_false, dtypes.int32), [true_fn, false_fn], name)


def switch_case(
    branch_index: TensorLike,
    branch_fns: Any,
    default: Callable[[], Any] | None = None,
    name: str | None = "switch_case",
) -> Any:
    """Call the function with this number; out of range, `default` or else the last one."""
    items = list(branch_fns.items() if isinstance(branch_fns, Mapping) else branch_fns)
    numbered = dict(enumerate(items) if all(map(callable, items)) else items)
    if not items or sorted(numbered) != list(range(len(items))):
        raise ValueError(f"branches must be numbered from 0 without gaps, got {sorted(numbered)}")
    branches = [numbered[n] for n in range(len(items))] + ([default] if default else [])
    if state.graph is None or not isinstance(branch_index, Operand):
        number = int(branch_index)
        return branches[number if 0 <= number < len(items) else -1]()
    return _choose(_scalar(branch_index, dtypes.int32, "the branch index"), branches, name)


def _next_values(body: Callable[..., Any], values: Any) -> Any:
    """The body's result, in the outer container of `values`."""
    result = body(*values)
    is_bare = len(values) == 1 and not (isinstance(result, list | tuple) and len(result) == 1)
    if is_bare or not isinstance(result, list | tuple):
        result = [result]
    if len(result) != len(values):
        raise ValueError(f"the loop has {len(values)} variables, but its body gives {len(result)}")
    return nest.rebuild(values, list(result))


def while_loop(
    cond: Callable[..., Any],
    body: Callable[..., Any],
    loop_vars: Any,
    shape_invariants: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    maximum_iterations: TensorLike = None,
    name: str | None = None,
) -> Any:
    """Replace `loop_vars` by `body(*loop_vars)` for as long as `cond(*loop_vars)` holds.

    In a graph each variable keeps its dtype, and its shape unless `shape_invariants` loosens it.
    `parallel_iterations` and `swap_memory` are performance hints, and are ignored.
    """
    if not callable(cond) or not callable(body):
        raise TypeError("while_loop needs two functions")
    values = loop_vars if isinstance(loop_vars, list | tuple) else [loop_vars]
    if state.graph is None:
        remaining = math.inf if maximum_iterations is None else int(maximum_iterations)
        while remaining > 0 and cond(*values):
            values, remaining = _next_values(body, values), remaining - 1
        values = nest.map_structure(
            lambda x: convert(x) if isinstance(x, int | float) else x, values
        )
    else:
        functions = Hooks.convert(cond), Hooks.convert(body)
        values = _traced_loop(*functions, values, shape_invariants, maximum_iterations, name)
    if not back_prop:
        values = nest.map_structure(stop_gradient, values, expand_composites=True)
    return values if isinstance(loop_vars, list | tuple) else values[0]


def _loop_specs(values: Any, invariants: Any) -> list[Spec]:
    """What is known of each tensor in the loop's variables, in every round."""
    leaves = nest.flatten(values)
    given = [None] * len(leaves) if invariants is None else nest.flatten(invariants)
    if len(given) != len(leaves):
        raise ValueError(
            f"there are {len(leaves)} loop variables, but {len(given)} shape invariants"
        )
    specs = []
    for leaf, invariant in zip(leaves, given, strict=True):
        if isinstance(leaf, nest.Composite):
            parts = [convert(part) for part in _leaves(leaf) if part is not None]
            loosened = getattr(leaf, "loop_dims", None) or [
                t.dims and (None, *t.dims[1:]) for t in parts
            ]
            specs += [Spec(dims, t.dtype) for dims, t in zip(loosened, parts, strict=True)]
        elif leaf is not None:
            shape = invariant.shape if isinstance(invariant, TensorSpec) else invariant
            dims = leaf.dims if shape is None else as_dims(TensorShape(shape))
            shapes.merge(dims, leaf.dims)
            specs.append(Spec(dims, leaf.dtype))
    return specs


def _kept_to(spec: Spec, value: Any, number: int) -> Tensor:
    tensor = convert(value, None, spec.dtype)
    if tensor.dtype is not spec.dtype:
        message = f"loop variable {number} is {spec.dtype.name}, but becomes {tensor.dtype.name}."
        raise locate(DTypeError(message))
    if not shapes.compatible(spec.dims, tensor.dims):
        before, after = shapes.show(spec.dims), shapes.show(tensor.dims)
        message = f"loop variable {number} has shape {before}, but becomes {after}."
        raise locate(ShapeError(f"{message} Allow that with shape_invariants."))
    return tensor if shapes.covers(spec.dims, tensor.dims) else ensure_shape(tensor, spec.dims)


def _traced_loop(
    cond: Callable[..., Any],
    body: Callable[..., Any],
    values: Any,
    invariants: Any,
    maximum: TensorLike,
    name: str | None,
) -> Any:
    values = nest.map_structure(
        lambda x: x if x is None or isinstance(x, nest.Composite) else convert(x), values
    )
    leaves, results = _leaves(values), [values]
    initial = [convert(leaf) for leaf in leaves if leaf is not None]
    specs = _loop_specs(values, invariants)
    limit = None if maximum is None else _scalar(maximum, dtypes.int32, "maximum_iterations")

    def packed(template: Any, tensors: Sequence[Tensor]) -> Any:
        remaining = iter(tensors)
        flat = [None if leaf is None else next(remaining) for leaf in leaves]
        return nest.pack_sequence_as(template, flat, expand_composites=True)

    def test(rounds: Tensor, *tensors: Tensor) -> list[Tensor]:
        holds = _scalar(cond(*packed(values, tensors)), dtypes.bool_, "the loop's condition")
        return [holds if limit is None else holds & (rounds < limit)]

    def step(rounds: Tensor, *tensors: Tensor) -> list[Tensor]:
        results.append(_next_values(body, packed(values, tensors)))
        nest.assert_same_structure(values, results[-1], False, expand_composites=True)
        new = [x for x, old in zip(_leaves(results[-1]), leaves, strict=True) if old is not None]
        return [rounds + 1, *map(_kept_to, specs, new, range(len(new)))]

    zero = convert(0, dtypes.int32)
    graphs = [traced(FunctionGraph(), [zero, *specs], function) for function in (test, step)]
    outputs = add_while([zero, *initial], graphs[0], graphs[1], limit, name)
    return packed(_merged(results), outputs[1:])
