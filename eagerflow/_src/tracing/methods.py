"""What lets a `Function` serve as a method, with traces that last as long as the instance."""

from __future__ import annotations

import functools
import types
import weakref
from collections.abc import Callable
from typing import Any

from eagerflow._src.core.source import signature_of


class WeakMethod:
    """A method that does not keep its instance alive."""

    def __init__(self, method: Callable[..., Any], instance: Any) -> None:
        functools.update_wrapper(self, method, updated=())
        self._method, self._instance = method, weakref.ref(instance)
        self.__signature__ = signature_of(self.bound())

    def bound(self) -> Callable[..., Any]:
        return types.MethodType(self._method, self._instance())

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.bound()(*args, **kwargs)


class BoundFunction:
    """An instance's `Function`, which keeps the instance alive as a bound method does."""

    __slots__ = ("__call__", "__self__", "_function")

    def __init__(self, function: Any, instance: Any) -> None:
        self.__call__ = self._function = function
        self.__self__ = instance

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._function, name)
        if isinstance(found, types.MethodType):
            return lambda *args, **kwargs: getattr(self._function, name)(*args, **kwargs)
        return found

    def __eq__(self, other: object) -> bool:
        return isinstance(other, BoundFunction) and other._function is self._function

    def __hash__(self) -> int:
        return id(self._function)

    def __reduce__(self) -> Any:
        return getattr, (self.__self__, self._function.name)
