"""What `contrib.slim` has besides the layers."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import eagerflow as v2
from eagerflow._src.compat.v1.contrib.arg_scopes import add_arg_scope
from eagerflow._src.compat.v1.graphs import GraphKeys, get_collection
from eagerflow._src.compat.v1.scopes import variable_scope
from eagerflow._src.compat.v1.train.saver import Saver


def _in_turn(
    inputs: Any, layer: Any, calls: Sequence[Any], scope: Any, default: str, options: Any
) -> Any:
    with variable_scope(scope, default):
        for number, args in enumerate(calls, 1):
            args = args if isinstance(args, list | tuple) else [args]
            inputs = layer(inputs, *args, scope=f"{scope or layer.__name__}_{number}", **options)
    return inputs


def stack(inputs: Any, layer: Any, stack_args: Any, *, scope: Any = None, **kwargs: Any) -> Any:
    """Apply a layer once for each of `stack_args`, in scopes numbered from 1."""
    return _in_turn(inputs, layer, stack_args, scope, "Stack", kwargs)


def repeat(
    inputs: Any, repetitions: int, layer: Any, *args: Any, scope: Any = None, **kwargs: Any
) -> Any:
    """Apply a layer several times, each with variables of its own."""
    return _in_turn(inputs, layer, [args] * repetitions, scope, "Repeat", kwargs)


@add_arg_scope
def softmax(logits: Any, scope: str | None = None) -> Any:
    """Along the last axis."""
    return v2.nn.softmax(logits, name=scope)


def get_variables(
    scope: Any = None, suffix: str | None = None, collection: str = GraphKeys.GLOBAL_VARIABLES
) -> list[Any]:
    """Those in a scope whose names end with `suffix`."""
    pattern = getattr(scope, "name", scope) or ""
    return get_collection(
        collection, f"{pattern}.*{suffix}{':' * (':' not in suffix)}" if suffix else pattern
    )


def get_model_variables(scope: Any = None, suffix: str | None = None) -> list[Any]:
    """Those that layers made."""
    return get_variables(scope, suffix, GraphKeys.MODEL_VARIABLES)


def get_variables_to_restore(include: Any = None, exclude: Any = None) -> list[Any]:
    """The variables in the scopes `include`, by default all, and in none of `exclude`."""
    unwanted = {x.uid for scope in exclude or () for x in get_variables(scope)}
    return [
        x
        for scope in ([None] if include is None else include)
        for x in get_variables(scope)
        if x.uid not in unwanted
    ]


def assign_from_checkpoint_fn(
    model_path: str, var_list: Any, ignore_missing_vars: bool = False
) -> Callable[[Any], None]:
    """A function of a session that restores these variables."""
    named = var_list if isinstance(var_list, dict) else {x.op.name: x for x in var_list}
    if ignore_missing_vars:
        saved = dict(v2.train.list_variables(model_path))
        named = {name: x for name, x in named.items() if name in saved}
    return functools.partial(Saver(named, allow_empty=True).restore, save_path=model_path)
