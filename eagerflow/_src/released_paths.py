"""Finds the modules that pickles of released versions name, now that those have moved."""

from __future__ import annotations

import importlib
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any

_FOLDERS = "arrays math linalg nn image random text sparse ragged signal debugging"
# Where the names of a module went, if not to the same path in `_src`, or into a folder of `ops`.
_MOVED = {
    "autodiff.vectorizing": "tracing.vectorizing",
    "compat.v1.nn.spellings": "ops.nn.normalisation",
    "compat.v1.train.queues": "compat.v1.train.queues compat.v1.train.runners",
    "ops.composite_specs": "ops.arrays.conversion ops.arrays.gathering ops.ragged.tensor",
    "nn.ctc": "train.ctc",
    "saving.loading": "saving.loaded",
    "tracing.autograph.conversion": "tracing.autograph.calls",
    "ops.matmul": "ops.arrays.transposing",
    "ops.windows": "ops.arrays.indexing ops.arrays.padding",
    "ops.image_codecs": "ops.image.codecs",
    "ops.random": "ops.random.draws ops.nn.dropouts",
    "ops.stateless_random": "ops.random.stateless",
}


def _homes(path: str) -> list[str]:
    """The modules that may hold what `path` did."""
    first, _, rest = path.replace("ops.maths", "ops.math").partition(".")
    paths = [f"{first}.{rest}".rstrip("."), *_MOVED.get(path, "").split()]
    if first == "ops" and rest and "." not in rest:
        paths += [f"ops.{name}.{rest.removeprefix(f'{name}_')}" for name in _FOLDERS.split()]
    return [name for each in paths if _exists(name := f"eagerflow._src.{each}")]


def _exists(name: str) -> bool:
    try:
        return find_spec(name) is not None
    except ModuleNotFoundError:
        return False


class _Released(ModuleType):
    def __getattr__(self, name: str) -> Any:
        homes = self.__spec__.loader_state if self.__spec__ and name[:2] != "__" else ()
        for home in map(importlib.import_module, homes):
            if hasattr(home, name):
                return getattr(home, name)
        raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")


class ReleasedPaths:
    """A finder and a loader, which is asked after all the others."""

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        package, _, inner = name.partition(".")
        homes = _homes(inner) if package == "eagerflow" and inner[:1] not in "_" else []
        return ModuleSpec(name, self, loader_state=homes, is_package=True) if homes else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _Released(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        """It has no code."""
