"""`tf.config.experimental`."""

from eagerflow._src.core.devices import (
    get_memory_growth,
    get_visible_devices,
    list_logical_devices,
    list_physical_devices,
    set_memory_growth,
    set_visible_devices,
)
from eagerflow._src.core.memory import get_memory_info, reset_memory_stats
from eagerflow._src.core.settings import (
    enable_op_determinism,
    enable_tensor_float_32_execution,
    tensor_float_32_execution_enabled,
)
