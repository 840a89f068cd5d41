"""`HParams`: named settings, each of which keeps the type of its first value."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any, Self

from eagerflow._src.core import nest

_ASSIGNMENT = re.compile(r"\s*([A-Za-z][\w.]*)\s*=\s*(?:\[([^\]]*)\]|([^,\[]*))\s*(?:,|$)")


def _typed(name: str, like: Any, value: Any) -> Any:
    if isinstance(like, list | tuple) != isinstance(value, list | tuple):
        raise ValueError(f"{name} is {like!r}, so it cannot be {value!r}")
    if isinstance(value, list | tuple):
        return [_typed(name, like[0], item) if like else item for item in value]
    if type(like) is float and type(value) is int:
        return float(value)
    if type(like) in (bool, int, float, str) and type(value) is not type(like):
        raise ValueError(f"{name} is of type {type(like).__name__}, so it cannot be {value!r}")
    return value


def _parsed(like: Any, text: str) -> Any:
    if type(like) is bool:
        return {"true": True, "1": True, "false": False, "0": False}.get(text.lower(), text)
    return type(like)(text) if type(like) in (int, float) else text


class HParams:
    """Each setting is an attribute."""

    def __init__(self, **kwargs: Any) -> None:
        self._names: list[str] = []
        for name, value in kwargs.items():
            self.add_hparam(name, value)

    def add_hparam(self, name: str, value: Any) -> None:
        if getattr(self, name, None) is not None:
            raise ValueError(f"the name {name} is taken")
        self._names.append(name)
        setattr(self, name, value)

    def del_hparam(self, name: str) -> None:
        if name in self:
            self._names.remove(name)
            delattr(self, name)

    def set_hparam(self, name: str, value: Any) -> None:
        setattr(self, name, _typed(name, self._known(name), value))

    def _known(self, name: str) -> Any:
        if name not in self:
            raise ValueError(f"there is no setting {name}")
        return getattr(self, name)

    def override_from_dict(self, values_dict: Mapping[str, Any]) -> Self:
        vars(self).update({k: _typed(k, self._known(k), x) for k, x in values_dict.items()})
        return self

    def parse(self, values: str) -> Self:
        """Override from text such as `rate=0.1,sizes=[8,4]`."""
        changes, place = {}, 0
        while place < len(values):
            if not (found := _ASSIGNMENT.match(values, place)):
                raise ValueError(f"cannot read a setting in {values[place:]!r}")
            (name, items, text), place = found.groups(), found.end()
            like = next(iter(nest.flatten(self._known(name))), None)
            listed = [_parsed(like, x) for x in re.findall(r"[^,\s]+", items or "")]
            changes[name] = _parsed(like, text.strip()) if items is None else listed
        return self.override_from_dict(changes)

    def parse_json(self, values_json: str) -> Self:
        return self.override_from_dict(json.loads(values_json))

    def values(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._names}

    def to_json(self, indent: int | None = None, sort_keys: bool = False) -> str:
        return json.dumps(self.values(), indent=indent, sort_keys=sort_keys)

    def get(self, key: str, default: Any = None) -> Any:
        return self.values().get(key, default)

    def __contains__(self, key: str) -> bool:
        return key in self._names

    def __repr__(self) -> str:
        return f"HParams({sorted(self.values().items())})"
