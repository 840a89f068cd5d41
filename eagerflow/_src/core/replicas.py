"""What the lower layers know of distributed training. `eagerflow.distribute` fills it in."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec

_Arguments = ParamSpec("_Arguments")


class Workers:
    """The processes that train together, as this one sees them."""

    count = 1
    number = 0
    # `sum_gradients(gradients, variables)` gives the gradients that an optimizer should apply.
    sum_gradients: Callable[[Sequence[Any], Sequence[Any]], Sequence[Any]] = staticmethod(
        lambda gradients, variables: gradients
    )
    wait_for_write: Callable[[], None] = staticmethod(lambda: None)


class _Running(threading.local):
    replica: Any = None  # The `ReplicaContext`, inside `Strategy.run` with several workers.
    is_writing = False


running = _Running()


def on_first_worker(write: Callable[_Arguments, None]) -> Callable[_Arguments, None]:
    """Makes a function that changes files act on the first worker, while the others wait."""

    @functools.wraps(write)
    def guarded(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> None:
        if Workers.count == 1 or running.is_writing:
            return write(*args, **kwargs)
        running.is_writing = True
        try:
            return write(*args, **kwargs) if Workers.number == 0 else None
        finally:
            running.is_writing = False
            Workers.wait_for_write()

    return guarded
