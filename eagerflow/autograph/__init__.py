"""Control over how `function` rewrites Python control flow."""

from eagerflow.autograph import experimental
from eagerflow.tracing.autograph.calls import to_graph
from eagerflow.tracing.autograph.conversion import to_code


def set_verbosity(level: int, alsologtostdout: bool = False) -> None:
    """Only 0 is accepted, as conversion keeps no log. `to_code` shows what it makes."""
    if level:
        raise NotImplementedError("AutoGraph keeps no log; autograph.to_code shows converted code")
