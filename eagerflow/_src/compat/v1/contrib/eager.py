"""`contrib.eager`: eager mode's first names, and gradients as functions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import eagerflow as v2

Function = Callable[..., Any]


def value_and_gradients_function(f: Function, params: Sequence[int] | None = None) -> Function:
    """A function that gives `f`'s value, and its gradients for the arguments at `params`."""

    def both(*args: Any, dy: Any = None) -> tuple[Any, list[Any]]:
        places = range(len(args)) if params is None else params
        with v2.GradientTape() as tape:
            # Copies, so that one tensor passed twice gets two gradients.
            sources = {place: v2.identity(args[place]) for place in places}
            tape.watch(list(sources.values()))
            value = f(*[sources.get(place, argument) for place, argument in enumerate(args)])
        return value, tape.gradient(value, list(sources.values()), dy)

    return both


def gradients_function(f: Function, params: Sequence[int] | None = None) -> Function:
    """A function that gives `f`'s gradients for the arguments at `params`, or for all."""
    both = value_and_gradients_function(f, params)
    return lambda *args, **kwargs: both(*args, **kwargs)[1]


def implicit_value_and_gradients(f: Function) -> Function:
    """A function that gives `f`'s value, and a gradient paired with each variable that it used."""

    def both(*args: Any, **kwargs: Any) -> tuple[Any, list[Any]]:
        with v2.GradientTape() as tape:
            value = f(*args, **kwargs)
        if not (variables := list(tape.watched_variables())):
            raise ValueError("the function used no trainable variables")
        return value, list(zip(tape.gradient(value, variables), variables, strict=True))

    return both


def implicit_gradients(f: Function) -> Function:
    """A function that gives a gradient paired with each variable that `f` used."""
    both = implicit_value_and_gradients(f)
    return lambda *args, **kwargs: both(*args, **kwargs)[1]


class Iterator:
    """One pass over a dataset."""

    def __init__(self, dataset: Any) -> None:
        self._elements = iter(dataset)

    def __iter__(self) -> Iterator:
        return self

    def __next__(self) -> Any:
        return next(self._elements)

    next = get_next = __next__


def num_gpus() -> int:
    """The number of GPUs that ops can run on."""
    return len(v2.config.list_physical_devices("GPU"))
