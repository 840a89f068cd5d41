"""`saved_model.builder`."""

from eagerflow._src.compat.v1.saved_model import SavedModelBuilder
