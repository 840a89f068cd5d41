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


def _items(value: Any, opens_composites: bool) -> Iterable[tuple[Any, Any]] | None:
    """What a container holds, by key; or None for a leaf."""
    if hasattr(type(value), "_module_members"):  # One of Keras's layers or variables.
        return enumerate(value._module_members())
    if isinstance(value, Mapping):
        return [(key, value[key]) for key in sorted(value, key=str)]
    if isinstance(value, list | tuple):
        return zip(getattr(value, "_fields", range(len(value))), value, strict=True)
    if opens_composites and isinstance(value, Composite) and not isinstance(value, Module):
        return () if isinstance(value, TypeSpec) else enumerate(value._inner_values())
    return None


def leaves_of(value: Any, seen: set[int], opens_composites: bool = False) -> Iterator[Any]:
    """The leaves inside `value` that are not in `seen` yet."""
    if id(value) not in seen:
        seen.add(id(value))
        if (items := _items(value, opens_composites)) is None:
            yield value
        for _, item in items or ():
            yield from leaves_of(item, seen, opens_composites)


def _paths(value: Any, path: Path, above: set[int], opens: bool) -> Iterator[tuple[Path, Any]]:
    """Every way to a leaf inside `value` that passes through nothing `above` it."""
    if (items := _items(value, opens)) is None:
        yield path, value
    elif id(value) not in above:
        above = above | {id(value)}
        for key, item in items:
            yield from _paths(item, (*path, key), above, opens)


def _leaves(
    module: Module, seen: set[int], recursive: bool, order: Any, opens: bool
) -> Iterator[Any]:
    own = [x for _, value in Module._members(module, order) for x in leaves_of(value, seen, opens)]
    yield from own
    for leaf in own if recursive else ():
        if isinstance(leaf, Module):
            yield from _leaves(leaf, seen, recursive, order, opens)


def _ways(
    module: Module, path: Path, above: set[int], recursive: bool, order: Any, opens: bool
) -> Iterator[tuple[Path, Any]]:
    named = Module._members(module, order)
    own = [x for name, value in named for x in _paths(value, (*path, name), above, opens)]
    yield from own
    for place, leaf in own if recursive else ():
        if isinstance(leaf, Module) and id(leaf) not in above:
            yield from _ways(leaf, place, above | {id(leaf)}, recursive, order, opens)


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
        accepts = predicate or (lambda leaf: True)
        if with_path:
            found = _ways(self, (), {id(self)}, recursive, order, expand_composites)
            return (pair for pair in found if accepts(pair[1]))
        return filter(accepts, _leaves(self, {id(self)}, recursive, order, expand_composites))

    def _members(self, order: Any) -> list[tuple[str, Any]]:
        """Its attributes. A trace that calls this guards which variables the module holds."""
        names = sorted(vars(self).keys() - self._TF_MODULE_IGNORED_PROPERTIES, key=order)
        return [(name, vars(self)[name]) for name in names]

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
