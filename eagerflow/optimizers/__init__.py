"""`tf.optimizers`. Those that eagerflow lacks are Keras's, as all are in TensorFlow."""

from typing import TYPE_CHECKING

from eagerflow._src.namespaces import lazy_names

if TYPE_CHECKING:
    from eagerflow._src.train.optimizer import Optimizer
    from eagerflow._src.train.optimizers import SGD, Adam, AdamW, RMSprop
    from eagerflow.optimizers import schedules
    from keras_eagerflow.optimizers import (
        Adadelta,
        Adafactor,
        Adagrad,
        Adamax,
        Ftrl,
        Lamb,
        Lion,
        LossScaleOptimizer,
        Muon,
        Nadam,
    )
else:
    __getattr__, __dir__ = lazy_names(__name__)
