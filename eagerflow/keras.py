"""`tf.keras`: Keras itself, on eagerflow's back end."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from keras import saving as saving
    from keras._tf_keras.keras import *  # noqa: F403

    def __getattr__(name: str) -> Any: ...  # For mypy, which does not read Keras.
else:
    import sys

    from keras_eagerflow import load

    sys.modules[__name__] = load()
