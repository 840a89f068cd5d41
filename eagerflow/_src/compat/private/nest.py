"""`tensorflow.python.util.nest`: paths and shallow structures, for TensorFlow Probability."""

# ruff: noqa: F401
from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from eagerflow._src.core import nest
from eagerflow._src.core.nest import (
    assert_same_structure,
    flatten,
    is_nested,
    map_structure,
    pack_sequence_as,
)

Path = tuple[Any, ...]
_sequence_like = nest.rebuild


def is_mapping(value: Any) -> bool:
    return isinstance(value, Mapping)


def is_namedtuple(value: Any, strict: bool = False) -> bool:
    return isinstance(value, tuple) and hasattr(value, "_fields")


_is_namedtuple = is_namedtuple


def _items(structure: Any, expand: bool = False) -> list[tuple[Any, Any]] | None:
    values = nest.children(structure, expand)
    if values is None:
        return None
    keys: Any = range(len(values))
    if isinstance(structure, Mapping):
        keys = sorted(structure)
    elif hasattr(structure, "__attrs_attrs__"):
        keys = [field.name for field in structure.__attrs_attrs__]
    return list(zip(getattr(structure, "_fields", keys), values, strict=True))


def _yield_sorted_items(structure: Any) -> Iterator[tuple[Any, Any]]:
    return iter(_items(structure, True) or ())


def _yield_value(structure: Any) -> Iterator[Any]:
    return iter(nest.children(structure, True) or ())


def _are_alike(shallow: Any, tree: Any) -> bool:
    if is_namedtuple(shallow) and is_namedtuple(tree):
        return bool(shallow._fields == tree._fields)
    are_mappings = is_mapping(shallow) and is_mapping(tree)
    return are_mappings or isinstance(tree, type(shallow)) or not is_nested(shallow)


def _up_to(
    shallow: Any, tree: Any, check_types: bool, expand: bool, path: Path = ()
) -> Iterator[tuple[Path, Any]]:
    """What `tree` has where `shallow` has leaves. Libraries match on the errors' words."""
    wanted = _items(shallow, expand)
    if wanted is None:
        yield path, tree
        return
    found = _items(tree, expand)
    if found is None:
        raise TypeError(f"If shallow structure is a sequence, input must also be one: {type(tree)}")
    if check_types and not _are_alike(shallow, tree):
        kinds = f"{type(shallow)} and {type(tree)}"
        raise TypeError(f"The two structures don't have the same sequence type: {kinds}")
    if len(found) != len(wanted):
        lengths = f"{len(wanted)} and {len(found)}"
        raise ValueError(f"The two structures don't have the same sequence length: {lengths}")
    if is_mapping(shallow):
        if absent := dict(wanted).keys() - dict(found).keys():
            raise ValueError(f"the shallow structure has keys that the input lacks: {absent}")
        found = [(key, dict(found)[key]) for key, _ in wanted]
    for (key, inner), (_, item) in zip(wanted, found, strict=True):
        yield from _up_to(inner, item, check_types, expand, (*path, key))


def flatten_with_tuple_paths_up_to(
    shallow_tree: Any, input_tree: Any, check_types: bool = True, expand_composites: bool = False
) -> list[tuple[Path, Any]]:
    return list(_up_to(shallow_tree, input_tree, check_types, expand_composites))


def flatten_up_to(*args: Any, **kwargs: Any) -> list[Any]:
    return [leaf for _, leaf in flatten_with_tuple_paths_up_to(*args, **kwargs)]


def assert_shallow_structure(*args: Any, **kwargs: Any) -> None:
    flatten_with_tuple_paths_up_to(*args, **kwargs)


def flatten_with_tuple_paths(structure: Any, expand_composites: bool = False) -> list[Any]:
    return list(_up_to(structure, structure, False, expand_composites))


def yield_flat_paths(nest: Any, expand_composites: bool = False) -> Iterator[Path]:
    return (path for path, _ in flatten_with_tuple_paths(nest, expand_composites))


def flatten_with_joined_string_paths(
    structure: Any, separator: str = "/", expand_composites: bool = False
) -> list[tuple[str, Any]]:
    pairs = flatten_with_tuple_paths(structure, expand_composites)
    return [(separator.join(map(str, path)), leaf) for path, leaf in pairs]


def map_structure_with_tuple_paths_up_to(
    shallow_tree: Any,
    func: Callable[..., Any],
    *inputs: Any,
    check_types: bool = True,
    expand_composites: bool = False,
    **kwargs: Any,
) -> Any:
    columns = [list(_up_to(shallow_tree, x, check_types, expand_composites)) for x in inputs]
    rows = zip(*columns, strict=True)
    results = [func(row[0][0], *[leaf for _, leaf in row], **kwargs) for row in rows]
    return pack_sequence_as(shallow_tree, results, expand_composites)


def map_structure_with_tuple_paths(func: Callable[..., Any], *structure: Any, **kwargs: Any) -> Any:
    return map_structure_with_tuple_paths_up_to(structure[0], func, *structure, **kwargs)


def map_structure_up_to(shallow_tree: Any, func: Any, *inputs: Any, **kwargs: Any) -> Any:
    return map_structure_with_tuple_paths_up_to(
        shallow_tree, lambda _, *leaves, **rest: func(*leaves, **rest), *inputs, **kwargs
    )


def get_traverse_shallow_structure(
    traverse_fn: Callable[[Any], Any], structure: Any, expand_composites: bool = False
) -> Any:
    """The part of `structure` that `traverse_fn` enters, with its answers as leaves."""
    enters, items = traverse_fn(structure), nest.children(structure, expand_composites)
    if items is None or enters is False:
        return enters
    flags = [True] * len(items) if enters is True else nest.children(enters) or ()
    inner = [
        flag and get_traverse_shallow_structure(traverse_fn, item, expand_composites)
        for flag, item in zip(flags, items, strict=True)
    ]
    return nest.rebuild(structure, inner)
