"""Device names, and the choice of where ops run."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from eagerflow.core.context import overridden, state
from eagerflow.core.errors import InvalidArgumentError, locate
from eagerflow.core.settings import settings

_DEVICE_NAME = re.compile(
    r"(?:/job:\w+)?(?:/replica:\d+)?(?:/task:\d+)?/?(?:device:)?(cpu|gpu)(?::(\d+|\*))?",
    re.IGNORECASE,
)


class PhysicalDevice(NamedTuple):
    """A processor that ops can run on."""

    name: str
    device_type: str


def list_physical_devices(device_type: str | None = None) -> list[PhysicalDevice]:
    """The devices of one type ("CPU" or "GPU"), or all of them."""
    devices = [PhysicalDevice("/physical_device:CPU:0", "CPU")]
    return [found for found in devices if device_type in (None, found.device_type)]


@contextmanager
def device(device_name: str | None) -> Iterator[None]:
    """Run a block's ops on a device, such as "/CPU:0"."""
    name = ""
    if device_name:
        match = _DEVICE_NAME.fullmatch(device_name)
        if match is None:
            raise ValueError(f'{device_name!r} is not a device name, such as "/CPU:0"')
        kind, number = match[1].upper(), int(match[2]) if (match[2] or "*") != "*" else 0
        name = f"/device:{kind}:{number}"
        is_placed_now = state.graph is None or state.graph.is_function
        if is_placed_now:
            require_device(name, settings.soft_placement)
    with overridden(device=name):
        yield


def require_device(name: str, soft_placement: bool) -> None:
    """Raise unless the device exists or ops may move off it."""
    if name and not soft_placement:
        _, kind, number = name.split(":")
        if int(number) >= len(list_physical_devices(kind)):
            raise locate(
                InvalidArgumentError(
                    f"there is no device {name}. Turn soft placement on to use the CPU instead."
                )
            )
