"""Refuses `model.export`, which builds on TensorFlow's internals."""

from __future__ import annotations


class SavedModelExportArchive:
    def __init__(self) -> None:
        raise NotImplementedError(
            "Keras on eagerflow cannot export a SavedModel. Use model.save('name.keras'); "
            "TensorFlow can load that file, and export it."
        )
