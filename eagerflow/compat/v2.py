"""`compat.v2`: the top level, under the name that TensorFlow 1 programs know it by."""

from eagerflow.compat.namespaces import forwarding

__getattr__, __dir__ = forwarding(__name__, "eagerflow", "compat.v1.enable_v2_behavior")
