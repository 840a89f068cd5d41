"""Tools for testing programs written with eagerflow. `strategies` needs Hypothesis."""

import importlib as _importlib
import typing as _typing

from eagerflow.testing.gradients import check_gradients

if _typing.TYPE_CHECKING:
    from eagerflow.testing import strategies


def __getattr__(name: str) -> _typing.Any:
    if name == "strategies":
        return _importlib.import_module(f"{__name__}.strategies")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
