"""Turns eagerflow's optimizers into Keras's, which are the only ones that `compile` takes."""

from __future__ import annotations

from typing import Any

from keras.src import optimizers
from keras.src.optimizers import schedules
from keras.src.optimizers.schedules.learning_rate_schedule import LearningRateSchedule

from eagerflow._src.train import schedules as own_schedules
from eagerflow._src.train.optimizer import Optimizer


class _Schedule(LearningRateSchedule):
    """A user's schedule or function of the step, under the class that Keras looks for."""

    def __init__(self, rate_at: Any) -> None:
        self.rate_at = rate_at

    def __call__(self, step: Any) -> Any:
        return self.rate_at(step)


def _keras_rate(rate: Any) -> Any:
    if not isinstance(rate, own_schedules.LearningRateSchedule):
        return rate
    if type(rate).__module__ != own_schedules.__name__:
        return _Schedule(rate)
    return getattr(schedules, type(rate).__name__).from_config(rate.get_config())


def as_keras_optimizer(optimizer: Any) -> Any:
    """A new optimizer with the same settings; anything but eagerflow's is left as it is."""
    if not isinstance(optimizer, Optimizer):
        return optimizer
    kind = type(optimizer)
    if not kind.__module__.startswith("eagerflow."):
        raise ValueError(
            f"`compile` cannot convert {kind.__name__}. Derive it from keras.optimizers.Optimizer."
        )
    if optimizer.built:
        raise ValueError(
            "`compile` copies an optimizer's settings, and would lose the state that this one "
            "has. Pass a new optimizer, or use one of keras.optimizers throughout."
        )
    config = optimizer.get_config()
    config["learning_rate"] = _keras_rate(config["learning_rate"])
    converted = getattr(optimizers, kind.__name__)(**config)
    uids, patterns = optimizer._undecayed
    if uids:
        raise ValueError("`compile` converts exclusions from weight decay by `var_names` only.")
    if patterns:
        converted.exclude_from_weight_decay(var_names=list(patterns))
    return converted
