"""`custom_gradient`: replaces the derivative of a block of code."""

from __future__ import annotations

import functools
import inspect
import threading
from collections.abc import Callable, Sequence
from typing import Any

from eagerflow._src.core import nest, shapes
from eagerflow._src.core.context import Recorder, overridden, state
from eagerflow._src.core.convert import convert
from eagerflow._src.core.dispatch import apply_multiple
from eagerflow._src.core.errors import ShapeError, locate
from eagerflow._src.core.graph import Body
from eagerflow._src.core.op import Kind, Op, Spec
from eagerflow._src.core.source import signature_of
from eagerflow._src.core.subgraph import FunctionGraph, replay_body
from eagerflow._src.core.tensor import Operand, Tensor
from eagerflow._src.core.variable import Variable
from eagerflow._src.ops.arrays.broadcasting import broadcast_to
from eagerflow._src.ops.arrays.creation import zeros
from eagerflow._src.ops.arrays.gathering import IndexedSlices
from eagerflow._src.ops.arrays.shaping import shape_of

# From a cotangent for each output to a gradient, or None, for each source.
Backward = Callable[..., Sequence[Any]]

# A rule may call the function that it belongs to, so tracing rules has to stop somewhere.
_MOST_NESTED_RULES = 4
_UNNAMED = "custom_gradient"


def _gradient(
    g: list[Tensor | None],
    values: list[Tensor],
    needed: tuple[bool, ...],
    count: int,
    targets: tuple[int, ...],
    backward: Backward | Body | None,
) -> list[Any]:
    results: list[Any] = [None] * len(values)
    if not any(needed[position] for position in targets):
        return results
    if backward is None:
        raise LookupError("this custom gradient is Python code, which was not saved with its graph")
    seeds = [
        zeros(shape_of(value), value.dtype) if seed is None else seed
        for seed, value in zip(g, values, strict=False)
    ]
    if isinstance(backward, Body):  # What it captured comes last among the inputs.
        captured = values[len(values) + count - len(backward.inputs) :]
        found: Sequence[Any] = replay_body(backward, [*seeds, *captured])
    else:
        found = backward(*seeds)
    for position, gradient in zip(targets, found, strict=True):
        if gradient is not None and needed[position]:
            results[position] = _fitted(gradient, values[position])
    return results


def _fitted(gradient: Any, source: Tensor) -> Any:
    if isinstance(gradient, IndexedSlices):
        return gradient
    gradient = convert(gradient, source.dtype)
    if shapes.compatible(gradient.dims, source.dims):
        return gradient
    if gradient.dims == ():
        return broadcast_to(gradient, shape_of(source))
    wanted, given = shapes.show(source.dims), shapes.show(gradient.dims)
    raise locate(
        ShapeError(f"an input is {wanted}, but its gradient is {given}."), "custom_gradient"
    )


# Passes on its first `count` inputs. `backward` gives the gradients of the inputs at `targets`.
CUSTOM_GRADIENT = Op(
    "IdentityN",
    impl=lambda xp, *values, count, targets, backward: list(values[:count]),
    infer=lambda *values, count, **attrs: [Spec(x.dims, x.dtype) for x in values[:count]],
    gradient=_gradient,
    lower=lambda out, *values, count, **attrs: list(values[:count]),
    checks_itself=True,
    variant="custom",
    attributes={"count": Kind.INTS, "targets": Kind.OTHER, "backward": Kind.OTHER},
)


class _Nesting(threading.local):
    depth = 0


_nesting = _Nesting()


def with_gradient(
    outputs: Sequence[Tensor], sources: Sequence[Tensor], backward: Backward
) -> list[Tensor]:
    """`outputs`, whose cotangents reach `sources` through `backward` and go nowhere else."""
    count = len(outputs)
    targets = tuple(range(count, count + len(sources)))
    rule: Backward | Body = backward
    captured: list[Tensor] = []
    if state.graph is not None and state.graph.is_function:
        # The node may be replayed on other tensors, which a Python closure would know nothing of.
        try:
            rule, given, captured = _traced(backward, outputs, sources)
            targets = tuple(targets[n] for n in given)
        except Exception as error:  # It only matters to those who ask for the gradient.
            rule = functools.partial(_raise, error)
    inputs = [*outputs, *sources, *captured]
    return apply_multiple(CUSTOM_GRADIENT, *inputs, count=count, targets=targets, backward=rule)


def owner_of(backward: Backward | Body | None) -> str:
    """The name of the function that a rule is the custom gradient of, or "" if that is unknown."""
    if not isinstance(backward, Body):
        return getattr(backward, "owner", "")
    name = getattr(backward.inputs[0].graph, "name", "")
    return "" if name == _UNNAMED else name


def _raise(error: Exception, *seeds: Tensor) -> Any:
    raise error


def _traced(
    backward: Backward, outputs: Sequence[Tensor], sources: Sequence[Tensor]
) -> tuple[Body, list[int], list[Tensor]]:
    """The rule's graph, which of the sources it gives a gradient for, and what it captures."""
    if _nesting.depth >= _MOST_NESTED_RULES:
        raise LookupError(f"in a traced function, custom gradients nest {_MOST_NESTED_RULES} deep")
    graph = FunctionGraph(owner_of(backward) or _UNNAMED)
    _nesting.depth += 1
    try:
        with graph.tracing():
            found = backward(*[graph.parameter(Spec(y.dims, y.dtype)) for y in outputs])
            given = [
                n for n, g in enumerate(found) if g is not None and sources[n].dtype.is_inexact
            ]
            graph.outputs = [graph.own(convert(found[n], sources[n].dtype)) for n in given]
    finally:
        _nesting.depth -= 1
    return graph.body(), given, [outer for outer, _ in graph.symbolic_captures]


class VariableWatcher(Recorder):
    """Notes the variables that a block reads."""

    def __init__(self) -> None:
        self.variables: dict[int, Variable] = {}

    def accessed(self, variable: Variable) -> None:
        self.variables[variable.uid] = variable


def _takes_variables(grad_fn: Callable[..., Any]) -> bool:
    parameters = signature_of(grad_fn).parameters
    return "variables" in parameters or any(p.kind is p.VAR_KEYWORD for p in parameters.values())


def _is_source(leaf: Any) -> bool:
    return isinstance(leaf, Operand)


def _backward(
    grad_fn: Callable[..., Any], leaves: list[Any], variables: list[Variable]
) -> Backward:
    if variables and not _takes_variables(grad_fn):
        raise TypeError(
            f"the function reads the variables {[variable.name for variable in variables]}, so "
            "its gradient function must take `variables` and give their gradients too"
        )

    def backward(*seeds: Tensor) -> list[Any]:
        by_inputs, by_variables = (
            grad_fn(*seeds, variables=variables) if variables else (grad_fn(*seeds), [])
        )
        if len(by_variables) != len(variables):
            raise ValueError(f"got {len(by_variables)} gradients for {len(variables)} variables")
        found, count = nest.flatten(by_inputs), sum(map(_is_source, leaves))
        if len(found) == len(leaves):  # With a place for each argument that is not a tensor.
            found = [g for g, leaf in zip(found, leaves, strict=True) if _is_source(leaf)]
        if len(found) != count and (count or by_inputs is not None):
            raise ValueError(f"custom_gradient: got {len(found)} gradients for {count} inputs")
        return [*found[:count], *by_variables]

    return backward


def _name_of(f: Any) -> str:
    f = inspect.unwrap(f.func if isinstance(f, functools.partial) else f)
    name: str = getattr(f, "__qualname__", type(f).__name__).rpartition("<locals>.")[2]
    return f"the lambda of line {f.__code__.co_firstlineno}" if name == "<lambda>" else name


def _call(f: Callable[..., Any], name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    watcher = VariableWatcher()
    is_followed = state.graph is not None or state.recorders
    with overridden(recorders=(watcher, *state.recorders) if is_followed else ()):
        result, grad_fn = f(*args, **kwargs)
    outputs = [convert(leaf) for leaf in nest.flatten(result, True) if leaf is not None]
    if is_followed and outputs:
        leaves = nest.flatten(args)
        sources = [leaf for leaf in leaves if _is_source(leaf)]
        passed = {source.uid for source in sources}
        variables = [
            variable
            for uid, variable in sorted(watcher.variables.items())
            if variable.trainable and uid not in passed
        ]
        backward = _backward(grad_fn, leaves, variables)
        vars(backward)["owner"] = name
        outputs = with_gradient(outputs, list(map(convert, sources + variables)), backward)
    remaining = iter(outputs)
    return nest.map_structure(
        lambda leaf: leaf if leaf is None else next(remaining), result, expand_composites=True
    )


def custom_gradient(f: Callable[..., Any] | None = None) -> Any:
    """Decorate `f`, which gives `(result, grad_fn)`, to give `result` with that gradient.

    `grad_fn` takes a cotangent for each tensor in the result, and gives a gradient for each tensor
    among the positional arguments. If `f` reads other trainable variables, `grad_fn` also takes
    `variables`, and gives `(gradients of the arguments, gradients of the variables)`.
    """
    if f is None:
        return custom_gradient
    name = _name_of(f)

    @functools.wraps(f)
    def decorated(*args: Any, **kwargs: Any) -> Any:
        return _call(f, name, args, kwargs)

    return decorated


def grad_pass_through(f: Callable[..., Any]) -> Callable[..., Any]:
    """`f`, with the gradient of the identity. Variables that it reads get none."""

    def passing(*args: Any, **kwargs: Any) -> Any:
        def grad_fn(*seeds: Tensor, variables: Sequence[Variable] = ()) -> Any:
            return (seeds, [None] * len(variables)) if variables else seeds

        return f(*args, **kwargs), grad_fn

    return custom_gradient(functools.wraps(f)(passing))  # type: ignore[no-any-return]
