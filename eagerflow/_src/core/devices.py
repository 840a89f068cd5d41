"""Device names, and the choice of where ops run."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any, NamedTuple

from eagerflow._src.core import gpus
from eagerflow._src.core.context import ThreadState, overridden, state
from eagerflow._src.core.errors import InvalidArgumentError, locate
from eagerflow._src.core.settings import settings

_DEVICE_NAME = re.compile(
    r"(?:/job:\w+)?(?:/replica:\d+)?(?:/task:\d+)?/?(?:device:)?(cpu|gpu)(?::(\d+|\*))?",
    re.IGNORECASE,
)


class PhysicalDevice(NamedTuple):
    """A processor that ops can run on."""

    name: str
    device_type: str


class LogicalDevice(PhysicalDevice):
    """A device under the name that `device` takes."""


def list_physical_devices(device_type: str | None = None) -> list[PhysicalDevice]:
    """The devices of one type ("CPU" or "GPU"), or all of them."""
    kinds = [kind for kind in ("CPU", "GPU") if device_type in (None, kind)]
    return [
        PhysicalDevice(f"/physical_device:{kind}:{number}", kind)
        for kind in kinds
        for number in range(1 if kind == "CPU" else gpus.count_gpus())
    ]


def get_visible_devices(device_type: str | None = None) -> list[PhysicalDevice]:
    """The physical devices that ops may use. The CPU is always one."""
    cards = [] if device_type == "CPU" else gpus.visible_cards()
    found = list_physical_devices("CPU") + [list_physical_devices("GPU")[card] for card in cards]
    return [device for device in found if device_type in (None, device.device_type)]


def set_visible_devices(devices: Any, device_type: str | None = None) -> None:
    """Let ops use only these GPUs, which are numbered from 0. Call it before any is used."""
    chosen = [devices] if isinstance(devices, PhysicalDevice) else list(devices)
    if unknown := [device for device in chosen if device not in list_physical_devices(device_type)]:
        raise ValueError(f"{unknown[0]!r} is not one of list_physical_devices({device_type!r})")
    if device_type in (None, "GPU"):
        cards = [n for n, device in enumerate(list_physical_devices("GPU")) if device in chosen]
        if settings.uses_gpu and cards != list(gpus.visible_cards()):
            raise RuntimeError("the visible devices cannot change once a GPU has been used")
        settings.visible_cards = cards


def list_logical_devices(device_type: str | None = None) -> list[LogicalDevice]:
    """The visible devices of one type, or all of them."""
    kinds = [device.device_type for device in get_visible_devices(device_type)]
    return [LogicalDevice(f"/device:{k}:{kinds[:n].count(k)}", k) for n, k in enumerate(kinds)]


def is_gpu_available(cuda_only: bool = False) -> bool:
    """Whether ops can run on a GPU. Only CUDA's are supported."""
    return bool(gpus.visible_cards())


def gpu_device_name() -> str:
    """The first GPU's name, or "" if there is none."""
    return "/device:GPU:0" if is_gpu_available() else ""


def is_built_with_cuda() -> bool:
    """Whether the `gpu` extra is installed."""
    return find_spec("cupy") is not None


def set_memory_growth(device: PhysicalDevice, enable: bool) -> None:
    """A performance hint, which is ignored: GPU memory is always taken as it is needed."""


def get_memory_growth(device: PhysicalDevice) -> bool:
    """True: GPU memory is always taken as it is needed."""
    return True


def canonical_name(device_name: str) -> str:
    match = _DEVICE_NAME.fullmatch(device_name)
    if match is None:
        raise ValueError(f'{device_name!r} is not a device name, such as "/CPU:0"')
    return f"/device:{match[1].upper()}:{int(match[2]) if (match[2] or '*') != '*' else 0}"


@contextmanager
def device(device_name: str | None) -> Iterator[None]:
    """Run a block's ops on a device, such as "/CPU:0"."""
    name = canonical_name(device_name) if device_name else ""
    if state.graph is None or state.graph.is_function:  # Otherwise a session checks it.
        require_device(name, settings.soft_placement)
    with overridden(device=name):
        yield


def require_device(
    name: str, soft_placement: bool, advice: str = "Turn soft placement on to use the CPU instead."
) -> None:
    """Raise unless the device exists or ops may move off it."""
    if name and not soft_placement:
        _, kind, number = name.split(":")
        if int(number) >= len(get_visible_devices(kind)):
            reason = gpus.explain_count() if kind == "GPU" else "All the cores are one device."
            raise locate(InvalidArgumentError(f"there is no device {name}. {reason} {advice}"))
    gpus.gpu_named(name)  # From now on, ops look at where they should run.


if _default := os.environ.get("EAGERFLOW_DEVICE"):
    ThreadState.device = canonical_name(_default)
    require_device(ThreadState.device, False, "Unset EAGERFLOW_DEVICE to use the CPU instead.")
