"""`DeviceSpec`: the parts of a device's name."""

from __future__ import annotations

import dataclasses
import re
from typing import Any

_PART = re.compile(
    r"(job):(\w+)|(replica|task):(\d+)|(?:device:(\w+)|(cpu|gpu|CPU|GPU))(?::(\d+|\*))?"
)


@dataclasses.dataclass(frozen=True)
class DeviceSpec:
    """Those that are None are left open."""

    job: str | None = None
    replica: int | None = None
    task: int | None = None
    device_type: str | None = None
    device_index: int | None = None

    @classmethod
    def from_string(cls, spec: str) -> DeviceSpec:
        parts: dict[str, Any] = {}
        for text in filter(None, spec.split("/")):
            if not (found := _PART.fullmatch(text)):
                raise ValueError(f"{text!r} in {spec!r} is not a part of a device's name")
            job, job_name, field, number, kind, short_kind, index = found.groups()
            if job or field:
                parts[job or field] = job_name or int(number)
            else:
                parts["device_type"] = (kind or short_kind).upper()
                parts["device_index"] = None if index in (None, "*") else int(index)
        return cls(**parts)

    def replace(self, **changes: Any) -> DeviceSpec:
        return dataclasses.replace(self, **changes)

    def make_merged_spec(self, dev: DeviceSpec) -> DeviceSpec:
        """With the parts that `dev` has in place of these."""
        return self.replace(**{name: x for name, x in vars(dev).items() if x is not None})

    def to_string(self) -> str:
        names = [name for name in ("job", "replica", "task") if getattr(self, name) is not None]
        index = "*" if self.device_index is None else self.device_index
        device = f"/device:{self.device_type}:{index}" if self.device_type else ""
        return "".join(f"/{name}:{getattr(self, name)}" for name in names) + device

    __str__ = to_string
