"""Nested lists, tuples and dictionaries, with TensorFlow's rules: dictionaries go by sorted key."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, MappingView, Sequence
from typing import Any


class Composite:
    """A value made of several tensors, which `expand_composites` looks inside.

    It gives functions their meaning for it in `core/overrides.py`.
    """

    __slots__ = ()

    def components(self) -> tuple[Any, ...]:
        """The tensors inside."""
        raise NotImplementedError

    def _inner_values(self) -> Sequence[Any]:
        """What `children` asks for. A library's composite may use `components` for other things."""
        return self.components()

    def with_components(self, components: Sequence[Any]) -> Any:
        """A value like this one around other tensors. It must not keep or check the old ones."""
        raise NotImplementedError

    @property
    def type_spec(self) -> Any:
        """What describes this value in a signature or a dataset."""
        raise TypeError(f"no spec describes a {type(self).__name__}")


@functools.lru_cache(maxsize=1024)
def _opener(kind: type) -> Callable[[Any], Sequence[Any]] | None:
    """How to get at the children of a structure of this type; None for a leaf."""
    if issubclass(kind, Mapping):
        return lambda mapping: [mapping[key] for key in sorted(mapping)]
    if hasattr(kind, "__attrs_attrs__"):
        return lambda record: [getattr(record, field.name) for field in record.__attrs_attrs__]
    if hasattr(kind, "__tf_flatten__"):
        return lambda record: tuple(record.__tf_flatten__()[1])
    is_text = issubclass(kind, str | bytes | bytearray | memoryview)
    return list if issubclass(kind, Sequence | MappingView) and not is_text else None


def is_nested(seq: Any) -> bool:
    """Whether `seq` is a structure rather than a leaf.

    Structures are sequences, mappings and their views, `attrs` classes, and classes with
    `__tf_flatten__` and `__tf_unflatten__`. A dataclass without those two is a leaf.
    """
    return _opener(seq.__class__) is not None


def children(structure: Any, expand_composites: bool = False) -> Sequence[Any] | None:
    """What is directly inside a structure; None for a leaf."""
    if isinstance(structure, (list, tuple)):
        return structure
    if (opener := _opener(structure.__class__)) is not None:
        return opener(structure)
    if expand_composites and isinstance(structure, Composite):
        return structure._inner_values()
    return None


def labels(structure: Any) -> Any:
    """What a structure holds besides its children: a mapping's keys, or a class's metadata."""
    if isinstance(structure, Mapping):
        return tuple(sorted(structure))
    return structure.__tf_flatten__()[0] if hasattr(structure, "__tf_flatten__") else None


def rebuild(structure: Any, items: list[Any]) -> Any:
    """A structure of the same kind with other children."""
    kind = type(structure)
    if kind is list or kind is tuple:
        return kind(items)
    if isinstance(structure, Mapping):
        by_key = dict(zip(sorted(structure), items, strict=True))
        ordered = {key: by_key[key] for key in structure}
        if isinstance(structure, defaultdict):
            return defaultdict(structure.default_factory, ordered)
        return ordered if kind is dict else kind(ordered)
    if isinstance(structure, Composite):
        return structure.with_components(items)
    if hasattr(kind, "_fields") or hasattr(kind, "__attrs_attrs__"):
        return kind(*items)
    if hasattr(kind, "__tf_unflatten__"):
        return kind.__tf_unflatten__(labels(structure), tuple(items))
    return items if isinstance(structure, range | MappingView) else kind(items)


def flatten(structure: Any, expand_composites: bool = False) -> list[Any]:
    """The leaves, in order."""
    items = children(structure, expand_composites)
    if items is None:
        return [structure]
    return [leaf for item in items for leaf in flatten(item, expand_composites)]


def _packed(structure: Any, leaves: Iterator[Any], expand_composites: bool) -> Any:
    items = children(structure, expand_composites)
    if items is None:
        return next(leaves)
    return rebuild(structure, [_packed(item, leaves, expand_composites) for item in items])


def pack_sequence_as(
    structure: Any, flat_sequence: Sequence[Any], expand_composites: bool = False
) -> Any:
    """`structure` with its leaves replaced by `flat_sequence`."""
    if isinstance(flat_sequence, str | bytes):
        raise TypeError(f"expected a sequence of leaves, got {flat_sequence!r:.80}")
    leaves = iter(flat_sequence)
    try:
        packed = _packed(structure, leaves, expand_composites)
        if next(leaves, leaves) is leaves:
            return packed
    except StopIteration:
        pass
    count = len(flatten(structure, expand_composites))
    raise ValueError(f"the structure has {count} leaves, but {len(flat_sequence)} were given")


def builder(
    structure: Any, for_leaf: Callable[[Any], Callable[[Any], Any]], expand_composites: bool = False
) -> Callable[[Any], Any]:
    """Packs again and again. `for_leaf` is asked, in order, how to make each from a source."""
    items = children(structure, expand_composites)
    if items is None:
        return for_leaf(structure)
    parts = [builder(item, for_leaf, expand_composites) for item in items]
    if type(structure) is dict:
        pairs = list(rebuild(structure, parts).items())
        return lambda source: {key: part(source) for key, part in pairs}
    join: Any = type(structure)
    if join is not list and join is not tuple:
        join = functools.partial(rebuild, structure)
    return lambda source: join([part(source) for part in parts])


def assert_same_structure(
    nest1: Any, nest2: Any, check_types: bool = True, expand_composites: bool = False
) -> None:
    """Raise ValueError if the layouts differ, or TypeError if the containers' types do."""
    first, second = children(nest1, expand_composites), children(nest2, expand_composites)
    if first is None and second is None:
        return
    are_mappings = isinstance(nest1, Mapping) and isinstance(nest2, Mapping)
    if first is not None and second is not None:
        if check_types and not are_mappings and type(nest1).__name__ != type(nest2).__name__:
            raise TypeError(f"structures differ: {type(nest1)} against {type(nest2)}")
        is_labelled = are_mappings or type(nest1) is type(nest2)
        if len(first) == len(second) and (labels(nest1) == labels(nest2) or not is_labelled):
            for a, b in zip(first, second, strict=True):
                assert_same_structure(a, b, check_types, expand_composites)
            return
    raise ValueError(f"structures differ: {nest1!r:.200} against {nest2!r:.200}")


def map_structure(
    func: Callable[..., Any],
    *structure: Any,
    check_types: bool = True,
    expand_composites: bool = False,
) -> Any:
    """Apply `func` to the matching leaves of one or more structures."""
    if not structure:
        raise ValueError("map_structure needs at least one structure")
    for other in structure[1:]:
        assert_same_structure(structure[0], other, check_types, expand_composites)
    columns = [flatten(each, expand_composites) for each in structure]
    results = [func(*leaves) for leaves in zip(*columns, strict=True)]
    return pack_sequence_as(structure[0], results, expand_composites)
