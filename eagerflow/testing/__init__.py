"""Tools for testing programs written with eagerflow. `strategies` needs Hypothesis."""

from typing import TYPE_CHECKING

from eagerflow.core.lazy import lazy_names

if TYPE_CHECKING:
    from eagerflow.testing import strategies
    from eagerflow.testing.gradients import check_gradients

__getattr__, __dir__ = lazy_names(__name__)
