"""Keras's back end for eagerflow. Keras itself imports the subpackage `src`."""

from __future__ import annotations

import importlib
import os
import sys
from importlib.util import find_spec
from types import ModuleType

NAME = "eagerflow"


def _select() -> None:
    """Make the first import of Keras choose this back end."""
    # Keras reads the second one again whenever it makes a preprocessing layer.
    os.environ.update(KERAS_BACKEND=NAME, KERAS_ALLOW_UNOFFICIAL_BACKEND="1")


def replace_tensorflow() -> None:
    """Choose this back end for Keras, unless the user chose one other than TensorFlow's."""
    if os.environ.get("KERAS_BACKEND", "") in ("", "tensorflow"):
        _select()


def load() -> ModuleType:
    """Keras as TensorFlow shows it, with its legacy names, running on eagerflow."""
    if os.environ.get("TF_USE_LEGACY_KERAS", "").lower() in ("1", "true"):
        raise ImportError(
            "TF_USE_LEGACY_KERAS asks for Keras 2, but eagerflow runs only Keras 3. Unset it."
        )
    if sys.modules.get("keras") is None:
        if find_spec("keras") is None:
            raise ImportError("tf.keras needs Keras. Run: pip install 'eagerflow[keras]'")
        before = os.environ.pop("KERAS_BACKEND", None)
        _select()
        try:
            importlib.import_module("keras")
        finally:
            # Other programs that this one starts keep their own choice.
            del os.environ["KERAS_BACKEND"]
            os.environ.update({} if before is None else {"KERAS_BACKEND": before})
    keras = sys.modules["keras"]
    if (loaded := keras.config.backend()) != NAME:
        raise ImportError(
            f"Keras is already loaded on its {loaded} back end. Restart, and put "
            "`from eagerflow import keras` before every other import of Keras."
        )
    shown = importlib.import_module("keras._tf_keras.keras")
    for name in vars(keras).keys() - vars(shown).keys():  # Such as `saving`.
        setattr(shown, name, getattr(keras, name))
    return shown
