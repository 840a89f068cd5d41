"""`arg_scope`: default arguments for the functions that are called in a block."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from eagerflow._src.compat.v1.graphs import (
    add_to_collection,
    add_to_collections,
    get_collection,
    get_collection_ref,
)

Defaults = dict[Any, dict[str, Any]]


class _Open(threading.local):
    defaults: Defaults = {}  # noqa: RUF012 (it is replaced, never changed)


_open = _Open()


def add_arg_scope(func: Callable[..., Any]) -> Callable[..., Any]:
    """Let `arg_scope` give this function defaults."""

    @functools.wraps(func)
    def with_defaults(*args: Any, **kwargs: Any) -> Any:
        return func(*args, **_open.defaults.get(with_defaults, {}) | kwargs)

    vars(with_defaults)["takes_arg_scope"] = True
    return with_defaults


@contextmanager
def arg_scope(list_ops_or_scope: Any, **kwargs: Any) -> Iterator[Defaults]:
    """Give a list of functions these defaults, or enter again what an earlier block gave."""
    outer = _open.defaults
    if isinstance(list_ops_or_scope, dict):
        if kwargs:
            raise ValueError("a scope that is entered again takes no arguments")
        inner = dict(list_ops_or_scope)
    else:
        if plain := [op for op in list_ops_or_scope if not hasattr(op, "takes_arg_scope")]:
            raise ValueError(f"{plain[0]!r} is not decorated with add_arg_scope")
        inner = outer | {op: outer.get(op, {}) | kwargs for op in list_ops_or_scope}
    _open.defaults = inner
    try:
        yield inner
    finally:
        _open.defaults = outer


def collect_named_outputs(collections: Any, alias: str, outputs: Any) -> Any:
    """Add a tensor to collections, from which `convert_collection_to_dict` gives it by name."""
    if collections:
        add_to_collections(collections, outputs)
        add_to_collection(_ALIASES, (outputs, alias.rstrip("/")))
    return outputs


_ALIASES: Any = ("aliases",)


def convert_collection_to_dict(collection: str, clear_collection: bool = False) -> dict[str, Any]:
    """The tensors of a collection, by the names of the scopes that made them."""
    members = set(get_collection(collection))
    if clear_collection:
        get_collection_ref(collection).clear()
    return {alias: tensor for tensor, alias in get_collection(_ALIASES) if tensor in members}
