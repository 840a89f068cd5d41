"""`Saver`: a session's variables, by name, to and from TensorFlow's checkpoint files."""

from __future__ import annotations

import difflib
import os
import time
from collections.abc import Mapping, Sequence
from typing import Any

from eagerflow._src.compat.v1.graphs import outermost_graph
from eagerflow._src.compat.v1.session import Session
from eagerflow._src.compat.v1.train.meta_graph import meta_graph_of, read_meta_graph
from eagerflow._src.compat.v1.train.steps import global_step as step_value
from eagerflow._src.compat.v1.variables import GraphVariable, global_variables
from eagerflow._src.core import shapes
from eagerflow._src.core.errors import InvalidArgumentError, NotFoundError, locate
from eagerflow._src.core.interrupts import uninterrupted
from eagerflow._src.core.replicas import on_first_worker
from eagerflow._src.core.storage import WRITE_LOCK, Cell, aligned_copy
from eagerflow._src.core.tensor import Array, Operand
from eagerflow._src.core.variable import Variable
from eagerflow._src.formats import files, protos
from eagerflow._src.formats.bundle import (
    BundleReader,
    bundle_exists,
    remove_bundle,
    sync_bundle,
    write_bundle,
)
from eagerflow._src.saving.assignment import in_own_dtype
from eagerflow._src.saving.inspection import CheckpointReader
from eagerflow._src.saving.state_file import (
    latest_checkpoint,
    naming_a_good_checkpoint,
    update_checkpoint_state,
)

NewCheckpointReader = CheckpointReader
checkpoint_exists = bundle_exists


def _key_of(variable: Variable) -> str:
    return variable.name.removesuffix(":0")


def _cell(sess: Session | None, variable: Variable) -> Cell:
    if not isinstance(variable, GraphVariable):
        return variable.slot.cell
    if not isinstance(sess, Session):
        raise TypeError(f"sess must be a Session, got {type(sess).__name__}")
    sess.fetched_element(variable)  # Raises for another graph's.
    return sess.cell_of(variable.slot)


def _read_all(prefix: str, named: Sequence[tuple[str, Variable]]) -> list[Array]:
    """The values for these variables, each checked against its variable."""
    with naming_a_good_checkpoint(prefix), BundleReader(prefix) as bundle:
        converted = {}
        for number, (key, variable) in enumerate(named):
            if key not in bundle:
                near = difflib.get_close_matches(key, bundle.keys(), 3, 0.3)
                raise locate(NotFoundError(f"{prefix} has no key {key!r}. The nearest: {near}."))
            dims, dtype = bundle.dims(key), bundle.dtype(key)
            if (value := in_own_dtype(bundle, key, variable)) is not None:
                converted[number], dtype = value, variable.dtype
            if dtype is not variable.dtype or not shapes.compatible(dims, variable.dims):
                message = (
                    f"{prefix} holds {key!r} as {dtype.name} {shapes.show(dims)}, but variable "
                    f"{variable.name} is {variable.dtype.name} {shapes.show(variable.dims)}."
                )
                raise locate(InvalidArgumentError(message))
        return [
            converted[n] if n in converted else bundle.read(k) for n, (k, _) in enumerate(named)
        ]


@on_first_worker
def remove_checkpoint(
    checkpoint_prefix: str, checkpoint_format_version: int = 2, meta_graph_suffix: str = "meta"
) -> None:
    """Delete a checkpoint's files."""
    remove_bundle(checkpoint_prefix)
    files.remove(f"{checkpoint_prefix}.{meta_graph_suffix}")


class Saver:
    """Saves and restores `var_list`: variables, or a dictionary from keys to variables.

    It adds no ops. `sharded` and `restore_sequentially` are performance hints, and are ignored.
    The list of checkpoints always holds relative paths.
    """

    def __init__(
        self,
        var_list: Any = None,
        reshape: bool = False,
        sharded: bool = False,
        max_to_keep: int | None = 5,
        keep_checkpoint_every_n_hours: float = 10000.0,
        name: str | None = None,
        restore_sequentially: bool = False,
        *,
        allow_empty: bool = False,
        write_version: int = 2,
        pad_step_number: bool = False,
        save_relative_paths: bool = False,
    ) -> None:
        if reshape or write_version != 2:
            raise ValueError("reshape, and checkpoint formats before V2, are not supported")
        variables = global_variables() if var_list is None else var_list
        for variable in variables.values() if isinstance(variables, Mapping) else variables:
            if not isinstance(variable, Variable):
                raise TypeError(f"can only save variables, got {variable!r}")
        if not isinstance(variables, Mapping):
            distinct = {variable.uid: variable for variable in variables}.values()
            variables = {_key_of(variable): variable for variable in distinct}
            if len(variables) < len(distinct):
                raise ValueError("two variables have the same name; pass a dictionary")
        if not variables and not allow_empty:
            raise ValueError("there are no variables to save")
        self._named: list[tuple[str, Variable]] = list(variables.items())
        self._max_to_keep, self._pads_step = max_to_keep, pad_step_number
        self._keep_interval = keep_checkpoint_every_n_hours * 3600
        self._next_kept = time.time() + self._keep_interval
        self._saved: dict[str, float] = {}  # When each checkpoint was written, oldest first.
        self._meta_graph: tuple[Any, bytes] = None, b""

    @property
    def last_checkpoints(self) -> list[str]:
        return list(self._saved)

    def recover_last_checkpoints(self, checkpoint_paths: Sequence[str]) -> None:
        """Count these checkpoints as this saver's, to be deleted in their turn."""
        found = filter(bundle_exists, checkpoint_paths)
        self._saved = {path: os.path.getmtime(f"{path}.index") for path in found}

    def as_saver_def(self) -> Any:
        hours = self._keep_interval / 3600
        return protos.SaverDef(
            max_to_keep=self._max_to_keep, keep_checkpoint_every_n_hours=hours, version="V2"
        )

    saver_def = property(as_saver_def)

    def save(
        self,
        sess: Session | None,
        save_path: Any,
        global_step: Any = None,
        latest_filename: str | None = None,
        meta_graph_suffix: str = "meta",
        write_meta_graph: bool = True,
        write_state: bool = True,
    ) -> str:
        """Write a checkpoint, and give its prefix: `save_path`, with the step if there is one."""
        prefix = os.fsdecode(save_path)
        if global_step is not None:
            step = step_value(sess if isinstance(global_step, Operand) else None, global_step)
            prefix += f"-{step:08d}" if self._pads_step else f"-{step}"
        if os.path.basename(prefix) == (latest_filename or "checkpoint"):
            raise ValueError(f"a checkpoint cannot be called {prefix}: the list of checkpoints is")
        write_bundle(prefix, {key: v.slot.value_in(_cell(sess, v)) for key, v in self._named})
        if write_meta_graph and sess is not None:
            content = self._meta_graph_bytes(sess.graph)
            on_first_worker(files.write_whole)(f"{prefix}.{meta_graph_suffix}", content)
        if write_state:
            self._record(prefix, latest_filename, meta_graph_suffix)
        return prefix

    def _meta_graph_bytes(self, graph: Any) -> bytes:
        sizes = [len(graph.get_collection_ref(key)) for key in graph.collections]
        if self._meta_graph[0] != (version := (graph.version, sizes)):
            message = meta_graph_of(graph, self._named, self.as_saver_def())
            self._meta_graph = version, message.SerializeToString()
        return self._meta_graph[1]

    def _record(self, prefix: str, latest_filename: str | None, meta_graph_suffix: str) -> None:
        self._saved.pop(prefix, None)
        self._saved[prefix] = time.time()
        paths = list(self._saved)
        old = paths[: -self._max_to_keep] if self._max_to_keep else []
        update_checkpoint_state(os.path.dirname(prefix), prefix, paths[len(old) :], latest_filename)
        if old:
            sync_bundle(prefix)
        for path in old:
            if self._saved.pop(path) > self._next_kept:
                self._next_kept += self._keep_interval
            else:
                remove_checkpoint(path, meta_graph_suffix=meta_graph_suffix)

    def restore(self, sess: Session | None, save_path: Any) -> None:
        """Give the variables their saved values. If any cannot be restored, none changes."""
        if save_path is None or not bundle_exists(save_path):
            raise ValueError(f"there is no checkpoint at {save_path}")
        cells = [_cell(sess, variable) for _, variable in self._named]
        arrays = list(map(aligned_copy, _read_all(os.fsdecode(save_path), self._named)))
        with uninterrupted(), WRITE_LOCK:
            for cell, array in zip(cells, arrays, strict=True):
                cell.get()
                cell.replace(array)

    def export_meta_graph(
        self, filename: Any = None, collection_list: Any = None, as_text: bool = False
    ) -> Any:
        """The default graph, its collections and this saver, as a `MetaGraphDef`."""
        message = meta_graph_of(outermost_graph(), self._named, self.saver_def, collection_list)
        if filename is not None:
            content = str(message).encode() if as_text else message.SerializeToString()
            files.write_whole(os.fsdecode(filename), content)
        return message


def export_meta_graph(
    filename: Any = None, *, collection_list: Any = None, as_text: bool = False
) -> Any:
    """The default graph and its collections as a `MetaGraphDef`, also written to `filename`."""
    return Saver(allow_empty=True).export_meta_graph(filename, collection_list, as_text)


def import_meta_graph(
    meta_graph_or_file: Any,
    clear_devices: bool = False,
    import_scope: str | None = None,
    input_map: Mapping[str, Any] | None = None,
) -> Saver | None:
    """Add a saved graph and its collections to the default graph. Gives a saver of its variables.

    Nodes that cannot be built here, such as TensorFlow's own training ops, are left out, and
    asking for one says why.
    """
    named = read_meta_graph(meta_graph_or_file, clear_devices, import_scope or "", input_map)
    saver = Saver(dict(named), allow_empty=True)
    saver._named = named
    return saver if named else None


def init_from_checkpoint(ckpt_dir_or_file: Any, assignment_map: Mapping[str, Any]) -> None:
    """Make variables start from a checkpoint's values.

    A saved tensor's key maps to a variable or its name; or both are scopes, ending in "/".
    """
    prefix = ckpt_dir_or_file
    if os.path.isdir(prefix) and (prefix := latest_checkpoint(prefix)) is None:
        raise ValueError(f"there is no checkpoint in {ckpt_dir_or_file}")
    by_name = {_key_of(variable): variable for variable in global_variables()}
    named: list[tuple[str, Any]] = []
    for key, target in assignment_map.items():
        if isinstance(target, Variable) or target in by_name:
            named.append((key, by_name.get(target, target)))
        elif key.endswith("/") and target.endswith("/"):
            old, new = key.lstrip("/"), target.lstrip("/")
            named += [(old + x[len(new) :], v) for x, v in by_name.items() if x.startswith(new)]
        else:
            raise ValueError(f"{target!r} is not a variable, and scopes must end in '/'")
    try:
        arrays = _read_all(os.fsdecode(prefix), named)
    except (NotFoundError, InvalidArgumentError) as error:
        raise ValueError(error.message) from None
    with uninterrupted():
        for (_, variable), array in zip(named, arrays, strict=True):
            variable.start_from(array)
