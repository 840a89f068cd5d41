"""A cached property that takes no lock."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any, TypeVar

T = TypeVar("T")


class cached_property(functools.cached_property[T]):
    """Threads that race may each compute the value, and all get the first one stored.

    Up to Python 3.11 the base class has one lock for all instances, which a forked child can
    inherit locked.
    """

    if not TYPE_CHECKING:  # The base class has the right types.

        def __get__(self, instance: Any, owner: Any = None) -> Any:
            if instance is None:
                return self
            return vars(instance).setdefault(self.attrname, self.func(instance))
