"""`saved_model.load`: makes objects from a saved model, running none of its code."""

from __future__ import annotations

from typing import Any

from eagerflow._src.core.context import overridden
from eagerflow._src.formats.graph_file import reading
from eagerflow._src.saving.graph_models import GraphModel
from eagerflow._src.saving.model_files import SERVING, open_model, select_by_tags
from eagerflow._src.saving.object_models import ObjectModel


class LoadOptions:
    """Options for loading. The device is a performance hint, and is ignored."""

    def __init__(self, *, experimental_io_device: str | None = None) -> None:
        self.experimental_io_device = experimental_io_device


def load(export_dir: Any, tags: Any = None, options: Any = None) -> Any:
    """The object that eagerflow or TensorFlow saved, with its variables and functions.

    `tags` picks one of several graphs. A model of TensorFlow 1 has `signatures` and `prune`.
    """
    with open_model(export_dir) as folder, overridden(graph=None, recorders=()):
        if folder.is_first_format:
            from eagerflow._src.saving.first_format import load_first_format

            return load_first_format(
                folder.folder, select_by_tags([folder.reader], [[SERVING]], tags)
            )
        meta_graph = folder.meta_graph(tags)
        with reading(folder.path):
            kind = ObjectModel if meta_graph.HasField("object_graph_def") else GraphModel
            root = kind(folder, meta_graph).root()
    vars(root).setdefault("tensorflow_version", meta_graph.meta_info_def.tensorflow_version)
    return root
