# ruff: noqa: F401
"""The names that TensorFlow keeps in `distribute.experimental`."""

from eagerflow.distribute.multi_worker import (
    CommunicationImplementation,
    CommunicationOptions,
    MultiWorkerMirroredStrategy,
)
from eagerflow.distribute.strategy import ValueContext
