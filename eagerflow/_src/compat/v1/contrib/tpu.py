"""`TPUEstimator` with `use_tpu=False`, as BERT's scripts run it on other devices."""

from __future__ import annotations

from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from eagerflow._src.compat.v1 import estimator
from eagerflow._src.core.errors import UnimplementedError, locate

TPUConfig = SimpleNamespace  # Its settings concern only TPUs.
InputPipelineConfig = SimpleNamespace(PER_SHARD_V1=1, PER_HOST_V1=2, PER_HOST_V2=3, BROADCAST=4)


@dataclass
class RunConfig(estimator.RunConfig):
    """With the settings for TPUs, which cannot name a cluster."""

    tpu_config: Any = None
    master: str | None = None
    cluster: Any = None

    def __post_init__(self) -> None:
        if self.master or self.cluster:
            raise locate(UnimplementedError("an estimator runs in this process, without a master."))


def TPUEstimatorSpec(
    mode: str, *, eval_metrics: Any = None, scaffold_fn: Any = None, **others: Any
) -> estimator.EstimatorSpec:
    """`eval_metrics` is a function and its arguments."""
    if eval_metrics is not None:
        function, given = eval_metrics
        others["eval_metric_ops"] = (
            function(**given) if isinstance(given, dict) else function(*given)
        )
    return estimator.EstimatorSpec(mode, scaffold=scaffold_fn and scaffold_fn(), **others)


class TPUEstimator(estimator.Estimator):
    """Gives each mode's batch size in `params["batch_size"]`."""

    def __init__(
        self,
        model_fn: Any = None,
        model_dir: Any = None,
        config: Any = None,
        params: Any = None,
        use_tpu: bool = True,
        train_batch_size: int | None = None,
        eval_batch_size: int | None = None,
        predict_batch_size: int | None = None,
    ) -> None:
        if use_tpu:
            raise locate(UnimplementedError("eagerflow does not run on TPUs. Pass use_tpu=False."))
        super().__init__(model_fn, model_dir, config, params)
        modes = estimator.ModeKeys
        self._batch_sizes = {
            modes.TRAIN: train_batch_size,
            modes.EVAL: eval_batch_size,
            modes.PREDICT: predict_batch_size,
        }

    def _params_for(self, mode: str) -> Any:
        return {
            **super()._params_for(mode),
            "batch_size": self._batch_sizes[mode],
            "use_tpu": False,
        }
