"""`tf.config.experimental`."""

from eagerflow.core.devices import list_physical_devices
from eagerflow.core.settings import enable_op_determinism
