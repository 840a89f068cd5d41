"""The `checkpoint` file, which lists a folder's checkpoints from oldest to newest."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path, PureWindowsPath
from typing import Any

from eagerflow._src.core.errors import DataLossError, OpError, locate
from eagerflow._src.core.replicas import on_first_worker
from eagerflow._src.formats import files, protos
from eagerflow._src.formats.bundle import bundle_exists, is_intact
from eagerflow._src.formats.streams import file_errors


def _state_path(folder: Any, latest_filename: str | None) -> str:
    return os.path.join(os.fsdecode(folder), latest_filename or "checkpoint")


def _inside(folder: str, listed: str) -> str:
    """Where a listed checkpoint is. One that is listed outside the folder is looked for in it.

    TensorFlow 1 lists absolute paths, which go stale when the folder moves. And managers delete
    what is listed, so a file from elsewhere must not be able to name other folders.
    """
    path = os.path.join(folder, listed)
    if "\0" not in path and Path(os.path.realpath(path)).parent.is_relative_to(
        os.path.realpath(folder)
    ):
        return path
    return os.path.join(folder, PureWindowsPath(listed.replace("\0", "")).name)


def get_checkpoint_state(checkpoint_dir: Any, latest_filename: str | None = None) -> Any:
    """The folder's `CheckpointState`, or None if it has none. Its paths include the folder."""
    from google.protobuf import text_format

    folder, path = os.fsdecode(checkpoint_dir), _state_path(checkpoint_dir, latest_filename)
    if not os.path.isfile(path):
        return None
    try:
        with file_errors(path):
            state = text_format.Parse(Path(path).read_bytes().decode(), protos.CheckpointState())
        if not state.model_checkpoint_path:
            raise ValueError("it names no checkpoint")
    except (text_format.ParseError, ValueError) as error:
        message = f"{path} is not a list of checkpoints: {error!s:.100}.{_advice(folder)}"
        raise locate(DataLossError(message)) from None
    state.model_checkpoint_path = _inside(folder, state.model_checkpoint_path)
    listed = state.all_model_checkpoint_paths
    listed[:] = [_inside(folder, entry) for entry in listed]
    return state


@on_first_worker
def update_checkpoint_state(
    save_dir: Any,
    model_checkpoint_path: Any,
    all_model_checkpoint_paths: Sequence[Any] | None = None,
    latest_filename: str | None = None,
    all_model_checkpoint_timestamps: Sequence[float] | None = None,
    last_preserved_timestamp: float | None = None,
) -> None:
    """Replace the folder's list in one step. It holds relative paths, so the folder can move."""
    from google.protobuf import text_format

    path = _state_path(save_dir, latest_filename)
    latest, *listed = [
        os.path.relpath(os.fsdecode(prefix), os.fsdecode(save_dir) or ".")
        for prefix in [model_checkpoint_path, *(all_model_checkpoint_paths or ())]
    ]
    if latest == os.path.basename(path):
        raise RuntimeError(f"a checkpoint cannot be called {path}: the list of checkpoints is")
    state = protos.CheckpointState(
        model_checkpoint_path=latest,
        all_model_checkpoint_paths=listed if listed[-1:] == [latest] else [*listed, latest],
        all_model_checkpoint_timestamps=all_model_checkpoint_timestamps,
        last_preserved_timestamp=last_preserved_timestamp,
    )
    files.write_whole(path, text_format.MessageToString(state).encode())


def latest_checkpoint(checkpoint_dir: Any, latest_filename: str | None = None) -> str | None:
    """The prefix of the folder's newest checkpoint, or None."""
    state = get_checkpoint_state(checkpoint_dir, latest_filename)
    if state is None:
        return None
    listed = [state.model_checkpoint_path, *reversed(state.all_model_checkpoint_paths)]
    return next(filter(bundle_exists, listed), None)


def _advice(folder: str, listed: Sequence[str] = ()) -> str:
    found = glob.glob(os.path.join(glob.escape(folder), "*.index"))
    by_age = sorted(filter(os.path.isfile, found), key=os.path.getmtime)
    candidates = [*[path.removesuffix(".index") for path in by_age], *listed]
    good = next(filter(is_intact, dict.fromkeys(reversed(candidates))), None)
    return f" The newest good checkpoint is {good}." if good else " Its folder has no good one."


@contextmanager
def naming_a_good_checkpoint(prefix: Any) -> Iterator[None]:
    """If the block finds `prefix` damaged, its error names the newest good checkpoint beside it."""
    try:
        yield
    except DataLossError as error:
        folder, listed = os.path.dirname(os.fsdecode(prefix)), list[str]()
        with suppress(OpError):
            listed = getattr(get_checkpoint_state(folder), "all_model_checkpoint_paths", [])
        cause, newline, line = error.message.partition("\n")
        error.args = (f"{cause}{_advice(folder, listed)}{newline}{line}",)
        raise locate(error) from None
