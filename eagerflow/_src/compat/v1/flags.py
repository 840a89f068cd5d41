"""`flags`: absl's command-line options, parsed when they are first read."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any

from absl import flags
from absl.flags import DuplicateFlagError, Flag

__all__ = ["DuplicateFlagError", "Flag"]


class FlagValues(flags.FlagValues):
    """The flags' values, as attributes. Reading one parses the command line if need be."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        vars(self)["_settled"] = set()  # The names that have been parsed or assigned.

    def __call__(self, argv: Sequence[str], known_only: bool = True) -> list[str]:
        """Take the flags from a command line, and give what is left of it."""
        if "--help" in argv[1:]:
            print(self.get_help(include_special_flags=False))
            sys.exit()
        self._settled.update(self)
        return super().__call__(argv, known_only)

    def _parse_flags(self) -> list[str]:
        """Give the flags that have no value yet theirs, and give the rest of the command line."""
        kept = {name: self[name].value for name in self._settled if name in self}
        rest = self(sys.argv)
        for name, value in kept.items():
            self[name].value = value
        return rest

    def __getattr__(self, name: str) -> Any:
        if "__flags" in vars(self) and name in self and name not in self._settled:
            self._parse_flags()
        return (
            self[name].value if name in vars(self).get("__flags", ()) else super().__getattr__(name)
        )

    def __setattr__(self, name: str, value: Any) -> Any:
        if name not in self:  # Early scripts keep settings of their own here.
            flags.DEFINE_string(name, None, "", self)
        self._settled.add(name)
        super().__setattr__(name, value)

    def flag_values_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self}


# Not absl's own, where libraries have taken names such as `log_dir`.
FLAGS = FlagValues()


def _with_our_flags(function: Callable[..., Any], place: int) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if len(args) <= place:
            kwargs.setdefault("flag_values", FLAGS)
        if place > 2 and len(args) == 2:
            kwargs.setdefault("help", "")
        return function(*args, **kwargs)

    return call


DEFINE_string = _with_our_flags(flags.DEFINE_string, 3)
DEFINE_boolean = DEFINE_bool = _with_our_flags(flags.DEFINE_boolean, 3)
DEFINE_list = _with_our_flags(flags.DEFINE_list, 3)
DEFINE_enum = _with_our_flags(flags.DEFINE_enum, 4)
DEFINE_integer = _with_our_flags(flags.DEFINE_integer, 5)
DEFINE_float = _with_our_flags(flags.DEFINE_float, 5)
mark_flag_as_required = _with_our_flags(flags.mark_flag_as_required, 1)
