"""Looking inside a checkpoint without the objects that wrote it."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from eagerflow._src.core.dtypes import DType
from eagerflow._src.formats.bundle import BundleReader
from eagerflow._src.saving.state_file import latest_checkpoint, naming_a_good_checkpoint


class CheckpointReader:
    """Reads a checkpoint's tensors by key. It opens the files for each one."""

    def __init__(self, filepattern: Any) -> None:
        self._bundle, self._lock = BundleReader(filepattern), threading.Lock()
        with naming_a_good_checkpoint(filepattern), self._bundle:
            self._keys = self._bundle.keys()

    def has_tensor(self, tensor_str: str) -> bool:
        return os.fsdecode(tensor_str) in self._bundle

    def get_tensor(self, tensor_str: str) -> Any:
        """The value, as a NumPy array or scalar."""
        with self._lock, naming_a_good_checkpoint(self._bundle.prefix), self._bundle:
            array = self._bundle.read(os.fsdecode(tensor_str))
        return array if array.ndim else array[()]

    def get_variable_to_shape_map(self) -> dict[str, list[int]]:
        return {key: list(self._bundle.dims(key)) for key in self._keys}

    def get_variable_to_dtype_map(self) -> dict[str, DType]:
        return {key: self._bundle.dtype(key) for key in self._keys}

    def debug_string(self) -> bytes:
        """A line for each tensor."""
        shapes, dtypes = self.get_variable_to_shape_map(), self.get_variable_to_dtype_map()
        return "".join(f"{key} ({dtypes[key].name}) {shapes[key]}\n" for key in shapes).encode()


def load_checkpoint(ckpt_dir_or_file: Any) -> CheckpointReader:
    """A reader for a checkpoint, or for the newest one in a folder."""
    prefix = ckpt_dir_or_file
    if os.path.isdir(prefix) and (prefix := latest_checkpoint(prefix)) is None:
        raise ValueError(f"there is no checkpoint in {os.fsdecode(ckpt_dir_or_file)}")
    return CheckpointReader(prefix)


def load_variable(ckpt_dir_or_file: Any, name: str) -> Any:
    """The NumPy value that a checkpoint holds under a key."""
    return load_checkpoint(ckpt_dir_or_file).get_tensor(name.removesuffix(":0"))


def list_variables(ckpt_dir_or_file: Any) -> list[tuple[str, list[int]]]:
    """Each key of a checkpoint with its shape, sorted."""
    return sorted(load_checkpoint(ckpt_dir_or_file).get_variable_to_shape_map().items())


def checkpoints_iterator(
    checkpoint_dir: Any,
    min_interval_secs: float = 0,
    timeout: float | None = None,
    timeout_fn: Callable[[], bool] | None = None,
) -> Iterator[str]:
    """Each new checkpoint in a folder, until none comes for `timeout` and `timeout_fn` agrees."""
    last, waiting_since = None, time.monotonic()
    while True:
        newest, now = latest_checkpoint(checkpoint_dir), time.monotonic()
        if newest is not None and newest != last:
            yield (last := newest)
            time.sleep(max(0, now + min_interval_secs - time.monotonic()))
            waiting_since = time.monotonic()
        elif timeout is None or now < waiting_since + timeout:
            time.sleep(1 if timeout is None else min(1, waiting_since + timeout - now))
        elif timeout_fn is None or timeout_fn():
            return
        else:
            waiting_since = now
