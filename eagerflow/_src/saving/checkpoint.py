"""`Checkpoint`: saves and restores the state of the objects that it holds."""

from __future__ import annotations

import os
import warnings
import weakref
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from eagerflow._src.core import dtypes
from eagerflow._src.core.context import state
from eagerflow._src.core.errors import UnimplementedError, locate
from eagerflow._src.core.interrupts import uninterrupted
from eagerflow._src.core.scopes import init_scope
from eagerflow._src.core.variable import Variable
from eagerflow._src.formats.bundle import BundleReader, write_bundle
from eagerflow._src.saving.object_graph import arrays_to_save, graph_by_names, read_object_graph
from eagerflow._src.saving.random_state import advance_streams
from eagerflow._src.saving.restoring import Restore, catch_up
from eagerflow._src.saving.state_file import naming_a_good_checkpoint, update_checkpoint_state
from eagerflow._src.saving.status import SAVE_COUNTER, LoadStatus
from eagerflow._src.saving.trackables import (
    OBJECT_GRAPH_KEY,
    Tracked,
    is_container,
    is_trackable,
    members,
    track,
    unwrapped,
)

SAVED_MODEL_VARIABLES = os.path.join("variables", "variables")


class CheckpointOptions:
    """Options for saving. Devices, sharding and asynchrony are performance hints, and ignored."""

    def __init__(
        self,
        experimental_io_device: str | None = None,
        experimental_enable_async_checkpoint: bool = False,
        experimental_write_callbacks: list[Callable[[str], Any]] | None = None,
        enable_async: bool = False,
        *,
        experimental_sharding_callback: Any = None,
    ) -> None:
        self.experimental_io_device = experimental_io_device
        self.enable_async = enable_async or experimental_enable_async_checkpoint
        self.experimental_write_callbacks = experimental_write_callbacks
        self.experimental_sharding_callback = experimental_sharding_callback


def _require_eager(action: str) -> None:
    if state.graph is not None:
        advice = "Call it outside the function." if state.graph.is_function else "Use v1's Saver."
        raise locate(UnimplementedError(f"a Checkpoint cannot {action} in a graph. {advice}"))


class Checkpoint:
    """Holds objects by name. Their values are matched by the attributes that lead to them.

    The children of `root` count as the checkpoint's own.
    """

    __slots__ = ("__dict__", "__weakref__", "_root")
    _root: Any

    def __init__(self, root: Any = None, **kwargs: Any) -> None:
        self._root = root = root() if isinstance(root, weakref.ref) else root
        if root is not None and not is_trackable(root):
            raise ValueError(f"the root must be a module or the like, got {root!r:.80}")
        for name, value in sorted(kwargs.items()):
            if not is_trackable(value) and not is_container(value):
                raise ValueError(
                    f"cannot save {name}={value!r:.80}. A checkpoint holds variables, modules, "
                    "optimizers, iterators, generators, and lists and dictionaries of them."
                )
            if members(root).get(name, value) is not value:
                raise ValueError(f"the root already has another attribute called {name!r}")
            vars(self)[name] = value

    def __setattr__(self, name: str, value: Any) -> None:
        object.__setattr__(self, name, value)
        catch_up(self)

    def __getattr__(self, name: str) -> Any:
        if name == "root" and self._root is not None:
            return self._root
        raise AttributeError(f"this Checkpoint holds nothing called {name!r}")

    def _checkpoint_children(self) -> dict[str, Any]:
        return vars(self) if self._root is None else vars(self) | {"root": self._root}

    def _objects(self) -> list[Tracked]:
        if self._root is None:
            return track(self)
        itself = {} if "root" in members(self._root) else {"root": self._root}  # As in TensorFlow.
        return track(self._root, itself | vars(self))

    @property
    def save_counter(self) -> Variable:
        """How many times `save` has been called."""
        if SAVE_COUNTER not in vars(self):
            with init_scope():
                vars(self)[SAVE_COUNTER] = Variable(0, False, name=SAVE_COUNTER, dtype=dtypes.int64)
            catch_up(self)
        counter: Variable = vars(self)[SAVE_COUNTER]
        return counter

    def write(self, file_prefix: Any, options: CheckpointOptions | None = None) -> str:
        """Save under exactly this prefix, without counting or listing the checkpoint."""
        _require_eager("save")
        catch_up()
        prefix = os.fsdecode(file_prefix)
        write_bundle(prefix, arrays_to_save(self._objects()))
        for callback in getattr(options, "experimental_write_callbacks", None) or ():
            callback(prefix)
        return prefix

    def _write_counted(self, stem: str, number: Any, options: CheckpointOptions | None) -> str:
        """Count a save and write it. By default its number is the count."""
        _require_eager("save")
        with ExitStack() as undo:
            self.save_counter.assign_add(1)
            undo.callback(self.save_counter.assign_sub, 1)
            number = self.save_counter if number is None else number
            prefix = self.write(f"{stem}-{int(number)}", options)
            undo.pop_all()
        return prefix

    def save(self, file_prefix: Any, options: CheckpointOptions | None = None) -> str:
        """Save as `file_prefix-N`, where N counts the saves, and list it as the folder's latest."""
        prefix = self._write_counted(os.fsdecode(file_prefix), None, options)
        update_checkpoint_state(os.path.dirname(prefix), prefix)
        return prefix

    def _read(self, save_path: Any, is_resuming: bool) -> LoadStatus:
        if save_path is None:
            return LoadStatus(None, self._objects)
        _require_eager("restore")
        prefix, streams = os.fsdecode(save_path), None
        if os.path.isdir(os.path.dirname(inner := os.path.join(prefix, SAVED_MODEL_VARIABLES))):
            prefix = inner
        with naming_a_good_checkpoint(prefix), BundleReader(prefix) as reader:
            if OBJECT_GRAPH_KEY in reader:
                nodes, streams = read_object_graph(reader)
            else:
                nodes = graph_by_names(reader, self._objects())
            if is_resuming and OBJECT_GRAPH_KEY in reader:
                _ = self.save_counter
            restore = Restore(reader, nodes)
            with uninterrupted():
                restore.start([self] if self._root is None else [unwrapped(self._root), self])
                if is_resuming and streams is not None:
                    advance_streams(streams)
        status = LoadStatus(restore, self._objects)
        if message := status.mismatch() or status.foreign_state():
            warnings.warn(message, stacklevel=3)
        return status

    def read(self, save_path: Any, options: CheckpointOptions | None = None) -> LoadStatus:
        """Restore what `write` saved. If this raises, nothing has changed."""
        return self._read(save_path, is_resuming=False)

    def restore(self, save_path: Any, options: CheckpointOptions | None = None) -> LoadStatus:
        """Restore what `save` saved; None restores nothing. If this raises, nothing has changed.

        Variables that do not exist yet get their values when they are made.
        """
        return self._read(save_path, is_resuming=True)

    def sync(self) -> None:
        """Does nothing: a save has ended when it returns."""
