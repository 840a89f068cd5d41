"""Tools for testing programs written with eagerflow. `strategies` needs Hypothesis."""

from typing import TYPE_CHECKING

from eagerflow._src.namespaces import lazy_names

if TYPE_CHECKING:
    from eagerflow._src.testing.gradients import check_gradients
    from eagerflow.testing import strategies
else:
    __getattr__, __dir__ = lazy_names(__name__)
