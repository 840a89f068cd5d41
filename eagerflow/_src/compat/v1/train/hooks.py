"""Hooks: objects that a monitored session calls around each run."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from eagerflow._src.compat.v1 import logging
from eagerflow._src.compat.v1.graphs import get_default_graph
from eagerflow._src.compat.v1.summary import FileWriter
from eagerflow._src.compat.v1.train.saver import Saver
from eagerflow._src.compat.v1.train.steps import get_global_step
from eagerflow._src.formats import protos


class SessionRunArgs(NamedTuple):
    """What to add to a run."""

    fetches: Any
    feed_dict: Any = None
    options: Any = None


class SessionRunValues(NamedTuple):
    """What a hook's fetches gave."""

    results: Any
    options: Any = None
    run_metadata: Any = None


@dataclass
class SessionRunContext:
    """The run that is being made."""

    original_args: SessionRunArgs
    session: Any
    stop_requested: bool = False

    def request_stop(self) -> None:
        self.stop_requested = True


class SessionRunHook:
    """Override any of these."""

    def begin(self) -> None:
        """Called while ops can still be added."""

    def after_create_session(self, session: Any, coord: Any) -> None:
        """Called once the variables are ready."""

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs | None:
        """May give more to fetch and to feed."""

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        """Gets what `before_run` asked for."""

    def end(self, session: Any) -> None:
        """Called before the session closes, unless an error ends it."""


class SecondOrStepTimer:
    """Is due once every so many seconds, or steps."""

    def __init__(self, every_secs: float | None = None, every_steps: int | None = None) -> None:
        if (every_secs is None) == (every_steps is None):
            raise ValueError("give an interval either in seconds or in steps")
        self._every_secs, self._every_steps = every_secs, every_steps
        self.reset()

    def reset(self) -> None:
        self._step: int | None = None
        self._time = 0.0

    def last_triggered_step(self) -> int | None:
        return self._step

    def should_trigger_for_step(self, step: int) -> bool:
        if self._step is None or self._step == step:
            return self._step is None
        if self._every_steps is not None:
            return step >= self._step + self._every_steps
        return time.monotonic() >= self._time + (self._every_secs or 0)

    def update_last_triggered_step(self, step: int) -> tuple[Any, Any]:
        """Gives the seconds and the steps since the last time, or None for both."""
        now = time.monotonic()
        elapsed = (None, None) if self._step is None else (now - self._time, step - self._step)
        self._time, self._step = now, step
        return elapsed


class _StepHook(SessionRunHook):
    """A hook that follows the global step, and may write summaries."""

    _output_dir: Any = None
    _writer: Any = None

    def begin(self) -> None:
        self._global_step, self._opened = get_global_step(), ExitStack()
        if self._global_step is None:
            raise RuntimeError(f"{type(self).__name__} needs a global step; create one first")
        if self._output_dir and self._writer is None:
            self._writer = self._opened.enter_context(FileWriter(self._output_dir))

    def step_in(self, session: Any) -> int:
        return int(session.run(self._global_step))

    def end(self, session: Any) -> None:
        self._opened.close()


class StopAtStepHook(_StepHook):
    """Stops after `num_steps` more steps, or at `last_step`."""

    def __init__(self, num_steps: int | None = None, last_step: int | None = None) -> None:
        if (num_steps is None) == (last_step is None):
            raise ValueError("give either num_steps or last_step")
        self._num_steps, self._last_step = num_steps or 0, last_step

    def after_create_session(self, session: Any, coord: Any) -> None:
        if self._last_step is None:
            self._last_step = self.step_in(session) + self._num_steps

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        if self.step_in(run_context.session) >= (self._last_step or 0):
            run_context.request_stop()


class CheckpointSaverHook(_StepHook):
    """Saves at the start, at intervals and at the end."""

    def __init__(
        self,
        checkpoint_dir: Any,
        save_secs: float | None = None,
        save_steps: int | None = None,
        saver: Saver | None = None,
        checkpoint_basename: str = "model.ckpt",
        scaffold: Any = None,
    ) -> None:
        self._path = os.path.join(checkpoint_dir, checkpoint_basename)
        self._timer = SecondOrStepTimer(save_secs, save_steps)
        self._saver, self._scaffold = saver, scaffold

    def _save(self, session: Any) -> None:
        step = self.step_in(session)
        if step != self._timer.last_triggered_step():
            self._saver = self._saver or (self._scaffold and self._scaffold.saver)
            self._saver = self._saver or Saver(session.graph.get_collection("variables"))
            logging.info("Saving checkpoints for %d into %s.", step, self._path)
            self._saver.save(session, self._path, step)
            self._timer.update_last_triggered_step(step)

    def after_create_session(self, session: Any, coord: Any) -> None:
        self._save(session)

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        if self._timer.should_trigger_for_step(self.step_in(run_context.session)):
            self._save(run_context.session)

    def end(self, session: Any) -> None:
        self._save(session)


class SummarySaverHook(_StepHook):
    """Writes the graph, and a summary at intervals."""

    def __init__(
        self,
        save_steps: int | None = None,
        save_secs: float | None = None,
        output_dir: Any = None,
        summary_writer: Any = None,
        scaffold: Any = None,
        summary_op: Any = None,
    ) -> None:
        if (scaffold is None) == (summary_op is None):
            raise ValueError("give either a scaffold or a summary_op")
        self._timer = SecondOrStepTimer(save_secs, save_steps)
        self._output_dir, self._writer = output_dir, summary_writer
        self._scaffold, self._summary_op = scaffold, summary_op

    def after_create_session(self, session: Any, coord: Any) -> None:
        if self._writer is not None:
            self._writer.add_graph(session.graph)

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs | None:
        summary = self._scaffold.summary_op if self._summary_op is None else self._summary_op
        if summary is None or self._writer is None:
            return None
        if not self._timer.should_trigger_for_step(self.step_in(run_context.session) + 1):
            return None
        return SessionRunArgs(summary if isinstance(summary, list) else [summary])

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        for summary in run_values.results or ():
            self._timer.update_last_triggered_step(step := self.step_in(run_context.session))
            self._writer.add_summary(summary, step)


class StepCounterHook(_StepHook):
    """Logs the steps per second."""

    def __init__(
        self,
        every_n_steps: int | None = 100,
        every_n_secs: float | None = None,
        output_dir: Any = None,
        summary_writer: Any = None,
    ) -> None:
        self._timer = SecondOrStepTimer(every_n_secs, every_n_steps)
        self._output_dir, self._writer = output_dir, summary_writer

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        if self._timer.should_trigger_for_step(step := self.step_in(run_context.session)):
            seconds, steps = self._timer.update_last_triggered_step(step)
            if seconds:
                logging.info("global_step/sec: %g", steps / seconds)
                if self._writer is not None:
                    value = {"tag": "global_step/sec", "simple_value": steps / seconds}
                    self._writer.add_summary(protos.Summary(value=[value]), step)


class LoggingTensorHook(SessionRunHook):
    """Logs tensors, given as a list or as a dictionary by label, at the INFO level."""

    def __init__(
        self,
        tensors: Any,
        every_n_iter: int | None = None,
        every_n_secs: float | None = None,
        at_end: bool = False,
        formatter: Callable[[dict[Any, Any]], str] | None = None,
    ) -> None:
        is_periodic = not at_end or every_n_iter is not None or every_n_secs is not None
        self._timer = SecondOrStepTimer(every_n_secs, every_n_iter) if is_periodic else None
        is_labelled = isinstance(tensors, Mapping)
        self._tensors = tensors if is_labelled else {getattr(x, "name", x): x for x in tensors}
        self._at_end, self._formatter, self._runs = at_end, formatter, 0

    def begin(self) -> None:
        graph, self._fetches = get_default_graph(), {}
        for label, tensor in self._tensors.items():
            is_op_name = isinstance(tensor, str) and ":" not in tensor
            self._fetches[label] = graph.as_graph_element(f"{tensor}:0" if is_op_name else tensor)

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs | None:
        self._runs += 1
        if self._timer is None or not self._timer.should_trigger_for_step(self._runs):
            return None
        self._timer.update_last_triggered_step(self._runs)
        return SessionRunArgs(self._fetches)

    def _log(self, values: dict[Any, Any]) -> None:
        plain = ", ".join(f"{label} = {value}" for label, value in values.items())
        logging.info("%s", self._formatter(values) if self._formatter else plain)

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        if run_values.results is not None:
            self._log(run_values.results)

    def end(self, session: Any) -> None:
        if self._at_end:
            self._log(session.run(self._fetches))


class NanLossDuringTrainingError(RuntimeError):
    """The loss became NaN."""


@dataclass(eq=False)
class NanTensorHook(SessionRunHook):
    """Raises, or only stops, when the loss is NaN."""

    loss_tensor: Any
    fail_on_nan_loss: bool = True

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs:
        return SessionRunArgs(self.loss_tensor)

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        if np.isnan(run_values.results).any():
            if self.fail_on_nan_loss:
                raise NanLossDuringTrainingError("the loss became NaN during training")
            run_context.request_stop()


@dataclass(eq=False)
class FeedFnHook(SessionRunHook):
    """Feeds what `feed_fn` gives to each run."""

    feed_fn: Callable[[], Any]

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs:
        return SessionRunArgs(None, self.feed_fn())


@dataclass(eq=False)
class FinalOpsHook(SessionRunHook):
    """Runs `final_ops` at the end, and keeps the results as `final_ops_values`."""

    final_ops: Any
    final_ops_feed_dict: Any = None
    final_ops_values: Any = None

    def end(self, session: Any) -> None:
        self.final_ops_values = session.run(self.final_ops, self.final_ops_feed_dict)
