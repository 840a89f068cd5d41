"""`saved_model.main_op`."""

from eagerflow._src.compat.v1.saved_model import main_op
