"""The names that TensorFlow keeps in `distribute.experimental`."""

from eagerflow._src.distribute.multi_worker import (
    CommunicationImplementation,
    CommunicationOptions,
    MultiWorkerMirroredStrategy,
)
from eagerflow._src.distribute.strategy import ValueContext
