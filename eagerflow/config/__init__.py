"""`tf.config`."""

from eagerflow.config import experimental, optimizer, threading
from eagerflow.core.devices import (
    LogicalDevice,
    PhysicalDevice,
    list_logical_devices,
    list_physical_devices,
)
from eagerflow.core.settings import (
    functions_run_eagerly,
    get_soft_device_placement,
    run_functions_eagerly,
    set_soft_device_placement,
)
