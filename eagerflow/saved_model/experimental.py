"""`tf.saved_model.experimental`."""

from eagerflow._src.saving.resources import TrackableResource
