"""`tf.optimizers`."""

from eagerflow._src.train.optimizer import Optimizer
from eagerflow._src.train.optimizers import SGD, Adam, AdamW, RMSprop
from eagerflow.optimizers import schedules
