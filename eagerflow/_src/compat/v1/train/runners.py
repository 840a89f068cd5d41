"""Threads that keep queues filled."""

from __future__ import annotations

import functools
import itertools
import threading
from collections.abc import Sequence
from typing import Any

from eagerflow._src.compat.v1.graphs import (
    GraphKeys,
    add_to_collection,
    default_sessions,
    outermost_graph,
)
from eagerflow._src.core.errors import CancelledError, OutOfRangeError


class QueueRunner:
    """Runs each of `enqueue_ops` again and again, and closes the queue when all have run out."""

    def __init__(
        self,
        queue: Any,
        enqueue_ops: Sequence[Any],
        *,
        queue_closed_exception_types: Any = (OutOfRangeError,),
    ) -> None:
        self.queue, self.enqueue_ops = queue, list(enqueue_ops)
        self.exceptions_raised: list[Exception] = []
        self._endings = (*queue_closed_exception_types, CancelledError)

    def create_threads(
        self, sess: Any, coord: Any = None, daemon: bool = False, start: bool = False
    ) -> list[threading.Thread]:
        """One for each op, and with `coord` one that closes the queue when that stops."""
        ended = itertools.count(1)

        def fill(op: Any) -> None:
            try:
                while not (coord and coord.should_stop()):
                    sess.run(op)
            except self._endings:
                pass
            except Exception as error:
                self.exceptions_raised.append(error)
                if not coord:
                    raise
                coord.request_stop(error)
            finally:
                if next(ended) == len(self.enqueue_ops):
                    self.queue.close_now(False)

        def close_on_stop() -> None:
            coord.wait_for_stop()
            self.queue.close_now(True)

        jobs: list[Any] = [
            *[functools.partial(fill, op) for op in self.enqueue_ops],
            *[close_on_stop] * bool(coord),
        ]
        threads = [threading.Thread(target=job, daemon=daemon) for job in jobs]
        for thread in threads:
            if coord:
                coord.register_thread(thread)
            if start:
                thread.start()
        return threads


def add_queue_runner(qr: QueueRunner, collection: str = GraphKeys.QUEUE_RUNNERS) -> None:
    """Have `start_queue_runners` start this one."""
    add_to_collection(collection, qr)


def start_queue_runners(
    sess: Any = None,
    coord: Any = None,
    daemon: bool = True,
    start: bool = True,
    collection: str = GraphKeys.QUEUE_RUNNERS,
) -> list[threading.Thread]:
    """The threads of the runners that were added. Input producers are datasets, and need none."""
    sess = sess or next(reversed(default_sessions.stack), None)
    runners = (sess.graph if sess else outermost_graph()).get_collection(collection)
    if runners and sess is None:
        raise ValueError("there is no default session. Use `with Session():`, or pass sess=.")
    return [x for runner in runners for x in runner.create_threads(sess, coord, daemon, start)]
