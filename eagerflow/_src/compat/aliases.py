"""Makes `import tensorflow` and its submodules resolve to eagerflow, in workers too."""

from __future__ import annotations

import importlib
import os
import pkgutil
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import keras_eagerflow
from eagerflow._src.compat.private.modules import MODULES
from eagerflow._src.core.settings import settings
from eagerflow._src.namespaces import missing, public_names

_ROOT = "tensorflow"
_V1 = "eagerflow.compat.v1"
# A worker that is not forked inherits only `sys.path` and the environment.
_STAND_INS = os.path.join(os.path.dirname(__file__), "stand-ins")
_ROOT_VARIABLE = "EAGERFLOW_AS_TENSORFLOW"
# Libraries compare these with the TensorFlow that they need.
_VERSIONS = {"eagerflow": "2.22.1", _V1: "1.15.5"}
_VERSIONED = ("eagerflow", _V1, "eagerflow.compat.v2", "eagerflow.version")


def _leads_to_private(name: str) -> bool:
    return any(f"{private}.".startswith(f"{name}.") for private in MODULES)


class _Alias(ModuleType):
    """Stands for one of eagerflow's namespaces, and explains the names that it lacks."""

    __target__: ModuleType

    def __getattr__(self, name: str) -> Any:
        if name == "__all__":
            return [found for found in dir(self) if _is_loadable(self.__target__, found)]
        if name in ("__version__", "VERSION") and self.__target__.__name__ in _VERSIONED:
            return _VERSIONS[sys.modules[_ROOT].__target__.__name__]
        if f"{self.__name__}.{name}" in MODULES:
            return importlib.import_module(f"{self.__name__}.{name}")
        try:
            value = getattr(self.__target__, name)
        except AttributeError:
            if _leads_to_private(f"{self.__name__}.{name}"):
                return importlib.import_module(f"{self.__name__}.{name}")
            raise self.lacks(name) from None
        if isinstance(value, ModuleType) and value.__name__.startswith("eagerflow"):
            value = importlib.import_module(f"{self.__name__}.{name}")
        setattr(self, name, value)
        return value

    def __dir__(self) -> list[str]:
        return public_names(self.__target__)

    def lacks(self, name: str) -> AttributeError:
        label, advice = self.__name__.replace(_ROOT, "tf", 1), ""
        is_v2 = self.__target__.__name__ == "eagerflow" and not name.startswith("_")
        if is_v2 and name in public_names(importlib.import_module(_V1)):
            advice = f"Use tf.compat.v1.{name}, or run the script with --v1."
        return missing(label, name, dir(self), advice)


def _is_loadable(module: ModuleType, name: str) -> bool:
    try:
        getattr(module, name)
    except (AttributeError, ImportError):
        return False
    return True


class _Finder:
    """The finder and the loader of `tensorflow` and everything below it."""

    def __init__(self, root: str) -> None:
        self.root = root

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name == "keras":  # Its TensorFlow back end needs the real one's internals.
            keras_eagerflow.replace_tensorflow()
            sys.path_importer_cache[_STAND_INS] = None  # Hides the stand-in from this search.
        if name.partition(".")[0] not in (_ROOT, "tf_keras"):
            return None
        return ModuleSpec(name, self, loader_state=self._target_of(name), is_package=True)  # type: ignore[arg-type]

    def _target_of(self, name: str) -> ModuleType:
        if name == _ROOT or name in MODULES:
            return pkgutil.resolve_name(MODULES.get(name, self.root))  # type: ignore[no-any-return]
        parent_name, _, last = name.rpartition(".")
        parent: Any = importlib.import_module(parent_name)
        found = getattr(parent.__target__, last, None)
        if isinstance(found, ModuleType):
            return found
        if _leads_to_private(name):
            return ModuleType(name)
        raise ModuleNotFoundError(str(parent.lacks(last)))

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        alias = _Alias(spec.name, spec.loader_state.__doc__)
        alias.__target__ = spec.loader_state
        return alias

    def exec_module(self, module: ModuleType) -> None:
        """An alias has no code."""


def install_as_tensorflow(v1: bool = False) -> None:
    """Make `import tensorflow` give eagerflow from now on, in this process and its workers.

    With `v1`, the top level is TensorFlow 1's API, and ops go into the default graph.
    """
    root = _V1 if v1 else "eagerflow"
    if any(isinstance(found, _Finder) and found.root == root for found in sys.meta_path):
        return
    if _ROOT in sys.modules:
        raise RuntimeError("tensorflow has been imported already. Restart, and call this first.")
    others = [found for found in sys.meta_path if not isinstance(found, _Finder)]
    sys.meta_path[:] = [_Finder(root), *others]
    os.environ[_ROOT_VARIABLE], settings.is_aliased = root, True
    if _STAND_INS not in sys.path:
        sys.path.insert(1, _STAND_INS)
    if v1:
        importlib.import_module(_V1).disable_v2_behavior()


def replace_stand_in(name: str) -> None:
    """In a worker, install its parent's alias and import the module that a stand-in is for."""
    del sys.modules[name]
    install_as_tensorflow(os.environ.get(_ROOT_VARIABLE) == _V1)
    importlib.import_module(name)
