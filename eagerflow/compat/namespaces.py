"""Namespaces that find their names on first use, and explain the ones that they lack."""

from __future__ import annotations

import difflib
import importlib
import pkgutil
import sys
from collections.abc import Callable, Iterable
from importlib.util import find_spec
from types import ModuleType
from typing import Any

_DISTRIBUTE = "To train on several processes, use tf.distribute."
_ESTIMATORS = "Estimators are not supported; use tf.keras, or train in a loop."
_DATASETS = "Queues are not supported; use tf.data."
_ADVICE = {
    **dict.fromkeys(["ClusterSpec", "Server", "SyncReplicasOptimizer"], _DISTRIBUTE),
    **dict.fromkeys(["replica_device_setter", "WorkerSessionCreator"], _DISTRIBUTE),
    **dict.fromkeys(["estimator", "feature_column", "learn"], _ESTIMATORS),
    **dict.fromkeys(["FIFOQueue", "PaddingFIFOQueue", "RandomShuffleQueue", "queue"], _DATASETS),
    "QueueRunner": _DATASETS,
    "python": "It is private to TensorFlow; use the public name, under tf.",
    "slim": "Use tf.contrib.layers or tf.layers.",
    "Supervisor": "Use tf.train.MonitoredTrainingSession.",
    # Names from before TensorFlow 1.0.
    "mul": "Use tf.multiply.",
    "sub": "Use tf.subtract.",
    "neg": "Use tf.negative.",
    "pack": "Use tf.stack.",
    "unpack": "Use tf.unstack.",
    "select": "Use tf.where.",
    "batch_matmul": "Use tf.matmul.",
    "scalar_summary": "Use tf.summary.scalar.",
    "histogram_summary": "Use tf.summary.histogram.",
    "merge_all_summaries": "Use tf.summary.merge_all.",
    "SummaryWriter": "Use tf.summary.FileWriter.",
}


def public_names(module: ModuleType) -> list[str]:
    """A module's names, with those of the submodules that are not loaded yet."""
    submodules = [found.name for found in pkgutil.iter_modules(getattr(module, "__path__", []))]
    return sorted({name for name in [*dir(module), *submodules] if not name.startswith("_")})


def missing(namespace: str, name: str, known: Iterable[str], advice: str = "") -> AttributeError:
    """The error for a name that eagerflow lacks, with the nearest alternative."""
    advice = advice or next(filter(None, map(_ADVICE.get, [name, *namespace.split(".")])), "")
    if not advice and not name.startswith("_"):
        nearest = difflib.get_close_matches(name, [x for x in known if x != name], 1, 0)
        advice = "".join(f"The nearest is {namespace}.{other}." for other in nearest)
    return AttributeError(f"eagerflow has no {namespace}.{name}. {advice}".strip())


def forwarding(
    module_name: str, fallback: str | None = None, moved: str = ""
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """`__getattr__` and `__dir__` for a module that loads its names when they are first used.

    They look in `moved`, then for a submodule, then in the module `fallback`. `moved` lists paths
    below `eagerflow`, each as `path` to keep its last part as the name, or as `name=path`.
    """
    module = sys.modules[module_name]
    label = module_name.replace("eagerflow.compat.v1", "tf")
    pairs = (entry.rpartition("=") for entry in moved.split())
    paths = {name or path.rpartition(".")[2]: f"eagerflow.{path}" for name, _, path in pairs}

    def names() -> list[str]:
        inherited = public_names(pkgutil.resolve_name(fallback)) if fallback else []
        return sorted({*vars(module), *paths, *inherited})

    def find(name: str) -> Any:
        if name in paths:
            return pkgutil.resolve_name(paths[name])
        is_package = "__path__" in vars(module)
        if is_package and name.isidentifier() and find_spec(f"{module_name}.{name}"):
            return importlib.import_module(f"{module_name}.{name}")
        if fallback is None or (name.startswith("__") and name != "__version__"):
            raise AttributeError(name)
        return getattr(pkgutil.resolve_name(fallback), name)

    def get(name: str) -> Any:
        try:
            value = find(name)
        except AttributeError:
            known = [] if name.startswith("_") else public_names(module)
            raise missing(label, name, known) from None
        setattr(module, name, value)
        return value

    return get, names
