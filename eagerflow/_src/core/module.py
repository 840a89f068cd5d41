"""`Module`: a named container that finds the variables in its attributes."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, ClassVar

from eagerflow._src.core import scopes
from eagerflow._src.core.nest import Composite
from eagerflow._src.core.tensor_spec import TypeSpec
from eagerflow._src.core.variable import Variable

ATTRIBUTE_LISTENERS: list[Callable[[Any], None]] = []  # Told of each module that gets an attribute.


Path = tuple[Any, ...]


def _paths(
    value: Any, path: Path, seen: set[int], repeats: bool, opens_composites: bool
) -> Iterator[tuple[Path, Any]]:
    """The leaves inside `value`. With `repeats`, `seen` holds only what is on the way here."""
    items: Iterable[tuple[Any, Any]] | None = None
    if hasattr(type(value), "_module_members"):  # One of Keras's layers or variables.
        items = enumerate(value._module_members())
    elif isinstance(value, Mapping):
        items = [(key, value[key]) for key in sorted(value, key=str)]
    elif isinstance(value, list | tuple):
        items = zip(getattr(value, "_fields", range(len(value))), value, strict=True)
    elif opens_composites and isinstance(value, Composite) and not isinstance(value, Module):
        items = () if isinstance(value, TypeSpec) else enumerate(value._inner_values())
    if id(value) in seen and not (repeats and items is None):
        return
    if items is None:
        yield path, value
    if repeats:
        seen = seen | {id(value)}
    else:
        seen.add(id(value))
    for key, item in items or ():
        yield from _paths(item, (*path, key), seen, repeats, opens_composites)


def leaves_of(value: Any, seen: set[int]) -> Iterator[Any]:
    return (leaf for _, leaf in _paths(value, (), seen, False, False))


class Module:
    """Base class for layers and models. Variables are listed by attribute name, own ones first."""

    _TF_MODULE_IGNORED_PROPERTIES: ClassVar[frozenset[str]] = frozenset()

    def __init__(self, name: str | None = None) -> None:
        if name is not None and not name.isidentifier():
            raise ValueError(f"{name!r} is not a valid module name: it must be an identifier")
        words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=.)(?=[A-Z][a-z])", "_", type(self).__name__)
        self._name = name or words.lower()
        self._scope = f"{scopes.current_name_scope()}{self._name}/"

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        for listener in ATTRIBUTE_LISTENERS:
            listener(self)

    def _no_dependency(self, value: Any) -> Any:
        """TensorFlow would wrap a list or a dictionary that lacks this mark. Here none is."""
        return value

    @property
    def _scope_name(self) -> str:
        """Sonnet looks for this to see whether the constructor has run."""
        return self._scope

    @property
    def name(self) -> str:
        return self._name

    @property
    def name_scope(self) -> scopes.name_scope:
        return scopes.name_scope(self._scope)

    @classmethod
    def with_name_scope(cls, method: Callable[..., Any]) -> Callable[..., Any]:
        """Decorate a method to run in the module's name scope."""

        @functools.wraps(method)
        def scoped(self: Module, *args: Any, **kwargs: Any) -> Any:
            with self.name_scope:
                return method(self, *args, **kwargs)

        return scoped

    def _flatten(
        self,
        recursive: bool = True,
        predicate: Callable[[Any], bool] | None = None,
        attribute_traversal_key: Callable[[str], Any] | None = None,
        with_path: bool = False,
        expand_composites: bool = False,
    ) -> Iterator[Any]:
        """The leaves of the attributes that `predicate` accepts, then those of the submodules.

        Each comes once; or `with_path`, as `(path, leaf)` for every path that has no cycle.
        """
        order = attribute_traversal_key or str
        found = self._members((), {id(self)}, recursive, order, with_path, expand_composites)
        kept = (pair for pair in found if predicate is None or predicate(pair[1]))
        return kept if with_path else (leaf for _, leaf in kept)

    def _members(
        self, path: Path, seen: set[int], recursive: bool, order: Any, repeats: bool, opens: bool
    ) -> Iterator[tuple[Path, Any]]:
        names = sorted(vars(self).keys() - self._TF_MODULE_IGNORED_PROPERTIES, key=order)
        own = [x for n in names for x in _paths(vars(self)[n], (*path, n), seen, repeats, opens)]
        yield from own
        for place, leaf in own if recursive else ():
            if isinstance(leaf, Module) and not (repeats and id(leaf) in seen):
                inner = seen | {id(leaf)} if repeats else seen
                yield from leaf._members(place, inner, recursive, order, repeats, opens)

    @property
    def submodules(self) -> tuple[Module, ...]:
        return tuple(self._flatten(predicate=lambda leaf: isinstance(leaf, Module)))

    @property
    def variables(self) -> tuple[Variable, ...]:
        found = self._flatten(expand_composites=True)
        return tuple(leaf for leaf in found if isinstance(leaf, Variable))

    @property
    def trainable_variables(self) -> tuple[Variable, ...]:
        return tuple(variable for variable in self.variables if variable.trainable)

    @property
    def non_trainable_variables(self) -> tuple[Variable, ...]:
        return tuple(variable for variable in self.variables if not variable.trainable)
