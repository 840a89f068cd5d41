"""`saved_model.utils`."""

from eagerflow._src.compat.v1.saved_model import build_tensor_info, get_tensor_from_tensor_info
