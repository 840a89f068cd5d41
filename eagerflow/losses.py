"""`tf.losses`: Keras's losses."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from keras._tf_keras.keras.losses import *  # noqa: F403

    def __getattr__(name: str) -> Any: ...  # For mypy, which does not read Keras.
else:
    import sys

    from keras_eagerflow import load

    sys.modules[__name__] = load().losses
