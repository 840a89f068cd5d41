"""`tf.optimizers`."""

from eagerflow.train import schedules
from eagerflow.train.optimizer import Optimizer
from eagerflow.train.optimizers import SGD, Adam, AdamW, RMSprop
