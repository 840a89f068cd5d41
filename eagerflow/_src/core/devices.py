"""The kinds of device, their names, and `device`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any, ClassVar, NamedTuple

from eagerflow._src.core.backend import Backend
from eagerflow._src.core.context import overridden, set_defaults, state
from eagerflow._src.core.errors import InvalidArgumentError, locate
from eagerflow._src.core.settings import settings

_DEVICE_NAME = re.compile(
    r"(?:/job:\w+)?(?:/replica:\d+)?(?:/task:\d+)?/?(?:device:)?([a-z]+)(?::(\d+|\*))?",
    re.IGNORECASE,
)


class Devices:
    """The back ends that have been registered, and those of their devices that have been used."""

    host: ClassVar[Backend]
    kinds: ClassVar[dict[str, type[Backend]]] = {}
    opened: ClassVar[dict[str, Backend]] = {}


def register_backend(kind: str, backend: type[Backend]) -> None:
    """Add devices with names such as "/{kind}:0"."""
    Devices.kinds[kind] = backend
    if kind == "CPU":
        Devices.host = Devices.opened["/device:CPU:0"] = backend("/device:CPU:0", 0)


def _visible_cards(kind: str) -> Sequence[int]:
    """Those that ops may use, in the order of their device names."""
    chosen = settings.visible_cards.get(kind)
    return range(Devices.kinds[kind].survey()[0]) if chosen is None else chosen


def _why_no_more(kind: str) -> str:
    count, reason = Devices.kinds[kind].survey()
    return "set_visible_devices has hidden some." if len(_visible_cards(kind)) < count else reason


def backend_named(name: str) -> Backend | None:
    """The device for a name in the form "/device:GPU:0", if there is such a one."""
    if name not in Devices.opened:
        _, kind, number = name.split(":")
        if int(number) >= len(cards := _visible_cards(kind)):
            if name == type(state).device:  # It was taken as the default before anyone had looked.
                set_defaults(device="")
            return None
        Devices.opened.setdefault(name, Devices.kinds[kind](name, cards[int(number)]))
    return Devices.opened[name]


def backend_for_dlpack(dlpack_type: int, card: int) -> Backend | None:
    """The device that holds another library's array; None for the host."""
    for kind, backend in Devices.kinds.items():
        if backend.dlpack_type == dlpack_type:
            if card not in (cards := _visible_cards(kind)):
                message = f"the array is on {kind} {card}. {_why_no_more(kind)}"
                raise locate(InvalidArgumentError(message))
            return backend_named(f"/device:{kind}:{cards.index(card)}")
    return None


class PhysicalDevice(NamedTuple):
    """A processor that ops can run on."""

    name: str
    device_type: str


class LogicalDevice(PhysicalDevice):
    """A device under the name that `device` takes."""


def list_physical_devices(device_type: str | None = None) -> list[PhysicalDevice]:
    """The devices of one type ("CPU" or "GPU"), or all of them."""
    return [
        _physical(kind, card)
        for kind, backend in Devices.kinds.items()
        for card in range(backend.survey()[0] if device_type in (None, kind) else 0)
    ]


def _physical(kind: str, card: int) -> PhysicalDevice:
    return PhysicalDevice(f"/physical_device:{kind}:{card}", kind)


def get_visible_devices(device_type: str | None = None) -> list[PhysicalDevice]:
    """The physical devices that ops may use. The CPU is always one."""
    kinds = [kind for kind in Devices.kinds if device_type in (None, kind)]
    return [_physical(kind, card) for kind in kinds for card in _visible_cards(kind)]


def set_visible_devices(devices: Any, device_type: str | None = None) -> None:
    """Let ops use only these GPUs, which are numbered from 0. Call it before any is used."""
    chosen = [devices] if isinstance(devices, PhysicalDevice) else list(devices)
    if unknown := [device for device in chosen if device not in list_physical_devices(device_type)]:
        raise ValueError(f"{unknown[0]!r} is not one of list_physical_devices({device_type!r})")
    for kind in [kind for kind in Devices.kinds if kind != "CPU" and device_type in (None, kind)]:
        cards = [n for n, device in enumerate(list_physical_devices(kind)) if device in chosen]
        is_used = any(name.split(":")[1] == kind for name in Devices.opened)
        if is_used and cards != list(_visible_cards(kind)):
            raise RuntimeError(f"the visible devices cannot change once a {kind} has been used")
        settings.visible_cards = settings.visible_cards | {kind: cards}


def list_logical_devices(device_type: str | None = None) -> list[LogicalDevice]:
    """The visible devices of one type, or all of them."""
    kinds = [device.device_type for device in get_visible_devices(device_type)]
    return [LogicalDevice(f"/device:{k}:{kinds[:n].count(k)}", k) for n, k in enumerate(kinds)]


def get_logical_device_configuration(device: PhysicalDevice) -> None:
    """None, which means that the device is not split into virtual ones. None can be."""
    if device not in list_physical_devices():
        raise ValueError(f"{device!r} is not one of list_physical_devices()")


def is_gpu_available(cuda_only: bool = False, min_cuda_compute_capability: Any = None) -> bool:
    """Whether ops can run on a GPU, of at least this `(major, minor)`. All are CUDA's."""
    if min_cuda_compute_capability is None:
        return bool(_visible_cards("GPU"))
    cards: list[Any] = [backend_named(device.name) for device in list_logical_devices("GPU")]
    least = tuple(min_cuda_compute_capability)
    return any(divmod(card.hardware.capability, 10) >= least for card in cards)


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
    if match is None or match[1].upper() not in Devices.kinds:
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
    if name and not soft_placement and backend_named(name) is None:
        reason = _why_no_more(name.split(":")[1])
        raise locate(InvalidArgumentError(f"there is no device {name}. {reason} {advice}"))


def set_default_device(device_name: str, advice: str = "") -> None:
    """Make every thread use a device where it asks for none."""
    require_device(name := canonical_name(device_name), False, advice)
    set_defaults(device=name)


def take_own_default_device(worker: int) -> None:
    """Of the devices like the default one, take the share of this worker of its machine."""
    if (default := type(state).device) and (cards := _visible_cards(kind := default.split(":")[1])):
        set_default_device(f"{kind}:{worker % len(cards)}")
