"""Process-wide switches."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass, field

from eagerflow._src.core.entries import close_entries


@dataclass(slots=True)
class Settings:
    """The public `config` functions read and set these."""

    tier: str = os.environ.get("EAGERFLOW_COMPILE", "")  # "always" or "never"; see `tiers.py`.
    is_deterministic: bool = False
    functions_run_eagerly: bool = False
    # Called as `inspector(op, inputs, outputs, line)` on the arrays of each op. Set it with
    # `set_inspector`, which also keeps everything in the interpreter.
    inspector: Callable[..., None] | None = None
    visible_cards: dict[str, list[int]] = field(default_factory=dict)  # By kind; else all.
    allows_tf32: bool = False
    soft_placement: bool = True
    tensor_equality: bool = True  # Whether `==` compares elements, not identity as in TensorFlow 1.
    is_aliased: bool = False  # As `tensorflow`, whose `==` is identity in a session's graph too.
    cache_bytes: int = int(os.environ.get("EAGERFLOW_CACHE_MB", "512")) << 20  # On disk.
    threads: int = int(os.environ.get("EAGERFLOW_THREADS", "0"))  # 0: one per available core.


settings = Settings()
if settings.tier not in ("", "always", "never"):
    raise ValueError(f'EAGERFLOW_COMPILE must be "always" or "never", got {settings.tier!r}')


def set_inspector(inspector: Callable[..., None] | None) -> None:
    settings.inspector = inspector
    close_entries()


def enable_tensor_float_32_execution(enabled: bool) -> None:
    """Let float32 products and convolutions on a GPU keep only 10 bits of each factor."""
    settings.allows_tf32 = bool(enabled)
    close_entries()


def tensor_float_32_execution_enabled() -> bool:
    """What `enable_tensor_float_32_execution` last set. It starts off."""
    return settings.allows_tf32


def run_functions_eagerly(run_eagerly: bool) -> None:
    """Make `function` call the Python function as it is, for debugging."""
    settings.functions_run_eagerly = bool(run_eagerly)


def functions_run_eagerly() -> bool:
    """What `run_functions_eagerly` last set."""
    return settings.functions_run_eagerly


def set_soft_device_placement(enabled: bool) -> None:
    """Let ops run on the CPU when the device that they ask for is missing."""
    settings.soft_placement = bool(enabled)


def get_soft_device_placement() -> bool:
    """What `set_soft_device_placement` last set. It starts on."""
    return settings.soft_placement


def enable_op_determinism() -> None:
    """Make results depend on nothing but the inputs: not on earlier calls, nor on timing.

    A resumed run then has the same bits as an unbroken one.
    """
    settings.is_deterministic = True
    close_entries()


def set_intra_op_parallelism_threads(num_threads: int) -> None:
    """The threads that compiled steps use, from the next one compiled. 0 means one per core."""
    if num_threads < 0:
        raise ValueError(f"the number of threads cannot be negative, got {num_threads}")
    settings.threads = num_threads


def get_intra_op_parallelism_threads() -> int:
    """What `set_intra_op_parallelism_threads` last set."""
    return settings.threads


def set_jit(enabled: bool | str) -> None:
    """A performance hint, which is ignored: graphs are always compiled."""
