"""`tf.train`: checkpoints, example messages and moving averages. Each name loads on first use."""

import importlib as _importlib
import typing as _typing

_HOMES = {
    "formats.protos": """BytesList Example Feature FeatureList FeatureLists Features FloatList
        Int64List SequenceExample""",
    "saving.checkpoint": "Checkpoint CheckpointOptions",
    "saving.manager": "CheckpointManager",
    "saving.safetensors_files": "load_safetensors save_safetensors",
    "saving.inspection": "checkpoints_iterator list_variables load_checkpoint load_variable",
    "saving.state_file": "get_checkpoint_state latest_checkpoint",
    "train.coordinator": "Coordinator",
    "train.moving_average": "ExponentialMovingAverage",
}
_LAZY_NAMES = {name: home for home, names in _HOMES.items() for name in names.split()}


def __getattr__(name: str) -> _typing.Any:
    if name not in _LAZY_NAMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(_importlib.import_module(f"eagerflow.{_LAZY_NAMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(_LAZY_NAMES)
