"""`Module`: a named container that finds the variables in its attributes."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from eagerflow._src.core import scopes
from eagerflow._src.core.variable import Variable

ATTRIBUTE_LISTENERS: list[Callable[[Any], None]] = []  # Told of each module that gets an attribute.


def leaves_of(value: Any, seen: set[int]) -> Iterator[Any]:
    if id(value) in seen:
        return
    seen.add(id(value))
    if hasattr(type(value), "_module_members"):  # One of Keras's layers or variables.
        for member in value._module_members():
            yield from leaves_of(member, seen)
        return
    if isinstance(value, Mapping):
        value = [value[key] for key in sorted(value, key=str)]
    if isinstance(value, list | tuple):
        for item in value:
            yield from leaves_of(item, seen)
    else:
        yield value


class Module:
    """Base class for layers and models. Variables are listed by attribute name, own ones first."""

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

    def _members(self, seen: set[int]) -> Iterator[Any]:
        seen.add(id(self))
        leaves = list(leaves_of(vars(self), seen))
        yield from leaves
        for leaf in leaves:
            if isinstance(leaf, Module):
                yield from leaf._members(seen)

    @property
    def submodules(self) -> tuple[Module, ...]:
        return tuple(found for found in self._members(set()) if isinstance(found, Module))

    @property
    def variables(self) -> tuple[Variable, ...]:
        return tuple(found for found in self._members(set()) if isinstance(found, Variable))

    @property
    def trainable_variables(self) -> tuple[Variable, ...]:
        return tuple(variable for variable in self.variables if variable.trainable)

    @property
    def non_trainable_variables(self) -> tuple[Variable, ...]:
        return tuple(variable for variable in self.variables if not variable.trainable)
