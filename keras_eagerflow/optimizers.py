"""Keras's optimizers, with Keras loaded on eagerflow's back end."""

from typing import Any

from keras_eagerflow import load


def __getattr__(name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    return getattr(load().optimizers, name)
