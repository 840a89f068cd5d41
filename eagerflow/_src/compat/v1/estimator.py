"""A compact `Estimator`, for one process."""

from __future__ import annotations

import copy
import dataclasses
import itertools
import os
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from eagerflow._src.core import nest
from eagerflow._src.core.source import signature_of
from eagerflow.compat import v1


class ModeKeys:
    """What a `model_fn` is asked to build."""

    TRAIN, EVAL, PREDICT = "train", "eval", "infer"


@dataclass
class EstimatorSpec:
    """What a `model_fn` gives. `export_outputs` is unused, as nothing is exported."""

    mode: str
    predictions: Any = None
    loss: Any = None
    train_op: Any = None
    eval_metric_ops: Any = None
    export_outputs: Any = None
    training_chief_hooks: Any = None
    training_hooks: Any = None
    scaffold: Any = None
    evaluation_hooks: Any = None
    prediction_hooks: Any = None


@dataclass
class RunConfig:
    """Where and how often an estimator saves."""

    model_dir: Any = None
    tf_random_seed: int | None = None
    save_summary_steps: int | None = 100
    save_checkpoints_steps: int | None = None
    save_checkpoints_secs: float | None = 600
    session_config: Any = None
    keep_checkpoint_max: int = 5
    keep_checkpoint_every_n_hours: float = 10000
    log_step_count_steps: int | None = 100

    def replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)


def _called(function: Callable[..., Any], **available: Any) -> Any:
    names = signature_of(function).parameters
    return function(**{name: value for name, value in available.items() if name in names})


class Estimator:
    """Builds a new graph for each call, and keeps its state in the checkpoints of `model_dir`."""

    def __init__(
        self, model_fn: Any, model_dir: Any = None, config: Any = None, params: Any = None
    ) -> None:
        config = config or RunConfig()
        self.model_dir = os.fspath(model_dir or config.model_dir or tempfile.mkdtemp())
        self.config, self.model_fn = config.replace(model_dir=self.model_dir), model_fn
        self.params = {} if params is None else params

    def _params_for(self, mode: str) -> Any:
        return copy.deepcopy(self.params)

    def _built(self, input_fn: Any, mode: str) -> Any:
        v1.set_random_seed(self.config.tf_random_seed)
        v1.train.get_or_create_global_step()
        context = {"mode": mode, "params": self._params_for(mode), "config": self.config}
        given = _called(input_fn, **context)
        if hasattr(given, "element_spec"):
            iterator = v1.data.make_initializable_iterator(given)
            v1.add_to_collection(v1.GraphKeys.TABLE_INITIALIZERS, iterator.initializer)
            given = iterator.get_next()
        features, labels = given if isinstance(given, tuple | list) else (given, None)
        labels = None if mode == ModeKeys.PREDICT else labels
        spec = _called(self.model_fn, features=features, labels=labels, **context)
        if not isinstance(spec, EstimatorSpec):
            raise ValueError(f"model_fn must give an EstimatorSpec, got {spec!r:.80}")
        return spec

    def latest_checkpoint(self) -> str | None:
        return v1.train.latest_checkpoint(self.model_dir)  # type: ignore[no-any-return]

    def get_variable_names(self) -> list[str]:
        return [name for name, _ in v1.train.list_variables(self.model_dir)]

    def get_variable_value(self, name: str) -> Any:
        return v1.train.load_variable(self.model_dir, name)

    def train(
        self,
        input_fn: Any,
        hooks: Any = None,
        steps: int | None = None,
        max_steps: int | None = None,
    ) -> Self:
        """For `steps` more steps, or until the global step is `max_steps`, or the input ends."""
        if steps is not None and max_steps is not None:
            raise ValueError("give steps or max_steps, not both")
        if (
            max_steps
            and self.latest_checkpoint()
            and self.get_variable_value("global_step") >= max_steps
        ):
            return self
        config = self.config
        with v1.Graph().as_default():
            spec = self._built(input_fn, ModeKeys.TRAIN)
            v1.summary.scalar("loss", spec.loss)
            own = [*(hooks or ()), *(spec.training_hooks or ()), v1.train.NanTensorHook(spec.loss)]
            if steps is not None or max_steps is not None:
                own.append(v1.train.StopAtStepHook(steps, max_steps))
            if every := config.log_step_count_steps:
                logged = {"loss": spec.loss, "step": v1.train.get_global_step()}
                own.append(v1.train.LoggingTensorHook(logged, every))
            scaffold = spec.scaffold or v1.train.Scaffold()
            scaffold.saver = scaffold.saver or v1.train.Saver(
                max_to_keep=config.keep_checkpoint_max,
                keep_checkpoint_every_n_hours=config.keep_checkpoint_every_n_hours,
            )
            with v1.train.MonitoredTrainingSession(
                checkpoint_dir=self.model_dir,
                scaffold=scaffold,
                hooks=own,
                chief_only_hooks=spec.training_chief_hooks,
                save_checkpoint_secs=None
                if config.save_checkpoints_steps
                else config.save_checkpoints_secs,
                save_checkpoint_steps=config.save_checkpoints_steps,
                save_summaries_steps=config.save_summary_steps,
                config=config.session_config,
                log_step_count_steps=every,
            ) as session:
                while not session.should_stop():
                    session.run(spec.train_op)
        return self

    def _session(self, spec: Any, hooks: Any, checkpoint_path: Any) -> Any:
        path = checkpoint_path or self.latest_checkpoint()
        creator = v1.train.ChiefSessionCreator(
            spec.scaffold, "", self.config.session_config, None, path
        )
        return v1.train.MonitoredSession(creator, hooks)

    def evaluate(
        self,
        input_fn: Any,
        steps: int | None = None,
        hooks: Any = None,
        checkpoint_path: Any = None,
        name: str | None = None,
    ) -> dict[str, Any]:
        """The metrics, the mean loss and the global step, which are also written as summaries."""
        with v1.Graph().as_default():
            spec = self._built(input_fn, ModeKeys.EVAL)
            metrics = {**(spec.eval_metric_ops or {}), "loss": v1.metrics.mean(spec.loss)}
            values = {key: value for key, (value, _) in metrics.items()}
            final = v1.train.FinalOpsHook(values | {"global_step": v1.train.get_global_step()})
            own = [*(hooks or ()), *(spec.evaluation_hooks or ()), final]
            with self._session(spec, own, checkpoint_path) as session:
                for _ in itertools.islice(iter(session.should_stop, True), steps):
                    session.run([update for _, update in metrics.values()])
            results = dict(final.final_ops_values)
            scalars = [
                v1.Summary.Value(tag=key, simple_value=results[key])
                for key in metrics
                if isinstance(results[key], np.number)
            ]
            folder = os.path.join(self.model_dir, f"eval_{name}" if name else "eval")
            with v1.summary.FileWriter(folder) as writer:
                writer.add_summary(v1.Summary(value=scalars), results["global_step"])
        return results

    def predict(
        self,
        input_fn: Any,
        predict_keys: Any = None,
        hooks: Any = None,
        checkpoint_path: Any = None,
        yield_single_examples: bool = True,
    ) -> Iterator[Any]:
        """The predictions for each example, or for each batch."""
        with v1.Graph().as_default():
            spec = self._built(input_fn, ModeKeys.PREDICT)
            wanted = spec.predictions
            if predict_keys is not None:
                wanted = {key: wanted[key] for key in nest.flatten(predict_keys)}
            session = self._session(
                spec, [*(hooks or ()), *(spec.prediction_hooks or ())], checkpoint_path
            )
        with session:  # Outside the graph's block, which would otherwise last between examples.
            while not session.should_stop():
                batch = session.run(wanted)
                if not yield_single_examples:
                    yield batch
                    continue
                for row in zip(*nest.flatten(batch), strict=True):
                    yield nest.pack_sequence_as(batch, row)
