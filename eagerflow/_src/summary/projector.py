"""Sets up TensorBoard's embedding projector, which reads plain files beside the events."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from eagerflow._src.core import shapes
from eagerflow._src.core.convert import convert
from eagerflow._src.core.errors import DataLossError, ShapeError, locate
from eagerflow._src.core.replicas import Workers, on_first_worker
from eagerflow._src.formats import files, protos
from eagerflow._src.summary.writers import defaults

_CONFIG_FILE = "projector_config.pbtxt"


def __getattr__(name: str) -> Any:
    if name not in ("EmbeddingInfo", "ProjectorConfig", "SpriteMetadata"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(protos, name)


@on_first_worker
def visualize_embeddings(logdir: Any, config: Any) -> None:
    """Write a `ProjectorConfig` into a folder, or into that of a TensorFlow 1 `FileWriter`."""
    folder = logdir.get_logdir() if hasattr(logdir, "get_logdir") else os.fsdecode(logdir)
    files.write_whole(os.path.join(folder, _CONFIG_FILE), str(config).encode())


def _existing_config(folder: str) -> Any:
    from google.protobuf import text_format

    path, config = Path(folder, _CONFIG_FILE), protos.ProjectorConfig()
    try:
        return text_format.Parse(path.read_bytes(), config) if path.exists() else config
    except (text_format.ParseError, UnicodeDecodeError) as error:
        raise locate(DataLossError(f"{path}: {error!s:.100}")) from None


def _line(cells: Iterable[Any]) -> bytes:
    texts = [c.decode(errors="replace") if isinstance(c, bytes) else str(c) for c in cells]
    cleaned = [re.sub(r"[\t\r\n]", " ", text) for text in texts]
    # The projector skips blank lines, which would shift all later labels.
    return "\t".join([text if text.strip() else "␣" for text in cleaned]).encode() + b"\n"


def embedding(
    name: str, data: Any, labels: Sequence[Any] | Mapping[str, Sequence[Any]] | None = None
) -> bool:
    """Show the rows of a matrix as points, replacing any of that name. Works in eager mode.

    `labels` has an entry for each row, or is a dictionary of such columns.
    """
    if defaults.writer is None or defaults.writer.events is None or Workers.number:
        return False
    folder, points = defaults.writer.events.logdir, convert(data).array.astype("<f4")
    named = labels if isinstance(labels, Mapping) else {} if labels is None else {"": labels}
    columns = [np.asarray(column).tolist() for column in named.values()]
    if points.ndim != 2 or any(len(column) != len(points) for column in columns):
        raise locate(
            ShapeError(
                f"embedding {name!r} needs a matrix and a label for each row, but got "
                f"{shapes.show(points.shape)} and {[len(column) for column in columns]} labels."
            )
        )
    config = _existing_config(folder)
    entry = next((e for e in config.embeddings if e.tensor_name == name), None)
    entry = entry or config.embeddings.add()
    stem = f"embedding-{hashlib.sha256(name.encode()).hexdigest()[:12]}"
    entry.Clear()
    entry.tensor_name, entry.tensor_path = name, f"{stem}.bytes"
    entry.tensor_shape.extend(points.shape)
    files.write_whole(os.path.join(folder, entry.tensor_path), points.tobytes())
    if columns:  # A single column has no heading.
        rows = [list(named)] * (len(columns) > 1) + list(map(list, zip(*columns, strict=True)))
        entry.metadata_path = f"{stem}.tsv"
        files.write_whole(os.path.join(folder, entry.metadata_path), b"".join(map(_line, rows)))
    visualize_embeddings(folder, config)
    return True
