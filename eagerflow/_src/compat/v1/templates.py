"""`make_template`: a function that creates its variables once and shares them afterwards."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from eagerflow._src.compat.v1.scopes import EagerVariableStore, VariableScope, variable_scope
from eagerflow._src.compat.v1.variables import trainable_variables


class Template:
    """What `make_template` gives."""

    def __init__(self, name: str, func: Callable[..., Any], scope: variable_scope) -> None:
        self.name, self.func, self._first_scope = name, func, scope
        self.variable_scope: VariableScope | None = None
        self._has_run = False
        self._eager_store = EagerVariableStore()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        opened = self._first_scope
        if self.variable_scope is not None:
            opened = variable_scope(self.variable_scope, reuse=self._has_run)
        count = len(trainable_variables())
        with opened as scope, self._eager_store.as_default():
            self.variable_scope = self.variable_scope or scope
            result = self.func(*args, **kwargs)
        if self._has_run and (made := trainable_variables()[count:]):
            raise ValueError(
                f"template {self.name} made {made[0].name} after its first call. "
                "Use get_variable() instead of Variable()."
            )
        self._has_run = True
        return result

    @property
    def variable_scope_name(self) -> str | None:
        return self.variable_scope.path_of("") if self.variable_scope else None

    @property
    def global_variables(self) -> list[Any]:
        in_graph = self.variable_scope.global_variables() if self.variable_scope else []
        return self._eager_store.variables() or in_graph

    @property
    def local_variables(self) -> list[Any]:
        return self.variable_scope.local_variables() if self.variable_scope else []

    @property
    def variables(self) -> list[Any]:
        return self.global_variables + self.local_variables

    @property
    def trainable_variables(self) -> list[Any]:
        return [variable for variable in self.variables if variable.trainable]

    @property
    def non_trainable_variables(self) -> list[Any]:
        return [variable for variable in self.variables if not variable.trainable]


def make_template(
    name_: str,
    func_: Callable[..., Any],
    create_scope_now_: bool = False,
    unique_name_: str | None = None,
    custom_getter_: Any = None,
    **kwargs: Any,
) -> Template:
    """Wrap `func_` so that its `get_variable` calls create on the first call, and share later."""
    if name_ is None:
        raise ValueError("a template needs a name")
    scope = variable_scope(unique_name_, name_, custom_getter=custom_getter_)
    template = Template(name_, functools.partial(func_, **kwargs) if kwargs else func_, scope)
    if create_scope_now_:
        with scope as template.variable_scope:
            pass
    return template
