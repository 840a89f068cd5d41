"""`flags`: command-line options that any module may define, and read from `FLAGS`."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any


class DuplicateFlagError(Exception):
    """A flag was defined twice."""


@dataclass
class Flag:
    """One option."""

    name: str
    value: Any
    help: str
    parse: Callable[[str], Any]
    choices: Sequence[str] | None = None
    is_required: bool = False


def boolean(text: str) -> bool:
    if text.lower() not in ("true", "t", "1", "false", "f", "0"):
        raise ValueError(text)
    return text.lower() in ("true", "t", "1")


class FlagValues:
    """The flags' values, as attributes. Reading one parses the command line if need be."""

    def __init__(self) -> None:
        vars(self).update({"__flags": {}, "_unparsed": set()})

    @property
    def _flags(self) -> dict[str, Flag]:
        return vars(self)["__flags"]  # type: ignore[no-any-return]

    def define(self, flag: Flag) -> None:
        if flag.name in self._flags:
            raise DuplicateFlagError(f"the flag {flag.name!r} is defined twice")
        self._flags[flag.name] = flag
        self._unparsed.add(flag.name)

    def __call__(self, argv: Sequence[str], known_only: bool = True) -> list[str]:
        """Take the flags from a command line, and give what is left of it."""
        self._unparsed.update(self._flags)
        return self._parse(argv)

    def _parse(self, argv: Sequence[str]) -> list[str]:
        parser = argparse.ArgumentParser(prog=argv[0], allow_abbrev=False, add_help=False)
        parser.add_argument("--help", action="help", help="show these flags")
        for name, flag in self._flags.items():
            text = f"{flag.help} (default: {flag.value!r})".replace("%", "%%")
            options = {"dest": name, "default": argparse.SUPPRESS}
            if flag.parse is boolean:
                parser.add_argument(f"--no{name}", action="store_false", **options)  # type: ignore[arg-type]
                options |= {"nargs": "?", "const": True}  # type: ignore[dict-item]
            options |= {"type": flag.parse, "choices": flag.choices, "help": text}  # type: ignore[dict-item]
            parser.add_argument(f"--{name}", f"-{name}", **options)  # type: ignore[arg-type]
        given, rest = parser.parse_known_args(argv[1:])
        for name in self._unparsed & set(vars(given)):
            self._flags[name].value = getattr(given, name)
        self._unparsed.clear()
        for name, flag in self._flags.items():
            if flag.is_required and flag.value is None:
                parser.error(f"--{name} is required")
        return [argv[0], *rest]

    def _parse_flags(self) -> list[str]:
        """Give the flags that have no value yet theirs, and give the rest of the command line."""
        return self._parse(sys.argv)

    def __getattr__(self, name: str) -> Any:
        if name not in vars(self).get("__flags", ()):
            raise AttributeError(f"there is no flag {name!r}")
        if name in self._unparsed:
            self._parse_flags()
        return self._flags[name].value

    def __setattr__(self, name: str, value: Any) -> None:
        self._flags.setdefault(name, Flag(name, value, "", str)).value = value
        self._unparsed.discard(name)

    def __delattr__(self, name: str) -> None:
        del self._flags[name]

    def __getitem__(self, name: str) -> Flag:
        return self._flags[name]

    def __iter__(self) -> Iterator[str]:
        return iter(list(self._flags))

    def flag_values_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self}


FLAGS = FlagValues()


def _definer(parse: Callable[[str], Any]) -> Callable[..., None]:
    def define(name: str, default: Any, help: str = "", flag_values: FlagValues = FLAGS) -> None:
        """Define `--name`."""
        is_parsed = isinstance(default, str) or (parse is float and default is not None)
        flag_values.define(Flag(name, parse(default) if is_parsed else default, help, parse))

    return define


DEFINE_string, DEFINE_integer, DEFINE_float = _definer(str), _definer(int), _definer(float)
DEFINE_boolean = DEFINE_bool = _definer(boolean)
DEFINE_list = _definer(lambda text: [item.strip() for item in text.split(",") if item])


def DEFINE_enum(
    name: str, default: Any, enum_values: Sequence[str], help: str, flag_values: FlagValues = FLAGS
) -> None:
    """Define `--name`, which takes one of `enum_values`."""
    flag_values.define(Flag(name, default, help, str, enum_values))


def mark_flag_as_required(flag_name: str, flag_values: FlagValues = FLAGS) -> None:
    """Refuse a command line that leaves this flag as None."""
    flag_values[flag_name].is_required = True
