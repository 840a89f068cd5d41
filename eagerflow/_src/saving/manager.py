"""`CheckpointManager`: numbers a run's checkpoints and deletes the old ones."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from typing import Any

from eagerflow._src.formats.bundle import remove_bundle, sync_bundle
from eagerflow._src.saving.checkpoint import Checkpoint, CheckpointOptions
from eagerflow._src.saving.state_file import (
    get_checkpoint_state,
    latest_checkpoint,
    update_checkpoint_state,
)


class CheckpointManager:
    """Keeps a folder's newest `max_to_keep` checkpoints, or all if that is None.

    It takes over the ones that an earlier manager listed. With `keep_checkpoint_every_n_hours`,
    one that is due to go stays for good if that long has passed since the last such.
    """

    def __init__(
        self,
        checkpoint: Checkpoint,
        directory: Any,
        max_to_keep: int | None,
        keep_checkpoint_every_n_hours: float | None = None,
        checkpoint_name: str = "ckpt",
        step_counter: Any = None,
        checkpoint_interval: int | None = None,
        init_fn: Callable[[], Any] | None = None,
    ) -> None:
        if max_to_keep is not None and max_to_keep <= 0:
            raise ValueError(f"max_to_keep must be positive or None, got {max_to_keep}")
        if checkpoint_interval is not None and step_counter is None:
            raise ValueError("checkpoint_interval needs a step_counter")
        self.checkpoint, self.directory = checkpoint, os.fsdecode(directory)
        self.checkpoint_interval = checkpoint_interval
        self._max_to_keep, self._hours = max_to_keep, keep_checkpoint_every_n_hours
        self._stem = os.path.join(self.directory, checkpoint_name)
        self._step_counter, self._init_fn = step_counter, init_fn
        self._last_step: int | None = None
        self._times: dict[str, float] = {}  # Of the checkpoints that may be deleted, oldest first.
        self._last_preserved = now = time.time()
        self.latest_checkpoint = latest_checkpoint(self.directory)
        if (state := get_checkpoint_state(self.directory)) is not None:
            self._last_preserved = min(state.last_preserved_timestamp, now)
            times = state.all_model_checkpoint_timestamps
            for path, saved_at in zip(state.all_model_checkpoint_paths, times, strict=False):
                self._times[path] = min(saved_at, now)

    @property
    def checkpoints(self) -> list[str]:
        """The prefixes of the managed checkpoints, oldest first."""
        return list(self._times)

    def save(
        self,
        checkpoint_number: Any = None,
        check_interval: bool = True,
        options: CheckpointOptions | None = None,
    ) -> str | None:
        """Save and give the prefix; or None, if `checkpoint_interval` steps have not passed."""
        step = None
        if self.checkpoint_interval is not None:
            step = int(self._step_counter)
            wait = max(self.checkpoint_interval, 1) if check_interval else 1
            is_early = self._last_step is not None and 0 <= step - self._last_step < wait
            if is_early:
                return None
        path = self.checkpoint._write_counted(self._stem, checkpoint_number, options)
        others = {old: saved_at for old, saved_at in self._times.items() if old != path}
        self._times = others | {path: time.time()}
        self._last_step, self.latest_checkpoint = step, path
        kept, expired, preserved = self._sorted_out()
        if expired:
            sync_bundle(path)
        times = list(kept.values())
        update_checkpoint_state(self.directory, path, list(kept), None, times, preserved)
        for old in expired:
            remove_bundle(old)
        # Only now, so that the next save clears up after one that was stopped.
        self._times, self._last_preserved = kept, preserved
        return path

    def _sorted_out(self) -> tuple[dict[str, float], list[str], float]:
        """The checkpoints to go on managing, those to delete, and the last time of preserving."""
        kept, expired, preserved = dict(self._times), [], self._last_preserved
        for path in self.checkpoints[: -self._max_to_keep] if self._max_to_keep else ():
            saved_at = kept.pop(path)
            if self._hours and saved_at - self._hours * 3600 >= preserved:
                preserved = saved_at
            elif os.path.realpath(path) not in map(os.path.realpath, kept):
                expired.append(path)
        return kept, expired, preserved

    def restore_or_initialize(self) -> str | None:
        """Restore the latest checkpoint and give its prefix. Without one, call `init_fn`."""
        if self.latest_checkpoint is not None:
            self.checkpoint.restore(self.latest_checkpoint)
            if self.checkpoint_interval is not None:
                self._last_step = int(self._step_counter)
        elif self._init_fn is not None:
            self._init_fn()
        return self.latest_checkpoint

    def sync(self) -> None:
        """Does nothing: a save has ended when it returns."""
