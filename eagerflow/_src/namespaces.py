"""Namespaces that find their names on first use, and explain the ones that they lack."""

from __future__ import annotations

import contextlib
import functools
import importlib
import pkgutil
import sys
from collections.abc import Callable, Iterable
from importlib.util import find_spec
from types import CodeType, ModuleType
from typing import Any, NamedTuple, NoReturn

_EXTRAS = {"onnx": "onnx", "hypothesis": "testing"}  # By the package that each installs.
_DISTRIBUTE = "To train on several processes, use tf.distribute."
_ESTIMATORS = "Only tf.compat.v1.estimator.Estimator, with your own model_fn, is supported."
_ADVICE = {
    **dict.fromkeys(["ClusterSpec", "Server", "SyncReplicasOptimizer"], _DISTRIBUTE),
    **dict.fromkeys(["replica_device_setter", "WorkerSessionCreator"], _DISTRIBUTE),
    **dict.fromkeys(["estimator", "feature_column", "learn"], _ESTIMATORS),
    "python": "It is private to TensorFlow; use the public name, under tf.",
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
        import difflib  # Slow to load.

        nearest = difflib.get_close_matches(name, [x for x in known if x != name], 1, 0)
        advice = "".join(f"The nearest is {namespace}.{other}." for other in nearest)
    return AttributeError(f"eagerflow has no {namespace}.{name}. {advice}".strip())


class _Listed(NamedTuple):
    """What `from home import name` gives while a list is being read."""

    home: str
    name: str

    def __call__(self, *arguments: Any) -> NoReturn:
        raise StopIteration  # The first call ends the list.


class _Home:
    def __init__(self, name: str, *rest: Any) -> None:
        self.__home = name

    def __getattr__(self, name: str) -> _Listed:
        return _Listed(self.__home, name)


def _names_listed_in(code: CodeType) -> dict[str, _Listed]:
    """Runs a module again, with imports that load nothing. So `TYPE_CHECKING` is true."""
    found: dict[str, Any] = {"__name__": "", "__builtins__": {"__import__": _Home}}
    with contextlib.suppress(StopIteration):
        exec(code, found)
    return {name: value for name, value in found.items() if type(value) is _Listed}


def _load(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if extra := _EXTRAS.get(error.name or ""):
            error.add_note(f'This needs it: pip install "eagerflow[{extra}]"')
        raise


def _has_submodule(package: ModuleType, name: str) -> bool:
    """Without those that only released pickles name."""
    spec = "__path__" in vars(package) and find_spec(f"{package.__name__}.{name}")
    return bool(spec and spec.origin)


def lazy_names(
    module_name: str, fallback: str | None = None
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """`__getattr__` and `__dir__` for a module that lists its names under `if TYPE_CHECKING`.

    Editors and type checkers read that same list, so it has the submodules too. Any other name is
    that of the module `fallback`. Without one, call this under `else`, or they accept every name.
    """
    module = sys.modules[module_name]
    listed = functools.cache(functools.partial(_names_listed_in, sys._getframe(1).f_code))
    label = module_name.replace("eagerflow.compat.v1", "tf").replace("eagerflow", "tf")

    def names() -> list[str]:
        inherited = public_names(_load(fallback)) if fallback else []
        return sorted({*listed(), *vars(module), *inherited} - {"TYPE_CHECKING", "lazy_names"})

    def find(name: str) -> Any:
        home, original = listed().get(name, (module_name, name))
        if home != module_name:
            source = _load(home)
            is_submodule = "__path__" in vars(source) and not hasattr(source, original)
            return _load(f"{home}.{original}") if is_submodule else getattr(source, original)
        if name.isidentifier() and _has_submodule(module, original):
            return _load(f"{module_name}.{original}")
        if fallback is None or (
            name.startswith("__") and name not in ("__version__", "__internal__")
        ):
            raise AttributeError(name)
        return getattr(_load(fallback), name)

    def get(name: str) -> Any:
        try:
            value = find(name)
        except AttributeError:
            if name in listed():  # It was raised while loading the name.
                raise
            known = [] if name.startswith("_") else public_names(module)
            raise missing(label, name, known) from None
        setattr(module, name, value)
        return value

    return get, names
