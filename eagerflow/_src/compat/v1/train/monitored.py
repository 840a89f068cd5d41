"""Sessions that initialise or restore their variables, and call hooks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

from eagerflow._src.compat.v1 import summary, variables
from eagerflow._src.compat.v1.graphs import GraphKeys, get_collection, group, outermost_graph
from eagerflow._src.compat.v1.session import Session
from eagerflow._src.compat.v1.train.hooks import (
    CheckpointSaverHook,
    SessionRunArgs,
    SessionRunContext,
    SessionRunHook,
    SessionRunValues,
    StepCounterHook,
    SummarySaverHook,
)
from eagerflow._src.compat.v1.train.saver import Saver
from eagerflow._src.core.errors import OutOfRangeError
from eagerflow._src.saving.state_file import get_checkpoint_state, latest_checkpoint
from eagerflow._src.train.coordinator import Coordinator

Hooks = Sequence[SessionRunHook] | None
_DEFAULT: Any = object()


@dataclass(eq=False)
class Scaffold:
    """The ops and the saver that training needs. `finalize` makes those that are not given."""

    init_op: Any = None
    init_feed_dict: Any = None
    init_fn: Callable[[Scaffold, Session], None] | None = None
    local_init_op: Any = None
    summary_op: Any = None
    saver: Any = None

    def finalize(self) -> Self:
        if self.init_op is None:
            self.init_op = variables.global_variables_initializer()
        if self.local_init_op is None:
            parts = variables.local_variables_initializer(), variables.tables_initializer()
            self.local_init_op = group(parts)
        if self.summary_op is None:
            self.summary_op = summary.merge_all()
        self.saver = self.saver or next(iter(get_collection(GraphKeys.SAVERS)), None)
        self.saver = self.saver or Saver(allow_empty=True)
        outermost_graph().finalize()
        return self


@dataclass(eq=False)
class ChiefSessionCreator:
    """Makes a session, from the newest checkpoint if there is one."""

    scaffold: Any = None
    master: str = ""
    config: Any = None
    checkpoint_dir: Any = None
    checkpoint_filename_with_path: Any = None

    def create_session(self) -> Session:
        scaffold = (self.scaffold or Scaffold()).finalize()
        session, path = Session(self.master, config=self.config), self.checkpoint_filename_with_path
        if not path and self.checkpoint_dir and (path := latest_checkpoint(self.checkpoint_dir)):
            listed = get_checkpoint_state(self.checkpoint_dir).all_model_checkpoint_paths
            scaffold.saver.recover_last_checkpoints(listed)
        if path:
            scaffold.saver.restore(session, path)
        else:
            session.run(scaffold.init_op, scaffold.init_feed_dict)
            if scaffold.init_fn is not None:
                scaffold.init_fn(scaffold, session)
        session.run(scaffold.local_init_op)
        return session


class MonitoredSession:
    """A ready session that calls hooks. Running out of input ends its `with` block quietly."""

    def __init__(
        self, session_creator: Any = None, hooks: Hooks = None, stop_grace_period_secs: float = 120
    ) -> None:
        self.graph, self._hooks = outermost_graph(), list(hooks or ())
        self._was_finalized, self._grace_period = self.graph.finalized, stop_grace_period_secs
        for hook in self._hooks:
            hook.begin()
        self._session = (session_creator or ChiefSessionCreator()).create_session()
        self._coordinator, self._is_closed = Coordinator(), False
        for hook in self._hooks:
            hook.after_create_session(self._session, self._coordinator)

    def raw_session(self) -> Session:
        return self._session

    def should_stop(self) -> bool:
        return self._is_closed or self._coordinator.should_stop()

    def run(
        self, fetches: Any, feed_dict: Any = None, options: Any = None, run_metadata: Any = None
    ) -> Any:
        """As `Session.run`, together with what the hooks ask for."""
        if self.should_stop():
            raise RuntimeError("run() was called although should_stop() is true")
        context = SessionRunContext(SessionRunArgs(fetches, feed_dict), self._session)
        requests = [hook.before_run(context) or SessionRunArgs(None) for hook in self._hooks]
        feeds = dict(feed_dict or {})
        for request in requests:
            if not feeds.keys().isdisjoint(request.feed_dict or ()):
                raise RuntimeError("a hook feeds a tensor that is fed already")
            feeds.update(request.feed_dict or {})
        asked = [request.fetches for request in requests if request.fetches is not None]
        results = iter(self._session.run([fetches, *asked], feeds))
        result = next(results)
        for hook, request in zip(self._hooks, requests, strict=True):
            values = None if request.fetches is None else next(results)
            hook.after_run(context, SessionRunValues(values, options, run_metadata))
        if context.stop_requested:
            self._coordinator.request_stop()
        return result

    def close(self) -> None:
        self._close(self._hooks)

    def _close(self, ending: Sequence[SessionRunHook]) -> None:
        if self._is_closed:
            return
        try:
            for hook in ending:
                hook.end(self._session)
            self._coordinator.request_stop()
            self._coordinator.join(None, self._grace_period, ignore_live_threads=True)
        finally:
            self._is_closed, self.graph.finalized = True, self._was_finalized
            self._session.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: Any, *rest: object) -> bool:
        is_clean = kind is None or issubclass(kind, OutOfRangeError | StopIteration)
        self._close(self._hooks if is_clean else ())
        return is_clean


class SingularMonitoredSession(MonitoredSession):
    """A `MonitoredSession`, from the arguments of its `ChiefSessionCreator`."""

    def __init__(self, hooks: Hooks = None, *args: Any, **kwargs: Any) -> None:
        super().__init__(ChiefSessionCreator(*args, **kwargs), hooks)


def _interval(secs: Any, steps: Any, default: tuple[Any, Any]) -> tuple[Any, Any]:
    """Seconds and steps, of which None or 0 is not counted."""
    if secs is _DEFAULT and steps is _DEFAULT:
        return default
    return (None if secs is _DEFAULT else secs or None), (
        None if steps is _DEFAULT else steps or None
    )


def MonitoredTrainingSession(
    master: str = "",
    is_chief: bool = True,
    checkpoint_dir: Any = None,
    scaffold: Scaffold | None = None,
    hooks: Hooks = None,
    chief_only_hooks: Hooks = None,
    save_checkpoint_secs: Any = _DEFAULT,
    save_summaries_steps: Any = _DEFAULT,
    save_summaries_secs: Any = _DEFAULT,
    config: Any = None,
    stop_grace_period_secs: float = 120,
    log_step_count_steps: int | None = 100,
    max_wait_secs: float = 7200,
    save_checkpoint_steps: Any = _DEFAULT,
    summary_dir: Any = None,
) -> MonitoredSession:
    """A session that resumes from `checkpoint_dir`, and saves checkpoints and summaries there."""
    if not is_chief:
        raise ValueError("a session runs in one process; to train on several, use tf.distribute")
    scaffold, own = scaffold or Scaffold(), list(chief_only_hooks or ())
    if summary_dir := summary_dir or checkpoint_dir:
        if log_step_count_steps:
            own.append(StepCounterHook(log_step_count_steps, output_dir=summary_dir))
        secs, steps = _interval(save_summaries_secs, save_summaries_steps, (None, 100))
        if secs or steps:
            own.append(SummarySaverHook(steps, secs, summary_dir, scaffold=scaffold))
    secs, steps = _interval(save_checkpoint_secs, save_checkpoint_steps, (600, None))
    if checkpoint_dir and (secs or steps):
        own.append(CheckpointSaverHook(checkpoint_dir, secs, steps, scaffold=scaffold))
    creator = ChiefSessionCreator(scaffold, master, config, checkpoint_dir)
    return MonitoredSession(creator, [*own, *(hooks or ())], stop_grace_period_secs)
