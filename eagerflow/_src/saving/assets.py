"""`Asset`: a file that is saved with a model."""

from __future__ import annotations

import os
from typing import Any

from eagerflow._src.core.context import overridden
from eagerflow._src.core.convert import convert
from eagerflow._src.core.tensor import Tensor


class Asset:
    """A file, such as a vocabulary, that `save` copies. Once loaded, it names the copy."""

    def __init__(self, path: Any) -> None:
        self._path = os.fsdecode(path.numpy() if isinstance(path, Tensor) else path)
        with overridden(graph=None):
            self.asset_path: Tensor = convert(os.fsencode(self._path))

    def __fspath__(self) -> str:
        return self._path

    def __tf_tensor__(self, dtype: Any = None, name: str | None = None) -> Tensor:
        return self.asset_path

    def _checkpoint_children(self) -> dict[str, Any]:
        return {}


def asset_name(path: str, taken: dict[str, str]) -> str:
    """The file's name among a model's assets. `taken` has the file of each name, and gets this."""
    name, number = os.path.basename(path), 0
    while taken.setdefault(name, path) != path:
        name = f"{os.path.basename(path)}_{(number := number + 1)}"
    return name
