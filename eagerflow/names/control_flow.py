"""Top-level names of control flow."""

from eagerflow.tracing.control_flow import cond, switch_case, while_loop
from eagerflow.tracing.tensor_array import TensorArray
